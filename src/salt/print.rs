//! Reading the keys themselves, so that a bad one harms only itself.

use std::collections::BTreeSet;

use serde_json::{Value, json};
use x509_cert::{
    der::{Decode, asn1::UintRef},
    spki::SubjectPublicKeyInfoRef,
};

use super::{
    SaltApi,
    keys::{STATES, folder, malformed, wheel},
    limits::Excess,
};
use crate::{
    model::{Failure, Fallible, Fault, Fingerprint, Flaw, Key, Keys, LARGEST_KEY, MinionId},
    ports::{Detail, Master, SecretStore},
};

/// Salt tries each id as a glob on each key. Beyond this many, printing every key is cheaper.
const BY_NAME: usize = 250;
/// Finding one bad key among 250 takes nine failed calls. After this many, the master is at fault.
const MOST_FAILURES: usize = 100;

/// Why one call gave no keys.
enum Unprinted {
    /// One of the keys may be the cause.
    Suspect(Flaw, Failure),
    Failed(Failure),
}

impl<V: SecretStore> SaltApi<V> {
    pub(super) async fn print_each(&self, ids: &[MinionId]) -> Fallible<Keys> {
        let mut whole = self.print_once(ids).await;
        // `*` throws when any key at all vanishes during the call, and one throw does not make a key bad.
        if (ids.len() > BY_NAME || ids.len() == 1) && matches!(whole, Err(Unprinted::Suspect(Flaw::Unreadable, _))) {
            whole = self.print_once(ids).await;
        }
        match whole {
            Ok(keys) => Ok(keys),
            Err(Unprinted::Failed(failure)) => Err(failure),
            Err(Unprinted::Suspect(flaw, failure)) => self.print_apart(ids, flaw, failure).await,
        }
    }

    /// Halves a read that failed, until the bad keys stand alone.
    async fn print_apart(&self, ids: &[MinionId], flaw: Flaw, failure: Failure) -> Fallible<Keys> {
        let (mut keys, mut bad, mut failed) = (Keys::new(), Vec::new(), vec![(ids, flaw)]);
        let mut failures = 0;
        while let Some((ids, flaw)) = failed.pop() {
            failures += 1;
            if failures > MOST_FAILURES {
                return Err(failure);
            }
            if let [id] = ids {
                bad.push((id, flaw));
                continue;
            }
            for part in ids.chunks(ids.len().div_ceil(2).clamp(1, BY_NAME)) {
                match self.print_once(part).await {
                    Ok(printed) => keys.extend(printed),
                    Err(Unprinted::Suspect(flaw, _)) => failed.push((part, flaw)),
                    Err(Unprinted::Failed(failure)) => return Err(failure),
                }
            }
        }
        if bad.is_empty() {
            return Ok(keys);
        }
        let listing = self.list(Detail::Names, false).await?.keys;
        // An exception is the key's fault only if the master can print some other key.
        if keys.is_empty() && bad.iter().any(|(_, flaw)| *flaw == Flaw::Unreadable) {
            let other = listing.keys().filter_map(|name| name.parse().ok()).find(|id| !ids.contains(id));
            self.print_once(&[other.ok_or_else(|| failure.clone())?]).await.map_err(|_| failure)?;
        }
        for (id, flaw) in bad {
            for state in listing.get(id.as_str()).into_iter().flat_map(Key::states) {
                keys.entry(id.to_string()).or_default().add_flawed(state, None, Some(flaw));
            }
        }
        Ok(keys)
    }

    async fn print_once(&self, ids: &[MinionId]) -> Result<Keys, Unprinted> {
        let matching = if ids.len() > BY_NAME { json!("*") } else { json!(ids) };
        match self.read(&wheel("key.print", [("match", matching)])).await {
            Ok(Ok(reply)) => printed(&reply, &ids.iter().map(MinionId::as_str).collect())
                .ok_or_else(|| Unprinted::Failed(malformed("key.print"))),
            Ok(Err(excess @ Excess::Bytes { in_text: true })) => Err(Unprinted::Suspect(Flaw::TooLarge, excess.into())),
            Ok(Err(excess)) => Err(Unprinted::Failed(excess.into())),
            Err(failure) if failure.fault == Fault::SaltFailed => Err(Unprinted::Suspect(Flaw::Unreadable, failure)),
            Err(failure) => Err(Unprinted::Failed(failure)),
        }
    }
}

/// Here Salt leaves out the empty states, and may give a list of denied keys for one id.
fn printed(reply: &Value, wanted: &BTreeSet<&str>) -> Option<Keys> {
    let mut keys = Keys::new();
    for state in STATES {
        let Some(entries) = reply.as_object()?.get(folder(state)) else { continue };
        for (name, entry) in entries.as_object()?.iter().filter(|entry| wanted.contains(entry.0.as_str())) {
            for text in entry.as_array().map_or(std::slice::from_ref(entry), Vec::as_slice).iter().map(Value::as_str) {
                let flaw = text.map_or(Some(Flaw::Malformed), flaw);
                keys.entry(name.clone()).or_default().add_flawed(state, text.map(Fingerprint::of), flaw);
            }
        }
    }
    Some(keys)
}

fn flaw(text: &str) -> Option<Flaw> {
    if text.len() > LARGEST_KEY { Some(Flaw::TooLarge) } else { rsa_key(text).is_none().then_some(Flaw::Malformed) }
}

fn rsa_key(text: &str) -> Option<()> {
    let block = pem::parse(text).ok()?;
    let key = match block.tag() {
        "PUBLIC KEY" => SubjectPublicKeyInfoRef::from_der(block.contents()).ok()?.subject_public_key.as_bytes()?,
        "RSA PUBLIC KEY" => block.contents(),
        _ => return None,
    };
    // A modulus and an exponent.
    Vec::<UintRef>::from_der(key).ok().filter(|numbers| numbers.len() == 2).map(drop)
}
