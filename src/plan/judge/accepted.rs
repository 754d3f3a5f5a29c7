//! The accepted keys of a live instance.

use super::{adopt::Adoptable, confirm, pending, preseed, revoke};
use crate::{
    model::{Admission, Hold, Keep, KeyState, Revoke, State, Verdict},
    plan::{
        InstanceKeys, MasterPlan, OwnedKey, Ownership, Stop, View, eligible, group, origin,
        proof::{self, Proof},
        stop,
    },
};

/// Returns the key that the instance could be given a receipt for.
pub fn judge<'a>(view: &View, keys: &'a InstanceKeys, plan: &mut MasterPlan) -> Option<Adoptable<'a>> {
    let mut adoptable = None;
    for owned in keys.accepted_here() {
        let name = owned.id.as_str();
        origin::show(view, keys.instance, owned, plan);
        group::show(view, keys.instance, name, plan);
        let unexpired = plan.check(name, "expiry", eligible::unexpired(view, keys.instance));
        if let (Err((_, detail)), Ownership::Carried | Ownership::Receipt) = (&unexpired, &owned.ownership) {
            revoke::delete(view, owned, keys.decision(owned, Revoke::Expired, detail), plan);
            continue;
        }
        let (proven, unrivalled) = (proven(view, keys, owned, plan), unrivalled(keys, owned, plan));
        let (proven, unrivalled) = (plan.check(name, "proof", proven), plan.check(name, "rivals", unrivalled));
        if let Err((verdict @ Verdict::Revoke(_), detail)) = proven {
            revoke::delete(view, owned, keys.decision(owned, verdict, detail), plan);
            pending::expect(view, keys, plan);
            continue;
        }
        let key = Adoptable { keys, owned, is_unrivalled: unrivalled.is_ok() };
        if proven.is_ok() && key.is_worth_reading(view) {
            adoptable = Some(key);
        }
        let is_disputed = proven.as_ref().is_err_and(|(verdict, _)| verdict.is(Hold::Conflict));
        if let (Some(key), true) =
            (owned.key.fingerprint(), is_disputed && proof::is_overruled(view, &owned.id, keys.instance))
        {
            confirm::key(
                view,
                keys,
                owned,
                key,
                "an operator confirmed this accepted key against the instance's console",
                plan,
            );
            continue;
        }
        let unexpired = unexpired
            .map_err(|(verdict, detail)| (verdict, detail + "; the key goes once a receipt shows that it is its own"));
        let mut sound = unexpired.and(proven).and(unrivalled).and(preseed::delivered(view, keys.instance));
        if sound.is_ok() && owned.ownership == Ownership::Operator {
            match confirm::owner(view, keys, owned, plan) {
                Ok(true) => continue,
                unbound => sound = unbound.map(drop),
            }
        }
        let (verdict, detail) = match sound {
            Err(stop) => stop,
            Ok(()) if matches!(keys.instance.state, State::Stopping | State::Stopped) => {
                (Keep::Stopped.into(), format!("{}; it may start again", keys.instance.state))
            }
            Ok(()) => (Keep::Healthy.into(), keys.instance.summary(view.now)),
        };
        plan.note(keys.decision(owned, verdict, detail + off_receipt(view, keys, owned)));
    }
    adoptable
}

/// Worth a word when the key happens to have been read, but not worth reading every key for.
fn off_receipt(view: &View, keys: &InstanceKeys, owned: &OwnedKey) -> &'static str {
    match (owned.key.fingerprint(), view.rules.receipt_of(keys.instance)) {
        (Some(fingerprint), Some(receipt)) if !receipt.is_for(&owned.id, fingerprint) => {
            "; its receipt is for another key, so remove the tag saltgate:receipt to have this one adopted"
        }
        _ => "",
    }
}

fn proven(
    view: &View,
    InstanceKeys { instance, .. }: &InstanceKeys,
    owned: &OwnedKey,
    plan: &mut MasterPlan,
) -> Result<String, Stop> {
    let Some(proof) = Proof::at_hand(view, instance, owned, &mut plan.missing)? else {
        return Ok("no proof speaks against the key".into());
    };
    let key = owned.fingerprint(&mut plan.missing)?;
    let Err((_, contradiction)) = proof.check(key) else { return Ok("the key matches the instance's proof".into()) };
    let rules = view.rules;
    let has_receipt = rules.trusted_receipt(&owned.id, instance).is_some_and(|receipt| receipt.is_for(&owned.id, key));
    let needs_proof = rules.admission_as(&owned.id, instance) != Admission::Inventory;
    if !proof::outranks_joined_key(view, &owned.id, instance) {
        stop(Hold::Conflict, format!("the accepted key stays, but {contradiction}"))
    } else if proof.justifies_delete(view, instance, owned.key) {
        stop(Revoke::Squatter, format!("a key was denied in its place, and {contradiction}"))
    } else if view.intent.does_upkeep && needs_proof && !has_receipt && rules.is_new(instance, view.now) {
        stop(Revoke::Squatter, format!("it has no receipt, and {contradiction}"))
    } else {
        stop(Hold::WrongProof, format!("this key is accepted, but {contradiction}"))
    }
}

fn unrivalled(keys: &InstanceKeys, owned: &OwnedKey, plan: &mut MasterPlan) -> Result<String, Stop> {
    if owned.key.has(KeyState::Pending) || owned.key.has(KeyState::Denied) {
        owned.fingerprint(&mut plan.missing)?;
    }
    // Before 3008, `key.gen_accept` leaves a pending key in place, and a request that meets an accept leaves a copy.
    if owned.key.entries().any(|(state, key)| state == KeyState::Pending && key != owned.key.fingerprint()) {
        return stop(Hold::Conflict, "another key is pending under this id, and accepting it would replace this one");
    }
    // Neither is worth a read, but `list` and adoption read both.
    let differs = |other: &&OwnedKey| other.key.fingerprint().zip(owned.key.fingerprint()).is_some_and(|(a, b)| a != b);
    if let Some(other) = keys.accepted_elsewhere().find(differs) {
        let other = other.as_seen_from(owned);
        return stop(Hold::Conflict, format!("the accepted key stays, but the instance also has another, {other}"));
    }
    match owned.key.rival() {
        Some(rival) => {
            stop(Hold::Conflict, format!("the accepted key stays, but another was denied under this id: {rival}"))
        }
        None => Ok("no other key was denied under this id".into()),
    }
}
