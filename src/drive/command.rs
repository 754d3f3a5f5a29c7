//! A sweep, which the operator's commands share: one pass over everything.

use std::sync::Arc;

use super::hooks::{self, Following};
use crate::{
    model::{Decision, Failure, Fault, Hold, HookDecision, HookOutcome, Ignore, KeyCounts, KeyState, Rules},
    plan::Trigger,
    ports::{Cloud, Master},
    reconcile::{Due, Masters, Observer, Patience, ReportBuilder, Writer, reconcile},
};

/// A second pass is only for a slow scope or master, or for many consoles, so that strangers cannot cause delete after delete.
pub async fn run<'a, M: Master + 'a, C: Cloud>(
    rules: &Arc<Rules>,
    trigger: &Trigger,
    new_masters: impl Fn(&Trigger) -> Masters<'a, M>,
    mut observer: Observer<'a, C>,
    writer: Option<&Writer<'a, C>>,
) -> ReportBuilder {
    let is_listed = |decision: &Decision| {
        let asks_to_join = decision.verdict.is(Ignore::Unmanaged) && decision.key_state == Some(KeyState::Pending);
        let is_about_groups = decision.is_uncovered() || decision.group_change.is_some() || decision.is_about_roles;
        *trigger != Trigger::Sweep || decision.verdict.is_news() || asks_to_join || is_about_groups
    };
    let (mut report, mut failed_lookups) = (ReportBuilder::default(), Vec::new());
    let (mut masters, mut hooks) = (new_masters(trigger), Following::default());
    let mut due = Due { patience: if writer.is_some() { Patience::Short } else { Patience::Full }, ..Due::ONCE };
    loop {
        let mut outcome = reconcile(rules, trigger, due, &mut masters, &mut observer, writer).await;
        hooks.record(&mut outcome, &mut report, observer.clock.now());
        outcome.masters.into_iter().for_each(|outcome| report.add(outcome, is_listed));
        report.receipts.extend(outcome.receipts);
        if outcome.is_cut_short {
            due = Due::ONCE;
            continue;
        }
        failed_lookups.extend(outcome.failed_lookups);
        if !masters.keep_only_slow() {
            break;
        }
    }
    let has_answered = |name: &str| masters.failures().all(|failure| failure.master.as_deref() != Some(name));
    let answered = masters.keys().into_iter().filter(|master| has_answered(master.name));
    report.keys = answered.map(|master| KeyCounts::of(master.name, master.keys)).collect();
    masters.failures().for_each(|failure| report.fail(failure.clone()));
    // A command about a few keys does not fail for a scope that they did not need.
    let is_about_all = matches!(trigger, Trigger::Sweep | Trigger::List);
    let needs_every_scope = is_about_all || report.decisions().any(|one| one.verdict.is(Hold::Unknown));
    for failure in failed_lookups {
        // One console that cannot be read harms only its own instance.
        let is_of_one = is_about_all && failure.instance_id.is_some() && failure.fault != Fault::AwsDenied;
        if needs_every_scope && !is_of_one { report.fail(failure) } else { report.warn(failure) }
    }
    masters.floods().for_each(|flood| if is_about_all { report.fail(flood) } else { report.warn(flood) });
    refusals(trigger, &report).into_iter().for_each(|failure| report.fail(failure));
    let unseen = std::mem::take(&mut hooks.failed_lookups);
    let is_about_one = matches!(trigger, Trigger::Explain(_) | Trigger::Retry(_)) && report.hooks().next().is_some();
    unseen.into_iter().for_each(|failure| if is_about_one { report.warn(failure) } else { report.fail(failure) });

    match (trigger, writer) {
        (Trigger::Retry(id), _) if hooks.retries == 0 => {
            let failure = nothing_to_retry(id, report.hooks().next(), rules);
            report.fail(failure);
        }
        (_, Some(writer)) => {
            drop(masters);
            hooks::follow(rules, new_masters(&Trigger::Hooks), &mut observer, writer, (&mut hooks, &mut report)).await;
            hooks.failed_lookups.into_iter().for_each(|failure| report.warn(failure));
        }
        (_, None) => {}
    }
    if let (Trigger::Retry(id), 1..) = (trigger, hooks.retries) {
        let failure = failed_again(id, &report);
        failure.into_iter().for_each(|failure| report.fail(failure));
    }
    report
}

fn failed_again(id: &str, report: &ReportBuilder) -> Option<Failure> {
    let is_named = |hook: &&HookDecision| {
        id.eq_ignore_ascii_case(hook.instance_id.as_str()) || hook.minion_id.as_deref() == Some(id)
    };
    let hook = report.hooks().filter(is_named).find(|hook| hook.outcome == HookOutcome::Failed)?;
    Some(Fault::Refused.because(format!("{id} cannot go on: {}; mend them, and retry", hook.detail)))
}

fn nothing_to_retry(id: &str, hook: Option<&HookDecision>, rules: &Rules) -> Failure {
    let why = match hook {
        Some(hook) => &hook.detail,
        None if rules.lifecycle_hooks.is_empty() => "LifecycleHooks is not set",
        None => "it does not wait on a launch hook; outside of one, run the states with salt",
    };
    Fault::Refused.because(format!("{id} has no failed launch states to retry: {why}"))
}

/// A command that did not get what it asked for fails, so that a script can rely on its status.
fn refusals(trigger: &Trigger, report: &ReportBuilder) -> Vec<Failure> {
    // A key may be on only some of the masters. One that is `unknown` has an error already.
    let on_keys = || report.decisions().filter(|decision| decision.key_state.is_some());
    let is_open = |one: &&Decision| !(one.verdict.is_change() || one.verdict.is(Hold::Unknown) && report.has_failed());
    let is_in = |one: &Decision| one.key_state == Some(KeyState::Accepted) && !one.verdict.is_news();
    let (what, refused): (_, Vec<&Decision>) = match trigger {
        Trigger::Admit(..) if on_keys().next().is_none() => ("admitted", report.decisions().collect()),
        Trigger::Admit(..) => ("admitted", on_keys().filter(is_open).filter(|one| !is_in(one)).collect()),
        Trigger::Prune(_) => ("pruned", on_keys().filter(is_open).collect()),
        _ => return Vec::new(),
    };
    let refusal = |Decision { minion_id, verdict, detail, master, .. }: &Decision| {
        let id = minion_id.as_deref().unwrap_or_default();
        let failure = Fault::Refused.because(format!("{id} was not {what} ({}): {detail}", verdict.reason()));
        Failure { master: master.clone(), ..failure }
    };
    refused.into_iter().map(refusal).collect()
}
