//! Gathering a run's passes, and deciding at its end which failures fail it and which are only warnings.

use jiff::Timestamp;

use super::{refusals, report::ReportBuilder};
use crate::{
    model::{Decision, Failure, Fault, Hold, InstanceId, Rules},
    plan::{About, Covers, HookWork, Intent, MasterOutcome, MastersHealth, Outcome, Progress, StateChange},
};

#[derive(Default)]
pub struct History {
    pub progress: Progress,
    report: ReportBuilder,
    /// When the last pass began that listed the keys of all masters, unless the run then broke off.
    pub keys_listed_at: Option<Timestamp>,
    covered: Covers,
    has_logged_wait: bool,
    /// As of the last pass that covered keys.
    masters: MastersHealth,
    /// What EC2 could not tell, and no later pass has made up for. For an event, only about its own instance.
    failed_lookups: Vec<Failure>,
    /// The same for Auto Scaling.
    failed_hook_lookups: Vec<Failure>,
    has_decided_hooks: bool,
    /// The instance whose failed states `retry` has ordered to run again.
    retried: Option<InstanceId>,
    /// What failed in the last pass for a command's open hooks. The command's own work was done by then.
    late_failures: Vec<Failure>,
}

impl History {
    pub fn new(now: Timestamp, deadline: Option<Timestamp>) -> Self {
        Self { progress: Progress::new(now, deadline), ..Self::default() }
    }

    /// `next` is the time of the next pass.
    pub fn record(&mut self, intent: &Intent, mut outcome: Outcome, next: Option<Timestamp>) {
        let own_wait = intent.event().zip(next.and_then(|next| self.progress.expected.own_until(next)));
        if let Some((event, until)) = own_wait
            && !std::mem::replace(&mut self.has_logged_wait, true)
        {
            let seconds = until.duration_since(outcome.began).as_secs();
            tracing::info!("waiting up to {seconds} s for the key of {}", event.instance);
        }
        self.covered = outcome.covered;
        self.report.warnings.append(&mut outcome.health.damaged);
        let mut late_lookups = Vec::new();
        if let Some(hooks) = outcome.hooks.take() {
            self.report.errors.extend(hooks.failed_writes);
            if intent.hooks == HookWork::Retry && hooks.retries > 0 {
                self.retried = hooks.decisions.first().map(|hook| hook.instance_id.clone());
            }
            if let Some(id) = self.retried.as_ref().filter(|id| hooks.launched.contains(*id)) {
                self.report.continued_by_others(id);
            }
            self.report.add_hooks(hooks.decisions, hooks.failed_lookups.is_empty());
            // A command's own work includes its first look at the hooks, in whichever pass that comes.
            let is_first = !std::mem::replace(&mut self.has_decided_hooks, true);
            match is_first || intent.event().is_some() {
                true => self.failed_hook_lookups = hooks.failed_lookups,
                false => late_lookups = hooks.failed_lookups,
            }
        }
        if self.covered == Covers::OpenHooks {
            self.late_failures = [late_lookups, outcome.health.failures].concat();
            return self.add(intent, outcome.masters);
        }
        self.record_lookups(intent, &outcome);
        if self.covered == Covers::Keys {
            self.keys_listed_at = Some(outcome.began);
        }
        self.masters = outcome.health;
        self.report.fleet = outcome.fleet.or(self.report.fleet.take());
        self.report.receipts.extend(outcome.receipts);
        self.add(intent, outcome.masters);
    }

    fn record_lookups(&mut self, intent: &Intent, outcome: &Outcome) {
        match intent.event() {
            Some(event) if outcome.asked.is_some() => {
                // A pass for the slow masters does not make up for what the others lacked.
                self.failed_lookups.retain(|_| self.covered == Covers::SlowMasters);
                self.failed_lookups.extend(outcome.failures_about(&event.instance).cloned());
                let others = outcome.failed_lookups.iter().filter(|one| !self.failed_lookups.contains(one));
                self.report.warnings.extend(others.cloned());
            }
            None if !outcome.is_cut_short => self.failed_lookups.extend_from_slice(&outcome.failed_lookups),
            _ => {}
        }
    }

