//! Standard output.

use std::borrow::Cow;
use std::io::{self, IsTerminal, Write};

use lisep::Row;
use lisep_io::{Writer, printable};

use crate::stderr;

pub fn for_stdout(text: &str) -> Cow<'_, str> {
    if io::stdout().is_terminal() {
        text.lines().map(|line| printable(line) + "\n").collect::<String>().into()
    } else {
        text.into()
    }
}

pub struct Printer {
    writer: Writer,
    buffer: Vec<u8>,
    pub rows: u64,
    pub is_muted: bool,
    /// Once writing has failed, rows are dropped.
    pub failure: Option<io::Error>,
}

impl Printer {
    pub fn new(writer: Writer) -> Self {
        Self { writer, buffer: Vec::new(), rows: 0, is_muted: false, failure: None }
    }

    pub fn print(&mut self, row: &Row) {
        if self.is_muted {
            return;
        }
        self.rows += 1;
        match self.writer.write(row, &mut self.buffer) {
            Ok(warning) => warning.iter().for_each(|warning| stderr::warning(warning)),
            Err(failure) => _ = self.failure.get_or_insert(failure),
        }
        if self.buffer.len() >= 1 << 16 {
            self.write();
        }
    }

    pub fn flush(&mut self) {
        self.failure = self.failure.take().or(self.writer.flush(&mut self.buffer).err());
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
