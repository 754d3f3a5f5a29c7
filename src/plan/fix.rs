//! Which decisions want a person, and the command that the person should run next.

use std::collections::HashMap;

use jiff::SignedDuration;

use super::{MasterPlan, MissingReads, Shows, Urgency, View, eligible, group, proof::Proof};
use crate::model::{
    ANY_FINGERPRINT, Decision, EXPIRES_TAG, FINGERPRINT_TAG, Hold, Ignore, KeyState, MinionId, Verdict,
};

/// Until this age, a key that only waits for EC2 or for a proof is on its way in. A busy fleet always has some.
const TIME_TO_BOOT: SignedDuration = SignedDuration::from_mins(5);

pub fn advise(view: &View, plan: &mut MasterPlan) {
    let claims = plan.steps.iter().map(|step| &step.decision).filter(|one| one.key_state.is_some());
    let mut keys_of = HashMap::<_, usize>::new();
    if claims.clone().any(|one| is_disputed(one.verdict)) {
        claims.filter_map(|one| one.instance_id.clone()).for_each(|id| *keys_of.entry(id).or_default() += 1);
    }
    for decision in plan.steps.iter_mut().map(|step| &mut step.decision) {
        let has_several_ids =
            decision.instance_id.as_ref().and_then(|id| keys_of.get(id)).is_some_and(|keys| *keys > 1);
        decision.fix = command(view, decision, has_several_ids).or(decision.fix.take());
        decision.is_stuck = is_stuck(view, decision);
    }
}

fn is_disputed(verdict: Verdict) -> bool {
    verdict.is(Hold::Conflict) || verdict.is(Hold::WrongProof)
}

fn command(view: &View, decision: &Decision, has_several_ids: bool) -> Option<String> {
    let is_pending = decision.key_state == Some(KeyState::Pending);
    // Only a safe id goes into a command: a shell and salt-key would both expand any other.
    let id = decision.safe_id();
    let reason = match decision.verdict {
        // Its refusal says what to do, and would otherwise be told to run itself again.
        _ if view.intent.replaces().is_some() => return None,
        Verdict::Hold(reason) => reason,
        Verdict::Ignore(Ignore::Unmanaged) if is_pending => {
            return explain(view, decision)
                .or_else(|| Some(format!("add a template that fits it, or run: {}", reject(&id?))));
        }
        Verdict::Ignore(Ignore::Unmanaged) if decision.is_uncovered() => {
            return explain(view, decision).or_else(|| Some("add a template that fits it to its group's ids".into()));
        }
        _ => return None,
    };
    match reason {
        Hold::TooOld | Hold::NoProof => admit(&id?, decision),
        Hold::Orphan | Hold::PruneLimit => Some(saltgate("prune", &id?, "")),
        Hold::BadKey | Hold::NoInstance | Hold::NotRunning if is_pending => Some(delete(&id?)),
        Hold::NoKey if decision.key_state == Some(KeyState::Denied) => Some(delete(&id?)),
        // A tag that cannot be read is also a wrong proof, but says nothing against the key.
        Hold::WrongProof if !has_readable_proof(view, decision) => {
            Some(format!("correct or remove the instance's tag {FINGERPRINT_TAG}"))
        }
        Hold::Conflict | Hold::WrongProof if decision.key_state.is_some() => replace(view, &id?, decision, has_several_ids),
        Hold::Ambiguous if view.intent.shows == Shows::Checks && decision.key_state.is_some() => Some(match is_pending {
            true => format!("give each instance a name and a key of its own, and then run: {}", delete(&id?)),
            false => format!(
                "add a template that fits it or, if several instances have its name, stop the others and run: {}",
                replace_command(&id?, Some("INSTANCE_ID"))
            ),
        }),
        Hold::Policy if view.intent.shows == Shows::Checks && is_pending => {
            Some(format!("let the instance in with the policy or the groups, or ban it with: {}", reject(&id?)))
        }
        Hold::Expired if is_pending => Some(format!("move or remove the tag {EXPIRES_TAG}, or run: {}", reject(&id?))),
        Hold::SharedKey => Some(
            "the key was probably left in the image: remove minion.pem and minion.pub from it, and replace the instance"
                .into(),
        ),
        Hold::RoleLimit => Some("saltgate sweep --allow-role-loss".into()),
        Hold::Unknown => Some("saltgate doctor".into()),
        Hold::Expired | Hold::Deferred | Hold::UnsafeId | Hold::WrongFingerprint | Hold::WrongInstance => None,
        Hold::NoKey if decision.instance_id.is_none() => None,
        Hold::NoKey if view.intent.shows == Shows::Checks => {
            Some("start salt-minion on the instance, and check that it reaches the master's ports 4505 and 4506".into())
        }
        _ => explain(view, decision),
    }
}

