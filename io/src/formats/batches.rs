//! Rows of record batches. Only the columns in use are read.

use anyhow::{Context, Result, bail};
use arrow_array::RecordBatch;
use arrow_schema::{DataType, FieldRef, Fields};
use epl::same_name;
use lisep::{Text, Value};

use super::cells::distinct_names;
use super::reader::{Block, BlockReader, Reader};
use crate::columns::{Batches, Decoder, Slots, Table, check_readable};
use crate::event::Event;
use crate::input::Input;
use crate::observer::{Messages, Watch};
use crate::session::{Session, is_among};
use crate::types::Types;

/// So many stay in the nearest caches.
const VALUES_IN_A_BLOCK: usize = 2048;
/// What pandas calls an index that has no name. Unless it is of times, it only numbers the rows.
const NAMELESS_INDEX: &str = "__index_level_0__";

struct Column {
    name: Text,
    /// Among all of the input's.
    place: usize,
    field: FieldRef,
    decoder: Decoder,
}

struct BatchReader {
    table: Table,
    batches: Batches,
    /// What is left of the current batch.
    rest: Option<RecordBatch>,
    columns: Vec<Column>,
    block: Block,
    messages: Messages,
    has_an_end: bool,
}

pub fn open(mut table: Table, input: &Input, watch: &Watch, types: &Types) -> Result<Box<dyn Reader>> {
    let (session, fields) = (&types.session, table.schema.fields().clone());
    let warn =
        |name: &str, own: &str| watch.warn(&format!("{}: a second column `{name}` is called `{own}`", input.name));
    let names = distinct_names(&Vec::from_iter(fields.iter().map(|field| field.name().as_str())), warn);
    let mut columns = Vec::new();
    for place in places_in_use(&fields, &names, types)? {
        let (name, field) = (Text::from(&*names[place]), fields[place].clone());
        check_readable(field.data_type()).with_context(|| format!("column `{name}`"))?;
        if field.data_type().is_floating() && is_declared_text(&name, types) {
            watch.warn(&format!(
                "{}: column `{name}` has floats and is declared TEXT, so 7 becomes '7.0'; if it holds ids, make it integers or text first",
                input.name
            ));
        }
        columns.push(Column { name, place, field, decoder: Decoder::new(&session.time_reader) });
    }
    let places: Vec<_> = columns.iter().map(|column| column.place).collect();
    if session.sorts && input.supply.is_some() {
        table.hold(&places, watch)?;
    }
    Ok(Box::new(BatchReader {
        batches: table.read(&places, watch)?.context("it has been read before")?,
        table,
        rest: None,
        block: Block { stride: columns.len() + 1, ..Block::default() },
        columns,
        messages: Messages { name: input.name.clone(), watch: watch.clone() },
        has_an_end: input.has_an_end(),
    }))
}

fn is_declared_text(field: &str, types: &Types) -> bool {
    let declared = types.default.as_ref().and_then(|name| types.session.engine.declared_type(name));
    declared.is_some_and(|own| own.fields().any(|(name, kind)| kind == "TEXT" && same_name(name, field)))
}

fn places_in_use(fields: &Fields, names: &[String], types: &Types) -> Result<Vec<usize>> {
    let (session, has) = (&types.session, |wanted: &str| names.iter().any(|name| same_name(name, wanted)));
    let event_types = match &types.default {
        _ if !types.is_fixed && has(&session.options.type_field) => {
            let declared =
                session.engine.declarations().into_iter().filter_map(|own| session.engine.declared_type(own.name()));
            let read = session.input_types.iter().chain(&session.read_types).cloned();
            read.chain(declared.map(|own| own.name().to_owned())).collect()
        }
        Some(only) => vec![only.clone()],
        None => bail!("it has no column `{}`; give the input a type, as in TYPE=-", session.options.type_field),
    };
    let used: Option<Vec<_>> = event_types.iter().map(|name| fields_used(session, name)).collect();
    let used = used.filter(|_| !event_types.is_empty()).map(|lists| lists.concat());
    let declares_time = |name: &String| session.engine.declared_type(name).is_some_and(|own| own.declares_time());
    let seeks_time = session.needs_time
        && !session.time_fields.iter().any(|field| has(field))
        && !event_types.iter().all(declares_time);
    let is_of_times =
        |field: &FieldRef| matches!(field.data_type(), DataType::Timestamp(..) | DataType::Date32 | DataType::Date64);
    // With no column that could be the time, the error lists the others.
    let is_lost = session.options.time_field.is_some() || !fields.iter().any(is_of_times);
    let may_be_the_time = |field: &FieldRef| {
        let values = if let DataType::Dictionary(_, values) = field.data_type() { values } else { field.data_type() };
        is_of_times(field) || values.is_string() || (is_lost && values.is_numeric() && !values.is_decimal())
    };
    let is_in_use = |place: &usize| {
        let (name, field) = (&names[*place], &fields[*place]);
        (name != NAMELESS_INDEX || is_of_times(field))
            && (is_among(name, used.as_deref()) || (seeks_time && may_be_the_time(field)))
    };
    Ok((0..fields.len()).filter(is_in_use).collect())
}

