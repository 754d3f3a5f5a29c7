//! Any text, as the value of the receipt tag.
#![no_main]

use std::sync::LazyLock;

use jiff::Timestamp;
use libfuzzer_sys::fuzz_target;
use saltgate_fuzz::model::*;

/// No seed is signed with this key, so no input may pass for signed.
static KEY: LazyLock<ReceiptKey> = LazyLock::new(|| {
    let credentials = format!(r#"{{"receipt_key": "{}"}}"#, "0f".repeat(32));
    ReceiptKey::of_credentials(&credentials).unwrap().unwrap()
});

fuzz_target!(|text: &str| {
    if let Some(receipt) = Receipt::parse(text) {
        survives_storage(&receipt);
        assert!(!receipt.is_signed_with(&KEY), "a signature was forged");
        let written = match text.starts_with("v1") {
            true => format!("v1 {} {} {}", receipt.instance, receipt.fingerprint.plain(), receipt.minion),
            false => receipt.to_string(),
        };
        let spelled = text.to_ascii_lowercase().replace(|c: char| c == ':' || c != ' ' && c.is_whitespace(), "");
        assert_eq!(spelled, written.to_ascii_lowercase(), "something was skipped or made up");
    }
    // From the other end: whatever saltgate could write, it can read.
    if let (Ok(minion), Ok(instance)) = (text.parse(), "i-0abc123def4567890".parse()) {
        let receipt =
            Receipt::new((instance, minion, Fingerprint::of(text)), Evidence::Tag, Timestamp::MAX, Some(&KEY));
        survives_storage(&receipt);
        assert!(receipt.is_signed_with(&KEY));
    }
});

fn survives_storage(receipt: &Receipt) {
    let stored = receipt.to_string();
    assert!(stored.len() <= 256, "too long for a tag: {stored}");
    assert!(stored.chars().all(|c| c == ' ' || is_id_char(c)), "{stored:?}");
    assert_eq!(Receipt::parse(&stored).as_ref(), Some(receipt));
}
