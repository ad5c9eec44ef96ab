//! Rows as CSV, under one header that has the columns of all the statements shown.

use std::io;

use lisep::{Row, StatementInfo, Value};

use super::style::{Style, Why};

pub struct Csv {
    columns: Vec<String>,
    /// How many of the columns the header has.
    written: usize,
    warning: Option<String>,
}

impl Csv {
    pub fn new(shown: &[&StatementInfo]) -> Self {
        let mut csv = Self { columns: vec!["_type".to_owned(), "_time".to_owned()], written: 0, warning: None };
        shown.iter().filter_map(|statement| statement.columns()).flatten().for_each(|name| _ = csv.place(name));
        csv
    }

    fn place(&mut self, name: &str) -> usize {
        self.columns.iter().position(|known| known == name).unwrap_or_else(|| {
            self.columns.push(name.to_owned());
            self.columns.len() - 1
        })
    }
}

/// A spreadsheet shows what follows an apostrophe as text.
fn defused(text: &str) -> String {
    let is_formula = text.starts_with(['\t', '\r', '\n'])
        || text.trim_start().starts_with(['=', '+', '-', '@', '＝', '＋', '－', '＠']);
    if is_formula { format!("'{text}") } else { text.to_owned() }
}

impl Style for Csv {
    fn take_warning(&mut self) -> Option<String> {
        self.warning.take()
    }

    fn row(&mut self, row: &Row, why: Option<&[Why]>, out: &mut Vec<u8>) -> io::Result<()> {
        let mut cells = vec![defused(row.event_type()), row.time().map(|time| time.to_string()).unwrap_or_default()];
        let why = why.map(|why| {
            Value::from(why.iter().map(|one| format!("{}:{}", one.file, one.line)).collect::<Vec<_>>().join(" "))
        });
        for (name, value) in row.iter().chain(why.iter().map(|why| ("_why", why))) {
            let place = self.place(name);
            cells.resize(cells.len().max(place + 1), String::new());
            cells[place] = match value {
                Value::Null => String::new(),
                Value::Text(text) => defused(text),
                Value::List(_) | Value::Record(_) => serde_json::to_string(value)?,
                other => other.to_string(),
            };
        }
        cells.resize(self.columns.len(), String::new());
        let mut writer = csv::WriterBuilder::new().buffer_capacity(256).from_writer(out);
        if self.written < self.columns.len() {
            if self.written > 0 {
                self.warning = Some(format!(
                    "the column `{}` is new, so the CSV has a second header; name the columns instead of `*`",
                    self.columns[self.written]
                ));
            }
            writer.write_record(self.columns.iter().map(|name| defused(name)))?;
            self.written = self.columns.len();
        }
        writer.write_record(&cells)?;
        writer.flush()
    }
}
