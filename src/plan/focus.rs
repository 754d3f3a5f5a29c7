//! Cutting a plan for the whole fleet down to what an operator's command is about.

use std::collections::BTreeSet;

use super::{KeyChanges, MasterPlan, Shows, Step, View, Write};
use crate::model::{
    Admit, Decision, Fault, Fingerprint, Hold, Ignore, InstanceId, Key, KeyState, Revoke, Verdict, advise_template,
    shared_fingerprints, some_of,
};

pub fn narrow(view: &View, plan: &mut MasterPlan) {
    let names = view.intent.names();
    match view.intent.keys {
        KeyChanges::Any => {}
        KeyChanges::OnlyAccept => only(names, plan, |_, write| matches!(write, Write::Accept(_) | Write::Bind(_))),
        KeyChanges::OnlyPrune => only(names, plan, |decision, _| decision.verdict.is(Revoke::Orphan)),
        KeyChanges::None => only(&[], plan, |_, _| false),
    }
    if let Some(Admit { fingerprint, instance, .. }) = &view.intent.vouches {
        fingerprint.inspect(|named| only_this_key(view, *named, plan));
        instance.iter().for_each(|named| only_this_instance(named, plan));
    }
    match view.intent.shows {
        Shows::News => {}
        Shows::EveryKey => {
            read_every_key(view, plan);
            point_out_shared_keys(view, plan);
        }
        Shows::Checks => names.iter().for_each(|name| explain(view, name, plan)),
    }
}

/// Keeps the named keys, and of their writes only the kind that was asked for.
fn only(ids: &[String], plan: &mut MasterPlan, was_asked_for: fn(&Decision, &Write) -> bool) {
    plan.discards.clear();
    let mut missing = BTreeSet::from_iter(ids.iter().map(String::as_str));
    plan.steps.retain(|step| step.decision.minion_id.as_deref().is_some_and(|name| missing.remove(name)));
    for step in &mut plan.steps {
        if step.write.take_if(|write| !was_asked_for(&step.decision, write)).is_some() {
            let detail = format!("{}; a sweep would {} it", step.decision.detail, step.decision.verdict.action());
            step.decision.overrule(Hold::Deferred, detail);
        }
    }
    missing.into_iter().for_each(|name| plan.note(no_such_key(name)));
}

/// The fingerprint waives nothing. It only keeps `admit` from succeeding on another key.
fn only_this_key(view: &View, named: Fingerprint, plan: &mut MasterPlan) {
    read_every_key(view, plan);
    for Step { decision, write, .. } in &mut plan.steps {
        let would_succeed = write.is_some() || decision.key_state == Some(KeyState::Accepted);
        match decision.fingerprint {
            found if found == Some(named) || !would_succeed => continue,
            Some(found) => {
                decision.overrule(Hold::WrongFingerprint, format!("the key is not the one that was named, but {found}"))
            }
            None => decision.overrule(Hold::Unknown, "the key could not be read"),
        }
        *write = None;
    }
}

fn only_this_instance(named: &InstanceId, plan: &mut MasterPlan) {
    for Step { decision, write, .. } in &mut plan.steps {
        let would_succeed =
            write.is_some() || decision.key_state == Some(KeyState::Accepted) && !decision.verdict.is_news();
        // Only a key that saltgate manages can be tied to an instance.
        let detail = match &decision.instance_id {
            _ if !would_succeed => continue,
            _ if matches!(decision.verdict, Verdict::Ignore(_)) => format!("it cannot be tied: {}", decision.detail),
            Some(found) if found == named => continue,
            Some(found) => format!("the key does not belong to the instance that was named, but to {found}"),
            None => "nothing ties the key to the instance that was named".into(),
        };
        decision.overrule(Hold::WrongInstance, detail);
        *write = None;
    }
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
        [step] if step.decision.verdict.is(Ignore::Unmanaged) && !view.rules.templates.is_opaque(text) => {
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

fn no_such_key(name: &str) -> Decision {
    Decision::new(Hold::NoKey, "the master has no key with this id").on_key(name, &Key::default())
}

fn read_every_key(view: &View, plan: &mut MasterPlan) {
    let unread = plan.steps.iter().map(|step| &step.decision).filter(|decision| decision.fingerprint.is_none());
    let ids = unread.filter_map(|decision| decision.minion_id.as_ref()?.parse().ok());
    ids.for_each(|id| _ = plan.wants.print(view.master.name, id));
}

fn point_out_shared_keys(view: &View, plan: &mut MasterPlan) {
    plan.warnings.extend(shared_fingerprints(view.keys).into_iter().map(|names| {
        Fault::SharedKey.because(format!(
            "{} have the same key, so each can pose as the others; their image probably has a key baked in",
            some_of(names)
        ))
    }));
}
