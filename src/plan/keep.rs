//! The accepted keys of a live instance.

use super::{
    MasterPlan, View,
    adopt::Adoptable,
    case::{Case, Claim, Ownership, Stop, stop},
    group, opaque, preseed,
    proof::{self, Proof},
    revoke,
};
use crate::model::{Admission, Hold, Keep, KeyState, Revoke, State, Verdict};

/// Returns the key that the instance could be given a receipt for.
pub fn accepted<'a>(view: &View, case: &'a Case, plan: &mut MasterPlan) -> Option<Adoptable<'a>> {
    let mut adoptable = None;
    for claim in case.accepted_claims() {
        let name = claim.id.as_str();
        group::show(view, case.instance, name, plan);
        let unexpired = plan.check(name, "expiry", revoke::unexpired(view, case.instance));
        if let (Err((_, detail)), Ownership::Carried | Ownership::Receipt) = (&unexpired, &claim.ownership) {
            claim.delete(case.decision(claim, Revoke::Expired, detail), plan);
            continue;
        }
        let (proven, unrivalled) = (proven(view, case, claim, plan), unrivalled(case, claim, plan));
        let (proven, unrivalled) = (plan.check(name, "proof", proven), plan.check(name, "rivals", unrivalled));
        if let Err((verdict @ Verdict::Revoke(_), detail)) = proven {
            claim.delete(case.decision(claim, verdict, detail), plan);
            continue;
        }
        let key = Adoptable { case, claim, is_unrivalled: unrivalled.is_ok() };
        if proven.is_ok() && key.is_worth_reading(view) {
            adoptable = Some(key);
        }
        // An operator's word for a key that the console contradicts goes on the receipt, for later sweeps to heed.
        let is_disputed = proven.as_ref().is_err_and(|(verdict, _)| verdict.is(Hold::Conflict));
        if let (Some(key), true) =
            (claim.key.fingerprint(), is_disputed && proof::is_overruled(view, &claim.id, case.instance))
        {
            claim.bind(view, case, key, "an operator confirmed this accepted key against the instance's console", plan);
            continue;
        }
        let unexpired = unexpired
            .map_err(|(verdict, detail)| (verdict, detail + "; the key goes once a receipt shows that it is its own"));
        let mut sound = unexpired.and(proven).and(unrivalled).and(preseed::delivered(view, case.instance));
        if sound.is_ok() && claim.ownership == Ownership::Operator {
            match opaque::bind(view, case, claim, plan) {
                Ok(true) => continue,
                unbound => sound = unbound.map(drop),
            }
        }
        let (verdict, detail) = match sound {
            Err(stop) => stop,
            Ok(()) if matches!(case.instance.state, State::Stopping | State::Stopped) => {
                (Keep::Stopped.into(), format!("{}; it may start again", case.instance.state))
            }
            Ok(()) => (Keep::Healthy.into(), case.instance.summary(view.now)),
        };
        plan.note(case.decision(claim, verdict, detail + off_receipt(view, case, claim)));
    }
    adoptable
}

/// Worth a word when the key happens to have been read, but not worth reading every key for.
fn off_receipt(view: &View, case: &Case, claim: &Claim) -> &'static str {
    match (claim.key.fingerprint(), view.rules.receipt_of(case.instance)) {
        (Some(fingerprint), Some(receipt)) if !receipt.is_for(&claim.id, fingerprint) => {
            "; its receipt is for another key, so remove the tag saltgate:receipt to have this one adopted"
        }
        _ => "",
    }
}

fn proven(view: &View, Case { instance, .. }: &Case, claim: &Claim, plan: &mut MasterPlan) -> Result<String, Stop> {
    let Some(proof @ Proof { source, .. }) = Proof::at_hand(view, instance, claim, &mut plan.wants)? else {
        return Ok("no proof speaks against the key".into());
    };
    let key = claim.fingerprint(&mut plan.wants)?;
    let Err((_, contradiction)) = proof.check(key) else { return Ok("the key matches the instance's proof".into()) };
    let rules = view.rules;
    let has_receipt = rules.trusted_receipt(&claim.id, instance).is_some_and(|receipt| receipt.is_for(&claim.id, key));
    let needs_proof = rules.admission_as(&claim.id, instance) != Admission::Inventory;
    if !proof::outranks_joined_key(view, &claim.id, instance) {
        stop(Hold::Conflict, format!("the accepted key stays, but {contradiction}"))
    } else if proof.unmasks(view, claim.key) {
        stop(Revoke::Squatter, format!("the instance's {source} names the key that was denied in its place"))
    } else if view.intent.does_upkeep && needs_proof && !has_receipt && rules.is_new(instance, view.now) {
        stop(Revoke::Squatter, format!("it has no receipt, and {contradiction}"))
    } else {
        stop(Hold::WrongProof, format!("this key is accepted, but {contradiction}"))
    }
}

fn unrivalled(case: &Case, claim: &Claim, plan: &mut MasterPlan) -> Result<String, Stop> {
    // Before 3008, `key.gen_accept` leaves a pending key in place.
    if claim.key.has(KeyState::Pending) {
        return stop(Hold::Conflict, "another key is pending under this id, and accepting it would replace this one");
    }
    if claim.key.has(KeyState::Denied) {
        claim.fingerprint(&mut plan.wants)?;
    }
    // Neither is worth a read, but `list` and adoption read both.
    let differs = |other: &&Claim| other.key.fingerprint().zip(claim.key.fingerprint()).is_some_and(|(a, b)| a != b);
    if let Some(other) = case.elsewhere.iter().filter(|other| other.key.is(KeyState::Accepted)).find(differs) {
        let other = other.as_seen_from(claim);
        return stop(Hold::Conflict, format!("the accepted key stays, but the instance also has another, {other}"));
    }
    match claim.key.rival() {
        Some(rival) => {
            stop(Hold::Conflict, format!("the accepted key stays, but another was denied under this id: {rival}"))
        }
        None => Ok("no other key was denied under this id".into()),
    }
}
