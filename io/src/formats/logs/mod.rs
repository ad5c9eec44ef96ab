//! Logs whose format fixes the types of their fields.

mod combined;
mod escapes;
mod syslog;
mod years;
mod zeek;

use anyhow::Result;
pub use combined::Combined;
use lisep::{Text, Value};
pub use syslog::Syslog;
pub use zeek::Zeek;

use super::Reader;
use super::ahead::{Ahead, LineParser};
use crate::event::Event;
use crate::text::{Entries, Entry};
use crate::types::Types;

/// Threads start afresh after a header, which is worth it only if the next header is not near.
const LINES_AFTER_A_HEADER: u64 = 2000;

type Fields = Vec<(Text, Value)>;

pub trait Layout: Sized + 'static {
    /// Appends the entry's fields, or says why it does not fit.
    fn parse(&mut self, text: &str, fields: &mut Fields) -> Result<(), String>;

    /// Takes in a line that is about the others, and tells whether it was one.
    fn take_header(&mut self, _text: &str, _: &Types) -> bool {
        false
    }

    /// For how many more records the entry that was parsed last stands.
    fn take_repeats(&mut self) -> u32 {
        0
    }

    /// For another thread, if no line depends on the one before it.
    fn parser(&self) -> Option<LineParser> {
        None
    }
}

fn parser_of(mut layout: impl Layout + Send) -> Option<LineParser> {
    Some(Box::new(move |line, record| {
        record.fields.clear();
        // A line that may be blank, or have marks to trim, is left to the reader.
        let is_plain = line.first().is_some_and(u8::is_ascii_graphic) && !line.ends_with(b"\x1a");
        let text = str::from_utf8(line).ok().filter(|_| is_plain);
        text.is_some_and(|text| layout.parse(text, &mut record.fields).is_ok())
    }))
}

/// `--input-format lines`
pub struct WholeLines;

impl Layout for WholeLines {
    fn parse(&mut self, text: &str, fields: &mut Fields) -> Result<(), String> {
        fields.push(("line".into(), text.into()));
        Ok(())
    }

    fn parser(&self) -> Option<LineParser> {
        parser_of(Self)
    }
}

struct Log<L> {
    entries: Entries,
    entry: Entry,
    layout: L,
    threads: Option<Ahead>,
    threads_from_line: u64,
    /// The last record, and how many more times it is to be given.
    repeated: Option<(Fields, u32)>,
}

pub fn open(entries: Entries, layout: impl Layout) -> Box<dyn Reader> {
    let threads =
        (entries.are_single_lines() && layout.parser().is_some()).then(|| Ahead::new(&entries.lines)).flatten();
    Box::new(Log { entries, entry: Entry::default(), layout, threads, threads_from_line: 1, repeated: None })
}

impl<L: Layout> Reader for Log<L> {
    fn next(&mut self, record: &mut Event, types: &mut Types) -> Result<bool> {
        let Self { entries, entry, layout, threads, threads_from_line, repeated } = self;
        if let Some((fields, more)) = repeated.take() {
            record.reset(entry.line);
            record.fields.clone_from(&fields);
            *repeated = (more > 1).then_some((fields, more - 1));
            return Ok(true);
        }
        let parser = || layout.parser().expect("it has given one before");
        if entries.lines.number >= *threads_from_line
            && threads.as_mut().is_some_and(|own| own.next(&mut entries.lines, record, parser))
        {
            return Ok(true);
        }
        while entries.next(entry)? {
            if entry.flaw.is_none() && layout.take_header(&entry.text, types) {
                threads.iter_mut().for_each(Ahead::start_again);
                *threads_from_line = entry.line + LINES_AFTER_A_HEADER;
                continue;
            }
            record.reset(entry.line);
            if let Some(reason) = entry.flaw.take().or_else(|| layout.parse(&entry.text, &mut record.fields).err()) {
                record.fields.clear();
                record.spoil(reason, &entry.text);
            }
            *repeated = Some(layout.take_repeats()).filter(|more| *more > 0).map(|more| (record.fields.clone(), more));
            return Ok(true);
        }
        Ok(false)
    }

    fn has_more_at_hand(&mut self) -> bool {
        self.repeated.is_some() || self.entries.has_more_at_hand()
    }
}
