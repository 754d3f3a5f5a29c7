//! The vocabulary. Outside text is parsed once, here, into types that cannot be wrong.

mod decision;
mod failure;
mod fingerprint;
mod ids;
mod instance;
mod inventory;
mod key;
mod policy;
mod report;
mod request;
mod rules;
mod template;
mod text;

pub use decision::*;
pub use failure::*;
pub use fingerprint::*;
pub use ids::*;
pub use instance::*;
pub use inventory::*;
pub use key::*;
pub use policy::*;
pub use report::*;
pub use request::*;
pub use rules::*;
pub use template::*;
pub use text::*;
