//! A command that did not get what it asked for fails, so that a script can rely on its status.

use super::report::ReportBuilder;
use crate::{
    model::{
        Decision, Failure, Fault, Hold, HookDecision, HookOutcome, InstanceId, Keep, KeyState, Revoke, Rules,
        Transition,
    },
    plan::{HookWork, Intent, KeyChanges, Progress},
};

pub fn of_keys(intent: &Intent, report: &ReportBuilder) -> Vec<Failure> {
    // A key may be on only some of the masters. One that is `unknown` has an error already.
    let on_keys = || report.decisions().filter(|decision| decision.key_state.is_some());
    let is_open =
        |one: &&Decision| !(one.verdict.is_change() || one.verdict.is(Hold::Unknown) && !report.errors.is_empty());
    let is_in = |one: &Decision| one.key_state == Some(KeyState::Accepted) && !one.verdict.is_news();
    let (what, refused): (_, Vec<&Decision>) = match intent.keys {
        KeyChanges::OnlyAccept if on_keys().next().is_none() => ("admitted", report.decisions().collect()),
        KeyChanges::OnlyAccept => ("admitted", on_keys().filter(is_open).filter(|one| !is_in(one)).collect()),
        KeyChanges::OnlyReplace => {
            // A minion need not ask every master, so one that has no key for it has refused nothing.
            let is_known = report.decisions().any(|one| one.instance_id.is_some());
            let is_refused =
                |one: &&Decision| !(one.verdict.is(Keep::Healthy) || is_known && one.verdict.is(Hold::NoKey));
            ("admitted", report.decisions().filter(is_open).filter(is_refused).collect())
        }
        KeyChanges::OnlyPrune => ("pruned", on_keys().filter(is_open).collect()),
        KeyChanges::Any | KeyChanges::None => return Vec::new(),
    };
    let refusal = |Decision { minion_id, verdict, detail, master, .. }: &Decision| {
        let id = minion_id.as_deref().unwrap_or_default();
        let failure = Fault::Refused.because(format!("{id} was not {what} ({}): {detail}", verdict.reason()));
        Failure { master: master.clone(), ..failure }
    };
    refused.into_iter().map(refusal).collect()
}

/// A replacement that did not end with the new key accepted says how things stand.
pub fn of_replacement(rules: &Rules, intent: &Intent, progress: &Progress, report: &ReportBuilder) -> Option<Failure> {
    let is_open = intent.writes && progress.replacing.is_some() && !progress.expected.has_joined();
    let id = &intent.replaces().filter(|_| is_open)?.id;
    let stands = match () {
        () if !report.errors.is_empty() => "the replacement broke off, and its old key may be deleted",
        () if report.decisions().any(|one| one.verdict.is(Revoke::Replaced)) => {
            "its old key is deleted, and the minion has not asked with the new one"
        }
        () => "it has no accepted key, and the minion has not asked with the new one",
    };
    let is_recorded = rules.receipts && rules.receipt_key.is_some() && report.errors.is_empty();
    let sweep = if is_recorded { ", or leave it to the next sweep, since the receipt has the new key" } else { "" };
    Some(Fault::Refused.because(format!(
        "{id} is NOT in yet: {stands}; restart salt-minion on the instance if it has exited, and run this command again{sweep}"
    )))
}

/// `retried` is the instance whose states were ordered to run again, if any were.
pub fn of_retry(
    rules: &Rules,
    intent: &Intent,
    retried: Option<&InstanceId>,
    report: &ReportBuilder,
) -> Option<Failure> {
    let id = intent.names().first().filter(|_| intent.hooks == HookWork::Retry)?;
    if let Some(instance) = retried {
        let is_its_launch =
            |hook: &&HookDecision| hook.instance_id == *instance && hook.transition == Transition::Launch;
        let message = match report.hooks().filter(is_its_launch).min_by_key(|hook| hook.outcome) {
            Some(hook) if hook.outcome == HookOutcome::Failed => {
                format!("{id} cannot go on: {}; mend them, and retry", hook.detail)
            }
            Some(_) => return None,
            None => format!(
                "{id} no longer waits on its launch hook, and is not in service; the hook may have timed out, so see its Auto Scaling group's activity history"
            ),
        };
        return Some(Fault::Refused.because(message));
    }
    let why = match report.hooks().next() {
        Some(hook) => &hook.detail,
        None if rules.lifecycle_hooks.is_empty() => "LifecycleHooks is not set",
        None => "it does not wait on a launch hook; outside of one, run the states with salt",
    };
    Some(Fault::Refused.because(format!("{id} has no failed launch states to retry: {why}")))
}
