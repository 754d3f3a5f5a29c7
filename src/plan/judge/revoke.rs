//! Deleting keys: those of dead instances, and when any delete waits for a sweep.

use crate::{
    model::{Decision, Hold, Instance, KeyState, Revoke, RevokeOn},
    plan::{InstanceKeys, MasterPlan, OwnedKey, Ownership, Removal, View, Write, stop},
};

pub fn dead(view: &View, keys: &InstanceKeys, plan: &mut MasterPlan) {
    // Every delete makes the fleet authenticate again, and anyone can submit a pending key. So
    // pending and denied keys go only along with an accepted one, or in a sweep.
    let worth_a_delete = view.intent.does_upkeep || keys.accepted_here().next().is_some();
    let detail = format!("the instance is {}", keys.instance.state);
    for owned in &keys.here {
        let _ = plan.check(owned.id.as_str(), "live", stop(Revoke::Terminated, &detail));
        if worth_a_delete {
            delete(view, owned, keys.decision(owned, Revoke::Terminated, &detail), plan);
        } else {
            let detail = format!("{detail}; this key is not accepted, so it waits for a sweep");
            plan.note(keys.decision(owned, Hold::Deferred, detail));
        }
    }
}

/// Plans to delete every entry under the key's name.
pub fn delete(view: &View, owned: &OwnedKey, decision: Decision, plan: &mut MasterPlan) {
    if can_wait(view, owned, &decision) {
        let detail = format!("{}; RevokeOn leaves the key to the next sweep", decision.detail);
        return plan.note(Decision { verdict: Hold::Deferred.into(), detail, ..decision });
    }
    // Any key that carries a dead instance's id may go. A bare name may be another's by now,
    // and a squatter may have made way for the real minion.
    let must_be_the_same = owned.ownership != Ownership::Carried || decision.verdict.is(Revoke::Squatter);
    let fingerprint = owned.key.fingerprint().filter(|_| must_be_the_same);
    if let Some(state) = owned.key.state() {
        plan.write(decision, Write::Delete(Removal { id: owned.id.clone(), state, fingerprint }));
    }
}

/// With `RevokeOn=sweep`, an event leaves its deletes to the sweep, which sends them as one.
fn can_wait(view: &View, owned: &OwnedKey, decision: &Decision) -> bool {
    let is_successor = |instance: &Instance| {
        !instance.state.is_dead() && !decision.is_about(&instance.id) && view.rules.templates.fit(&owned.id, instance)
    };
    view.rules.revoke_on == RevokeOn::Sweep
        && view.intent.event().is_some()
        // To a sweep, the key of an instance that EC2 has forgotten is just an orphan.
        && view.instance_of(decision).is_some()
        && !(owned.key.has(KeyState::Denied) && view.inventory.instances.values().any(is_successor))
}
