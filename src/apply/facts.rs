//! Storing the facts of keys that are accepted already.

use super::{Applying, Effect};
use crate::{
    model::{Facts, Key, KeyState, KeyWithFacts},
    plan::Problem,
    ports::{Cloud, Master},
};

/// Each call has all of its minions fetch their pillar again.
const BATCH: usize = 250;

impl<M: Master, C: Cloud> Applying<'_, M, C> {
    pub(super) async fn update_facts(&self, keys: &[KeyWithFacts]) {
        for batch in keys.chunks(BATCH) {
            let effects = self.store_facts(batch).await;
            let mut outcome = self.outcome.borrow_mut();
            for (key, effect) in batch.iter().zip(&effects) {
                match effect {
                    Effect::Done(_) => outcome.facts.push(key.id.clone()),
                    Effect::Failed(failure) => outcome.problems.push(Problem::WriteFailed(failure.clone())),
                    // The facts were for a key that has gone.
                    _ => {}
                }
            }
            // A master that is down is not waited for once for each batch.
            if effects.iter().all(|effect| matches!(effect, Effect::Failed(failure) if failure.fault.is_transient())) {
                return;
            }
        }
    }

    pub(super) async fn store_facts(&self, keys: &[KeyWithFacts]) -> Vec<Effect> {
        let reply = self.writer.clock.bound_salt(self.master.set_facts(keys)).await;
        let judge = |n: usize, found: &Key| {
            let KeyWithFacts { id, fingerprint, facts } = &keys[n];
            if !found.is(KeyState::Accepted) || found.fingerprint() != Some(*fingerprint) {
                Effect::Changed
            } else if found.facts.as_ref().map(|stored| stored.digest) == facts.as_ref().map(Facts::digest) {
                Effect::Done(Some(*fingerprint))
            } else {
                Effect::not_done(&reply, format!("the master does not have the new facts of {id}; see its log"))
            }
        };
        let ids = Vec::from_iter(keys.iter().map(|key| key.id.clone()));
        let effects = self.read_back(&ids, judge).await.inspect(|effects| self.heed(reply, effects));
        effects.unwrap_or_else(|failure| vec![Effect::Failed(failure); keys.len()])
    }
}
