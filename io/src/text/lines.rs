//! Lines of bounded length, ended by LF, CRLF or CR.

use std::io::{self, BufRead};
use std::time::Duration;

use super::Source;

pub struct Lines<R> {
    pub source: R,
    /// Of the line read last.
    pub number: u64,
    limit: usize,
    after_carriage_return: bool,
}

#[derive(PartialEq)]
pub enum Line {
    Whole,
    /// The input ended without a line break.
    Unended,
    /// Only its start was kept.
    TooLong,
}

pub fn too_long(limit: usize) -> String {
    format!("it is longer than {limit} bytes; --max-record raises the limit")
}

impl<R: BufRead> Lines<R> {
    pub fn new(source: R, limit: usize) -> Self {
        Self { source, number: 0, limit, after_carriage_return: false }
    }

    pub fn limit(&self) -> usize {
        self.limit
    }

    /// Passes over a run of empty lines at once, so that an archive of nothing else does not take minutes.
    pub fn skip_empty(&mut self) -> io::Result<()> {
        let available = self.source.fill_buf()?;
        let length = available.iter().take_while(|byte| matches!(byte, b'\n' | b'\r')).count();
        for byte in &available[..length] {
            self.number += u64::from(*byte == b'\r' || !self.after_carriage_return);
            self.after_carriage_return = *byte == b'\r';
        }
        self.source.consume(length);
        Ok(())
    }

    /// Reads the next line into `line`, without its ending.
    #[inline]
    pub fn next(&mut self, line: &mut Vec<u8>) -> io::Result<Option<Line>> {
        line.clear();
        let mut is_too_long = false;
        loop {
            let available = self.source.fill_buf()?;
            if std::mem::take(&mut self.after_carriage_return) && available.starts_with(b"\n") {
                self.source.consume(1);
                continue;
            }
            let end = memchr::memchr2(b'\n', b'\r', available);
            let (part, has_ended) = (&available[..end.unwrap_or(available.len())], available.is_empty());
            is_too_long |= line.len() + part.len() > self.limit;
            line.extend_from_slice(&part[..part.len().min(self.limit - line.len())]);
            self.after_carriage_return = end.is_some_and(|end| available[end] == b'\r');
            let used = part.len() + usize::from(end.is_some());
            self.source.consume(used);
            if has_ended && line.is_empty() {
                return Ok(None);
            }
            if end.is_some() || has_ended {
                self.number += 1;
                return Ok(Some(if is_too_long {
                    Line::TooLong
                } else if has_ended {
                    Line::Unended
                } else {
                    Line::Whole
                }));
            }
        }
    }
}

impl Lines<Source> {
    /// Whether the next line can be read without a silence of this length. It may end the input, or be too long.
    pub fn has_line_within(&mut self, patience: Duration) -> io::Result<bool> {
        let mut searched = usize::from(self.after_carriage_return);
        loop {
            let text = self.source.at_hand();
            if text.len() > self.limit
                || memchr::memchr2(b'\n', b'\r', text.get(searched..).unwrap_or_default()).is_some()
            {
                return Ok(true);
            }
            searched = searched.max(text.len());
            if !self.source.is_ready_within(patience) {
                return Ok(false);
            } else if !self.source.read_more()? {
                return Ok(true);
            }
        }
    }

    /// The position at which the next line starts.
    pub fn start_of_next(&mut self) -> u64 {
        if std::mem::take(&mut self.after_carriage_return)
            && self.source.look_ahead(self.source.position(), 1).0 == b"\n"
        {
            self.source.consume(1);
        }
        self.source.position()
    }
}
