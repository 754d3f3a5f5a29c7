//! Accepted keys for which no instance was found. A wrong setting can cause that too, so doubt keeps the key.

use std::{cell::LazyCell, collections::BTreeSet};

use super::revoke;
use crate::{
    model::{Decision, Hold, KeyState, MinionId, NearFits, Revoke, State, advise_template},
    plan::{KeyChanges, MasterPlan, Removal, StateChange, Step, View, Write, own::Ownerless, stop},
};

pub fn judge(view: &View, ownerless: &[Ownerless], plan: &mut MasterPlan) {
    let near_fits = LazyCell::new(|| NearFits::new(view.rules, view.inventory));
    let mut orphans = Vec::new();
    for one @ Ownerless { owned, instance, why } in ownerless {
        if let Some(StateChange { instance, scope, .. }) = termination_of(view, one) {
            let decision = owned.decision(Revoke::Terminated, "the event says terminated, and EC2 no longer lists it");
            revoke::delete(view, owned, decision.on_id(instance, Some(scope)), plan);
            continue;
        }
        let mut decision = match near_fits.find(&owned.id) {
            Some((near, why)) => {
                let hint = advise_template(&owned.id, near, view.rules).map(|advice| format!("; {advice}"));
                let (id, hint) = (&near.id, hint.unwrap_or_default());
                let detail = format!("it fits no live instance, but may be the key of {id}, since {why}{hint}");
                owned.decision(Hold::Ambiguous, detail)
            }
            None => owned.decision(Hold::Orphan, why),
        };
        decision.instance_id.clone_from(instance);
        let _ = plan.check(&owned.id, "instance", stop(decision.verdict, &decision.detail));
        if decision.verdict.is(Hold::Orphan) { orphans.push((&owned.id, decision)) } else { plan.note(decision) }
    }

    let prunes_all = view.intent.does_upkeep && view.rules.prune_orphans;
    let brake = prunes_all.then(|| reason_not_to_prune(view, orphans.len(), plan)).flatten();
    let named = view.intent.names().iter().filter(|_| view.intent.keys == KeyChanges::OnlyPrune);
    let named = BTreeSet::from_iter(named.map(String::as_str));
    for (id, orphan) in orphans {
        match &brake {
            Some(brake) => {
                let detail = format!("{}; {brake}", orphan.detail);
                plan.note(Decision { verdict: Hold::PruneLimit.into(), detail, ..orphan });
            }
            None if prunes_all || named.contains(id.as_str()) => prune(view, id.clone(), orphan, plan),
            None => plan.note(orphan),
        }
    }
}

/// EC2 forgets a terminated instance within the hour, and is slow to list a new one. Only the event can tell which it is.
fn termination_of<'a>(view: &View<'a>, Ownerless { owned, instance, .. }: &Ownerless) -> Option<&'a StateChange> {
    view.intent.event().filter(|event| {
        event.state == State::Terminated
            && instance.as_ref() == Some(&event.instance)
            && view.rules.templates.cover_carrier(&owned.id, &event.scope.account)
    })
}

/// The key is read first and EC2 asked again after, so that the key which is deleted was there before EC2 said so.
fn prune(view: &View, id: MinionId, orphan: Decision, plan: &mut MasterPlan) {
    match (orphan.fingerprint, &orphan.instance_id) {
        (None, _) => _ = plan.missing.key(view.master.name, id),
        (_, Some(instance)) if !view.inventory.asked.contains(instance) => plan.missing.ids.extend([instance.clone()]),
        (_, None) if !view.inventory.named.contains(&id) => plan.missing.names.extend([id]),
        (fingerprint, _) => {
            let removal = Removal { id, state: KeyState::Accepted, fingerprint };
            return plan.write(Decision { verdict: Revoke::Orphan.into(), ..orphan }, Write::Delete(removal));
        }
    }
    plan.note(orphan);
}

fn reason_not_to_prune(view: &View, orphans: usize, plan: &MasterPlan) -> Option<String> {
    let has_live_instance = |Step { decision, .. }: &Step| {
        decision.key_state == Some(KeyState::Accepted)
            && view.instance_of(decision).is_some_and(|one| !one.state.is_dead())
    };
    if view.inventory.has_gaps() {
        Some(format!("nothing is pruned while {} does not answer", view.inventory.gaps()))
    } else if !plan.steps.iter().any(has_live_instance) {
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
