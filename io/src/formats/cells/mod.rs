//! Formats whose values are all text, so that each column's type must be found: CSV and its kin, XML, and some logs.

mod column;
mod delimited;
mod dialect;
mod logfmt;
mod logged;
mod names;
mod number;
mod row;
mod settled;
mod totals;
mod xml;

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;

use anyhow::Result;
use column::{Cell, Declared, Doubt, Kind};
use epl::same_name;
use lisep::Text;
pub use logfmt::Logfmt;
pub use logged::Cutter;
#[cfg(feature = "arrow")]
pub use names::distinct_names;
use row::{Row, Rows};
use settled::Settled;
pub use xml::is_xml;

use super::Reader;
use super::ahead::Ahead;
use crate::event::Event;
use crate::input::Input;
use crate::observer::Messages;
use crate::options::{Decimal, Options};
use crate::text::{Entries, Entry, Source};
use crate::types::Types;

/// A column's type comes from this much, counted from its first value.
const ROWS_SAMPLED: usize = 1000;
const BYTES_SAMPLED: usize = 4 << 20;

/// Also gives the names of its columns.
pub fn delimited(source: Source, options: &Options) -> Result<(Box<dyn Reader>, Vec<Text>)> {
    let messages = source.messages.clone();
    let rows = delimited::Delimited::new(source, options)?;
    let (usual, names) = ((rows.delimiter == b';').then_some(Decimal::Comma), rows.names().to_vec());
    Ok((Box::new(Typer::new(rows, messages, options, usual)), names))
}

pub fn logged(entries: Entries, cutter: Cutter, options: &Options) -> Box<dyn Reader> {
    let messages = entries.lines.source.messages.clone();
    Box::new(Typer::new(logged::Logged { entries, entry: Entry::default(), cutter }, messages, options, None))
}

pub fn xml(source: Source, input: &Input, options: &Options, types: &Types) -> Result<Box<dyn Reader>> {
    let messages = source.messages.clone();
    Ok(Box::new(Typer::new(xml::Document::new(source, input, options, types)?, messages, options, None)))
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
    declared: HashMap<String, Arc<[Option<Declared>]>>,
    totals: totals::Totals,
    threads: Option<Ahead>,
    /// What those go by, until more is learnt.
    settled: Option<Arc<Settled>>,
}

#[derive(Default)]
struct Column {
    kind: Option<Kind>,
    /// It had no value up to this line.
    is_empty_until: u64,
    /// Its few cells so far are all like `NA`, which may well be a name.
    may_be_names: bool,
    has_reported: bool,
    /// Said unless its type is declared.
    doubt: Option<Doubt>,
}

/// Which rows are captions, such as a row of units: the few with no number or date, in a table whose rows have several.
fn captions(rows: &[&Row]) -> Vec<bool> {
    let data_cells = |row: &&Row| row.iter().filter(|(_, cell)| dialect::is_data(cell.trim())).take(2).count();
    let counts: Vec<usize> = rows.iter().map(data_cells).collect();
    let [bare, full] = [0, 2].map(|wanted| counts.iter().filter(|count| **count == wanted).count());
    let are_few = bare <= (rows.len() / 20).max(2) && full * 2 >= rows.len();
    counts.into_iter().map(|count| count == 0 && are_few).collect()
}

impl<R: Rows> Typer<R> {
    fn new(mut rows: R, messages: Messages, options: &Options, usual: Option<Decimal>) -> Self {
        let decimal = column::DecimalHints { given: options.decimal(), seen: None, usual };
        let (columns, ahead, row, declared, totals) = Default::default();
        let (type_field, type_column, failure) = (options.type_field.clone(), None, None);
        let (threads, settled) = (rows.as_lines().and_then(|(lines, ..)| Ahead::new(lines)), None);
        Self {
            rows,
            messages,
            type_field,
            decimal,
            columns,
            ahead,
            failure,
            row,
            type_column,
            declared,
            totals,
            threads,
            settled,
        }
    }

    fn learn_columns(&mut self) {
        if self.columns.len() < self.rows.names().len() {
            self.columns.resize_with(self.rows.names().len(), Column::default);
            self.type_column = self.rows.names().iter().position(|name| same_name(name, &self.type_field));
            self.declared.clear();
            self.settled = None;
        }
    }

