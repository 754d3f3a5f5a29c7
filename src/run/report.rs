//! Gathering the outcomes of many passes into one report.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use crate::model::{
    Check, Decision, Failure, FleetRow, HookDecision, HookOutcome, InstanceId, KeyCounts, MinionId, Report,
};
use crate::plan::{MasterOutcome, Problem};

/// A master, a name and an instance: one key, as far as a report is concerned.
type Subject = (Option<String>, Option<String>, Option<InstanceId>);

#[derive(Default)]
pub struct ReportBuilder {
    /// Each with whether the report lists it.
    decisions: BTreeMap<Subject, (Box<Decision>, bool)>,
    /// Of the masters that answered a command.
    pub keys: Vec<KeyCounts>,
    pub fleet: Option<Vec<FleetRow>>,
    pub errors: Vec<Failure>,
    pub warnings: Vec<Failure>,
    checks: Option<Vec<Check>>,
    pub receipts: BTreeSet<InstanceId>,
    deleted_parameters: usize,
    /// Each with its master, once however many passes planned it.
    facts: BTreeSet<(String, MinionId)>,
    /// By instance and hook.
    hooks: BTreeMap<(InstanceId, Option<String>), HookDecision>,
}

impl ReportBuilder {
    pub fn failed(failure: Failure) -> Self {
        Self { errors: vec![failure], ..Self::default() }
    }

    pub fn of(decision: Decision) -> Self {
        let mut report = Self::default();
        report.record(decision, true);
        report
    }

    pub fn add(&mut self, outcome: MasterOutcome, is_listed: impl Fn(&Decision) -> bool) {
        self.forget_findings(&outcome.master);
        for decision in outcome.decisions {
            let is_listed = is_listed(&decision);
            self.record(decision, is_listed);
        }
        self.add_problems(&outcome.master, outcome.problems);
        self.facts.extend(outcome.facts.into_iter().map(|id| (outcome.master.clone(), id)));
        self.add_counts(outcome.checks, outcome.receipts, outcome.deleted_parameters);
    }

    pub fn add_problems(&mut self, master: &str, problems: Vec<Problem>) {
        for problem in problems {
            match problem {
                Problem::WriteFailed(failure) | Problem::WrongKey(failure) | Problem::JobsFailed(failure) => {
                    self.errors.push(failure.on_master(master))
                }
                Problem::Warning(failure) => self.warnings.push(failure.on_master(master)),
            }
        }
    }

    pub fn merge(&mut self, mut other: Self) {
        if self.decisions.is_empty() {
            std::mem::swap(&mut self.decisions, &mut other.decisions);
        }
        other.decisions.into_values().for_each(|(decision, is_listed)| self.record(*decision, is_listed));
        self.keys.extend(other.keys);
        self.fleet = other.fleet.or(self.fleet.take());
        self.facts.extend(other.facts);
        other.hooks.into_values().for_each(|hook| self.record_hook(hook));
        self.errors.extend(other.errors);
        self.warnings.extend(other.warnings);
        self.add_counts(other.checks, other.receipts, other.deleted_parameters);
    }

    fn add_counts(
        &mut self,
        checks: Option<Vec<Check>>,
        receipts: impl IntoIterator<Item = InstanceId>,
        deleted: usize,
    ) {
        checks.into_iter().for_each(|checks| self.checks.get_or_insert_default().extend(checks));
        self.receipts.extend(receipts);
        self.deleted_parameters += deleted;
    }

    /// A later decision replaces an earlier one, but a mere finding never hides a change: the key
    /// that was accepted a pass ago is reported as accepted, not as kept.
    pub fn record(&mut self, decision: Decision, is_listed: bool) {
        let subject = (decision.master.clone(), decision.minion_id.clone(), decision.instance_id.clone());
        match self.decisions.get(&subject) {
            Some((earlier, _)) if earlier.verdict.is_change() && !decision.verdict.is_change() => {}
            earlier => {
                let is_listed = is_listed || earlier.is_some_and(|earlier| earlier.1);
                self.decisions.insert(subject, (decision.into(), is_listed));
            }
        }
    }

    /// Adds one pass's hook decisions. An instance that merely waited before, and is not among these, has gone on.
    pub fn add_hooks(&mut self, decisions: Vec<HookDecision>, is_whole: bool) {
        self.hooks.retain(|_, hook| hook.outcome != HookOutcome::Waiting || !is_whole);
        decisions.into_iter().for_each(|hook| self.record_hook(hook));
    }

    /// Closes the rows of an instance that went on without this invocation's word.
    pub fn continued_by_others(&mut self, id: &InstanceId) {
        for hook in self.hooks.values_mut().filter(|hook| hook.instance_id == *id && !hook.is_answered()) {
            (hook.outcome, hook.fix, hook.is_by_others) = (HookOutcome::Continued, None, true);
            hook.detail = "it has gone on: another invocation completed the hook first, or the hook timed out".into();
        }
    }

    fn record_hook(&mut self, hook: HookDecision) {
        let subject = (hook.instance_id.clone(), hook.hook.clone());
        if self.hooks.get(&subject).is_none_or(|earlier| earlier.outcome != HookOutcome::Continued) {
            self.hooks.insert(subject, hook);
        }
    }

    pub fn hooks(&self) -> impl Iterator<Item = &HookDecision> {
        self.hooks.values()
    }

    /// Drops what earlier passes merely found on a master.
    pub fn forget_findings(&mut self, master: &str) {
        self.decisions.retain(|_, (one, _)| one.verdict.is_change() || one.master.as_deref() != Some(master));
    }

    pub fn decisions(&self) -> impl Iterator<Item = &Decision> {
        self.decisions.values().map(|entry| &*entry.0)
    }

    /// Adds them as errors, or else as warnings.
    pub fn fail_or_warn(&mut self, is_error: bool, failures: impl IntoIterator<Item = Failure>) {
        if is_error { self.errors.extend(failures) } else { self.warnings.extend(failures) }
    }

    pub fn build(mut self, dry_run: bool) -> Report {
        // "It has no key" is not news about an instance whose key this very invocation revoked.
        let changed = self.decisions.iter().filter(|(_, entry)| entry.0.verdict.is_change());
        let keyless = Vec::from_iter(changed.map(|(subject, _)| (subject.0.clone(), None, subject.2.clone())));
        keyless.iter().for_each(|subject| drop(self.decisions.remove(subject)));

        // One failed call can fail hundreds of keys, in pass after pass. It is still one failure.
        let Self { decisions, mut errors, mut warnings, checks, receipts, deleted_parameters, facts, hooks, .. } = self;
        let mut seen = HashSet::new();
        for failures in [&mut errors, &mut warnings] {
            failures.retain(|failure| seen.insert((failure.master.clone(), failure.message.clone())));
        }
        let (receipts, facts) = (receipts.len(), facts.len());
        let mut report =
            Report { dry_run, errors, warnings, checks, receipts, deleted_parameters, facts, ..Report::default() };
        decisions.into_values().for_each(|(decision, is_listed)| report.add(*decision, is_listed));
        report.decisions.sort_by_key(|decision| (decision.verdict.rank(), decision.verdict.reason()));
        report.hooks = hooks.into_values().collect();
        report.hooks.sort_by_key(|hook| hook.outcome);
        report
    }
}
