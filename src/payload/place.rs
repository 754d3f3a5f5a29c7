//! Where in a payload a value is, so that an error can name it.

use std::fmt::Display;

use serde_json::Value;

use crate::model::{Failure, Fallible, Fault, quoted};

#[derive(Clone, Default)]
pub struct Place {
    /// Such as `.Records[0].body`.
    pub path: String,
    /// How many wrappers are around it.
    pub depth: usize,
}

impl Place {
    pub fn member(&self, name: &str) -> Self {
        Self { path: format!("{}.{name}", self.path), depth: self.depth + 1 }
    }

    pub fn refuse(&self, problem: impl Display) -> Failure {
        Fault::BadPayload.because(match self.path.trim_start_matches('.') {
            "" => format!("the payload {problem}"),
            path => format!("{path} in the payload {problem}"),
        })
    }

    /// Parses the text of a member. An error from `parse` finishes the sentence "expected …".
    pub fn read<T, E: Display>(&self, name: &str, value: &Value, parse: impl Fn(&str) -> Result<T, E>) -> Fallible<T> {
        parse(value.as_str().unwrap_or_default().trim()).map_err(|expected| {
            let found = match value {
                Value::Null => "missing".into(),
                Value::String(text) => quoted(text),
                other => quoted(&other.to_string()),
            };
            self.member(name).refuse(format!("is {found}; expected {expected}"))
        })
    }
}