    /// `last_writes` were still under way when the last pass ended. `failure` is what broke the run off, if anything did.
    pub fn end(&mut self, intent: &Intent, last_writes: Vec<MasterOutcome>, failure: Option<Failure>) {
        self.add(intent, last_writes);
        self.keys_listed_at.take_if(|_| failure.is_some());
        self.report.errors.extend(failure);
    }

    fn add(&mut self, intent: &Intent, masters: Vec<MasterOutcome>) {
        for outcome in masters {
            match self.covered {
                Covers::OpenHooks => self.report.add_problems(&outcome.master, outcome.problems),
                _ => self.report.add(outcome, |decision| intent.lists(decision)),
            }
        }
    }

    /// An outage while it stayed on for others takes nothing from the event's own result.
    pub fn into_event_report<'m>(
        self,
        event: &StateChange,
        masters: impl IntoIterator<Item = &'m str>,
    ) -> ReportBuilder {
        let Self { progress: Progress { expected, .. }, mut report, .. } = self;
        // Its own key may be among those that were left out.
        report.fail_or_warn(event.is_start() && !expected.has_joined(), self.masters.floods);

        let own_hooks = Vec::from_iter(report.hooks().filter(|hook| hook.instance_id == event.instance));
        let is_answered = !own_hooks.is_empty() && own_hooks.iter().all(|hook| hook.is_answered());
        // Such an event is about its hook or its drain, so Lambda should try again if that may still be open.
        let has_open_hook = event.notice.is_some() && !is_answered;
        for failure in self.failed_hook_lookups {
            let is_own = failure.account.as_ref().zip(failure.region.as_ref())
                == Some((&event.scope.account, &event.scope.region));
            report.fail_or_warn(has_open_hook && is_own, [failure]);
        }

        let is_settled_on_all = masters.into_iter().all(|master| expected.is_settled_on(master));
        for failure in [self.masters.failures, self.failed_lookups].concat() {
            let is_settled = match &failure.master {
                _ if event.notice.is_some() => is_answered,
                Some(master) => expected.is_settled_on(master),
                None => is_settled_on_all,
            };
            if let (Some(master), false) = (&failure.master, is_settled) {
                let decision = event.decision(Hold::Unknown, "the master could not be asked");
                report.forget_findings(master);
                report.record(Decision { master: Some(master.clone()), ..decision }, true);
            }
            report.fail_or_warn(!(is_settled && failure.fault.is_transient()), [failure]);
        }
        report
    }

    pub fn into_command_report(self, rules: &Rules, intent: &Intent) -> ReportBuilder {
        let (mut report, is_about_all) = (self.report, intent.about == About::Fleet);
        report.errors.extend(self.masters.failures);
        // A command about a few keys does not fail for a scope that they did not need.
        let needs_every_scope = is_about_all || report.decisions().any(|one| one.verdict.is(Hold::Unknown));
        for failure in self.failed_lookups {
            // One console that cannot be read harms only its own instance.
            let is_of_one = is_about_all && failure.instance_id.is_some() && failure.fault != Fault::AwsDenied;
            report.fail_or_warn(needs_every_scope && !is_of_one, [failure]);
        }
        report.fail_or_warn(is_about_all, self.masters.floods);
        report.errors.extend(refusals::of_keys(intent, &report));
        report.errors.extend(refusals::of_replacement(rules, intent, &self.progress, &report));
        let has_found_its_hook = report.hooks().next().is_some() || self.retried.is_some();
        report.fail_or_warn(is_about_all || !has_found_its_hook, self.failed_hook_lookups);
        report.warnings.extend(self.late_failures);
        report.errors.extend(refusals::of_retry(rules, intent, self.retried.as_ref(), &report));
        report
    }
}
