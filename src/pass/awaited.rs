//! Whose keys a waiter stays for: its own instance's, and then those of the launches around it.

use std::{collections::BTreeMap, time::Duration};

use jiff::Timestamp;

use super::{Look, Pass, ask::Sight, ledger::Ledger, pace::Timer};
use crate::{
    model::*,
    ports::{Cloud, Master},
};

/// How long after its last accept a waiter stays for other instances.
const LINGER: Duration = Duration::from_secs(60);
/// How often EC2 is asked for the young instances, while some are awaited.
const SURVEY: Duration = Duration::from_secs(10);

pub struct Awaited<'a, M, C> {
    pass: &'a Pass<'a, M, C>,
    own: &'a InstanceId,
    scope: &'a Scope,
    /// The instances whose key has not come, each with the end of its wait.
    until: BTreeMap<InstanceId, Timestamp>,
    /// Whether the last look left the event's own instance wanting nothing more.
    pub is_own_settled: bool,
    accepted: Timer,
    surveyed: Timer,
}

impl<'a, M: Master, C: Cloud> Awaited<'a, M, C> {
    pub(super) fn new(pass: &'a Pass<'a, M, C>, own: &'a InstanceId, scope: &'a Scope) -> Self {
        let (until, accepted, surveyed) = Default::default();
        Self { pass, own, scope, until, is_own_settled: false, accepted, surveyed }
    }

    /// A look that could not tell changes nothing.
    pub(super) fn note(&mut self, look: &Look) {
        for decision in look.decisions.iter().filter(|decision| !decision.verdict.is(Hold::Unknown)) {
            let Some(id) = &decision.instance_id else { continue };
            if matches!(decision.verdict, Verdict::Accept(_)) && !self.pass.dry_run {
                self.accepted.start();
            }
            let until = look.awaited.get(id).filter(|_| !decision.verdict.is(Accept::Preseed));
            if id == self.own {
                self.is_own_settled = until.is_none();
                self.pass.shared.note(decision);
                self.until.extend(until.map(|until| (id.clone(), *until)));
            }
            if until.is_none() {
                self.until.remove(id);
            }
        }
    }

    /// How much longer the event's own instance is waited for.
    pub fn own_wait(&self) -> Option<Duration> {
        let left = self.until.get(self.own)?.duration_since(self.pass.clock.now());
        Some(self.pass.shared.limit(left.try_into().ok()?)).filter(|left| !left.is_zero())
    }

    /// Whether keys are arriving, and the scope has young instances that still lack one.
    pub async fn others_are_coming(&mut self, keys: Option<&Keys>, ledger: &mut Ledger) -> bool {
        // A preseeded minion sends no key to wait for.
        if self.accepted.is_over(LINGER) || self.pass.rules.admission == Admission::Preseed {
            return false;
        }
        // Only the next look can tell.
        let Some(keys) = keys else { return true };
        if self.surveyed.is_over(SURVEY) || !self.has_others() {
            self.survey(keys).await.unwrap_or_else(|failure| ledger.warn(failure));
        }
        self.has_others()
    }

    fn has_others(&self) -> bool {
        self.until.iter().any(|(id, until)| id != self.own && *until > self.pass.clock.now())
    }

    async fn survey(&mut self, keys: &Keys) -> Fallible<()> {
        self.surveyed.start();
        let now = self.pass.clock.now();
        let mut sight = Sight { keys: keys.clone(), ..Sight::default() };
        self.pass.ask([self.scope], &[Query::StartedBetween(now - self.pass.rules.key_wait, now)], &mut sight).await;
        if let Some(failure) = sight.failures.pop() {
            return Err(failure);
        }
        self.until = self.pass.plan(&sight, now).awaited;
        // The looks answer for the event's own instance, and its wait is over.
        self.until.remove(self.own);
        Ok(())
    }
}
