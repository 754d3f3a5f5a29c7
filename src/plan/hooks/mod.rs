//! Lifecycle hooks and Spot warnings: which instances may go on, and what their masters are to do meanwhile.

mod judge;
mod minion;
mod spot;
mod wait;

pub use self::minion::key_verdicts;
use self::minion::{KeyVerdicts, Minion};
use super::{
    HookPlan, Listing, Plan, View,
    states::{Finding, Stage},
};
use crate::model::{Hook, HookDecision, InstanceId, JobAction, JobStatus, Order, Wait, WaitState, Waiting, shell_word};

pub fn decide(views: &[View], verdicts: &[(&View, KeyVerdicts)], plan: &mut Plan) {
    // A later pass for a slow master cannot write to the others.
    if views.iter().all(|view| view.master.listing != Listing::ReadOnly) {
        plan.hooks = spot::decide(views, verdicts, plan).or_else(|| lifecycle_hooks(views, verdicts, plan));
    }
}

fn lifecycle_hooks(views: &[View], verdicts: &[(&View, KeyVerdicts)], plan: &mut Plan) -> Option<HookPlan> {
    let view = views.first().filter(|view| view.intent.serves_hooks(view.rules) && !view.inventory.scaling.is_late)?;
    let (mut hooks, mut lacks_an_event) = (HookPlan::default(), false);
    for (id, waiting) in &view.inventory.scaling.waiting {
        let minion = Minion::of(id, views, verdicts);
        if !view.intent.is_about(id, minion.names()) {
            continue;
        }
        let of_hook = |hook: &Hook, wait: &Wait, finding: &Finding| HookDecision {
            auto_scaling_group: Some(waiting.group.clone()),
            hook: Some(hook.name.clone()),
            ..minion.decision(wait, finding)
        };
        let Some(wait) = wait::current(views, id, waiting, &minion) else {
            lacks_an_event |= !waiting.hooks.is_empty();
            hooks.decisions.extend(waiting.hooks.iter().map(|hook| {
                let wait = Wait::new(id, &waiting.scope, waiting.state, hook.transition);
                of_hook(hook, &wait, &without_event(id, waiting, hook))
            }));
            continue;
        };
        let listed = Vec::from_iter(waiting.hooks.iter().filter(|hook| hook.transition == wait.transition));
        if listed.is_empty() {
            mark_continued(&wait, &minion, plan);
            continue;
        }
        let finding = judge::judge(view, waiting, &wait, &minion, plan);
        hooks.under_way.extend((finding.stage == Stage::UnderWay).then(|| id.clone()));
        // Once its key is in, only this invocation knows that it was launched into the warm pool.
        let joins_the_pool = waiting.state == WaitState::WarmedPending && !minion.coming.is_empty();
        hooks.due.extend((finding.stage == Stage::Over || joins_the_pool).then(|| id.clone()));
        hooks.decisions.extend(listed.into_iter().map(|hook| of_hook(hook, &wait, &finding)));
    }
    hooks.launched.extend(view.inventory.scaling.launched().cloned());
    if lacks_an_event && can_hand_over(view, &hooks) {
        hooks.under_way.clear();
    }
    if view.intent.names().is_empty() {
        views.iter().for_each(|view| close_old_records(view, plan));
    }
    Some(hooks)
}

fn without_event(id: &InstanceId, waiting: &Waiting, hook: &Hook) -> Finding {
    let detail = format!(
        "it is in {}, and only its event says which way it is going; if that is lost, run the {} states with salt \
         where they are due, and complete the hook",
        waiting.state,
        hook.transition.states(),
    );
    let (group, hook, region) = (shell_word(&waiting.group), shell_word(&hook.name), &waiting.scope.region);
    let fix = format!(
        "aws autoscaling complete-lifecycle-action --region {region} --auto-scaling-group-name={group} \
         --lifecycle-hook-name={hook} --instance-id {id} --lifecycle-action-result CONTINUE"
    );
    Finding { fix: Some(fix), ..Finding::waiting(detail, false) }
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
            plan.order(master, Order { id: id.clone(), action: JobAction::MarkContinued, wait: Some(wait.clone()) });
        }
    }
}

/// Once its wait is over, a record must not count for the instance's next one.
fn close_old_records(view: &View, plan: &mut Plan) {
    let jobs = view.master.jobs;
    let over = jobs.records.iter().filter(|(_, job)| wait::is_over(view, job)).map(|(id, _)| id);
    for id in over.chain(&jobs.unreadable) {
        plan.order(view, Order { id: id.clone(), action: JobAction::Close, wait: None });
    }
}
