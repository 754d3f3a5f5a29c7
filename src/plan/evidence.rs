//! Whether a pending key is the instance's own.

use super::{
    Grant, Plan, Snapshot,
    case::{Case, Claim, Stop, stop},
};
use crate::model::*;

/// The instance's own word on which key is its key.
#[derive(Clone, Copy)]
pub struct Proof {
    pub fingerprint: Fingerprint,
    reason: Accept,
    source: &'static str,
}

impl Proof {
    pub fn of(world: &Snapshot, instance: &Instance) -> Result<Option<Self>, Stop> {
        match world.rules.admission {
            // The tag binds under `inventory` too, so a fleet can take it up one image at a time.
            Admission::Inventory => Self::tagged(instance),
        }
    }

    fn tagged(instance: &Instance) -> Result<Option<Self>, Stop> {
        let Some(value) = instance.tag(FINGERPRINT_TAG) else { return Ok(None) };
        match value.parse() {
            Ok(fingerprint) => Ok(Some(Self { fingerprint, reason: Accept::Tag, source: "saltgate:fingerprint tag" })),
            Err(expected) => {
                stop(Hold::WrongProof, format!("the tag {FINGERPRINT_TAG} is {}; expected {expected}", quoted(value)))
            }
        }
    }

    pub fn check(self, fingerprint: Fingerprint) -> Result<(), Stop> {
        if fingerprint == self.fingerprint {
            return Ok(());
        }
        stop(Hold::WrongProof, format!("the instance's {} names another key: {}", self.source, self.fingerprint))
    }
}

pub fn weigh(
    world: &Snapshot,
    case: &Case,
    claim: &Claim,
    fingerprint: Fingerprint,
    plan: &mut Plan,
) -> Result<(Accept, String, Grant), Stop> {
    let proof = Proof::of(world, case.instance)?;
    let vouched = proof.iter().map(|proof| proof.fingerprint).collect();
    let grant = Grant { id: claim.id.clone(), fingerprint, vouched };
    // A name that does not fit the instance is no competitor, or any stranger could block it.
    let others = (case.claims.iter())
        .filter(|other| other.id != claim.id && world.rules.templates.fit(&other.id, case.instance))
        .map(|other| Ok((other, other.fingerprint(plan)?)))
        .collect::<Result<Vec<_>, Stop>>()?;

    if let Some(proof) = proof {
        proof.check(fingerprint)?;
        return match others.iter().find(|other| other.0.key.is(KeyState::Pending) && other.1 == fingerprint) {
            Some((twin, _)) => stop(Hold::Conflict, format!("the same key is also pending as {}", twin.id)),
            None => Ok((proof.reason, format!("the key matches the instance's {}", proof.source), grant)),
        };
    }
    if let Some((other, _)) = others.iter().find(|other| other.0.key.is(KeyState::Pending) || other.1 != fingerprint) {
        return stop(Hold::Conflict, format!("{} claims the same instance, and nothing says which is real", other.id));
    }
    if let Some(rival) = claim.key.rival() {
        return stop(
            Hold::Conflict,
            format!("another key was denied under this id ({rival}), and nothing says which is real"),
        );
    }
    let summary = case.instance.summary(world.now);
    if case.instance.age(world.now) >= world.rules.window {
        return stop(Hold::TooOld, format!("{summary}, and AdmissionWindow is {:#}", world.rules.window));
    }
    Ok((Accept::Inventory, summary, grant))
}
