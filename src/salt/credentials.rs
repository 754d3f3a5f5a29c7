//! The login and the certificates, from their parameters.

use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use secrecy::{ExposeSecret, SecretString};
use serde_json::Value;

use crate::{
    model::{Fallible, Fault, Secrets},
    ports::SecretStore,
};

pub struct Credentials {
    pub username: String,
    pub password: SecretString,
    pub eauth: String,
    pub identity: Option<Identity>,
    /// Empty for the public roots.
    pub trusted: Vec<CertificateDer<'static>>,
}

pub type Identity = (Vec<CertificateDer<'static>>, PrivateKeyDer<'static>);

const NO_CERTIFICATE: &str = "holds no PEM certificate: it may be a file's name, lack its BEGIN or END line, or have \
    the two characters \\n for line ends; store the file itself, with aws ssm put-parameter --value file://ca.pem";

impl Secrets {
    pub(super) async fn fetch(&self, store: &impl SecretStore) -> Fallible<Credentials> {
        let refuse = |name: &str, problem| Fault::BadParameter.because(format!("the parameter {name} {problem}"));
        let trusted = async {
            let Some(name) = &self.ca else { return Ok(Vec::new()) };
            certificates(store.secret(name).await?.expose_secret()).ok_or_else(|| refuse(name, NO_CERTIFICATE.into()))
        };
        let (login, trusted) = tokio::join!(store.secret(&self.credentials), trusted);
        let login = parse(login?.expose_secret()).map_err(|problem| refuse(&self.credentials, problem))?;
        Ok(Credentials { trusted: trusted?, ..login })
    }
}

/// The errors never quote the text. serde's own would, so the members are picked out by hand.
fn parse(text: &str) -> Result<Credentials, String> {
    const SHAPE: &str = r#"expected {"username": …, "password": …, "eauth": …}"#;
    let json: Value = serde_json::from_str(text.trim_start_matches('\u{feff}'))
        .map_err(|error| format!("is not JSON (line {}, column {}); {SHAPE}", error.line(), error.column()))?;
    let optional = |name| json.get(name).and_then(Value::as_str).filter(|text| !text.is_empty());
    let required = |name| optional(name).ok_or_else(|| format!("has no text for {name:?}; {SHAPE}"));
    let identity = match (optional("client_certificate"), optional("client_key")) {
        (None, None) => None,
        (Some(chain), Some(key)) => Some((
            certificates(chain).ok_or("has a client_certificate that is not a PEM certificate")?,
            private_key(key).ok_or("has a client_key that is not an unencrypted PEM key")?,
        )),
        _ => return Err("has only one of client_certificate and client_key; give both".into()),
    };
    let (username, password) = (required("username")?.into(), required("password")?.into());
    Ok(Credentials { username, password, eauth: required("eauth")?.into(), identity, trusted: vec![] })
}

pub fn certificates(text: &str) -> Option<Vec<CertificateDer<'static>>> {
    Some(Vec::from_iter(blocks(text, "CERTIFICATE").map(Into::into))).filter(|all| !all.is_empty())
}

fn private_key(text: &str) -> Option<PrivateKeyDer<'static>> {
    blocks(text, "PRIVATE KEY").next()?.try_into().ok()
}

/// The contents of the PEM blocks of one kind. There are none if any block is damaged.
fn blocks(text: &str, kind: &str) -> impl Iterator<Item = Vec<u8>> {
    // Pasting can add blank lines, and `pem` would take the lines before one for headers.
    let blocks = pem::parse_many(text.replace('\n', " ")).unwrap_or_default();
    blocks.into_iter().filter(move |block| block.tag().ends_with(kind)).map(pem::Pem::into_contents)
}

#[cfg(test)]
mod tests {
    #[test]
    fn no_refusal_quotes_the_secret() {
        for (text, hint) in [
            ("hunter2", "not JSON"),
            (r#""hunter2""#, "username"),
            (r#"{"username": "a", "password": ["hunter2"], "eauth": "pam"}"#, "password"),
            (r#"{"username": "a", "password": "hunter2"}"#, "eauth"),
            (r#"{"client_key": "hunter2"}"#, "give both"),
            (r#"{"client_certificate": "hunter2", "client_key": "hunter2"}"#, "not a PEM"),
        ] {
            let problem = super::parse(text).err().unwrap();
            assert!(problem.contains(hint) && !problem.contains("hunter2"), "{problem}");
        }
    }
}
