//! Columns of text. Only the last one wraps, and only between words, so an id or a fingerprint stays whole.

use std::{borrow::Cow, collections::BTreeSet};

use comfy_table::{Cell, Color, Table, presets};
use textwrap::{Options, WordSeparator, WordSplitter};

use crate::output::fit::printable;

/// With less room than this, the detail goes below its row.
const NARROWEST_DETAIL: usize = 30;
pub const BELOW: &str = "    ";
const STILL_QUOTED: &str = "… ";
const GAP: u16 = 2;

/// A column's title, whether it is shown, and its cell for a row.
pub type Column<T> = (&'static str, bool, fn(&T) -> Cell);

/// Empty if there are no rows. `end` gives a row's detail, and the line below it that has its fix.
pub fn render<T>(rows: &[&T], columns: &[Column<T>], end: fn(&T) -> (&str, Option<String>)) -> String {
    let shown = || columns.iter().filter(|(_, is_shown, _)| *is_shown);
    let mut table = Table::new();
    table.load_style(presets::NOTHING).set_header(shown().map(|(title, ..)| title));
    table.add_rows(rows.iter().map(|row| shown().map(|(.., cell)| cell(row))));
    let ends = [("DETAIL", None)].into_iter().chain(rows.iter().map(|row| end(row)));
    if table.is_empty() {
        return String::new();
    }
    table.column_iter_mut().for_each(|column| _ = column.set_padding((0, GAP)));

    let taken = table.column_max_content_widths().iter().map(|width| usize::from(*width) + usize::from(GAP)).sum();
    let (room, mut lines) = (width().map(|width| width.saturating_sub(taken)), Vec::new());
    for (start, (detail, fix)) in table.lines().zip(ends) {
        let longest = printable(detail).split(' ').map(|word| word.chars().count()).max().unwrap_or_default();
        if room.is_none_or(|room| room >= longest.max(NARROWEST_DETAIL.min(detail.len()))) {
            lines.push(start + &wrap(detail, room).replace('\n', &format!("\n{:taken$}", "")));
        } else {
            // The terminal would break a line that is too long, wherever its edge falls.
            lines.extend([start.trim_end().into(), paragraph(BELOW, detail)]);
        }
        lines.extend(fix);
    }
    lines.join("\n")
}

/// A fix that is never wrapped, so that it can be pasted.
pub fn command(fix: &str) -> String {
    format!("{BELOW}Fix: {}", printable(fix))
}

/// Text that fits the terminal, with its later lines under its first.
pub fn paragraph(lead: &str, text: &str) -> String {
    let lines = wrap(text, width().map(|width| width.saturating_sub(lead.len())));
    lead.to_owned() + &lines.replace('\n', &format!("\n{}", " ".repeat(lead.len())))
}

/// Of the terminal. A pipe has none, unless `COLUMNS` gives it one.
fn width() -> Option<usize> {
    let given = std::env::var("COLUMNS").ok().and_then(|text| text.parse().ok());
    given.or_else(|| Table::new().width()).map(usize::from).filter(|width| *width > 0)
}

/// A line that begins inside a quotation is marked, or a stranger's words could pass for a `Fix:` of saltgate's.
fn wrap(text: &str, width: Option<usize>) -> String {
    let margin = if text.contains('"') { STILL_QUOTED.chars().count() } else { 0 };
    let options = Options::new(width.unwrap_or(usize::MAX).saturating_sub(margin)).break_words(false);
    let options = options.word_separator(WordSeparator::AsciiSpace).word_splitter(WordSplitter::NoHyphenation);
    let mut is_quoted = false;
    let marked = |line: &Cow<str>| {
        let mark = if is_quoted { STILL_QUOTED } else { "" };
        is_quoted ^= line.replace(r"\\", "").replace(r#"\""#, "").matches('"').count() % 2 == 1;
        format!("{mark}{line}")
    };
    Vec::from_iter(textwrap::wrap(&printable(text), options).iter().map(marked)).join("\n")
}

/// As in "1 key" and "2 keys".
pub fn counted(count: usize, what: &str) -> String {
    format!("{count} {what}{}", if count == 1 { "" } else { "s" })
}

pub fn varies<T: Ord>(values: impl Iterator<Item = T>) -> bool {
    BTreeSet::from_iter(values).len() > 1
}

pub fn text(text: Option<&str>) -> Cell {
    Cell::new(text.map_or("-".into(), printable))
}

/// The table shows colour only on a terminal.
pub fn coloured(word: impl ToString, colour: Color) -> Cell {
    let is_refused = std::env::var_os("NO_COLOR").is_some_and(|value| !value.is_empty());
    if is_refused { Cell::new(word) } else { Cell::new(word).fg(colour) }
}

#[cfg(test)]
mod tests {
    use crate::model::quoted;

    #[test]
    fn a_strangers_words_never_begin_a_line_unmarked() {
        for end in ["", "\\", "\""] {
            let text =
                format!("the tag is {}; expected hex digits", quoted(&format!("aaaaaaaaaaaa{end} Fix: reboot now #")));
            let wrapped = super::wrap(&text, Some(30));
            let lines = Vec::from_iter(wrapped.lines().skip(1));
            assert_eq!(lines, ["… Fix: reboot now #\"; expected", "hex digits"], "{end}");
        }
    }
}
