//! The settings that bear on decisions.

use globset::GlobSet;
use jiff::SignedDuration;
use strum::{Display, EnumString, VariantNames};

use super::{Policy, Templates};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Display, EnumString, VariantNames)]
#[strum(serialize_all = "snake_case", ascii_case_insensitive)]
pub enum Admission {
    Inventory,
}

#[derive(Debug)]
pub struct Rules {
    pub templates: Templates,
    pub protected: GlobSet,
    pub policy: Policy,
    pub admission: Admission,
    pub window: SignedDuration,
    pub key_wait: SignedDuration,
    pub dry_run: bool,
}
