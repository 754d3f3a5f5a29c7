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
    /// Takes in a write that the master has shown, so that it does not pass for news.
    pub fn apply(&mut self, decision: &Decision) {
        match (decision.verdict, &decision.minion_id) {
            (Verdict::Accept(_), Some(name)) => self.keys.entry(name.clone()).or_default().accept(),
            (Verdict::Revoke(_), Some(name)) => drop(self.keys.remove(name)),
            _ => {}
        }
    }
}
