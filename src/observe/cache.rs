//! What a waiting invocation remembers of EC2's answers, so that each pass does not ask it all again.

use std::{collections::HashMap, hash::Hash, time::Duration};

use tokio::time::Instant;

use crate::model::{Failure, Fingerprint, InstanceId, Inventory, MinionId, Scope};

const KEEPS_UNKNOWN: Duration = Duration::from_secs(30);
const KEEPS_FAILURE: Duration = Duration::from_secs(60);

/// Each entry has the time of EC2's answer.
#[derive(Default)]
pub struct LookupCache {
    /// The instance ids, names and keys that EC2 did not know, as with junk keys.
    pub unknown_ids: HashMap<InstanceId, Instant>,
    pub unknown_names: HashMap<MinionId, Instant>,
    pub unknown_proofs: HashMap<Fingerprint, Instant>,
    /// Other scopes than the event's.
    pub failed_scopes: HashMap<Scope, (Instant, Failure)>,
}

impl LookupCache {
    /// What EC2 did not know may be in a scope that had failed, so it is never remembered for longer than that failure.
    pub fn forget_old(&mut self) {
        let failures = self.failed_scopes.len();
        self.failed_scopes.retain(|_, (since, _)| since.elapsed() < KEEPS_FAILURE);
        let limit = if self.failed_scopes.len() < failures { Duration::ZERO } else { KEEPS_UNKNOWN };
        self.unknown_ids.retain(|_, since| since.elapsed() < limit);
        self.unknown_names.retain(|_, since| since.elapsed() < limit);
        self.unknown_proofs.retain(|_, since| since.elapsed() < limit);
    }

    /// Whether a later pass would know of every scope that failed in this one.
    pub fn has_failures_of(&self, inventory: &Inventory) -> bool {
        inventory.failed_scopes.iter().all(|scope| self.failed_scopes.contains_key(scope))
    }
}

/// A map that forgets each entry after `SECONDS`.
pub struct Recent<K, V, const SECONDS: u64>(HashMap<K, (Instant, V)>);

impl<K, V, const SECONDS: u64> Default for Recent<K, V, SECONDS> {
    fn default() -> Self {
        Self(HashMap::new())
    }
}

impl<K: Eq + Hash, V, const SECONDS: u64> Recent<K, V, SECONDS> {
    pub fn get(&self, key: &K) -> Option<&V> {
        self.0.get(key).filter(|(since, _)| since.elapsed() < Duration::from_secs(SECONDS)).map(|(_, value)| value)
    }

    /// The value however old, for an answer to a question that was put while it was still recent.
    pub fn last(&self, key: &K) -> Option<&V> {
        self.0.get(key).map(|(_, value)| value)
    }

    pub fn keys(&self) -> impl Iterator<Item = &K> {
        self.0.keys().filter(|key| self.get(key).is_some())
    }

    pub fn insert(&mut self, key: K, value: V) {
        self.0.insert(key, (Instant::now(), value));
    }
}
