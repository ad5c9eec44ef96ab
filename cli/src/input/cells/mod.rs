//! Formats whose values are all text, so that each column's type must be found: CSV and its kin, and XML.

mod column;
mod delimited;
mod dialect;
mod number;
mod xml;

use std::collections::{HashMap, VecDeque};
use std::rc::Rc;

use anyhow::Result;
use column::{Declared, Kind};
use lisep::{Text, Value};
pub use xml::is_xml;

use super::bytes::{Bytes, Messages};
use super::{Reader, Record, Types, same_name};
use crate::args::{Decimal, Reading};

/// A column's type comes from this much, counted from its first value.
const ROWS_SAMPLED: usize = 1000;
const BYTES_SAMPLED: usize = 4 << 20;

#[derive(Default)]
struct Row {
    line: u64,
    /// The cells, end to end.
    text: String,
    /// Each cell's column, and where it ends in `text`.
    cells: Vec<(usize, usize)>,
    /// What is not a plain cell: XML's nested elements.
    structured: Vec<(Text, Value)>,
    flaw: Option<String>,
}

impl Row {
    fn reset(&mut self, line: u64) {
        self.text.clear();
        self.cells.clear();
        self.structured.clear();
        (self.line, self.flaw) = (line, None);
    }

    fn push(&mut self, column: usize, cell: &str) {
        self.text.push_str(cell);
        self.cells.push((column, self.text.len()));
    }

    fn iter(&self) -> impl Iterator<Item = (usize, &str)> {
        self.cells
            .iter()
            .scan(0, |start, &(column, end)| Some((column, &self.text[std::mem::replace(start, end)..end])))
    }
}

trait Rows {
    fn next(&mut self, row: &mut Row, types: &Types) -> Result<bool>;
    /// The columns so far.
    fn names(&self) -> &[Text];
    fn has_more_at_hand(&mut self) -> bool;
}

pub fn delimited(bytes: Bytes, reading: &Reading) -> Result<Box<dyn Reader>> {
    let messages = bytes.messages.clone();
    let rows = delimited::Delimited::new(bytes, reading)?;
    let usual = (rows.delimiter == b';').then_some(Decimal::Comma);
    Ok(Box::new(Typer::new(rows, messages, reading, usual)))
}

pub fn xml(bytes: Bytes, start: &str, reading: &Reading) -> Box<dyn Reader> {
    let messages = bytes.messages.clone();
    Box::new(Typer::new(xml::Elements::new(bytes, start, reading), messages, reading, None))
}

/// Gives cells the types of their columns.
struct Typer<R> {
    rows: R,
    messages: Messages,
    type_field: String,
    decimal: column::DecimalHints,
    columns: Vec<Column>,
    /// Rows read ahead, and the failure that ended them.
    ahead: VecDeque<Row>,
    failure: Option<anyhow::Error>,
    row: Row,
    type_column: Option<usize>,
    /// By the type's name: what it declares for each column.
    declared: HashMap<String, Rc<[Option<Declared>]>>,
}

#[derive(Default)]
struct Column {
    kind: Option<Kind>,
    /// It had no value up to this line.
    is_empty_until: u64,
    /// Its few cells so far are all like `NA`, which may well be a name.
    may_be_names: bool,
    has_reported: bool,
}

impl<R: Rows> Typer<R> {
    fn new(rows: R, messages: Messages, reading: &Reading, usual: Option<Decimal>) -> Self {
        let decimal = column::DecimalHints { given: reading.decimal, seen: None, usual };
        let (columns, ahead, row, declared) = Default::default();
        Self {
            rows,
            messages,
            type_field: reading.type_field.clone(),
            decimal,
            columns,
            ahead,
            failure: None,
            row,
            type_column: None,
            declared,
        }
    }

    fn learn_columns(&mut self) {
        if self.columns.len() < self.rows.names().len() {
            self.columns.resize_with(self.rows.names().len(), Column::default);
            self.type_column = self.rows.names().iter().position(|name| same_name(name, &self.type_field));
            self.declared.clear();
        }
    }

