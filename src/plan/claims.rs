//! Which key belongs to which instance.

use std::collections::BTreeMap;

use super::{
    Plan, Snapshot,
    case::{Case, Claim},
    revoke,
};
use crate::model::*;

/// Decides on the keys that belong to no listed instance, and returns a case for each instance.
pub fn sort<'a>(world: &Snapshot<'a>, plan: &mut Plan) -> Vec<Case<'a>> {
    let instances = world.inventory.instances.iter();
    let mut cases: BTreeMap<_, _> = instances.map(|(id, instance)| (id, Case::new(instance))).collect();
    for (name, key) in world.keys {
        let Ok(id) = name.parse::<MinionId>() else {
            let decision = set_aside(world, name, key).unwrap_or_else(|| unsafe_id(key));
            plan.note(decision.on_key(name, key));
            continue;
        };
        let carried = world.rules.templates.carried(&id);
        if let Some(mut decision) = set_aside(world, name, key) {
            for instance in &carried {
                let Some(case) = cases.get_mut(instance) else { continue };
                decision = decision.on_instance(case.instance);
                if key.is(KeyState::Rejected) {
                    case.ban = Some(id.clone());
                } else {
                    case.protected.push(Claim { id: id.clone(), key });
                }
            }
            plan.note(decision.on_key(name, key));
            continue;
        }
        let claim = Claim { id, key };
        match &carried[..] {
            [] => plan.note(unmanaged().on_key(name, key)),
            [instance] => match cases.get_mut(instance) {
                Some(case) => case.claims.push(claim),
                None => unlisted(world, &claim, instance, plan),
            },
            several => {
                let detail = format!("the id carries more than one instance id: {}", some_of(several));
                plan.note(Decision::new(Hold::Ambiguous, detail).on_key(name, key));
            }
        }
    }
    cases.into_values().collect()
}

fn set_aside(world: &Snapshot, name: &str, key: &Key) -> Option<Decision> {
    if world.rules.protected.is_match(name) {
        Some(Decision::new(Ignore::Protected, "it matches ProtectedMinions"))
    } else if key.is(KeyState::Rejected) {
        Some(Decision::new(Ignore::Rejected, "an operator rejected this key"))
    } else {
        None
    }
}

fn unmanaged() -> Decision {
    Decision::new(Ignore::Unmanaged, "the id fits none of MinionIdTemplates")
}

fn unsafe_id(key: &Key) -> Decision {
    if key.is(KeyState::Pending) {
        Decision::new(Hold::UnsafeId, "an id is up to 160 characters of A-Z a-z 0-9 . _ -")
    } else {
        unmanaged()
    }
}

/// A key that carries the id of an instance that EC2 did not list.
fn unlisted(world: &Snapshot, claim: &Claim, instance: &InstanceId, plan: &mut Plan) {
    let about = |decision: Decision| decision.on_key(claim.id.as_str(), claim.key).on_id(instance, None);
    match world.inventory.lookup(instance) {
        Lookup::Found(_) | Lookup::NotAsked => {}
        Lookup::Unknown => plan.note(about(unknown(world))),
        Lookup::Absent if claim.key.is(KeyState::Accepted) => revoke::absent(world, claim, instance, plan),
        Lookup::Absent => plan.note(about(Decision::new(Hold::NoInstance, format!("EC2 does not list {instance}")))),
    }
}

pub fn unknown(world: &Snapshot) -> Decision {
    Decision::new(Hold::Unknown, format!("EC2 did not answer for {}", some_of(&world.inventory.silent)))
}
