//! The tag that sets an end to an instance's membership.

use std::sync::LazyLock;

use jiff::{Timestamp, civil::Date};
use regex::Regex;

use super::{Instance, quoted};

pub const EXPIRES_TAG: &str = "saltgate:expires";

/// jiff takes more than RFC 3339. A guess at a value's meaning must not delete a key.
static STRICT: LazyLock<Option<Regex>> =
    LazyLock::new(|| Regex::new(r"^(?-u)\d{4}-\d\d-\d\d([Tt ]\d\d:\d\d:\d\d(\.\d+)?([Zz]|[+-]\d\d:\d\d))?$").ok());

impl Instance {
    pub fn expiry(&self) -> Result<Option<Timestamp>, String> {
        let Some(value) = self.tag(EXPIRES_TAG) else { return Ok(None) };
        let expected = "a date such as 2030-01-31, or a time such as 2030-01-31T18:00:00Z";
        parse(value.trim())
            .map(Some)
            .ok_or_else(|| format!("its tag {EXPIRES_TAG} is {}; expected {expected}", quoted(value)))
    }

    /// The time at which it expired, if it has. A malformed tag never expires.
    pub fn expired(&self, now: Timestamp) -> Option<Timestamp> {
        self.expiry().ok()?.filter(|expiry| *expiry <= now)
    }
}

fn parse(text: &str) -> Option<Timestamp> {
    let has_time = STRICT.as_ref()?.captures(text)?.get(1).is_some();
    let date: Date = text.get(..10)?.parse().ok()?;
    match has_time {
        // A common way to write "never", whose last day is beyond a Timestamp.
        _ if date.year() == 9999 => Some(Timestamp::MAX),
        true => text.parse().ok(),
        false => format!("{}T00:00:00Z", date.tomorrow().ok()?).parse().ok(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_date_lasts_to_the_end_of_its_utc_day() {
        for text in ["2030-01-31", "2030-02-01T00:00:00Z", "2030-02-01 01:00:00.0+01:00", "2030-02-01t00:00:00z"] {
            assert_eq!(parse(text), "2030-02-01T00:00:00Z".parse().ok(), "{text}");
        }
        assert_eq!(parse("9999-12-31"), Some(Timestamp::MAX));
    }

    #[test]
    fn nothing_is_guessed_at() {
        for text in
            ["20300131", "01/02/2030", "2030-02-30", "2030-01-31T18:00:00", "2030-01-31T18:00Z", "1900000000", "never"]
        {
            assert_eq!(parse(text), None, "{text}");
        }
    }
}
