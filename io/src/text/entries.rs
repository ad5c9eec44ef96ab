//! A log's entries: each line that is not blank, with the lines that continue it.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use regex::Regex;

use super::{Line, Lines, Source, too_long};
use crate::options::Checked;

/// After so long a silence, an entry is taken to have all its lines.
const QUIET: Duration = Duration::from_millis(500);

#[derive(Default)]
pub struct Entry {
    pub line: u64,
    pub text: String,
    pub flaw: Option<String>,
}

pub struct Entries {
    pub lines: Lines<Source>,
    continues: Option<Arc<Regex>>,
    bytes: Vec<u8>,
    /// The line that was read last, which starts the next entry if it `is_held`.
    following: Entry,
    is_held: bool,
}

impl Entry {
    fn is_blank(&self) -> bool {
        self.flaw.is_none() && self.text.trim().is_empty()
    }
}

impl Entries {
    pub fn new(source: Source, options: &Checked) -> io::Result<Self> {
        let (mut lines, mut bytes) = (Lines::new(source, options.max_record), Vec::new());
        while lines.number < options.skip_lines.unwrap_or(0) && lines.next(&mut bytes)?.is_some() {}
        lines.source.take_marks();
        Ok(Self { lines, continues: options.continues.clone(), bytes, following: Entry::default(), is_held: false })
    }

    pub fn are_single_lines(&self) -> bool {
        self.continues.is_none()
    }

    pub fn next(&mut self, entry: &mut Entry) -> io::Result<bool> {
        while !std::mem::take(&mut self.is_held) {
            if !self.read_line()? {
                return Ok(false);
            }
            self.is_held = !self.following.is_blank();
            if !self.is_held {
                self.lines.skip_empty()?;
            }
        }
        std::mem::swap(entry, &mut self.following);
        while self.continues.is_some() && !self.is_held && self.lines.has_line_within(QUIET)? && self.read_line()? {
            let Entry { text, flaw, .. } = &mut self.following;
            if !self.continues.as_ref().is_some_and(|continues| continues.is_match(text)) {
                self.is_held = !self.following.is_blank();
            } else if entry.text.len() + text.len() >= self.lines.limit() {
                entry.flaw.get_or_insert_with(|| too_long(self.lines.limit()));
            } else {
                entry.text.extend(["\n", text]);
                entry.flaw = entry.flaw.take().or(flaw.take());
            }
        }
        entry.text.truncate(entry.text.trim_end_matches('\n').len());
        Ok(true)
    }

    fn read_line(&mut self) -> io::Result<bool> {
        let line = self.lines.next(&mut self.bytes)?;
        let Some(line) = line.filter(|line| *line != Line::Unended || !self.lines.source.is_stopped()) else {
            return Ok(false);
        };
        let (entry, marks) = (&mut self.following, self.lines.source.take_marks());
        entry.line = self.lines.number;
        entry.flaw = self
            .lines
            .source
            .misfit(marks, entry.line)
            .or((line == Line::TooLong).then(|| too_long(self.lines.limit())));
        // A line that is too long may have been cut within a character.
        let whole = str::from_utf8(&self.bytes).map_or_else(|_| String::from_utf8_lossy(&self.bytes), Into::into);
        entry.text.clear();
        entry.text.push_str(Self::trim(&whole));
        Ok(true)
    }

    /// Joined files leave their marks of start and end, and a log that was emptied under its writer starts with zeros.
    pub fn trim(line: &str) -> &str {
        line.trim_start_matches(['\u{feff}', '\0']).trim_end_matches('\u{1a}')
    }

    pub fn has_more_at_hand(&mut self) -> bool {
        self.lines.source.has_more_at_hand()
    }
}
