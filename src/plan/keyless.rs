//! The answer for an instance that was asked about, when no key speaks for it.

use super::{Occasion, Plan, Snapshot, admit, claims};
use crate::model::*;

pub fn subject(world: &Snapshot, plan: &mut Plan) {
    let Occasion::Event { instance: id, scope, state, time } = world.occasion;
    let lookup = world.inventory.lookup(id);
    let mut decided = plan.steps.iter().map(|step| &step.decision).filter(|decision| decision.is_about(id)).peekable();
    let has_decision = decided.peek().is_some();
    let has_key = decided.any(|decision| decision.key_state == Some(KeyState::Accepted));

    // EC2 can take minutes to list a new instance, so meanwhile its age counts from the event.
    if !matches!(lookup, Lookup::Found(_)) && *state == State::Running && !has_key {
        plan.awaited.insert(id.clone(), *time + world.rules.key_wait);
    }
    if has_decision {
        return;
    }
    plan.note(match lookup {
        Lookup::Found(instance) => listed(world, instance).on_instance(instance),
        Lookup::Absent if state.is_dead() => nothing_to_revoke("gone").on_id(id, Some(scope)),
        Lookup::Absent => Decision::new(Hold::NoInstance, format!("EC2 does not list {id}")).on_id(id, Some(scope)),
        Lookup::Unknown | Lookup::NotAsked => claims::unknown(world).on_id(id, Some(scope)),
    });
}

fn nothing_to_revoke(state: impl std::fmt::Display) -> Decision {
    Decision::new(Ignore::Unmanaged, format!("the instance is {state}, and has no key on this master"))
}

fn listed(world: &Snapshot, instance: &Instance) -> Decision {
    if instance.state.is_dead() {
        return nothing_to_revoke(instance.state);
    }
    if let Err((verdict, detail)) = admit::running(instance).and_then(|()| admit::policy(world, instance)) {
        return Decision::new(verdict, detail);
    }
    let hint = (world.keys.iter().filter(|(_, key)| key.is(KeyState::Pending)))
        .filter_map(|(name, _)| name.parse().ok())
        .find_map(|id: MinionId| Some((suggest_template(&id, instance)?, id)))
        .map(|(template, id)| format!("; the pending key {id} would fit with {template} in MinionIdTemplates"));
    let detail = format!("{}, and its minion has sent no key", instance.summary(world.now));
    Decision::new(Hold::NoKey, detail + &hint.unwrap_or_default())
}
