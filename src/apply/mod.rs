//! Carrying out one master's plan, and reading the writes back.
//!
//! Salt's own functions write by name, with no compare-and-swap. So a write is never retried, and it is judged
//! by what the master shows afterwards, not by its reply: another pass may have done the same
//! work, and a reply can be lost after the work is done.

mod accept;
mod delete;
mod facts;
mod follow_ups;
mod hooks;
mod preseed;

use std::{cell::RefCell, sync::Arc, time::Duration};

pub use self::follow_ups::FollowUps;
use crate::{
    clock::Clock,
    model::{
        Change, Failure, Fallible, Fault, Fingerprint, Hold, Ignore, Key, Keys, MinionId, OnChange, Rules, some_of,
    },
    plan::{MasterOutcome, MasterPlan, Problem, Step, Write},
    ports::{Cloud, Master, Swapped},
};

/// The pause before a second read-back. A read during another caller's write can miss a key.
const SECOND_READ: Duration = Duration::from_millis(500);

pub struct Writer<'a, C> {
    pub cloud: &'a C,
    pub follow_ups: FollowUps,
    pub on_change: OnChange<'a>,
    pub clock: Clock,
}

impl<C> Clone for Writer<'_, C> {
    fn clone(&self) -> Self {
        Self { follow_ups: self.follow_ups.clone(), ..*self }
    }
}

/// One plan on its way to one master.
struct Applying<'a, M, C> {
    master: &'a M,
    writer: Writer<'a, C>,
    rules: Arc<Rules>,
    outcome: RefCell<MasterOutcome>,
}

/// What became of one write.
#[derive(Clone)]
enum Effect {
    Done(Option<Fingerprint>),
    /// An operator rejected the key meanwhile.
    Rejected,
    /// The key is no longer the one that was planned for, and was left alone.
    Changed,
    /// Another key than the one decided on is accepted.
    Swapped(Fingerprint),
    Failed(Failure),
}

impl Effect {
    /// The write's own error says most; without one, the master claimed work that it did not do.
    fn not_done(reply: &Fallible<Swapped>, message: String) -> Self {
        Self::Failed(reply.as_ref().err().cloned().unwrap_or_else(|| Fault::KeyMismatch.because(message)))
    }
}

/// Whether the master says that it left this id alone, as it had another key by then.
fn was_swapped(id: &MinionId, reply: &Fallible<Swapped>) -> bool {
    reply.as_ref().is_ok_and(|swapped| swapped.contains(id))
}

impl<'a, C: Cloud> Writer<'a, C> {
    pub async fn apply(self, master: &'a impl Master, mut plan: MasterPlan, rules: Arc<Rules>) -> MasterOutcome {
        let mut outcome = MasterOutcome::begin(master.name(), &mut plan);
        let (mut grants, mut bindings, mut removals, mut preseeds) = (Vec::new(), Vec::new(), Vec::new(), Vec::new());
        for mut step in plan.steps {
            match step.write.take().map(|write| *write) {
                Some(Write::Accept(grant)) => grants.push((step, grant)),
                Some(Write::Bind(grant)) => bindings.push((step, grant)),
                Some(Write::Delete(removal)) => removals.push((step, removal)),
                Some(Write::Preseed(preseed)) => preseeds.push((step, preseed)),
                None => outcome.decisions.push(step.decision),
            }
        }
        if let count @ 1.. = grants.len() + removals.len() + preseeds.len() {
            tracing::debug!("Changing {count} keys");
        }
        let applying = Applying { master, writer: self, rules, outcome: outcome.into() };
        applying.accept(grants).await;
        applying.bind(bindings).await;
        let (steps, removals): (Vec<_>, Vec<_>) = removals.into_iter().unzip();
        let effects = applying.delete(&removals).await;
        steps.into_iter().zip(effects).for_each(|(step, effect)| applying.conclude(step, effect));
        // After the deletes, which clear squatters out of the way.
        applying.preseed(preseeds).await;
        applying.discard(plan.discards).await;
        applying.update_facts(&plan.facts).await;
        applying.run_jobs(plan.orders.into_values().collect(), &plan.jobs_as_of).await;
        applying.outcome.into_inner()
    }
}

impl<M: Master, C: Cloud> Applying<'_, M, C> {
    async fn read_keys(&self, ids: &[MinionId]) -> Fallible<Keys> {
        self.writer.clock.bound_salt(self.master.read_keys(ids)).await
    }

    /// Judges each id by what the master now holds, and reads twice before believing bad news.
    async fn read_back(&self, ids: &[MinionId], judge: impl Fn(usize, &Key) -> Effect) -> Fallible<Vec<Effect>> {
        let read = async || -> Fallible<Vec<Effect>> {
            let (keys, gone) = (self.read_keys(ids).await?, Key::default());
            Ok(ids.iter().enumerate().map(|(n, id)| judge(n, keys.get(id.as_str()).unwrap_or(&gone))).collect())
        };
        let first = read().await.map_err(|failure| Failure {
            message: format!("the write for {} was sent, but could not be read back: {failure}", some_of(ids)),
            ..failure
        })?;
        let is_doubtful = |effect: &Effect| matches!(effect, Effect::Failed(_) | Effect::Changed);
        if !first.iter().any(is_doubtful) {
            return Ok(first);
        }
        tokio::time::sleep(SECOND_READ).await;
        Ok(match read().await {
            Ok(second) => first.into_iter().zip(second).map(|(a, b)| if is_doubtful(&a) { b } else { a }).collect(),
            Err(_) => first,
        })
    }

    /// The extension also rotates the AES key and drops cached pillars. No read-back shows that these failed.
    fn heed(&self, reply: Fallible<Swapped>, effects: &[Effect]) {
        let is_reported = effects.iter().any(|effect| matches!(effect, Effect::Failed(_)));
        let said = reply.err().filter(|failure| self.rules.salt_extension && failure.fault == Fault::SaltFailed);
        self.outcome.borrow_mut().problems.extend(said.filter(|_| !is_reported).map(Problem::WriteFailed));
    }

    /// Leaves an accept or a revoke in the report only when the master showed it.
    fn conclude(&self, Step { mut decision, announce, .. }: Step, effect: Effect) {
        let mut outcome = self.outcome.borrow_mut();
        match effect {
            Effect::Done(fingerprint) => {
                decision.fingerprint = fingerprint;
                (self.writer.on_change)(Change::Key(&decision));
                announce.inspect(|instance| self.writer.follow_ups.announce(&decision, Option::as_ref(instance)));
                outcome.changes.push(decision.clone());
            }
            Effect::Rejected => decision.overrule(Ignore::Rejected, "an operator rejected this key just now"),
            Effect::Changed | Effect::Swapped(_) => {
                outcome.is_stale = true;
                decision.overrule(Hold::Unknown, "the key changed after it was looked at, and was left alone");
            }
            Effect::Failed(failure) => {
                let detail = format!("the {} is not confirmed: {failure}", decision.verdict.action());
                decision.overrule(Hold::Unknown, detail);
                let failure = Failure { instance_id: decision.instance_id.clone(), ..failure };
                outcome.problems.push(Problem::WriteFailed(failure));
            }
        }
        outcome.decisions.push(decision);
    }
}
