//! saltgate's parsers as a library, which saltgate itself is not.

#[path = "../../src/model/mod.rs"]
pub mod model;
#[path = "../../src/payload/mod.rs"]
pub mod payload;
