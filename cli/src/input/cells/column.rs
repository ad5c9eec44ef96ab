//! What a column holds, judged by a sample of its cells.

use lisep::Value;

use super::number::{is_missing, plain};
use crate::args::Decimal::{self, Comma, Point};

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Text,
    Flag,
    Number(Decimal),
    /// Numbers such as `1,234`, whose mark may be a decimal or may group thousands.
    Ambiguous,
}

/// What a `CREATE EVENT` says of a column.
#[derive(Clone, Copy, PartialEq)]
pub enum Declared {
    Text,
    Number,
    Structure,
    Other,
}

impl Declared {
    pub fn of(keyword: &str) -> Self {
        match keyword {
            "TEXT" => Self::Text,
            "INT" | "FLOAT" => Self::Number,
            "LIST" | "RECORD" => Self::Structure,
            _ => Self::Other,
        }
    }
}

pub struct DecimalHints {
    /// By `--decimal`.
    pub given: Option<Decimal>,
    /// In the file's columns that can be read only one way.
    pub seen: Option<Decimal>,
    /// With the file's delimiter.
    pub usual: Option<Decimal>,
}

fn flag(cell: &str) -> Option<bool> {
    ["false", "true"].iter().position(|word| word.eq_ignore_ascii_case(cell)).map(|truth| truth == 1)
}

/// A few words among many numbers, such as a sensor's `ERR`, do not make a column text.
fn is_numeric(sample: &[&str], decimal: Decimal) -> bool {
    let mut misfits = sample.iter().filter(|cell| plain(cell, decimal).is_none()).enumerate();
    misfits.all(|(earlier, cell)| earlier < sample.len() / 20 && !cell.contains(|c: char| c.is_ascii_digit()))
}

/// The one decimal mark that these columns are seen to use.
pub fn evident_decimal(samples: &[Vec<&str>]) -> Option<Decimal> {
    let shows = |own, mark, other| {
        samples.iter().any(|sample| {
            is_numeric(sample, own)
                && !is_numeric(sample, other)
                && sample.iter().any(|cell| cell.matches(mark).count() == 1)
        })
    };
    match (shows(Point, '.', Comma), shows(Comma, ',', Point)) {
        (true, false) => Some(Point),
        (false, true) => Some(Comma),
        _ => None,
    }
}

impl Kind {
    pub fn of(sample: &[&str], hints: &DecimalHints) -> Self {
        let has = |mark: char| sample.iter().any(|cell| cell.contains(mark));
        if sample.iter().all(|cell| flag(cell).is_some()) {
            return Self::Flag;
        }
        if let Some(given) = hints.given {
            return if is_numeric(sample, given) { Self::Number(given) } else { Self::Text };
        }
        match (is_numeric(sample, Point), is_numeric(sample, Comma)) {
            (true, false) => Self::Number(Point),
            // Without a comma, `192.168.100.200` is not a number.
            (false, true) if has(',') => Self::Number(Comma),
            (true, true) if has(',') => hints
                .seen
                .or(hints.usual)
                .filter(|mark| hints.usual.is_none_or(|usual| usual == *mark))
                .map_or(Self::Ambiguous, Self::Number),
            (true, true) if has('.') => {
                if hints.seen == Some(Comma) {
                    Self::Ambiguous
                } else {
                    Self::Number(Point)
                }
            }
            (true, true) => Self::Number(hints.seen.unwrap_or(Point)),
            _ => Self::Text,
        }
    }
}

/// A cell's value, or the complaint with which it is kept as text.
#[inline]
pub fn read(
    cell: &str,
    kind: Option<Kind>,
    declared: Option<Declared>,
    hints: &DecimalHints,
) -> Result<Value, &'static str> {
    match (declared, kind) {
        _ if cell.is_empty() => Ok(Value::Null),
        (Some(Declared::Text), _) | (None, Some(Kind::Text)) => Ok(cell.into()),
        _ if is_missing(cell) => Ok(Value::Null),
        (Some(Declared::Structure), _) => {
            Ok(crate::input::json::parse_value(cell.as_bytes()).ok().unwrap_or_else(|| cell.into()))
        }
        (_, Some(Kind::Ambiguous)) => {
            Err("may have a decimal mark or a thousands separator, so the column is text; say which with --decimal")
        }
        (None, Some(Kind::Flag)) => {
            flag(cell).map(Value::Bool).ok_or("is not true or false like the rest; such cells are kept as text")
        }
        (None, Some(Kind::Number(decimal))) => number(cell, decimal, hints).ok_or(
            "is not a plain number like the rest; such cells are kept as text (CREATE EVENT sets a column's type)",
        ),
        // The engine converts what is left, or rejects it with the reason.
        (Some(_), Some(Kind::Number(decimal))) => Ok(number(cell, decimal, hints).unwrap_or_else(|| cell.into())),
        (Some(Declared::Number), _) => {
            Ok(number(cell, hints.given.or(hints.seen).unwrap_or(Point), hints).unwrap_or_else(|| cell.into()))
        }
        _ => Ok(cell.into()),
    }
}

/// A column of whole numbers has not shown its decimal mark, and may do so later.
#[inline]
fn number(cell: &str, decimal: Decimal, hints: &DecimalHints) -> Option<Value> {
    if decimal == Point && hints.given.or(hints.seen).is_none() && cell.contains(',') && !cell.contains('.') {
        return match (plain(cell, Point), plain(cell, Comma)) {
            (Some(_), Some(as_decimal)) => hints.usual.map(|_| as_decimal),
            (as_grouped, as_decimal) => as_grouped.or(as_decimal),
        };
    }
    plain(cell, decimal)
}
