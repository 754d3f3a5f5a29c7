//! The log, on standard error: JSON lines in Lambda, plain ones elsewhere.

use std::io::{self, IsTerminal, Write};

use jiff::Timestamp;
use serde::Serialize;
use serde_json::{Value, json};
use tracing::{Level, Metadata};
use tracing_subscriber::{
    filter::{Targets, filter_fn},
    fmt,
    prelude::*,
};

use super::{
    fit::{printable, shorten},
    progress::{Place, Progress},
};
use crate::{
    model::Change,
    model::{Decision, HookDecision, HookOutcome, Operator, Origin, Report},
};

const OWN: &str = env!("CARGO_CRATE_NAME");
/// CloudWatch Logs would split a longer line.
const LINE_LIMIT: usize = 250_000;

/// Libraries log requests and replies, which hold secrets. So only saltgate itself may log.
fn own_lines() -> Targets {
    Targets::new().with_target(OWN, Level::INFO)
}

pub fn start_json() {
    let layer = fmt::layer().json().flatten_event(true).with_current_span(false).with_span_list(false);
    tracing_subscriber::registry().with(layer.with_target(false).with_writer(io::stderr)).with(own_lines()).init();
}

/// On a terminal, the lines stand above the progress, which shows the latest debug line.
pub fn start_plain(progress: &Progress) {
    let plain = || fmt::layer().without_time().with_level(false).with_target(false);
    let (above, within) = (progress.clone(), progress.clone());
    let is_progress = |line: &Metadata| *line.level() == Level::DEBUG && line.target().starts_with(OWN);
    let lines = plain().with_writer(move || above.writer(Place::Above)).with_filter(own_lines());
    let steps = plain().with_writer(move || within.writer(Place::Within)).with_filter(filter_fn(is_progress));
    tracing_subscriber::registry().with(lines.and_then(steps)).init();
}

/// A change on the command line. A person who is watching gets the rest in the table.
pub fn change(change: Change, note: Option<&str>) {
    let decision = match change {
        Change::Key(decision) => decision,
        Change::Hook(HookDecision { instance_id, hook, detail, .. }) => {
            return tracing::info!("{}", printable(&format!("continue {instance_id} on {hook}: {detail}")));
        }
    };
    let id = decision.minion_id.as_deref().unwrap_or_default();
    let mut line = format!("{} {id} ({})", decision.verdict.action(), decision.verdict.reason());
    if !io::stderr().is_terminal() {
        let fingerprint = decision.fingerprint.map(|key| format!("; key {key}")).unwrap_or_default();
        let trigger = note.map_or(decision.origin, |_| Origin::Operator);
        line += &format!(": {}{fingerprint}; trigger {trigger}", decision.detail);
    }
    line.extend(note.map(|note| format!("; note {note:?}")));
    tracing::info!("{}", printable(&line));
}

/// One line of the audit trail.
pub fn decision(change: Change, operator: Option<&Operator>) {
    match change {
        Change::Key(decision) => audit_key("decision", decision, operator),
        Change::Hook(decision) => audit("hook", json!(decision), operator),
    }
}

fn audit_key(message: &str, decision: &Decision, operator: Option<&Operator>) {
    let mut fields = json!(decision);
    fields["trigger"] = json!(operator.map_or(decision.origin, |_| Origin::Operator));
    audit(message, fields, operator);
}

fn audit(message: &str, mut fields: Value, operator: Option<&Operator>) {
    fields["identity"] = json!(operator.map(|operator| &operator.identity));
    fields["note"] = json!(operator.map(|operator| &operator.note));
    record("INFO", message, &fields);
}

/// What was not logged as it happened.
pub fn findings(report: &Report, operator: Option<&Operator>) {
    report.decisions.iter().filter(|one| report.dry_run || !one.verdict.is_change()).for_each(|one| {
        audit_key(if report.dry_run { "decision (dry run)" } else { "decision" }, one, operator);
    });
    report.hooks.iter().filter(|one| report.dry_run || one.outcome != HookOutcome::Continued).for_each(|one| {
        audit(if report.dry_run { "hook (dry run)" } else { "hook" }, json!(one), operator);
    });
    report.warnings.iter().for_each(|warning| record("WARN", "warning", &json!({"warning": warning})));
}

/// A failed invocation replies with an error, so its report is only here.
pub fn failed(mut report: Report) {
    shorten(&mut report, LINE_LIMIT);
    record("ERROR", "failed", &json!({"report": report}));
}

/// A line with the shape of tracing's, for fields that are nested or null.
fn record(level: &str, message: &str, fields: &impl Serialize) {
    #[derive(Serialize)]
    struct Line<'a, T> {
        timestamp: Timestamp,
        level: &'a str,
        message: &'a str,
        #[serde(flatten)]
        fields: T,
    }
    line(&Line { timestamp: Timestamp::now(), level, message, fields });
}

pub(super) fn line(value: &impl Serialize) {
    if let Ok(json) = serde_json::to_string(value) {
        // There is nowhere left to report a log that cannot be written.
        let _ = io::stderr().write_all((json + "\n").as_bytes());
    }
}
