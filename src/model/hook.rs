//! Auto Scaling's lifecycle hooks and Spot warnings: who waits, and what saltgate made of that.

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
    /// Only in a report. To a master, it is a termination.
    Spot,
}

impl Transition {
    /// What the master's settings call its states.
    pub fn states(self) -> &'static str {
        match self {
            Self::Launch => "launch",
            Self::Terminate | Self::Spot => "drain",
        }
    }

    /// Whether an instance in this state, or in none, may be about to wait. Auto Scaling's answers lag a little.
    pub fn may_follow(self, state: Option<&str>) -> bool {
        match (self, state) {
            (_, Some("Warmed:Pending" | "Warmed:Running" | "Warmed:Stopped" | "Warmed:Hibernated")) => true,
            (Self::Launch, Some("ReplacingRootVolume:Proceed" | "RootVolumeReplaced")) => true,
            (Self::Launch, state) => matches!(state, None | Some("Pending" | "Standby")),
            (_, state) => {
                matches!(state, Some("InService" | "Terminating" | "Warmed:Terminating" | "ReplacingRootVolume"))
            }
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
    /// An instance refresh is about to boot it from a fresh disk. The launch hook follows.
    #[strum(to_string = "ReplacingRootVolume:Wait")]
    #[serde(rename = "ReplacingRootVolume:Wait")]
    ReplacingRootVolume,
    /// Not a state of Auto Scaling's. It marks the record of a drain that a Spot warning began.
    #[strum(to_string = "SpotInterruption")]
    #[serde(rename = "SpotInterruption")]
    Spot,
}

impl WaitState {
    pub fn transition(self) -> Option<Transition> {
        match self {
            Self::Pending => Some(Transition::Launch),
            Self::WarmedPending => None,
            _ => Some(Transition::Terminate),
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
    /// This invocation accepted its first key, during this wait or just before it.
    pub has_just_joined: bool,
}

/// What one pass learned from Auto Scaling. An instance that is in neither map was not asked about, or got no answer.
#[derive(Debug, Default)]
pub struct Scaling {
    pub waiting: BTreeMap<InstanceId, Waiting>,
    /// Each with its state, if it is in a group at all.
    pub not_waiting: BTreeMap<InstanceId, Option<String>>,
    /// The keys could not wait for its answer, so a later pass decides on the hooks.
    pub is_late: bool,
}

impl Scaling {
    /// The instances that are shown past their launch hooks: in service or in the warm pool, or about to be.
    pub fn launched(&self) -> impl Iterator<Item = &InstanceId> {
        const STATES: [&str; 6] = [
            "Pending:Proceed",
            "InService",
            "Warmed:Pending:Proceed",
            "Warmed:Running",
            "Warmed:Stopped",
            "Warmed:Hibernated",
        ];
        let shown = self.not_waiting.iter().filter_map(|(id, state)| Some((id, state.as_deref()?)));
        shown.filter(|(_, state)| STATES.contains(state)).map(|(id, _)| id)
    }

    pub fn awaits_launch(&self, id: &InstanceId) -> bool {
        self.waiting.get(id).is_some_and(|waiting| waiting.state.allows(Transition::Launch))
    }
}

/// What an event says beyond its instance's id and state.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Notice {
    Hook(HookEvent),
    Spot(SpotWarning),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SpotWarning {
    /// As the event states it.
    pub time: Timestamp,
    pub hibernates: bool,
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

/// One instance on one hook, or with a Spot warning.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct HookDecision {
    /// The instance.
    pub instance_id: InstanceId,
    /// Its minion, if it has an accepted key.
    pub minion_id: Option<MinionId>,
    /// Its account.
    pub account: Account,
    /// Its region.
    pub region: Region,
    /// Its Auto Scaling group. A Spot warning has none.
    pub auto_scaling_group: Option<String>,
    /// The hook's name. A Spot warning has none.
    pub hook: Option<String>,
    /// `launch`, `terminate` or `spot`.
    pub transition: Transition,
    /// `continued`, `waiting` or `failed`. Failed states do not fail the invocation. A Spot drain is `waiting` once it
    /// is sent, and `continued` if nothing is left to run.
    pub outcome: HookOutcome,
    /// The master that runs the states.
    pub master: Option<String>,
    /// The states' job id.
    pub jid: Option<String>,
    /// Why, with the ids of the states that failed.
    pub detail: String,
    /// The next command, if a person can act.
    pub fix: Option<String>,
    /// A launch whose minion has long been due, and has not come.
    #[serde(skip)]
    pub is_stuck: bool,
    /// It is `continued`, but not by this invocation.
    #[serde(skip)]
    pub is_by_others: bool,
}

impl HookDecision {
    /// Whether this invocation completes the hook. A Spot warning has none.
    pub fn is_change(&self) -> bool {
        self.outcome == HookOutcome::Continued && self.hook.is_some() && !self.is_by_others
    }

    /// Whether saltgate has nothing more to do for it. No hook is there to complete when a Spot drain ends.
    pub fn is_answered(&self) -> bool {
        self.outcome != HookOutcome::Waiting || self.transition == Transition::Spot && self.jid.is_some()
    }

    pub fn scope(&self) -> Scope {
        Scope { account: self.account.clone(), region: self.region.clone() }
    }
}
