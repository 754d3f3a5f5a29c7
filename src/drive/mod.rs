//! What starts a pass, and when: a command runs one, and an event as many as its `schedule` says.

mod command;
mod event;
mod expected;
mod hooks;
mod listing_cache;
mod rules;
mod schedule;

use std::sync::Arc;

use self::listing_cache::ListingCache;
pub use self::rules::CurrentRules;
use crate::{
    clock::Clock,
    model::{
        Decision, Failure, Fallible, Fault, GroupCounts, HookEvent, Ignore, Overrides, Report, Request, Rules, Scope,
        Status, Watched, quoted, some_of,
    },
    plan::{StateChange, Trigger},
    ports::{Cloud, Detail, Master},
    reconcile::{Background, FollowUps, Masters, Observer, OnChange, ReportBuilder, Writer},
};

/// Everything that lasts as long as a warm function does.
pub struct Reconciler<M, C> {
    pub masters: Vec<M>,
    pub cloud: C,
    pub rules: CurrentRules,
    listing_cache: ListingCache,
}

impl<M: Master, C: Cloud> Reconciler<M, C> {
    pub fn new(masters: Vec<M>, cloud: C, rules: CurrentRules) -> Self {
        Self { masters, cloud, rules, listing_cache: ListingCache::default() }
    }

    /// `on_change` is told of each change as soon as it shows.
    pub async fn run(
        &self,
        requests: &[Request],
        overrides: &Overrides,
        on_change: OnChange<'_>,
        clock: Clock,
    ) -> Report {
        let (cloud, dry_run) = (&self.cloud, overrides.dry_run || self.rules.stack.dry_run);
        let is_lifecycle = |request: &Request| matches!(request, Request::Event(event) if event.lifecycle.is_some());
        if self.rules.stack.lifecycle_hooks.is_empty() && requests.iter().any(is_lifecycle) {
            let message =
                "the payload is a lifecycle action, and LifecycleHooks is not set; list the hook's name there";
            return Report { dry_run, ..Report::failed(Fault::BadPayload.because(message)) };
        }
        let scopes = clock.bound_aws(async { Ok((cloud.watched().await?, cloud.home().await?)) });
        let (watched, (rules, warning)) = match futures::try_join!(scopes, self.rules_for(requests, overrides, clock)) {
            Ok(both) => both,
            Err(failure) => return Report { dry_run, ..Report::failed(failure) },
        };
        let (rules, dry_run) = (&rules, dry_run || requests.iter().all(Request::only_reads));
        let (background, slow_calls) = Background::new();
        let (follow_ups, trailing_writes) = FollowUps::new(&self.masters, cloud, clock);
        let writer = Some(Writer { cloud, follow_ups, on_change, clock }).filter(|_| !dry_run);
        let (watched, home) = (&watched.0, &watched.1);
        let passes = async move {
            let mut report = ReportBuilder::default();
            for request in requests {
                let Some(trigger) = trigger(request, home, clock) else { continue };
                let masters = |trigger: &Trigger| {
                    let is_frequent = matches!(trigger, Trigger::Event(_) | Trigger::Hooks);
                    let detail = if is_frequent { Detail::Names } else { Detail::Facts };
                    Masters::new(&self.masters, background.clone(), schedule::grace(trigger), detail, clock)
                        .listing_jobs(trigger.serves_hooks(rules))
                };
                let (observer, writer) = (Observer::new(cloud, watched, background.clone(), clock), writer.as_ref());
                report.merge(match &trigger {
                    Trigger::Event(event) if !watched.scopes.contains(&event.scope) => unwatched(event, watched),
                    Trigger::Event(event) => event::run(self, event, || masters(&trigger), observer, writer).await,
                    trigger if *request == Request::SweepAllowingRoleLoss => {
                        let rules = Arc::new(Rules { max_role_loss: usize::MAX, ..Rules::clone(rules) });
                        Box::pin(command::run(&rules, trigger, masters, observer, writer)).await
                    }
                    trigger => Box::pin(command::run(rules, trigger, masters, observer, writer)).await,
                });
            }
            // The other two futures end when these go.
            drop((background, writer));
            report
        };
        let (mut report, written, ()) = futures::join!(passes, trailing_writes, slow_calls);
        report.merge(written);
        warning.into_iter().for_each(|failure| report.warn(failure));
        finish(report, rules, requests, dry_run)
    }

