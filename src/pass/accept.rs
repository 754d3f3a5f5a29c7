//! Accepting keys, and making sure that they are the ones decided on.

use std::time::Duration;

use futures::{StreamExt, stream};
use tokio::time::{Instant, sleep};

use super::{Look, Pass, apply::Effect, pace::PATIENCE, receipts};
use crate::{
    clock,
    model::*,
    plan::{self, Grant, Removal, When},
    ports::{Cloud, Master},
};

/// The most ids in one accept. Salt 3008 spends about 8 ms on each.
const BATCH: usize = 250;
const RECEIPTS_AT_ONCE: usize = 8;
const PAUSE: Duration = Duration::from_secs(2);

type Granted = (Decision, Grant);

impl<M: Master, C: Cloud> Pass<'_, M, C> {
    pub(super) async fn accept(&self, grants: Vec<Granted>, look: &mut Look) {
        let mut unopposed = Vec::new();
        for (mut decision, grant) in grants {
            match decision.verdict.is(Accept::Inventory).then(|| self.shared.choose(self.master.name(), &grant.receipt))
            {
                Some(Err(other)) => {
                    decision.overrule(Hold::Conflict, format!("the instance is joining {other} with another key"));
                    look.decisions.push(decision);
                }
                _ => unopposed.push((decision, grant)),
            }
        }
        // Those that need no receipt first do not wait for those that do.
        let (slow, ready): (Vec<_>, Vec<_>) =
            unopposed.into_iter().partition(|one| one.1.write_receipt == When::Before);
        for batch in ready.chunks(BATCH) {
            self.accept_batch(batch, look).await;
        }
        for batch in slow.chunks(BATCH) {
            let batch = self.with_receipts(batch, look).await;
            self.accept_batch(&batch, look).await;
        }
    }

    /// No receipt, no accept.
    async fn with_receipts(&self, grants: &[Granted], look: &mut Look) -> Vec<Granted> {
        let writes = stream::iter(grants).map(|(_, grant)| receipts::write(self.cloud, &grant.scope, &grant.receipt));
        let results: Vec<_> = writes.buffered(RECEIPTS_AT_ONCE).collect().await;
        let mut written = Vec::new();
        for (granted, result) in grants.iter().cloned().zip(results) {
            match result {
                Ok(()) => written.push(granted),
                Err(failure) => self.conclude(granted.0, Effect::Failed(failure), look),
            }
        }
        look.receipts += written.len();
        written
    }

    async fn accept_batch(&self, grants: &[Granted], look: &mut Look) {
        if grants.is_empty() {
            return;
        }
        let ids = Vec::from_iter(grants.iter().map(|(_, grant)| grant.receipt.minion.clone()));
        let reply = self.master.accept(&ids).await;
        let effects = self.confirm(&ids, |n, key| judge(&grants[n].1.receipt, key, &reply)).await;
        let effects = effects.unwrap_or_else(|failure| {
            // Any key at all may be accepted now, so this fails the invocation, whosever key it is.
            look.unconfirmed = true;
            look.failures.push(failure.clone());
            vec![Effect::Failed(failure); grants.len()]
        });
        let mut impostors = Vec::new();
        for ((decision, grant), effect) in grants.iter().cloned().zip(effects) {
            match effect {
                Effect::Swapped(found) if !self.is_vouched_for(&grant, found).await => {
                    let removal =
                        Removal { id: grant.receipt.minion, state: KeyState::Accepted, fingerprint: Some(found) };
                    impostors.push((decision, removal));
                    continue;
                }
                Effect::Done(_) if grant.write_receipt == When::After => {
                    self.receipts.add((grant.scope, grant.receipt))
                }
                _ => {}
            }
            self.conclude(decision, effect, look);
        }
        self.expel(impostors, look).await;
    }

    /// Sits out an outage: to any later look, a swapped key is just another accepted one.
    async fn confirm(&self, ids: &[MinionId], judge: impl Fn(usize, &Key) -> Effect) -> Fallible<Vec<Effect>> {
        let began = Instant::now();
        let has_time = || began.elapsed() < PATIENCE && clock::time_left().is_none_or(|left| left > PAUSE * 2);
        loop {
            match self.read_back(ids, &judge).await {
                Err(failure) if failure.fault.is_transient() && has_time() => sleep(PAUSE).await,
                effects => return effects,
            }
        }
    }

    /// Whether the key that turned up is the instance's own, which another pass may have let in.
    async fn is_vouched_for(&self, grant: &Grant, found: Fingerprint) -> bool {
        let (scope, Receipt { instance: id, minion, .. }) = (&grant.scope, &grant.receipt);
        let instances = self.cloud.instances(scope, &Query::Ids(vec![id.clone()])).await.unwrap_or_default();
        let Some(instance) = instances.iter().find(|instance| instance.id == *id) else { return false };
        let console = match self.rules.admission {
            Admission::Console => Some(self.console(instance).await.unwrap_or(Console::Unreadable)),
            _ => None,
        };
        plan::vouches_for(self.rules, instance, console, minion, found)
    }

    /// Deletes keys that slipped in between the look and the accept, and fails for each.
    async fn expel(&self, impostors: Vec<(Decision, Removal)>, look: &mut Look) {
        let effects = self.delete(&Vec::from_iter(impostors.iter().map(|one| one.1.clone()))).await;
        for ((mut decision, removal), effect) in impostors.into_iter().zip(effects) {
            let ending = match effect {
                Effect::Failed(failure) => format!("it could NOT be deleted ({failure}); delete it with salt-key -d"),
                _ => "it is no longer accepted".into(),
            };
            let message = format!("another key took the place of {} just before it was accepted; {ending}", removal.id);
            decision.fingerprint = removal.fingerprint;
            decision.overrule(Hold::Conflict, &message);
            look.decisions.push(decision);
            // Not tied to the instance, so that it fails whichever invocation saw it.
            look.failures.push(Fault::KeyMismatch.because(message));
        }
    }
}

fn judge(decided: &Receipt, key: &Key, reply: &Fallible<()>) -> Effect {
    match (key.state(), key.fingerprint()) {
        (Some(KeyState::Rejected), _) => Effect::Rejected,
        (Some(KeyState::Accepted), Some(found)) if found == decided.fingerprint => Effect::Done(Some(found)),
        (Some(KeyState::Accepted), Some(found)) => Effect::Swapped(found),
        (Some(KeyState::Pending), Some(found)) if found == decided.fingerprint => {
            let advice = "Salt skips a malformed key, so check it with salt-key -p";
            Effect::not_done(reply, format!("{} is still pending after key.accept; {advice}", decided.minion))
        }
        _ => Effect::Changed,
    }
}
