//! The file that `deploy/setup-master.sh` writes. It holds a password, so no error quotes it.

use std::{fs::File, io::Read, path::Path};

use secrecy::SecretString;
use serde_json::Value;
use url::Url;

use crate::{
    model::{Fallible, Fault, InstanceId, Region, is_id_char},
    payload::text,
    salt, settings,
};

const MAX_BYTES: usize = 64 << 10;

pub struct SetupFile {
    pub url: Url,
    /// What the minions call the master.
    pub address: String,
    pub username: String,
    pub password: SecretString,
    pub eauth: String,
    pub certificate: String,
    /// How many the master has, in any state.
    pub keys: u64,
    pub has_extension: bool,
    pub instance_id: Option<InstanceId>,
    pub region: Option<Region>,
}

impl SetupFile {
    pub fn read(path: &Path) -> Fallible<Self> {
        let refuse = |problem: &str, fix: &str| {
            Fault::BadSettings.because(format!("the set-up file {} {problem}; {fix}", path.display()))
        };
        let unusable = |problem: String| {
            refuse(&problem, "run setup-master.sh on the master again, and give init the file that it writes")
        };
        let text = read_text(path).map_err(unusable)?;
        match serde_json::from_str::<Value>(&text) {
            Ok(json) => Self::from_json(&json).map_err(unusable),
            Err(_) if has_set_up(&text) => Err(refuse(
                "has other text around its JSON, such as a banner that the master prints at a login",
                "delete every line above the first { and below the last }",
            )),
            Err(error) => Err(unusable(format!("is not JSON ({error})"))),
        }
    }

    pub(super) fn from_json(json: &Value) -> Result<Self, String> {
        match json["version"].as_u64() {
            Some(1) => {}
            Some(version) => return Err(format!("is of version {version}, and this saltgate reads version 1")),
            None => return Err(r#"has no number for "version""#.into()),
        }
        let text = |name: &str| json[name].as_str().filter(|text| !text.is_empty());
        let required = |name: &str| text(name).ok_or_else(|| format!("has no text for {name:?}"));
        let is_word =
            |name: &&str| text(name).is_none_or(|text| text.trim() == text && !text.contains(char::is_control));
        if let Some(name) = ["username", "eauth"].into_iter().find(|name| !is_word(name)) {
            return Err(format!("has a stray space or a control character in {name:?}"));
        }
        let bad = |name: &str, expected: &str| format!("has a bad {name:?} (expected {expected})");
        let (address, certificate) = (required("address")?, required("certificate")?);
        if !address.chars().all(|c| is_id_char(c) || c == ':') {
            return Err(bad("address", "a host name or an IP address"));
        }
        salt::certificates(certificate).ok_or_else(|| bad("certificate", "a certificate in PEM"))?;
        Ok(Self {
            url: settings::master_url(required("url")?, false).map_err(|expected| bad("url", expected))?,
            address: address.into(),
            username: required("username")?.into(),
            password: required("password")?.into(),
            eauth: required("eauth")?.into(),
            certificate: certificate.into(),
            keys: json["keys"].as_u64().ok_or_else(|| bad("keys", "a whole number"))?,
            has_extension: json
                .get("extension")
                .map_or(Some(false), Value::as_bool)
                .ok_or_else(|| bad("extension", "true or false"))?,
            instance_id: text("instance_id").map(str::parse).transpose().map_err(|id| bad("instance_id", id))?,
            region: text("region").map(str::parse).transpose().map_err(|region| bad("region", region))?,
        })
    }
}

fn read_text(path: &Path) -> Result<String, String> {
    let mut bytes = Vec::new();
    let read = File::open(path).and_then(|file| file.take(MAX_BYTES as u64 + 1).read_to_end(&mut bytes));
    read.map_err(|error| format!("cannot be read ({error})"))?;
    if bytes.len() > MAX_BYTES {
        return Err("is over 64 KiB".into());
    }
    match text::decode(&bytes)?.trim_start_matches('\u{feff}').trim() {
        "" => Err("is empty, as it is after the script has failed".into()),
        text => Ok(text.into()),
    }
}

/// Whether the script's whole output is somewhere in it.
fn has_set_up(text: &str) -> bool {
    let value_at = |at| serde_json::Deserializer::from_str(&text[at..]).into_iter::<Value>().next()?.ok();
    text.match_indices('{').filter_map(|(at, _)| value_at(at)).any(|json| json.get("password").is_some())
}
