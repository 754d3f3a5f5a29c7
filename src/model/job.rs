//! A master's record of the states that it runs on a minion, while that minion's instance waits on a hook.

use std::collections::BTreeMap;

use jiff::SignedDuration;
use serde::{Deserialize, Deserializer, Serialize};

use super::{Account, Fallible, InstanceId, MinionId, Region, Scope, Transition, WaitState};

/// One master's open records.
#[derive(Clone, Debug, Default)]
pub struct Jobs {
    /// When they were listed, by the master's clock. An order leaves alone a record that was opened or closed since.
    pub as_of: String,
    pub records: BTreeMap<MinionId, Job>,
    /// The minions whose record makes no sense, and so counts as none.
    pub unreadable: Vec<MinionId>,
    /// The transitions for which the master's settings name no states.
    pub stateless: Vec<Transition>,
}

#[derive(Clone, Debug, Deserialize)]
pub struct Job {
    pub wait: Wait,
    pub status: JobStatus,
    pub jid: Option<String>,
    /// The ids of the states that failed, in the minion's own words.
    pub failed: Vec<String>,
    #[serde(deserialize_with = "milliseconds")]
    pub age: SignedDuration,
    /// Since the minion was last sent anything.
    #[serde(deserialize_with = "milliseconds")]
    pub idle: SignedDuration,
    /// For how long the minion has missed probes since its last answer. Time in which nobody asked does not count.
    #[serde(deserialize_with = "milliseconds")]
    pub silence: SignedDuration,
}

/// The launch or termination that a record is for.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Wait {
    pub instance_id: InstanceId,
    pub account: Account,
    pub region: Region,
    pub state: WaitState,
    pub transition: Transition,
    /// The hook's name and the event's token, with a space between them, if an event opened the record.
    pub token: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum JobStatus {
    /// The master's settings name none.
    NoStates,
    /// The minion has answered no probe yet.
    Probing,
    Ready,
    Running,
    /// The states were sent, but the minion shows no sign of them.
    Lost,
    /// It keeps ignoring them, so it has run them, and their result did not reach the master.
    NoResult,
    Succeeded,
    Failed,
    /// Its result has been used, and the instance waits for someone else's hook.
    Continued,
}

/// One step for one minion. What runs is set on the master.
#[derive(Clone, Debug, Serialize)]
pub struct Order {
    pub id: MinionId,
    pub action: JobAction,
    /// `None` only to close a record.
    pub wait: Option<Wait>,
}

/// What came of each order that the master did not leave alone: the record's job id, if it has one by now.
pub type Obeyed = BTreeMap<MinionId, Fallible<Option<String>>>;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum JobAction {
    /// Makes a new record in place of any other, and sends a first probe.
    Open,
    /// Asks the minion what it is running.
    Probe,
    /// Sends the states, always under the record's one job id.
    Start,
    /// Makes a new record, and sends the states at once.
    #[serde(rename = "retry")]
    OpenAndStart,
    MarkContinued,
    Close,
}

impl Jobs {
    /// Whether a plan could come out differently, the passing of time aside.
    pub fn differ(&self, other: &Self) -> bool {
        let [ours, theirs] = [self, other].map(|jobs| jobs.records.iter().map(|(id, job)| (id, job.status)));
        ours.ne(theirs)
    }
}

impl Wait {
    pub fn new(id: &InstanceId, scope: &Scope, state: WaitState, transition: Transition) -> Self {
        let Scope { account, region } = scope.clone();
        Self { instance_id: id.clone(), account, region, state, transition, token: None }
    }

    pub fn scope(&self) -> Scope {
        Scope { account: self.account.clone(), region: self.region.clone() }
    }
}

fn milliseconds<'de, D: Deserializer<'de>>(deserializer: D) -> Result<SignedDuration, D::Error> {
    Ok(SignedDuration::from_millis(i64::deserialize(deserializer)?.clamp(0, u32::MAX.into())))
}
