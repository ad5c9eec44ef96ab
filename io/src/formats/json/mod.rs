//! JSON: one object a line, pretty-printed objects, or an array of them.

mod elements;
mod long_list;
mod scan;
mod values;

use std::io;

use anyhow::Result;
use elements::Elements;
use scan::Scan;
pub use values::parse_json;
use values::{parse_record, parse_whole_line};

use super::Reader;
use super::ahead::Ahead;
use crate::event::Event;
use crate::text::{Line, Lines, Source, too_long};
use crate::types::Types;

pub fn open(mut source: Source, start: &str, types: &Types) -> Result<Box<dyn Reader>> {
    let options = &types.session.options;
    if let Some(path) = &options.element
        && elements::is_a_document(&mut source, path, is_by_line(start), options.max_record)?
    {
        types.note_use(&["--element"]);
        return Ok(Box::new(Elements::new(source, path, options.max_record)));
    }
    let advice = options.element.is_none().then(|| long_list::advice(start, &source, &types.fields_read()));
    advice.flatten().inspect(|advice| source.messages.warn(1, advice));
    Ok(Box::new(JsonReader::new(source, start, options.max_record)))
}

fn opens(text: &str, mark: char, then: &[char]) -> bool {
    text.strip_prefix(mark).is_some_and(|rest| rest.trim_start().chars().next().is_none_or(|next| then.contains(&next)))
}

/// From the line that opens a document, if a title or a comment stands above it. After a quote, it may be in a CSV cell.
fn below_title(start: &str) -> Option<&str> {
    let title = &start[..start.find('"')?];
    let mut rests = title.match_indices('\n').take(20).map(|(end, _)| &start[end + 1..]);
    let is_alone = |rest: &str| rest.lines().next().is_some_and(|line| line.trim_end() == "{");
    rests.find(|rest| opens(rest, '[', &['{']) || is_alone(rest)).filter(|_| !start.starts_with(['{', '[']))
}

pub fn is_json(start: &str) -> bool {
    // A log's tail may begin in the middle of a line.
    let lines = || start.lines().skip(1).take(20);
    let has_objects = lines().filter(|line| opens(line, '{', &['"'])).count() * 2 > lines().count();
    let is_opened = start.starts_with('{') || opens(start, '[', &['{', '[', ']', '"']);
    start.is_empty() || is_opened || has_objects || below_title(start).is_some()
}

fn is_by_line(start: &str) -> bool {
    let start = below_title(start).unwrap_or(start);
    let mut lines = start.split(['\n', '\r']).filter(|line| !line.trim().is_empty());
    let (first, second) = (lines.next().unwrap_or_default().trim_end(), lines.next());
    let is_whole = first.ends_with('}') && first.matches('{').count() <= first.matches('}').count();
    // A log line such as `[INFO] start` opens no array.
    let is_array = first.strip_prefix('[').is_some_and(|rest| !rest.starts_with(char::is_alphanumeric));
    !is_array && (is_whole || second.is_some_and(|line| line.starts_with('{')))
}

pub struct JsonReader {
    pub lines: Lines<Source>,
    /// One object a line, where a broken line costs only itself. Otherwise brackets tell where a record ends.
    is_by_line: bool,
    text: Vec<u8>,
    /// Where the next object on the current line starts.
    offset: usize,
    is_in_array: bool,
    ahead: Option<Ahead>,
}

impl JsonReader {
    pub fn new(source: Source, start: &str, limit: usize) -> Self {
        let (is_by_line, lines) = (is_by_line(start), Lines::new(source, limit));
        Self {
            ahead: is_by_line.then(|| Ahead::new(&lines)).flatten(),
            lines,
            is_by_line,
            text: Vec::new(),
            offset: 0,
            is_in_array: false,
        }
    }

    #[inline]
    pub fn read(&mut self, record: &mut Event) -> io::Result<bool> {
        if self.is_by_line { self.next_by_line(record) } else { self.next_by_brackets(record) }
    }

    fn next_by_line(&mut self, record: &mut Event) -> io::Result<bool> {
        loop {
            let rest = &self.text[self.offset..];
            self.offset +=
                rest.iter().take_while(|byte| byte.is_ascii_whitespace() || b",\x1e\x1a".contains(byte)).count();
            if self.offset < self.text.len() {
                (record.line, record.flaw, record.time) = (self.lines.number, None, None);
                self.parse(record);
                return Ok(true);
            }
            if self
                .ahead
                .as_mut()
                .is_some_and(|ahead| ahead.next(&mut self.lines, record, || Box::new(parse_whole_line)))
            {
                return Ok(true);
            }
            let line = self.lines.next(&mut self.text)?;
            self.offset = if self.text.starts_with(b"\xef\xbb\xbf") { 3 } else { 0 };
            let misfit = self.misfit(self.lines.number);
            match line {
                None => return Ok(false),
                Some(Line::Unended) if self.lines.source.is_stopped() => self.offset = self.text.len(),
                Some(Line::TooLong) => {
                    record.reset(self.lines.number);
                    self.refuse(record, too_long(self.lines.limit()));
                    return Ok(true);
                }
                Some(_) if self.text.is_empty() => self.lines.skip_empty()?,
                Some(_) => {
                    if let Some(reason) = misfit {
                        record.reset(self.lines.number);
                        self.refuse(record, reason);
                        return Ok(true);
                    }
                }
            }
        }
    }

    #[inline]
    fn misfit(&mut self, line: u64) -> Option<String> {
        let marks = self.lines.source.take_marks();
        self.lines.source.misfit(marks, line)
    }

    fn refuse(&mut self, record: &mut Event, reason: String) {
        record.spoil(
            reason,
            &String::from_utf8_lossy(&self.text[std::mem::replace(&mut self.offset, self.text.len())..]),
        );
    }

    fn parse(&mut self, record: &mut Event) {
        match parse_record(&self.text[self.offset..], record) {
            Ok(length) => self.offset += length,
            Err(reason) => self.refuse(record, reason),
        }
    }

    fn next_by_brackets(&mut self, record: &mut Event) -> io::Result<bool> {
        let limit = self.lines.limit();
        let mut scan = Scan::from_line(self.lines.number + 1);
        self.offset = 0;
        self.text.clear();
        scan.read(&mut self.lines.source, &mut self.text, limit, &mut self.is_in_array)?;
        self.lines.number = scan.line - 1;
        record.reset(scan.first_line.unwrap_or(scan.line));
        if !scan.is_complete && (self.lines.source.is_stopped() || (self.text.is_empty() && !self.is_in_array)) {
            return Ok(false);
        }
        self.is_in_array &= scan.is_complete;
        match (self.text.len(), self.misfit(record.line)) {
            (0, _) => self.refuse(record, "the array is cut off: its `]` is missing".to_owned()),
            (length, _) if length > limit => self.refuse(record, too_long(limit)),
            (_, Some(reason)) => self.refuse(record, reason),
            (_, None) => self.parse(record),
        }
        Ok(true)
    }
}

impl Reader for JsonReader {
    fn next(&mut self, record: &mut Event, _: &mut Types) -> Result<bool> {
        Ok(self.read(record)?)
    }

    fn has_more_at_hand(&mut self) -> bool {
        self.lines.source.has_more_at_hand()
    }
}
