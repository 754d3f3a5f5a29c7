//! What one pass learned from AWS, and what it could not learn.

use std::collections::{BTreeMap, BTreeSet};

use super::{Console, Fingerprint, Instance, InstanceId, MinionId, PreseedParameter, Scaling, Scope, some_of};

#[derive(Clone, Copy, Debug)]
pub enum Lookup<'a> {
    Found(&'a Instance),
    /// Every watched scope answered, and none has it.
    Absent,
    /// A scope that might have it did not answer.
    Unknown,
    /// This pass is not about it.
    NotAsked,
}

#[derive(Debug, Default)]
pub struct Inventory {
    pub instances: BTreeMap<InstanceId, Instance>,
    /// Whether every scope was asked for all that it has.
    pub complete: bool,
    /// The name-only ids that every scope was asked about.
    pub named: BTreeSet<MinionId>,
    /// The keys that every scope was asked for the fingerprint tags of.
    pub proofs: BTreeSet<Fingerprint>,
    /// The keys that a scope was asked for the instances that may have joined with them.
    pub holders: BTreeSet<(Scope, Fingerprint)>,
    /// The ids that every scope was asked for, unless it found them first.
    pub asked: BTreeSet<InstanceId>,
    pub consoles: BTreeMap<InstanceId, Console>,
    /// The preseed parameters of the scopes in which they were listed.
    pub parameters: BTreeMap<Scope, BTreeMap<InstanceId, PreseedParameter>>,
    pub scaling: Scaling,
    /// The scopes that failed to answer something.
    pub failed_scopes: BTreeSet<Scope>,
    /// The organization could not be listed, so there may be scopes that nobody asked.
    pub lacks_accounts: bool,
    /// A sweep went on without a slow scope or some consoles, and will make another pass.
    pub is_cut_short: bool,
}

impl Inventory {
    /// Whether an instance may exist where nobody could ask.
    pub fn has_gaps(&self) -> bool {
        self.lacks_accounts || !self.failed_scopes.is_empty()
    }

    /// Where those gaps are, in words.
    pub fn gaps(&self) -> String {
        let accounts = self.lacks_accounts.then(|| "the organization's other accounts".into());
        some_of(accounts.into_iter().chain(self.failed_scopes.iter().map(Scope::to_string)))
    }

    /// Whether it has every instance that fits this name or holds a receipt for it, failed scopes aside.
    pub fn knows(&self, name: &MinionId) -> bool {
        self.complete || self.named.contains(name)
    }

    /// The same for the instances whose fingerprint tag names this key.
    pub fn knows_proof(&self, key: Fingerprint) -> bool {
        self.complete || self.proofs.contains(&key)
    }

    /// Whether this scope was asked for the instances that may have joined with this key.
    pub fn knows_holders(&self, scope: &Scope, key: Fingerprint) -> bool {
        self.complete || self.holders.contains(&(scope.clone(), key))
    }

    pub fn lookup(&self, id: &InstanceId) -> Lookup<'_> {
        match self.instances.get(id) {
            Some(instance) => Lookup::Found(instance),
            None if !self.complete && !self.asked.contains(id) => Lookup::NotAsked,
            None if !self.has_gaps() => Lookup::Absent,
            None => Lookup::Unknown,
        }
    }
}
