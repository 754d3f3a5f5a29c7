//! The values under a group's `match`.
//!
//! An instance that misses its group falls to a later one, which may ask less of it. So a value is read as it was
//! meant, and one that no instance could have is refused. Each error finishes the sentence "expected …".

use super::typography;
use crate::model::{Account, Property, Region, profile, quoted, resource_id};

const SEPARATORS: [char; 2] = [',', ';'];

/// One value, or several with commas between them. A tag's value in quotes is always one.
pub fn read(property: &Property, typed: &str, is_quoted: bool) -> Result<Vec<String>, String> {
    if !typed.contains(SEPARATORS) || is_quoted && matches!(property, Property::Tag(_)) {
        return Ok(vec![one(property, typed, is_quoted)?]);
    }
    let parts = typed.split(SEPARATORS).map(str::trim).filter(|part| !part.is_empty());
    let mut patterns = parts.map(|part| one(property, part, is_quoted)).collect::<Result<Vec<_>, _>>()?;
    // These two may really have a comma in them.
    if matches!(property, Property::Tag(_) | Property::AutoScalingGroup) {
        patterns.push(typed.into());
    }
    Some(patterns).filter(|all| !all.is_empty()).ok_or_else(|| "a value between the commas".into())
}

pub fn tag_key(key: &str) -> Result<(), String> {
    if key.is_empty() || key.contains('*') {
        return Err("a whole key, since * is any text only in a value".into());
    }
    if let Some(bare) = key.strip_prefix("tag:") {
        return Err(format!("the key without tag:, as in tags: {{{}: …}}", quoted(bare)));
    }
    free_text(key, 128)
}

fn one(property: &Property, typed: &str, is_quoted: bool) -> Result<String, String> {
    free_text(typed, 2048)?;
    let (text, lower) = (typed.trim(), typed.trim().to_ascii_lowercase());
    let is_wild = |is_allowed: fn(char) -> bool| text.contains('*') && text.chars().all(|c| c == '*' || is_allowed(c));
    let id = |prefix: &str| match lower.split_once('*') {
        Some((start, _)) if prefix.starts_with(start) && is_wild(|c| c.is_ascii_alphanumeric() || c == '-') => {
            Ok(lower.clone())
        }
        _ => resource_id(&lower.replace('*', "0"), prefix).map(|_| lower.clone()),
    };
    Ok(match property {
        Property::Tag(_) if !is_quoted && typed.contains('\n') => {
            Err("a value without | or > before it, or a list such as [db, web]")?
        }
        Property::Tag(_) => free_text(typed, 256).map(|()| typed.into())?,
        Property::AutoScalingGroup => auto_scaling_group(typed, is_quoted)?,
        Property::Account if is_wild(|c| c.is_ascii_digit()) && text.replace('*', "").len() <= 12 => text.into(),
        // The AWS console shows an account as 1111-2222-3333.
        Property::Account => text.replace('-', "").parse::<Account>()?.to_string(),
        Property::Profile if text.contains(":role/") || !text.contains('*') => profile(text)?,
        // Either form is matched in any letter case.
        Property::Profile if lower.starts_with("arn:") && is_wild(|c| c.is_ascii_graphic()) => lower,
        Property::Profile if text.contains([':', '/']) => Err("a profile's name without its path, or a whole ARN")?,
        Property::Profile => profile(&text.replace('*', "x")).map(|_| text.into())?,
        Property::Region if is_wild(|c| c.is_ascii_alphanumeric() || c == '-') => lower,
        Property::Region => text.parse::<Region>()?.to_string(),
        Property::Vpc => id("vpc-")?,
        Property::Subnet => id("subnet-")?,
        Property::Image => id("ami-")?,
    })
}

fn auto_scaling_group(typed: &str, is_quoted: bool) -> Result<String, String> {
    free_text(typed, 255)?;
    if typed.contains(':') || typed.is_empty() {
        Err("the name of an Auto Scaling group, and not its ARN".into())
    } else if !is_quoted && typed.contains(|c: char| !c.is_ascii_graphic() || c == '|') {
        Err("a list such as [db-blue, db-green], with plain hyphens, or double quotes if it really is one name".into())
    } else {
        Ok(typed.into())
    }
}

fn free_text(text: &str, longest: usize) -> Result<(), String> {
    typography::check_value(text)?;
    if text.chars().filter(|c| *c != '*').count() > longest {
        return Err(format!("at most {longest} characters, which is all that AWS allows"));
    }
    Ok(())
}
