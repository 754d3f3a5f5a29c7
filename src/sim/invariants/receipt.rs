//! The audit's own reading of a receipt, with another library's HMAC than saltgate's.

use aws_lc_rs::hmac;
use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};

use crate::{
    model::{Fingerprint, Instance},
    sim::fixtures::RECEIPT_KEY,
};

/// Whether this value is a receipt for the instance, the name and the key, and if so, whether it is signed.
pub(super) fn says(value: &str, instance: &Instance, name: &str, key: Fingerprint) -> Option<bool> {
    let (id, plain) = (&instance.id, key.to_string().replace(':', ""));
    if value == format!("v1 {id} {plain} {name}") {
        return Some(false);
    }
    let encoded = value.strip_prefix(&format!("v2 {id} "))?.strip_suffix(&format!(" {name}"))?;
    let bytes = BASE64_URL_SAFE_NO_PAD.decode(encoded).unwrap();
    let (record, signature) = bytes.split_at(38);
    let secret = hmac::Key::new(hmac::HMAC_SHA256, &hex::decode(RECEIPT_KEY).unwrap());
    let due = hmac::sign(&secret, &[format!("v2 {id} {name} ").as_bytes(), record].concat());
    (hex::encode(&record[..32]) == plain).then(|| signature == &due.as_ref()[..16])
}

pub(super) fn holds(instance: &Instance, name: &str, key: Fingerprint) -> bool {
    instance.tags.get("saltgate:receipt").is_some_and(|value| says(value, instance, name, key).is_some())
}

pub(super) fn holds_signed(instance: &Instance, name: &str, key: Fingerprint) -> bool {
    instance.tags.get("saltgate:receipt").is_some_and(|value| says(value, instance, name, key) == Some(true))
}

/// Whether this value is a receipt for the key, whatever its instance and name.
pub(super) fn is_for_key(value: &str, key: Fingerprint) -> bool {
    let record = BASE64_URL_SAFE_NO_PAD.decode(value.split(' ').nth(2).unwrap()).unwrap();
    hex::encode(&record[..32]) == key.to_string().replace(':', "")
}
