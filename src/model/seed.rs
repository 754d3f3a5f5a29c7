//! A key that the master makes for an instance, and the parameter that carries it there.

use jiff::Timestamp;
use secrecy::SecretString;

use super::{InstanceId, MinionId, Scope};

pub struct KeyPair {
    pub private: SecretString,
    pub public: String,
}

/// An instance's parameter. It is first a claim, which is the lock, and then holds the key.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Seed {
    pub instance: InstanceId,
    pub scope: Scope,
    pub is_stored: bool,
    pub version: i64,
    pub changed: Timestamp,
}

impl MinionId {
    /// `key.gen_accept` silently drops underscores, and dots at either end.
    pub fn survives_generation(&self) -> bool {
        !self.as_str().contains('_') && self.as_str().trim_matches('.') == self.as_str()
    }
}
