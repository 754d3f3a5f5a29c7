//! What one look learned from EC2, and what it could not learn.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;

use super::{Instance, InstanceId, Scope};

/// A question for one scope.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Query {
    Ids(Vec<InstanceId>),
    Dead,
    /// At least the instances that started in this span.
    StartedBetween(Timestamp, Timestamp),
}

impl Query {
    /// The most values that EC2 takes in one call.
    pub const BATCH: usize = 200;
}

#[derive(Clone, Copy, Debug)]
pub enum Lookup<'a> {
    Found(&'a Instance),
    /// Every watched scope answered, and none has it.
    Absent,
    /// A scope that might have it did not answer.
    Unknown,
    /// This look is not about it.
    NotAsked,
}

#[derive(Debug, Default)]
pub struct Inventory {
    pub instances: BTreeMap<InstanceId, Instance>,
    /// The ids that every scope was asked for, unless it found them first.
    pub asked: BTreeSet<InstanceId>,
    /// The scopes that failed to answer something.
    pub silent: BTreeSet<Scope>,
}

impl Inventory {
    pub fn lookup(&self, id: &InstanceId) -> Lookup<'_> {
        match self.instances.get(id) {
            Some(instance) => Lookup::Found(instance),
            None if !self.asked.contains(id) => Lookup::NotAsked,
            None if self.silent.is_empty() => Lookup::Absent,
            None => Lookup::Unknown,
        }
    }
}
