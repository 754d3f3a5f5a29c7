//! Reports for people, for logs and for CloudWatch.

mod fit;
pub mod log;
pub mod metrics;
pub mod people;

pub use self::fit::{printable, shorten};
