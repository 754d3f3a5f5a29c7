//! The receipts that may trail. EC2 takes them slowly, so they are written beside the looks.

use std::{collections::HashSet, future::ready};

use futures::StreamExt;

use super::{ledger::Ledger, queue::Queue};
use crate::{model::*, ports::Cloud};

const AT_ONCE: usize = 4;

pub type Receipts = Queue<(Scope, Receipt)>;

/// The writer's failures are warnings, as the next sweep makes up for them.
pub fn writer(cloud: &impl Cloud, dry_run: bool) -> (Receipts, impl Future<Output = Ledger>) {
    let (queue, receipts) = Receipts::open();
    let writer = async move {
        // Each master's pass may bring the same instance.
        let mut seen = HashSet::new();
        let mut results = (receipts.filter(|(_, receipt)| ready(seen.insert(receipt.instance.clone()))))
            .map(async |(scope, receipt)| if dry_run { Ok(()) } else { write(cloud, &scope, &receipt).await })
            .buffer_unordered(AT_ONCE);
        let mut ledger = Ledger::default();
        while let Some(result) = results.next().await {
            match result {
                Ok(()) => ledger.receipts += 1,
                Err(failure) => ledger.warn(failure),
            }
        }
        ledger
    };
    (queue, writer)
}

pub async fn write(cloud: &impl Cloud, scope: &Scope, receipt: &Receipt) -> Fallible<()> {
    cloud.write_receipt(scope, receipt).await.map_err(|failure| Failure {
        message: format!("a receipt was not written: {failure}"),
        instance_id: Some(receipt.instance.clone()),
        ..failure.in_scope(scope)
    })
}
