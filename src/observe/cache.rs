//! What a waiting invocation remembers of EC2's answers, so that each pass does not ask it all again.

use std::{collections::HashMap, time::Duration};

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
