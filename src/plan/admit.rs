//! The keys of a live instance that are not accepted yet. The first check that applies decides.

use jiff::Timestamp;

use super::{
    Grant, Occasion, Plan, Snapshot, Write,
    case::{Case, Claim, Stop, stop},
    evidence,
};
use crate::model::*;

pub fn pending(world: &Snapshot, case: &Case, plan: &mut Plan) {
    let mut admitted = case.accepted().is_some();
    for claim in case.claims.iter().filter(|claim| !claim.key.is(KeyState::Accepted)) {
        match judge(world, case, claim, plan) {
            Ok((reason, detail, grant)) => {
                admitted = true;
                plan.write(case.decision(claim, reason, detail), Write::Accept(grant));
            }
            Err((verdict, detail)) => plan.note(case.decision(claim, verdict, detail)),
        }
    }
    if let (false, Some(until)) = (admitted, expected_until(world, case)) {
        plan.awaited.insert(case.instance.id.clone(), until);
    }
}

fn judge(world: &Snapshot, case: &Case, claim: &Claim, plan: &mut Plan) -> Result<(Accept, String, Grant), Stop> {
    // Asked for at once, so that one print serves every check below, and the report.
    let fingerprint = claim.fingerprint(plan);
    fits(world, case, claim)?;
    not_banned(case)?;
    running(case.instance)?;
    policy(world, case.instance)?;
    if let Some(accepted) = case.accepted() {
        return stop(Hold::Conflict, format!("the instance already has an accepted key, {}", accepted.id));
    }
    if claim.key.is(KeyState::Denied) {
        return stop(Hold::NoKey, "only a denied key has this id; restart the minion so that it asks again");
    }
    evidence::weigh(world, case, claim, fingerprint?, plan)
}

fn fits(world: &Snapshot, case: &Case, claim: &Claim) -> Result<(), Stop> {
    if world.rules.templates.fit(&claim.id, case.instance) {
        return Ok(());
    }
    let names: Vec<_> = world.rules.templates.names(case.instance).map(|name| quoted(&name)).collect();
    match &names[..] {
        [] => stop(Hold::NoInstance, "the instance that it names lacks a tag or an address that the template needs"),
        names => stop(Hold::NoInstance, format!("the instance that it names would be called {}", names.join(" or "))),
    }
}

fn not_banned(case: &Case) -> Result<(), Stop> {
    match &case.ban {
        Some(id) => stop(Ignore::Rejected, format!("the instance is banned by its rejected key {id}")),
        None => Ok(()),
    }
}

pub fn running(instance: &Instance) -> Result<(), Stop> {
    match instance.state {
        State::Running => Ok(()),
        state => stop(Hold::NotRunning, format!("the instance is {state}")),
    }
}

pub fn policy(world: &Snapshot, instance: &Instance) -> Result<(), Stop> {
    world.rules.policy.check(instance).or_else(|broken| stop(Hold::Policy, broken))
}

/// Until when a key from this instance is worth waiting for.
fn expected_until(world: &Snapshot, case: &Case) -> Option<Timestamp> {
    let started = match (case.instance.state, world.occasion) {
        (State::Pending | State::Running, _) => case.instance.started,
        // EC2 can lag behind the event of a restart, too.
        (_, Occasion::Event { instance, state: State::Running, time, .. }) if *instance == case.instance.id => *time,
        _ => return None,
    };
    let until = started + world.rules.key_wait;
    (world.now < until && case.ban.is_none() && policy(world, case.instance).is_ok()).then_some(until)
}
