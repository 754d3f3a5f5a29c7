//! The evidence that ends a key: its instance's death or expiry.

use super::{
    MasterPlan, StateChange, View,
    case::{Case, Claim, Stop, stop},
};
use crate::model::{EXPIRES_TAG, Hold, Instance, InstanceId, Revoke, State};

pub fn dead(view: &View, case: &Case, plan: &mut MasterPlan) {
    // Every delete makes the fleet authenticate again, and anyone can submit a pending key. So
    // pending and denied keys go only along with an accepted one, or in a sweep.
    let worth_a_delete = view.intent.does_upkeep || case.accepted_claims().next().is_some();
    let detail = format!("the instance is {}", case.instance.state);
    for claim in &case.claims {
        let _ = plan.check(claim.id.as_str(), "live", stop(Revoke::Terminated, &detail));
        if worth_a_delete {
            claim.delete(case.decision(claim, Revoke::Terminated, &detail), plan);
        } else {
            let detail = format!("{detail}; this key is not accepted, so it waits for a sweep");
            plan.note(case.decision(claim, Hold::Deferred, detail));
        }
    }
}

/// Revokes an accepted key whose instance no watched scope has, if the event accounts for that.
pub fn absent(view: &View, claim: &Claim, id: &InstanceId, plan: &mut MasterPlan) -> bool {
    // EC2 forgets a terminated instance within the hour, and is slow to list a new one. Only the
    // event can tell the two apart.
    let Some(StateChange { instance, scope, state: State::Terminated, .. }) = view.intent.event() else {
        return false;
    };
    let is_accounted_for = instance == id && view.rules.templates.cover_carrier(&claim.id, &scope.account);
    if is_accounted_for {
        let decision = claim.decision(Revoke::Terminated, "the event says terminated, and EC2 no longer lists it");
        claim.delete(decision.on_id(id, Some(scope)), plan);
    }
    is_accounted_for
}

pub fn unexpired(view: &View, instance: &Instance) -> Result<String, Stop> {
    match instance.expired(view.now) {
        Some(expiry) => stop(Hold::Expired, format!("the instance's {EXPIRES_TAG} passed at {expiry}")),
        None => Ok("the instance has not expired".into()),
    }
}
