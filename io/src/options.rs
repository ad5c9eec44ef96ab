//! What the user can say about inputs, where the data alone does not tell.

use std::io;
use std::sync::Arc;

use anyhow::{Context, Result, bail};
use regex::{Regex, RegexBuilder};

/// How inputs are read. Each field does what `lisep run`'s flag of that name does, and messages call it by that flag.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Options {
    /// The field that holds each event's type; by default `_type`.
    pub type_field: String,
    /// The field that holds its time; by default the engine's.
    pub time_field: Option<String>,
    /// The byte between cells.
    pub delimiter: Option<u8>,
    /// Whether numbers in cells have a decimal comma, or a point.
    pub decimal_comma: Option<bool>,
    /// The lines above the header.
    pub skip_lines: Option<u64>,
    /// The text encoding, such as `windows-1251`.
    pub encoding: Option<String>,
    /// In XML, the element that is a record; in JSON, the path of the list of records.
    pub element: Option<String>,
    /// By default it is told from the content, which a log's format is not.
    pub input_format: Option<InputFormat>,
    /// The formats of the inputs of these types, where they differ.
    pub formats_by_type: Vec<(String, InputFormat)>,
    /// A regular expression whose named groups are each line's fields.
    pub pattern: Option<String>,
    /// A regular expression for the lines that belong to the record before them.
    pub continues: Option<String>,
    /// The most bytes in a record; by default 8 MiB.
    pub max_record: usize,
    /// Whether files are put in time order. By default they are if a statement uses time.
    pub sort: Option<bool>,
    /// The bytes beyond which a sort spills to the temporary folder; by default 64 MiB.
    pub sort_memory: usize,
    /// The longest that pipes wait for a silent one, to be merged by time. By default they wait until it speaks or ends.
    pub pipe_wait: Option<std::time::Duration>,
    /// More may come by another way, so nothing is said of the types that these inputs lack.
    #[doc(hidden)]
    pub is_partial: bool,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            type_field: "_type".to_owned(),
            time_field: None,
            delimiter: None,
            decimal_comma: Default::default(),
            skip_lines: None,
            encoding: None,
            element: None,
            input_format: None,
            formats_by_type: Vec::new(),
            pattern: None,
            continues: None,
            max_record: 8 << 20,
            sort: None,
            sort_memory: 64 << 20,
            pipe_wait: None,
            is_partial: false,
        }
    }
}

/// How an input is laid out. It parses from the names that `--input-format` takes.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum InputFormat {
    /// Each line is an event with one field, `line`.
    Lines,
    /// nginx's and Apache's access log.
    Combined,
    /// RFC 3164 and RFC 5424.
    Syslog,
    /// `key=value` pairs.
    Logfmt,
    /// Zeek's logs, with `#fields`.
    Zeek,
    /// Objects, or an array of them.
    Json,
    /// With any separator.
    Csv,
    /// A record for each element of one kind.
    Xml,
    /// With the feature `arrow`.
    Parquet,
    /// Arrow's file format, which is also Feather's, or its stream format. With the feature `arrow`.
    Arrow,
}

impl InputFormat {
    pub(crate) fn is_a_log(self) -> bool {
        matches!(self, Self::Lines | Self::Combined | Self::Syslog | Self::Logfmt)
    }

    pub(crate) fn is_binary(self) -> bool {
        matches!(self, Self::Parquet | Self::Arrow)
    }
}

impl std::str::FromStr for InputFormat {
    type Err = io::Error;

    fn from_str(name: &str) -> io::Result<Self> {
        Ok(match &*name.to_ascii_lowercase() {
            "lines" => Self::Lines,
            "combined" => Self::Combined,
            "syslog" => Self::Syslog,
            "logfmt" => Self::Logfmt,
            "zeek" => Self::Zeek,
            "json" | "jsonl" => Self::Json,
            "csv" | "tsv" => Self::Csv,
            "xml" => Self::Xml,
            "parquet" => Self::Parquet,
            "arrow" | "feather" => Self::Arrow,
            _ => {
                return Err(io::Error::other(
                    "the formats are lines, combined, syslog, logfmt, zeek, json, csv, xml, parquet and arrow",
                ));
            }
        })
    }
}

/// Options that have been checked, with their regular expressions compiled.
#[derive(Debug)]
pub struct Checked {
    options: Options,
    pub pattern: Option<Arc<Regex>>,
    pub continues: Option<Arc<Regex>>,
}

impl Checked {
    pub fn new(options: &Options) -> Result<Arc<Self>> {
        options.named_encoding()?;
        let compile = |flag: &'static str, text: &Option<String>| {
            // Only a record with continued lines has a line break, and `.*` is meant to take those too.
            let compiled =
                text.as_ref().map(|text| RegexBuilder::new(text).dot_matches_new_line(true).build().map(Arc::new));
            // The rest of the message draws the pattern, over several lines.
            compiled.transpose().map_err(|error| {
                anyhow::anyhow!("{flag}: {}", error.to_string().rsplit("error: ").next().unwrap_or_default())
            })
        };
        let (pattern, continues) =
            (compile("--pattern", &options.pattern)?, compile("--continues", &options.continues)?);
        if pattern.as_ref().is_some_and(|pattern| pattern.capture_names().flatten().next().is_none()) {
            bail!(r"--pattern has no named group to make a field of; write one as (?<status>\d+)");
        } else if pattern.is_some() && options.input_format.is_some_and(|format| format != InputFormat::Lines) {
            bail!(
                "--pattern reads whole lines, so it takes the place of --input-format; to take a field apart, use REGEXP_EXTRACT"
            );
        }
        Ok(Arc::new(Self { options: options.clone(), pattern, continues }))
    }

    /// The flags that were given, of those that only some formats have.
    pub fn flags_of_formats(&self) -> impl Iterator<Item = (&'static str, &'static str)> {
        let all = [
            (
                self.element.is_some(),
                "--element",
                "XML and JSON documents; for a list in each of JSON Lines, write ON INPUT with UNNEST",
            ),
            (self.continues.is_some(), "--continues", "--pattern and the logs that --input-format names"),
            (self.delimiter.is_some(), "--delimiter", "CSV"),
            (self.decimal_comma.is_some(), "--decimal", "CSV, XML, logfmt and --pattern"),
            (self.skip_lines.is_some(), "--skip-lines", "CSV and logs"),
        ];
        all.into_iter().filter(|(is_given, ..)| *is_given).map(|(_, flag, formats)| (flag, formats))
    }
}

impl std::ops::Deref for Checked {
    type Target = Options;

    fn deref(&self) -> &Options {
        &self.options
    }
}

#[derive(Clone, Copy, PartialEq, Debug)]
pub enum Decimal {
    Point,
    Comma,
}

#[derive(Clone, Copy)]
pub struct NamedEncoding {
    pub encoding: &'static encoding_rs::Encoding,
    /// The web's labels make ASCII a name of Windows-1252, which any byte fits.
    pub is_ascii: bool,
}

impl Options {
    pub(crate) fn decimal(&self) -> Option<Decimal> {
        self.decimal_comma.map(|is_comma| if is_comma { Decimal::Comma } else { Decimal::Point })
    }

    pub(crate) fn named_encoding(&self) -> Result<Option<NamedEncoding>> {
        let Some(label) = &self.encoding else { return Ok(None) };
        let known = encoding_rs::Encoding::for_label_no_replacement(label.as_bytes());
        let encoding = known.with_context(|| format!("--encoding: `{label}` is not a known encoding"))?;
        Ok(Some(NamedEncoding { encoding, is_ascii: label.to_ascii_lowercase().contains("ascii") }))
    }
}
