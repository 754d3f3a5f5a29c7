//! Telling one wait of an instance from its next. Auto Scaling shows neither a token nor a time.

use jiff::SignedDuration;

use super::minion::Minion;
use crate::{
    model::{HookEvent, Instance, InstanceId, Job, MinionId, Transition, Wait, WaitState, Waiting},
    plan::{Listing, View},
};

/// More than the events of one wait are apart, and more than Auto Scaling's answers lag.
const APART: SignedDuration = SignedDuration::from_secs(60);

/// The wait that the instance is in. `None` if nothing says which way it is going.
pub fn current(views: &[View], id: &InstanceId, waiting: &Waiting, minion: &Minion) -> Option<Wait> {
    let view = views.first()?;
    let event = event_for(view, id, waiting.state);
    let transition = waiting.state.transition().or_else(|| {
        let asked = views.iter().filter(|view| view.master.listing == Listing::Current);
        let records = asked.flat_map(|view| view.master.jobs.records.values()).map(|job| &job.wait);
        let recorded = records.filter(|wait| wait.instance_id == *id && wait.state == waiting.state);
        // An instance is launched into the pool only once, so a sign of its return is the later one.
        let told = recorded.map(|wait| wait.transition).chain(event.map(|event| event.hook.transition)).max();
        // One that has never had a key has never been in service.
        let is_keyless =
            minion.keys.is_empty() && minion.unasked.is_empty() && (minion.has_none || !minion.coming.is_empty());
        let is_new =
            is_keyless && view.inventory.instances.get(id).is_some_and(|one| view.rules.receipt_of(one).is_none());
        told.or((is_new || waiting.has_just_joined).then_some(Transition::Launch))
    })?;
    let token = event.filter(|event| event.hook.transition == transition).and_then(token);
    Some(Wait { token, ..Wait::new(id, &waiting.scope, waiting.state, transition) })
}

/// The master's record of this wait. A termination takes over the drain that a Spot warning began.
pub fn record<'a>(view: &View<'a>, id: &MinionId, wait: &Wait) -> Option<&'a Job> {
    let takes_over = wait.transition == Transition::Terminate && is_interrupted(view, id, wait);
    view.master.jobs.records.get(id).filter(|job| takes_over || is_for(view, job, wait))
}

/// The master's record of a drain since the instance last started, whatever began it.
pub fn drain_of_this_start<'a>(view: &View<'a>, id: &MinionId, instance: &Instance) -> Option<&'a Job> {
    let job = view.master.jobs.records.get(id)?;
    let is_drain = job.wait.transition == Transition::Terminate && job.wait.instance_id == instance.id;
    (is_drain && !has_restarted(view, job)).then_some(job)
}

/// Whether the minion has had a Spot warning since its instance last started.
pub fn is_interrupted(view: &View, id: &MinionId, wait: &Wait) -> bool {
    let own = view.master.jobs.records.get(id).filter(|job| job.wait.instance_id == wait.instance_id);
    own.is_some_and(|job| job.wait.state == WaitState::Spot && !has_restarted(view, job))
}

fn has_restarted(view: &View, job: &Job) -> bool {
    let instance = view.inventory.instances.get(&job.wait.instance_id);
    instance.is_some_and(|instance| instance.renewed() > view.now - job.age)
}

/// Whether the record is for this wait, and not for an earlier one that nobody saw end.
fn is_for(view: &View, job: &Job, wait: &Wait) -> bool {
    let Wait { instance_id, state, transition, .. } = &job.wait;
    let opened = view.now - job.age;
    let is_later = |event: &HookEvent| {
        let same_hook = |old: &&String| old.split(' ').next() == Some(&event.hook.name);
        match job.wait.token.as_ref().filter(same_hook).zip(token(event)) {
            Some((old, new)) => *old != new && event.time.is_some_and(|time| time > opened),
            None => event.time.is_some_and(|time| time > opened + APART),
        }
    };
    (instance_id, state, transition) == (&wait.instance_id, &wait.state, &wait.transition)
        && !has_restarted(view, job)
        && !event_for(view, instance_id, *state)
            .is_some_and(|event| event.hook.transition == *transition && is_later(event))
}

/// Whether the record is of no more use, mostly because Auto Scaling shows that its wait has ended.
pub fn is_over(view: &View, job: &Job) -> bool {
    let (scaling, Wait { instance_id, state, transition, .. }) = (&view.inventory.scaling, &job.wait);
    // A Spot warning may yet come, or come again, and must find the drain that has run. The record goes with the key.
    let may_be_warned =
        view.rules.spot_drain && view.inventory.instances.get(instance_id).is_none_or(|one| one.is_spot);
    match (scaling.waiting.get(instance_id), scaling.not_waiting.get(instance_id)) {
        _ if *state == WaitState::Spot => has_restarted(view, job),
        (_, Some(now)) if may_be_warned && *state == WaitState::Terminating && now.as_deref().is_none_or(is_ending) => {
            false
        }
        (Some(waiting), _) => waiting.state != *state,
        (_, Some(now)) => job.age > APART || !is_before(*transition, now.as_deref()),
        (None, None) => false,
    }
}

fn is_ending(state: &str) -> bool {
    matches!(state, "Terminating:Proceed" | "Terminated")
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
    event.lifecycle().filter(|_| event.instance == *id).filter(fits)
}

fn token(event: &HookEvent) -> Option<String> {
    Some(format!("{} {}", event.hook.name, event.token.as_ref()?))
}
