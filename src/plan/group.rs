//! What an instance's group means for its keys. Groups decide who joins, and never who stays.

use super::{MasterPlan, Stop, View, stop};
use crate::model::{Check, CheckOutcome, Facts, Group, Hold, Instance, Membership, Template, some_of};

const CHECK: &str = "group";

/// Whether the groups let the instance be a minion, and under this id if there is one. A stack without groups lets any.
pub fn admits(view: &View, instance: &Instance, id: Option<&str>) -> Result<(), Stop> {
    if view.rules.groups.is_empty() { Ok(()) } else { membership(view, instance, id).map(drop) }
}

/// The facts for a key that is about to be accepted, or made.
pub fn first_facts(view: &View, instance: &Instance, is_earned: bool) -> Option<Facts> {
    let group = || view.rules.group_of(instance).filter(|_| is_earned);
    view.rules.salt_extension.then(|| Facts::of(instance, Membership::of(group())))
}

/// Whether it is in a group that keeps it out on purpose.
pub fn is_never(view: &View, instance: &Instance) -> bool {
    view.rules.group_of(instance).is_some_and(|group| group.admission.is_none())
}

/// The same as `admits`, with its checks recorded for `explain`.
pub fn check(view: &View, instance: &Instance, id: Option<&str>, plan: &mut MasterPlan) -> Result<(), Stop> {
    if view.rules.groups.is_empty() {
        return Ok(());
    }
    let subject = id.unwrap_or(instance.id.as_str());
    show_earlier_groups(view, subject, instance, plan);
    plan.check(subject, CHECK, membership(view, instance, id))
}

/// For `explain`, on a key that is accepted, and so stays whatever its group.
pub fn show(view: &View, instance: &Instance, id: &str, plan: &mut MasterPlan) {
    if view.rules.groups.is_empty() || !view.intent.explains(id, instance) {
        return;
    }
    show_earlier_groups(view, id, instance, plan);
    let check = match membership(view, instance, Some(id)) {
        Ok(detail) => Check::new(CHECK, CheckOutcome::Pass, detail),
        Err((_, why)) => Check::new(CHECK, CheckOutcome::Warn, format!("the key stays, but could not join now: {why}")),
    };
    plan.record(id, check);
}

fn membership(view: &View, instance: &Instance, id: Option<&str>) -> Result<String, Stop> {
    let Some(group @ Group { name, templates, .. }) = view.rules.group_of(instance) else {
        return stop(Hold::Policy, "the instance is in no group");
    };
    let Some(admission) = group.admission else {
        return stop(Hold::Policy, format!("the instance is in the group {name}, whose admission is never"));
    };
    let is_foreign = |id: &str| {
        let has_shape = |template: &Template| template.has_shape(id);
        !templates.fit(id, instance) && (view.rules.templates.fit(id, instance) || !templates.0.iter().any(has_shape))
    };
    if id.is_some_and(is_foreign) {
        let own = some_of(&templates.0);
        return stop(Hold::Policy, format!("the instance is in the group {name}, whose ids are {own}"));
    }
    Ok(format!("the instance is in {}, whose admission is {admission}", Membership::of(Some(group))))
}

fn show_earlier_groups(view: &View, subject: &str, instance: &Instance, plan: &mut MasterPlan) {
    let groups = view.rules.groups.iter().take_while(|_| view.intent.explains(subject, instance));
    for (group, unmet) in groups.map_while(|group| Some((group, group.unmet(instance)?))) {
        let detail = format!("not {}: {}", group.name, unmet.mismatch(instance));
        plan.record(subject, Check::new(CHECK, CheckOutcome::Skip, detail));
    }
}

/// Gives each decision its group.
pub fn label(view: &View, plan: &mut MasterPlan) {
    for decision in plan.steps.iter_mut().map(|step| &mut step.decision) {
        let Some(instance) = view.instance_of(decision) else { continue };
        // EC2 drops much of what a dead instance was matched on, so its key must bear the group out.
        let is_borne_out = |group: &&Group| {
            let has_shape = |id: &str| group.templates.0.iter().any(|template| template.has_shape(id));
            !instance.state.is_dead() || decision.minion_id.as_deref().is_some_and(has_shape)
        };
        let group = view.rules.group_of(instance).filter(is_borne_out);
        decision.group = group.map(|group| group.name.clone());
    }
}
