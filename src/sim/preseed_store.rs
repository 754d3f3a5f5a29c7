//! The preseed parameters, as SSM keeps them: no conditional write, but numbered versions.

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex},
    time::Duration,
};

use fastrand::Rng;
use tokio::time::sleep;

use super::{cloud::SimCloud, journal::Call};
use crate::{model::*, ports::PreseedStore};

const LATENCY: Duration = Duration::from_millis(120);

/// Each parameter's versions, with the key that one holds if it is more than a lock.
type Entries = BTreeMap<InstanceId, Vec<(PreseedParameter, Option<Fingerprint>)>>;

#[derive(Clone, Default)]
pub struct Parameters(Arc<Mutex<Entries>>, Arc<Mutex<Faults>>);

#[derive(Default)]
struct Faults {
    /// The share of reads that fail, and what draws them.
    throttled: Option<(f64, Rng)>,
    failing_stores: usize,
}

impl Parameters {
    pub fn throttle_reads(&self, share: f64, seed: u64) {
        self.1.lock().unwrap().throttled = Some((share, Rng::with_seed(seed)));
    }

    pub fn fail_next_stores(&self, count: usize) {
        self.1.lock().unwrap().failing_stores = count;
    }

    pub fn keys(&self) -> BTreeMap<String, Option<Fingerprint>> {
        self.0.lock().unwrap().iter().map(|(id, versions)| (id.to_string(), versions.last().unwrap().1)).collect()
    }
}

fn throttled() -> Failure {
    Fault::AwsFailed.because("SSM throttled the call")
}

fn latest(entries: &Entries, id: &InstanceId) -> Option<PreseedParameter> {
    Some(entries.get(id)?.last()?.0.clone())
}

impl SimCloud {
    /// A call takes effect halfway through its time.
    async fn ssm<T>(&self, act: impl FnOnce(&mut Entries) -> T) -> T {
        sleep(LATENCY / 2).await;
        let answer = act(&mut self.parameters.0.lock().unwrap());
        sleep(LATENCY / 2).await;
        answer
    }

    async fn read<T>(&self, act: impl FnOnce(&mut Entries) -> T) -> Fallible<T> {
        let answer = self.ssm(act).await;
        let mut faults = self.parameters.1.lock().unwrap();
        let is_throttled = faults.throttled.as_mut().is_some_and(|(share, rng)| rng.f64() < *share);
        if is_throttled { Err(throttled()) } else { Ok(answer) }
    }

    /// Returns the new version.
    fn put(&self, entries: &mut Entries, scope: &Scope, id: &InstanceId, key: Option<Fingerprint>) -> i64 {
        let versions = entries.entry(id.clone()).or_default();
        let (version, changed) = (versions.len() as i64 + 1, self.journal.clock.now());
        let parameter =
            PreseedParameter { instance: id.clone(), scope: scope.clone(), has_key: key.is_some(), version, changed };
        versions.push((parameter, key));
        version
    }
}

impl PreseedStore for SimCloud {
    async fn parameters(&self, scope: &Scope) -> Fallible<Vec<PreseedParameter>> {
        let all = self.read(|entries| Vec::from_iter(entries.keys().filter_map(|id| latest(entries, id)))).await?;
        Ok(all.into_iter().filter(|one| one.scope == *scope).collect())
    }

    async fn lock(&self, scope: &Scope, id: &InstanceId) -> Fallible<Option<Lock>> {
        let version = self.ssm(|entries| (!entries.contains_key(id)).then(|| self.put(entries, scope, id, None))).await;
        Ok(version.map(|version| Lock { instance: id.clone(), scope: scope.clone(), version }))
    }

    /// Two calls, as in the real one, so that rivals can come between them.
    async fn take_over(
        &self,
        PreseedParameter { instance, scope, version, .. }: &PreseedParameter,
    ) -> Fallible<Option<Lock>> {
        if self.read(|entries| latest(entries, instance)).await?.is_none_or(|now| now.version != *version) {
            return Ok(None);
        }
        let take_over = |entries: &mut Entries| {
            let old = latest(entries, instance);
            let has_won = self.put(entries, scope, instance, None) == version + 1;
            self.journal.record(Call::TakeOver(old.filter(|_| has_won)?));
            Some(Lock { instance: instance.clone(), scope: scope.clone(), version: version + 1 })
        };
        Ok(self.ssm(take_over).await)
    }

    async fn parameter(&self, lock: &Lock, version: Option<i64>) -> Fallible<Option<PreseedParameter>> {
        let versions = self.read(|entries| entries.get(&lock.instance).cloned().unwrap_or_default()).await?;
        Ok(versions.into_iter().map(|one| one.0).rfind(|one| version.is_none_or(|wanted| one.version == wanted)))
    }

    async fn store(&self, Lock { instance, scope, .. }: &Lock, _: &MinionId, pair: &KeyPair) -> Fallible<i64> {
        if let left @ 1.. = &mut self.parameters.1.lock().unwrap().failing_stores {
            *left -= 1;
            return Err(throttled());
        }
        Ok(self.ssm(|entries| self.put(entries, scope, instance, Some(Fingerprint::of(&pair.public)))).await)
    }

    async fn undo(&self, Lock { instance, scope, .. }: &Lock, version: i64) -> Fallible<()> {
        let undo = |entries: &mut Entries| match entries.get(instance).map(Vec::as_slice) {
            Some(&[.., (_, old), (ref now, _)]) if now.version == version => {
                self.put(entries, scope, instance, old);
            }
            _ => {}
        };
        self.ssm(undo).await;
        Ok(())
    }

    async fn discard(&self, _: &Scope, id: &InstanceId) -> Fallible<()> {
        self.ssm(|entries| entries.remove(id)).await;
        Ok(())
    }
}
