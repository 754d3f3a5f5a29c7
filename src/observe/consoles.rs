//! Which consoles a pass reads. Each costs a call, so an invocation remembers what it has read.

use std::collections::{BTreeMap, HashMap};

use jiff::{SignedDuration, Timestamp};

use crate::{
    model::{Console, Fallible, InstanceId},
    plan::Urgency,
};

/// A console is read again after half the time since its first read, but within these bounds.
const SOONEST: SignedDuration = SignedDuration::from_secs(1);
const LATEST: SignedDuration = SignedDuration::from_secs(30);

#[derive(Default)]
pub struct Consoles(HashMap<InstanceId, LastRead>);

struct LastRead {
    shown: Fallible<Console>,
    first: Timestamp,
    next: Timestamp,
}

impl Consoles {
    /// Those that are due, in the order in which to read them: the event's own, the keys that wait for a verdict, and
    /// those that were never read. Among equals the order is drawn, so that two invocations share a burst out.
    pub fn due<'a>(
        &self,
        wanted: &'a BTreeMap<InstanceId, Urgency>,
        own: Option<&InstanceId>,
        now: Timestamp,
    ) -> Vec<&'a InstanceId> {
        let mut due = Vec::from_iter(wanted.keys().filter(|id| self.0.get(*id).is_none_or(|last| last.next <= now)));
        fastrand::Rng::with_seed(now.as_millisecond().unsigned_abs()).shuffle(&mut due);
        due.sort_by_key(|id| (Some(*id) != own, wanted.get(*id), self.0.get(*id).map(|last| last.next)));
        due
    }

    pub fn record(&mut self, id: &InstanceId, shown: Fallible<Console>, now: Timestamp) {
        let first = self.0.get(id).map_or(now, |last| last.first);
        let next = now + (now.duration_since(first) / 2).clamp(SOONEST, LATEST);
        self.0.insert(id.clone(), LastRead { shown, first, next });
    }

    /// What it last showed, and when it is due again.
    pub fn last(&self, id: &InstanceId) -> Option<(&Fallible<Console>, Timestamp)> {
        self.0.get(id).map(|last| (&last.shown, last.next))
    }
}
