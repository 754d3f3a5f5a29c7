//! The counts as CloudWatch metrics, in the embedded metric format.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use serde_json::{Value, json};

use crate::model::{Account, FleetState, HookOutcome, Report, Request, Verdict};

/// `make reference` copies these doc comments to the docs.
#[derive(strum::Display)]
enum Metric {
    /// Keys that were accepted.
    Accepted,
    /// Keys that were deleted.
    Revoked,
    /// Keys that were held, also by `Reason`. Each sweep counts a key again.
    Held,
    /// Live instances' pending keys that are held, and not on purpose, and launches whose minion is overdue. Only a
    /// sweep reports it, and a failed one never reports 0.
    StuckKeys,
    /// The instances that `fleet` calls `silent`. It and the next three are reported as `StuckKeys` is.
    Silent,
    /// Those that it calls `held`.
    HeldInstances,
    /// Those that it calls `no_key`.
    NoKey,
    /// Those that it calls `clone`.
    Clones,
    /// Lifecycle hooks that were completed.
    HooksContinued,
    /// Lifecycle hooks whose launch states have failed. Each sweep counts one again.
    HooksFailed,
    /// The report's errors.
    Errors,
    /// Failures of a watched account or region to answer, also by `Account`.
    ScopeErrors,
    /// Sweeps that succeeded.
    Sweeps,
}

pub fn emit(report: &Report, requests: &[Request], stack: Option<&str>) {
    let is_sweep = requests.iter().any(|one| matches!(one, Request::Sweep | Request::SweepAllowingRoleLoss));
    // A command that only reads must not set off an alarm.
    if !requests.iter().any(Request::only_reads) {
        records(report, is_sweep, stack).iter().for_each(super::log::line);
    }
}

fn records(report: &Report, is_sweep: bool, stack: Option<&str>) -> Vec<Value> {
    let record = |metrics: &[_], dimension| record(metrics, dimension, stack);
    let done = |count| if report.dry_run { 0 } else { count };
    // A failure about one instance, such as a full set of tags, is not its scope's.
    let of_scopes = report.errors.iter().chain(&report.warnings).filter(|failure| failure.instance_id.is_none());
    let scope_errors = tally(of_scopes.filter_map(|failure| failure.account.as_ref().map(Account::as_str)));
    let mut totals = vec![
        (Metric::Accepted, done(report.counts.accept)),
        (Metric::Revoked, done(report.counts.revoke)),
        (Metric::Held, report.counts.hold),
        (Metric::Errors, report.errors.len()),
        (Metric::ScopeErrors, scope_errors.values().sum()),
        (Metric::Sweeps, usize::from(is_sweep && report.errors.is_empty())),
    ];
    // Only a sweep sees every key, and one that failed cannot say that none is stuck.
    let stuck_keys = Vec::from_iter(report.decisions.iter().filter(|one| one.is_stuck).map(|one| &one.instance_id));
    let mut stuck_launches =
        BTreeSet::from_iter(report.hooks.iter().filter(|one| one.is_stuck).map(|one| &one.instance_id));
    stuck_keys.iter().copied().flatten().for_each(|id| _ = stuck_launches.remove(id));
    let in_state = |state| report.fleet_counts.as_ref().and_then(|counts| counts.get(&state)).copied().unwrap_or(0);
    let of_sweep = [
        (Metric::StuckKeys, stuck_keys.len() + stuck_launches.len()),
        (Metric::Silent, in_state(FleetState::Silent)),
        (Metric::HeldInstances, in_state(FleetState::Held)),
        (Metric::NoKey, in_state(FleetState::NoKey)),
        (Metric::Clones, in_state(FleetState::Clone)),
    ];
    totals.extend(of_sweep.into_iter().filter(|(_, count)| is_sweep && (*count > 0 || report.errors.is_empty())));
    if !report.hooks.is_empty() {
        let continued = report.hooks.iter().filter(|one| one.is_change());
        let failed = report.hooks.iter().filter(|one| one.outcome == HookOutcome::Failed && one.hook.is_some());
        totals.extend([(Metric::HooksContinued, done(continued.count())), (Metric::HooksFailed, failed.count())]);
    }
    let held = report.decisions.iter().filter(|one| matches!(one.verdict, Verdict::Hold(_)));
    let held = tally(held.map(|one| one.verdict.reason()));
    let by_reason = held.into_iter().map(|(reason, count)| record(&[(Metric::Held, count)], Some(("Reason", reason))));
    let by_account = scope_errors
        .into_iter()
        .map(|(account, count)| record(&[(Metric::ScopeErrors, count)], Some(("Account", account))));
    std::iter::once(record(&totals, None)).chain(by_reason).chain(by_account).collect()
}

fn tally<'a>(values: impl Iterator<Item = &'a str>) -> BTreeMap<&'a str, usize> {
    let mut counts = BTreeMap::new();
    values.for_each(|value| *counts.entry(value).or_default() += 1);
    counts
}

fn record(metrics: &[(Metric, usize)], dimension: Option<(&str, &str)>, stack: Option<&str>) -> Value {
    let names: Vec<_> = metrics.iter().map(|(name, _)| json!({"Name": name.to_string(), "Unit": "Count"})).collect();
    let dimensions = Vec::from_iter(stack.map(|stack| ("Stack", stack)).into_iter().chain(dimension));
    let dimension_names = Vec::from_iter(dimensions.iter().map(|(name, _)| name));
    let directive = json!({"Namespace": "Saltgate", "Dimensions": [dimension_names], "Metrics": names});
    let mut record =
        json!({"_aws": {"Timestamp": Timestamp::now().as_millisecond(), "CloudWatchMetrics": [directive]}});
    metrics.iter().for_each(|(name, count)| record[name.to_string()] = json!(count));
    dimensions.iter().for_each(|(name, value)| record[name] = json!(value));
    record
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{Accept, Decision, Fault, Hold};

    #[test]
    fn a_dry_run_counts_its_holds_by_reason_and_no_accepts() {
        let mut report = Report { dry_run: true, ..Report::default() };
        report.add(Decision::new(Accept::Inventory, ""), true);
        report.add(Decision::new(Hold::Conflict, ""), true);
        let [totals, conflicts] = &records(&report, false, None)[..] else { panic!() };
        assert_eq!((&totals["Accepted"], &totals["Held"]), (&json!(0), &json!(1)));
        assert_eq!((&conflicts["Reason"], &conflicts["Held"]), (&json!("conflict"), &json!(1)));
    }

    #[test]
    fn only_a_sweep_that_saw_every_key_says_that_none_is_stuck() {
        let stuck = |report: &Report, is_sweep| records(report, is_sweep, None)[0]["StuckKeys"].as_u64();
        let mut failed = Report::failed(Fault::SaltUnreachable.because(""));
        assert_eq!((stuck(&Report::default(), true), stuck(&Report::default(), false)), (Some(0), None));
        assert_eq!(stuck(&failed, true), None);
        failed.add(Decision { is_stuck: true, ..Decision::new(Hold::TooOld, "") }, true);
        assert_eq!(stuck(&failed, true), Some(1));
    }
}
