//! Telling the master's event bus of accepts and revocations. Salt takes about a second for each,
//! so they go out beside the looks.

use futures::StreamExt;
use serde_json::{Value, json};

use super::queue::Queue;
use crate::{model::*, ports::Master};

const MAX_FAILURES: usize = 3;

pub struct Announcement {
    tag: String,
    data: Value,
}

impl Announcement {
    pub fn of(decision: &Decision, inventory: &Inventory) -> Self {
        let tag =
            format!("saltgate/{}/{}", decision.verdict.action(), decision.minion_id.as_deref().unwrap_or_default());
        let instance = decision.instance_id.as_ref().and_then(|id| inventory.instances.get(id));
        let instance = instance.map(|Instance { zone, vpc, image, private_ip, private_dns, tags, .. }| {
            json!({"zone": zone, "vpc": vpc, "image": image, "private_ip": private_ip, "private_dns": private_dns, "tags": tags})
        });
        Self { tag, data: json!({"decision": decision, "instance": instance}) }
    }
}

/// The sender ends with what went wrong.
pub fn sender(master: &impl Master) -> (Queue<Announcement>, impl Future<Output = Option<Failure>>) {
    let (queue, mut events) = Queue::open();
    let sender = async move {
        let (mut unsent, mut failures) = (Vec::new(), Vec::new());
        while let Some(Announcement { tag, data }) = events.next().await {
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
    (queue, sender)
}
