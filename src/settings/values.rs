//! Readers for the items of lists, and for text. Each error finishes the sentence "expected …".

use globset::{Glob, GlobBuilder};
use url::{Host, Url};

use crate::model::{Account, is_id_char, quoted};

type Read<T> = Result<T, &'static str>;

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
    // EC2 allows such tags, but nobody means them, and a tag that no instance has would hold every key.
    let is_wrapped = |part: &str| part.starts_with(['"', '\'', '{', '[', '=']) || part.ends_with(['"', '\'', '}']);
    let has_second_tag = |value: &str| value.split_once([';', ' ']).is_some_and(|(_, rest)| rest.contains('='));
    if key.is_empty() || key.starts_with("tag:") || is_wrapped(key) || value.is_some_and(is_wrapped) {
        Err("Key=Value or Key, without quotes, braces or tag:, such as Salt=yes,Env")
    } else if key.ends_with('!') || key.starts_with('!') {
        Err("a tag that instances must have, such as Salt=yes, since ! does not negate here")
    } else if value.is_some_and(has_second_tag) {
        Err("commas between the tags, such as Salt=yes,Env=prod")
    } else if value.is_some_and(|value| value.contains(['*', '|'])) {
        Err("one exact value, since * and | are not patterns here; the key alone allows any value")
    } else {
        Ok((key.into(), value.map(Into::into)))
    }
}

/// Tags that are each well formed, but together cannot be what was meant.
pub fn satisfiable(tags: &[(String, Option<String>)]) -> Result<(), String> {
    let valued = || tags.iter().filter_map(|(key, value)| Some((key, value.as_deref()?)));
    let value_of = |names: [&str; 2]| valued().find(|tag| names.iter().any(|name| name.eq_ignore_ascii_case(tag.0)));
    if let (Some((_, key)), Some((_, value))) = (value_of(["Key", "Name"]), value_of(["Value", "Values"])) {
        let tag = format!("{}={value}", key.trim_start_matches("tag:"));
        return Err(format!("each tag as its own key and value, not as the AWS CLI writes it: {}", quoted(&tag)));
    }
    match valued().find(|(key, value)| valued().any(|other| other.0 == *key && other.1 != *value)) {
        Some((key, _)) => Err(format!(
            "one value for each key, since an instance needs all of these tags; {} alone allows any value",
            quoted(key)
        )),
        None => Ok(()),
    }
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

pub fn hook_name(text: &str) -> Read<String> {
    let is_name = text.len() <= 255 && text.chars().all(|c| c.is_ascii_alphanumeric() || "-_/".contains(c));
    is_name
        .then(|| text.into())
        .ok_or("the names of lifecycle hooks, without quotes or *, such as salt-launch,salt-drain")
}

pub fn external_id(text: &str) -> Read<String> {
    let is_id = (2..=1224).contains(&text.len()) && text.chars().all(|c| is_id_char(c) || "+=,@:/".contains(c));
    is_id.then(|| text.into()).ok_or("2 to 1,224 characters of A-Z a-z 0-9 _ + = , . @ : / -")
}

pub fn glob(text: &str) -> Result<Glob, String> {
    if !is_glob(text) {
        let regex = text.trim_start_matches("E@").trim_start_matches('^').trim_end_matches('$');
        let translations = [(".*", "*"), (".+", "?*"), (r"\.", "."), (r"\d", "[0-9]"), ("]+", "]*")];
        let meant = translations.iter().fold(regex.to_owned(), |text, (from, to)| text.replace(from, to));
        let example = if is_glob(&meant) && !meant.is_empty() { &meant } else { "salt-*,db?" };
        return Err(format!("globs separated by commas, without quotes, and no regular expression: try {example}"));
    }
    let glob = GlobBuilder::new(text).case_insensitive(true).build();
    glob.map_err(|error| format!("a glob such as salt-* ({})", error.kind()))
}

/// Whether it can match an id that saltgate changes. Any other would protect nothing.
fn is_glob(text: &str) -> bool {
    let is_regex = [".*", ".+"].iter().any(|any| text.starts_with(any)) || text.contains("-.*") || text.contains("_.*");
    !is_regex && text.replace("[^", "[!").chars().all(|c| is_id_char(c) || "*?[]!{}".contains(c))
}
