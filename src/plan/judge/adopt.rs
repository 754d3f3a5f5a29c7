//! Giving signed receipts to keys that were accepted without one.

use std::collections::BTreeSet;

use super::preseed;
use crate::{
    model::{Admission, Evidence, Fingerprint, KeyState},
    plan::{
        About, InstanceKeys, MissingReads, OwnedKey, Ownership, Plan, Urgency, View,
        proof::{self, Proof},
    },
};

/// As many as go out in a minute and a half.
const PER_SWEEP: usize = 200;

/// An accepted key that may be due a receipt, as far as can be told without reading it.
pub struct Adoptable<'a> {
    pub keys: &'a InstanceKeys<'a>,
    pub owned: &'a OwnedKey<'a>,
    /// No other key is pending or denied under its id, or accepted for its instance elsewhere.
    pub is_unrivalled: bool,
}

impl Adoptable<'_> {
    pub fn is_worth_reading(&self, view: &View) -> bool {
        let Self { keys, owned, is_unrivalled } = *self;
        let lacks_receipt = || match view.rules.receipt_of(keys.instance) {
            Some(receipt) if owned.key.fingerprint().is_some_and(|key| !receipt.is_for(&owned.id, key)) => true,
            Some(receipt) => view.rules.receipt_key.as_ref().is_some_and(|key| !receipt.is_signed_with(key)),
            // A bare name may be a predecessor's key. If so, the instance's own minion has been denied by
            // the end of the window.
            None => {
                matches!(owned.ownership, Ownership::Carried | Ownership::Proof)
                    || is_unrivalled && keys.instance.age(view.now) >= view.rules.window
            }
        };
        view.rules.receipts
            && view.intent.about == About::Fleet
            && owned.key.flaw().is_none()
            && keys.accepted().count() == 1
            && !preseed::is_unfinished(view, keys.instance)
            && lacks_receipt()
    }

    /// The key, if nothing leaves a doubt that it is the instance's own.
    fn sure_key(&self, view: &View, missing: &mut MissingReads) -> Option<Fingerprint> {
        let Self { keys: InstanceKeys { instance, elsewhere, .. }, owned, is_unrivalled } = *self;
        let proof = Proof::of(view, &owned.id, instance, Urgency::Upkeep, missing);
        // For a bare name, a rival on any master may be the instance's own minion.
        let is_bare = owned.ownership != Ownership::Carried;
        let others = elsewhere.iter().filter(|other| is_bare || other.key.is(KeyState::Accepted));
        let read = Vec::from_iter(
            std::iter::once(owned)
                .chain(others)
                .map(|one| (&one.id, one.fingerprint(missing).ok().filter(|_| !is_bare || one.key.rival().is_none()))),
        );
        let key = read[0].1.filter(|_| read.iter().all(|other| *other == read[0]))?;
        let is_proven = proof.ok()?.is_some_and(|proof| proof.fingerprint == key);
        let is_trusted = view.rules.trusted_receipt(&owned.id, instance).is_some();
        let is_tied_by_a_tag = view.rules.templates.is_unknown_name(&owned.id)
            && view.rules.admission_as(&owned.id, instance) == Admission::Console;
        let is_sure = match view.rules.receipt_of(instance) {
            Some(receipt) if !receipt.is_for(&owned.id, key) => {
                is_proven && (!is_trusted || proof::outranks_joined_key(view, &owned.id, instance))
            }
            // Whoever may tag could otherwise have any accepted key signed over to any instance.
            _ if is_tied_by_a_tag && !is_trusted => is_proven,
            Some(_) if is_bare && !is_trusted && !view.rules.templates.fit(&owned.id, instance) => is_proven,
            _ => is_proven || is_unrivalled,
        };
        is_sure.then_some(key)
    }
}

pub fn choose(view: &View, mut adoptable: Vec<Adoptable>, plan: &mut Plan) {
    // Each master may bring the same instance.
    let mut seen = BTreeSet::new();
    adoptable.retain(|one| seen.insert(&one.keys.instance.id));
    // Each sweep draws anew, so that instances that cannot be tagged do not starve the rest.
    fastrand::Rng::with_seed(view.now.as_second().unsigned_abs()).shuffle(&mut adoptable);
    // Those that were read already go first, so that planning again asks for nothing new.
    adoptable.sort_by_key(|Adoptable { keys, owned, .. }| {
        (!view.inventory.consoles.contains_key(&keys.instance.id), owned.key.fingerprint().is_none())
    });
    for one @ Adoptable { keys: InstanceKeys { instance, .. }, owned, .. } in adoptable.iter().take(PER_SWEEP) {
        if let Some(key) = one.sure_key(view, &mut plan.missing) {
            let about = (instance.id.clone(), owned.id.clone(), key);
            plan.adoptions.push((instance.scope.clone(), view.rules.new_receipt(about, Evidence::Adopted, view.now)));
        }
    }
}
