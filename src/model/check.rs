//! One line of `explain` or `doctor`.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};
use strum::Display;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Display, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum CheckOutcome {
    Pass,
    Warn,
    Fail,
    /// An earlier failure made it impossible.
    Skip,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Check {
    pub master: Option<String>,
    /// The key or the scope that was checked.
    pub subject: Option<String>,
    pub check: Cow<'static, str>,
    pub outcome: CheckOutcome,
    pub detail: String,
    pub fix: Option<String>,
}

impl Check {
    pub fn new(check: &'static str, outcome: CheckOutcome, detail: impl Into<String>) -> Self {
        Self { master: None, subject: None, check: check.into(), outcome, detail: detail.into(), fix: None }
    }

    pub fn with_fix(self, fix: impl Into<String>) -> Self {
        Self { fix: Some(fix.into()), ..self }
    }
}
