//! A record whose values are still text.

use anyhow::Result;
use lisep::{Text, Value};

use crate::text::{Lines, Source};
use crate::types::Types;

#[derive(Default)]
pub struct Row {
    pub line: u64,
    /// The cells, end to end.
    pub text: String,
    /// Each cell's column, and where it ends in `text`.
    pub cells: Vec<(usize, usize)>,
    /// What is not a plain cell: XML's nested elements.
    pub structured: Vec<(Text, Value)>,
    pub flaw: Option<String>,
}

impl Row {
    pub fn reset(&mut self, line: u64) {
        self.text.clear();
        self.cells.clear();
        self.structured.clear();
        (self.line, self.flaw) = (line, None);
    }

    pub fn spoil(&mut self, reason: String, text: &str) {
        self.reset(self.line);
        self.text.extend(text.chars().take(1 << 16));
        self.flaw = Some(reason);
    }

    pub fn push(&mut self, column: usize, cell: &str) {
        self.text.push_str(cell);
        self.cells.push((column, self.text.len()));
    }

    pub fn iter(&self) -> impl Iterator<Item = (usize, &str)> {
        self.cells
            .iter()
            .scan(0, |start, &(column, end)| Some((column, &self.text[std::mem::replace(start, end)..end])))
    }
}

pub trait Rows {
    fn next(&mut self, row: &mut Row, types: &mut Types) -> Result<bool>;
    /// The columns so far.
    fn names(&self) -> &[Text];
    fn has_more_at_hand(&mut self) -> bool;

    /// If its records are lines as a rule, and it stands at the start of one: the lines, the delimiter and the header.
    fn as_lines(&mut self) -> Option<(&mut Lines<Source>, u8, &[String])> {
        None
    }
}

pub const MOST_COLUMNS: usize = 20_000;

#[derive(PartialEq)]
pub enum Split {
    Done,
    InsideQuotes,
    /// A quoted cell that spans lines ends in the middle of a cell.
    StrayQuote,
}

/// Splits one record into `row`'s cells.
pub fn split(mut text: &str, delimiter: u8, row: &mut Row) -> Split {
    row.reset(row.line);
    let cell_end = |text: &str| memchr::memchr(delimiter, text.as_bytes()).unwrap_or(text.len());
    loop {
        let padded = if delimiter == b' ' { text } else { text.trim_start_matches(' ') };
        let (cell_start, mut rest) = (row.text.len(), text);
        if let Some(mut quoted) = padded.strip_prefix('"') {
            loop {
                let Some((part, after)) = quoted.split_once('"') else { return Split::InsideQuotes };
                row.text.push_str(part);
                rest = after;
                let Some(more) = after.strip_prefix('"') else { break };
                row.text.push('"');
                quoted = more;
            }
            if !rest[..cell_end(rest)].trim().is_empty() {
                if row.text[cell_start..].contains('\n') {
                    return Split::StrayQuote;
                }
                // As in `"Ace" Ltd`, the quotes are part of the text.
                row.text.truncate(cell_start);
                row.text.push_str(&text[..text.len() - rest.len()]);
            }
        }
        let end = cell_end(rest);
        row.push(row.cells.len(), &rest[..end]);
        match rest.get(end + 1..).filter(|_| row.cells.len() <= MOST_COLUMNS) {
            Some(next) => text = next,
            None => return Split::Done,
        }
    }
}