    /// With a warning, if other groups are being tried and the stored ones cannot be read.
    pub async fn rules_for(
        &self,
        requests: &[Request],
        overrides: &Overrides,
        clock: Clock,
    ) -> Fallible<(Arc<Rules>, Option<Failure>)> {
        let are_events = requests.iter().all(|request| matches!(request, Request::Event(_)));
        let (rules, warning) = match &overrides.groups {
            Some(text) if requests.iter().all(Request::only_reads) => {
                self.rules.trying(text, &self.cloud, clock).await?
            }
            Some(_) => {
                return Err(Fault::BadPayload.because("groups can be tried only with plan, list, explain or doctor"));
            }
            None if are_events => (self.rules.recent(&self.cloud, clock).await?, None),
            // An operator who has just stored the groups expects the next command to go by them.
            None => (self.rules.fresh(&self.cloud, clock).await?, None),
        };
        if let [Request::List(filter)] = requests {
            filter.groups.iter().try_for_each(|name| is_a_group(name, &rules))?;
        }
        Ok((rules, warning))
    }
}

fn is_a_group(name: &str, Rules { groups, .. }: &Rules) -> Fallible<()> {
    let fix = match &groups[..] {
        _ if groups.iter().any(|group| group.name.eq_ignore_ascii_case(name)) => return Ok(()),
        [] => "GroupsParameter is not set".into(),
        groups => format!("the groups are {}", some_of(groups.iter().map(|group| &group.name))),
    };
    Err(Fault::BadPayload.because(format!("there is no group {}; {fix}", quoted(name))))
}

/// A request that only reads is always alone, so it may shape the whole report.
fn finish(report: ReportBuilder, rules: &Rules, requests: &[Request], dry_run: bool) -> Report {
    let status = (requests == [Request::Status]).then(|| Status {
        paused: rules.dry_run,
        masters: report.keys.clone(),
        groups: GroupCounts::of(&rules.groups, report.decisions()),
    });
    let mut report = Report { status, ..report.build(dry_run) };
    if let [Request::List(filter)] = requests {
        report.decisions.retain(|decision| filter.allows(decision));
    }
    report
}

fn trigger(request: &Request, home: &Scope, clock: Clock) -> Option<Trigger> {
    Some(match request {
        Request::Event(event) => Trigger::Event(StateChange {
            id: event.id.clone(),
            instance: event.instance.clone(),
            scope: event.scope(home),
            state: event.state,
            // An event from the future must not stretch the wait.
            time: event.time.map_or(clock.now(), |time| time.min(clock.now())),
            lifecycle: event
                .lifecycle
                .clone()
                .map(|action| HookEvent { time: action.time.filter(|time| *time <= clock.now()), ..action }),
        }),
        Request::Sweep | Request::SweepAllowingRoleLoss | Request::Plan | Request::Status => Trigger::Sweep,
        Request::List(_) => Trigger::List,
        Request::Explain(text) => Trigger::Explain(text.clone()),
        Request::Admit(admit) => Trigger::Admit(admit.clone()),
        Request::Prune(ids) => Trigger::Prune(ids.clone()),
        Request::Retry(id) => Trigger::Retry(id.clone()),
        // Not a pass: the app runs it.
        Request::Doctor => return None,
    })
}

fn unwatched(StateChange { id, instance, scope, .. }: &StateChange, watched: &Watched) -> ReportBuilder {
    if let Some(failure) = &watched.unlisted {
        // It may be watched after all, so Lambda should try again.
        return ReportBuilder::failed(failure.clone());
    }
    let detail = format!("the event is from {scope}, and saltgate watches {}", some_of(&watched.scopes));
    let decision = Decision::new(Ignore::Unwatched, detail).on_id(instance, Some(scope));
    ReportBuilder::of(Decision { event_id: id.clone(), ..decision })
}
