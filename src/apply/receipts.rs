//! Writing receipts, so that an instance is left with the one for its latest key, however slow EC2 is.

use std::{cell::RefCell, collections::HashMap, rc::Rc};

use tokio::sync::Mutex;

use crate::{
    clock::Clock,
    model::{Fallible, InstanceId, Receipt, Scope},
    ports::Cloud,
};

/// The receipts that one invocation has decided on.
#[derive(Clone, Default)]
pub struct Receipts(Rc<RefCell<HashMap<InstanceId, Latest>>>);

struct Latest {
    receipt: Receipt,
    /// Held during a write, so that an earlier one cannot land after a later one.
    turn: Rc<Mutex<()>>,
}

impl Receipts {
    /// Makes this the instance's latest, and returns whether its name or its key is news.
    pub fn note(&self, receipt: &Receipt) -> bool {
        let is_news = !self.is_latest(receipt);
        let mut all = self.0.borrow_mut();
        let turn = all.get(&receipt.instance).map(|latest| latest.turn.clone()).unwrap_or_default();
        all.insert(receipt.instance.clone(), Latest { receipt: receipt.clone(), turn });
        is_news
    }

    /// Returns false, and writes nothing, if the instance has got another key since this receipt was noted.
    pub async fn write(&self, cloud: &impl Cloud, scope: &Scope, receipt: &Receipt, clock: Clock) -> Fallible<bool> {
        let turn = self.0.borrow().get(&receipt.instance).map(|latest| latest.turn.clone()).unwrap_or_default();
        let _turn = turn.lock().await;
        if !self.is_latest(receipt) {
            return Ok(false);
        }
        let written = clock.bound_aws(cloud.write_receipt(scope, receipt)).await;
        written.map(|()| true).map_err(|failure| failure.in_scope(scope).on_instance(&receipt.instance))
    }

    fn is_latest(&self, Receipt { instance, minion, fingerprint, .. }: &Receipt) -> bool {
        self.0.borrow().get(instance).is_some_and(|latest| latest.receipt.is_for(minion, *fingerprint))
    }
}
