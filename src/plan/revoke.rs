//! When a key is deleted.

use super::{
    Occasion, Plan, Removal, Snapshot, Write,
    case::{Case, Claim},
};
use crate::model::*;

pub fn dead(case: &Case, plan: &mut Plan) {
    // Every delete makes the fleet authenticate again, and anyone can submit a pending key. So
    // pending and denied keys go only along with an accepted one.
    let worth_a_delete = case.claims_in(KeyState::Accepted).next().is_some();
    let detail = format!("the instance is {}", case.instance.state);
    for claim in &case.claims {
        if worth_a_delete {
            delete(claim, case.decision(claim, Revoke::Terminated, &detail), plan);
        } else {
            plan.note(case.decision(
                claim,
                Hold::Deferred,
                format!("{detail}; this key was never accepted, so it waits for a sweep"),
            ));
        }
    }
}

/// An accepted key whose instance no watched scope has.
pub fn absent(world: &Snapshot, claim: &Claim, id: &InstanceId, plan: &mut Plan) {
    let about = |decision: Decision, scope| decision.on_key(claim.id.as_str(), claim.key).on_id(id, scope);
    match world.occasion {
        // EC2 forgets a terminated instance within the hour, and is slow to list a new one. Only
        // the event can tell the two apart.
        Occasion::Event { instance, scope, state: State::Terminated, .. } if instance == id => {
            let decision = Decision::new(Revoke::Terminated, "the event says terminated, and EC2 no longer lists it");
            delete(claim, about(decision, Some(scope)), plan);
        }
        _ => plan.note(about(Decision::new(Hold::Orphan, format!("no watched account and region has {id}")), None)),
    }
}

fn delete(claim: &Claim, decision: Decision, plan: &mut Plan) {
    if let Some(state) = claim.key.state() {
        plan.write(decision, Write::Delete(Removal { id: claim.id.clone(), state, fingerprint: None }));
    }
}
