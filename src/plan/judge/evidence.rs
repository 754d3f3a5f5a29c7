//! Whether a pending key is the instance's own.

use std::cell::OnceCell;

use crate::{
    model::{Accept, Fingerprint, Flaw, Hold, Instance, KeyState, MinionId, Receipt, Revoke, quoted},
    plan::{
        InstanceKeys, Listing, MissingReads, OwnedKey, Ownership, Stop, Urgency, View,
        proof::{self, Proof},
        stop,
    },
};

/// The keys, on all masters, that could be one instance's own: accepted ones first, then pending
/// ones. Found once, since strangers can submit thousands.
#[derive(Default)]
pub struct Contenders<'a>(OnceCell<Result<Vec<&'a OwnedKey<'a>>, Stop>>);

impl<'a> Contenders<'a> {
    fn of(&self, view: &View, keys: &'a InstanceKeys, missing: &mut MissingReads) -> Result<&[&'a OwnedKey<'a>], Stop> {
        let find = || {
            // A bad key, or a name that does not fit, is no contender, or any stranger could block the instance.
            let contends = |owned: &&OwnedKey| {
                let can_be_read = owned.key.fingerprint().is_some() || owned.master.listing != Listing::CouldNotAsk;
                owned.key.is(KeyState::Accepted)
                    || can_be_read
                        && owned.key.flaw().is_none()
                        && view.rules.ids_of(keys.instance).fit(&owned.id, keys.instance)
            };
            // Another master's error does not show that its key is bad.
            let is_unreadable = |owned: &&OwnedKey| owned.key.flaw() == Some(Flaw::Unreadable);
            let elsewhere = keys.elsewhere.iter().filter(|owned| contends(owned) || is_unreadable(owned));
            let mut all = Vec::from_iter(keys.here.iter().filter(contends).chain(elsewhere));
            all.sort_by_key(|owned| owned.key.state());
            let to_read = all
                .iter()
                .copied()
                .filter(|owned| owned.master.listing != Listing::CouldNotAsk && !is_unreadable(owned));
            // To the last, so that the plan asks for all of them at once.
            let unread = to_read.filter_map(|owned| owned.fingerprint(missing).err()).reduce(|first, _| first);
            unread.map_or(Ok(all), Err)
        };
        self.0.get_or_init(find).as_deref().map_err(Stop::clone)
    }
}

pub fn weigh<'a>(
    view: &View,
    keys: &'a InstanceKeys,
    owned: &OwnedKey,
    fingerprint: Fingerprint,
    contenders: &Contenders<'a>,
    missing: &mut MissingReads,
) -> Result<(Accept, String), Stop> {
    let contenders = contenders.of(view, keys, missing)?;
    // A minion with several masters gives each the same key under the same id.
    let is_other = |other: &&OwnedKey| other.id != owned.id || other.key.fingerprint() != Some(fingerprint);
    let others = || contenders.iter().copied().filter(is_other);
    let receipt = view.rules.trusted_receipt(&owned.id, keys.instance);
    let is_on_receipt = receipt.as_ref().is_some_and(|receipt| receipt.is_for(&owned.id, fingerprint));
    let is_operators_word = view.intent.admits(&owned.id);

    let mut published = || Proof::of(view, &owned.id, keys.instance, Urgency::Verdict, missing);
    let has_joined = receipt.is_some() || keys.has_accepted_key();
    let (proof, set_aside) = if !has_joined || proof::outranks_joined_key(view, &owned.id, keys.instance) {
        (published()?, None)
    } else if receipt.is_none() || is_operators_word {
        // The console can still speak for a key, but no longer against one.
        let proof = published()?;
        (proof.filter(|proof| proof.fingerprint == fingerprint), proof)
    } else {
        (None, None)
    };
    // Otherwise it is the instance's whole key that is weighed, to take the pending one's place.
    if owned.key.fingerprint() == Some(fingerprint) {
        if let Some(Proof { source, .. }) = proof.filter(|it| it.justifies_delete(view, keys.instance, owned.key)) {
            let detail = format!("it contradicts the instance's {source}, and keeps another key out");
            return stop(Revoke::Squatter, detail);
        }
        owned.sound()?;
    }
    proof.map_or(Ok(()), |proof| proof.check(fingerprint))?;
    vacant_elsewhere(keys, owned, others(), proof.is_some() || is_on_receipt)?;
    if let Some(proof) = proof {
        let is_twin =
            |other: &&OwnedKey| other.key.is(KeyState::Pending) && other.key.fingerprint() == Some(fingerprint);
        return match others().find(is_twin).filter(|_| !is_on_receipt) {
            Some(twin) => stop(Hold::Conflict, format!("the same key is also pending as {}", twin.as_seen_from(owned))),
            None => Ok((proof.reason, format!("the key matches the instance's {}", proof.source))),
        };
    }
    // An operator who admits a key against the console needs a receipt that says so.
    if is_on_receipt && set_aside.is_none() {
        return Ok((Accept::Receipt, "the instance joined with this id and key before".into()));
    }
    if let Some(Receipt { minion, fingerprint, .. }) = receipt {
        let joined = format!("the instance joined before, as {minion} with the key {fingerprint}");
        match view.unasked_master() {
            _ if !is_operators_word => return stop(Hold::Conflict, joined),
            Some(master) => return stop(Hold::Unknown, format!("{joined}, and {} may still have it", master.name)),
            None => {}
        }
    }
    if let (Some(why), false) = (proof::why_none(view, &owned.id, keys.instance), is_operators_word) {
        return stop(Hold::NoProof, why);
    }
    unopposed(view, owned, fingerprint, contenders)?;
    let summary = keys.instance.summary(view.now);
    match &owned.ownership {
        Ownership::Borrowed(holder) => stop(
            Hold::Conflict,
            format!("this key is on the receipt of {holder}; give this instance a key of its own, or remove that tag"),
        ),
        _ if is_operators_word => Ok((Accept::Operator, format!("admitted by an operator; {summary}"))),
        _ if keys.instance.age(view.now) < view.rules.window => Ok((Accept::Inventory, summary)),
        _ => stop(Hold::TooOld, format!("{summary}, and AdmissionWindow is {:#}", view.rules.window)),
    }
}

