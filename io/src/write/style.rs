//! What the ways of writing rows have in common.

use std::borrow::Cow;
use std::io;

use serde::Serialize;

use lisep::Row;

/// The text as it is safe on a terminal: with control characters, and those that reorder text, spelt out.
pub fn printable(text: &str) -> Cow<'_, str> {
    let is_unsafe = |c: char| c.is_control() || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    if !text.contains(is_unsafe) {
        return text.into();
    }
    text.chars()
        .map(|c| if is_unsafe(c) { c.escape_default().to_string() } else { c.to_string() })
        .collect::<String>()
        .into()
}

/// A way of writing rows. `why` is set if causes are to be written.
pub trait Style: Send {
    fn row(&mut self, row: &Row, why: Option<&[Why]>, out: &mut Vec<u8>) -> io::Result<()>;

    fn take_warning(&mut self) -> Option<String> {
        None
    }

    /// Writes what it was holding back.
    fn pause(&mut self, _: &mut Vec<u8>) -> io::Result<()> {
        Ok(())
    }
}

/// An input event behind a row.
#[derive(Serialize)]
pub struct Why<'a> {
    pub file: &'a str,
    pub line: u64,
    #[serde(rename = "type")]
    pub event_type: &'a str,
    pub event: &'a lisep::Record,
}
