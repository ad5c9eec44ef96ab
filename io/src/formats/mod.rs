//! The file formats. Each gives records; their types and times are found above it.

mod ahead;
mod cells;
mod json;
mod reader;

use anyhow::{Result, bail};
use cells::is_xml;
pub use json::{JsonReader, parse_json};
pub use reader::Reader;

use crate::input::Input;
use crate::observer::Watch;
use crate::options::Options;
use crate::text::Source;
use crate::types::Types;

/// Tells the format from the start of the input.
pub fn open(input: &Input, options: &Options, watch: &Watch, types: &Types) -> Result<Box<dyn Reader>> {
    let mut source = Source::open(input, options.named_encoding()?, watch)?;
    let start = source.sample()?;
    let start = start.trim_start();
    if start.starts_with("PK\u{3}\u{4}") {
        bail!("this is a zip archive or a spreadsheet; unpack it, or save it as CSV");
    }
    let is_odd = |c: &char| c.is_control() && !c.is_whitespace() && !matches!(c, '\u{1a}' | '\u{1b}');
    if start.chars().take(1024).filter(is_odd).count() > start.len().min(1024) / 20 {
        let encoding =
            options.named_encoding()?.map(|named| format!(" in {}, which --encoding names", named.encoding.name()));
        bail!("this is not text{}; LiSEP reads JSON, CSV and XML, plain or gzipped", encoding.unwrap_or_default());
    }
    Ok(if options.delimiter.is_none() && json::is_json(start) {
        Box::new(JsonReader::new(source, start, options.max_record))
    } else if options.delimiter.is_none() && is_xml(start) {
        cells::xml(source, input, options, types)?
    } else {
        cells::delimited(source, options)?
    })
}
