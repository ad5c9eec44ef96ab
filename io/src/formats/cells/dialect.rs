//! Finding a delimited file's separator and header from its first lines.

use std::collections::BTreeMap;

use super::number::plain;
use super::row::{Row, Split, split};
use crate::options::Decimal;

/// In order of preference where the data fits several: a comma may be a decimal mark, and the others cannot.
const DELIMITERS: [u8; 4] = *b"\t;|,";
const RECORDS_SAMPLED: usize = 200;

#[derive(Debug, PartialEq)]
pub struct Dialect {
    pub delimiter: u8,
    pub lines_above_header: u64,
}

struct Sampled {
    lines_before: u64,
    cells: Vec<String>,
}

impl Sampled {
    fn filled(&self) -> usize {
        self.cells.iter().filter(|cell| !cell.is_empty()).count()
    }
}

/// A number, a date or a time, which a column's name seldom is.
pub fn is_data(cell: &str) -> bool {
    let is_date = cell.starts_with(|c: char| c.is_ascii_digit())
        && cell.bytes().filter(u8::is_ascii_digit).count() * 2 > cell.len();
    is_date || plain(cell, Decimal::Point).or(plain(cell, Decimal::Comma)).is_some()
}

fn records(lines: &[&str], skipped: usize, delimiter: u8) -> Vec<Sampled> {
    let (mut records, mut row, mut start) = (Vec::new(), Row::default(), skipped);
    while start < lines.len() && records.len() < RECORDS_SAMPLED {
        let is_whole = |end: &usize| split(&lines[start..*end].join("\n"), delimiter, &mut row) != Split::InsideQuotes;
        let end = (start + 1..=lines.len().min(start + 20)).find(is_whole);
        let record =
            Sampled { lines_before: start as u64, cells: row.iter().map(|(_, cell)| cell.trim().to_owned()).collect() };
        records.extend(Some(record).filter(|record| end.is_some() && record.filled() > 0));
        start = end.unwrap_or(start + 1);
    }
    records
}

/// The header among the records, and how many of them agree with it.
fn header(records: &[Sampled]) -> Option<(&Sampled, usize)> {
    let mut counts = BTreeMap::<usize, usize>::new();
    records.iter().for_each(|record| *counts.entry(record.cells.len()).or_default() += 1);
    let wide = counts.iter().filter(|(width, _)| **width > 1);
    let (&width, _) = wide.max_by_key(|(_, count)| **count)?;
    let fullest = records.iter().filter(|record| record.cells.len() == width).map(Sampled::filled).max()?;
    let data_cells = |at: usize| records.get(at).map(|record| record.cells.iter().filter(|cell| is_data(cell)).count());
    let fills_the_table = |at: usize| {
        // A spreadsheet pads a title with separators, and a data frame leaves its index unnamed.
        let record = &records[at];
        let named = record.filled() + usize::from(record.cells[0].is_empty());
        (record.cells.len() >= width || named >= fullest) && named > fullest / 2 && !record.cells[0].starts_with("# ")
    };
    // A line such as `Station,Linate` above the header has a line of names under it, and then data.
    let is_preamble = |at: usize| {
        let are_names =
            |next: usize| fills_the_table(next) && data_cells(next) == Some(0) && records[next].filled() >= fullest;
        let is_set_apart = || {
            records[at + 1].lines_before > records[at].lines_before + 1
                || records[at].filled() < fullest
                || data_cells(at) > Some(0)
        };
        at + 2 < records.len() && data_cells(at + 2) > Some(0) && are_names(at + 1) && is_set_apart()
    };
    let first = (0..records.len()).find(|at| fills_the_table(*at) && !is_preamble(*at))?;
    // A line that is like the data under it is data, and the header is the one above, even if that lacks a name.
    let is_like_data =
        data_cells(first) > Some(0) && data_cells(first + 1).is_none_or(|below| Some(below) <= data_cells(first));
    let first = if is_like_data && first > 0 && records[first - 1].cells.len() > 1 && data_cells(first - 1) == Some(0) {
        first - 1
    } else {
        first
    };
    let is_of_names = data_cells(first)? < records[first].filled() || first == 0;
    let agreeing = records[first..]
        .iter()
        .filter(|record| record.cells.len().abs_diff(records[first].cells.len()) <= 1 && record.cells.len() > 1)
        .count();
    (is_of_names && (first == 0 || agreeing * 2 > records.len() - first) && (first == 0 || agreeing > 1))
        .then_some((&records[first], agreeing))
}

/// `sample` is the start of the file, in whole lines.
pub fn sniff(sample: &str, delimiter: Option<u8>, skip_lines: Option<u64>) -> Dialect {
    let sample = sample.replace("\r\n", "\n");
    let lines: Vec<&str> = sample.split(['\n', '\r']).collect();
    let announced = match lines[0].trim_matches('"').as_bytes() {
        [b's' | b'S', b'e' | b'E', b'p' | b'P', b'=', delimiter, ..] if delimiter.is_ascii() => Some(*delimiter),
        _ => None,
    };
    let skipped = skip_lines.map_or(usize::from(announced.is_some()), |lines| lines as usize);
    let choices = delimiter.or(announced).map_or(DELIMITERS.to_vec(), |known| vec![known]);
    let fits = choices.iter().rev().filter_map(|&delimiter| {
        let records = records(&lines, skipped, delimiter);
        let (header, agreeing) = header(&records)?;
        let is_exact = records.iter().filter(|record| record.cells.len() == header.cells.len()).count();
        Some((
            (agreeing + is_exact, header.cells.len()),
            Dialect { delimiter, lines_above_header: skip_lines.unwrap_or(header.lines_before) },
        ))
    });
    // With one column, no character separates; a tab is the least likely to be part of a value.
    fits.max_by_key(|(score, _)| *score)
        .map_or(Dialect { delimiter: choices[0], lines_above_header: skipped as u64 }, |(_, dialect)| dialect)
}
