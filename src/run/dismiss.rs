//! Answering the events that are not saltgate's, without a call to any master.

use std::time::Duration;

use jiff::SignedDuration;
use tokio::time::{sleep, timeout};

use super::report::ReportBuilder;
use crate::{
    model::{Decision, Fallible, HookEvent, Ignore, Rules, WaitState, Watched, quoted, some_of},
    observe::Observer,
    plan::StateChange,
    ports::Cloud,
};

/// How long Auto Scaling may take to show the wait that an event tells of, and how often it is asked meanwhile.
const HOOK_LAG: SignedDuration = SignedDuration::from_secs(10);
const ASK_AGAIN: Duration = Duration::from_secs(2);

pub fn unwatched(event: &StateChange, watched: &Watched) -> ReportBuilder {
    if let Some(failure) = &watched.unlisted {
        // It may be watched after all, so Lambda should try again.
        return ReportBuilder::failed(failure.clone());
    }
    let detail = format!("the event is from {}, and saltgate watches {}", event.scope, some_of(&watched.scopes));
    ReportBuilder::of(event.decision(Ignore::Unwatched, detail))
}

/// Answers a lifecycle event that needs no pass. After a scale-out most do not, and the master is spared them.
pub async fn not_waiting(
    rules: &Rules,
    event @ StateChange { instance, scope, time, .. }: &StateChange,
    HookEvent { hook, .. }: &HookEvent,
    observer: &Observer<'_, impl Cloud>,
) -> Fallible<Option<Decision>> {
    if !rules.answers(hook) {
        let listed = some_of(&rules.lifecycle_hooks);
        let detail = format!("the event is for the hook {}, and LifecycleHooks has {listed}", quoted(&hook.name));
        return Ok(Some(event.decision(Ignore::Unwatched, detail)));
    }
    loop {
        // The event holds a slot, which keys need. The passes serve those while they wait for Auto Scaling.
        let Ok(state) = timeout(ASK_AGAIN, observer.scaling.state_of(scope, instance)).await else { return Ok(None) };
        let state = state?;
        let waits_in = state.as_deref().and_then(|state| state.parse::<WaitState>().ok());
        if waits_in.is_some_and(|state| state.allows(hook.transition)) {
            return Ok(None);
        }
        let may_lag = hook.transition.may_follow(state.as_deref());
        if !may_lag || observer.clock.now() >= *time + HOOK_LAG {
            let shown = state.map_or("in no group".into(), |state| format!("as {}", quoted(&state)));
            let detail = format!("Auto Scaling shows it {shown}, so it does not wait on a {} hook", hook.transition);
            return Ok(Some(event.decision(Ignore::NotWaiting, detail)));
        }
        sleep(ASK_AGAIN).await;
    }
}