fn fields_used(session: &Session, event_type: &str) -> Option<Vec<String>> {
    let Some(declared) = session.engine.declared_type(event_type).filter(|_| !session.engine.has_journal()) else {
        return session.fields_seen(event_type);
    };
    let fields = declared.fields().map(|(name, _)| name).chain(["_id", "_causes"]);
    Some(session.with_meta_fields(fields.map(str::to_owned).collect()))
}

impl BatchReader {
    /// Returns false at the end.
    fn refill(&mut self) -> Result<bool> {
        let batch = loop {
            match self.rest.take().filter(|rest| rest.num_rows() > 0) {
                Some(rest) => break rest,
                None => match self.batches.next() {
                    Some(Ok(next)) => self.rest = Some(next),
                    // A stream that Ctrl-C cut short is not damaged.
                    Some(Err(error)) if !self.messages.watch.is_stopped() => return Err(error),
                    _ => return Ok(false),
                },
            }
        };
        let Block { values, stride, start, .. } = &mut self.block;
        let rows = batch.num_rows().min((VALUES_IN_A_BLOCK / *stride).max(64));
        values.resize(rows * *stride, Value::Null);
        for (at, (column, array)) in self.columns.iter_mut().zip(batch.columns()).enumerate() {
            let slots = Slots { values: &mut values[at..], stride: *stride };
            let decoded = column.decoder.decode(&column.field, &array.slice(0, rows), slots);
            decoded.with_context(|| format!("column `{}`", column.name))?;
            for doubt in column.decoder.take_doubts() {
                self.messages.watch.warn(&format!("{}: column `{}` {doubt}", self.messages.name, column.name));
            }
        }
        (*start, self.rest) = (0, Some(batch.slice(rows, batch.num_rows() - rows)));
        Ok(true)
    }
}

impl Reader for BatchReader {
    fn next(&mut self, record: &mut Event, _: &mut Types) -> Result<bool> {
        if self.block()?.is_none() {
            return Ok(false);
        }
        record.reset(self.block.taken + 1);
        let values = self.block.values[self.block.start..].iter_mut().map(std::mem::take);
        record.fields.extend(self.columns.iter().map(|column| column.name.clone()).zip(values));
        self.block.pass(1);
        Ok(true)
    }

    fn has_more_at_hand(&mut self) -> bool {
        self.has_an_end
            || self.block.start < self.block.values.len()
            || self.rest.as_ref().is_some_and(|rest| rest.num_rows() > 0)
    }

    fn in_blocks(&mut self) -> Option<&mut dyn BlockReader> {
        Some(self)
    }
}

impl BlockReader for BatchReader {
    fn block(&mut self) -> Result<Option<&mut Block>> {
        Ok((self.block.start < self.block.values.len() || self.refill()?).then_some(&mut self.block))
    }

    fn holds_throughout(&mut self, place: usize, test: &mut dyn FnMut(&[Value]) -> bool) -> Result<bool> {
        let (column, watch) = (&self.columns[place], self.messages.watch.unnoticed());
        let Some(batches) = self.table.read(&[column.place], &watch)? else { return Ok(false) };
        let (mut decoder, mut values) = (column.decoder.afresh(), Vec::new());
        for batch in batches {
            let array = batch?.column(0).clone();
            for start in (0..array.len()).step_by(VALUES_IN_A_BLOCK) {
                values.resize(VALUES_IN_A_BLOCK.min(array.len() - start), Value::Null);
                let some = array.slice(start, values.len());
                let decoded = decoder.decode(&column.field, &some, Slots { values: &mut values, stride: 1 });
                if decoded.is_err() || !test(&values) || watch.is_stopped() {
                    return Ok(false);
                }
            }
        }
        Ok(true)
    }
}
