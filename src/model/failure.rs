//! What went wrong, in words that name the cause and the fix.

use serde::{Deserialize, Serialize};
use strum::Display;

use super::{Account, InstanceId, Region, Scope};

/// The `type` of a report's error, and the `errorType` of a failed invocation.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Display, Serialize, Deserialize)]
pub enum Fault {
    BadPayload,
    BadSettings,
    BadParameter,
    SaltUnreachable,
    SaltTls,
    SaltLogin,
    SaltForbidden,
    SaltMisconfigured,
    SaltFailed,
    KeyMismatch,
    /// `admit` or `prune` was asked for something that the rules forbid.
    Refused,
    SharedKey,
    /// One of saltgate's tags on an instance cannot be read, and so has no effect.
    BadTag,
    AwsDenied,
    AwsFailed,
}

impl Fault {
    pub fn because(self, message: impl Into<String>) -> Failure {
        Failure { fault: self, message: message.into(), master: None, account: None, region: None, instance_id: None }
    }

    /// Whether trying again later may help, with nobody changing anything.
    pub fn is_transient(self) -> bool {
        matches!(self, Self::SaltUnreachable | Self::AwsFailed)
    }
}

/// The message never holds a secret, nor the body of a reply that might echo one.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[error("{message}")]
pub struct Failure {
    #[serde(rename = "type")]
    pub fault: Fault,
    pub message: String,
    pub master: Option<String>,
    pub account: Option<Account>,
    pub region: Option<Region>,
    pub instance_id: Option<InstanceId>,
}

impl Failure {
    /// A failure of AWS names its account and region, and so no master.
    pub fn on_master(self, master: &str) -> Self {
        Self { master: self.account.is_none().then(|| master.into()), ..self }
    }

    pub fn on_instance(self, instance: &InstanceId) -> Self {
        Self { instance_id: Some(instance.clone()), ..self }
    }

    pub fn in_scope(mut self, scope: &Scope) -> Self {
        self.account = Some(scope.account.clone());
        self.region = Some(scope.region.clone());
        self
    }
}

pub type Fallible<T> = Result<T, Failure>;
