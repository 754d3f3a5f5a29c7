//! Answering a held-back event without the master.
//!
//! After a burst, Lambda delivers hundreds of events whose work a waiter has done. A listing that
//! was taken after such an event shows what the event would have found, had it come on time. If
//! that leaves nothing to do for its instance, it need not list the keys again. Anything else gets
//! a look of its own, so no write ever rests on a kept listing.

use std::{
    collections::HashMap,
    sync::{Mutex, PoisonError},
};

use jiff::{SignedDuration, Timestamp};

use super::{Pass, ask::Sight, ledger::Ledger, listing::Listing, memory::Memory};
use crate::{
    model::*,
    plan::Step,
    ports::{Cloud, Master},
};

/// How long a listing is kept. A run of held-back events still looks this often, for the others.
const KEPT: SignedDuration = SignedDuration::from_secs(5);
/// An event's time is cut to the second.
const PRECISION: SignedDuration = SignedDuration::from_secs(1);
/// The stack has Lambda drop older events, so one that is older is a person's replay.
const HELD_BACK: SignedDuration = SignedDuration::from_mins(15);

/// Each master's last listing, with the instance whose event took it.
#[derive(Default)]
pub struct Listings(Mutex<HashMap<String, (InstanceId, Listing)>>);

impl Listings {
    /// `None` forgets the last one.
    pub fn keep(&self, master: &str, taken_for: &InstanceId, listing: Option<Listing>) {
        let mut kept = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        match listing {
            Some(listing) => kept.insert(master.into(), (taken_for.clone(), listing)),
            None => kept.remove(master),
        };
    }

    fn covering(&self, master: &str, instance: &InstanceId, sent: Timestamp, now: Timestamp) -> Option<Listing> {
        let kept = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        // Whoever sends the same event again wants another look.
        let (_, listing) = kept.get(master).filter(|(taken_for, _)| taken_for != instance)?;
        let is_fresh = (SignedDuration::ZERO..KEPT).contains(&now.duration_since(listing.taken));
        let was_held_back = (PRECISION..HELD_BACK).contains(&listing.taken.duration_since(sent));
        (is_fresh && was_held_back).then(|| listing.clone())
    }
}

impl<M: Master, C: Cloud> Pass<'_, M, C> {
    /// The event's outcome, if the last listing and EC2's word on its instance settle it.
    pub(super) async fn recall(
        &self,
        own: &InstanceId,
        scope: &Scope,
        sent: Timestamp,
        memory: &mut Memory,
    ) -> Option<Ledger> {
        let Listing { keys, taken } = self.listings.covering(self.master.name(), own, sent, self.clock.now())?;
        let mut sight = Sight { keys, ..Sight::default() };
        self.ask([scope], &[Query::Ids(vec![own.clone()])], &mut sight).await;
        // Before a print is spent on a key that needs a look anyway.
        if !sight.inventory.instances.contains_key(own) || self.plan(&sight, self.clock.now()).awaited.contains_key(own)
        {
            return None;
        }
        let mut plan = self.plan_fully(&mut sight, memory).await.ok()?;
        plan.steps.retain(|step| step.decision.is_about(own));
        if !sight.failures.is_empty() || plan.awaited.contains_key(own) || !plan.steps.iter().all(is_final) {
            return None;
        }
        let mut ledger = Ledger::default();
        for Step { mut decision, .. } in plan.steps {
            self.shared.note(&decision);
            decision.detail +=
                &format!("; the keys were listed {} ago", roughly(self.clock.now().duration_since(taken)));
            ledger.record(self.signed(decision), true);
        }
        Some(ledger)
    }
}

/// Whether an event has no more to do after this step, even for a key that has come since.
fn is_final(step: &Step) -> bool {
    matches!(
        step.decision.verdict,
        Verdict::Keep(_) | Verdict::Ignore(_) | Verdict::Hold(Hold::Policy | Hold::Deferred)
    )
}
