//! The accepted keys of a live instance.

use super::{
    Plan, Snapshot,
    adopt::{self, Adoptable},
    case::{Bond, Case, Claim, Stop, stop},
    preseed,
    proof::Proof,
    revoke,
};
use crate::model::*;

/// Returns the key that the instance could be given a receipt for.
pub fn accepted<'a>(world: &Snapshot, case: &'a Case, plan: &mut Plan) -> Option<Adoptable<'a>> {
    let mut adoptable = None;
    for claim in case.claims_in(KeyState::Accepted) {
        let name = claim.id.as_str();
        let unexpired = plan.check(name, "expiry", revoke::unexpired(world, case.instance));
        if let (Err((_, detail)), Bond::Carried | Bond::Receipt) = (&unexpired, &claim.bond) {
            claim.delete(case.decision(claim, Revoke::Expired, detail), plan);
            continue;
        }
        let (proven, unrivalled) = (proven(world, case, claim, plan), unrivalled(claim, plan));
        let (proven, unrivalled) = (plan.check(name, "proof", proven), plan.check(name, "rivals", unrivalled));
        if let Err((verdict @ Verdict::Revoke(_), detail)) = proven {
            claim.delete(case.decision(claim, verdict, detail), plan);
            continue;
        }
        if proven.is_ok() && adopt::is_adoptable(world, case, claim, unrivalled.is_ok()) {
            adoptable = Some((case.instance, claim));
        }
        let unexpired = unexpired
            .map_err(|(verdict, detail)| (verdict, detail + "; the key goes once a receipt shows that it is its own"));
        let (verdict, detail) =
            match unexpired.and(proven).and(unrivalled).and(preseed::delivered(world, case.instance)) {
                Err(stop) => stop,
                Ok(()) if matches!(case.instance.state, State::Stopping | State::Stopped) => {
                    (Keep::Stopped.into(), format!("{}; it may start again", case.instance.state))
                }
                Ok(()) => (Keep::Healthy.into(), case.instance.summary(world.now)),
            };
        plan.note(case.decision(claim, verdict, detail + off_receipt(world, case, claim)));
    }
    adoptable
}

/// Worth a word when the key happens to have been read, but not worth reading every key for.
fn off_receipt(world: &Snapshot, case: &Case, claim: &Claim) -> &'static str {
    match (claim.key.fingerprint(), world.rules.receipt_of(case.instance)) {
        (Some(fingerprint), Some(receipt)) if !receipt.is_for(&claim.id, fingerprint) => {
            "; its receipt is for another key, so remove the tag saltgate:receipt to have this one adopted"
        }
        _ => "",
    }
}

fn proven(world: &Snapshot, case: &Case, claim: &Claim, plan: &mut Plan) -> Result<String, Stop> {
    match Proof::at_hand(world, case.instance, claim, plan)? {
        Some(proof) if proof.unmasks(world, claim.key) => stop(
            Revoke::Squatter,
            format!("the instance's {} names the key that was denied in its place", proof.source),
        ),
        Some(proof) => proof.check(claim.fingerprint(plan)?).map(|()| "the key matches the instance's proof".into()),
        None => Ok("no proof speaks against the key".into()),
    }
}

fn unrivalled(claim: &Claim, plan: &mut Plan) -> Result<String, Stop> {
    // Before 3008, `key.gen_accept` leaves a pending key in place.
    if claim.key.has(KeyState::Pending) {
        return stop(Hold::Conflict, "another key is pending under this id, and accepting it would replace this one");
    }
    if claim.key.has(KeyState::Denied) {
        claim.fingerprint(plan)?;
    }
    match claim.key.rival() {
        Some(rival) => {
            stop(Hold::Conflict, format!("the accepted key stays, but another was denied under this id: {rival}"))
        }
        None => Ok("no other key was denied under this id".into()),
    }
}
