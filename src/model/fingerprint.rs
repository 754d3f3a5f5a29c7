//! The identity of a public key.

use std::{fmt, str::FromStr};

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};
use sha2::{Digest, Sha256};

/// In bytes. An RSA key of 16,384 bits takes under 3,000.
pub const LARGEST_KEY: usize = 16 << 10;

/// What `salt-call --local key.finger` prints. It is computed here because the master's own
/// `key.finger` gives another value on Salt 3008.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Fingerprint(pub(super) [u8; 32]);

impl Fingerprint {
    /// Hashes the key's base64 lines, each ending in LF, whatever line ends it came with.
    pub fn of(pem: &str) -> Self {
        if pem.len() > LARGEST_KEY {
            return Self(Sha256::digest(pem).into());
        }
        let lines: Vec<_> = pem.lines().map(str::trim).filter(|line| !line.is_empty()).collect();
        // Only these two lines may go unhashed. Salt's parser finds a whole key on one line that
        // starts with dashes, so skipping such lines would let any key borrow another's fingerprint.
        let body = match &lines[..] {
            ["-----BEGIN PUBLIC KEY-----", body @ .., "-----END PUBLIC KEY-----"]
            | ["-----BEGIN RSA PUBLIC KEY-----", body @ .., "-----END RSA PUBLIC KEY-----"] => body,
            malformed => malformed,
        };
        let hash = body.iter().fold(Sha256::new(), |hash, line| hash.chain_update(line).chain_update("\n"));
        Self(hash.finalize().into())
    }

    /// Without colons.
    pub fn plain(&self) -> String {
        hex::encode(self.0)
    }

    pub fn serialize_plain<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&self.plain())
    }
}

impl FromStr for Fingerprint {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let mut bytes = [0; 32];
        hex::decode_to_slice(text.trim().replace(':', ""), &mut bytes)
            .map_err(|_| "a SHA-256 fingerprint: 64 hex digits, with or without colons")?;
        Ok(Self(bytes))
    }
}

impl fmt::Display for Fingerprint {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.0.map(|byte| format!("{byte:02x}")).join(":"))
    }
}

impl Serialize for Fingerprint {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for Fingerprint {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        String::deserialize(deserializer)?.parse().map_err(de::Error::custom)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const PEM: &str = "-----BEGIN PUBLIC KEY-----\nAAAA\nBBBB\n-----END PUBLIC KEY-----";
    /// From `printf 'AAAA\nBBBB\n' | sha256sum`.
    const SUM: &str = "b1d941c778ca2b8abfdf5cda739bbc8737f2ad4e9431e4d59b1fa250cb1b5f5a";

    #[test]
    fn line_ends_colons_and_case_make_no_difference() {
        let expected: Fingerprint = SUM.parse().unwrap();
        assert_eq!(Fingerprint::of(PEM), expected);
        assert_eq!(Fingerprint::of(&format!("{PEM}\n\n").replace('\n', "\r\n")), expected);
        assert_eq!(expected.to_string().to_uppercase().parse(), Ok(expected));
        assert!(SUM[2..].parse::<Fingerprint>().is_err());
    }

    #[test]
    fn a_key_hidden_among_the_dashes_changes_the_fingerprint() {
        let hidden = "-----BEGIN PUBLIC KEY-----CCCC-----END PUBLIC KEY-----";
        for pem in [
            format!("{hidden}\nAAAA\nBBBB\n"),
            format!("{hidden}\n{PEM}"),
            PEM.replace("AAAA", &format!("{hidden}\nAAAA")),
        ] {
            assert_ne!(Fingerprint::of(&pem), Fingerprint::of(PEM));
        }
    }
}
