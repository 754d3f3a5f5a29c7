//! Auto Scaling's lifecycle hooks: who waits on them, and what saltgate made of that.

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};
use strum::{Display, EnumString};

use super::{Account, InstanceId, MinionId, Region, Scope};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Display, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Transition {
    Launch,
    Terminate,
}

impl Transition {
    /// What the master's settings call its states.
    pub fn states(self) -> &'static str {
        match self {
            Self::Launch => "launch",
            Self::Terminate => "drain",
        }
    }

    /// Whether an instance in this state, or in none, may be about to wait. Auto Scaling's answers lag a little.
    pub fn may_follow(self, state: Option<&str>) -> bool {
        match (self, state) {
            (_, Some("Warmed:Pending" | "Warmed:Running" | "Warmed:Stopped" | "Warmed:Hibernated")) => true,
            (Self::Launch, state) => matches!(state, None | Some("Pending" | "Standby")),
            (Self::Terminate, state) => matches!(state, Some("InService" | "Terminating" | "Warmed:Terminating")),
        }
    }
}

/// The lifecycle states in which an instance waits for its hooks.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Display, EnumString, Serialize, Deserialize)]
pub enum WaitState {
    #[strum(to_string = "Pending:Wait")]
    #[serde(rename = "Pending:Wait")]
    Pending,
    #[strum(to_string = "Terminating:Wait")]
    #[serde(rename = "Terminating:Wait")]
    Terminating,
    /// On its way into the warm pool, either newly launched or out of service.
    #[strum(to_string = "Warmed:Pending:Wait")]
    #[serde(rename = "Warmed:Pending:Wait")]
    WarmedPending,
    #[strum(to_string = "Warmed:Terminating:Wait")]
    #[serde(rename = "Warmed:Terminating:Wait")]
    WarmedTerminating,
}

impl WaitState {
    pub fn transition(self) -> Option<Transition> {
        match self {
            Self::Pending => Some(Transition::Launch),
            Self::Terminating | Self::WarmedTerminating => Some(Transition::Terminate),
            Self::WarmedPending => None,
        }
    }

    pub fn allows(self, transition: Transition) -> bool {
        self.transition().is_none_or(|own| own == transition)
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Hook {
    pub name: String,
    pub transition: Transition,
}

/// An instance of an Auto Scaling group, as Auto Scaling lists it.
#[derive(Clone, Debug)]
pub struct Member {
    pub id: InstanceId,
    pub group: String,
    pub state: String,
}

impl Member {
    pub fn wait_state(&self) -> Option<WaitState> {
        self.state.parse().ok()
    }
}

#[derive(Clone, Debug)]
pub struct Waiting {
    pub scope: Scope,
    pub group: String,
    pub state: WaitState,
    /// Those of its group's hooks that `LifecycleHooks` lists, and that this invocation has not completed.
    pub hooks: Vec<Hook>,
    /// For how long this invocation has seen it wait.
    pub seen_for: SignedDuration,
}

/// What one pass learned from Auto Scaling. An instance that is in neither map was not asked about, or got no answer.
#[derive(Debug, Default)]
pub struct Scaling {
    pub waiting: BTreeMap<InstanceId, Waiting>,
    /// Each with its state, if it is in a group at all.
    pub not_waiting: BTreeMap<InstanceId, Option<String>>,
}

/// What a lifecycle event adds to its instance's id. Like any event, it is a hint.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct HookEvent {
    pub hook: Hook,
    pub token: Option<String>,
    /// Its `Destination` is given, and is not the warm pool.
    pub avoids_warm_pool: bool,
    /// Only if the event states it.
    pub time: Option<Timestamp>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Display, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum HookOutcome {
    Failed,
    Waiting,
    Continued,
}

/// One instance on one hook.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct HookDecision {
    pub instance_id: InstanceId,
    pub minion_id: Option<MinionId>,
    pub account: Account,
    pub region: Region,
    pub auto_scaling_group: String,
    pub hook: String,
    pub transition: Transition,
    pub outcome: HookOutcome,
    /// The master that runs the states.
    pub master: Option<String>,
    pub jid: Option<String>,
    pub detail: String,
    /// The next command, where a person can act.
    pub fix: Option<String>,
}

impl HookDecision {
    pub fn scope(&self) -> Scope {
        Scope { account: self.account.clone(), region: self.region.clone() }
    }
}
