//! CSV and its kin, as rows of cells under a header.
//!
//! The csv crate is not used for reading: one stray quote makes it take the rest of a file for a cell, without a word
//! and without a bound. Here such a quote costs its own line.

use std::collections::VecDeque;

use anyhow::{Result, bail};
use lisep::Text;

use super::dialect::{is_data, sniff};
use super::names::distinct_names;
use super::row::{MOST_COLUMNS, Row, Rows, Split, split};
use crate::observer::count;
use crate::options::Options;
use crate::text::{Line, Lines, Marks, Source, too_long};
use crate::types::Types;

/// A quoted cell that runs over more lines is taken for a stray quote.
const MOST_LINES_IN_A_RECORD: usize = 1000;

pub struct Delimited {
    lines: Lines<Source>,
    pub delimiter: u8,
    names: Vec<Text>,
    /// The header as written, which recurs where files were joined.
    header: Vec<String>,
    has_mentioned_header: bool,
    bytes: Vec<u8>,
    text: String,
    /// Those of each line in `text`.
    marks: Vec<Marks>,
    /// Lines that a stray quote had swallowed, with their numbers.
    given_back: VecDeque<(u64, (String, Marks))>,
}

impl Delimited {
    pub fn new(mut source: Source, options: &Options) -> Result<Self> {
        let sample = source.sample()?;
        let whole_lines = if source.has_ended() {
            &sample
        } else {
            sample.rsplit_once(['\n', '\r']).map_or(&*sample, |(whole, _)| whole)
        };
        let dialect = sniff(whole_lines, options.delimiter, options.skip_lines);
        let (names, header, line, text, marks, given_back) = Default::default();
        let (lines, delimiter, bytes) = (Lines::new(source, options.max_record), dialect.delimiter, line);
        let mut reader =
            Self { lines, delimiter, names, header, has_mentioned_header: false, bytes, text, marks, given_back };
        let mut titles = 0;
        while reader.lines.number < dialect.lines_above_header && reader.lines.next(&mut reader.bytes)?.is_some() {
            titles += usize::from(
                reader.bytes.iter().any(u8::is_ascii_alphanumeric)
                    && !reader.bytes.to_ascii_lowercase().starts_with(b"sep="),
            );
        }
        reader.lines.source.take_marks();
        let mut row = Row::default();
        if reader.next_record(&mut row)? {
            if titles > 0 && options.skip_lines.is_none() {
                reader.lines.source.messages.warn(
                    row.line,
                    "this is taken for the header, and the lines above for a title; --skip-lines says otherwise",
                );
            }
            reader.name_columns(&row, options.skip_lines.is_some())?;
        }
        Ok(reader)
    }

    fn name_columns(&mut self, header: &Row, is_certain: bool) -> Result<()> {
        let mut written: Vec<&str> = header.iter().map(|(_, cell)| cell.trim()).collect();
        while written.last() == Some(&"") {
            written.pop();
        }
        if let Some(flaw) = &header.flaw {
            bail!("the header on line {} cannot be read: {flaw}", header.line);
        }
        if !is_certain
            && written.iter().filter(|cell| is_data(cell)).count() * 2 >= written.len()
            && is_data(written[0])
        {
            bail!(
                "line {} looks like data, and the columns need names: add a header, or if this is one, say so with --skip-lines {}",
                header.line,
                header.line - 1
            );
        }
        self.header = written.iter().map(|name| (*name).to_owned()).collect();
        let warn = |name: &str, unique: &str| {
            let message = format!("the header has `{name}` again, and that column is called `{unique}`");
            self.lines.source.messages.warn(header.line, &message);
        };
        self.names.extend(distinct_names(&written, warn).into_iter().map(Into::into));
        Ok(())
    }

    /// Appends the next line to `text`, and returns its number and whether it is too long.
    fn append_line(&mut self) -> Result<Option<(u64, bool)>> {
        if let Some((number, (line, marks))) = self.given_back.pop_front() {
            self.marks.push(marks);
            self.text.push_str(&line);
            return Ok(Some((number, false)));
        }
        let Some(line) =
            self.lines.next(&mut self.bytes)?.filter(|line| *line != Line::Unended || !self.lines.source.is_stopped())
        else {
            return Ok(None);
        };
        self.marks.push(self.lines.source.take_marks());
        // A line that is too long may have been cut within a character.
        let whole = str::from_utf8(&self.bytes).map_or_else(|_| String::from_utf8_lossy(&self.bytes), Into::into);
        self.text.push_str(whole.trim_start_matches('\u{feff}').trim_end_matches('\u{1a}'));
        Ok(Some((self.lines.number, line == Line::TooLong || self.text.len() > self.lines.limit())))
    }

