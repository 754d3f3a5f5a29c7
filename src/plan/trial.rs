//! What other groups, which are being tried, would change for the accepted keys.

use std::collections::HashMap;

use super::{MasterPlan, View, roles};
use crate::model::{Group, GroupChange, KeyState, Membership};

/// The groups are the instance's, and the roles are those that a sweep would leave it with.
pub fn note_changes(view: &View, plan: &mut MasterPlan) {
    let Some(stored) = &view.rules.stored_groups else { return };
    let planned: HashMap<_, _> =
        plan.facts.iter().filter_map(|key| Some((key.id.as_str(), &key.facts.as_ref()?.roles))).collect();
    for decision in plan.steps.iter_mut().map(|step| &mut step.decision) {
        let instance = view.instance_of(decision).filter(|instance| !instance.state.is_dead());
        let key = decision.minion_id.as_ref().and_then(|name| view.keys.get_key_value(name));
        let (Some(instance), Some((name, key)), Some(KeyState::Accepted)) = (instance, key, decision.key_state) else {
            continue;
        };
        let [mut from, mut to] = [Group::of(instance, stored), view.rules.group_of(instance)].map(Membership::of);
        if from == to {
            continue;
        }
        if view.rules.salt_extension {
            from.roles = key.facts.as_ref().map(|facts| facts.membership.roles.clone()).unwrap_or_default();
            to.roles.clone_from(planned.get(name.as_str()).copied().unwrap_or(&from.roles));
        } else {
            to.roles = roles::without_facts(view, instance, &from, &to, decision, &mut plan.missing);
        }
        if from != to {
            // With the extension, its facts may have been spoken of already.
            if !(view.rules.salt_extension && decision.is_about_roles) {
                decision.detail += &format!("; it would go from {from} to {to}");
            }
            decision.group_change = Some(GroupChange { from, to }.into());
        }
    }
}
