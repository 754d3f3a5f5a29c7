//! Readers for single values. Each error finishes the sentence "expected …".

use std::str::FromStr;

use globset::{Glob, GlobBuilder};
use jiff::SignedDuration;
use strum::VariantNames;
use url::{Host, Url};

use crate::model::{Account, is_id_char};

type Read<T> = Result<T, &'static str>;

pub fn switch(text: &str) -> Read<bool> {
    text.to_ascii_lowercase().parse().map_err(|_| "true or false")
}

pub fn choice<T: FromStr + VariantNames>(text: &str) -> Result<T, String> {
    text.parse().map_err(|_| format!("one of: {}", T::VARIANTS.join(", ")))
}

pub fn duration(text: &str) -> Read<SignedDuration> {
    let sane = SignedDuration::ZERO..=SignedDuration::from_hours(24 * 365 * 20);
    let duration = text.parse().ok().filter(|duration| sane.contains(duration));
    duration.ok_or("a duration in seconds, minutes or hours, such as 90s, 5m or 2h")
}

/// The address ends in a slash, so that `login` can be joined to a path prefix.
pub fn master_url(text: &str, allow_plain: bool) -> Read<Url> {
    let url = Url::parse(text).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    let mut url = url.ok_or("an address such as https://salt.example.com:8443")?;
    if !url.username().is_empty() || url.password().is_some() {
        return Err("an address without a login, which belongs in CredentialsParameter");
    }
    if url.query().is_some() || url.fragment().is_some() {
        return Err("an address without ? or #");
    }
    if url.scheme() == "http" && !allow_plain && !is_loopback(&url) {
        return Err("https://, since http:// shows the password to the network; AllowPlainHttp=true overrides this");
    }
    url.set_path(&format!("{}/", url.path().trim_end_matches('/')));
    Ok(url)
}

fn is_loopback(url: &Url) -> bool {
    match url.host() {
        Some(Host::Domain(name)) => name == "localhost",
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        None => false,
    }
}

pub fn parameter_name(text: &str) -> Read<String> {
    let is_name = text.chars().all(|c| is_id_char(c) || matches!(c, '/' | ':'));
    is_name.then(|| text.into()).ok_or("the name of an SSM parameter, such as /saltgate/credentials")
}

pub fn parameter_path(text: &str) -> Read<String> {
    let path = text.trim_end_matches('/');
    let is_part = |part: &str| !part.is_empty() && part.chars().all(is_id_char);
    let is_path = path.strip_prefix('/').is_some_and(|parts| parts.split('/').all(is_part));
    is_path.then(|| path.into()).ok_or("an SSM path such as /saltgate/keys")
}

pub fn required_tag(text: &str) -> Read<(String, Option<String>)> {
    let (key, value) = text.split_once('=').map_or((text, None), |(key, value)| (key.trim(), Some(value.trim())));
    (!key.is_empty()).then(|| (key.into(), value.map(Into::into))).ok_or("Key=Value or Key")
}

/// An id such as `vpc-0abc1234`.
pub fn resource_id(text: &str, prefix: &str) -> Result<String, String> {
    let is_hex = |hex: &str| !hex.is_empty() && hex.bytes().all(|b| b.is_ascii_hexdigit());
    let id = Some(text.to_ascii_lowercase()).filter(|id| id.strip_prefix(prefix).is_some_and(is_hex));
    id.ok_or_else(|| format!("an id such as {prefix}0abc1234"))
}

pub fn profile(text: &str) -> Read<String> {
    let is_name = text.chars().all(|c| is_id_char(c) || "+=@".contains(c));
    let is_arn = text.starts_with("arn:") && text.contains(":instance-profile/");
    (is_name || is_arn).then(|| text.into()).ok_or("the name or ARN of an instance profile, not of its role")
}

/// It may have a path before it.
pub fn role_name(text: &str) -> Read<String> {
    let is_name = text.chars().all(|c| is_id_char(c) || "+=,@/".contains(c));
    is_name
        .then(|| text.trim_start_matches('/').into())
        .ok_or("a role's name, such as saltgate-member, and not its ARN")
}

pub fn role_arn(text: &str) -> Read<String> {
    let is_arn = matches!(Vec::from_iter(text.splitn(6, ':'))[..], ["arn", _, "iam", "", account, role]
        if account.parse::<Account>().is_ok() && role.strip_prefix("role/").is_some_and(|name| role_name(name).is_ok()));
    is_arn.then(|| text.into()).ok_or("an ARN such as arn:aws:iam::111122223333:role/saltgate-hop")
}

pub fn external_id(text: &str) -> Read<String> {
    let is_id = (2..=1224).contains(&text.len()) && text.chars().all(|c| is_id_char(c) || "+=,@:/".contains(c));
    is_id.then(|| text.into()).ok_or("2 to 1,224 characters of A-Z a-z 0-9 _ + = , . @ : / -")
}

pub fn glob(text: &str) -> Result<Glob, String> {
    // No id that saltgate changes has a space or a quote, so such a glob would protect nothing.
    if text.contains(|c: char| c.is_whitespace() || matches!(c, '"' | '\'' | ';')) {
        return Err("globs separated by commas, without quotes, such as salt-*,db?".into());
    }
    GlobBuilder::new(text).build().map_err(|error| format!("a glob such as salt-* ({})", error.kind()))
}
