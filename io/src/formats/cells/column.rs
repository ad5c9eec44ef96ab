//! What a column holds, judged by a sample of its cells.

use lisep::Value;

use super::number::{is_missing, plain};
use crate::formats::parse_json;
use crate::options::Decimal;
use crate::options::Decimal::{Comma, Point};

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

#[derive(Clone, Copy)]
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

/// One of a column's sample.
#[derive(Clone, Copy)]
pub struct Cell<'a> {
    pub text: &'a str,
    pub line: u64,
    /// Its row is not one of data, but of units or the like.
    pub is_in_caption: bool,
}

/// A cell because of which its column may be misread.
pub struct Doubt {
    pub line: u64,
    pub cell: String,
    pub complaint: &'static str,
    is_about_the_mark: bool,
}

impl Doubt {
    pub fn holds_for(&self, declared: Option<Declared>) -> bool {
        declared.is_none() || (self.is_about_the_mark && declared == Some(Declared::Number))
    }
}

/// What is written in a number's place: a spreadsheet's `#DIV/0!`, or `<5` for what is too small to measure.
fn stands_for_a_number(cell: &str, decimal: Decimal) -> bool {
    let is_error = cell.starts_with("Err:")
        || cell.strip_prefix('#').is_some_and(|rest| rest.ends_with(['!', '?', '#']) || rest == "NV");
    let bound = cell.strip_prefix(['<', '>', '≤', '≥']).map(|rest| rest.trim_start_matches(['=', ' ']));
    is_error || bound.is_some_and(|bound| plain(bound, decimal).is_some())
}

/// Such as `007`, beside which whole numbers are ids as well.
fn is_an_id_of_digits(cell: &str) -> bool {
    let mut bytes = cell.strip_prefix('+').unwrap_or(cell).bytes();
    bytes.next().is_some_and(|first| first.is_ascii_digit()) && bytes.all(|byte| byte.is_ascii_digit() || byte == b'E')
}

/// Such as `C536379` among whole numbers, or `V45.1` among fractions. One alone may be a slip.
fn is_a_code(cell: &str, among_fractions: bool) -> bool {
    cell.contains(|c: char| c.is_ascii_digit())
        && cell.chars().all(|c| c.is_alphanumeric() || "-_.".contains(c))
        && (cell.contains('.') || !among_fractions)
}

/// If the sample is a column of numbers with this decimal mark, how many of its cells are none.
fn misfits(sample: &[Cell], decimal: Decimal) -> Option<usize> {
    let (mut numbers, mut has_fraction, mut others) = (0, false, Vec::new());
    for cell in sample {
        match plain(cell.text, decimal) {
            Some(number) => (numbers, has_fraction) = (numbers + 1, has_fraction || matches!(number, Value::Float(_))),
            None if cell.is_in_caption || stands_for_a_number(cell.text, decimal) => {}
            None if others.len() >= sample.len() / 20 => return None,
            None => others.push(cell.text),
        }
    }
    let are_ids = (!has_fraction && others.iter().any(|cell| is_an_id_of_digits(cell)))
        || others.iter().filter(|cell| is_a_code(cell, has_fraction)).count() > 1;
    (numbers > 0 && !are_ids).then_some(sample.len() - numbers)
}

/// The decimal marks under which the most cells are numbers, if they make a column of numbers.
fn best_marks(sample: &[Cell]) -> (bool, bool) {
    let (point, comma) = (misfits(sample, Point), misfits(sample, Comma));
    let is_best =
        |own: Option<usize>, other: Option<usize>| own.is_some_and(|own| other.is_none_or(|other| own <= other));
    (is_best(point, comma), is_best(comma, point))
}

fn numbers<'a>(sample: &'a [Cell], decimal: Decimal) -> impl Iterator<Item = &'a Cell<'a>> {
    sample.iter().filter(move |cell| plain(cell.text, decimal).is_some())
}

/// The one decimal mark that these columns are seen to use.
pub fn evident_decimal<'a>(samples: impl Iterator<Item = &'a [Cell<'a>]> + Clone) -> Option<Decimal> {
    let shows = |own, mark, marks| {
        let has_mark = |sample| numbers(sample, own).any(|cell| cell.text.contains(mark));
        samples.clone().any(|sample| best_marks(sample) == marks && has_mark(sample))
    };
    match (shows(Point, '.', (true, false)), shows(Comma, ',', (false, true))) {
        (true, false) => Some(Point),
        (false, true) => Some(Comma),
        _ => None,
    }
}

impl Kind {
    pub fn of(sample: &[Cell], hints: &DecimalHints) -> Self {
        let has = |mark: char| numbers(sample, Comma).any(|cell| cell.text.contains(mark));
        let flags = sample.iter().filter(|cell| flag(cell.text).is_some()).count();
        let others = sample.iter().filter(|cell| flag(cell.text).is_none() && !cell.is_in_caption).count();
        if flags > 0 && others <= sample.len() / 20 {
            return Self::Flag;
        }
        if let Some(given) = hints.given {
            return if misfits(sample, given).is_some() { Self::Number(given) } else { Self::Text };
        }
        let are_addresses = || sample.iter().all(|cell| cell.text.matches('.').count() == 3);
        match best_marks(sample) {
            (true, false) => Self::Number(Point),
            // Without a comma, `192.168.100.200` is not a number.
            (false, true) if has(',') || (hints.seen == Some(Comma) && !are_addresses()) => Self::Number(Comma),
            (true, true) if has(',') => {
                let mark = hints.seen.or(hints.usual).filter(|mark| hints.usual.is_none_or(|usual| usual == *mark));
                mark.map_or(Self::Ambiguous, Self::Number)
            }
            (true, true) => Self::Number(hints.seen.unwrap_or(Point)),
            _ => Self::Text,
        }
    }

    /// For a column that this sample has given this kind.
    pub fn doubt(self, sample: &[Cell], hints: &DecimalHints) -> Option<Doubt> {
        let (cell, complaint) = match self {
            Self::Text => {
                let decimal = hints.given.or(hints.seen).unwrap_or(Point);
                let others = || sample.iter().filter(|cell| plain(cell.text, decimal).is_none());
                let are_most_numbers =
                    others().count() * 2 < sample.len() && !others().any(|cell| is_an_id_of_digits(cell.text));
                let first = others().find(|cell| !cell.is_in_caption && !stands_for_a_number(cell.text, decimal));
                (
                    first.filter(|_| are_most_numbers)?,
                    "is not a plain number, so the whole column is text (CREATE EVENT sets a column's type)",
                )
            }
            Self::Number(Point)
                if hints.given.or(hints.seen).is_none() && hints.usual == Some(Comma) && best_marks(sample).1 =>
            {
                (
                    numbers(sample, Point).find(|cell| cell.text.contains('.'))?,
                    "is read with a decimal point; if the point groups thousands, give --decimal comma",
                )
            }
            // Without semicolons, the other column's `3,7` may well be a list.
            Self::Number(Comma) if hints.given.or(hints.usual).is_none() && best_marks(sample).0 => (
                numbers(sample, Comma).find(|cell| cell.text.contains('.'))?,
                "is read as thousands, since another column has decimal commas; if not, give --decimal point",
            ),
            _ => return None,
        };
        Some(Doubt { line: cell.line, cell: cell.text.to_owned(), complaint, is_about_the_mark: self != Self::Text })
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
        (Some(Declared::Structure), _) => Ok(parse_json(cell.as_bytes()).ok().unwrap_or_else(|| cell.into())),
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
