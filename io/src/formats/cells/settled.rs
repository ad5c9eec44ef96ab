//! What is known of a table's columns, as threads need it to read its ordinary lines.

use std::collections::HashMap;
use std::sync::Arc;

use lisep::Text;

use super::column::{self, DecimalHints, Declared, Kind};
use super::row::{Row, Split, split};
use crate::event::Event;
use crate::formats::ahead::LineParser;

pub struct Settled {
    pub delimiter: u8,
    pub header: Vec<String>,
    /// Each with its kind, if that has been decided.
    pub columns: Vec<(Text, Option<Kind>)>,
    pub decimal: DecimalHints,
    pub type_column: Option<usize>,
    pub declared: HashMap<String, Arc<[Option<Declared>]>>,
}

impl Settled {
    pub fn parser(self: &Arc<Self>) -> LineParser {
        let (own, mut row) = (Arc::clone(self), Row::default());
        Box::new(move |line, record| own.parse(line, &mut row, record).is_some())
    }

    /// `None` for a line that would draw a message, or teach something about the columns.
    fn parse(&self, line: &[u8], row: &mut Row, record: &mut Event) -> Option<()> {
        let line =
            str::from_utf8(line).ok().filter(|line| !line.starts_with('\u{feff}') && !line.ends_with('\u{1a}'))?;
        let is_whole = split(line, self.delimiter, row) == Split::Done && row.cells.len() == self.columns.len();
        if !is_whole || row.text.trim().is_empty() || row.iter().map(|(_, cell)| cell.trim()).eq(&self.header) {
            return None;
        }
        let written = self.type_column.and_then(|at| row.iter().nth(at)).map_or("", |(_, cell)| cell.trim());
        let declared = self.declared.get(written)?;
        record.fields.clear();
        for ((at, cell), (name, kind)) in row.iter().zip(&self.columns) {
            let (cell, declared) =
                (cell.trim(), if Some(at) == self.type_column { Some(Declared::Text) } else { declared[at] });
            let value = column::read(cell, *kind, declared, &self.decimal)
                .ok()
                .filter(|_| kind.is_some() || cell.is_empty())?;
            record.fields.push((name.clone(), value));
        }
        Some(())
    }
}
