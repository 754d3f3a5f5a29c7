//! The keys of a live instance that are not accepted yet. The first check that fails decides.

use jiff::Timestamp;

use super::{
    Grant, Occasion, Plan, Snapshot, When, Write,
    case::{Bond, Case, Claim, Stop, stop},
    evidence, revoke,
};
use crate::model::*;

pub fn pending(world: &Snapshot, case: &Case, plan: &mut Plan) {
    let mut admitted = case.accepted().next().is_some();
    for claim in case.claims.iter().filter(|claim| !claim.key.is(KeyState::Accepted)) {
        match judge(world, case, claim, plan) {
            Ok((reason, detail, fingerprint)) => {
                admitted = true;
                plan.write(case.decision(claim, reason, detail), Write::Accept(grant(world, case, claim, fingerprint)));
            }
            Err((verdict @ Verdict::Revoke(_), detail)) => claim.delete(case.decision(claim, verdict, detail), plan),
            Err((verdict, detail)) => plan.note(case.decision(claim, verdict, detail)),
        }
    }
    if !admitted {
        expect(world, case, plan);
    }
}

pub fn expect(world: &Snapshot, case: &Case, plan: &mut Plan) {
    plan.awaited.extend(expected_until(world, case).map(|until| (case.instance.id.clone(), until)));
}

fn judge(world: &Snapshot, case: &Case, claim: &Claim, plan: &mut Plan) -> Result<(Accept, String, Fingerprint), Stop> {
    // Asked for at once, so that one print serves every check below, and the report.
    let fingerprint = claim.fingerprint(plan);
    let name = claim.id.as_str();
    let passed: Result<(), Stop> = [
        plan.check(name, "expiry", revoke::unexpired(world, case.instance)),
        plan.check(name, "template", fits(world, case, claim)),
        plan.check(name, "ban", not_banned(case)),
        plan.check(name, "running", running(case.instance)),
        plan.check(name, "policy", policy(world, case.instance)),
        plan.check(name, "vacancy", vacant(case, claim)),
    ]
    .into_iter()
    .collect();
    // Evidence can cost calls, so after a failure it is weighed only to be shown.
    if !world.occasion.explains(name, case.instance) {
        passed.clone()?;
    }
    let weighed = fingerprint.clone().and_then(|fingerprint| evidence::weigh(world, case, claim, fingerprint, plan));
    let _ = plan.check(name, "evidence", weighed.clone().map(|(_, detail)| detail));
    let (reason, detail) = passed.and(weighed)?;
    Ok((reason, detail, fingerprint?))
}

fn grant(world: &Snapshot, case: &Case, claim: &Claim, fingerprint: Fingerprint) -> Grant {
    let receipt = Receipt { instance: case.instance.id.clone(), fingerprint, minion: claim.id.clone() };
    let write_receipt = match claim.bond {
        _ if !world.rules.receipts || case.instance.receipt().as_ref() == Some(&receipt) => When::Never,
        // The id says whose it is, so a burst need not wait for EC2.
        Bond::Carried => When::After,
        // Without a receipt, nothing could ever revoke it.
        _ => When::Before,
    };
    Grant { scope: case.instance.scope.clone(), receipt, write_receipt }
}

fn fits(world: &Snapshot, case: &Case, claim: &Claim) -> Result<String, Stop> {
    if let Some(template) = world.rules.templates.0.iter().find(|template| template.fits(&claim.id, case.instance)) {
        return Ok(format!("the id is {template}, filled in from the instance"));
    }
    let names: Vec<_> = world.rules.templates.names(case.instance).map(|name| quoted(&name)).collect();
    match &names[..] {
        [] => stop(Hold::NoInstance, "the instance that it names lacks a tag or an address that the template needs"),
        names => stop(Hold::NoInstance, format!("the instance that it names would be called {}", names.join(" or "))),
    }
}

fn not_banned(case: &Case) -> Result<String, Stop> {
    match &case.ban {
        Some(id) => stop(Ignore::Rejected, format!("the instance is banned by its rejected key {id}")),
        None => Ok("the instance has no rejected key".into()),
    }
}

pub fn running(instance: &Instance) -> Result<String, Stop> {
    let detail = format!("the instance is {}", instance.state);
    if instance.state == State::Running { Ok(detail) } else { stop(Hold::NotRunning, detail) }
}

pub fn policy(world: &Snapshot, instance: &Instance) -> Result<String, Stop> {
    match world.rules.policy.check(instance).and_then(|()| instance.expiry()) {
        Ok(_) => Ok("the instance passes the policy".into()),
        Err(broken) => stop(Hold::Policy, broken),
    }
}

fn vacant(case: &Case, claim: &Claim) -> Result<String, Stop> {
    if let Some(accepted) = case.accepted().next() {
        stop(Hold::Conflict, format!("the instance already has an accepted key, {accepted}"))
    } else if claim.key.is(KeyState::Denied) {
        stop(Hold::NoKey, "only a denied key has this id; restart the minion so that it asks again")
    } else {
        Ok("the instance has no accepted key".into())
    }
}

pub fn is_welcome(world: &Snapshot, instance: &Instance) -> bool {
    instance.expired(world.now).is_none() && policy(world, instance).is_ok()
}

pub fn is_admissible(world: &Snapshot, instance: &Instance) -> bool {
    instance.state == State::Running && is_welcome(world, instance)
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
    (world.now < until && case.ban.is_none() && is_welcome(world, case.instance)).then_some(until)
}
