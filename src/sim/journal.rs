//! The record of every call that saltgate made.

use std::{
    collections::BTreeSet,
    sync::{Arc, Mutex},
    time::Duration,
};

use jiff::Timestamp;

use super::store::Store;
use crate::{clock::Clock, model::*};

tokio::task_local! {
    /// The number of the invocation that is calling.
    pub static CALLER: usize;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Op {
    List,
    Print,
    Accept,
    Delete,
    Generate,
    SetFacts,
    Run,
}

#[derive(Clone, Debug)]
pub struct SaltCall {
    /// Its place in `World::masters`.
    pub master: usize,
    pub op: Op,
    pub names: Vec<String>,
    /// What the master held just before the call took effect, and just after.
    pub before: Arc<Store>,
    pub after: Arc<Store>,
    pub succeeded: bool,
    pub took: Duration,
}

#[derive(Clone, Debug)]
pub struct Ec2Call {
    pub scope: Scope,
    pub query: Query,
    pub answer: Option<Vec<Instance>>,
}

#[derive(Clone, Debug)]
pub struct TagCall {
    pub instance: InstanceId,
    pub value: String,
    pub succeeded: bool,
}

#[derive(Clone, Debug)]
pub enum Call {
    Salt(SaltCall),
    /// A call to another master than the one under audit.
    Elsewhere(SaltCall),
    /// A call to this master began to hang.
    Hang(usize),
    Ec2(Ec2Call),
    Tag(TagCall),
    /// With the text that it showed.
    Console(InstanceId, String),
    AutoScaling,
    /// A lock was taken over. This is the parameter as it truly was just before.
    TakeOver(PreseedParameter),
}

#[derive(Clone, Debug)]
pub struct Entry {
    pub at: Timestamp,
    pub call: Call,
}

#[derive(Clone)]
pub struct Journal {
    pub clock: Clock,
    /// Each invocation's calls, in order.
    callers: Arc<Mutex<Vec<Vec<Entry>>>>,
}

impl Journal {
    pub fn new(clock: Clock) -> Self {
        Self { clock, callers: Arc::default() }
    }

    pub fn new_caller(&self) -> usize {
        let mut callers = self.callers.lock().unwrap();
        callers.push(Vec::new());
        callers.len() - 1
    }

    pub fn record(&self, call: Call) {
        self.callers.lock().unwrap()[CALLER.get()].push(Entry { at: self.clock.now(), call });
    }

    pub fn take(&self, caller: usize) -> Vec<Entry> {
        std::mem::take(&mut self.callers.lock().unwrap()[caller])
    }
}

impl Entry {
    pub fn salt(&self) -> Option<&SaltCall> {
        match &self.call {
            Call::Salt(call) => Some(call),
            _ => None,
        }
    }

    pub fn ec2(&self) -> Option<&Ec2Call> {
        match &self.call {
            Call::Ec2(call) => Some(call),
            _ => None,
        }
    }

    pub fn tag(&self) -> Option<&TagCall> {
        match &self.call {
            Call::Tag(call) => Some(call),
            _ => None,
        }
    }
}

impl SaltCall {
    pub fn is_write(&self) -> bool {
        matches!(self.op, Op::Accept | Op::Delete | Op::Generate | Op::SetFacts | Op::Run)
    }

    pub fn is_about(&self, name: &str) -> bool {
        self.op == Op::List || self.names.iter().any(|named| named == name)
    }

    /// The names whose entries the call changed, whether it named them or not.
    pub fn changed(&self) -> BTreeSet<&str> {
        let (before, after) = (&self.before, &self.after);
        let names = before.held.keys().chain(after.held.keys()).chain(before.denied.keys()).map(String::as_str);
        let differs = |name: &&str| {
            before.held.get(*name) != after.held.get(*name) || before.denied.get(*name) != after.denied.get(*name)
        };
        names.filter(differs).collect()
    }
}