    /// Decides the open columns from the current row and those after it.
    fn sample(&mut self, types: &Types) {
        let mut size: usize = self.ahead.iter().map(|row| row.text.len()).sum();
        while self.ahead.len() < ROWS_SAMPLED
            && size < BYTES_SAMPLED
            && self.failure.is_none()
            && self.rows.has_more_at_hand()
        {
            let mut row = Row::default();
            match self.rows.next(&mut row, types) {
                Ok(true) => size += row.text.len() + 16 * row.cells.len(),
                Ok(false) => break,
                Err(error) => self.failure = Some(error),
            }
            self.ahead.extend(self.failure.is_none().then_some(row));
        }
        self.learn_columns();
        let mut samples = vec![Vec::new(); self.columns.len()];
        for (column, cell) in
            std::iter::once(&self.row).chain(&self.ahead).filter(|row| row.flaw.is_none()).flat_map(Row::iter)
        {
            samples[column].extend(
                Some(cell.trim()).filter(|cell| self.columns[column].kind.is_none() && !number::is_missing(cell)),
            );
        }
        self.decimal.seen = self.decimal.seen.or_else(|| column::evident_decimal(&samples));
        for (column, sample) in self.columns.iter_mut().zip(&samples).filter(|(column, _)| column.kind.is_none()) {
            column.kind = (!sample.is_empty()).then(|| Kind::of(sample, &self.decimal));
            column.is_empty_until = self.ahead.back().map_or(0, |last| last.line);
            column.may_be_names = self.ahead.len() < ROWS_SAMPLED && size < BYTES_SAMPLED;
        }
    }

    fn declarations(&mut self, types: &mut Types) -> Rc<[Option<Declared>]> {
        let written = self
            .type_column
            .and_then(|wanted| self.row.iter().find(|(column, _)| *column == wanted))
            .map_or("", |(_, cell)| cell.trim());
        if let Some(known) = self.declared.get(written) {
            return Rc::clone(known);
        }
        let declared = types
            .resolve(Some(written).filter(|name| !name.is_empty()))
            .ok()
            .and_then(|index| types.get(index).declared.clone());
        let of_column = |name: &Text| {
            declared
                .as_ref()?
                .fields()
                .find(|(field, _)| same_name(field, name))
                .map(|(_, keyword)| Declared::of(keyword))
        };
        let all: Rc<[_]> = self.rows.names().iter().map(of_column).collect();
        if self.declared.len() < 1024 {
            self.declared.insert(written.to_owned(), Rc::clone(&all));
        }
        all
    }
}

impl<R: Rows> Reader for Typer<R> {
    fn next(&mut self, record: &mut Record, types: &mut Types) -> Result<bool> {
        match self.ahead.pop_front() {
            Some(row) => self.row = row,
            None if self.failure.take().map_or_else(|| self.rows.next(&mut self.row, types), Err)? => {}
            None => return Ok(false),
        }
        record.reset(self.row.line);
        if let Some(reason) = self.row.flaw.take() {
            record.spoil(reason, &self.row.text);
            return Ok(true);
        }
        self.learn_columns();
        let is_open = |(column, cell): (usize, &str)| {
            let Column { kind, is_empty_until, .. } = &self.columns[column];
            kind.is_none()
                && !cell.trim().is_empty()
                && (self.row.line > *is_empty_until || !number::is_missing(cell.trim()))
        };
        if self.row.iter().any(is_open) {
            self.sample(types);
        }
        let declared = self.declarations(types);
        for (index, cell) in self.row.iter() {
            let (column, name) = (&mut self.columns[index], &self.rows.names()[index]);
            let declared = if Some(index) == self.type_column { Some(Declared::Text) } else { declared[index] };
            let kind = column.kind.or(column.may_be_names.then_some(Kind::Text));
            let value = column::read(cell.trim(), kind, declared, &self.decimal).unwrap_or_else(|complaint| {
                if !std::mem::replace(&mut column.has_reported, true) {
                    let shown: String = cell.chars().take(40).collect();
                    self.messages.warn(record.line, &format!("`{shown}` in column `{name}` {complaint}"));
                }
                cell.into()
            });
            record.fields.push((name.clone(), value));
        }
        record.fields.append(&mut self.row.structured);
        Ok(true)
    }

    fn has_more_at_hand(&mut self) -> bool {
        !self.ahead.is_empty() || self.rows.has_more_at_hand()
    }
}
