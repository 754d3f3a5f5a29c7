//! What a pass needs from the world. `salt` and `aws` provide it, and so does the simulation.

use secrecy::SecretString;

use crate::model::{Fallible, Instance, KeyState, Keys, MinionId, Query, Receipt, Scope};

/// One master's key API. Reads retry by themselves; writes never do.
pub trait Master {
    fn name(&self) -> &str;
    /// Every name with its states.
    async fn list(&self) -> Fallible<Keys>;
    /// Those of `ids` that exist, with their fingerprints.
    async fn print(&self, ids: &[MinionId]) -> Fallible<Keys>;
    async fn accept(&self, ids: &[MinionId]) -> Fallible<()>;
    async fn delete(&self, entries: &[(KeyState, MinionId)]) -> Fallible<()>;
}

/// The fleet's side.
pub trait Cloud {
    /// saltgate's own account and region.
    async fn home(&self) -> Fallible<Scope>;
    async fn watched(&self) -> Fallible<Vec<Scope>>;
    /// Every page of the answer, or a failure: never a part.
    async fn instances(&self, scope: &Scope, query: &Query) -> Fallible<Vec<Instance>>;
    async fn write_receipt(&self, scope: &Scope, receipt: &Receipt) -> Fallible<()>;
}

/// Where the master's credentials and certificates are kept.
pub trait Vault {
    async fn secret(&self, name: &str) -> Fallible<SecretString>;
}
