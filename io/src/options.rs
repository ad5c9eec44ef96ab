//! What the user can say about inputs, where the data alone does not tell.

use anyhow::{Context, Result};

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
    /// In XML, the element that is a record.
    pub element: Option<String>,
    /// The most bytes in a record; by default 8 MiB.
    pub max_record: usize,
    /// Whether files are put in time order. By default they are if a statement uses time.
    pub sort: Option<bool>,
    /// The bytes beyond which a sort spills to the temporary folder; by default 128 MiB.
    pub sort_memory: usize,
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
            max_record: 8 << 20,
            sort: None,
            sort_memory: 128 << 20,
        }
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
