//! Telling the master's event bus of accepts and revocations. Salt takes about a second for each,
//! so they go out beside the looks.

use futures::{StreamExt, channel::mpsc};
use serde_json::{Value, json};

use crate::{model::*, ports::Master};

const MAX_FAILURES: usize = 3;

pub struct Queue(mpsc::UnboundedSender<(String, Value)>);

impl Queue {
    pub fn backlog(&self) -> usize {
        self.0.len()
    }

    pub fn add_changes(&self, decisions: &[Decision], inventory: &Inventory) {
        for decision in decisions.iter().filter(|decision| decision.verdict.is_change()) {
            self.add(decision, decision.instance_id.as_ref().and_then(|id| inventory.instances.get(id)));
        }
    }

    fn add(&self, decision: &Decision, instance: Option<&Instance>) {
        let tag =
            format!("saltgate/{}/{}", decision.verdict.action(), decision.minion_id.as_deref().unwrap_or_default());
        let instance = instance.map(|Instance { zone, vpc, image, private_ip, private_dns, tags, .. }| {
            json!({"zone": zone, "vpc": vpc, "image": image, "private_ip": private_ip, "private_dns": private_dns, "tags": tags})
        });
        // The sender outlives the queue, so this cannot fail.
        let _ = self.0.unbounded_send((tag, json!({"decision": decision, "instance": instance})));
    }
}

/// The sender ends once the queue is dropped and empty, with what went wrong.
pub fn sender(master: &impl Master) -> (Queue, impl Future<Output = Option<Failure>>) {
    let (queue, mut events) = mpsc::unbounded::<(String, Value)>();
    let sender = async move {
        let (mut unsent, mut failures) = (Vec::new(), Vec::new());
        while let Some((tag, data)) = events.next().await {
            // A master that keeps failing is not kept busy with the rest.
            if failures.len() < MAX_FAILURES {
                let Err(failure) = master.announce(&tag, data).await else { continue };
                failures.push(failure);
            }
            unsent.push(tag);
        }
        let failure = failures.pop()?;
        let message = format!("{} may not have reached the event bus: {failure}", some_of(unsent));
        Some(Failure { message, master: Some(master.name().into()), ..failure })
    };
    (Queue(queue), sender)
}
