//! The checks of `doctor` and `explain`.

use comfy_table::Color;

use super::table::{self, Fix, Row, coloured, counted, text, varies};
use crate::{
    model::{Check, CheckOutcome},
    output::fit::printable,
};

pub fn of_doctor(checks: &[Check], groups_file: Option<&str>, all: bool) -> Vec<String> {
    if checks.is_empty() {
        return Vec::new();
    }
    let is_shown = |one: &&Check| all || matches!(one.outcome, CheckOutcome::Warn | CheckOutcome::Fail);
    let count = |outcome| checks.iter().filter(|one| one.outcome == outcome).count();
    let (failed, warned) = (count(CheckOutcome::Fail), counted(count(CheckOutcome::Warn), "warning"));
    let (passed, skipped) = (count(CheckOutcome::Pass), count(CheckOutcome::Skip));
    let verdict = if failed == 0 { "saltgate can work here" } else { "saltgate cannot work yet" };
    let more = if all { "" } else { "Add --all to see every check.\n" };
    vec![
        table(checks, is_shown, |name| name),
        Vec::from_iter(groups_file.unwrap_or_default().lines().map(printable)).join("\n"),
        format!("{more}{failed} failed, {warned}, {passed} passed, {skipped} skipped: {verdict}."),
    ]
}

pub fn of_explain(checks: &[Check]) -> String {
    table(checks, |_| true, label)
}

/// What a passed check says of the key. The report has the short name.
fn label(name: &str) -> &str {
    match name {
        "ours" => "managed id",
        "expiry" => "not expired",
        "template" => "id fits",
        "ban" => "not banned",
        "vacancy" => "no other key",
        "rivals" => "no rival key",
        name => name,
    }
}

fn table(all: &[Check], is_shown: impl Fn(&&Check) -> bool, label: fn(&str) -> &str) -> String {
    let columns = [
        ("MASTER", varies(all.iter().filter_map(|one| one.master.as_ref()))),
        (
            "OF",
            varies(all.iter().filter_map(|one| one.subject.as_ref()))
                && all.iter().filter(&is_shown).any(|one| one.subject.is_some()),
        ),
        ("CHECK", true),
        ("OUTCOME", true),
    ];
    let row = |one: &Check| {
        let colour = match one.outcome {
            CheckOutcome::Pass => Some(Color::Green),
            CheckOutcome::Warn => Some(Color::Yellow),
            CheckOutcome::Fail => Some(Color::Red),
            CheckOutcome::Skip => None,
        };
        let cells = [
            text(one.master.as_deref()),
            text(one.subject.as_deref()),
            text(Some(label(&one.check))),
            coloured(one.outcome, colour),
        ];
        Row { cells, detail: one.detail.clone(), fix: one.fix.clone().map(Fix::Advice) }
    };
    table::render(columns, all.iter().filter(is_shown).map(row))
}
