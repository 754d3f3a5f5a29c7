//! The log, on standard error: JSON lines in Lambda, plain ones elsewhere.

use std::{
    io::{self, IsTerminal, Write},
    time::Duration,
};

use indicatif::{ProgressBar, ProgressStyle};
use jiff::Timestamp;
use serde_json::{Value, json};
use tracing::Level;
use tracing_subscriber::{filter::Targets, fmt, prelude::*};

use super::fit::{printable, shorten};
use crate::model::{Change, HookDecision, Operator, Origin, Report};

const OWN: &str = env!("CARGO_CRATE_NAME");
/// CloudWatch Logs would split a longer line.
const LINE_LIMIT: usize = 250_000;

/// Libraries log requests and replies, which hold secrets. So only saltgate itself may log.
fn own_lines(level: Level) -> Targets {
    Targets::new().with_target(OWN, level)
}

pub fn start_json() {
    let layer = fmt::layer().json().flatten_event(true).with_current_span(false).with_span_list(false);
    let layer = layer.with_target(false).with_writer(io::stderr);
    tracing_subscriber::registry().with(layer).with(own_lines(Level::INFO)).init();
}

/// Also starts the one line that shows on a terminal that work goes on. In a pipe that line shows nothing.
pub fn start_plain(message: &'static str) -> ProgressBar {
    let style = ProgressStyle::with_template("{spinner} {elapsed} {wide_msg}").expect("the template is fixed");
    let progress = ProgressBar::new_spinner().with_style(style).with_message(message);
    if !progress.is_hidden() {
        progress.enable_steady_tick(Duration::from_millis(120));
    }
    let writer = |is_step| {
        let progress = progress.clone();
        move || Writer { progress: progress.clone(), is_step }
    };
    let layer = fmt::layer().without_time().with_level(false).with_target(false);
    let layer = layer.with_writer(writer(false).with_max_level(Level::INFO).or_else(writer(true)));
    tracing_subscriber::registry().with(layer).with(own_lines(Level::DEBUG)).init();
    progress
}

struct Writer {
    progress: ProgressBar,
    /// A debug line stands in the progress until the next one comes. The others stand above it.
    is_step: bool,
}

impl Write for Writer {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        match self.is_step {
            true => self.progress.set_message(String::from_utf8_lossy(line).trim().to_owned()),
            false => self.progress.suspend(|| io::stderr().write_all(line))?,
        }
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// A change on the command line. A person who is watching gets the rest in the table.
pub fn change(change: Change, note: Option<&str>) {
    let decision = match change {
        Change::Key(decision) => decision,
        Change::Hook(HookDecision { instance_id, hook, detail, .. }) => {
            let hook = hook.as_deref().unwrap_or_default();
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
pub fn audit(change: Change, operator: Option<&Operator>, is_dry_run: bool) {
    let (kind, mut fields) = match change {
        Change::Key(decision) => {
            let mut fields = json!(decision);
            fields["trigger"] = json!(operator.map_or(decision.origin, |_| Origin::Operator));
            ("decision", fields)
        }
        Change::Hook(decision) => ("hook", json!(decision)),
    };
    fields["identity"] = json!(operator.map(|operator| &operator.identity));
    fields["note"] = json!(operator.map(|operator| &operator.note));
    record("INFO", &format!("{kind}{}", if is_dry_run { " (dry run)" } else { "" }), fields);
}

/// What was not logged as it happened.
pub fn findings(report: &Report, operator: Option<&Operator>) {
    let keys = report.decisions.iter().filter(|one| report.dry_run || !one.verdict.is_change());
    let hooks = report.hooks.iter().filter(|one| report.dry_run || !one.is_change());
    keys.map(Change::Key).chain(hooks.map(Change::Hook)).for_each(|one| audit(one, operator, report.dry_run));
    report.warnings.iter().for_each(|warning| record("WARN", "warning", json!({"warning": warning})));
}

/// A failed invocation replies with an error, so its report is only here.
pub fn failed(mut report: Report) {
    shorten(&mut report, LINE_LIMIT);
    record("ERROR", "failed", json!({"report": report}));
}

/// A line with the shape of tracing's, for fields that are nested or null.
fn record(level: &str, message: &str, mut fields: Value) {
    let mut all = json!({"timestamp": Timestamp::now(), "level": level, "message": message});
    fields.as_object_mut().into_iter().flatten().for_each(|(name, value)| all[name] = value.take());
    line(&all);
}

pub(super) fn line(json: &Value) {
    // There is nowhere left to report a log that cannot be written.
    let _ = io::stderr().write_all(format!("{json}\n").as_bytes());
}
