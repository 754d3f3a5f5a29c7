//! The checks of `doctor` and `explain`.

use comfy_table::Color;

use super::table::{self, BELOW, Column, coloured, counted, paragraph, text, varies};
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
        table(checks, is_shown),
        Vec::from_iter(groups_file.unwrap_or_default().lines().map(printable)).join("\n"),
        format!("{more}{failed} failed, {warned}, {passed} passed, {skipped} skipped: {verdict}."),
    ]
}

/// What a passed check of `explain` says of the key. The report has the short name.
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

pub fn table(all: &[Check], is_shown: impl Fn(&&Check) -> bool) -> String {
    let shown = Vec::from_iter(all.iter().filter(is_shown));
    let has_subjects = varies(all.iter().flat_map(|one| &one.subject)) && shown.iter().any(|one| one.subject.is_some());
    let columns: [Column<Check>; _] = [
        ("MASTER", varies(all.iter().flat_map(|one| &one.master)), |one| text(one.master.as_deref())),
        ("OF", has_subjects, |one| text(one.subject.as_deref())),
        ("CHECK", true, |one| text(Some(label(&one.check)))),
        ("OUTCOME", true, |one| match one.outcome {
            CheckOutcome::Pass => coloured(one.outcome, Color::Green),
            CheckOutcome::Warn => coloured(one.outcome, Color::Yellow),
            CheckOutcome::Fail => coloured(one.outcome, Color::Red),
            CheckOutcome::Skip | CheckOutcome::Info => one.outcome.into(),
        }),
    ];
    table::render(&shown, &columns, |one| {
        (&one.detail, one.fix.as_ref().map(|fix| paragraph(BELOW, &format!("Fix: {fix}"))))
    })
}
