//! Standard output.

use std::borrow::Cow;
use std::io::{self, IsTerminal, Write};

use lisep::Row;
use lisep_io::{Gatherer, Writer, printable};

use crate::stderr;

pub fn for_stdout(text: &str) -> Cow<'_, str> {
    if io::stdout().is_terminal() {
        text.lines().map(|line| printable(line) + "\n").collect::<String>().into()
    } else {
        text.into()
    }
}

pub enum Layout {
    Text(Writer),
    Parquet(Gatherer),
    Arrow(Gatherer),
}

pub struct Printer {
    layout: Layout,
    buffer: Vec<u8>,
    pub rows: u64,
    pub is_muted: bool,
    /// Once writing has failed, rows are dropped.
    pub failure: Option<io::Error>,
}

impl Printer {
    pub fn new(layout: Layout) -> Self {
        Self { layout, buffer: Vec::new(), rows: 0, is_muted: false, failure: None }
    }

    pub fn print(&mut self, row: &Row) {
        if self.is_muted {
            return;
        }
        self.rows += 1;
        let writer = match &mut self.layout {
            Layout::Text(writer) => writer,
            Layout::Parquet(gatherer) | Layout::Arrow(gatherer) => return gatherer.push(row),
        };
        match writer.write(row, &mut self.buffer) {
            Ok(warning) => warning.iter().for_each(|warning| stderr::warning(warning)),
            Err(failure) => _ = self.failure.get_or_insert(failure),
        }
        if self.buffer.len() >= 1 << 16 {
            self.write();
        }
    }

    pub fn flush(&mut self) {
        if let Layout::Text(writer) = &mut self.layout {
            self.failure = self.failure.take().or(writer.flush(&mut self.buffer).err());
            self.write();
        }
    }

    /// Writes a file of columns, whose types are known by now.
    pub fn finish(&mut self) -> io::Result<()> {
        self.failure.take().map_or(Ok(()), Err)?;
        let is_parquet = matches!(self.layout, Layout::Parquet(_));
        let (Layout::Parquet(gatherer) | Layout::Arrow(gatherer)) = &mut self.layout else { return Ok(()) };
        // A part of the rows would pass for all of them.
        if self.is_muted {
            return Ok(());
        }
        let rows = gatherer.finish()?;
        rows.warnings().iter().for_each(|warning| stderr::warning(warning));
        if is_parquet { rows.write_parquet(io::stdout()) } else { rows.write_arrow(io::stdout()) }?;
        io::stdout().flush()
    }

    fn write(&mut self) {
        if self.failure.is_none() && !self.buffer.is_empty() {
            let write = || io::stdout().write_all(&self.buffer).and_then(|()| io::stdout().flush());
            self.failure = if io::stdout().is_terminal() { stderr::above_progress(write) } else { write() }.err();
        }
        self.buffer.clear();
    }
}
