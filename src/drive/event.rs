//! An event's passes. `running` arrives long before the minion's key, so there may be many.
//!
//! Each also covers for the events that Lambda is holding back: it settles every pending key, and
//! now and then the scope's dead instances.

use std::{
    hash::{DefaultHasher, Hash, Hasher},
    sync::Arc,
};

use jiff::Timestamp;

use super::{
    Reconciler,
    expected::ExpectedKeys,
    hooks::{self, Following},
    listing_cache::ListingCache,
    schedule::{self, Expectations, Kind, LastAsked, LastPass, Progress},
};
use crate::{
    model::{Decision, Failure, Fallible, Hold, HookOutcome, InstanceId, Rules, State, Transition},
    plan::{StateChange, Trigger},
    ports::{Cloud, Master},
    reconcile::{Due, Masters, Observer, Outcome, Problem, ReportBuilder, Writer, reconcile},
};

pub async fn run<'a, M: Master + 'a, C: Cloud>(
    Reconciler { masters: all, cloud, rules: current, listing_cache }: &Reconciler<M, C>,
    event: &StateChange,
    new_masters: impl Fn() -> Masters<'a, M>,
    mut observer: Observer<'a, C>,
    writer: Option<&Writer<'a, C>>,
) -> ReportBuilder {
    let clock = observer.clock;
    let rules = &match current.recent(cloud, clock).await {
        Ok(rules) => rules,
        Err(failure) => return ReportBuilder::failed(failure),
    };
    if let Some(report) = short_answer(rules, event, listing_cache, new_masters(), &mut observer).await {
        return report;
    }
    let (mut masters, trigger) = (new_masters(), Trigger::Event(event.clone()));
    let is_ending = event.lifecycle.as_ref().is_some_and(|action| action.hook.transition == Transition::Terminate);
    let may_wait = event.state == State::Running && !rules.key_wait.is_zero() && !is_ending;
    // A preseeded minion sends no key to stay for.
    let may_stay = may_wait && !rules.only_preseeds();
    let leave_by = clock.deadline.map(|deadline| schedule::leave_by(clock.now(), deadline));
    let started = clock.now();
    let mut passes = Passes::new(event, all.len(), started);

    let wait = async {
        loop {
            // A wait can outlast an edit of the groups.
            let rules = &current.recent(cloud, clock).await?;
            let (began, was_waiting) = (clock.now(), passes.progress.expected.own.is_some());
            observer.began = began;
            let due = schedule::due(&passes.progress, began, may_stay);
            let outcome = reconcile(rules, &trigger, due, &mut masters, &mut observer, writer).await;
            let now = clock.now();
            passes.record(outcome, &masters, began, now);
            if may_wait {
                passes.progress.expected = passes.expected.summary(|master| masters.includes(master), may_stay);
                passes.progress.has_backlog = writer.is_some_and(|writer| writer.follow_ups.has_backlog());
            }
            // A launch has two events, and one slot is enough to wait for its states.
            let follows =
                if event.lifecycle.is_some() { passes.hooks.goes_on(now) } else { passes.hooks.is_closing(now) };
            passes.progress.follows_hooks = (follows && writer.is_some()).then_some(started);
            let Some(next) = schedule::next(&passes.progress, now, leave_by, jitter(&event.instance, now)) else {
                return Fallible::Ok(began);
            };
            if let (false, Some(until)) = (was_waiting, passes.progress.expected.own_until(now)) {
                tracing::info!("waiting up to {} s for the key of {}", clock.until(until).as_secs(), event.instance);
            }
            tokio::time::sleep(clock.until(next)).await;
        }
    };
    let mut last_began = wait.await;

    while let (Ok(began), true) = (&last_began, masters.keep_only_slow()) {
        match current.recent(cloud, clock).await {
            Ok(rules) => {
                let due = Due { dead: true, ..Due::ONCE };
                let outcome = reconcile(&rules, &trigger, due, &mut masters, &mut observer, writer).await;
                // What failed the other masters' last pass has not been made up for.
                let earlier = std::mem::take(&mut passes.own_failures);
                passes.record(outcome, &masters, *began, clock.now());
                passes.own_failures.extend(earlier);
            }
            Err(failure) => last_began = Err(failure),
        }
    }
    if let Err(failure) = &last_began {
        masters.finish_writes().await;
        masters.outcomes().into_iter().for_each(|outcome| passes.report.add(outcome, |one| one.verdict.is_news()));
        passes.report.fail(failure.clone());
    }
    // Its own key may be among those that were left out.
    let lacks_key = event.state == State::Running && !is_ending && !passes.expected.has_joined();
    masters.floods().for_each(|flood| if lacks_key { passes.report.fail(flood) } else { passes.report.warn(flood) });
    let report = passes.finish(masters.failures());
    if let Ok(began) = last_began {
        listing_cache.keep(&event.instance, began, masters.into_listings());
    }
    report
}

/// For an event whose work is done already, or is not saltgate's.
async fn short_answer<'a, M: Master, C: Cloud>(
    rules: &Arc<Rules>,
    event: &StateChange,
    listing_cache: &ListingCache,
    masters: Masters<'a, M>,
    observer: &mut Observer<'a, C>,
) -> Option<ReportBuilder> {
    let Some(action) = &event.lifecycle else {
        // If the instance waits on a hook, that has an event of its own.
        let rules = match rules.lifecycle_hooks.is_empty() {
            true => rules.clone(),
            false => Arc::new(Rules { lifecycle_hooks: Vec::new(), ..Rules::clone(rules) }),
        };
        return listing_cache.answer(&rules, event, masters, observer).await;
    };
    let dismissal = hooks::dismiss(rules, event, action, observer).await.transpose()?;
    Some(dismissal.map_or_else(ReportBuilder::failed, ReportBuilder::of))
}

