//! Reading a template. Each error finishes the sentence "expected …".

use std::str::FromStr;

use regex::RegexBuilder;

use super::{Field, Part, Template};
use crate::model::{is_id_char, quoted};

impl FromStr for Template {
    type Err = String;

    fn from_str(source: &str) -> Result<Self, String> {
        if source.len() > 400 {
            return Err("a template of at most 400 characters".into());
        }
        // A tag's key may have an @ too.
        let (body, account) = match source.rsplit_once('@').filter(|(_, account)| !account.contains('}')) {
            Some((body, account)) => {
                (body, Some(account.parse().map_err(|expected| format!("{expected} after the @"))?))
            }
            None => (source, None),
        };
        let parts = parts(body)?;
        let pattern: String = (parts.iter())
            .map(|part| match part {
                Part::Text(text) => regex::escape(text),
                Part::Field(field) => format!("({})", field.spec().shape),
                Part::Anything => "[A-Za-z0-9._-]*".into(),
            })
            .collect();
        let shape = |lazy| {
            let regex = RegexBuilder::new(&format!("(?i-u)^{pattern}$")).swap_greed(lazy).build();
            regex.map_err(|_| "a template with fewer placeholders")
        };
        let mut template = Self { source: source.into(), shape: shape(false)?, lazy_shape: None, parts, account };
        if !template.carries_instance_id() {
            template.lazy_shape = Some(shape(true)?);
        }
        if template.is_unknown_name() {
            if !template.parts.iter().any(|part| matches!(part, Part::Text(_))) {
                return Err("{instance_id}, or literal text as in EC2AMAZ-*, in a template that has a *".into());
            }
        } else if !template.fields().any(Field::identifies) {
            return Err(
                "a placeholder that tells instances apart, such as {instance_id}, {private_dns} or {tag:Name}".into()
            );
        }
        Ok(template)
    }
}

fn parts(mut rest: &str) -> Result<Vec<Part>, String> {
    let mut parts = Vec::new();
    while let Some(first) = rest.chars().next() {
        let (part, after) = match first {
            '*' => (Part::Anything, rest.trim_start_matches('*')),
            '{' => {
                let (name, after) = rest[1..].split_once('}').ok_or("a } to close each {")?;
                (Part::Field(Field::named(name).ok_or_else(|| unknown(name))?), after)
            }
            _ if is_id_char(first) => {
                let (text, after) = rest.split_at(rest.find(|c| !is_id_char(c)).unwrap_or(rest.len()));
                (Part::Text(text.into()), after)
            }
            _ => return Err(format!("only A-Z a-z 0-9 . _ - and * outside a placeholder, not {first:?}")),
        };
        parts.push(part);
        rest = after;
    }
    Ok(parts)
}

fn unknown(name: &str) -> String {
    let known = Vec::from_iter(Field::all().map(|field| field.to_string())).join(" ");
    format!("one of {known} {{tag:Key}} in place of {}", quoted(name))
}
