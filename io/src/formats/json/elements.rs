//! `--element` in JSON: the records are the elements of a list within a document, which is streamed.
//!
//! A list on the way to it is gone through, and documents may follow one another. One that lacks the path is a record
//! itself, so its text is kept until the path is found.

use std::io::{self, BufRead};
use std::time::Duration;

use anyhow::Result;
use jiter::Jiter;

use super::long_list::longest_list;
use super::scan::Scan;
use super::values::{parse_json, parse_record};
use crate::event::Event;
use crate::formats::Reader;
use crate::text::{Source, too_long};
use crate::types::Types;

/// Unless it is JSON Lines: a whole object on the first line, and more after it.
pub fn is_a_document(source: &mut Source, path: &str, seems_by_line: bool, limit: usize) -> io::Result<bool> {
    if !seems_by_line || !source.at_hand().trim_ascii_start().starts_with(b"{") {
        return Ok(!seems_by_line);
    }
    let start = source.at_hand().len() - source.at_hand().trim_ascii_start().len();
    let mut end = start;
    while end == source.at_hand().len() || !matches!(source.at_hand()[end], b'\n' | b'\r') {
        let rest = &source.at_hand()[end..];
        end += memchr::memchr2(b'\n', b'\r', rest).unwrap_or(rest.len());
        if end > limit || (end == source.at_hand().len() && !source.read_more()?) {
            return Ok(true);
        }
    }
    let line = &source.at_hand()[start..end];
    if Jiter::new(line).with_allow_inf_nan().next_skip().is_err() {
        return Ok(true);
    }
    // A pipe's first record is not held up for a second line unless that could matter.
    let path = plain(path);
    let name = path.rsplit('.').next().unwrap_or_default();
    let may_have_list = String::from_utf8_lossy(line).to_lowercase().contains(name);
    while source.at_hand()[end..].trim_ascii().is_empty() && (may_have_list || source.is_ready_within(Duration::ZERO)) {
        end = source.at_hand().len();
        if end > limit || !source.read_more()? {
            return Ok(true);
        }
    }
    Ok(false)
}

/// In lower case, and without the marks of jq and JSONPath.
fn plain(path: &str) -> String {
    path.strip_prefix("$.").unwrap_or(path).replace("[*]", "").replace("[]", "").trim_start_matches('.').to_lowercase()
}

/// With how many bytes of the path lead to it.
#[derive(Clone, Copy, PartialEq)]
enum Open {
    Object(usize),
    List(usize),
    Records,
}

pub struct Elements {
    source: Source,
    /// In lower case.
    path: String,
    limit: usize,
    line: u64,
    open: Vec<Open>,
    text: Vec<u8>,
    /// The first line and the text of a document in which the path has not been found so far.
    kept: Option<(u64, Vec<u8>)>,
    has_warned: bool,
}

impl Elements {
    pub fn new(source: Source, path: &str, limit: usize) -> Self {
        Self {
            source,
            path: plain(path),
            limit,
            line: 1,
            open: Vec::new(),
            text: Vec::new(),
            kept: None,
            has_warned: false,
        }
    }

    /// The next byte that is neither blank nor a separator.
    fn peek(&mut self) -> io::Result<Option<u8>> {
        loop {
            let available = self.source.fill_buf()?;
            match available.iter().position(|byte| !(byte.is_ascii_whitespace() || b",:\x1e\x1a".contains(byte))) {
                Some(0) => return Ok(Some(available[0])),
                None if available.is_empty() => return Ok(None),
                length => {
                    let length = length.unwrap_or(available.len());
                    self.pass(length)
                }
            }
        }
    }

    fn pass(&mut self, length: usize) {
        let passed = &self.source.at_hand()[..length];
        self.line += memchr::memchr_iter(b'\n', passed).count() as u64;
        keep(&mut self.kept, passed, self.limit);
        self.source.consume(length);
    }

    fn enter(&mut self, opened: Open) {
        self.pass(1);
        self.open.push(opened);
    }

    /// Reads the value that starts with this byte into `text`, and tells whether it has an end.
    fn read_value(&mut self, first: u8) -> io::Result<bool> {
        self.text.clear();
        if matches!(first, b'{' | b'[' | b'"') {
            let mut scan = Scan::from_line(self.line);
            scan.is_member = true;
            scan.read(&mut self.source, &mut self.text, self.limit, &mut true)?;
            self.line = scan.line;
            keep(&mut self.kept, &self.text, self.limit);
            return Ok(scan.is_complete);
        }
        loop {
            let (available, skipped) = (self.source.fill_buf()?, usize::from(self.text.is_empty()));
            let end = available.iter().skip(skipped).position(|byte| b",]}\n".contains(byte)).map(|end| end + skipped);
            let length = end.unwrap_or(available.len());
            self.text.extend_from_slice(&available[..if self.text.len() <= self.limit { length } else { 0 }]);
            self.pass(length);
            if end.is_some() || length == 0 {
                return Ok(true);
            }
        }
    }

