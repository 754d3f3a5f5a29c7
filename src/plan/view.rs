//! What a plan is made from.

use jiff::Timestamp;

use super::Intent;
use crate::model::{Decision, Hold, Instance, InstanceId, Inventory, Jobs, Key, Keys, Lookup, Rules, Sockets, Verdict};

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
    /// It can accept a key that is sent whole, in place of the pending one.
    pub takes_keys: bool,
    /// `None` if it cannot tell.
    pub sockets: Option<&'a Sockets>,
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
    pub(super) fn best_known(self) -> impl Iterator<Item = (&'a String, &'a Key)> {
        self.keys.iter().map(move |(name, key)| {
            let is_unknown = self.listing == Listing::CouldNotAsk && key.fingerprint().is_none();
            (name, self.read_earlier.get(name).filter(|_| is_unknown).unwrap_or(key))
        })
    }
}

/// The snapshot, from one master's side.
#[derive(Clone, Copy)]
pub struct View<'a> {
    pub rules: &'a Rules,
    pub intent: &'a Intent,
    pub masters: &'a [MasterKeys<'a>],
    pub master: &'a MasterKeys<'a>,
    pub keys: &'a Keys,
    pub inventory: &'a Inventory,
    pub now: Timestamp,
}

impl<'a> View<'a> {
    pub(super) fn instance_of(&self, decision: &Decision) -> Option<&'a Instance> {
        self.inventory.instances.get(decision.instance_id.as_ref()?)
    }

    /// The first master that could not be asked.
    pub(super) fn unasked_master(&self) -> Option<&'a MasterKeys<'a>> {
        self.masters.iter().find(|master| master.listing == Listing::CouldNotAsk)
    }

    pub(super) fn no_answer(&self) -> (Verdict, String) {
        (Hold::Unknown.into(), format!("EC2 did not answer for {}", self.inventory.gaps()))
    }

    /// A lookup for decisions that delete nothing. An event's instance can only be in the event's
    /// scope, so the others need not be asked.
    pub(super) fn lookup_nearby(&self, id: &InstanceId) -> Lookup<'a> {
        match (self.inventory.lookup(id), self.intent.event()) {
            (Lookup::Unknown | Lookup::NotAsked, Some(event)) if event.instance == *id => {
                if self.inventory.failed_scopes.contains(&event.scope) { Lookup::Unknown } else { Lookup::Absent }
            }
            (lookup, _) => lookup,
        }
    }
}
