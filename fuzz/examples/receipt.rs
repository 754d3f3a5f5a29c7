//! Any text, as the value of the receipt tag.
#![no_main]

use libfuzzer_sys::fuzz_target;
use saltgate_fuzz::model::*;

fuzz_target!(|text: &str| {
    if let Some(receipt) = Receipt::parse(text) {
        survives_storage(&receipt);
        let spelled = text.to_ascii_lowercase().replace(|c: char| c == ':' || c != ' ' && c.is_whitespace(), "");
        assert_eq!(spelled, receipt.to_string().to_ascii_lowercase(), "something was skipped or made up");
    }
    // From the other end: whatever saltgate could write, it can read.
    if let (Ok(minion), Ok(instance)) = (text.parse(), "i-0abc123def4567890".parse()) {
        survives_storage(&Receipt { instance, fingerprint: Fingerprint::of(text), minion });
    }
});

fn survives_storage(receipt: &Receipt) {
    let stored = receipt.to_string();
    assert!(stored.len() <= 256, "too long for a tag: {stored}");
    assert!(stored.chars().all(|c| c == ' ' || is_id_char(c)), "{stored:?}");
    assert_eq!(Receipt::parse(&stored).as_ref(), Some(receipt));
}
