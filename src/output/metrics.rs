//! The counts as CloudWatch metrics, in the embedded metric format.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde_json::{Value, json};

use crate::model::*;

pub fn emit(report: &Report, requests: &[Request]) {
    // An operator's question must not set off an alarm.
    if !requests.iter().any(Request::only_reads) {
        records(report, requests.contains(&Request::Sweep)).iter().for_each(super::log::line);
    }
}

fn records(report: &Report, is_sweep: bool) -> Vec<Value> {
    let done = |count| if report.dry_run { 0 } else { count };
    let totals = [
        ("Accepted", done(report.counts.accept)),
        ("Revoked", done(report.counts.revoke)),
        ("Held", report.counts.hold),
        ("Errors", report.errors.len()),
        ("Sweeps", usize::from(is_sweep && report.errors.is_empty())),
    ];
    let mut held = BTreeMap::new();
    for decision in report.decisions.iter().filter(|decision| matches!(decision.verdict, Verdict::Hold(_))) {
        *held.entry(decision.verdict.reason()).or_default() += 1;
    }
    let by_reason = held.into_iter().map(|(reason, count)| record(&[("Held", count)], Some(("Reason", reason))));
    std::iter::once(record(&totals, None)).chain(by_reason).collect()
}

fn record(metrics: &[(&str, usize)], dimension: Option<(&str, &str)>) -> Value {
    let names: Vec<_> = metrics.iter().map(|(name, _)| json!({"Name": name, "Unit": "Count"})).collect();
    let dimensions = Vec::from_iter(dimension.map(|(name, _)| name));
    let directive = json!({"Namespace": "Saltgate", "Dimensions": [dimensions], "Metrics": names});
    let mut record =
        json!({"_aws": {"Timestamp": Timestamp::now().as_millisecond(), "CloudWatchMetrics": [directive]}});
    for (name, count) in metrics {
        record[name] = json!(count);
    }
    if let Some((name, value)) = dimension {
        record[name] = json!(value);
    }
    record
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_dry_run_counts_its_holds_by_reason_and_no_accepts() {
        let mut report = Report { dry_run: true, ..Report::default() };
        report.add(Decision::new(Accept::Inventory, ""), true);
        report.add(Decision::new(Hold::Conflict, ""), true);
        let [totals, conflicts] = &records(&report, false)[..] else { panic!() };
        assert_eq!((&totals["Accepted"], &totals["Held"]), (&json!(0), &json!(1)));
        assert_eq!((&conflicts["Reason"], &conflicts["Held"]), (&json!("conflict"), &json!(1)));
    }
}
