//! The decisions, and the line that sums them up.

use comfy_table::{Cell, Color};

use super::table::{self, Fix, Row, coloured, counted, paragraph, text, varies};
use crate::model::{Counts, Decision, Hold, InstanceId, Report, Verdict, WRONG_KEY};

const COMPARE_FIRST: &str =
    "Admit a key only if `salt-call --local key.finger` on its instance prints that fingerprint.";

pub fn table(all: &[Decision]) -> String {
    let names_an_instance = |one: &Decision| one.instance_id.as_ref().is_some_and(|id| !one.is_on(id.as_str()));
    let columns = [
        ("MASTER", varies(all.iter().filter_map(|one| one.master.as_ref()))),
        ("ACTION", true),
        ("REASON", true),
        ("MINION", true),
        ("INSTANCE", all.iter().any(names_an_instance)),
        ("GROUP", all.iter().any(|one| one.group.is_some())),
    ];
    let row = |one: &Decision| {
        let cells = [
            text(one.master.as_deref()),
            coloured(one.label(), colour(one)),
            Cell::new(one.verdict.reason()),
            text(one.minion_id.as_deref()),
            text(one.instance_id.as_ref().map(InstanceId::as_str)),
            text(one.group.as_deref()),
        ];
        Row { cells, detail: one.detail.clone(), fix: one.fix.clone().map(Fix::Command) }
    };
    // A suggested `admit` has the fingerprint of the key that was sent, which may be an impostor's.
    let may_be_admitted = |one: &Decision| match one.verdict {
        Verdict::Hold(Hold::TooOld | Hold::NoProof) => true,
        // Such a key has a fix only while its minion has not earned its roles.
        Verdict::Accept(_) | Verdict::Keep(_) => one.fix.is_some(),
        _ => false,
    };
    let caution = all.iter().any(may_be_admitted).then(|| format!("\n\n{}", paragraph("", COMPARE_FIRST)));
    table::render(columns, all.iter().map(row)) + &caution.unwrap_or_default()
}

fn colour(decision: &Decision) -> Option<Color> {
    match decision.verdict {
        Verdict::Hold(_) if decision.label() != WRONG_KEY => Some(Color::Yellow),
        Verdict::Hold(_) | Verdict::Revoke(_) => Some(Color::Red),
        Verdict::Accept(_) => Some(Color::Green),
        Verdict::Keep(_) | Verdict::Ignore(_) => None,
    }
}

pub fn summary(report: &Report) -> String {
    let Counts { accept, revoke, hold, keep, ignore } = report.counts;
    let dry_run = if report.dry_run { "Dry run: nothing was written. A real run would end with:\n" } else { "" };
    let in_doubt = report.decisions.iter().filter(|one| one.is_accepted_in_doubt()).count();
    let hold = hold.saturating_sub(in_doubt);
    let more = [
        (in_doubt, "accepted key", " to review"),
        (report.decisions.iter().filter(|one| one.is_uncovered()).count(), "live key", " without a template"),
        (
            report.decisions.iter().filter(|one| one.group_change.is_some()).count(),
            "key",
            " with another group or other roles",
        ),
        (report.receipts, "receipt", ""),
        (report.facts, "key", " with new facts"),
        (report.deleted_parameters, "deleted parameter", ""),
    ];
    let more = more.into_iter().filter(|part| part.0 > 0);
    let more = String::from_iter(more.map(|(count, what, rest)| format!("; {}{rest}", counted(count, what))));
    format!("{dry_run}{accept} accepted, {revoke} revoked, {hold} held, {keep} kept, {ignore} ignored{more}")
}

/// In place of the summary, for `list`.
pub fn matches(report: &Report) -> String {
    let Counts { accept, revoke, hold, keep, ignore } = report.counts;
    let all = counted(accept + revoke + hold + keep + ignore, "key");
    format!("Showing {} of {all}, with what a sweep would do. Nothing was written.", report.decisions.len())
}
