//! The vocabulary. Outside text is parsed once, here, into types that cannot be wrong.

mod check;
mod decision;
mod expiry;
mod failure;
mod fingerprint;
mod fleet;
mod ids;
mod instance;
mod inventory;
mod key;
mod policy;
mod query;
mod receipt;
mod report;
mod request;
mod rules;
mod template;
mod text;

pub use check::*;
pub use decision::*;
pub use expiry::*;
pub use failure::*;
pub use fingerprint::*;
pub use fleet::*;
pub use ids::*;
pub use instance::*;
pub use inventory::*;
pub use key::*;
pub use policy::*;
pub use query::*;
pub use receipt::*;
pub use report::*;
pub use request::*;
pub use rules::*;
pub use template::*;
pub use text::*;
