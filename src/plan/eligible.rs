//! Whether an instance may be a minion, whatever its keys.

use super::{Stop, View, group, stop};
use crate::model::{EXPIRES_TAG, Hold, Instance, State};

pub fn running(instance: &Instance) -> Result<String, Stop> {
    let detail = format!("the instance is {}", instance.state);
    if instance.state == State::Running { Ok(detail) } else { stop(Hold::NotRunning, detail) }
}

pub fn unexpired(view: &View, instance: &Instance) -> Result<String, Stop> {
    match instance.expired(view.now) {
        Some(expiry) => stop(Hold::Expired, format!("the instance's {EXPIRES_TAG} passed at {expiry}")),
        None => Ok("the instance has not expired".into()),
    }
}

pub fn policy(view: &View, instance: &Instance) -> Result<String, Stop> {
    match view.rules.policy.check(instance).and_then(|()| instance.expiry()) {
        Ok(_) => Ok("the instance passes the policy".into()),
        Err(broken) => stop(Hold::Policy, broken),
    }
}

pub fn passes_policy(view: &View, instance: &Instance) -> bool {
    instance.expired(view.now).is_none() && policy(view, instance).is_ok()
}

/// Whether the policy and the groups let it join, once it runs, or else why not.
pub fn allowed(view: &View, instance: &Instance) -> Result<(), Stop> {
    unexpired(view, instance)?;
    policy(view, instance)?;
    group::admits(view, instance, None)
}

pub fn may_join(view: &View, instance: &Instance) -> bool {
    allowed(view, instance).is_ok()
}

pub fn may_join_now(view: &View, instance: &Instance) -> bool {
    instance.state == State::Running && may_join(view, instance)
}
