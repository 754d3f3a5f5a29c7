//! From bytes to JSON, as editors and shells save it. Each error finishes "the payload …".

use serde_json::Value;

const ADVICE: &str = "it needs straight double quotes, which a shell or an editor may have changed, and no \
    comment or Markdown fence";

/// UTF-8, or the UTF-16 with a byte order mark that PowerShell's `>` writes. Every value that saltgate reads is
/// ASCII, so a legacy code page elsewhere in the file does no harm.
pub fn decode(bytes: &[u8]) -> Result<String, String> {
    let (text, ..) = encoding_rs::UTF_8.decode(bytes);
    if text.trim_end_matches('\0').contains('\0') {
        return Err("is neither UTF-8 nor UTF-16 with a byte order mark; save it as UTF-8".into());
    }
    Ok(text.into())
}

/// Several values in a row, such as JSON Lines, read as a list.
pub fn parse(text: &str) -> Result<Value, String> {
    let text = text.trim_start_matches('\u{feff}').trim_end_matches(['\0', '\u{1a}']);
    let values: Result<Vec<Value>, _> = serde_json::Deserializer::from_str(text).into_iter().collect();
    let mut values = values.map_err(|error| format!("is not JSON: {error}; {ADVICE}"))?;
    match values.len() {
        0 => Err("is empty; expected JSON".into()),
        1 => Ok(values.remove(0)),
        _ => Ok(Value::Array(values)),
    }
}
