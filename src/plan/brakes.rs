//! Steps over a finished plan that decide which deletes may go out.

use std::collections::BTreeSet;

use super::{KeyChanges, MasterPlan, Removal, Step, View, Write};
use crate::model::{Decision, Hold, Instance, KeyState, MinionId, Revoke, RevokeOn};

/// With `RevokeOn=sweep`, an event leaves its deletes to the sweep, which sends them as one.
pub fn defer(view: &View, plan: &mut MasterPlan) {
    if view.rules.revoke_on == RevokeOn::Event || view.intent.event().is_none() {
        return;
    }
    for step in &mut plan.steps {
        let Some(Write::Delete(removal)) = step.write.as_deref() else { continue };
        // To a sweep, the key of an instance that EC2 has forgotten is just an orphan.
        let is_last_chance = instance_of(view, step).is_none();
        if !is_last_chance && !blocks_a_successor(view, &removal.id, &step.decision) {
            let detail = format!("{}; RevokeOn leaves the key to the next sweep", step.decision.detail);
            step.decision.overrule(Hold::Deferred, detail);
            step.write = None;
        }
    }
}

fn blocks_a_successor(view: &View, id: &MinionId, decision: &Decision) -> bool {
    let is_successor = |instance: &Instance| {
        !instance.state.is_dead() && !decision.is_about(&instance.id) && view.rules.templates.fit(id, instance)
    };
    view.keys.get(id.as_str()).is_some_and(|key| key.has(KeyState::Denied))
        && view.inventory.instances.values().any(is_successor)
}

/// An orphan's only fault is that no instance was found, which a wrong setting can cause as well.
pub fn prune(view: &View, plan: &mut MasterPlan) {
    let (named, brake) = match view.intent.keys {
        KeyChanges::OnlyPrune => (Some(BTreeSet::from_iter(view.intent.names().iter().map(String::as_str))), None),
        _ if view.intent.does_upkeep && view.rules.prune_orphans => (None, reason_not_to_prune(view, plan)),
        _ => return,
    };
    for step in plan.steps.iter_mut().filter(|step| is_orphan(step)) {
        let decision = &mut step.decision;
        let Some(id) = decision.minion_id.as_deref().and_then(|name| name.parse::<MinionId>().ok()) else { continue };
        if named.as_ref().is_some_and(|named| !named.contains(id.as_str())) {
            continue;
        }
        // The key is read first and EC2 asked again after, so that the key which is deleted is
        // one that was there before EC2 said so.
        match (&brake, decision.fingerprint, &decision.instance_id) {
            (Some(brake), ..) => decision.overrule(Hold::PruneLimit, format!("{}; {brake}", decision.detail)),
            (_, None, _) => _ = plan.wants.print(view.master.name, id),
            (_, _, Some(instance)) if !view.inventory.asked.contains(instance) => {
                plan.wants.ids.extend([instance.clone()])
            }
            (_, _, None) if !view.inventory.named.contains(&id) => plan.wants.names.extend([id]),
            (_, fingerprint, _) => {
                decision.verdict = Revoke::Orphan.into();
                step.write = Some(Write::Delete(Removal { id, state: KeyState::Accepted, fingerprint }).into());
            }
        }
    }
}

fn reason_not_to_prune(view: &View, plan: &MasterPlan) -> Option<String> {
    let orphans = plan.steps.iter().filter(|step| is_orphan(step)).count();
    let belongs_to_the_living = |step: &Step| {
        step.decision.key_state == Some(KeyState::Accepted)
            && instance_of(view, step).is_some_and(|one| !one.state.is_dead())
    };
    if view.inventory.has_gaps() {
        Some(format!("nothing is pruned while {} does not answer", view.inventory.gaps()))
    } else if !plan.steps.iter().any(belongs_to_the_living) {
        Some(
            "nothing is pruned, since no accepted key has a live instance: is this the right account and region?"
                .into(),
        )
    } else if orphans > view.rules.max_prune {
        Some(format!("nothing is pruned, since {orphans} orphans are more than MaxPrune ({})", view.rules.max_prune))
    } else {
        None
    }
}

fn is_orphan(step: &Step) -> bool {
    step.decision.verdict.is(Hold::Orphan)
}

fn instance_of<'a>(view: &View<'a>, step: &Step) -> Option<&'a Instance> {
    view.inventory.instances.get(step.decision.instance_id.as_ref()?)
}
