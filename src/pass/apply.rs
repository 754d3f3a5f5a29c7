//! Carrying out a plan's writes, and reading them back.
//!
//! Salt writes by name and has no compare-and-swap. So a write is never retried, and it is judged
//! by what the master shows afterwards, not by its reply: another pass may have done the same
//! work, and a reply can be lost after the work is done.

use std::time::Duration;

use super::{Look, Pass};
use crate::{
    model::*,
    plan::{Grant, Removal, Step, Write},
    ports::{Cloud, Master},
};

/// The most ids in one accept. Salt 3008 spends about 8 ms on each.
const ACCEPT_BATCH: usize = 250;
/// The pause before a second read-back. A read during another caller's write can miss a key.
const SECOND_READ: Duration = Duration::from_millis(500);

/// What became of one write.
enum Outcome {
    Done(Option<Fingerprint>),
    /// An operator rejected the key meanwhile.
    Rejected,
    /// The key is no longer the one that was planned for, and was left alone.
    Changed,
    /// Another key than the one decided on is accepted.
    Swapped(Fingerprint),
    Failed(Failure),
}

impl<M: Master, C: Cloud> Pass<'_, M, C> {
    pub(super) async fn apply(&self, steps: &mut [Step], look: &mut Look) {
        let (mut grants, mut removals) = (Vec::new(), Vec::new());
        for Step { decision, write } in steps {
            match write.take() {
                Some(Write::Accept(grant)) => grants.push((decision, grant)),
                Some(Write::Delete(removal)) => removals.push((decision, removal)),
                None => {}
            }
        }
        for batch in grants.chunks_mut(ACCEPT_BATCH) {
            let outcomes = self.accept(batch.iter().map(|one| &one.1).collect()).await;
            let mut impostors = Vec::new();
            for ((decision, grant), outcome) in batch.iter_mut().zip(outcomes) {
                match outcome {
                    Outcome::Swapped(found) => {
                        let removal =
                            Removal { id: grant.id.clone(), state: KeyState::Accepted, fingerprint: Some(found) };
                        impostors.push((&mut **decision, removal));
                    }
                    outcome => conclude(decision, outcome, look),
                }
            }
            self.expel(impostors, look).await;
        }
        let outcomes = self.delete(removals.iter().map(|one| &one.1).collect()).await;
        for ((decision, _), outcome) in removals.into_iter().zip(outcomes) {
            conclude(decision, outcome, look);
        }
    }

    async fn accept(&self, grants: Vec<&Grant>) -> Vec<Outcome> {
        let ids: Vec<_> = grants.iter().map(|grant| grant.id.clone()).collect();
        let reply = self.master.accept(&ids).await;
        self.read_back(&ids, |n, key| {
            let grant = grants[n];
            match (key.state(), key.fingerprint()) {
                (Some(KeyState::Rejected), _) => Outcome::Rejected,
                (Some(KeyState::Accepted), Some(found)) if found == grant.fingerprint || grant.vouched.contains(&found) => {
                    Outcome::Done(Some(found))
                }
                (Some(KeyState::Accepted), Some(found)) => Outcome::Swapped(found),
                (Some(KeyState::Pending), found) if found == Some(grant.fingerprint) => not_done(&reply, || {
                    format!("{} is still pending after key.accept; Salt skips a malformed key, so check it with salt-key -p", grant.id)
                }),
                _ => Outcome::Changed,
            }
        })
        .await
    }

    /// Deletes keys that slipped in between the look and the accept, and fails for each.
    async fn expel(&self, impostors: Vec<(&mut Decision, Removal)>, look: &mut Look) {
        let outcomes = self.delete(impostors.iter().map(|one| &one.1).collect()).await;
        for ((decision, removal), outcome) in impostors.into_iter().zip(outcomes) {
            let ending = match outcome {
                Outcome::Failed(failure) => format!("it could NOT be deleted ({failure}); delete it with salt-key -d"),
                _ => "it is no longer accepted".into(),
            };
            let message = format!("another key took the place of {} just before it was accepted; {ending}", removal.id);
            decision.fingerprint = removal.fingerprint;
            decision.overrule(Hold::Conflict, &message);
            // Not tied to the instance, so that it fails whichever invocation saw it.
            look.failures.push(Fault::KeyMismatch.because(message));
        }
    }

    /// Sends at most one delete, since each makes the whole fleet authenticate again.
    async fn delete(&self, removals: Vec<&Removal>) -> Vec<Outcome> {
        if removals.is_empty() {
            return Vec::new();
        }
        // Salt 3008 deletes a name in whatever state it has reached, so look once more first.
        let ids: Vec<_> = removals.iter().map(|removal| removal.id.clone()).collect();
        let before = match self.master.print(&ids).await {
            Ok(before) => before,
            Err(failure) => return ids.iter().map(|_| Outcome::Failed(failure.clone())).collect(),
        };
        let unchanged = |removal: &Removal| {
            let is_same = |key: &&Key| removal.fingerprint.is_none_or(|expected| key.fingerprint() == Some(expected));
            before.get(removal.id.as_str()).filter(|key| key.is(removal.state)).filter(is_same)
        };
        let entries: Vec<_> = (removals.iter())
            .filter_map(|removal| Some(unchanged(removal)?.states().map(|state| (state, removal.id.clone()))))
            .flatten()
            .collect();
        let skipped = |removal: &Removal| match before.get(removal.id.as_str()) {
            Some(key) if key.is(KeyState::Rejected) => Outcome::Rejected,
            _ => Outcome::Changed,
        };
        if entries.is_empty() {
            return removals.into_iter().map(skipped).collect();
        }
        let reply = self.master.delete(&entries).await;
        self.read_back(&ids, |n, key| {
            let removal = removals[n];
            let Some(old) = unchanged(removal) else { return skipped(removal) };
            let remains = key.fingerprints(removal.state).any(|found| Some(found) == old.fingerprint());
            // A minion that still runs is pending again within seconds, with the very same key.
            let may_be_back = removal.state != KeyState::Accepted && reply.is_ok();
            if remains && !may_be_back {
                not_done(&reply, || {
                    format!("{} is still there after key.delete_dict; see the master's log", removal.id)
                })
            } else {
                Outcome::Done(old.fingerprint())
            }
        })
        .await
    }

    /// Judges each id by what the master now holds, and reads twice before believing bad news.
    async fn read_back(&self, ids: &[MinionId], judge: impl Fn(usize, &Key) -> Outcome) -> Vec<Outcome> {
        let read = async || -> Fallible<Vec<Outcome>> {
            let keys = self.master.print(ids).await?;
            let gone = Key::default();
            Ok(ids.iter().enumerate().map(|(n, id)| judge(n, keys.get(id.as_str()).unwrap_or(&gone))).collect())
        };
        let first = match read().await {
            Ok(first) => first,
            Err(mut failure) => {
                failure.message = format!("a write was sent, but could not be read back: {failure}");
                return ids.iter().map(|_| Outcome::Failed(failure.clone())).collect();
            }
        };
        let is_doubtful = |outcome: &Outcome| matches!(outcome, Outcome::Failed(_) | Outcome::Changed);
        if !first.iter().any(is_doubtful) {
            return first;
        }
        tokio::time::sleep(SECOND_READ).await;
        match read().await {
            Ok(second) => first.into_iter().zip(second).map(|(a, b)| if is_doubtful(&a) { b } else { a }).collect(),
            Err(_) => first,
        }
    }
}

/// The write's own error says most; without one, the master claimed work that it did not do.
fn not_done(reply: &Fallible<()>, message: impl Fn() -> String) -> Outcome {
    Outcome::Failed(reply.clone().err().unwrap_or_else(|| Fault::KeyMismatch.because(message())))
}

/// Leaves an accept or a revoke in the report only when the master showed it.
fn conclude(decision: &mut Decision, outcome: Outcome, look: &mut Look) {
    match outcome {
        Outcome::Done(fingerprint) => decision.fingerprint = fingerprint,
        Outcome::Rejected => decision.overrule(Ignore::Rejected, "an operator rejected this key just now"),
        Outcome::Changed | Outcome::Swapped(_) => {
            look.stale = true;
            decision.overrule(Hold::Unknown, "the key changed after it was looked at, and was left alone");
        }
        Outcome::Failed(failure) => {
            decision.overrule(
                Hold::Unknown,
                format!("the master does not show the {}: {failure}", decision.verdict.action()),
            );
            look.failures.push(Failure { instance_id: decision.instance_id.clone(), ..failure });
        }
    }
}