/// What an event's passes have come to.
struct Passes<'a> {
    event: &'a StateChange,
    progress: Progress,
    expected: ExpectedKeys<'a>,
    hooks: Following,
    report: ReportBuilder,
    /// What kept the last inventory from telling about the event's instance.
    own_failures: Vec<Failure>,
}

impl<'a> Passes<'a> {
    fn new(event: &'a StateChange, masters: usize, now: Timestamp) -> Self {
        let progress = Progress {
            last: LastPass { began: now, read_times: Vec::new(), kind: Kind::Idle },
            expected: Expectations::default(),
            asked: LastAsked::default(),
            failing_since: None,
            stale_passes: 0,
            has_backlog: false,
            follows_hooks: None,
        };
        let (expected, report) = (ExpectedKeys::new(&event.instance, masters), ReportBuilder::default());
        Self { event, progress, expected, hooks: Following::default(), report, own_failures: Vec::new() }
    }

    fn record(&mut self, mut outcome: Outcome, masters: &Masters<impl Master>, began: Timestamp, now: Timestamp) {
        self.hooks.record(&mut outcome, &mut self.report, now);
        let (own, progress) = (&self.event.instance, &mut self.progress);
        let answered = outcome.asked.filter(|asked| !asked.has_failed);
        self.expected.update(&outcome.masters, answered.is_some_and(|asked| asked.young), now);
        if let Some(asked) = outcome.asked {
            let when = |was_asked: bool, before| {
                if asked.has_failed {
                    None
                } else if was_asked {
                    Some(now)
                } else {
                    before
                }
            };
            let LastAsked { dead, young, .. } = progress.asked;
            progress.asked = LastAsked {
                inventory: when(true, None),
                dead: when(asked.dead, dead),
                young: when(asked.young, young),
                next_console: asked.next_console,
                // A termination's function must be free for the next one.
                has_unread_consoles: asked.has_unread_consoles && self.event.state == State::Running,
            };

            let mut decisions = outcome.masters.iter().flat_map(|outcome| &outcome.decisions);
            let is_unknown = decisions.any(|decision| decision.is_about(own) && decision.verdict.is(Hold::Unknown));
            let touches_own = |failure: &Failure| failure.instance_id.as_ref().map_or(is_unknown, |id| id == own);
            let (ours, others): (_, Vec<_>) = outcome.failed_lookups.into_iter().partition(touches_own);
            self.own_failures = ours;
            others.into_iter().for_each(|failure| self.report.warn(failure));
        }

        let keys = masters.keys();
        let is_failing = masters.failures().count() == keys.len() || !self.own_failures.is_empty();
        let mut problems = outcome.masters.iter().flat_map(|outcome| &outcome.problems);
        let kind = match &outcome.masters {
            _ if is_failing || problems.any(|problem| matches!(problem, Problem::WriteFailed(_))) => Kind::Failed,
            all if all.iter().any(|outcome| outcome.is_stale) => Kind::Stale,
            all if all.iter().any(|outcome| !outcome.changes.is_empty()) => Kind::Wrote,
            _ if outcome.asked.is_some_and(|asked| asked.has_failed) => Kind::Failed,
            _ => Kind::Idle,
        };
        let read_times = masters.read_times().filter_map(|time| time.try_into().ok()).collect();
        progress.last = LastPass { began, read_times, kind };
        progress.failing_since = is_failing.then(|| progress.failing_since.unwrap_or(now));
        progress.stale_passes += u32::from(kind == Kind::Stale);

        let is_listed = |decision: &Decision| decision.is_about(own) || decision.verdict.is_news();
        outcome.masters.into_iter().for_each(|outcome| self.report.add(outcome, is_listed));
    }

    /// An outage while it stayed on for others takes nothing from the event's own result.
    fn finish<'f>(mut self, of_masters: impl Iterator<Item = &'f Failure>) -> ReportBuilder {
        let StateChange { id, instance, scope, lifecycle, .. } = self.event;
        let own_hooks = Vec::from_iter(self.report.hooks().filter(|hook| hook.instance_id == *instance));
        let is_answered = !own_hooks.is_empty() && own_hooks.iter().all(|hook| hook.outcome != HookOutcome::Waiting);
        // A lifecycle event is about its hook, so Lambda should try again if that may still be open.
        let has_open_hook = lifecycle.is_some() && !is_answered;
        for failure in self.hooks.failed_lookups {
            let is_own =
                failure.account.as_ref() == Some(&scope.account) && failure.region.as_ref() == Some(&scope.region);
            if has_open_hook && is_own { self.report.fail(failure) } else { self.report.warn(failure) }
        }
        for failure in of_masters.cloned().chain(self.own_failures) {
            let is_settled = match lifecycle {
                Some(_) => is_answered,
                None => self.expected.is_own_settled(failure.master.as_deref()),
            };
            if let (Some(master), false) = (&failure.master, is_settled) {
                let decision =
                    Decision::new(Hold::Unknown, "the master could not be asked").on_id(instance, Some(scope));
                self.report.forget_findings(master);
                self.report.record(Decision { master: Some(master.clone()), event_id: id.clone(), ..decision }, true);
            }
            if is_settled && failure.fault.is_transient() {
                self.report.warn(failure)
            } else {
                self.report.fail(failure)
            }
        }
        self.report
    }
}

/// As if at random, but so that the simulation can be repeated.
fn jitter(instance: &InstanceId, now: Timestamp) -> f64 {
    let mut hasher = DefaultHasher::new();
    (instance, now).hash(&mut hasher);
    fastrand::Rng::with_seed(hasher.finish()).f64()
}
