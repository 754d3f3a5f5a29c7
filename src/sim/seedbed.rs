//! The preseed parameters, as SSM keeps them: no conditional write, but numbered versions.

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex},
    time::Duration,
};

use tokio::time::sleep;

use super::{cloud::SimCloud, journal::Call};
use crate::{model::*, ports::Seedbed};

const LATENCY: Duration = Duration::from_millis(120);

/// Each parameter, with the key that it holds once it is more than a claim.
type Entries = BTreeMap<InstanceId, (Seed, Option<Fingerprint>)>;

#[derive(Clone, Default)]
pub struct Parameters(Arc<Mutex<Entries>>);

impl Parameters {
    pub fn keys(&self) -> BTreeMap<String, Option<Fingerprint>> {
        self.0.lock().unwrap().iter().map(|(id, (_, key))| (id.to_string(), *key)).collect()
    }
}

impl SimCloud {
    /// A call takes effect halfway through its time.
    async fn ssm<T>(&self, act: impl FnOnce(&mut Entries) -> T) -> T {
        sleep(LATENCY / 2).await;
        let answer = act(&mut self.parameters.0.lock().unwrap());
        sleep(LATENCY / 2).await;
        answer
    }

    /// Returns the new version.
    fn put(&self, entries: &mut Entries, scope: &Scope, id: &InstanceId, key: Option<Fingerprint>) -> i64 {
        let version = entries.get(id).map_or(1, |(old, _)| old.version + 1);
        let changed = self.journal.clock.now();
        let seed = Seed { instance: id.clone(), scope: scope.clone(), is_stored: key.is_some(), version, changed };
        entries.insert(id.clone(), (seed, key));
        version
    }
}

impl Seedbed for SimCloud {
    async fn seeds(&self, scope: &Scope) -> Fallible<Vec<Seed>> {
        let all = self.ssm(|entries| Vec::from_iter(entries.values().map(|(seed, _)| seed.clone()))).await;
        Ok(all.into_iter().filter(|seed| seed.scope == *scope).collect())
    }

    async fn claim(&self, scope: &Scope, id: &InstanceId) -> Fallible<bool> {
        Ok(self.ssm(|entries| !entries.contains_key(id) && self.put(entries, scope, id, None) == 1).await)
    }

    /// Two calls, as in the real one, so that rivals can come between them.
    async fn reclaim(&self, Seed { instance, scope, version, .. }: &Seed) -> Fallible<bool> {
        if !self.ssm(|entries| entries.get(instance).is_some_and(|(now, _)| now.version == *version)).await {
            return Ok(false);
        }
        let take_over = |entries: &mut Entries| {
            let old = entries.get(instance).map(|(old, _)| old.clone());
            let has_won = self.put(entries, scope, instance, None) == version + 1;
            old.filter(|_| has_won).map(|old| self.journal.record(Call::Reclaim(old))).is_some()
        };
        Ok(self.ssm(take_over).await)
    }

    async fn store(&self, scope: &Scope, id: &InstanceId, _: &MinionId, pair: &KeyPair) -> Fallible<()> {
        self.ssm(|entries| self.put(entries, scope, id, Some(Fingerprint::of(&pair.public)))).await;
        Ok(())
    }

    async fn discard(&self, _: &Scope, id: &InstanceId) -> Fallible<()> {
        self.ssm(|entries| entries.remove(id)).await;
        Ok(())
    }
}
