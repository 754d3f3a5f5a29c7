//! The instances on their lifecycle hooks.

use comfy_table::Color;

use super::table::{self, Column, coloured, command, counted, paragraph, text};
use crate::model::{HookDecision, HookOutcome, Transition};

/// How many instances `status` lists.
const NAMED: usize = 5;

pub fn table(all: &[&HookDecision]) -> String {
    let names_a_minion =
        |one: &&HookDecision| one.minion_id.as_ref().is_some_and(|id| id.as_str() != one.instance_id.as_str());
    let columns: [Column<HookDecision>; _] = [
        ("OUTCOME", true, |one| match one.outcome {
            HookOutcome::Failed => coloured(one.outcome, Color::Red),
            HookOutcome::Waiting => coloured(one.outcome, Color::Yellow),
            HookOutcome::Continued => coloured(one.outcome, Color::Green),
        }),
        ("HOOK", true, |one| text(one.hook.as_deref().or(Some("Spot warning")))),
        ("INSTANCE", true, |one| text(Some(one.instance_id.as_str()))),
        ("MINION", all.iter().any(names_a_minion), |one| text(one.minion_id.as_deref())),
        ("JID", all.iter().any(|one| one.jid.is_some()), |one| text(one.jid.as_deref())),
    ];
    table::render(all, &columns, |one| (&one.detail, one.fix.as_deref().map(command)))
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
    let named = table(stuck.chunks(NAMED).next()?);
    Some(format!("{head}\n{named}{}", more.unwrap_or_default()))
}
