//! From the text of a groups document to its groups, or to the line that is wrong.

mod check;
mod document;
mod pattern;
#[cfg(test)]
mod schema;
#[cfg(test)]
mod tests;
mod typography;

use std::{fs::File, io::Read, path::Path};

use serde_saphyr::NonFiniteFloatPolicy;

use self::check::USE_QUOTES;
use crate::model::{Fallible, Fault, Group, Rules};

/// In bytes, as it is written and again with its aliases expanded.
const LARGEST: usize = 64 << 10;
/// A list of a tag's values is six deep, and a merge adds to that.
const DEEPEST: usize = 16;

const TOO_LARGE: &str = "it is over the limit of 64 KiB; use * in place of long lists";
const FORM: &str = "groups is a list, and a group, its match and its tags are keys with values, as in \
    groups: [{name: db, match: {tags: {Tier: db}}}]";

/// `source` says where the text is from. `rules` are the stack's own.
pub fn read(text: &str, source: &str, rules: &Rules) -> Fallible<Vec<Group>> {
    let groups = parse(text).and_then(|document| check::groups(&document, text, rules));
    groups.map_err(|problem| Fault::BadParameter.because(format!("the groups in {source} cannot be used: {problem}")))
}

/// The text of a file, in UTF-8 or, after a byte order mark, UTF-16.
pub fn load(path: &Path) -> Fallible<String> {
    let refuse = |fault: Fault, problem: &str| fault.because(format!("{} cannot be used: {problem}", path.display()));
    let mut bytes = Vec::new();
    let read = File::open(path).and_then(|file| file.take(4 * LARGEST as u64).read_to_end(&mut bytes));
    read.map_err(|error| refuse(Fault::BadSettings, &error.to_string()))?;
    match encoding_rs::UTF_8.decode(&bytes) {
        (text, ..) if text.len() > LARGEST => Err(refuse(Fault::BadParameter, TOO_LARGE)),
        (text, _, is_damaged) if is_damaged || text.contains('\0') => {
            Err(refuse(Fault::BadParameter, "it is not UTF-8 text; save it as UTF-8"))
        }
        (text, ..) => Ok(text.into()),
    }
}

fn parse(text: &str) -> Result<document::Document, String> {
    if text.len() > LARGEST {
        return Err(TOO_LARGE.into());
    }
    typography::check_document(text)?;
    let options = serde_saphyr::options! {
        // Each use of an alias counts against these again.
        budget: serde_saphyr::budget! {
            max_total_scalar_bytes: LARGEST,
            max_nodes: LARGEST,
            max_depth: DEEPEST,
            enforce_alias_anchor_ratio: false,
        },
        non_finite_float_policy: NonFiniteFloatPolicy::PassThrough,
        with_snippet: false,
    };
    serde_saphyr::from_str_with_options(text, options).map_err(|error| {
        let number = error.location().and_then(|place| usize::try_from(place.line()).ok());
        let line = number.and_then(|number| text.lines().nth(number.saturating_sub(1))).unwrap_or_default();
        let cause = error.render_with_formatter(&serde_saphyr::UserMessageFormatter);
        let advice = match error.original_error() {
            _ if error.budget_breach().is_some() => {
                return format!(
                    "with its aliases expanded, it is over the limit of 64 KiB or of {DEEPEST} levels at line {}; \
                     use fewer aliases",
                    number.unwrap_or(1)
                );
            }
            _ if text.trim().is_empty() => return "it is empty; write version: 1, and a list under groups".into(),
            _ if line.starts_with("```") => "remove the lines of ``` that Markdown puts around code",
            serde_saphyr::Error::ExternalMessage { .. } | serde_saphyr::Error::UnknownAnchor { .. }
                if line.contains(['{', '*']) =>
            {
                USE_QUOTES
            }
            serde_saphyr::Error::Unexpected { .. } => FORM,
            _ => "correct that line",
        };
        Vec::from_iter([cause, advice.into()].into_iter().chain(typography::suspect(line))).join("; ")
    })
}
