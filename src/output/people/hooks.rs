//! The instances on their lifecycle hooks.

use comfy_table::Color;

use super::table::{self, Fix, Row, coloured, counted, paragraph, text};
use crate::model::{HookDecision, HookOutcome, Transition};

/// How many instances `status` lists.
const NAMED: usize = 5;

pub fn table<'a>(all: impl IntoIterator<Item = &'a HookDecision>) -> String {
    let all = Vec::from_iter(all);
    let names_a_minion =
        |one: &&HookDecision| one.minion_id.as_ref().is_some_and(|id| id.as_str() != one.instance_id.as_str());
    let columns = [
        ("OUTCOME", true),
        ("HOOK", true),
        ("INSTANCE", true),
        ("MINION", all.iter().any(names_a_minion)),
        ("JID", all.iter().any(|one| one.jid.is_some())),
    ];
    let row = |one: &&HookDecision| {
        let colour = match one.outcome {
            HookOutcome::Failed => Color::Red,
            HookOutcome::Waiting => Color::Yellow,
            HookOutcome::Continued => Color::Green,
        };
        let cells = [
            coloured(one.outcome, Some(colour)),
            text(Some(&one.hook)),
            text(Some(one.instance_id.as_str())),
            text(one.minion_id.as_deref()),
            text(one.jid.as_deref()),
        ];
        Row { cells, detail: one.detail.clone(), fix: one.fix.clone().map(Fix::Command) }
    };
    table::render(columns, all.iter().map(row))
}

/// The line for the top of `status`.
pub fn count(all: &[HookDecision]) -> Option<String> {
    let on = |transition| {
        counted(all.iter().filter(|one| one.transition == transition).count(), &format!("{transition} hook"))
    };
    let line = format!("Instances wait on {} and {}.", on(Transition::Launch), on(Transition::Terminate));
    (!all.is_empty()).then(|| paragraph("", &line))
}

/// The hooks that need a person.
pub fn advice(all: &[HookDecision]) -> Option<String> {
    let stuck = Vec::from_iter(all.iter().filter(|one| one.fix.is_some()));
    let meaning = "Unless you act before the hook times out, its default result applies. \
        On the master, `salt-run jobs.lookup_jid JID` shows why states failed.";
    let head = paragraph("", &format!("{} cannot go on. {meaning}", counted(stuck.len(), "lifecycle hook")));
    let more = (stuck.len() > NAMED).then(|| format!("\nand {} more: saltgate plan", stuck.len() - NAMED));
    (!stuck.is_empty())
        .then(|| format!("{head}\n{}{}", table(stuck.iter().copied().take(NAMED)), more.unwrap_or_default()))
}
