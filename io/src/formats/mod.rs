//! The file formats. Each gives records; their types and times are found above it.

mod ahead;
#[cfg(feature = "arrow")]
mod batches;
mod cells;
mod json;
mod logs;
mod no_table;
mod reader;
mod supplied;

use anyhow::{Result, anyhow, bail, ensure};
use cells::Cutter;
pub use cells::is_xml;
pub use json::{JsonReader, parse_json};
use logs::{Combined, Syslog, WholeLines, Zeek};
pub use reader::Reader;

use crate::input::Input;
use crate::observer::Watch;
use crate::options::InputFormat;
use crate::text::{Bytes, Entries, Source};
use crate::types::Types;

/// In the format that the options name, or else that the start of the input shows.
pub fn open(input: &Input, watch: &Watch, types: &mut Types) -> Result<Box<dyn Reader>> {
    if let Some(supply) = &input.supply {
        return supplied::open(supply, input, watch, types);
    }
    let mut bytes = Bytes::open(input, watch)?;
    match bytes.binary_format().or_else(|error| if watch.is_stopped() { Ok(None) } else { Err(error) })? {
        None if input.is_named_as_binary() && !watch.is_stopped() => {
            ensure!(!bytes.ends_within_a_mark(), "it is empty or cut off, so it is no Parquet or Arrow file");
            watch.warn(&format!("{}: it does not start as Parquet or Arrow does, so it is read as text", input.name));
            open_text(bytes, input, watch, types)
        }
        None => open_text(bytes, input, watch, types),
        #[cfg(feature = "arrow")]
        Some(format) => batches::open(crate::columns::Table::open(format, bytes, input, watch)?, input, watch, types),
        #[cfg(not(feature = "arrow"))]
        Some(_) => bail!("Parquet and Arrow need the feature `arrow` of lisep-io"),
    }
}

fn open_text(bytes: Bytes, input: &Input, watch: &Watch, types: &mut Types) -> Result<Box<dyn Reader>> {
    let session = &types.session;
    let (options, encoding) = (&session.options, session.options.named_encoding()?);
    let mut source = Source::of_input(bytes, input, encoding, watch)?;
    let start = source.sample()?;
    let start = Entries::trim(&start).trim_start();
    if start.starts_with("PK\u{3}\u{4}") {
        bail!("this is a zip archive or a spreadsheet; unpack it, or save it as CSV");
    }
    let is_odd = |c: &char| c.is_control() && !c.is_whitespace() && !matches!(c, '\u{1a}' | '\u{1b}');
    if start.chars().take(1024).filter(is_odd).count() > start.len().min(1024) / 20 {
        let encoding = encoding.map(|named| format!(" in {}, which --encoding names", named.encoding.name()));
        bail!(
            "this is not text{}; LiSEP reads JSON, CSV, XML, logs, Parquet and Arrow, plain or gzipped",
            encoding.unwrap_or_default()
        );
    }
    let given = options.input_format.or(options.pattern.as_ref().map(|_| InputFormat::Lines));
    let is_for_others = |format: &InputFormat| match format.is_a_log() {
        true => session.is_no_log(input) || Zeek::starts(start) && *format != InputFormat::Lines,
        false => session.is_for_a_table(input),
    };
    let given = given.filter(|format| !(session.has_other_inputs && is_for_others(format)));
    let format = match session.format_by_type(input).or(given) {
        Some(given) => given,
        None if options.delimiter.is_some() => InputFormat::Csv,
        None if Zeek::starts(start) && options.skip_lines.is_none() => InputFormat::Zeek,
        None if json::is_json(start) => InputFormat::Json,
        None if is_xml(start) && !Syslog::fits(start.lines().next().unwrap_or_default()) => InputFormat::Xml,
        None => return guess_table(source, start, input, types),
    };
    read_as(format, source, input, types)
}

pub fn read_as(format: InputFormat, mut source: Source, input: &Input, types: &mut Types) -> Result<Box<dyn Reader>> {
    let session = std::rc::Rc::clone(&types.session);
    let (options, times) = (&session.options, &session.time_reader);
    types.note_use(match format {
        InputFormat::Csv => &["--delimiter", "--decimal", "--skip-lines"],
        InputFormat::Xml => &["--element", "--decimal"],
        InputFormat::Json => &[],
        _ if format == InputFormat::Logfmt || options.pattern.is_some() => {
            &["--continues", "--skip-lines", "--decimal"]
        }
        _ => &["--continues", "--skip-lines"],
    });
    Ok(match format {
        InputFormat::Parquet => bail!("this is not a Parquet file, which starts with PAR1"),
        InputFormat::Arrow => bail!("this is not an Arrow file or stream"),
        InputFormat::Json => {
            let start = source.sample()?;
            json::open(source, start.trim_start(), types)?
        }
        InputFormat::Xml => cells::xml(source, input, options, types)?,
        InputFormat::Csv => cells::delimited(source, options)?.0,
        InputFormat::Logfmt => {
            cells::logged(Entries::new(source, options)?, Cutter::Logfmt(Default::default()), options)
        }
        InputFormat::Lines => match &options.pattern {
            Some(pattern) => cells::logged(Entries::new(source, options)?, Cutter::by(pattern), options),
            None => logs::open(Entries::new(source, options)?, WholeLines),
        },
        InputFormat::Zeek => logs::open(Entries::new(source, options)?, Zeek::default()),
        InputFormat::Syslog => {
            let layout = Syslog::new(input, options.named_encoding()?, &session);
            logs::open(Entries::new(source, options)?, layout)
        }
        InputFormat::Combined => {
            // Where a field gives the type or the time, a record may be rejected for it, and is then shown whole.
            let is_plain = input.size().is_some() && options.time_field.is_none() && options.type_field == "_type";
            let known = types.resolve(None).ok().map(|number| types.get(number)).filter(|_| is_plain);
            let layout = Combined::new(times, |field| known.as_ref().is_none_or(|known| known.shows(field)));
            logs::open(Entries::new(source, options)?, layout)
        }
    })
}

/// CSV is what is left, so it says if the text looks like something else.
fn guess_table(source: Source, start: &str, input: &Input, types: &Types) -> Result<Box<dyn Reader>> {
    types.note_use(&["--decimal", "--skip-lines"]);
    let (messages, known) = (source.messages.clone(), no_table::known_log(start));
    let (reader, names) = cells::delimited(source, &types.session.options).map_err(|error| match &known {
        Some(advice) => anyhow!("{advice}"),
        None if error.is::<std::io::Error>() => error,
        None => anyhow!("{error}; {}", no_table::FOR_ANY_LOG),
    })?;
    let reads_line = types.session.options.input_format.is_none() && types.fields_read().contains("line");
    let advice = known.or_else(|| no_table::other_log(&names, start, reads_line).filter(|_| !input.has_telling_name()));
    advice.inspect(|advice| messages.warn(1, advice));
    Ok(reader)
}