    /// Goes into the member whose name is next if that is on the path, and else past it. Tells whether
    /// it is a lone record, which is yet to be read.
    fn read_member(&mut self, reached: usize) -> io::Result<bool> {
        self.read_value(b'"')?;
        let name = parse_json(&self.text).ok().and_then(|name| name.as_str().map(str::to_lowercase));
        let rest = name.and_then(|name| self.path[reached..].strip_prefix(&name));
        let (is_last, further) =
            (rest == Some(""), rest.and_then(|rest| rest.strip_prefix('.')).map(|rest| self.path.len() - rest.len()));
        let Some(first) = self.peek()? else { return Ok(false) };
        if is_last && matches!(first, b'{' | b'[' | b'n') {
            self.kept = None;
        }
        match (first, further) {
            (b'{', _) if is_last => return Ok(true),
            (b'[', _) if is_last => self.enter(Open::Records),
            (b'{', Some(reached)) => self.enter(Open::Object(reached)),
            (b'[', Some(reached)) => self.enter(Open::List(reached)),
            _ => drop(self.read_value(first)?),
        }
        Ok(false)
    }

    /// Tells whether there is one, which Ctrl-C may have cut short.
    fn read_record(&mut self, first: u8, record: &mut Event) -> io::Result<bool> {
        self.source.take_marks();
        // Most records are sound and at hand, and need no search for their end.
        let at_hand = self.source.at_hand();
        if let Ok(length) = parse_record(&at_hand[..at_hand.len().min(self.limit)], record)
            && self.source.is_sound(length)
        {
            (record.line, record.flaw, record.time) = (self.line, None, None);
            self.pass(length);
            return Ok(true);
        }
        let (line, has_end) = (self.line, self.read_value(first)?);
        if !has_end {
            self.open.clear();
        }
        self.parse(line, record);
        Ok(has_end || !self.source.is_stopped())
    }

    fn parse(&mut self, line: u64, record: &mut Event) {
        (record.line, record.flaw, record.time) = (line, None, None);
        let marks = self.source.take_marks();
        let flaw =
            (self.text.len() > self.limit).then(|| too_long(self.limit)).or_else(|| self.source.misfit(marks, line));
        if let Some(reason) = flaw.or_else(|| parse_record(&self.text, record).err()) {
            record.fields.clear();
            record.spoil(reason, &String::from_utf8_lossy(&self.text));
        }
    }

    fn give_the_document(&mut self, (line, text): (u64, Vec<u8>), record: &mut Event) {
        self.text = text;
        if !std::mem::replace(&mut self.has_warned, true) {
            let other =
                longest_list(&self.text).map(|list| format!("; it has one at `{}`", list.path)).unwrap_or_default();
            let warning = format!("this document has no list where --element says, so it is one record{other}");
            self.source.messages.warn(line, &warning);
        }
        self.parse(line, record);
    }

    fn is_between_documents(&self) -> bool {
        matches!(self.open[..], [] | [Open::List(0)])
    }
}

fn keep(kept: &mut Option<(u64, Vec<u8>)>, bytes: &[u8], limit: usize) {
    if let Some((_, text)) = kept.as_mut().filter(|(_, text)| text.len() <= limit) {
        text.extend_from_slice(bytes);
    }
}

impl Reader for Elements {
    fn next(&mut self, record: &mut Event, _: &mut Types) -> Result<bool> {
        while let Some(byte) = self.peek()? {
            match (self.open.last().copied(), byte) {
                (Some(_), b'}' | b']') => {
                    self.pass(1);
                    self.open.pop();
                    let has_ended = self.is_between_documents();
                    if let Some(document) = self.kept.take_if(|_| has_ended) {
                        self.give_the_document(document, record);
                        return Ok(true);
                    }
                }
                (None, b'[') => self.enter(Open::List(0)),
                (_, b'{') if self.is_between_documents() => {
                    self.source.take_marks();
                    self.kept = Some((self.line, Vec::new()));
                    self.enter(Open::Object(0));
                }
                (Some(Open::List(reached)), b'{') => self.enter(Open::Object(reached)),
                (Some(Open::List(1..)), _) => drop(self.read_value(byte)?),
                (Some(Open::Object(reached)), b'"') => {
                    if self.read_member(reached)? {
                        return Ok(self.read_record(b'{', record)?);
                    }
                }
                // Where a name should be, a record may have been meant, and anything else is reported as none.
                _ => return Ok(self.read_record(byte, record)?),
            }
        }
        let is_cut_off = !std::mem::take(&mut self.open).is_empty() && !self.source.is_stopped();
        if is_cut_off {
            record.reset(self.line);
            record.spoil("the document is cut off", "");
        }
        Ok(is_cut_off)
    }

    fn has_more_at_hand(&mut self) -> bool {
        !self.source.at_hand().trim_ascii().is_empty() || self.source.has_more_at_hand()
    }
}
