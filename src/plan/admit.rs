//! The keys of a live instance that are not accepted yet. The first check that fails decides.

use jiff::Timestamp;

use super::{
    Grant, MasterPlan, StateChange, View, When, Write,
    case::{Case, Claim, Ownership, Stop, stop},
    evidence::{self, Contenders},
    facts, group, revoke,
    shared::SharedKeys,
};
use crate::model::{Accept, Evidence, Fingerprint, Hold, Ignore, Instance, KeyState, Receipt, State, Verdict, quoted};

pub fn pending(view: &View, case: &Case, shared: &SharedKeys, plan: &mut MasterPlan) {
    let mut admitted = case.accepted().next().is_some();
    let contenders = Contenders::default();
    for claim in case.claims.iter().filter(|claim| !claim.key.is(KeyState::Accepted)) {
        match judge(view, case, claim, &contenders, shared, plan) {
            Ok((reason, detail, fingerprint)) => {
                admitted = true;
                plan.write(
                    case.decision(claim, reason, detail),
                    Write::Accept(grant(view, case, claim, fingerprint, reason)),
                );
            }
            Err((verdict @ Verdict::Revoke(_), detail)) => claim.delete(case.decision(claim, verdict, detail), plan),
            Err((verdict, detail)) => plan.note(case.decision(claim, verdict, detail)),
        }
    }
    if !admitted {
        expect(view, case, plan);
    }
}

pub fn expect(view: &View, case: &Case, plan: &mut MasterPlan) {
    plan.expected.extend(expected_until(view, case).map(|until| (case.instance.id.clone(), until)));
}

fn judge<'a>(
    view: &View,
    case: &'a Case,
    claim: &Claim,
    contenders: &Contenders<'a>,
    shared: &SharedKeys,
    plan: &mut MasterPlan,
) -> Result<(Accept, String, Fingerprint), Stop> {
    // Asked for at once, so that one print serves every check below, and the report.
    let fingerprint = claim.fingerprint(&mut plan.wants);
    let name = claim.id.as_str();
    let passed: Result<(), Stop> = [
        plan.check(name, "expiry", revoke::unexpired(view, case.instance)),
        group::check(view, case.instance, Some(name), plan),
        plan.check(name, "template", fits(view, case, claim)),
        plan.check(name, "ban", not_banned(case)),
        plan.check(name, "running", running(case.instance)),
        plan.check(name, "policy", policy(view, case.instance)),
        plan.check(name, "vacancy", vacant(case, claim)),
    ]
    .into_iter()
    .collect();
    // Evidence can cost calls, so after a failure it is weighed only to be shown.
    if !view.intent.explains(name, case.instance) {
        passed.clone()?;
    }
    let weighed = fingerprint.clone().and_then(|fingerprint| {
        let (reason, detail) = evidence::weigh(view, case, claim, fingerprint, contenders, &mut plan.wants)?;
        if reason == Accept::Console {
            shared.check(view, case.instance, fingerprint, &mut plan.wants)?;
        }
        Ok((reason, detail))
    });
    let _ = plan.check(name, "evidence", weighed.clone().map(|(_, detail)| detail));
    let (reason, detail) = passed.and(weighed)?;
    Ok((reason, detail, fingerprint?))
}

fn grant(view: &View, Case { instance, .. }: &Case, claim: &Claim, fingerprint: Fingerprint, reason: Accept) -> Grant {
    let evidence = match reason {
        Accept::Console => Evidence::Console,
        Accept::Tag => Evidence::Tag,
        Accept::Inventory => Evidence::Inventory,
        Accept::Preseed => Evidence::Preseed,
        Accept::Operator => Evidence::Operator,
        Accept::Receipt => Evidence::Adopted,
    };
    let receipt = view.rules.new_receipt((instance.id.clone(), claim.id.clone(), fingerprint), evidence, view.now);
    let is_recorded = |old: &Receipt| {
        let is_as_good = view.rules.receipt_key.as_ref().is_none_or(|key| old.is_signed_with(key));
        old.evidence == evidence && evidence != Evidence::Operator && is_as_good
    };
    let write_receipt = match view.rules.trusted_receipt(&claim.id, instance) {
        _ if !view.rules.receipts || reason == Accept::Receipt => When::Never,
        _ if instance.receipt().is_some_and(|old| old.is_for(&claim.id, fingerprint) && is_recorded(&old)) => {
            When::Never
        }
        // If this invocation died after the accept, the old receipt would go on speaking for the old key.
        Some(old) if !old.is_for(&claim.id, fingerprint) => When::Before,
        // The id says whose it is, so a burst need not wait for EC2.
        _ if claim.ownership == Ownership::Carried => When::After,
        // Without a receipt, nothing could ever revoke it.
        _ => When::Before,
    };
    // A receipt shows that the key is the instance's, but may be from a group that wanted no proof.
    let is_earned = reason != Accept::Receipt || facts::needs_no_new_proof(view, &claim.id, fingerprint, instance);
    Grant {
        scope: instance.scope.clone(),
        receipt,
        facts: facts::of_newcomer(view, instance, is_earned),
        write_receipt,
    }
}

fn fits(view: &View, case: &Case, claim: &Claim) -> Result<String, Stop> {
    let templates = view.rules.ids_of(case.instance);
    if let Some(template) = templates.0.iter().find(|template| template.fits(&claim.id, case.instance)) {
        return Ok(format!("the id is {template}, filled in from the instance"));
    }
    let names: Vec<_> = templates.names(case.instance).map(|name| quoted(&name)).collect();
    match &names[..] {
        [] if templates.0.is_empty() => stop(Hold::Policy, "the instance may not join under any id"),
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

pub fn policy(view: &View, instance: &Instance) -> Result<String, Stop> {
    match view.rules.policy.check(instance).and_then(|()| instance.expiry()) {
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

pub fn passes_policy(view: &View, instance: &Instance) -> bool {
    instance.expired(view.now).is_none() && policy(view, instance).is_ok()
}

pub fn is_welcome(view: &View, instance: &Instance) -> bool {
    passes_policy(view, instance) && group::admits(view, instance)
}

pub fn is_admissible(view: &View, instance: &Instance) -> bool {
    instance.state == State::Running && is_welcome(view, instance)
}

/// Until when a key from this instance is worth waiting for.
fn expected_until(view: &View, case: &Case) -> Option<Timestamp> {
    let started = match (case.instance.state, view.intent.event()) {
        (State::Pending | State::Running, _) => case.instance.started,
        // EC2 can lag behind the event of a restart, too.
        (_, Some(StateChange { instance, state: State::Running, time, .. })) if *instance == case.instance.id => *time,
        _ => return None,
    };
    let until = started + view.rules.key_wait;
    (view.now < until && case.ban.is_none() && is_welcome(view, case.instance)).then_some(until)
}
