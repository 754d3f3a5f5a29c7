//! Whose keys an event waits for: its own instance's, and then those of the launches around it.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;

use super::schedule::Expectations;
use crate::{
    model::{Hold, InstanceId, Verdict},
    reconcile::MasterOutcome,
};

pub struct ExpectedKeys<'a> {
    own: &'a InstanceId,
    masters: usize,
    /// By master: until when it expects the event's instance, or `None` if that wants nothing more.
    own_on: BTreeMap<String, Option<Timestamp>>,
    joined: Option<Timestamp>,
    /// The other instances of which no master has a key, each with the end of its wait.
    others: BTreeMap<InstanceId, Timestamp>,
    last_accept: Option<Timestamp>,
}

impl<'a> ExpectedKeys<'a> {
    pub fn new(own: &'a InstanceId, masters: usize) -> Self {
        Self { own, masters, own_on: BTreeMap::new(), joined: None, others: BTreeMap::new(), last_accept: None }
    }

    /// `has_young` says that the pass saw every young instance. A decision that could not tell changes nothing.
    pub fn update(&mut self, outcomes: &[MasterOutcome], has_young: bool, now: Timestamp) {
        if has_young && !outcomes.is_empty() {
            self.others.clear();
        }
        let mut settled = BTreeSet::new();
        for MasterOutcome { master, decisions, expected, changes, .. } in outcomes {
            for decision in decisions.iter().filter(|decision| !decision.verdict.is(Hold::Unknown)) {
                let Some(id) = &decision.instance_id else { continue };
                let is_in = matches!(decision.verdict, Verdict::Accept(_) | Verdict::Keep(_));
                let until = expected.get(id).copied().filter(|_| !is_in);
                settled.extend(until.is_none().then_some(id));
                if id == self.own {
                    self.own_on.insert(master.clone(), until);
                    self.joined = self.joined.or(is_in.then_some(now));
                }
            }
            self.others.extend(expected.iter().filter(|_| has_young).map(|(id, until)| (id.clone(), *until)));
            if changes.iter().any(|change| matches!(change.verdict, Verdict::Accept(_))) {
                self.last_accept = Some(now);
            }
        }
        self.others.retain(|id, until| id != self.own && now < *until && !settled.contains(id));
    }

    pub fn has_joined(&self) -> bool {
        self.joined.is_some()
    }

    /// Whether the event's instance wants nothing more of this master, or of any.
    pub fn is_own_settled(&self, master: Option<&str>) -> bool {
        match master {
            Some(master) => self.own_on.get(master) == Some(&None),
            None => self.own_on.len() == self.masters && self.own_on.values().all(Option::is_none),
        }
    }

    /// On the masters that `is_asked` still. Without `may_stay`, other instances are not waited for.
    pub fn summary(&self, is_asked: impl Fn(&str) -> bool, may_stay: bool) -> Expectations {
        let asked = || self.own_on.iter().filter(|(master, _)| is_asked(master));
        Expectations {
            own: asked().filter_map(|(_, until)| *until).max(),
            joined: self.joined,
            others: self.others.values().max().copied(),
            last_accept: self.last_accept.filter(|_| may_stay && asked().next().is_some()),
        }
    }
}
