//! What saltgate concluded about one key, and why.

use serde::{Deserialize, Serialize};
use strum::{Display, IntoStaticStr};

use super::{Account, Fingerprint, GroupChange, HookDecision, Instance, InstanceId, Key, KeyState, Region, Scope};

pub const WRONG_KEY: &str = "wrong key";
pub const REVIEW: &str = "review";

/// Declares one action's reasons.
macro_rules! reasons {
    ($action:ident: $($reason:ident),+) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, IntoStaticStr, Serialize, Deserialize)]
        #[serde(rename_all = "snake_case")]
        #[strum(serialize_all = "snake_case")]
        pub enum $action { $($reason),+ }

        impl $action {
            const ALL: &[Verdict] = &[$(Verdict::$action(Self::$reason)),+];
        }

        impl From<$action> for Verdict {
            fn from(reason: $action) -> Self {
                Self::$action(reason)
            }
        }
    };
}

reasons!(Accept: Inventory, Tag, Console, Preseed, Receipt, Operator);
reasons!(Revoke: Terminated, Expired, Orphan, Squatter);
reasons!(
    Hold: NoKey, NoInstance, NotRunning, Unknown, Policy, TooOld, Expired, Ambiguous, Conflict, NoProof, WrongProof,
    SharedKey, WrongFingerprint, WrongInstance, UnsafeId, BadKey, Orphan, PruneLimit, RoleLimit, Deferred
);
reasons!(Keep: Healthy, Stopped);
reasons!(Ignore: Unmanaged, Protected, Rejected, Unwatched, NotWaiting);

/// An action with its reason.
#[derive(Clone, Copy, Debug, PartialEq, Eq, IntoStaticStr, Serialize, Deserialize)]
#[serde(tag = "action", content = "reason", rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Verdict {
    Accept(Accept),
    Revoke(Revoke),
    Hold(Hold),
    Keep(Keep),
    Ignore(Ignore),
}

impl Default for Verdict {
    fn default() -> Self {
        Self::Hold(Hold::Unknown)
    }
}

impl Verdict {
    pub fn all() -> impl Iterator<Item = Self> {
        [Accept::ALL, Revoke::ALL, Hold::ALL, Keep::ALL, Ignore::ALL].into_iter().flatten().copied()
    }

    pub fn action(self) -> &'static str {
        self.into()
    }

    pub fn reason(self) -> &'static str {
        match self {
            Self::Accept(reason) => reason.into(),
            Self::Revoke(reason) => reason.into(),
            Self::Hold(reason) => reason.into(),
            Self::Keep(reason) => reason.into(),
            Self::Ignore(reason) => reason.into(),
        }
    }

    pub fn is(self, reason: impl Into<Self>) -> bool {
        self == reason.into()
    }

    /// Whether a report lists it without being asked to.
    pub fn is_news(self) -> bool {
        !matches!(self, Self::Keep(_) | Self::Ignore(_))
    }

    /// What wants a person comes first.
    pub fn rank(self) -> u8 {
        match self {
            Self::Hold(Hold::Conflict | Hold::WrongProof | Hold::SharedKey | Hold::Ambiguous) => 0,
            Self::Hold(_) => 1,
            Self::Revoke(_) => 2,
            Self::Accept(_) => 3,
            Self::Ignore(_) => 4,
            Self::Keep(_) => 5,
        }
    }

    /// Whether the key changes hands.
    pub fn is_change(self) -> bool {
        matches!(self, Self::Accept(_) | Self::Revoke(_))
    }
}

/// What led to a decision. The log calls it `trigger`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Display, Serialize)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Origin {
    #[default]
    Event,
    Sweep,
    Operator,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Decision {
    pub master: Option<String>,
    /// A stranger's text, when the id is unsafe.
    pub minion_id: Option<String>,
    pub instance_id: Option<InstanceId>,
    pub account: Option<Account>,
    pub region: Option<Region>,
    /// The instance's.
    pub group: Option<String>,
    pub fingerprint: Option<Fingerprint>,
    #[serde(flatten)]
    pub verdict: Verdict,
    pub detail: String,
    /// The key's state when the decision was made.
    pub key_state: Option<KeyState>,
    pub event_id: Option<String>,
    /// The next command, where a person can act.
    pub fix: Option<String>,
    /// Only under `--groups-file`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub group_change: Option<Box<GroupChange>>,
    #[serde(skip)]
    pub origin: Origin,
    /// A live instance's pending key that is held, and not on purpose.
    #[serde(skip)]
    pub is_stuck: bool,
    /// It says something about roles that a report lists, whatever the verdict.
    #[serde(skip)]
    pub is_about_roles: bool,
}

/// Told of each change as soon as it shows.
pub type OnChange<'a> = &'a (dyn Fn(Change) + Sync);

#[derive(Clone, Copy)]
pub enum Change<'a> {
    /// An accept or a revoke.
    Key(&'a Decision),
    /// A lifecycle action that was completed.
    Hook(&'a HookDecision),
}

impl Decision {
    pub fn new(verdict: impl Into<Verdict>, detail: impl Into<String>) -> Self {
        Self { verdict: verdict.into(), detail: detail.into(), ..Self::default() }
    }

    pub fn on_key(mut self, name: &str, key: &Key) -> Self {
        self.minion_id = Some(name.into());
        self.fingerprint = key.fingerprint();
        self.key_state = key.state();
        self
    }

    pub fn on_instance(self, instance: &Instance) -> Self {
        self.on_id(&instance.id, Some(&instance.scope))
    }

    pub fn on_id(mut self, id: &InstanceId, scope: Option<&Scope>) -> Self {
        self.instance_id = Some(id.clone());
        self.account = scope.map(|scope| scope.account.clone());
        self.region = scope.map(|scope| scope.region.clone());
        self
    }

    pub fn is_on(&self, name: &str) -> bool {
        self.minion_id.as_deref() == Some(name)
    }

    pub fn is_about(&self, instance: &InstanceId) -> bool {
        self.instance_id.as_ref() == Some(instance)
    }

    pub fn is_accepted_in_doubt(&self) -> bool {
        matches!(self.verdict, Verdict::Hold(_)) && self.key_state == Some(KeyState::Accepted)
    }

    /// A live instance's accepted key that no template covers, so that nothing would revoke it.
    pub fn is_uncovered(&self) -> bool {
        self.verdict.is(Ignore::Unmanaged) && self.key_state == Some(KeyState::Accepted) && self.instance_id.is_some()
    }

    /// A sound key whose minion has not earned its group's roles.
    pub fn lacks_roles(&self) -> bool {
        matches!(self.verdict, Verdict::Keep(_)) && self.fix.is_some()
    }

    /// The action, for people. To them "hold" says that a key is kept out, so it is not the word for one that is in.
    pub fn label(&self) -> &'static str {
        match self.verdict {
            _ if !self.is_accepted_in_doubt() => self.verdict.action(),
            Verdict::Hold(Hold::WrongProof) => WRONG_KEY,
            _ => REVIEW,
        }
    }

    /// Replaces the conclusion, and keeps what it is about.
    pub fn overrule(&mut self, verdict: impl Into<Verdict>, detail: impl Into<String>) {
        self.verdict = verdict.into();
        self.detail = detail.into();
        self.fix = None;
    }
}