/// It settles a dispute either way. The operator fills in what the instance says, since any key here may be a stranger's.
fn replace(view: &View, id: &MinionId, decision: &Decision, has_several_ids: bool) -> Option<String> {
    let instance = view.instance_of(decision)?;
    let is_name = view.rules.templates.carried(id).is_empty();
    // Which instance has a pending key is clear. An accepted key's rival may be another's with the same name.
    let owner = (is_name && decision.key_state == Some(KeyState::Pending)).then(|| instance.id.as_str());
    Some(replace_command(if has_several_ids { "MINION_ID" } else { id }, owner))
}

pub fn replace_command(id: &str, instance: Option<&str>) -> String {
    let owner = instance.map(|id| format!(" --instance {id}")).unwrap_or_default();
    saltgate("admit", id, &format!("{owner} {ANY_FINGERPRINT} --replace"))
}

pub fn admit(id: &MinionId, decision: &Decision) -> Option<String> {
    // Only the operator knows whose a name is that AWS does not.
    let owner = if decision.instance_id.is_none() { " --instance INSTANCE_ID" } else { "" };
    Some(saltgate("admit", id, &format!(" --fingerprint {}{owner}", decision.fingerprint?)))
}

fn has_readable_proof(view: &View, decision: &Decision) -> bool {
    let is_readable =
        |(instance, id)| Proof::of(view, &id, instance, Urgency::Upkeep, &mut MissingReads::default()).is_ok();
    view.instance_of(decision).zip(decision.safe_id()).is_none_or(is_readable)
}

pub fn explain(view: &View, decision: &Decision) -> Option<String> {
    let name = decision.minion_id.as_deref().or(decision.instance_id.as_ref().map(|id| id.as_str()))?;
    let id = name.parse::<MinionId>().ok().filter(|_| view.intent.shows != Shows::Checks)?;
    Some(saltgate("explain", &id, ""))
}

/// Each of the `options` has a space before it. An id that looks like an option goes last, behind `--`.
pub fn saltgate(command: &str, id: &str, options: &str) -> String {
    match id.starts_with('-') {
        true => format!("saltgate {command}{options} -- {id}"),
        false => format!("saltgate {command} {id}{options}"),
    }
}

pub fn delete(id: &MinionId) -> String {
    format!("salt-key {}{id}", if id.starts_with('-') { "--delete=" } else { "-d " })
}

fn reject(id: &MinionId) -> String {
    format!("salt-key {}{id}", if id.starts_with('-') { "--reject=" } else { "-r " })
}

fn is_stuck(view: &View, decision: &Decision) -> bool {
    let (Verdict::Hold(reason), Some(KeyState::Pending)) = (decision.verdict, decision.key_state) else { return false };
    let Some(instance) = view.instance_of(decision) else {
        // The name fits several live instances.
        return reason == Hold::Ambiguous;
    };
    let is_booting = decision.verdict.may_pass() && instance.age(view.now) < TIME_TO_BOOT;
    // One that is in no group may just have been forgotten.
    let is_kept_out = !eligible::passes_policy(view, instance) || group::is_never(view, instance);
    !(instance.state.is_dead() || is_kept_out || is_booting)
}
