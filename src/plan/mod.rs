//! The planner: a snapshot and the time in, every choice out. It does no I/O.
//!
//! Fingerprints are dear, so a snapshot starts without them. A plan lists those that it lacked,
//! and holds what depends on them; the pass fetches them and plans again.

mod admit;
mod case;
mod claims;
mod evidence;
mod keep;
mod keyless;
mod revoke;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;

use crate::model::*;

pub struct Snapshot<'a> {
    pub rules: &'a Rules,
    pub occasion: &'a Occasion,
    pub keys: &'a Keys,
    pub inventory: &'a Inventory,
    pub now: Timestamp,
}

/// Why the pass runs.
#[derive(Clone, Debug)]
pub enum Occasion {
    /// An event from a watched scope.
    Event { instance: InstanceId, scope: Scope, state: State, time: Timestamp },
}

#[derive(Debug, Default)]
pub struct Plan {
    pub steps: Vec<Step>,
    /// The keys whose fingerprints the plan lacked.
    pub unread: BTreeSet<MinionId>,
    /// The instances whose key is worth waiting for, each with the time at which that ends.
    pub awaited: BTreeMap<InstanceId, Timestamp>,
}

#[derive(Debug)]
pub struct Step {
    pub decision: Decision,
    pub write: Option<Write>,
}

#[derive(Debug)]
pub enum Write {
    Accept(Grant),
    Delete(Removal),
}

#[derive(Clone, Debug)]
pub struct Grant {
    pub id: MinionId,
    /// The key that was decided on. Salt accepts by name, so the read-back must check it.
    pub fingerprint: Fingerprint,
    /// The keys that the instance vouches for. One of these is no impostor, even if it took the
    /// place of the key decided on.
    pub vouched: Vec<Fingerprint>,
}

#[derive(Clone, Debug)]
pub struct Removal {
    pub id: MinionId,
    /// The state that the name must still be in.
    pub state: KeyState,
    /// The key that must still be there, when the reason depends on which key it is.
    pub fingerprint: Option<Fingerprint>,
}

impl Plan {
    fn note(&mut self, decision: Decision) {
        self.steps.push(Step { decision, write: None });
    }

    fn write(&mut self, decision: Decision, write: Write) {
        self.steps.push(Step { decision, write: Some(write) });
    }
}

pub fn plan(world: &Snapshot) -> Plan {
    let mut plan = Plan::default();
    for case in claims::sort(world, &mut plan) {
        if case.instance.state.is_dead() {
            revoke::dead(&case, &mut plan);
        } else {
            keep::accepted(world, &case, &mut plan);
            admit::pending(world, &case, &mut plan);
        }
    }
    keyless::subject(world, &mut plan);
    plan
}

/// The instances that an event must ask EC2 about, besides its own: those of pending keys.
pub fn instances_in_question(rules: &Rules, keys: &Keys) -> BTreeSet<InstanceId> {
    (keys.iter().filter(|(name, key)| key.is(KeyState::Pending) && !rules.protected.is_match(name)))
        .filter_map(|(name, _)| name.parse().ok())
        .flat_map(|id| rules.templates.carried(&id))
        .collect()
}
