//! The writes that may trail an accept: receipts, and events on the master's bus. Both are slow, so
//! they go out beside the passes. Their failures are warnings, since the keys are right without them.

use std::{collections::HashSet, future::ready};

use futures::{StreamExt, channel::mpsc, future::join_all};
use serde_json::{Value, json};

use crate::{
    clock::Clock,
    model::{Decision, Failure, Fallible, Instance, InstanceId, Receipt, Scope, some_of},
    ports::{Cloud, Master},
};

const RECEIPTS_AT_ONCE: usize = 4;
/// A master that keeps failing is not kept busy with the rest.
const MOST_FAILED_EVENTS: usize = 3;
/// As many receipts, and as many events, as go out in a few seconds.
const FEW: (usize, usize) = (25, 4);

#[derive(Clone)]
pub struct FollowUps {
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
        let (receipts, to_write) = mpsc::unbounded();
        let queue = |master| {
            let (events, to_send) = mpsc::unbounded();
            ((Master::name(master).into(), events), send_events(master, to_send, clock))
        };
        let (events, senders): (_, Vec<_>) = masters.iter().map(queue).unzip();
        let work = async move {
            let (mut written, unsent) = tokio::join!(write_receipts(cloud, to_write, clock), join_all(senders));
            written.failures.extend(unsent.into_iter().flatten());
            written
        };
        (Self { receipts, events }, work)
    }

    pub fn has_backlog(&self) -> bool {
        self.receipts.len() > FEW.0 || self.events.iter().any(|(_, events)| events.len() > FEW.1)
    }

    pub fn write_receipt(&self, scope: Scope, receipt: Receipt) {
        // The receivers outlive every sender, so this cannot fail.
        let _ = self.receipts.unbounded_send((scope, receipt));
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

pub(super) async fn write_receipt(cloud: &impl Cloud, scope: &Scope, receipt: &Receipt, clock: Clock) -> Fallible<()> {
    clock.bound_aws(cloud.write_receipt(scope, receipt)).await.map_err(|failure| {
        let message = format!("a receipt was not written: {failure}");
        Failure { message, ..failure.in_scope(scope).on_instance(&receipt.instance) }
    })
}

async fn write_receipts(
    cloud: &impl Cloud,
    receipts: mpsc::UnboundedReceiver<(Scope, Receipt)>,
    clock: Clock,
) -> Written {
    // Each master may bring the same instance.
    let mut seen = HashSet::new();
    let mut results = (receipts
        .filter(|(_, receipt)| ready(seen.insert((receipt.instance.clone(), receipt.fingerprint)))))
    .map(async |(scope, receipt)| write_receipt(cloud, &scope, &receipt, clock).await.map(|()| receipt.instance))
    .buffer_unordered(RECEIPTS_AT_ONCE);
    let mut written = Written::default();
    while let Some(result) = results.next().await {
        match result {
            Ok(instance) => written.receipts.push(instance),
            Err(failure) => written.failures.push(failure),
        }
    }
    written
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
