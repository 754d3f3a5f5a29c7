//! What one request's passes, on their several masters, know of each other.

use std::{
    cell::{OnceCell, RefCell},
    collections::HashMap,
    time::Duration,
};

use tokio::time::Instant;

use crate::model::*;

/// How long the other masters wait for a minion that one master has. A minion with several
/// masters asks them all within seconds, and one with a standby never asks that.
const GRACE: Duration = Duration::from_secs(30);

#[derive(Default)]
pub struct Shared {
    /// The keys chosen on inventory alone, whose receipts EC2 may not show yet, and by which master.
    chosen: RefCell<HashMap<InstanceId, (String, Receipt)>>,
    /// When the event's instance was first seen with an accepted key.
    joined: OnceCell<Instant>,
}

impl Shared {
    /// Refuses, with the master's name, if another master has chosen another key for the instance.
    pub fn choose(&self, master: &str, receipt: &Receipt) -> Result<(), String> {
        let mut chosen = self.chosen.borrow_mut();
        if let Some((other, _)) = chosen.get(&receipt.instance).filter(|(by, key)| by != master && key != receipt) {
            return Err(other.clone());
        }
        chosen.insert(receipt.instance.clone(), (master.into(), receipt.clone()));
        Ok(())
    }

    /// Takes in one master's decision on the event's instance.
    pub fn note(&self, decision: &Decision) {
        if matches!(decision.verdict, Verdict::Accept(_) | Verdict::Keep(_)) {
            self.joined.get_or_init(Instant::now);
        }
    }

    pub fn limit(&self, wait: Duration) -> Duration {
        self.joined.get().map_or(wait, |joined| wait.min(GRACE.saturating_sub(joined.elapsed())))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::sim::fixtures::*;

    #[test]
    fn two_masters_may_choose_the_same_key_but_not_different_ones() {
        let receipt =
            |key| Receipt { instance: ID.parse().unwrap(), fingerprint: key_of(key), minion: ID.parse().unwrap() };
        let shared = Shared::default();
        assert_eq!(shared.choose("a", &receipt("real")), Ok(()));
        assert_eq!(shared.choose("b", &receipt("impostor")), Err("a".into()));
        assert_eq!(shared.choose("b", &receipt("real")), Ok(()));
    }

    #[tokio::test(start_paused = true)]
    async fn a_standby_waits_only_a_little_longer_than_the_master_that_has_the_key() {
        let (shared, wait) = (Shared::default(), Duration::from_secs(300));
        assert_eq!(shared.limit(wait), wait);
        shared.note(&Decision::new(Keep::Healthy, ""));
        tokio::time::sleep(Duration::from_secs(20)).await;
        assert_eq!(shared.limit(wait).as_secs(), 10);
    }
}
