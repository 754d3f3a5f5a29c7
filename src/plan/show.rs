//! Cutting a plan down to what the run is to show, and adding what only a reader needs.

use std::collections::BTreeSet;

use super::{MasterPlan, Shows, View, fix, group, proof, tags, trial};
use crate::model::{Decision, Fault, Hold, Ignore, InstanceId, Key, advise_template, shared_fingerprints, some_of};

pub fn prepare(view: &View, plan: &mut MasterPlan) {
    if view.intent.reads_every_key {
        read_every_key(view, plan);
    }
    match view.intent.shows {
        Shows::News => {}
        Shows::EveryKey | Shows::Fleet => point_out_shared_keys(view, plan),
        Shows::Checks => view.intent.names().iter().for_each(|name| explain(view, name, plan)),
    }
    group::label(view, plan);
    trial::note_changes(view, plan);
    tags::point_out(view, plan);
    proof::console::point_out_unsupported(view, plan);
    fix::advise(view, plan);
}

fn explain(view: &View, text: &str, plan: &mut MasterPlan) {
    let instance = view.intent.subject();
    plan.steps
        .retain(|step| step.decision.is_on(text) || instance.as_ref().is_some_and(|id| step.decision.is_about(id)));
    plan.facts.retain(|key| plan.steps.iter().any(|step| step.decision.is_on(&key.id)));
    read_every_key(view, plan);
    if let Some(checks) = &mut plan.checks {
        let names = plan.steps.iter().filter_map(|step| step.decision.minion_id.as_deref());
        let shown = BTreeSet::from_iter(names.chain(instance.as_ref().map(InstanceId::as_str)));
        checks.retain(|check| check.subject.as_deref().is_some_and(|subject| shown.contains(subject)));
        checks.sort_by(|a, b| a.subject.cmp(&b.subject));
    }
    match &mut plan.steps[..] {
        [] => plan.note(no_such_key(text)),
        [step] if step.decision.verdict.is(Ignore::Unmanaged) && !view.rules.templates.is_unknown_name(text) => {
            step.decision.detail.extend(hint(view, text))
        }
        _ => {}
    }
}

fn hint(view: &View, name: &str) -> Option<String> {
    let id = name.parse().ok().filter(|_| view.keys.contains_key(name))?;
    let mut instances = view.inventory.instances.values();
    instances.find_map(|instance| Some(format!("; {}", advise_template(&id, instance, view.rules)?)))
}

pub fn no_such_key(name: &str) -> Decision {
    Decision::new(Hold::NoKey, "the master has no key with this id").on_key(name, &Key::default())
}

pub fn read_every_key(view: &View, plan: &mut MasterPlan) {
    let unread = plan.steps.iter().map(|step| &step.decision).filter(|decision| decision.fingerprint.is_none());
    unread.filter_map(Decision::safe_id).for_each(|id| _ = plan.missing.key(view.master.name, id));
}

fn point_out_shared_keys(view: &View, plan: &mut MasterPlan) {
    plan.warnings.extend(shared_fingerprints(view.keys).into_iter().map(|names| {
        Fault::SharedKey.because(format!(
            "{} have the same key, so each can pose as the others; their image probably has a key baked in",
            some_of(names)
        ))
    }));
}
