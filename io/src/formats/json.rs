//! JSON: one object a line, pretty-printed objects, or an array of them.

use std::io::{self, BufRead};

use jiter::{Jiter, NumberAny, NumberInt, Peek};
use lisep::{Text, Value};

use super::Reader;
use super::ahead::Ahead;
use crate::event::Event;
use crate::text::{Line, Lines, Source, too_long};
use crate::types::Types;

const DEEPEST: usize = 100;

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
        let start = below_title(start).unwrap_or(start);
        let mut lines = start.split(['\n', '\r']).filter(|line| !line.trim().is_empty());
        let (first, second) = (lines.next().unwrap_or_default().trim_end(), lines.next());
        let is_whole = first.ends_with('}') && first.matches('{').count() <= first.matches('}').count();
        // A log line such as `[INFO] start` opens no array.
        let is_array = first.strip_prefix('[').is_some_and(|rest| !rest.starts_with(char::is_alphanumeric));
        let is_by_line = !is_array && (is_whole || second.is_some_and(|line| line.starts_with('{')));
        let lines = Lines::new(source, limit);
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
        let mut parser = Jiter::new(&self.text[self.offset..]).with_allow_inf_nan();
        let outcome = match parser.peek() {
            Ok(Peek::Object) => read_fields(&mut parser, 0, &mut record.fields),
            _ => Err("it is not a JSON object".to_owned()),
        };
        match outcome {
            Ok(()) => self.offset += parser.current_index(),
            Err(reason) => {
                record.fields.clear();
                self.refuse(record, reason);
            }
        }
    }

    fn next_by_brackets(&mut self, record: &mut Event) -> io::Result<bool> {
        let limit = self.lines.limit();
        let mut scan = Scan::default();
        (self.offset, scan.line) = (0, self.lines.number + 1);
        self.text.clear();
        while !scan.is_complete {
            let available = self.lines.source.fill_buf()?;
            if available.is_empty() {
                break;
            }
            let mut used = 0;
            while used < available.len() && !scan.is_complete {
                if scan.take(available[used], &mut self.is_in_array) && self.text.len() <= limit {
                    self.text.push(available[used]);
                }
                used += 1;
            }
            self.lines.source.consume(used);
        }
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

/// Finds the end of one value in a sequence or an array of them.
#[derive(Default)]
struct Scan {
    line: u64,
    first_line: Option<u64>,
    depth: u64,
    is_in_string: bool,
    is_escaped: bool,
    is_complete: bool,
}

impl Scan {
    /// Returns whether the byte belongs to the value.
    #[inline]
    fn take(&mut self, byte: u8, is_in_array: &mut bool) -> bool {
        self.line += u64::from(byte == b'\n');
        match byte {
            _ if self.is_in_string => {
                // A string cannot hold a line break, so a lost quote costs one record.
                self.is_in_string = byte != b'\n' && (self.is_escaped || byte != b'"');
                self.is_escaped = !self.is_escaped && byte == b'\\';
            }
            b'[' if self.first_line.is_none() && !*is_in_array => {
                *is_in_array = true;
                return false;
            }
            b']' | b',' | b' ' | b'\t' | b'\r' | b'\n' if self.depth == 0 => {
                *is_in_array &= byte != b']';
                self.is_complete = self.first_line.is_some() && !matches!(byte, b' ' | b'\t');
                return false;
            }
            b'"' => self.is_in_string = true,
            b'{' | b'[' => self.depth += 1,
            b'}' | b']' => {
                self.depth = self.depth.saturating_sub(1);
                self.is_complete = self.depth == 0;
            }
            _ => {}
        }
        self.first_line.get_or_insert(self.line);
        true
    }
}

impl Reader for JsonReader {
    fn next(&mut self, record: &mut Event, _: &mut Types) -> anyhow::Result<bool> {
        Ok(self.read(record)?)
    }

    fn has_more_at_hand(&mut self) -> bool {
        self.lines.source.has_more_at_hand()
    }
}

fn parse_whole_line(line: &[u8], record: &mut Event) -> bool {
    let mut parser = Jiter::new(line).with_allow_inf_nan();
    matches!(parser.peek(), Ok(Peek::Object))
        && read_fields(&mut parser, 0, &mut record.fields).is_ok()
        && parser.finish().is_ok()
}

fn describe(error: jiter::JiterError) -> String {
    match error.error_type.to_string() {
        reason if reason.starts_with("EOF") => "the JSON is cut off".to_owned(),
        reason => format!("the JSON is invalid at character {}: {reason}", error.index + 1),
    }
}

/// Writes over `fields`, the last record's as a rule, whose names this one most often repeats.
fn read_fields(parser: &mut Jiter, depth: usize, fields: &mut Vec<(Text, Value)>) -> Result<(), String> {
    let (mut next_name, mut count) = (parser.known_object().map_err(describe)?, 0);
    while let Some(name) = next_name {
        let mut place = count;
        if fields.get(place).is_none_or(|(known, _)| **known != *name) {
            let name = Text::from(name);
            fields.truncate(count);
            // Of a repeated name the last counts, as in most readers. Very wide objects are not searched.
            place = fields.iter().take(256).position(|(known, _)| *known == name).unwrap_or(count);
            fields.extend((place == count).then_some((name, Value::Null)));
        }
        count += usize::from(place == count);
        let next = parser.peek().map_err(describe)?;
        read_value(parser, next, depth + 1, &mut fields[place].1)?;
        next_name = parser.next_key().map_err(describe)?;
    }
    fields.truncate(count);
    Ok(())
}

/// The value is made in its place. Returned, it would be put together on the stack, and stall the read that moves it.
#[inline(always)]
fn read_value(parser: &mut Jiter, next: Peek, depth: usize, place: &mut Value) -> Result<(), String> {
    *place = Value::Null;
    let mut put = |value: Value| std::mem::forget(std::mem::replace(place, value));
    let start = parser.current_index();
    match next {
        Peek::String => put(parser.known_str().map_err(describe)?.into()),
        _ if depth > DEEPEST => return Err(format!("it is nested deeper than the limit of {DEEPEST} levels")),
        Peek::Null => parser.known_null().map_err(describe)?,
        Peek::True | Peek::False => put(parser.known_bool(next).map_err(describe)?.into()),
        Peek::Object | Peek::Array => put(nested(parser, next, depth)?),
        _ => match parser.known_number(next) {
            Ok(NumberAny::Int(NumberInt::Int(int))) => put(int.into()),
            Ok(NumberAny::Float(float)) => put(float.into()),
            #[allow(unreachable_patterns, reason = "another crate may turn jiter's big integers on")]
            Ok(_) => put(long_number(parser.slice_to_current(start))),
            Err(_) => put(long_number(parser.next_number_bytes().map_err(describe)?)),
        },
    }
    Ok(())
}

fn nested(parser: &mut Jiter, next: Peek, depth: usize) -> Result<Value, String> {
    let (mut fields, mut elements) = (Vec::new(), Vec::new());
    if next == Peek::Object {
        return read_fields(parser, depth, &mut fields).map(|()| lisep::Record::from_iter(fields).into());
    }
    let mut next = parser.known_array().map_err(describe)?;
    while let Some(current) = next {
        elements.push(value(parser, current, depth + 1)?);
        next = parser.array_step().map_err(describe)?;
    }
    Ok(elements.into_iter().collect())
}

fn value(parser: &mut Jiter, next: Peek, depth: usize) -> Result<Value, String> {
    let mut value = Value::Null;
    read_value(parser, next, depth, &mut value).map(|()| value)
}

/// An integer beyond 64 bits is likelier an id than a quantity, and text keeps all its digits.
fn long_number(digits: &[u8]) -> Value {
    let digits = str::from_utf8(digits).unwrap_or_default();
    match digits.parse::<i64>() {
        Ok(int) => int.into(),
        Err(_) if digits.bytes().skip(1).all(|byte| byte.is_ascii_digit()) => digits.into(),
        Err(_) => digits.parse::<f64>().ok().into(),
    }
}

/// One whole JSON value, as the readers understand it, or why it is none.
pub fn parse_json(text: &[u8]) -> Result<Value, String> {
    let mut parser = Jiter::new(text);
    let next = parser.peek().map_err(describe)?;
    let value = value(&mut parser, next, 1)?;
    parser.finish().map(|()| value).map_err(describe)
}