    /// The next record that is not blank.
    fn next_record(&mut self, row: &mut Row) -> Result<bool> {
        loop {
            self.text.clear();
            self.marks.clear();
            let Some((line, is_too_long)) = self.append_line()? else { return Ok(false) };
            row.line = line;
            if is_too_long {
                row.spoil(too_long(self.lines.limit()), &self.text);
            } else if split(&self.text, self.delimiter, row) == Split::InsideQuotes {
                self.follow_quote(row)?;
            } else if row.cells.len() > MOST_COLUMNS {
                row.spoil(format!("it has more cells than the limit of {MOST_COLUMNS}"), &self.text);
            }
            let marks = self.marks.iter().fold(Marks::default(), |all, line| all | *line);
            if let Some(reason) = self.lines.source.misfit(marks, line).filter(|_| row.flaw.is_none()) {
                row.spoil(reason, &self.text);
            }
            if row.flaw.is_some() || !row.text.trim().is_empty() {
                return Ok(true);
            }
            if self.given_back.is_empty() {
                self.lines.skip_empty()?;
            }
        }
    }

    /// Reads on to the end of a quoted cell. If it has none, the lines that it took are records after all.
    fn follow_quote(&mut self, row: &mut Row) -> Result<()> {
        let mut outcome = Split::InsideQuotes;
        for _ in 1..MOST_LINES_IN_A_RECORD {
            let end = self.text.len();
            self.text.push('\n');
            match self.append_line()? {
                None => {
                    self.text.truncate(end);
                    break;
                }
                Some((_, true)) => break,
                Some(_) if self.text[end..].contains('"') => outcome = split(&self.text, self.delimiter, row),
                Some(_) => {}
            }
            if outcome != Split::InsideQuotes {
                break;
            }
        }
        if outcome != Split::Done {
            let lines = self.text.split('\n').map(str::to_owned).zip(self.marks.drain(..));
            let mut lines: Vec<_> = (row.line..).zip(lines).collect();
            lines.drain(1..).rev().for_each(|line| self.given_back.push_front(line));
            (_, (self.text, _)) = lines.swap_remove(0);
            row.spoil("it has a quote that is never closed".to_owned(), &self.text);
        } else if row.cells.len() > 1
            && self.text.lines().all(|line| line.split(char::from(self.delimiter)).count() == row.cells.len())
        {
            self.lines
                .source
                .messages
                .warn(row.line, "a quote here makes one record of several lines that look like records themselves");
        }
        Ok(())
    }
}

impl Rows for Delimited {
    fn next(&mut self, row: &mut Row, _: &mut Types) -> Result<bool> {
        while self.next_record(row)? {
            let width = self.names.len();
            if row.flaw.is_none()
                && (row.cells.len() < width || row.iter().skip(width).any(|(_, cell)| !cell.trim().is_empty()))
            {
                row.spoil(
                    format!("it has {}, and the header has {width}", count(row.cells.len() as u64, "cell")),
                    &self.text,
                );
            }
            row.cells.truncate(width);
            if row.flaw.is_some() || width == 1 || !row.iter().map(|(_, cell)| cell.trim()).eq(&self.header) {
                return Ok(true);
            }
            if !std::mem::replace(&mut self.has_mentioned_header, true) {
                self.lines.source.messages.warn(row.line, "this repeats the header, and such lines are skipped");
            }
        }
        Ok(false)
    }

    fn as_lines(&mut self) -> Option<(&mut Lines<Source>, u8, &[String])> {
        self.given_back.is_empty().then_some((&mut self.lines, self.delimiter, &self.header))
    }

    fn names(&self) -> &[Text] {
        &self.names
    }

    fn has_more_at_hand(&mut self) -> bool {
        !self.given_back.is_empty() || self.lines.source.has_more_at_hand()
    }
}
