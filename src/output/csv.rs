//! The fleet's rows as CSV, in which a stranger's text stays text.

use std::{
    io::{self, Write},
    sync::LazyLock,
};

use regex::Regex;
use serde_json::{Value, json};

use super::printable;
use crate::model::FleetRow;

/// What a spreadsheet takes for the start of a formula. In many languages it also starts a cell after a semicolon.
static FORMULA: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r#"(^|;)([\s"]*[-=+@－＝＋＠])"#).expect("the pattern is fixed"));

/// The columns are the members of a row in JSON.
pub fn write(rows: &[FleetRow], mut out: impl Write) -> io::Result<()> {
    let members = |row: &FleetRow| if let Value::Object(members) = json!(row) { members } else { Default::default() };
    let mut csv = csv::Writer::from_writer(Vec::new());
    csv.write_record(members(&FleetRow::default()).keys())?;
    for row in rows {
        csv.write_record(members(row).values().map(cell))?;
    }
    // Through memory, since the crate's errors hide that a pipe was closed.
    out.write_all(&csv.into_inner().map_err(csv::IntoInnerError::into_error)?)
}

fn cell(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::String(text) => FORMULA.replace_all(&printable(text), "$1'$2").into(),
        other => other.to_string(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_text_becomes_a_formula_or_a_second_row() {
        for (text, written) in [
            ("=cmd()", "'=cmd()"),
            ("  +1", "'  +1"),
            ("-2", "'-2"),
            ("@SUM(A1)", "'@SUM(A1)"),
            ("＝1", "'＝1"),
            ("\t=1", r"\t=1"),
            ("web\r\n=1", r"web\r\n=1"),
            ("web;=1;\"+2", "web;'=1;'\"+2"),
            ("web-1, a=b", "web-1, a=b"),
        ] {
            let mut out = Vec::new();
            write(&[FleetRow { name: Some(text.into()), ..FleetRow::default() }], &mut out).unwrap();
            let records = Vec::from_iter(csv::Reader::from_reader(&out[..]).into_records().map(Result::unwrap));
            assert_eq!((records.len(), &records[0][3]), (1, written));
        }
    }
}
