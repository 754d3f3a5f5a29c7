//! The tag that sets an end to an instance's membership.

use jiff::{
    Timestamp,
    civil::Date,
    fmt::rfc2822,
    tz::{Offset, TimeZone},
};

use super::{Instance, quoted};

pub const EXPIRES_TAG: &str = "saltgate:expires";

/// A guess must not delete a key, so these are only the spellings in which the day and the month
/// cannot be taken for each other.
const DATES: [&str; 10] = [
    "%Y-%m-%d",
    "%Y/%m/%d",
    "%Y.%m.%d",
    "%Y%m%d",
    "%d %b %Y",
    "%d %B %Y",
    "%d-%b-%Y",
    "%b %d %Y",
    "%b %d, %Y",
    "%B %d, %Y",
];

impl Instance {
    pub fn expiry(&self) -> Result<Option<Timestamp>, String> {
        let Some(value) = self.tag(EXPIRES_TAG) else { return Ok(None) };
        let expected = "a date such as 2030-01-31, or a time with its zone such as 2030-01-31T18:00:00Z";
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
    // A common way to write "never", whose last day is beyond a Timestamp.
    if text.starts_with("9999-") {
        return Some(Timestamp::MAX);
    }
    // A year of two digits could be the day, and zero is how programs write "not set".
    let earliest = Timestamp::constant(946_684_800, 0);
    time(text).or_else(|| end_of_day(text)).filter(|expiry| *expiry >= earliest)
}

fn time(text: &str) -> Option<Timestamp> {
    let iso = text.to_ascii_uppercase().replace("UTC", "Z").replace("GMT", "Z");
    let iso = iso.replace(" Z", "Z").replace(" +", "+").replace(" -", "-");
    iso.parse().ok().or_else(|| mail_time(text))
}

/// RFC 2822 takes a zone that it does not know, such as CET or HST, for UTC.
fn mail_time(text: &str) -> Option<Timestamp> {
    let time = rfc2822::parse(text).ok()?;
    let zone = text.split('(').next()?.split_whitespace().next_back()?;
    let says_utc = ["+0000", "-0000", "Z", "UT", "UTC", "GMT"].iter().any(|utc| zone.eq_ignore_ascii_case(utc));
    (says_utc || time.offset() != Offset::UTC).then(|| time.timestamp())
}

fn end_of_day(text: &str) -> Option<Timestamp> {
    // 2030111 could be in January or in November.
    let is_cut_short = text.len() != 8 && text.bytes().all(|byte| byte.is_ascii_digit());
    let date = DATES.iter().find_map(|format| Date::strptime(format, text).ok()).filter(|_| !is_cut_short)?;
    TimeZone::UTC.to_timestamp(date.tomorrow().ok()?.into()).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_date_lasts_to_the_end_of_its_utc_day_however_it_is_spelled() {
        for text in [
            "2030-01-31",
            "2030-1-31",
            "2030/01/31",
            "20300131",
            "31 Jan 2030",
            "31-JAN-2030",
            "January 31, 2030",
            "2030-02-01T00:00:00Z",
            "2030-02-01T00:00Z",
            "2030-02-01t00:00:00z",
            "2030-02-01T00:00:00+0000",
            "2030-01-31T19:00:00-05",
            "2030-02-01 01:00:00.0+01:00",
            "2030-02-01 01:00:00 +0100",
            "2030-02-01 00:00:00 UTC",
            "20300201T000000Z",
            "Fri, 01 Feb 2030 00:00:00 GMT",
            "1 Feb 2030 00:00 utc",
            "Fri, 01 Feb 2030 00:00:00 +0000 (UTC)",
            "Fri, 01 Feb 2030 01:00:00 +0100",
            "31 Jan 2030 19:00 EST",
        ] {
            assert_eq!(parse(text), "2030-02-01T00:00:00Z".parse().ok(), "{text}");
        }
        assert_eq!(parse("9999-12-31"), Some(Timestamp::MAX));
    }

    #[test]
    fn nothing_is_guessed_at() {
        for text in [
            "01/02/2030",
            "30-01-31",
            "2030111",
            "2030-02-30",
            "2030-01-31T18:00:00",
            "31 Jan 2030 18:00 HST",
            "Thu, 31 Jan 2030 18:00:00 CET",
            "0001-01-01T00:00:00Z",
            "1900000000",
            "never",
        ] {
            assert_eq!(parse(text), None, "{text}");
        }
    }
}
