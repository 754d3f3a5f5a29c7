//! One instance, with every key that belongs to it.

use super::{Listing, MasterKeys, MissingReads, Stop, stop};
use crate::model::{Decision, Fingerprint, Hold, Instance, InstanceId, Key, KeyState, MinionId, Verdict};

pub struct InstanceKeys<'a> {
    pub instance: &'a Instance,
    /// On this master, accepted ones first.
    pub here: Vec<OwnedKey<'a>>,
    /// On the other masters.
    pub elsewhere: Vec<OwnedKey<'a>>,
    /// A pending key that may be its own, and is held since it may be another's or cannot be named safely.
    pub may_own: Option<&'a str>,
    /// A rejected key of this instance, which bans it under every spelling.
    pub ban: Option<&'a str>,
    /// An accepted key that is not to be changed on this instance's account, being protected, unsafe
    /// to name or perhaps another's. It still counts as the instance's one key.
    pub untouchable: Option<&'a str>,
    /// Such a key on another master.
    pub untouchable_elsewhere: Option<(&'a MasterKeys<'a>, &'a str)>,
}

#[derive(Clone)]
pub struct OwnedKey<'a> {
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

impl<'a> InstanceKeys<'a> {
    pub fn new(instance: &'a Instance) -> Self {
        Self {
            instance,
            here: Vec::new(),
            elsewhere: Vec::new(),
            may_own: None,
            ban: None,
            untouchable: None,
            untouchable_elsewhere: None,
        }
    }

    pub fn accepted_here(&self) -> impl Iterator<Item = &OwnedKey<'a>> {
        self.here.iter().take_while(|owned| owned.key.is(KeyState::Accepted))
    }

    pub fn accepted_elsewhere(&self) -> impl Iterator<Item = &OwnedKey<'a>> {
        self.elsewhere.iter().filter(|owned| owned.key.is(KeyState::Accepted))
    }

    pub fn accepted(&self) -> impl Iterator<Item = &str> {
        self.accepted_here().map(|owned| owned.id.as_str()).chain(self.untouchable)
    }

    /// On any master.
    pub fn has_accepted_key(&self) -> bool {
        self.accepted().next().is_some()
            || self.untouchable_elsewhere.is_some()
            || self.accepted_elsewhere().next().is_some()
    }

    pub fn decision(&self, owned: &OwnedKey, verdict: impl Into<Verdict>, detail: impl Into<String>) -> Decision {
        owned.decision(verdict, detail).on_instance(self.instance)
    }
}

/// Shows each master what the others hold for the same instance. Every master lists the same instances, in one order.
pub fn compare_masters<'a>(masters: &'a [MasterKeys<'a>], mut all: Vec<&mut [InstanceKeys<'a>]>) {
    for (here, there) in (0..masters.len()).flat_map(|here| (0..masters.len()).map(move |there| (here, there))) {
        let Ok([ours, theirs]) = all.get_disjoint_mut([here, there]) else { continue };
        for (keys, other) in ours.iter_mut().zip(theirs.iter()) {
            keys.elsewhere.extend(other.here.iter().cloned());
            keys.untouchable_elsewhere =
                keys.untouchable_elsewhere.or(other.untouchable.map(|name| (&masters[there], name)));
        }
    }
}

impl OwnedKey<'_> {
    /// Whether it is on the same master as `other`.
    pub fn is_beside(&self, other: &OwnedKey) -> bool {
        self.master.name == other.master.name
    }

    /// Its id, with its master if that is not `other`'s.
    pub fn as_seen_from(&self, other: &OwnedKey) -> String {
        if self.is_beside(other) { self.id.to_string() } else { format!("{} on {}", self.id, self.master.name) }
    }

    pub fn decision(&self, verdict: impl Into<Verdict>, detail: impl Into<String>) -> Decision {
        Decision::new(verdict, detail).on_key(self.id.as_str(), self.key)
    }

    /// The key's fingerprint. Without it the plan asks for it, and the key is held.
    pub fn fingerprint(&self, missing: &mut MissingReads) -> Result<Fingerprint, Stop> {
        if let Some(fingerprint) = self.key.fingerprint() {
            return Ok(fingerprint);
        }
        self.sound()?;
        if self.master.listing != Listing::CouldNotAsk {
            missing.key(self.master.name, self.id.clone());
        }
        stop(Hold::Unknown, "the key could not be read, or changed while it was")
    }

    pub fn sound(&self) -> Result<(), Stop> {
        self.key.flaw().map_or(Ok(()), |flaw| stop(Hold::BadKey, format!("{flaw}; delete it with salt-key -d")))
    }
}
