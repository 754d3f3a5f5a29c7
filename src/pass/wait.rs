//! An event's pass. `running` arrives long before the minion's key, so it looks again and again.
//!
//! Each look also covers for the events that Lambda is holding back: it settles every pending key,
//! and now and then the scope's dead instances.

use std::{collections::BTreeMap, time::Duration};

use jiff::Timestamp;
use tokio::time::Instant;

use super::{
    Look, Pass,
    ask::Sight,
    bell::Bell,
    ledger::Ledger,
    memory::Memory,
    pace::{self, PATIENCE, Pace, Timer},
};
use crate::{
    model::*,
    ports::{Cloud, Master},
};

/// How often EC2 is asked while the keys stay as they are.
const REFRESH: Duration = Duration::from_secs(10);
const DEAD_SURVEY: Duration = Duration::from_secs(30);
/// How long after its last accept a waiter stays for other instances.
const LINGER: Duration = Duration::from_secs(60);
/// As many receipts and announcements as go out in a few seconds.
const BACKLOG: usize = 5;
/// How often a look is repeated just because a key changed under it.
const RELOOKS: u32 = 2;

struct Waiter<'a, M, C> {
    pass: &'a Pass<'a, M, C>,
    own: &'a InstanceId,
    scope: &'a Scope,
    ledger: Ledger,
    /// The last listing, with this waiter's writes. `None` when it cannot be relied on.
    keys: Option<Keys>,
    memory: Memory,
    /// The instances whose key has not come, each with the end of its wait.
    awaited: BTreeMap<InstanceId, Timestamp>,
    /// Whether the last look left the event's own instance wanting nothing more.
    is_settled: bool,
    /// An accept could not be read back, which no later look can make good.
    unconfirmed: bool,
    refreshed: Timer,
    dead_surveyed: Timer,
    young_surveyed: Timer,
    accepted: Timer,
    failing_since: Option<Instant>,
    relooks: u32,
}

impl<M: Master, C: Cloud> Pass<'_, M, C> {
    pub(super) async fn wait(&self, own: &InstanceId, scope: &Scope, state: State) -> Ledger {
        let waiter = Waiter {
            pass: self,
            own,
            scope,
            ledger: Ledger::default(),
            keys: None,
            memory: Memory::default(),
            awaited: BTreeMap::new(),
            is_settled: false,
            unconfirmed: false,
            refreshed: Timer::default(),
            dead_surveyed: Timer::default(),
            young_surveyed: Timer::default(),
            accepted: Timer::default(),
            failing_since: None,
            relooks: 0,
        };
        let bell = Bell::default();
        tokio::select! {
            // In a fixed order, so that the simulation can be repeated.
            biased;
            ledger = waiter.run(state == State::Running && !self.rules.key_wait.is_zero(), &bell) => ledger,
            never = bell.serve(self.master, self.rules.watch_events) => match never {},
        }
    }
}

