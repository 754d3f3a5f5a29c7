//! The accepted keys of a live instance.

use super::{
    Plan, Snapshot,
    case::{Case, Claim, Stop, stop},
    evidence::Proof,
};
use crate::model::*;

pub fn accepted(world: &Snapshot, case: &Case, plan: &mut Plan) {
    for claim in case.claims_in(KeyState::Accepted) {
        let (verdict, detail) = match doubts(world, case, claim, plan) {
            Err(stop) => stop,
            Ok(()) if matches!(case.instance.state, State::Stopping | State::Stopped) => {
                (Keep::Stopped.into(), format!("{}; it may start again", case.instance.state))
            }
            Ok(()) => (Keep::Healthy.into(), case.instance.summary(world.now)),
        };
        plan.note(case.decision(claim, verdict, detail));
    }
}

fn doubts(world: &Snapshot, case: &Case, claim: &Claim, plan: &mut Plan) -> Result<(), Stop> {
    let proof = Proof::of(world, case.instance)?;
    if proof.is_none() && !claim.key.has(KeyState::Denied) {
        return Ok(());
    }
    let fingerprint = claim.fingerprint(plan)?;
    if let Some(proof) = proof {
        proof.check(fingerprint)?;
    }
    match claim.key.rival() {
        Some(rival) => {
            stop(Hold::Conflict, format!("the accepted key stays, but another was denied under this id: {rival}"))
        }
        None => Ok(()),
    }
}
