//! A key that the master makes for an instance, and the parameter that carries it there.

use jiff::{SignedDuration, Timestamp};
use secrecy::SecretString;

use super::{InstanceId, MinionId, Scope};

/// Whoever took a lock has finished by now, or died.
pub const LOCK_LIFE: SignedDuration = SignedDuration::from_mins(2);

pub struct KeyPair {
    pub private: SecretString,
    pub public: String,
}

/// An instance's parameter. It is first a lock, and then holds the key.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PreseedParameter {
    pub instance: InstanceId,
    pub scope: Scope,
    pub has_key: bool,
    pub version: i64,
    pub changed: Timestamp,
}

impl MinionId {
    /// `key.gen_accept` silently drops underscores, and dots at either end.
    pub fn survives_generation(&self) -> bool {
        !self.contains('_') && !self.starts_with('.') && !self.ends_with('.')
    }
}

/// A lock that this invocation took.
#[derive(Clone, Debug)]
pub struct Lock {
    pub instance: InstanceId,
    pub scope: Scope,
    /// The version of the parameter that it wrote.
    pub version: i64,
}