impl<M: Master, C: Cloud> Waiter<'_, M, C> {
    async fn run(mut self, may_wait: bool, bell: &Bell) -> Ledger {
        let leave_by = pace::leave_by();
        loop {
            let began = Instant::now();
            let was_waiting = self.wait_left(self.own).is_some();
            let (pace, errors) = self.turn().await;
            let own_wait = self.wait_left(self.own).filter(|_| may_wait);
            let stays = if errors.is_empty() {
                self.failing_since = None;
                // An invocation that must stay to send its backlog holds a slot, so it keeps looking.
                let has_backlog = self.pass.receipts.backlog() + self.pass.announcements.backlog() > BACKLOG;
                self.looks_again(pace)
                    || own_wait.is_some()
                    || may_wait && (has_backlog || self.others_are_coming().await)
            } else {
                let has_reason = was_waiting && own_wait.is_some() || may_wait && self.is_settled;
                has_reason && !self.unconfirmed && self.bears(&errors)
            };
            let next = pace.next_look(began, own_wait);
            if !stays || leave_by.is_some_and(|leave_by| next >= leave_by) {
                return self.leave(errors);
            }
            if let (false, Some(left)) = (was_waiting, own_wait) {
                tracing::info!("waiting up to {} s for the key of {}", left.as_secs(), self.own);
            }
            let latest = Instant::now() + own_wait.map_or(Duration::ZERO, |left| left.min(self.longest_rest()));
            bell.rest(next, leave_by.map_or(latest, |leave_by| latest.min(leave_by))).await;
        }
    }

    /// How long a waiter may go without a knock. No minion knocks when its proof appears, nor when
    /// an instance dies.
    fn longest_rest(&self) -> Duration {
        match &self.keys {
            None => Duration::ZERO,
            Some(keys) if keys.values().any(|key| key.is(KeyState::Pending)) => REFRESH,
            Some(_) => DEAD_SURVEY,
        }
    }

    fn leave(mut self, errors: Vec<Failure>) -> Ledger {
        for failure in errors.into_iter().map(|failure| self.pass.on_master(failure)) {
            // An outage while it stays on for others takes nothing from the event's own result.
            if self.is_settled && !self.unconfirmed && failure.fault.may_pass() {
                self.ledger.warn(failure);
            } else {
                self.ledger.fail(failure);
            }
        }
        self.ledger
    }

    /// Looks, and returns the failures that touch the event's instance.
    async fn turn(&mut self) -> (Pace, Vec<Failure>) {
        let (pace, errors) = match self.look().await {
            Ok(None) => return (Pace::Idle, Vec::new()),
            Ok(Some(look)) => {
                self.expect(&look);
                (Pace::after(&look), self.enter(look))
            }
            Err(failure) if self.is_settled => (Pace::Busy, vec![failure]),
            Err(failure) => {
                let decision = Decision::new(Hold::Unknown, "the master could not be asked");
                self.ledger.forget_findings();
                self.ledger.record(self.pass.signed(decision.on_id(self.own, Some(self.scope))), true);
                (Pace::Busy, vec![failure])
            }
        };
        if pace == Pace::Stale || !errors.is_empty() {
            self.keys = None;
        }
        (if errors.is_empty() { pace } else { Pace::Busy }, errors)
    }

    /// One look, or `None` when nothing has changed since the last.
    async fn look(&mut self) -> Fallible<Option<Look>> {
        let keys = self.pass.master.list().await?;
        if self.keys.as_ref() == Some(&keys) && !self.refreshed.is_over(REFRESH) {
            return Ok(None);
        }
        self.keys = Some(keys.clone());
        let more = Vec::from_iter(self.dead_surveyed.restart_after(DEAD_SURVEY).then_some(Query::Dead));
        let sight = self.pass.observe_around(keys, (self.own, self.scope), more, &mut self.memory).await;
        let look = self.pass.settle(sight, &mut self.memory).await;
        // From the end, so that by the next refresh any console that was read is due again.
        self.refreshed.start();
        look.map(Some)
    }

    /// Notes who is still awaited. A look that could not tell changes nothing.
    fn expect(&mut self, look: &Look) {
        for decision in look.decisions.iter().filter(|decision| !decision.verdict.is(Hold::Unknown)) {
            let Some(id) = &decision.instance_id else { continue };
            let until = look.awaited.get(id).filter(|_| !decision.verdict.is(Accept::Preseed));
            if id == self.own {
                self.is_settled = until.is_none();
                if matches!(decision.verdict, Verdict::Accept(_) | Verdict::Keep(_)) {
                    self.pass.shared.note_joined();
                }
                self.awaited.extend(until.map(|until| (id.clone(), *until)));
            }
            if until.is_none() {
                self.awaited.remove(id);
            }
        }
    }

    /// Takes in what a look found, and returns the failures that touch the event's instance.
    fn enter(&mut self, look: Look) -> Vec<Failure> {
        let own_is_unknown = look.decisions.iter().any(|one| one.is_about(self.own) && one.verdict.is(Hold::Unknown));
        let (errors, warnings): (Vec<_>, Vec<_>) =
            look.failures.into_iter().partition(|failure| match (&failure.instance_id, &failure.account) {
                (Some(instance), _) => instance == self.own,
                (None, Some(_)) => own_is_unknown,
                (None, None) => true,
            });
        warnings.into_iter().for_each(|failure| self.ledger.warn(self.pass.on_master(failure)));

        self.unconfirmed = look.unconfirmed;
        self.ledger.receipts += look.receipts;
        self.ledger.forget_findings();
        for decision in look.decisions {
            self.remember(&decision);
            let listed = decision.is_about(self.own) || decision.verdict.is_news();
            self.ledger.record(decision, listed);
        }
        errors
    }

    /// Applies a change to the remembered listing, so that it does not pass for news.
    fn remember(&mut self, decision: &Decision) {
        let (Some(keys), Some(name), false) = (&mut self.keys, &decision.minion_id, self.pass.dry_run) else {
            return;
        };
        match decision.verdict {
            Verdict::Accept(_) => {
                self.accepted.start();
                keys.entry(name.clone()).or_default().accept();
            }
            Verdict::Revoke(_) => drop(keys.remove(name)),
            _ => {}
        }
    }

    fn wait_left(&self, id: &InstanceId) -> Option<Duration> {
        let left = self.awaited.get(id)?.duration_since(self.pass.clock.now());
        let left = Duration::try_from(left).ok()?;
        Some(if id == self.own { self.pass.shared.limit(left) } else { left }).filter(|left| !left.is_zero())
    }

    fn looks_again(&mut self, pace: Pace) -> bool {
        self.relooks += u32::from(pace == Pace::Stale);
        pace == Pace::Stale && self.relooks <= RELOOKS
    }

    fn bears(&mut self, errors: &[Failure]) -> bool {
        let since = self.failing_since.get_or_insert_with(Instant::now);
        since.elapsed() < PATIENCE && errors.iter().all(|failure| failure.fault.may_pass())
    }

    /// Whether keys are arriving, and the scope has young instances that still lack one.
    async fn others_are_coming(&mut self) -> bool {
        let is_any_awaited = |waiter: &Self| waiter.awaited.keys().any(|id| waiter.wait_left(id).is_some());
        // A preseeded minion sends no key to wait for.
        if self.accepted.is_over(LINGER) || self.pass.rules.admission == Admission::Preseed {
            return false;
        }
        if let (Some(keys), true) = (&self.keys, self.young_surveyed.is_over(REFRESH) || !is_any_awaited(self)) {
            self.young_surveyed.start();
            let now = self.pass.clock.now();
            let mut sight = Sight { keys: keys.clone(), ..Sight::default() };
            self.pass
                .ask([self.scope], &[Query::StartedBetween(now - self.pass.rules.key_wait, now)], &mut sight)
                .await;
            match sight.failures.pop() {
                Some(failure) => self.ledger.warn(failure),
                None => self.awaited = self.pass.plan(&sight, now).awaited,
            }
            // The looks answer for the event's own instance, and it is settled.
            self.awaited.remove(self.own);
        }
        is_any_awaited(self)
    }
}
