//! What a waiting invocation remembers of EC2's answers, so that each pass does not ask it all again.

use std::{collections::HashMap, hash::Hash, time::Duration};

use tokio::time::Instant;

use crate::model::{Failure, Fingerprint, InstanceId, MinionId, Scope};

#[derive(Default)]
pub struct LookupCache {
    /// The instance ids, names and keys that EC2 did not know, as with junk keys.
    pub unknown_ids: Recent<InstanceId, (), 30>,
    pub unknown_names: Recent<MinionId, (), 30>,
    pub unknown_proofs: Recent<Fingerprint, (), 30>,
    /// Other scopes than the event's.
    pub failed_scopes: Recent<Scope, Failure, 60>,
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
