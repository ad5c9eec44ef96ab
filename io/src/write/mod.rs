//! Rows become bytes. Users' text stays text: it cannot start a spreadsheet formula, or move a terminal's cursor.

mod csv;
mod json;
mod style;
mod table;

use std::io;

use csv::Csv;
use json::JsonLines;
pub use json::{numbered_row_json, row_json};
use lisep::{Cause, Row, StatementInfo};
use style::Style;
pub use style::{Why, printable};
use table::Table;

use crate::input::{Input, place};

/// How a [`Writer`] lays rows out.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Format {
    /// An object a line.
    JsonLines,
    /// Under one header.
    Csv,
    /// Aligned, for people to read.
    Table,
}

/// Writes the rows of some statements as one text.
pub struct Writer {
    style: Box<dyn Style>,
    inputs: Option<Vec<Input>>,
}

impl Writer {
    /// Given the inputs that are being [`read`](crate::read), it adds to each row the records behind it, for which the
    /// engine must track causes.
    pub fn new(format: Format, statements: &[&StatementInfo], inputs: Option<&[Input]>) -> Self {
        let style: Box<dyn Style> = match format {
            Format::JsonLines => Box::new(JsonLines),
            Format::Csv => Box::new(Csv::new(statements)),
            Format::Table => Box::new(Table::default()),
        };
        Self { style, inputs: inputs.map(<[_]>::to_vec) }
    }

    /// Appends the row, or holds it back until the next [`flush`](Self::flush). Returns a warning if the row has
    /// upset the layout.
    pub fn write(&mut self, row: &Row, out: &mut Vec<u8>) -> io::Result<Option<String>> {
        let why = self.inputs.as_ref().map(|inputs| whys(row, inputs));
        self.style.row(row, why.as_deref(), out).map(|()| self.style.take_warning())
    }

    /// Appends what was held back.
    pub fn flush(&mut self, out: &mut Vec<u8>) -> io::Result<()> {
        self.style.pause(out)
    }
}

/// The input events behind a row, in the order of their places.
pub fn whys<'a>(row: &Row<'a>, inputs: &'a [Input]) -> Vec<Why<'a>> {
    let mut causes = row.input_causes();
    causes.sort_by_key(Cause::tag);
    let describe = |cause: Cause<'a>| {
        let (file, line) = place(inputs, cause.tag());
        Why { file, line, event_type: cause.event_type(), event: cause.fields() }
    };
    causes.into_iter().map(describe).collect()
}
