//! Which decisions want a person, and the command that the person should run next.

use jiff::SignedDuration;

use super::{MasterPlan, MissingReads, Shows, Urgency, View, eligible, group, proof::Proof};
use crate::model::{Decision, Hold, Ignore, KeyState, MinionId, Verdict};

/// Until this age, a key that only waits for EC2 or for a proof is on its way in. A busy fleet always has some.
const TIME_TO_BOOT: SignedDuration = SignedDuration::from_mins(5);

pub fn advise(view: &View, plan: &mut MasterPlan) {
    for decision in plan.steps.iter_mut().map(|step| &mut step.decision) {
        decision.fix = command(view, decision).or(decision.fix.take());
        decision.is_stuck = is_stuck(view, decision);
    }
}

fn command(view: &View, decision: &Decision) -> Option<String> {
    let is_pending = decision.key_state == Some(KeyState::Pending);
    let reason = match decision.verdict {
        Verdict::Hold(reason) => reason,
        Verdict::Ignore(Ignore::Unmanaged) if is_pending || decision.is_uncovered() => return explain(view, decision),
        _ => return None,
    };
    // Only a safe id goes into a command: a shell and salt-key would both expand any other.
    let id = decision.minion_id.as_deref().and_then(|name| name.parse::<MinionId>().ok());
    match reason {
        Hold::TooOld | Hold::NoProof => admit(&id?, decision),
        Hold::Orphan | Hold::PruneLimit => Some(saltgate("prune", &id?)),
        Hold::Conflict | Hold::BadKey | Hold::NoInstance if is_pending => Some(delete(&id?)),
        // A tag that cannot be read is also a wrong proof, but says nothing against an accepted key.
        Hold::WrongProof if is_pending || decision.fingerprint.is_some() && has_readable_proof(view, decision) => {
            Some(delete(&id?))
        }
        Hold::SharedKey => Some(
            "the key was probably left in the image: remove minion.pem and minion.pub from it, and replace the instance"
                .into(),
        ),
        Hold::RoleLimit => Some("saltgate sweep --allow-role-loss".into()),
        Hold::Unknown => Some("saltgate doctor".into()),
        Hold::Expired | Hold::Deferred | Hold::UnsafeId | Hold::WrongFingerprint | Hold::WrongInstance => None,
        Hold::NoKey if decision.instance_id.is_none() => None,
        _ => explain(view, decision),
    }
}

pub fn admit(id: &MinionId, decision: &Decision) -> Option<String> {
    let fingerprint = decision.fingerprint?;
    // Only the operator knows whose a name is that AWS does not.
    let owner = if decision.instance_id.is_none() { " --instance INSTANCE_ID" } else { "" };
    Some(match id.starts_with('-') {
        true => format!("saltgate admit --fingerprint {fingerprint}{owner} -- {id}"),
        false => format!("saltgate admit {id} --fingerprint {fingerprint}{owner}"),
    })
}

fn has_readable_proof(view: &View, decision: &Decision) -> bool {
    let instance = view.instance_of(decision);
    let id = decision.minion_id.as_deref().and_then(|name| name.parse().ok());
    let is_readable =
        |(instance, id)| Proof::of(view, &id, instance, Urgency::Upkeep, &mut MissingReads::default()).is_ok();
    instance.zip(id).is_some_and(is_readable)
}

pub fn explain(view: &View, decision: &Decision) -> Option<String> {
    let name = decision.minion_id.as_deref().or(decision.instance_id.as_ref().map(|id| id.as_str()))?;
    let id = name.parse().ok().filter(|_| view.intent.shows != Shows::Checks)?;
    Some(saltgate("explain", &id))
}

fn saltgate(command: &str, id: &MinionId) -> String {
    format!("saltgate {command} {}{id}", if id.starts_with('-') { "-- " } else { "" })
}

fn delete(id: &MinionId) -> String {
    format!("salt-key {}{id}", if id.starts_with('-') { "--delete=" } else { "-d " })
}

fn is_stuck(view: &View, decision: &Decision) -> bool {
    let (Verdict::Hold(reason), Some(KeyState::Pending)) = (decision.verdict, decision.key_state) else { return false };
    let Some(instance) = view.instance_of(decision) else {
        // The name fits several live instances.
        return reason == Hold::Ambiguous;
    };
    let may_pass = matches!(reason, Hold::NoProof | Hold::NotRunning | Hold::Unknown);
    let is_booting = may_pass && instance.age(view.now) < TIME_TO_BOOT;
    // One that is in no group may just have been forgotten.
    let is_kept_out = !eligible::passes_policy(view, instance) || group::is_never(view, instance);
    !(instance.state.is_dead() || is_kept_out || is_booting)
}
