//! Rows become record batches. A column's type is known only once all of its values are, so they come at the end.

mod chunk;
mod gathered;
mod originals;

use std::collections::HashMap;
use std::io;

use arrow_schema::DataType::{self, Duration, Float64, LargeUtf8, Timestamp, Utf8, Utf8View};
use arrow_schema::{Field, Schema};
use chunk::{Chunk, Piece, ROWS, Spool};
pub use gathered::Gathered;
use lisep::{Handle, Record, Row, StatementId, StatementInfo, TimeReader, Value};
use originals::Originals;
pub use originals::zone_name;

use crate::columns::{Encoder, Kind};
use crate::input::Input;
use crate::write::{Why, whys};

const MOST_COLUMNS: usize = 2000;
const TYPE: usize = 0;
const TIME: usize = 1;

/// Gathers the rows of some statements, for record batches that have `_type`, `_time` and the columns of them all.
///
/// A column that passes one of the inputs' on gets its Arrow type back, if that holds all its values exactly.
///
/// ```
/// use std::sync::{Arc, Mutex};
/// use arrow_array::{RecordBatchIterator, record_batch};
/// use lisep::{Config, Engine, listener};
/// use lisep_io::{Gatherer, Input, Options};
///
/// # struct Log;
/// # impl lisep_io::Observer for Log { fn warn(&self, _: &str) {} fn reject(&self, _: u64, _: &str, _: &str) {} }
/// let batch = record_batch!(("value", Float32, [91.5, 12.0]))?;
/// let inputs = [Input::of_batches("readings", RecordBatchIterator::new([Ok(batch.clone())], batch.schema()))];
///
/// let engine = Engine::init(Config::default())?;
/// let hot = engine.put_statement("hot", "SELECT value FROM Reading FILTER value > 90")?;
/// let gatherer = Arc::new(Mutex::new(Gatherer::new(&engine, &[&hot], &inputs)?));
/// let own = Arc::clone(&gatherer);
/// engine.add_statement_listener("hot", listener(move |rows| rows.iter().for_each(|row| own.lock().unwrap().push(&row))))?;
/// lisep_io::read(&engine, &inputs, &Options::default(), Arc::new(Log))?;
/// engine.clean_up()?;
///
/// let rows = gatherer.lock().unwrap().finish()?.batches().next().unwrap()?;
/// assert_eq!(&rows["value"], &batch["value"].slice(0, 1));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct Gatherer {
    originals: Originals,
    times: TimeReader,
    columns: Vec<Column>,
    places: HashMap<String, usize>,
    /// The lists of columns that rows have had, and their numbers.
    layouts: Vec<Vec<usize>>,
    layout_numbers: HashMap<Vec<usize>, u32>,
    /// For each statement whose columns are fixed, its layout.
    fixed: HashMap<StatementId, u32>,
    last: Option<(StatementId, u32)>,
    /// What all rows have in `_type`, if there is one statement.
    only_type: Option<Value>,
    /// For `*`, should there be no row to tell.
    likely_columns: Vec<String>,
    open: Chunk,
    closed: Vec<Chunk>,
    spool: Option<Spool>,
    has_causes: bool,
    inputs: Vec<Input>,
    failure: Option<io::Error>,
}

struct Column {
    name: String,
    /// Of the open chunk, as far as the last row that has one.
    values: Vec<Value>,
    kind: Kind,
    /// The input's type, while that has held all values.
    original: Option<DataType>,
}

impl Gatherer {
    /// One that keeps the rows in memory. Make it before the inputs are [`read`](crate::read).
    ///
    /// # Errors
    /// If the statements have over 2,000 columns in all.
    pub fn new(engine: &Handle, statements: &[&StatementInfo], inputs: &[Input]) -> io::Result<Self> {
        Self::of(Originals::new(engine, inputs, false)?.of(statements), statements, inputs, None)
    }

    /// One that keeps them in a temporary file, and gives the types that suit [`Gathered::write_parquet`] and
    /// [`Gathered::write_arrow`].
    ///
    /// # Errors
    /// As [`new`](Self::new), and if no temporary file can be made.
    #[doc(hidden)]
    pub fn for_a_file(engine: &Handle, statements: &[&StatementInfo], inputs: &[Input]) -> io::Result<Self> {
        Self::of(Originals::new(engine, inputs, true)?.of(statements), statements, inputs, Some(Spool::new()?))
    }

    /// As [`new`](Self::new) for each statement on its own.
    #[doc(hidden)]
    pub fn for_each(engine: &Handle, statements: &[&StatementInfo], inputs: &[Input]) -> io::Result<Vec<Self>> {
        let originals = Originals::new(engine, inputs, false)?;
        statements.iter().map(|own| Self::of(originals.of(&[own]), &[own], inputs, None)).collect()
    }

