//! Printing rows. Users' text stays text: it cannot start a spreadsheet formula, or move a terminal's cursor.

mod csv;
mod json;
mod table;

use std::borrow::Cow;
use std::io::{self, IsTerminal, Write};
use std::sync::Arc;

pub use json::JsonRow;
use lisep::{Cause, Row, StatementInfo};
use serde::Serialize;

use crate::args::Format;
use crate::run::Places;
use crate::stderr;

/// With control characters, and those that reorder text, spelt out.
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

pub fn for_stdout(text: &str) -> Cow<'_, str> {
    if io::stdout().is_terminal() {
        text.lines().map(|line| printable(line) + "\n").collect::<String>().into()
    } else {
        text.into()
    }
}

/// A way of writing rows. `why` is set under `--why`.
trait Style: Send {
    fn row(&mut self, row: &Row, why: Option<&[Why]>, out: &mut Vec<u8>) -> io::Result<()>;

    /// Writes what it was holding back.
    fn pause(&mut self, _: &mut Vec<u8>) -> io::Result<()> {
        Ok(())
    }
}

/// An input event behind a row.
#[derive(Serialize)]
struct Why<'a> {
    file: &'a str,
    line: u64,
    #[serde(rename = "type")]
    event_type: &'a str,
    event: &'a lisep::Record,
}

pub struct Printer {
    style: Box<dyn Style>,
    places: Option<Arc<Places>>,
    buffer: Vec<u8>,
    pub rows: u64,
    /// Once writing has failed, rows are dropped.
    pub failure: Option<io::Error>,
}

impl Printer {
    pub fn new(format: Option<Format>, shown: &[&StatementInfo], places: Option<Arc<Places>>) -> Self {
        let style: Box<dyn Style> =
            match format.unwrap_or(if io::stdout().is_terminal() { Format::Table } else { Format::Jsonl }) {
                Format::Jsonl => Box::new(JsonLines),
                Format::Csv => Box::new(csv::Csv::new(shown)),
                Format::Table => Box::new(table::Table::default()),
            };
        Self { style, places, buffer: Vec::new(), rows: 0, failure: None }
    }

    pub fn print(&mut self, row: &Row) {
        let why = self.places.as_ref().map(|places| {
            let mut causes = row.input_causes();
            causes.sort_by_key(Cause::tag);
            let describe = |cause| {
                let (file, line) = places.of(Cause::tag(&cause));
                Why { file, line, event_type: cause.event_type(), event: cause.fields() }
            };
            causes.into_iter().map(describe).collect::<Vec<_>>()
        });
        self.rows += 1;
        self.failure = self.failure.take().or(self.style.row(row, why.as_deref(), &mut self.buffer).err());
        if self.buffer.len() >= 1 << 16 {
            self.write();
        }
    }

    pub fn flush(&mut self) {
        self.failure = self.failure.take().or(self.style.pause(&mut self.buffer).err());
        self.write();
    }

    fn write(&mut self) {
        if self.failure.is_none() && !self.buffer.is_empty() {
            let write = || io::stdout().write_all(&self.buffer).and_then(|()| io::stdout().flush());
            self.failure = if io::stdout().is_terminal() { stderr::above_progress(write) } else { write() }.err();
        }
        self.buffer.clear();
    }
}

struct JsonLines;

impl Style for JsonLines {
    fn row(&mut self, row: &Row, why: Option<&[Why]>, out: &mut Vec<u8>) -> io::Result<()> {
        serde_json::to_writer(&mut *out, &JsonRow { row: *row, has_sequence: false, why })?;
        writeln!(out)
    }
}
