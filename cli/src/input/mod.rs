//! Reading events from files as people have them. What a file is, is told from its content.
//!
//! ```text
//! source.rs   gzip, pipes, decode.rs  ─►  json.rs, or cells/ (CSV, XML)  ─►  events.rs   types and times  ─►  sort.rs
//! ```

mod cells;
mod decode;
mod events;
mod flat;
mod json;
mod lines;
mod sort;
mod source;
mod times;

use std::io::BufRead;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail};
pub use events::{Events, Plan, Types};
pub use json::JsonReader;
#[cfg(feature = "kafka")]
pub use json::parse_value;
use lisep::{Text, Timestamp, Value};
use serde::{Serialize, Serializer};
pub use sort::{Sorted, Sorter};
use source::Source;
pub use source::Watch;

use crate::args::Reading;

/// One argument: `FILE`, `TYPE=FILE` or `-`.
#[derive(Clone)]
pub struct Input {
    /// `None` is standard input.
    pub path: Option<PathBuf>,
    pub event_type: Option<String>,
}

impl Input {
    pub fn parse(argument: &Path) -> Self {
        let typed = argument
            .to_str()
            .and_then(|text| text.split_once('='))
            .filter(|(name, _)| !name.contains(['/', '\\']) && !argument.exists());
        let (event_type, path) =
            typed.map_or((None, argument), |(name, path)| (Some(name.to_owned()), Path::new(path)));
        Self { path: (path != Path::new("-")).then(|| path.to_owned()), event_type }
    }

    pub fn name(&self) -> String {
        self.path.as_ref().map_or_else(|| "<stdin>".to_owned(), |path| path.display().to_string())
    }

    pub fn stem(&self) -> Option<&str> {
        let name = self.path.as_ref()?.file_name()?.to_str()?;
        Path::new(name.strip_suffix(".gz").unwrap_or(name)).file_stem()?.to_str()
    }

    /// Its size, if it is a regular file, which has an end and can be read twice.
    pub fn size(&self) -> Option<u64> {
        let path = self.path.as_ref()?;
        path.metadata().ok().filter(|metadata| metadata.is_file()).map(|metadata| metadata.len())
    }
}

/// One record. Its allocation is reused for the next.
#[derive(Default, Clone)]
pub struct Record {
    pub line: u64,
    pub fields: Vec<(Text, Value)>,
    /// Why it cannot be used, and its text.
    pub flaw: Option<(String, String)>,
    /// These three are set by [`Events`].
    pub input: usize,
    pub event_type: usize,
    pub time: Option<Timestamp>,
}

impl Record {
    fn reset(&mut self, line: u64) {
        self.fields.clear();
        (self.line, self.flaw, self.time) = (line, None, None);
    }

    fn spoil(&mut self, reason: impl Into<String>, text: &str) {
        const LONGEST_QUOTED: usize = 1 << 16;
        self.flaw = Some((reason.into(), text.chars().take(LONGEST_QUOTED).collect()));
    }

    pub fn get(&self, name: &str) -> Option<&Value> {
        self.position(&name.into()).map(|at| &self.fields[at].1)
    }

    /// Letter case is ignored, but the exact name wins.
    fn position(&self, name: &Text) -> Option<usize> {
        let exact = self.fields.iter().position(|(own, _)| own == name);
        exact.or_else(|| self.fields.iter().position(|(own, _)| same_name(own, name)))
    }
}

impl Serialize for Record {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.fields.iter().map(|(name, value)| (&**name, value)))
    }
}

pub fn same_name(a: &str, b: &str) -> bool {
    if a.is_ascii() && b.is_ascii() { a.eq_ignore_ascii_case(b) } else { a.to_lowercase() == b.to_lowercase() }
}

trait Reader {
    /// Fills in the next record, which may be flawed. Returns false at the end, and fails if no more can be read.
    fn next(&mut self, record: &mut Record, types: &mut Types) -> Result<bool>;

    /// Whether more can be read without waiting for a pipe.
    fn has_more_at_hand(&mut self) -> bool;
}

fn open(input: &Input, reading: &Reading, watch: &Watch, types: &Types) -> Result<Box<dyn Reader>> {
    let mut source = Source::open(input, reading.encoding, watch)?;
    let start = source.sample()?;
    let start = start.trim_start();
    if start.starts_with("PK\u{3}\u{4}") {
        bail!("this is a zip archive or a spreadsheet; unpack it, or save it as CSV");
    }
    if start
        .chars()
        .take(1024)
        .filter(|c| c.is_control() && !c.is_whitespace() && !matches!(c, '\u{1a}' | '\u{1b}'))
        .count()
        > start.len().min(1024) / 20
    {
        let encoding = reading.encoding.map(|named| format!(" in {}, which --encoding names", named.encoding.name()));
        bail!("this is not text{}; LiSEP reads JSON, CSV and XML, plain or gzipped", encoding.unwrap_or_default());
    }
    Ok(if reading.delimiter.is_none() && json::is_json(start) {
        Box::new(json::JsonReader::new(source, start, reading.max_record))
    } else if reading.delimiter.is_none() && cells::is_xml(start) {
        cells::xml(source, input, reading, types)?
    } else {
        cells::delimited(source, reading)?
    })
}

/// A small text file, such as rules, in any encoding that inputs may have.
pub fn read_text(path: &Path) -> Result<String> {
    let read = || {
        let (mut source, mut text) = (Source::of(std::fs::read(path)?)?, String::new());
        for line in 1.. {
            if source.read_line(&mut text)? == 0 {
                break;
            }
            let marks = source.take_marks();
            source.misfit(marks, line).map_or(Ok(()), |reason| Err(anyhow!("line {line}: {reason}")))?;
        }
        source.doubt.inspect(|doubt| crate::stderr::warning(&format!("{}: {doubt}", path.display())));
        anyhow::Ok(text)
    };
    read().with_context(|| format!("cannot read {}", path.display()))
}
