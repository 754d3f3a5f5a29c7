//! What saltgate concluded about one key, and why.

use serde::{Deserialize, Serialize};
use strum::{Display, IntoStaticStr};

use super::{
    Account, Fingerprint, GroupChange, HookDecision, Instance, InstanceId, Key, KeyState, MinionId, Region, Scope,
};

pub const WRONG_KEY: &str = "wrong key";
pub const REVIEW: &str = "review";
/// Stands in a fix where only the instance itself can be asked for the value.
pub const ANY_FINGERPRINT: &str = "--fingerprint FINGERPRINT";

/// Declares one action's reasons. `make reference` copies their doc comments to the docs.
macro_rules! reasons {
    ($action:ident: $($(#[$meaning:meta])+ $reason:ident,)+) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, IntoStaticStr, Serialize, Deserialize)]
        #[serde(rename_all = "snake_case")]
        #[strum(serialize_all = "snake_case")]
        pub enum $action { $($(#[$meaning])+ $reason),+ }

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

reasons! { Accept:
    /// The admission is `inventory`, and the instance is younger than `AdmissionWindow`.
    Inventory,
    /// The key matches the proof in the instance's tag.
    Tag,
    /// The key matches the proof on the instance's console.
    Console,
    /// The master made the key.
    Preseed,
    /// The instance has joined with this id and this key before.
    Receipt,
    /// Someone ran `admit`.
    Operator,
}

reasons! { Revoke:
    /// The instance is shutting down or terminated.
    Terminated,
    /// The instance's `saltgate:expires` tag has passed.
    Expired,
    /// No instance owns the key, and `prune` or `PruneOrphans` deleted it.
    Orphan,
    /// The key was not the instance's own: it kept the real one out, or contradicted a new instance's proof and had no
    /// receipt.
    Squatter,
    /// Someone ran `admit --replace` with another key.
    Replaced,
}

reasons! { Hold:
    /// The minion has no key pending.
    NoKey,
    /// No watched account and region has the instance, so the key may be a stranger's.
    NoInstance,
    /// The instance is pending or stopped, and the key is judged again once it runs.
    NotRunning,
    /// The master or an account did not answer, the write failed, or the key changed meanwhile, so saltgate will try
    /// again.
    Unknown,
    /// The policy or the groups keep the instance out under this id, its `saltgate:expires` tag cannot be read, or AWS
    /// manages it, as under EKS Auto Mode.
    Policy,
    /// Under `inventory`, the instance started longer ago than `AdmissionWindow`.
    TooOld,
    /// The instance's `saltgate:expires` tag has passed.
    Expired,
    /// The name or the fingerprint fits several instances, or an accepted key would be an orphan but its name nearly
    /// fits a live instance.
    Ambiguous,
    /// Two keys claim one instance, or its console names another key than it joined with, so one may be an impostor's.
    Conflict,
    /// The instance has published no proof or, under `preseed`, the master did not make this key.
    NoProof,
    /// The key is not the one that the instance published.
    WrongProof,
    /// Another live instance has joined with the same key, or proves it too.
    SharedKey,
    /// No key on the master has the fingerprint that `admit --fingerprint` gave.
    WrongFingerprint,
    /// The key cannot be tied to the instance that `admit --instance` named.
    WrongInstance,
    /// The id has characters that Salt would expand or drop, so saltgate can neither accept nor delete the key.
    UnsafeId,
    /// The pending key is not an RSA public key in PEM, is over 16 KiB, or cannot be read.
    BadKey,
    /// The key is accepted, but no instance owns it.
    Orphan,
    /// The key is an orphan, but a safety limit stopped `PruneOrphans`.
    PruneLimit,
    /// The minion keeps a role that it should lose, and its secrets, because more than `MaxRoleLoss` of its group would
    /// lose one.
    RoleLimit,
    /// The next sweep will delete the key.
    Deferred,
}

reasons! { Keep:
    /// The instance is live.
    Healthy,
    /// The instance is stopping or stopped, and keeps its key.
    Stopped,
}

reasons! { Ignore:
    /// The id fits no template, nothing ties it to an instance and its template makes no orphans, or a dead instance
    /// has no key.
    Unmanaged,
    /// The id matches `ProtectedMinions`.
    Protected,
    /// This key is rejected, or another key of the same instance is.
    Rejected,
    /// The event is from an account or a region that is not watched, or is for a hook that `LifecycleHooks` does not
    /// list.
    Unwatched,
    /// The instance is not waiting on the event's lifecycle hook, or the Spot warning does not count.
    NotWaiting,
}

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

    /// Whether it is a hold that an instance which is still starting may get past by itself.
    pub fn may_pass(self) -> bool {
        matches!(self, Self::Hold(Hold::NoProof | Hold::NotRunning | Hold::Unknown))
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
    /// The master's URL.
    pub master: Option<String>,
    /// The key's name, which is a stranger's text when the id is unsafe.
    pub minion_id: Option<String>,
    /// The key's instance.
    pub instance_id: Option<InstanceId>,
    /// The instance's account.
    pub account: Option<Account>,
    /// The instance's region.
    pub region: Option<Region>,
    /// The instance's group. A dead instance may have none, as EC2 drops much of what groups match on.
    pub group: Option<String>,
    /// The key's fingerprint.
    pub fingerprint: Option<Fingerprint>,
    /// What saltgate decided, and why.
    #[serde(flatten)]
    pub verdict: Verdict,
    /// The evidence, in words.
    pub detail: String,
    /// The key's state before any change: `pending`, `accepted`, `denied` or `rejected`.
    pub key_state: Option<KeyState>,
    /// The id of the event that led to the decision.
    pub event_id: Option<String>,
    /// The next command, if a person can act.
    pub fix: Option<String>,
    /// Present only under `--groups-file`, on an accepted key whose group or earned roles would change.
    /// Each side has `group` and `roles`.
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

    /// The key's name, if it is safe to send to a master or to put in a command.
    pub fn safe_id(&self) -> Option<MinionId> {
        self.minion_id.as_deref()?.parse().ok()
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
