//! Telling one wait of an instance from its next. Auto Scaling shows neither a token nor a time.

use jiff::SignedDuration;

use crate::{
    model::{HookEvent, InstanceId, Job, MinionId, Transition, Wait, WaitState, Waiting},
    plan::{Listing, View},
};

/// More than the events of one wait are apart, and more than Auto Scaling's answers lag.
const APART: SignedDuration = SignedDuration::from_secs(60);

/// The wait that the instance is in. `None` if nothing says which way it is going.
pub fn current(views: &[View], id: &InstanceId, waiting: &Waiting) -> Option<Wait> {
    let view = views.first()?;
    let event = event_for(view, id, waiting.state);
    let transition = waiting.state.transition().or_else(|| {
        let asked = views.iter().filter(|view| view.master.listing == Listing::Current);
        let records = asked.flat_map(|view| view.master.jobs.records.values()).map(|job| &job.wait);
        let recorded = records.filter(|wait| wait.instance_id == *id && wait.state == waiting.state);
        // An instance is launched into the pool only once, so a sign of its return is the later one.
        recorded.map(|wait| wait.transition).chain(event.map(|event| event.hook.transition)).max()
    })?;
    Some(Wait {
        instance_id: id.clone(),
        account: waiting.scope.account.clone(),
        region: waiting.scope.region.clone(),
        state: waiting.state,
        transition,
        token: event.filter(|event| event.hook.transition == transition).and_then(token),
    })
}

/// The master's record of this wait.
pub fn record<'a>(view: &View<'a>, id: &MinionId, wait: &Wait) -> Option<&'a Job> {
    view.master.jobs.records.get(id).filter(|job| is_for(view, job, wait))
}

/// Whether the record is for this wait, and not for an earlier one that nobody saw end.
fn is_for(view: &View, job: &Job, wait: &Wait) -> bool {
    let Wait { instance_id, state, transition, .. } = &job.wait;
    let opened = view.now - job.age;
    let has_restarted = view.inventory.instances.get(instance_id).is_some_and(|instance| instance.started > opened);
    let is_later = |event: &HookEvent| {
        let same_hook = |old: &&String| old.split(' ').next() == Some(&event.hook.name);
        match job.wait.token.as_ref().filter(same_hook).zip(token(event)) {
            Some((old, new)) => *old != new && event.time.is_some_and(|time| time > opened),
            None => event.time.is_some_and(|time| time > opened + APART),
        }
    };
    (instance_id, state, transition) == (&wait.instance_id, &wait.state, &wait.transition)
        && !has_restarted
        && !event_for(view, instance_id, *state)
            .is_some_and(|event| event.hook.transition == *transition && is_later(event))
}

/// Whether Auto Scaling shows that the record's wait has ended.
pub fn is_over(view: &View, job: &Job) -> bool {
    let (scaling, Wait { instance_id, state, transition, .. }) = (&view.inventory.scaling, &job.wait);
    match (scaling.waiting.get(instance_id), scaling.not_waiting.get(instance_id)) {
        (Some(waiting), _) => waiting.state != *state,
        (_, Some(now)) => job.age > APART || !is_before(*transition, now.as_deref()),
        (None, None) => false,
    }
}

/// A state that an answer may show if it lags, and that never comes straight after the wait.
fn is_before(transition: Transition, state: Option<&str>) -> bool {
    transition.may_follow(state)
        && !state.is_some_and(|state| state.starts_with("Warmed:") && !state.ends_with("Pending"))
}

/// The invocation's own event, if it can be about a wait in this state.
fn event_for<'a>(view: &View<'a>, id: &InstanceId, state: WaitState) -> Option<&'a HookEvent> {
    let event = view.intent.event()?;
    let fits = |action: &&HookEvent| {
        state.allows(action.hook.transition) && !(state == WaitState::WarmedPending && action.avoids_warm_pool)
    };
    event.lifecycle.as_ref().filter(|_| event.instance == *id).filter(fits)
}

fn token(event: &HookEvent) -> Option<String> {
    Some(format!("{} {}", event.hook.name, event.token.as_ref()?))
}