    fn of(
        originals: Originals,
        statements: &[&StatementInfo],
        inputs: &[Input],
        spool: Option<Spool>,
    ) -> io::Result<Self> {
        let only_type = if let [only] = statements { Some(only.produces().unwrap_or(only.id()).into()) } else { None };
        let (columns, places, layouts, layout_numbers, fixed, last, open, closed, has_causes, failure) =
            Default::default();
        let starred = statements.iter().filter(|own| own.columns().is_none());
        let likely_columns = starred.flat_map(|own| originals.likely_columns(own)).collect();
        let (times, inputs) = (originals.times().clone(), inputs.to_vec());
        let mut own = Self {
            originals,
            times,
            columns,
            places,
            layouts,
            layout_numbers,
            fixed,
            last,
            only_type,
            likely_columns,
            open,
            closed,
            spool,
            has_causes,
            inputs,
            failure,
        };
        own.layout(["_type", "_time"].into_iter());
        for (statement, columns) in statements.iter().filter_map(|own| Some((own.id(), own.columns()?))) {
            let layout = own.layout(columns);
            own.fixed.insert(statement.clone(), layout);
        }
        own.failure.take().map_or(Ok(own), Err)
    }

    /// Adds `_why`, the records behind each row, for which the engine must track causes.
    #[must_use]
    pub fn with_causes(mut self) -> Self {
        self.has_causes = true;
        self
    }

    /// A failure is told by [`finish`](Self::finish).
    pub fn push(&mut self, row: &Row) {
        let layout = match &self.last {
            Some((statement, layout)) if statement == row.statement() => *layout,
            _ => self.layout_of(row),
        };
        self.put_all(layout, row.values());
        // A row's own columns of these names have come first, and win.
        self.columns[TIME].put(self.open.rows, || row.time().into());
        if self.only_type.is_none() {
            self.put(TYPE, &row.event_type().into());
        }
        if self.has_causes {
            self.put_causes(row);
        }
        self.end_row(layout);
    }

    /// Takes a row that another has [given](Gathered::rows).
    #[doc(hidden)]
    pub fn push_fields(&mut self, fields: &[(&Field, Value)]) {
        let layout = self.layout(fields.iter().map(|(field, _)| field.name().as_str()));
        self.put_all(layout, &Vec::from_iter(fields.iter().map(|(_, value)| value.clone())));
        self.end_row(layout);
    }

    #[inline(always)]
    fn put_all(&mut self, layout: u32, values: &[Value]) {
        for (place, value) in self.layouts[layout as usize].iter().zip(values) {
            self.columns[*place].put(self.open.rows, || value.clone());
        }
    }

    #[inline(always)]
    fn put(&mut self, place: usize, value: &Value) {
        self.columns[place].put(self.open.rows, || value.clone());
    }

    #[inline(never)]
    fn put_causes(&mut self, row: &Row) {
        let describe = |why: Why| {
            let values =
                [why.file.into(), Value::Int(why.line as i64), why.event_type.into(), why.event.clone().into()];
            Value::from(["file", "line", "type", "event"].into_iter().zip::<[Value; 4]>(values).collect::<Record>())
        };
        let causes = whys(row, &self.inputs).into_iter().map(describe).collect();
        self.place("_why").into_iter().for_each(|place| self.put(place, &causes));
    }

    #[inline(always)]
    fn end_row(&mut self, layout: u32) {
        self.open.count(layout);
        if self.open.rows == ROWS || self.open.rows * self.columns.len() >= chunk::MOST_VALUES {
            self.close_chunk();
        }
    }

    #[inline(never)]
    fn layout_of(&mut self, row: &Row) -> u32 {
        self.last = self.fixed.get(row.statement()).map(|layout| (row.statement().clone(), *layout));
        let latest = self.open.last_layout().filter(|layout| {
            let names = self.layouts[*layout as usize].iter().map(|place| &*self.columns[*place].name);
            self.last.is_none() && names.eq(row.iter().map(|(name, _)| name))
        });
        let known = self.last.as_ref().map(|(_, layout)| *layout).or(latest);
        known.unwrap_or_else(|| self.layout(row.iter().map(|(name, _)| name)))
    }

