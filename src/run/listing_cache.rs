//! Answering a held-back event from the function's last listing.
//!
//! After a burst, Lambda delivers hundreds of events whose work is done. A listing that was taken
//! after such an event shows what the event would have found, had it come on time. If a dry run on
//! it leaves nothing to do for its instance, that is the answer. So no write rests on a kept listing.

use std::sync::{Arc, Mutex, PoisonError};

use jiff::{SignedDuration, Timestamp};
use tokio::time::timeout;

use super::{masters::Masters, pass, report::ReportBuilder};
use crate::{
    model::{Decision, Hold, InstanceId, Key, KeyState, Keys, Rules, Verdict, roughly},
    observe::Observer,
    plan::{HookWork, Intent, Reads, StateChange},
    ports::{Cloud, Master},
};

/// How long a listing is kept. A run of held-back events still lists the keys this often, for the others.
const KEPT: SignedDuration = SignedDuration::from_secs(5);
/// An event's time is cut to the second. One older than the template's MaximumEventAgeInSeconds is a
/// person's replay, which is owed a fresh answer.
const HELD_BACK: std::ops::Range<SignedDuration> = SignedDuration::from_secs(1)..SignedDuration::from_hours(1);

#[derive(Default)]
pub struct ListingCache(Mutex<Option<Kept>>);

struct Kept {
    taken_for: InstanceId,
    taken: Timestamp,
    masters: Vec<Keys>,
}

impl ListingCache {
    /// `None` forgets the last one.
    pub fn keep(&self, instance: &InstanceId, taken: Timestamp, masters: Option<Vec<Keys>>) {
        let kept = masters.map(|masters| Kept { taken_for: instance.clone(), taken, masters });
        *self.0.lock().unwrap_or_else(PoisonError::into_inner) = kept;
    }

    pub async fn answer<'a, M: Master, C: Cloud>(
        &self,
        rules: &Arc<Rules>,
        event: &StateChange,
        masters: Masters<'a, M>,
        observer: &mut Observer<'a, C>,
    ) -> Option<ReportBuilder> {
        // If the instance waits on a hook, that has an event of its own.
        let intent = Intent { hooks: HookWork::None, ..Intent::of_event(event.clone()) };
        let (own, now) = (&event.instance, observer.clock.now());
        let (listings, taken) = self.covering(rules, event, now)?;
        let count = listings.len();
        let mut masters = masters.having_listed(listings);
        // Whatever is slow or fails here, the pass that follows will meet and report.
        let dry_run = pass::run(rules, &intent, Reads::plain(now), &mut masters, observer, None);
        let outcome = timeout(KEPT.unsigned_abs(), dry_run).await.ok()?;
        if outcome.masters.len() < count || !outcome.failed_lookups.is_empty() {
            return None;
        }
        let mut report = ReportBuilder::default();
        for mut outcome in outcome.masters {
            outcome.decisions.retain(|decision| decision.is_about(own));
            if outcome.expected.contains_key(own) || !outcome.decisions.iter().all(is_final) {
                return None;
            }
            let age = format!("; the keys were listed {} ago", roughly(now.duration_since(taken)));
            outcome.decisions.iter_mut().for_each(|decision| decision.detail += &age);
            report.add(outcome, |_| true);
        }
        Some(report)
    }

    fn covering(&self, rules: &Rules, event: &StateChange, now: Timestamp) -> Option<(Vec<Keys>, Timestamp)> {
        let kept = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        // Whoever sends the last event again has changed something, and wants another pass.
        let Kept { taken, masters, .. } = kept.as_ref().filter(|kept| kept.taken_for != event.instance)?;
        let is_fresh = (SignedDuration::ZERO..KEPT).contains(&now.duration_since(*taken));
        // No call is spent on another instance's pending key.
        let matters = |(name, key): &(&String, &Key)| {
            !key.is(KeyState::Pending) || rules.templates.carried(name).contains(&event.instance)
        };
        let narrowed =
            |keys: &Keys| keys.iter().filter(matters).map(|(name, key)| (name.clone(), key.clone())).collect();
        (is_fresh && HELD_BACK.contains(&taken.duration_since(event.time)))
            .then(|| (masters.iter().map(narrowed).collect(), *taken))
    }
}

/// Whether an event has no more to do after this decision, even for a key that has come since.
fn is_final(decision: &Decision) -> bool {
    matches!(decision.verdict, Verdict::Keep(_) | Verdict::Ignore(_) | Verdict::Hold(Hold::Policy | Hold::Deferred))
}
