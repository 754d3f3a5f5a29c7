//! One instance, with every key that claims it.

use super::{Grant, Listing, MasterKeys, MasterPlan, Removal, View, Wants, When, Write};
use crate::model::{
    Accept, Decision, Evidence, Fingerprint, Hold, Instance, InstanceId, Key, KeyState, MinionId, Revoke, Verdict,
};

pub struct Case<'a> {
    pub instance: &'a Instance,
    /// On this master, accepted ones first.
    pub claims: Vec<Claim<'a>>,
    /// On the other masters.
    pub elsewhere: Vec<Claim<'a>>,
    /// A rejected key of this instance, which bans it under every spelling.
    pub ban: Option<&'a str>,
    /// An accepted key that is not to be changed on this instance's account, being protected, unsafe
    /// to name or perhaps another's. It still counts as the instance's one key.
    pub fixed: Option<&'a str>,
    /// Such a key on another master.
    pub fixed_elsewhere: Option<(&'a MasterKeys<'a>, &'a str)>,
}

#[derive(Clone)]
pub struct Claim<'a> {
    pub master: &'a MasterKeys<'a>,
    pub id: MinionId,
    pub key: &'a Key,
    pub ownership: Ownership,
}

/// What ties a key to an instance.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Ownership {
    /// The name carries the instance's id.
    Carried,
    /// The instance's receipt is for this key.
    Receipt,
    /// AWS does not know the name, and the instance's fingerprint tag names the key.
    Proof,
    /// AWS does not know the name, and an operator says whose it is.
    Operator,
    /// Only the name. That may admit a key, but never deletes one.
    Name,
    /// Only the name, while the key is on the receipt of another instance, which still exists.
    Borrowed(InstanceId),
}

/// Why a key goes no further.
pub type Stop = (Verdict, String);

pub fn stop<T>(verdict: impl Into<Verdict>, detail: impl Into<String>) -> Result<T, Stop> {
    Err((verdict.into(), detail.into()))
}

impl<'a> Case<'a> {
    pub fn new(instance: &'a Instance) -> Self {
        Self { instance, claims: Vec::new(), elsewhere: Vec::new(), ban: None, fixed: None, fixed_elsewhere: None }
    }

    pub fn accepted_claims(&self) -> impl Iterator<Item = &Claim<'a>> {
        self.claims.iter().take_while(|claim| claim.key.is(KeyState::Accepted))
    }

    pub fn accepted(&self) -> impl Iterator<Item = &str> {
        self.accepted_claims().map(|claim| claim.id.as_str()).chain(self.fixed)
    }

    /// On any master.
    pub fn has_accepted_key(&self) -> bool {
        self.accepted().next().is_some()
            || self.fixed_elsewhere.is_some()
            || self.elsewhere.iter().any(|claim| claim.key.is(KeyState::Accepted))
    }

    pub fn decision(&self, claim: &Claim, verdict: impl Into<Verdict>, detail: impl Into<String>) -> Decision {
        claim.decision(verdict, detail).on_instance(self.instance)
    }
}

/// Shows each master's cases what the others hold. Every master has one for each instance, in one order.
pub fn compare_masters<'a>(masters: &'a [MasterKeys<'a>], cases: &mut [Vec<Case<'a>>]) {
    for (here, there) in (0..masters.len()).flat_map(|here| (0..masters.len()).map(move |there| (here, there))) {
        let Ok([ours, theirs]) = cases.get_disjoint_mut([here, there]) else { continue };
        for (case, other) in ours.iter_mut().zip(theirs) {
            case.elsewhere.extend(other.claims.iter().cloned());
            case.fixed_elsewhere = case.fixed_elsewhere.or(other.fixed.map(|name| (&masters[there], name)));
        }
    }
}

impl Claim<'_> {
    /// Whether it is on the same master as `other`.
    pub fn is_beside(&self, other: &Claim) -> bool {
        self.master.name == other.master.name
    }

    /// Its id, with its master if that is not `other`'s.
    pub fn as_seen_from(&self, other: &Claim) -> String {
        if self.is_beside(other) { self.id.to_string() } else { format!("{} on {}", self.id, self.master.name) }
    }

    pub fn decision(&self, verdict: impl Into<Verdict>, detail: impl Into<String>) -> Decision {
        Decision::new(verdict, detail).on_key(self.id.as_str(), self.key)
    }

    /// The key's fingerprint. Without it the plan asks for it, and the key is held.
    pub fn fingerprint(&self, wants: &mut Wants) -> Result<Fingerprint, Stop> {
        if let Some(fingerprint) = self.key.fingerprint() {
            return Ok(fingerprint);
        }
        self.sound()?;
        if self.master.listing != Listing::CouldNotAsk {
            wants.print(self.master.name, self.id.clone());
        }
        stop(Hold::Unknown, "the key could not be read, or changed while it was")
    }

    pub fn sound(&self) -> Result<(), Stop> {
        self.key.flaw().map_or(Ok(()), |flaw| stop(Hold::BadKey, format!("{flaw}; delete it with salt-key -d")))
    }

    /// Plans the receipt by which an operator vouches for this key, which is accepted already.
    pub fn bind(&self, view: &View, case: &Case, key: Fingerprint, detail: &str, plan: &mut MasterPlan) {
        let receipt =
            view.rules.new_receipt((case.instance.id.clone(), self.id.clone(), key), Evidence::Operator, view.now);
        let grant = Grant { scope: case.instance.scope.clone(), receipt, facts: None, write_receipt: When::Before };
        plan.write(case.decision(self, Accept::Operator, detail), Write::Bind(grant));
    }

    /// Plans to delete every entry under the name.
    pub fn delete(&self, decision: Decision, plan: &mut MasterPlan) {
        // Any key that carries a dead instance's id may go. A bare name may be another's by now,
        // and a squatter may have made way for the real minion.
        let must_be_the_same = self.ownership != Ownership::Carried || decision.verdict.is(Revoke::Squatter);
        let fingerprint = self.key.fingerprint().filter(|_| must_be_the_same);
        if let Some(state) = self.key.state() {
            plan.write(decision, Write::Delete(Removal { id: self.id.clone(), state, fingerprint }));
        }
    }
}