    /// Decides the open columns from the current row and those after it.
    fn sample(&mut self, types: &mut Types) {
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
        let declared = self.declarations(types);
        let rows: Vec<&Row> = std::iter::once(&self.row).chain(&self.ahead).filter(|row| row.flaw.is_none()).collect();
        let mut samples = vec![Vec::new(); self.columns.len()];
        for (row, is_in_caption) in rows.iter().zip(captions(&rows)) {
            for (column, cell) in row.iter().filter(|(column, _)| self.columns[*column].kind.is_none()) {
                let cell = Cell { text: cell.trim(), line: row.line, is_in_caption };
                samples[column].extend(Some(cell).filter(|cell| !number::is_missing(cell.text)));
            }
        }
        let evidence = samples.iter().zip(declared.iter()).filter(|(_, declared)| **declared != Some(Declared::Text));
        self.decimal.seen = self.decimal.seen.or_else(|| column::evident_decimal(evidence.map(|(own, _)| &own[..])));
        for (column, sample) in self.columns.iter_mut().zip(&samples).filter(|(column, _)| column.kind.is_none()) {
            column.kind = (!sample.is_empty()).then(|| Kind::of(sample, &self.decimal));
            column.doubt = column.kind.and_then(|kind| kind.doubt(sample, &self.decimal));
            column.is_empty_until = self.ahead.back().map_or(0, |last| last.line);
            column.may_be_names = self.ahead.len() < ROWS_SAMPLED && size < BYTES_SAMPLED;
        }
        let kinds = self.columns.iter().map(|column| column.kind);
        self.settled.take_if(|own| {
            own.decimal.seen != self.decimal.seen || own.columns.iter().map(|(_, kind)| *kind).ne(kinds)
        });
    }

    /// Gives the next record, if a thread has read it.
    #[inline]
    fn next_from_threads(&mut self, record: &mut Event) -> Option<()> {
        let threads = self.threads.as_mut().filter(|_| self.ahead.is_empty() && self.failure.is_none())?;
        let names = self.settled.is_none().then(|| self.rows.names().to_vec());
        let (lines, delimiter, header) = self.rows.as_lines()?;
        let settled = self.settled.get_or_insert_with(|| {
            threads.start_again();
            let columns = names.into_iter().flatten().zip(self.columns.iter().map(|column| column.kind)).collect();
            let (decimal, type_column, mut declared) = (self.decimal, self.type_column, self.declared.clone());
            // The first row that a doubt holds for tells it.
            let draws_doubt = |(own, declared): (&Column, &Option<Declared>)| {
                own.doubt.as_ref().is_some_and(|doubt| doubt.holds_for(*declared))
            };
            declared.retain(|_, own| !self.columns.iter().zip(own.iter()).any(draws_doubt));
            Arc::new(Settled { delimiter, header: header.to_vec(), columns, decimal, type_column, declared })
        });
        threads.next(lines, record, || settled.parser()).then(|| self.totals.add(record.line, &record.fields))
    }

    fn declarations(&mut self, types: &mut Types) -> Arc<[Option<Declared>]> {
        let written = self
            .type_column
            .and_then(|wanted| self.row.iter().find(|(column, _)| *column == wanted))
            .map_or("", |(_, cell)| cell.trim());
        if let Some(known) = self.declared.get(written) {
            return Arc::clone(known);
        }
        let declared = types
            .resolve(Some(written).filter(|name| !name.is_empty()))
            .ok()
            .and_then(|index| types.get(index).declared.clone());
        let of_column = |name: &Text| {
            let (_, keyword) = declared.as_ref()?.fields().find(|(field, _)| same_name(field, name))?;
            Some(Declared::of(keyword))
        };
        let all: Arc<[_]> = self.rows.names().iter().map(of_column).collect();
        if self.declared.len() < 1024 {
            self.declared.insert(written.to_owned(), Arc::clone(&all));
            self.settled = None;
        }
        all
    }
}

impl<R: Rows> Reader for Typer<R> {
    fn next(&mut self, record: &mut Event, types: &mut Types) -> Result<bool> {
        if self.next_from_threads(record).is_some() {
            return Ok(true);
        }
        match self.ahead.pop_front() {
            Some(row) => self.row = row,
            None if self.failure.take().map_or_else(|| self.rows.next(&mut self.row, types), Err)? => {}
            None => {
                if let Some((line, warning)) = self.totals.warning() {
                    self.messages.warn(line, &warning);
                }
                return Ok(false);
            }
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
            let warn = |line, cell: &str, complaint| {
                let shown: String = cell.chars().take(40).collect();
                self.messages.warn(line, &format!("`{shown}` in column `{name}` {complaint}"));
            };
            if let Some(doubt) = column.doubt.take_if(|doubt| doubt.holds_for(declared)) {
                warn(doubt.line, &doubt.cell, doubt.complaint);
                self.settled = None;
            }
            let value = column::read(cell.trim(), kind, declared, &self.decimal).unwrap_or_else(|complaint| {
                if !std::mem::replace(&mut column.has_reported, true) {
                    warn(record.line, cell, complaint);
                }
                cell.trim().into()
            });
            record.fields.push((name.clone(), value));
        }
        self.totals.add(record.line, &record.fields);
        record.fields.append(&mut self.row.structured);
        Ok(true)
    }

    fn has_more_at_hand(&mut self) -> bool {
        !self.ahead.is_empty() || self.rows.has_more_at_hand()
    }
}
