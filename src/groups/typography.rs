//! Characters that a web page, a chat or a word processor puts into a document, and that nobody sees there.
//!
//! YAML takes them for text. They would break the document for no visible reason, or make a value that no instance has.

use std::mem;

const CURLY_QUOTES: [char; 9] = ['“', '”', '‘', '’', '„', '«', '»', '`', '´'];

/// Refuses the first of them that stands outside quotes and comments.
pub fn check_document(text: &str) -> Result<(), String> {
    let mut unquoted = (1..)
        .zip(text.trim_start_matches('\u{feff}').lines())
        .flat_map(|(number, line)| unquoted(line).map(move |(column, c)| (number, column, c)));
    let problem = unquoted.find_map(|(number, column, c)| {
        let (what, fix) = match c {
            _ if is_special_space(c) => ("a no-break space or another special space", "type plain spaces"),
            _ if is_invisible(c) => ("an invisible character", "delete it"),
            '\u{2010}'..='\u{2015}' | '−' | '•' => ("a dash or a bullet", "type plain hyphens"),
            '：' | '，' | '；' | '＊' | '［' | '］' | '｛' | '｝' => {
                ("a full-width sign", "type the plain one")
            }
            _ => return None,
        };
        let quote = if is_invisible(c) { "" } else { ", or put the value in double quotes if it really has this" };
        Some(format!("it has {what} ({}) at line {number}, column {column}; {fix}{quote}", code(c)))
    });
    problem.map_or(Ok(()), Err)
}

/// Quotes do not excuse these. The error finishes the sentence "expected …".
pub fn check_value(text: &str) -> Result<(), String> {
    let plain = text.trim_matches(|c| CURLY_QUOTES.contains(&c) || is_special_space(c)).replace(is_invisible, "");
    if text.starts_with(CURLY_QUOTES) {
        Err(format!("straight quotes, as in {plain:?}"))
    } else if text.contains(is_invisible) || text.starts_with(is_special_space) || text.ends_with(is_special_space) {
        Err(format!("{plain:?}, without the invisible character"))
    } else {
        Ok(())
    }
}

/// What to retype in a line that YAML refused, such as a curly quote or a Cyrillic а in a key.
pub fn suspect(line: &str) -> Option<String> {
    let (column, c) = unquoted(line).find(|(_, c)| !c.is_ascii() && *c != '\u{feff}')?;
    let fix = if CURLY_QUOTES.contains(&c) { "use straight quotes" } else { "retype it if you meant a plain letter" };
    Some(format!("that line has {c:?} ({}) at column {column}, so {fix}", code(c)))
}

fn is_special_space(c: char) -> bool {
    c.is_whitespace() && !c.is_ascii()
}

/// The two joiners are not among them, since Persian words and emoji need those.
fn is_invisible(c: char) -> bool {
    matches!(c, '\u{ad}' | '\u{200b}' | '\u{200e}' | '\u{200f}' | '\u{202a}'..='\u{202e}' | '\u{2060}'..='\u{2069}' | '\u{feff}')
}

fn code(c: char) -> String {
    format!("U+{:04X}", u32::from(c))
}

/// The characters of a line that are in no quotes and no comment, each with its column.
fn unquoted(line: &str) -> impl Iterator<Item = (usize, char)> {
    let (mut last, mut quote) = (' ', None);
    let before_comment = (1..).zip(line.chars()).map_while(move |(column, c)| {
        let before = mem::replace(&mut last, c);
        match (quote, c) {
            (None, '#') if before.is_ascii_whitespace() => return None,
            // A quote within a word, as in O'Brien, opens nothing. A doubled one goes on with the same text.
            (None, '"' | '\'') if " \t[{,:'".contains(before) => quote = Some(c),
            (Some('"'), '"') if before == '\\' => {}
            (Some(open), _) if c == open => quote = None,
            _ => {}
        }
        Some(quote.is_none().then_some((column, c)))
    });
    before_comment.flatten()
}
