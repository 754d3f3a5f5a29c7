//! The writes that may trail an accept: receipts, and events on the master's bus. Both are slow, so
//! they go out beside the passes. Their failures are warnings, since the keys are right without them.

use futures::{StreamExt, channel::mpsc, future::join_all};
use serde_json::{Value, json};

use super::{batch::by_cause, receipts::Receipts};
use crate::{
    clock::Clock,
    model::{Decision, Failure, Instance, InstanceId, Receipt, Scope, some_of},
    ports::{Cloud, Master},
};

const RECEIPTS_AT_ONCE: usize = 4;
/// A master that keeps failing is not kept busy with the rest.
const MOST_FAILED_EVENTS: usize = 3;
/// As many receipts, and as many events, as go out in a few seconds.
const FEW: (usize, usize) = (25, 4);

#[derive(Clone)]
pub struct FollowUps {
    /// Also of the receipts that come before their accepts.
    pub(super) latest: Receipts,
    receipts: mpsc::UnboundedSender<(Scope, Receipt)>,
    /// Each master's name, with its tags and their data.
    events: Vec<(String, mpsc::UnboundedSender<(String, Value)>)>,
}

#[derive(Default)]
pub struct Written {
    pub receipts: Vec<InstanceId>,
    pub failures: Vec<Failure>,
}

impl FollowUps {
    /// The future does the writes, and ends once nothing is left and nothing more can come.
    pub fn new(masters: &[impl Master], cloud: &impl Cloud, clock: Clock) -> (Self, impl Future<Output = Written>) {
        let ((receipts, to_write), latest) = (mpsc::unbounded(), Receipts::default());
        let queue = |master| {
            let (events, to_send) = mpsc::unbounded();
            ((Master::name(master).into(), events), send_events(master, to_send, clock))
        };
        let (events, senders): (_, Vec<_>) = masters.iter().map(queue).unzip();
        let writes = write_receipts(cloud, latest.clone(), to_write, clock);
        let work = async move {
            let (mut written, unsent) = tokio::join!(writes, join_all(senders));
            written.failures.extend(unsent.into_iter().flatten());
            written
        };
        (Self { latest, receipts, events }, work)
    }

    pub fn has_backlog(&self) -> bool {
        self.receipts.len() > FEW.0 || self.events.iter().any(|(_, events)| events.len() > FEW.1)
    }

    pub fn write_receipt(&self, scope: Scope, receipt: Receipt) {
        // Each master may bring the same instance.
        if self.latest.note(&receipt) {
            // The receivers outlive every sender, so this cannot fail.
            let _ = self.receipts.unbounded_send((scope, receipt));
        }
    }

    pub(super) fn announce(&self, change: &Decision, instance: Option<&Instance>) {
        let tag = format!("saltgate/{}/{}", change.verdict.action(), change.minion_id.as_deref().unwrap_or_default());
        let instance = instance.map(|Instance { zone, vpc, image, private_ip, private_dns, tags, .. }| {
            json!({"zone": zone, "vpc": vpc, "image": image, "private_ip": private_ip, "private_dns": private_dns, "tags": tags})
        });
        if let Some((_, events)) = self.events.iter().find(|(master, _)| change.master.as_ref() == Some(master)) {
            let _ = events.unbounded_send((tag, json!({"decision": change, "instance": instance})));
        }
    }
}

async fn write_receipts(
    cloud: &impl Cloud,
    latest: Receipts,
    receipts: mpsc::UnboundedReceiver<(Scope, Receipt)>,
    clock: Clock,
) -> Written {
    let mut results = receipts
        .map(async |(scope, receipt)| (latest.write(cloud, &scope, &receipt, clock).await, receipt.instance))
        .buffer_unordered(RECEIPTS_AT_ONCE);
    let (mut receipts, mut failures) = (Vec::new(), Vec::new());
    while let Some((result, instance)) = results.next().await {
        match result {
            Ok(is_written) => receipts.extend(is_written.then_some(instance)),
            Err(failure) => failures.push((instance, failure)),
        }
    }
    Written { receipts, failures: by_cause("no receipt was written", failures) }
}

async fn send_events(
    master: &impl Master,
    mut events: mpsc::UnboundedReceiver<(String, Value)>,
    clock: Clock,
) -> Option<Failure> {
    let (mut unsent, mut failures) = (Vec::new(), Vec::new());
    while let Some((tag, data)) = events.next().await {
        if failures.len() < MOST_FAILED_EVENTS {
            let Err(failure) = clock.bound_salt(master.announce(&tag, data)).await else { continue };
            failures.push(failure);
        }
        unsent.push(tag);
    }
    let failure = failures.pop()?;
    let message = format!("{} may not have reached the event bus: {failure}", some_of(unsent));
    Some(Failure { message, ..failure.on_master(master.name()) })
}
