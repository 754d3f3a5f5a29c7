//! A master's keys, as a waiter last saw them.

use jiff::Timestamp;

use crate::model::*;

#[derive(Clone)]
pub struct Listing {
    pub keys: Keys,
    /// When the call began.
    pub taken: Timestamp,
}

impl Listing {
    /// Whether someone else has accepted a key since.
    pub fn lacks_an_accept_in(&self, later: &Keys) -> bool {
        let was_accepted = |name| self.keys.get(name).is_some_and(|key: &Key| key.is(KeyState::Accepted));
        later.iter().any(|(name, key)| key.is(KeyState::Accepted) && !was_accepted(name))
    }

    /// Takes in a write that the master has shown, so that it does not pass for news.
    pub fn apply(&mut self, decision: &Decision) {
        match (decision.verdict, &decision.minion_id) {
            (Verdict::Accept(_), Some(name)) => self.keys.entry(name.clone()).or_default().accept(),
            (Verdict::Revoke(_), Some(name)) => drop(self.keys.remove(name)),
            _ => {}
        }
    }
}