/// One instance has one key across all masters. If a master that has one cannot be asked which, a
/// proof or a receipt must speak for this key, as after a failover.
fn vacant_elsewhere<'a>(
    keys: &InstanceKeys,
    owned: &OwnedKey,
    others: impl Iterator<Item = &'a OwnedKey<'a>>,
    is_vouched_for: bool,
) -> Result<(), Stop> {
    let accepted = others.take_while(|other| other.key.is(KeyState::Accepted)).filter(|other| !other.is_beside(owned));
    let accepted = accepted.map(|other| (other.master, other.id.as_str(), other.key.fingerprint()));
    for (master, name, fingerprint) in
        accepted.chain(keys.untouchable_elsewhere.map(|(master, name)| (master, name, None)))
    {
        let may_be_this_key =
            master.listing == Listing::CouldNotAsk && name == owned.id.as_str() && fingerprint.is_none();
        let place = format!("{} on {}", quoted(name), master.name);
        match (may_be_this_key, is_vouched_for) {
            (true, true) => {}
            (true, false) => {
                return stop(
                    Hold::Unknown,
                    format!("the instance has joined as {place}, which could not be asked with which key"),
                );
            }
            (false, _) => {
                return stop(Hold::Conflict, format!("the instance already has another accepted key, {place}"));
            }
        }
    }
    Ok(())
}

fn unopposed(view: &View, owned: &OwnedKey, fingerprint: Fingerprint, contenders: &[&OwnedKey]) -> Result<(), Stop> {
    let opposes = |other: &&&OwnedKey| {
        other.key.fingerprint() != Some(fingerprint) || other.id != owned.id && other.key.is(KeyState::Pending)
    };
    let opponent = match contenders.iter().find(opposes) {
        Some(other) => Some(format!("{} claims the same instance", other.as_seen_from(owned))),
        None => (contenders.iter().filter(|same| same.id == owned.id && same.key.is(KeyState::Pending)))
            .flat_map(|same| same.key.fingerprints(KeyState::Denied))
            .find(|rival| *rival != fingerprint && !was_revoked(view, &owned.id, *rival))
            .map(|rival| format!("another key was denied under this id ({rival})")),
    };
    opponent.map_or(Ok(()), |opponent| stop(Hold::Conflict, format!("{opponent}, and nothing says which is real")))
}

/// A revoked minion asks on for a while, and is denied if its successor has asked first.
fn was_revoked(view: &View, id: &MinionId, key: Fingerprint) -> bool {
    let holds_it =
        |instance: &&Instance| view.rules.receipt_of(instance).is_some_and(|receipt| receipt.is_for(id, key));
    let may_hold_it = |instance: &&Instance| {
        view.rules.templates.0.iter().any(|template| template.covers(&instance.scope.account) && template.has_shape(id))
    };
    let holders = Vec::from_iter(view.inventory.instances.values().filter(holds_it).filter(may_hold_it));
    !holders.is_empty() && holders.iter().all(|holder| holder.state.is_dead() || holder.expired(view.now).is_some())
}
