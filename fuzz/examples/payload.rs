//! Any bytes, as a payload.
#![no_main]

use libfuzzer_sys::fuzz_target;
use saltgate_fuzz::{model::*, payload};
use serde_json::json;

fuzz_target!(|bytes: &[u8]| {
    let outcome = read(bytes);
    match &outcome {
        Ok(requests) => is_one_job(requests),
        Err(failure) => is_fit_to_print(failure),
    }
    // A file with a zero in it is refused as being in another encoding.
    if let Some(text) = str::from_utf8(bytes).ok().filter(|text| !text.contains('\0')) {
        let requests = outcome.ok();
        reads_alike_in_utf16(text, &requests);
        reads_alike_in_lambda(text, &requests);
    }
});

fn read(bytes: &[u8]) -> Fallible<Vec<Request>> {
    payload::read(bytes).map(|(_, requests)| requests)
}

fn is_one_job(requests: &[Request]) {
    assert!(!requests.is_empty());
    assert!(requests.len() == 1 || !requests.iter().any(Request::only_reads), "{requests:?}");
}

fn is_fit_to_print(failure: &Failure) {
    let message = &failure.message;
    assert_eq!(failure.fault, Fault::BadPayload);
    assert!(!message.contains(char::is_control), "not escaped: {message:?}");
    // `quoted` cuts a stranger's text at 200 characters.
    assert!(message.split(|c: char| !c.is_ascii_alphanumeric()).all(|word| word.len() <= 200), "not cut: {message}");
}

fn reads_alike_in_utf16(text: &str, requests: &Option<Vec<Request>>) {
    for order in [u16::to_le_bytes, u16::to_be_bytes] {
        let bytes = Vec::from_iter(format!("\u{feff}{text}").encode_utf16().flat_map(order));
        assert_eq!(read(&bytes).ok(), *requests);
    }
}

/// Lambda hands over parsed JSON, and SQS wraps it.
fn reads_alike_in_lambda(text: &str, requests: &Option<Vec<Request>>) {
    if let Ok(value) = serde_json::from_str(text) {
        assert_eq!(payload::from_value(&value).ok(), *requests);
    }
    match payload::from_value(&json!({"Records": [{"body": text}]})) {
        Err(failure) if failure.message.contains("wrapped more than") => {}
        wrapped => assert_eq!(wrapped.ok(), *requests),
    }
}
