//! The flags that say how input is read.

use anyhow::{Result, anyhow, ensure};
use clap::{Args, ValueEnum};
use lisep_io::{InputFormat, Options};

#[derive(Args, Clone)]
#[command(next_help_heading = "Input")]
pub struct Reading {
    /// The field that holds each event's type
    #[arg(long, value_name = "FIELD", default_value = "_type")]
    pub type_field: String,
    /// The character between cells, or `tab` [default: found from the data]
    #[arg(long, value_name = "CHAR", value_parser = delimiter)]
    pub delimiter: Option<u8>,
    /// The decimal mark of numbers in cells [default: found from the data]
    #[arg(long)]
    pub decimal: Option<Decimal>,
    /// The lines above the header [default: found from the data]
    #[arg(long, value_name = "N")]
    pub skip_lines: Option<u64>,
    /// The text encoding, such as windows-1251 [default: UTF-8, UTF-16 or Windows-1252, found from the data]
    #[arg(long, value_name = "NAME")]
    pub encoding: Option<String>,
    #[command(flatten)]
    pub parsing: Parsing,
    /// The largest record
    #[arg(long, value_name = "SIZE", default_value = "8M", value_parser = epl::parse_size)]
    pub max_record: usize,
}

/// What files and messages have in common.
#[derive(Args, Clone, Default)]
#[command(next_help_heading = "Input")]
pub struct Parsing {
    /// lines, combined (nginx, Apache), syslog, logfmt, zeek, json, csv, xml, parquet or arrow; with TYPE=, of that type's files alone (repeatable) [default: json on Kafka, else told from the content]
    #[arg(long, value_name = "[TYPE=]FORMAT", value_parser = typed_format)]
    pub input_format: Vec<(Option<String>, InputFormat)>,
    /// Each line is an event whose fields are the named groups, as in '(?<level>\w+) (?<message>.*)'
    #[arg(long, value_name = "REGEX", allow_hyphen_values = true)]
    pub pattern: Option<String>,
    /// A line that matches belongs to the record before it, as in '^\s'
    #[arg(long, value_name = "REGEX", allow_hyphen_values = true)]
    pub continues: Option<String>,
    /// In JSON, the list whose elements are the records, as in epcisBody.eventList; in XML, their name [default: the one that repeats]
    #[arg(long, value_name = "NAME")]
    pub element: Option<String>,
}

impl Parsing {
    pub fn options(&self) -> Result<Options> {
        let (mut all, own) = (Options::default(), self.clone());
        (all.pattern, all.continues, all.element) = (own.pattern, own.continues, own.element);
        for (event_type, format) in own.input_format {
            match event_type {
                Some(name) => all.formats_by_type.push((name, format)),
                None => ensure!(
                    all.input_format.replace(format).is_none(),
                    "for two formats, give each a type, as in --input-format Request=combined Request=access.log"
                ),
            }
        }
        Ok(all)
    }

    /// From the settings of the same names, in a file or a request.
    pub fn options_of([input_format, pattern, continues, element]: [&Option<String>; 4]) -> Result<Options> {
        let input_format = input_format.iter().map(|name| name.parse().map(|format| (None, format)));
        let input_format =
            input_format.collect::<Result<_, _>>().map_err(|error| anyhow!("`input_format`: {error}"))?;
        Self { input_format, pattern: pattern.clone(), continues: continues.clone(), element: element.clone() }
            .options()
    }
}

impl Reading {
    pub fn options(&self, time_field: Option<String>) -> Result<Options> {
        let (mut all, own) = (self.parsing.options()?, self.clone());
        (all.type_field, all.time_field) = (own.type_field, time_field);
        (all.delimiter, all.skip_lines, all.encoding) = (own.delimiter, own.skip_lines, own.encoding);
        (all.decimal_comma, all.max_record) = (own.decimal.map(|mark| mark == Decimal::Comma), own.max_record);
        Ok(all)
    }
}

#[derive(Clone, Copy, PartialEq, Debug, ValueEnum)]
pub enum Decimal {
    /// 1,234.5
    Point,
    /// 1.234,5
    Comma,
}

fn typed_format(text: &str) -> std::io::Result<(Option<String>, InputFormat)> {
    let (event_type, format) = text.rsplit_once('=').map_or((None, text), |(name, own)| (Some(name.to_owned()), own));
    Ok((event_type, format.parse()?))
}

fn delimiter(text: &str) -> Result<u8, String> {
    match text.as_bytes() {
        b"tab" | b"\\t" => Ok(b'\t'),
        [byte] if !b"\"\r\n".contains(byte) => Ok(*byte),
        _ => Err("expected one character, or `tab`".to_owned()),
    }
}
