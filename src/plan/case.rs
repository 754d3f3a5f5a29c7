//! One instance, with every key that claims it.

use super::Plan;
use crate::model::*;

pub struct Case<'a> {
    pub instance: &'a Instance,
    pub claims: Vec<Claim<'a>>,
    /// A rejected key of this instance, which bans it under every spelling.
    pub ban: Option<MinionId>,
    /// Its protected keys. They are never changed, but an accepted one is the instance's one key.
    pub protected: Vec<Claim<'a>>,
}

pub struct Claim<'a> {
    pub id: MinionId,
    pub key: &'a Key,
}

/// Why a key goes no further.
pub type Stop = (Verdict, String);

pub fn stop<T>(verdict: impl Into<Verdict>, detail: impl Into<String>) -> Result<T, Stop> {
    Err((verdict.into(), detail.into()))
}

impl<'a> Case<'a> {
    pub fn new(instance: &'a Instance) -> Self {
        Self { instance, claims: Vec::new(), ban: None, protected: Vec::new() }
    }

    pub fn claims_in(&self, state: KeyState) -> impl Iterator<Item = &Claim<'a>> {
        self.claims.iter().filter(move |claim| claim.key.is(state))
    }

    pub fn accepted(&self) -> Option<&Claim<'a>> {
        self.claims.iter().chain(&self.protected).find(|claim| claim.key.is(KeyState::Accepted))
    }

    pub fn decision(&self, claim: &Claim, verdict: impl Into<Verdict>, detail: impl Into<String>) -> Decision {
        Decision::new(verdict, detail).on_key(claim.id.as_str(), claim.key).on_instance(self.instance)
    }
}

impl Claim<'_> {
    /// The key's fingerprint. Without it the plan asks for it, and the key is held.
    pub fn fingerprint(&self, plan: &mut Plan) -> Result<Fingerprint, Stop> {
        self.key.fingerprint().ok_or_else(|| {
            plan.unread.insert(self.id.clone());
            (Hold::Unknown.into(), "the key changed while it was being read".into())
        })
    }
}
