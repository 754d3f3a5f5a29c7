//! Accepting keys, and making sure that they are the ones decided on.

use super::{Look, Pass, apply::Outcome};
use crate::{
    model::*,
    plan::{Grant, Removal},
    ports::{Cloud, Master},
};

/// The most ids in one accept. Salt 3008 spends about 8 ms on each.
const BATCH: usize = 250;

pub type Granted = (Decision, Grant);

impl<M: Master, C: Cloud> Pass<'_, M, C> {
    pub(super) async fn accept(&self, grants: Vec<Granted>, look: &mut Look) {
        for batch in grants.chunks(BATCH) {
            let reply = self.master.accept(&ids(batch)).await;
            self.confirm(batch, Some(&reply), look).await;
        }
    }

    /// Reads an accept back. Without `reply` the accept is an earlier look's, which the master may
    /// never have seen.
    pub(super) async fn confirm(&self, grants: &[Granted], reply: Option<&Fallible<()>>, look: &mut Look) {
        let outcomes = self.read_back(&ids(grants), |n, key| judge(&grants[n].1, key, reply)).await;
        let outcomes = outcomes.unwrap_or_else(|failure| {
            // Any key at all may be accepted now, so this fails the invocation, whosever key it is.
            look.unconfirmed.extend_from_slice(grants);
            look.failures.push(failure.clone());
            vec![Outcome::Failed(failure); grants.len()]
        });
        let mut impostors = Vec::new();
        for ((decision, grant), outcome) in grants.iter().cloned().zip(outcomes) {
            match outcome {
                Outcome::Swapped(found) => {
                    impostors.push((
                        decision,
                        Removal { id: grant.id, state: KeyState::Accepted, fingerprint: Some(found) },
                    ));
                }
                outcome => self.conclude(decision, outcome, look),
            }
        }
        self.expel(impostors, look).await;
    }

    /// Deletes keys that slipped in between the look and the accept, and fails for each.
    async fn expel(&self, impostors: Vec<(Decision, Removal)>, look: &mut Look) {
        let outcomes = self.delete(&Vec::from_iter(impostors.iter().map(|one| one.1.clone()))).await;
        for ((mut decision, removal), outcome) in impostors.into_iter().zip(outcomes) {
            let ending = match outcome {
                Outcome::Failed(failure) => format!("it could NOT be deleted ({failure}); delete it with salt-key -d"),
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

fn ids(grants: &[Granted]) -> Vec<MinionId> {
    grants.iter().map(|(_, grant)| grant.id.clone()).collect()
}

fn judge(grant: &Grant, key: &Key, reply: Option<&Fallible<()>>) -> Outcome {
    match (key.state(), key.fingerprint(), reply) {
        (Some(KeyState::Rejected), ..) => Outcome::Rejected,
        (Some(KeyState::Accepted), Some(found), _) if found == grant.fingerprint || grant.vouched.contains(&found) => {
            Outcome::Done(Some(found))
        }
        (Some(KeyState::Accepted), Some(found), _) => Outcome::Swapped(found),
        (Some(KeyState::Pending), Some(found), Some(reply)) if found == grant.fingerprint => {
            let advice = "Salt skips a malformed key, so check it with salt-key -p";
            Outcome::not_done(reply, format!("{} is still pending after key.accept; {advice}", grant.id))
        }
        _ => Outcome::Changed,
    }
}
