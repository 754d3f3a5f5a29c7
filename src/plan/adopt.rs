//! Giving signed receipts to keys that were accepted without one.

use std::collections::BTreeSet;

use super::{
    About, Plan, Urgency, View, Wants,
    case::{Case, Claim, Ownership},
    preseed,
    proof::{self, Proof},
};
use crate::model::{Admission, Evidence, Fingerprint, KeyState};

/// As many as go out in a minute and a half.
const PER_SWEEP: usize = 200;

/// An accepted key that may be due a receipt, as far as can be told without reading it.
pub struct Adoptable<'a> {
    pub case: &'a Case<'a>,
    pub claim: &'a Claim<'a>,
    /// No other key is pending or denied under its id, or accepted for its instance elsewhere.
    pub is_unrivalled: bool,
}

impl Adoptable<'_> {
    pub fn is_worth_reading(&self, view: &View) -> bool {
        let Self { case, claim, is_unrivalled } = *self;
        let lacks_receipt = || match view.rules.receipt_of(case.instance) {
            Some(receipt) if claim.key.fingerprint().is_some_and(|key| !receipt.is_for(&claim.id, key)) => true,
            Some(receipt) => view.rules.receipt_key.as_ref().is_some_and(|key| !receipt.is_signed_with(key)),
            // A bare name may be a predecessor's key. If so, the instance's own minion has been denied by
            // the end of the window.
            None => {
                matches!(claim.ownership, Ownership::Carried | Ownership::Proof)
                    || is_unrivalled && case.instance.age(view.now) >= view.rules.window
            }
        };
        view.rules.receipts
            && view.intent.about == About::Fleet
            && claim.key.flaw().is_none()
            && case.accepted().count() == 1
            && !preseed::is_unfinished(view, case.instance)
            && lacks_receipt()
    }

    /// The key, if nothing leaves a doubt that it is the instance's own.
    fn sure_key(&self, view: &View, wants: &mut Wants) -> Option<Fingerprint> {
        let Self { case: Case { instance, elsewhere, .. }, claim, is_unrivalled } = *self;
        let proof = Proof::of(view, &claim.id, instance, Urgency::Upkeep, wants);
        // For a bare name, a rival on any master may be the instance's own minion.
        let is_bare = claim.ownership != Ownership::Carried;
        let others = elsewhere.iter().filter(|other| is_bare || other.key.is(KeyState::Accepted));
        let keys = Vec::from_iter(
            std::iter::once(claim)
                .chain(others)
                .map(|one| (&one.id, one.fingerprint(wants).ok().filter(|_| !is_bare || one.key.rival().is_none()))),
        );
        let key = keys[0].1.filter(|_| keys.iter().all(|other| *other == keys[0]))?;
        let is_proven = proof.ok()?.is_some_and(|proof| proof.fingerprint == key);
        let is_trusted = view.rules.trusted_receipt(&claim.id, instance).is_some();
        let is_tied_by_a_tag = view.rules.templates.is_opaque(&claim.id)
            && view.rules.admission_as(&claim.id, instance) == Admission::Console;
        let is_sure = match view.rules.receipt_of(instance) {
            Some(receipt) if !receipt.is_for(&claim.id, key) => {
                is_proven && (!is_trusted || proof::outranks_joined_key(view, &claim.id, instance))
            }
            // Whoever may tag could otherwise have any accepted key signed over to any instance.
            _ if is_tied_by_a_tag && !is_trusted => is_proven,
            Some(_) if is_bare && !is_trusted && !view.rules.templates.fit(&claim.id, instance) => is_proven,
            _ => is_proven || is_unrivalled,
        };
        is_sure.then_some(key)
    }
}

pub fn choose(view: &View, mut adoptable: Vec<Adoptable>, plan: &mut Plan) {
    // Each master may bring the same instance.
    let mut seen = BTreeSet::new();
    adoptable.retain(|one| seen.insert(&one.case.instance.id));
    // Each sweep draws anew, so that instances that cannot be tagged do not starve the rest.
    fastrand::Rng::with_seed(view.now.as_second().unsigned_abs()).shuffle(&mut adoptable);
    // Those that were read already go first, so that planning again asks for nothing new.
    adoptable.sort_by_key(|Adoptable { case, claim, .. }| {
        (!view.inventory.consoles.contains_key(&case.instance.id), claim.key.fingerprint().is_none())
    });
    for one @ Adoptable { case: Case { instance, .. }, claim, .. } in adoptable.iter().take(PER_SWEEP) {
        if let Some(key) = one.sure_key(view, &mut plan.wants) {
            let about = (instance.id.clone(), claim.id.clone(), key);
            plan.adoptions.push((instance.scope.clone(), view.rules.new_receipt(about, Evidence::Adopted, view.now)));
        }
    }
}
