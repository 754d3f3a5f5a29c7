//! What `--stack` sends: any payload, with who sent it. The reply is a report even after a failure.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::place::Place;
use crate::model::{Fallible, Operator, Overrides, quoted};

/// In characters. Each is repeated on the log line of every decision.
const LONGEST_TEXT: usize = 1000;

#[derive(Debug, Serialize, Deserialize)]
#[serde(tag = "action", rename_all = "snake_case", deny_unknown_fields)]
pub enum Envelope {
    Run {
        payload: Value,
        #[serde(default)]
        dry_run: bool,
        /// The text of `--groups-file`.
        #[serde(skip_serializing_if = "Option::is_none")]
        groups: Option<String>,
        identity: Option<String>,
        note: Option<String>,
    },
}

impl Envelope {
    pub fn is(value: &Value) -> bool {
        value["action"] == "run"
    }

    /// The payload, how to run it, and who sent it.
    pub fn open(value: &Value) -> Fallible<(Value, Overrides, Operator)> {
        let top = Place::default();
        let Self::Run { payload, dry_run, groups, identity, note: text } =
            Self::deserialize(value).map_err(|error| {
                let problem = quoted(&error.to_string());
                top.refuse(format!("is not understood ({problem}); use the saltgate of the stack's own release"))
            })?;
        let checked = |member: &str, text: Option<String>| {
            let text = text.as_deref().map(note).transpose();
            text.map_err(|expected| top.member(member).refuse(format!("is too long; expected {expected}")))
        };
        let operator = Operator { identity: checked("identity", identity)?, note: checked("note", text)? };
        Ok((payload, Overrides { dry_run, groups }, operator))
    }
}

/// An error finishes the sentence "expected …".
pub fn note(text: &str) -> Result<String, &'static str> {
    text.chars().nth(LONGEST_TEXT).is_none().then(|| text.into()).ok_or("at most 1,000 characters")
}
