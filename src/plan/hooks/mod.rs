//! Lifecycle hooks: which waiting instances may go on, and what their masters are to do meanwhile.

mod minion;
mod wait;

use jiff::SignedDuration;

pub use self::minion::key_verdicts;
use self::minion::{KeyVerdicts, Minion};
use super::{
    HookPlan, HookWork, Listing, Plan, View,
    states::{Finding, Stage, StateRun},
};
use crate::model::{HookDecision, HookOutcome, JobAction, JobStatus, Order, Transition, Wait, WaitState, Waiting};

/// How long a master that does not answer holds up what it might know better.
const PATIENCE: SignedDuration = SignedDuration::from_secs(30);

pub fn decide(views: &[View], verdicts: &[(&View, KeyVerdicts)], plan: &mut Plan) {
    let Some(view) = views.first().filter(|view| view.intent.serves_hooks(view.rules)) else { return };
    // A later pass for a slow master cannot write to the others.
    if views.iter().any(|view| view.master.listing == Listing::ReadOnly) {
        return;
    }
    let (mut hooks, mut lacks_an_event) = (HookPlan::default(), false);
    for (id, waiting) in &view.inventory.scaling.waiting {
        let minion = Minion::of(id, views, verdicts);
        if !view.intent.is_about(id, minion.names()) {
            continue;
        }
        let wait = wait::current(views, id, waiting);
        let is_meant = |transition| wait.as_ref().is_none_or(|wait| wait.transition == transition);
        let listed = Vec::from_iter(waiting.hooks.iter().filter(|hook| is_meant(hook.transition)));
        if listed.is_empty() {
            wait.iter().for_each(|wait| mark_continued(wait, &minion, plan));
            continue;
        }
        let finding = match &wait {
            Some(wait) => judge(view, waiting, wait, &minion, plan),
            None => {
                lacks_an_event = true;
                let state = WaitState::WarmedPending;
                Finding::waiting(format!("it is in {state}, and only its event says which way it is going"), false)
            }
        };
        hooks.under_way.extend((finding.stage == Stage::UnderWay).then(|| id.clone()));
        let is_seen = finding.minion.clone().or_else(|| minion.names().next().cloned());
        hooks.decisions.extend(listed.into_iter().map(|hook| HookDecision {
            instance_id: id.clone(),
            minion_id: is_seen.clone(),
            account: waiting.scope.account.clone(),
            region: waiting.scope.region.clone(),
            auto_scaling_group: waiting.group.clone(),
            hook: hook.name.clone(),
            transition: hook.transition,
            outcome: match finding.stage {
                Stage::Over => HookOutcome::Continued,
                Stage::UnderWay | Stage::Stalled => HookOutcome::Waiting,
                Stage::Failed => HookOutcome::Failed,
            },
            master: finding.job.as_ref().map(|job| job.1.clone()),
            jid: finding.job.as_ref().map(|job| job.0.clone()),
            detail: finding.detail.clone(),
            fix: finding.fix.clone(),
        }));
    }
    if lacks_an_event && can_hand_over(view, &hooks) {
        hooks.under_way.clear();
    }
    if view.intent.names().is_empty() {
        views.iter().for_each(|view| close_old_records(view, plan));
    }
    plan.hooks = Some(hooks);
}

fn judge(view: &View, waiting: &Waiting, wait: &Wait, minion: &Minion, plan: &mut Plan) -> Finding {
    let is_launch = wait.transition == Transition::Launch;
    let instance = view.inventory.instances.get(&wait.instance_id);
    let group = instance.and_then(|instance| view.rules.group_of(instance));
    if let Some(group) = group.filter(|group| group.admission.is_none() && (is_launch || minion.keys.is_empty())) {
        return Finding::over(format!("it is in the group {}, whose instances are not minions", group.name));
    }
    if !is_launch && !view.rules.salt_extension {
        return Finding::over("no states run without the extension");
    }
    let is_patient = !minion.unasked.is_empty() && waiting.seen_for < PATIENCE;
    match minion.usable(wait.transition) {
        keys if keys.is_empty() => minion.without_key(view, wait, waiting, is_patient),
        _ if !view.rules.salt_extension => Finding::over("its key is accepted"),
        keys => {
            let record = &|master, id: &_| wait::record(master, id, wait);
            let is_retry = view.intent.hooks == HookWork::Retry;
            StateRun { wait, record, keys: &keys, others: &minion.unasked, is_patient, is_retry }.advance(plan)
        }
    }
}

/// Each instance that enters a warm pool needs its own event, and Lambda holds those back while this one stays.
/// Once its own states have started, whichever comes next can see them through.
fn can_hand_over(view: &View, hooks: &HookPlan) -> bool {
    let Some(event) = view.intent.event() else { return false };
    let own = view.inventory.scaling.waiting.get(&event.instance);
    own.is_some_and(|own| own.state == WaitState::WarmedPending)
        && hooks.decisions.iter().any(|hook| hook.instance_id == event.instance && hook.jid.is_some())
}

/// The instance may go on for others' hooks, and begin its next wait, before any pass sees this one end.
fn mark_continued(wait: &Wait, minion: &Minion, plan: &mut Plan) {
    for (master, id, _) in &minion.keys {
        let job = wait::record(master, id, wait);
        if job.is_some_and(|job| matches!(job.status, JobStatus::Succeeded | JobStatus::Failed)) {
            plan.order(master, Order { id: id.clone(), action: JobAction::MarkContinued, wait: wait.clone() });
        }
    }
}

/// Once its wait is over, a record must not count for the instance's next one.
fn close_old_records(view: &View, plan: &mut Plan) {
    for (id, job) in &view.master.jobs.records {
        if wait::is_over(view, job) {
            plan.order(view, Order { id: id.clone(), action: JobAction::Close, wait: job.wait.clone() });
        }
    }
}