    fn layout<'a>(&mut self, names: impl Iterator<Item = &'a str>) -> u32 {
        let places: Vec<_> = names.map_while(|name| self.place(name)).collect();
        *self.layout_numbers.entry(places).or_insert_with_key(|places| {
            self.layouts.push(places.clone());
            self.layouts.len() as u32 - 1
        })
    }

    fn place(&mut self, name: &str) -> Option<usize> {
        if let Some(place) = self.places.get(name) {
            return Some(*place);
        } else if self.columns.len() == MOST_COLUMNS {
            let refusal = format!("the rows have over {MOST_COLUMNS} columns in all; name them instead of `*`");
            self.failure.get_or_insert(io::Error::other(refusal));
            return None;
        }
        let (original, name) = (self.originals.type_of(name), name.to_owned());
        self.places.insert(name.clone(), self.columns.len());
        self.columns.push(Column { name, values: Vec::new(), kind: Kind::Null, original });
        Some(self.columns.len() - 1)
    }

    #[inline(never)]
    fn close_chunk(&mut self) {
        let (mut chunk, encoder) =
            (std::mem::take(&mut self.open), Encoder { zone: self.times.zone(), is_lenient: false });
        for column in &mut self.columns {
            if column.values.is_empty() {
                chunk.pieces.push(Piece::Absent);
                continue;
            }
            column.values.resize(chunk.rows, Value::Null);

            let mut array = column.original.as_ref().and_then(|original| encoder.encode(original, &column.values));
            column.original = column.original.take().filter(|_| array.is_some());
            // Where an array of floats, times or text has taken them all, one tells the kind.
            let first = column.values.iter().position(|value| !value.is_null()).unwrap_or(0);
            let is_uniform = matches!(column.original, Some(Float64 | Timestamp(..) | Utf8 | LargeUtf8 | Utf8View));
            column.kind.absorb_all(if is_uniform { &column.values[first..=first] } else { &column.values });
            // Should the type be given up later, these would not give the very same values back.
            array.take_if(|array| array.data_type().is_nested() || matches!(array.data_type(), Duration(_)));
            if column.original.is_none() && self.spool.is_none() && column.kind.is_plain() {
                array = encoder.encode(&column.kind.data_type(self.originals.natural()), &column.values);
            }
            let piece = match &mut self.spool {
                Some(spool) => spool.write(&column.values),
                None => Ok(array.map_or_else(|| Piece::Values(column.values.clone()), Piece::Array)),
            };
            chunk.pieces.push(piece.unwrap_or_else(|failure| {
                self.failure.get_or_insert(failure);
                Piece::Absent
            }));
            // `clear` makes a call for each value.
            while let Some(value) = column.values.pop() {
                if !matches!(value, Value::Text(_) | Value::List(_) | Value::Record(_)) {
                    std::mem::forget(value);
                }
            }
        }
        if self.spool.is_some() {
            chunk.forget_layouts();
        }
        self.closed.push(chunk);
    }

    /// The rows so far, which it then no longer has.
    ///
    /// # Errors
    /// If they have had over 2,000 columns in all, or the temporary file could not be written.
    pub fn finish(&mut self) -> io::Result<Gathered> {
        if self.open.rows > 0 {
            self.close_chunk();
        }
        if self.closed.is_empty() {
            self.layout(self.likely_columns.clone().iter().map(String::as_str).take(MOST_COLUMNS / 2));
        }
        let why = self.has_causes.then(|| self.place("_why")).flatten();
        self.failure.take().map_or(Ok(()), Err)?;
        let natural = self.originals.natural();
        let field = |own: &Column| {
            Field::new(&own.name, own.original.clone().unwrap_or_else(|| own.kind.data_type(natural)), true)
        };
        let is_mixed = |own: &&Column| own.original.is_none() && own.kind.is_mixed();
        let warning =
            |own: &Column| format!("no Arrow type holds all the values in column `{}`, so some become text", own.name);
        Ok(Gathered::new(gathered::Contents {
            schema: Schema::new(Vec::from_iter(self.columns.iter().map(field))).into(),
            warnings: self.columns.iter().filter(is_mixed).map(warning).collect(),
            chunks: std::mem::take(&mut self.closed),
            layouts: self.layouts.clone(),
            why,
            only_type: self.only_type.clone(),
            spool: self.spool.clone(),
            times: self.times.clone(),
        }))
    }
}

impl Column {
    /// Unless the row has one already.
    #[inline(always)]
    fn put(&mut self, row: usize, make: impl FnOnce() -> Value) {
        if self.values.len() == row || self.catch_up(row) {
            // Made in its place, it is not moved through the stack.
            self.values.extend(std::iter::once_with(make));
        }
    }

    #[cold]
    fn catch_up(&mut self, row: usize) -> bool {
        self.values.resize(row.max(self.values.len()), Value::Null);
        self.values.len() == row
    }
}
