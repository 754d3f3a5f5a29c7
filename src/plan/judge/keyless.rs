//! The answer for an instance that was asked about, when no key speaks for it.

use crate::{
    model::{Admission, Decision, Hold, Ignore, Instance, KeyState, Lookup, MinionId, State, advise_template, quoted},
    plan::{MasterPlan, StateChange, Stop, View, eligible, group, stop},
};

pub fn judge(view: &View, plan: &mut MasterPlan) {
    let Some(id) = view.intent.subject() else { return };
    let lookup = view.lookup_nearby(&id);
    let decided = Vec::from_iter(plan.steps.iter().map(|step| &step.decision).filter(|one| one.is_about(&id)));
    let has_key = decided.iter().any(|decision| decision.key_state == Some(KeyState::Accepted));
    let is_decided = !decided.is_empty();

    let (mut scope, mut is_said_dead) = (None, false);
    if let Some(StateChange { scope: events_scope, state, time, .. }) = view.intent.event() {
        (scope, is_said_dead) = (Some(events_scope), state.is_dead());
        // EC2 can take minutes to list a new instance, so meanwhile its age counts from the event.
        if !matches!(lookup, Lookup::Found(_)) && *state == State::Running && !has_key {
            plan.expected.insert(id.clone(), *time + view.rules.key_wait);
        }
    }
    if is_decided {
        return;
    }
    let (verdict, detail) = match lookup {
        Lookup::Found(instance) => {
            scope = Some(&instance.scope);
            listed(view, instance, plan)
        }
        Lookup::Absent if is_said_dead => nothing_to_revoke("gone"),
        Lookup::Absent => (Hold::NoInstance.into(), format!("EC2 does not list {id}")),
        Lookup::Unknown | Lookup::NotAsked => view.no_answer(),
    };
    plan.note(Decision::new(verdict, detail).on_id(&id, scope));
}

fn nothing_to_revoke(state: impl std::fmt::Display) -> Stop {
    (Ignore::Unmanaged.into(), format!("the instance is {state}, and has no key on this master"))
}

fn listed(view: &View, instance: &Instance, plan: &mut MasterPlan) -> Stop {
    if instance.state.is_dead() {
        return nothing_to_revoke(instance.state);
    }
    let id = instance.id.as_str();
    let passed = (plan.check(id, "expiry", eligible::unexpired(view, instance)))
        .and(group::check(view, instance, None, plan))
        .and(plan.check(id, "running", eligible::running(instance)))
        .and(plan.check(id, "policy", eligible::policy(view, instance)));
    let (verdict, mut detail) = why_no_key(view, instance);
    if view.rules.admission_of(instance) == Admission::Preseed && instance.age(view.now) >= view.rules.window {
        detail += "; past AdmissionWindow, the master makes none for it";
    }
    let _ = plan.check(id, "key", stop(verdict, &detail));
    passed.err().unwrap_or((verdict, detail))
}

fn why_no_key(view: &View, instance: &Instance) -> Stop {
    let summary = instance.summary(view.now);
    let templates = view.rules.ids_of(instance);
    let names = Vec::from_iter(templates.names(instance));
    if let Some((name, key)) = view.keys.iter().find(|key| names.iter().any(|name| name.eq_ignore_ascii_case(key.0))) {
        let verdict = if key.has(KeyState::Denied) { Hold::Conflict } else { Hold::NoKey };
        return (verdict.into(), format!("{summary}, but another instance's key has its name, {}", quoted(name)));
    }
    let hint = (view.keys.iter().filter(|(_, key)| key.is(KeyState::Pending)))
        .filter_map(|(name, _)| name.parse::<MinionId>().ok())
        .filter(|id| !templates.fit(id, instance))
        .find_map(|id| advise_template(&id, instance, view.rules))
        .map(|advice| format!("; the pending key {advice}"));
    (Hold::NoKey.into(), format!("{summary}, and its minion has sent no key{}", hint.unwrap_or_default()))
}
