//! The report for people.

use std::{
    collections::BTreeSet,
    io::{self, Write},
};

use comfy_table::{Cell, Color, ColumnConstraint, ContentArrangement, Table, presets};

use super::printable;
use crate::model::*;

pub fn print(report: &Report) -> io::Result<()> {
    let mut out = io::stdout().lock();
    if !report.decisions.is_empty() {
        writeln!(out, "{}\n", decisions(&report.decisions).trim_fmt())?;
    } else if !report.errors.is_empty() {
        return Ok(());
    }
    let Counts { accept, revoke, hold, keep, ignore } = report.counts;
    let dry_run = if report.dry_run { "Dry run, nothing was written: " } else { "" };
    writeln!(out, "{dry_run}{accept} accepted, {revoke} revoked, {hold} held, {keep} kept, {ignore} ignored")
}

/// Warnings and errors, on standard error.
pub fn complain(report: &Report) {
    for (label, failures) in [("warning", &report.warnings), ("error", &report.errors)] {
        for failure in failures {
            let master = failure.master.iter().map(|master| format!("{master}: ")).collect::<String>();
            let _ = writeln!(io::stderr(), "{label}: {master}{}", printable(&failure.message));
        }
    }
}

fn decisions(decisions: &[Decision]) -> Table {
    let masters: BTreeSet<_> = decisions.iter().filter_map(|decision| decision.master.as_ref()).collect();
    let shown = if masters.len() > 1 { 0 } else { 1 };
    let mut table = Table::new();
    table.load_style(presets::NOTHING).set_content_arrangement(ContentArrangement::Dynamic);
    table.set_header(&["MASTER", "ACTION", "REASON", "MINION", "INSTANCE", "DETAIL"][shown..]);
    for decision in decisions {
        let text = |text: Option<&str>| Cell::new(text.map_or("-".into(), printable));
        let row = [
            text(decision.master.as_deref()),
            coloured(decision.verdict),
            Cell::new(decision.verdict.reason()),
            text(decision.minion_id.as_deref()),
            text(decision.instance_id.as_ref().map(InstanceId::as_str)),
            text(Some(&decision.detail)),
        ];
        table.add_row(row.into_iter().skip(shown));
    }
    for (n, column) in (shown..).zip(table.column_iter_mut()) {
        column.set_padding((0, 2));
        // A word or an instance id is never broken across lines.
        if matches!(n, 1 | 2 | 4) {
            column.set_constraint(ColumnConstraint::ContentWidth);
        }
    }
    table
}

/// The table shows colour only on a terminal.
fn coloured(verdict: Verdict) -> Cell {
    let cell = Cell::new(verdict.action());
    match verdict {
        _ if std::env::var_os("NO_COLOR").is_some_and(|value| !value.is_empty()) => cell,
        Verdict::Accept(_) => cell.fg(Color::Green),
        Verdict::Revoke(_) => cell.fg(Color::Red),
        Verdict::Hold(_) => cell.fg(Color::Yellow),
        Verdict::Keep(_) | Verdict::Ignore(_) => cell,
    }
}
