//! The settings that bear on decisions.

use globset::GlobSet;
use jiff::SignedDuration;
use strum::{Display, EnumString, VariantNames};

use super::{Instance, Policy, Receipt, Templates};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Display, EnumString, VariantNames)]
#[strum(serialize_all = "snake_case", ascii_case_insensitive)]
pub enum Admission {
    Inventory,
    Tag,
    Console,
    Preseed,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, EnumString, VariantNames)]
#[strum(serialize_all = "snake_case", ascii_case_insensitive)]
pub enum RevokeOn {
    Event,
    Sweep,
}

#[derive(Debug)]
pub struct Rules {
    pub templates: Templates,
    pub protected: GlobSet,
    pub policy: Policy,
    pub admission: Admission,
    pub window: SignedDuration,
    pub key_wait: SignedDuration,
    pub watch_events: bool,
    pub receipts: bool,
    pub revoke_on: RevokeOn,
    pub prune_orphans: bool,
    pub max_prune: usize,
    pub salt_events: bool,
    pub dry_run: bool,
}

impl Rules {
    /// With `Receipts` off, a tag that is left over counts for nothing.
    pub fn receipt_of(&self, instance: &Instance) -> Option<Receipt> {
        instance.receipt().filter(|_| self.receipts)
    }
}
