//! The planner: a snapshot of all masters and the time in, every choice out. It does no I/O.
//!
//! Reads are dear, so a snapshot starts with few. A plan lists what it lacked, and holds what
//! depends on that; the pass fetches it and plans again.

mod admit;
mod adopt;
mod brakes;
mod case;
mod claims;
mod evidence;
mod facts;
mod fix;
mod focus;
mod group;
mod hooks;
mod intent;
mod keep;
mod keyless;
mod opaque;
mod outcome;
mod owner;
mod preseed;
mod proof;
mod requeue;
mod revoke;
mod shared;
mod steps;
mod tags;
#[cfg(test)]
mod tests;
mod uncovered;

use std::collections::BTreeSet;

use jiff::Timestamp;

use self::{adopt::Adoptable, case::Case, shared::SharedKeys};
pub use self::{
    intent::{About, HookWork, Intent, KeyChanges, Shows, StateChange},
    outcome::{Asked, Covers, HooksOutcome, MasterOutcome, MastersHealth, Outcome, Problem},
    proof::vouches_for,
    requeue::{Deadline, NewInstances, Progress, Reads, first_pass, may_wait, requeue},
    steps::{Grant, HookPlan, MasterPlan, Plan, Preseed, Removal, Step, Urgency, Wants, When, Write},
};
use crate::model::{InstanceId, Inventory, Jobs, Key, KeyState, Keys, Lookup, Rules};

/// All that a pass has observed.
pub struct Snapshot<'a> {
    pub masters: &'a [MasterKeys<'a>],
    pub inventory: &'a Inventory,
    pub now: Timestamp,
}

#[derive(Clone, Copy)]
pub struct MasterKeys<'a> {
    pub name: &'a str,
    pub keys: &'a Keys,
    pub listing: Listing,
    /// Keys that were read before the last listing, which showed them in the same states.
    pub read_earlier: &'a Keys,
    pub jobs: &'a Jobs,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Listing {
    Current,
    /// The master has been settled already. Nothing is planned for it, but its keys can be read.
    ReadOnly,
    /// The master is slow or down. Nothing is planned for it, but the
    /// keys that it showed last, if any, still count against an instance's keys on the others.
    CouldNotAsk,
}

impl<'a> MasterKeys<'a> {
    /// Every name with its key. An earlier read stands in only while the master cannot be asked.
    fn best_known(self) -> impl Iterator<Item = (&'a String, &'a Key)> {
        self.keys.iter().map(move |(name, key)| {
            let is_unknown = self.listing == Listing::CouldNotAsk && key.fingerprint().is_none();
            (name, self.read_earlier.get(name).filter(|_| is_unknown).unwrap_or(key))
        })
    }
}

/// The snapshot, from one master's side.
#[derive(Clone, Copy)]
struct View<'a> {
    rules: &'a Rules,
    intent: &'a Intent,
    masters: &'a [MasterKeys<'a>],
    master: &'a MasterKeys<'a>,
    keys: &'a Keys,
    inventory: &'a Inventory,
    now: Timestamp,
}

impl<'a> View<'a> {
    /// A lookup for decisions that delete nothing. An event's instance can only be in the event's
    /// scope, so the others need not be asked.
    fn lookup_nearby(&self, id: &InstanceId) -> Lookup<'a> {
        match (self.inventory.lookup(id), self.intent.event()) {
            (Lookup::Unknown | Lookup::NotAsked, Some(event)) if event.instance == *id => {
                if self.inventory.failed_scopes.contains(&event.scope) { Lookup::Unknown } else { Lookup::Absent }
            }
            (lookup, _) => lookup,
        }
    }
}

pub fn plan(rules: &Rules, intent: &Intent, snapshot: &Snapshot) -> Plan {
    let Snapshot { masters, inventory, now } = *snapshot;
    let views = masters.iter().map(|master| View { rules, intent, masters, master, keys: master.keys, inventory, now });
    let views = Vec::from_iter(views);
    let mut plans = Vec::from_iter(views.iter().map(MasterPlan::new));
    let mut cases = Vec::from_iter(views.iter().zip(&mut plans).map(|(view, plan)| claims::sort(view, plan)));
    case::compare_masters(masters, &mut cases);

    let (mut whole, mut adoptable) = (Plan::default(), Vec::new());
    for ((view, cases), mut plan) in views.iter().zip(&cases).zip(plans) {
        if view.master.listing == Listing::Current {
            adoptable.extend(decide(view, cases, &mut plan));
            whole.add(view, plan);
        } else {
            whole.wants.extend(Wants { prints: plan.wants.prints, ..Wants::default() });
        }
    }
    if let Some(view) = views.first() {
        adopt::choose(view, adoptable, &mut whole);
    }
    hooks::decide(&views, &mut whole);
    whole
}

/// Decides on one master's keys, and returns those that could be given a receipt.
fn decide<'a>(view: &View<'a>, cases: &'a [Case], plan: &mut MasterPlan) -> Vec<Adoptable<'a>> {
    let (mut adoptable, shared) = (Vec::new(), SharedKeys::new(view.master, cases));
    for case in cases {
        if case.instance.state.is_dead() {
            revoke::dead(view, case, plan);
        } else if preseed::make_key(view, case, plan) {
            // Should another invocation hold the lock, its key is worth waiting for.
            admit::expect(view, case, plan);
        } else {
            adoptable.extend(keep::accepted(view, case, plan));
            admit::pending(view, case, &shared, plan);
        }
    }
    keyless::subject(view, plan);
    brakes::defer(view, plan);
    brakes::prune(view, plan);
    preseed::clean_up(view, plan);
    // `explain` decides as a sweep does, but `admit` may yet refuse its key.
    if view.intent.does_upkeep {
        facts::update(view, plan);
    }
    plan.standings = hooks::standings(view, cases, plan);
    focus::narrow(view, plan);
    if view.intent.vouches.is_some() {
        facts::update(view, plan);
    }
    group::label(view, plan);
    tags::point_out(view, plan);
    proof::point_out_missing_consoles(view, plan);
    fix::advise(view, plan);
    adoptable
}

/// The instances that an event must ask EC2 about, besides its own: those of pending keys.
pub fn instances_in_question(rules: &Rules, masters: &[MasterKeys]) -> BTreeSet<InstanceId> {
    (masters.iter().filter(|master| master.listing == Listing::Current).flat_map(|master| master.keys))
        .filter(|(name, key)| key.is(KeyState::Pending) && !rules.protected.is_match(name))
        .flat_map(|(name, _)| rules.templates.carried(name))
        .collect()
}
