//! What saltgate can be asked to do.

use jiff::Timestamp;

use super::{Account, InstanceId, Region, Scope, State};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Request {
    Event(Event),
}

/// An EC2 state change: a hint of where to look, never evidence against EC2's own answer.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Event {
    pub id: Option<String>,
    pub instance: InstanceId,
    pub state: State,
    pub account: Option<Account>,
    pub region: Option<Region>,
    pub time: Option<Timestamp>,
}

impl Event {
    /// The event's scope, with anything that was blanked out taken from saltgate's own.
    pub fn scope(&self, home: &Scope) -> Scope {
        Scope {
            account: self.account.clone().unwrap_or_else(|| home.account.clone()),
            region: self.region.clone().unwrap_or_else(|| home.region.clone()),
        }
    }
}
