//! Laying an event out as a row of its type, with its values converted and its time read.

mod incoming;
mod mapping;
mod refusals;
mod scalar;
mod writer;

use std::sync::Arc;

pub use incoming::{Alike, Incoming, Pairs};
use mapping::Mapping;
use serde::Serialize;
use writer::RowWriter;

use super::{Events, Item, ItemKind};
use crate::codec::{Decoded, Decoder, Encoder, Malformed};
use crate::expr::Eval;
use crate::model::{Clock, Config};
use crate::plan::{Declared, Layout, TypeId};
use crate::time::NO_TIME;
use crate::value::{Shape, TimeReader, Type, Value, push_with, to_value};

const SHAPES_REMEMBERED: usize = 16;

/// One [`Intake`] per type.
pub struct Intakes {
    by_type: Vec<Option<Intake>>,
    rules: Arc<TimeRules>,
}

struct TimeRules {
    fields: Vec<String>,
    reader: TimeReader,
    clock: Clock,
}

impl Default for Intakes {
    fn default() -> Self {
        Self::for_timed(TimeReader::plain(jiff::tz::TimeZone::UTC, None))
    }
}

impl Intakes {
    /// For events from outside, which bring their time in a field.
    pub fn for_input(config: &Config, reader: TimeReader) -> Self {
        let fields = config.time_fields().into_iter().map(str::to_owned).collect();
        Self { by_type: Vec::new(), rules: Arc::new(TimeRules { fields, reader, clock: config.clock }) }
    }

    /// For events whose time is known.
    pub fn for_timed(reader: TimeReader) -> Self {
        Self { by_type: Vec::new(), rules: Arc::new(TimeRules { fields: Vec::new(), reader, clock: Clock::System }) }
    }

    pub fn set(&mut self, layout: Arc<Layout>) {
        let index = layout.id.index();
        if self.by_type.len() <= index {
            self.by_type.resize_with(index + 1, || None);
        }
        let declared_fields = layout.declared.as_ref().map_or(0, |declared| declared.types.len());
        let fresh = || self.rules.reader.clone();
        let known = self.by_type[index].take();
        // A declaration can only gain fields, or go.
        let mut field_readers = known.as_ref().map(|known| known.field_readers.clone()).unwrap_or_default();
        field_readers.resize_with(declared_fields, fresh);
        let (time_reader, rules) = (known.map_or_else(fresh, |known| known.time_reader), Arc::clone(&self.rules));
        self.by_type[index] = Some(Intake {
            is_timed_table: layout.is_timed_table(),
            layout,
            rules,
            mappings: Vec::new(),
            time_reader,
            field_readers,
        });
    }

    /// Each type's name, and what its readers of times have learnt.
    pub fn save(&self, out: &mut Encoder) {
        out.list(self.by_type.iter().flatten().filter(|intake| intake.layout.is_public()), |intake, out| {
            out.put(&intake.layout.name).put(&intake.time_reader.learnt());
            out.list(&intake.field_readers, |reader, out| _ = out.put(&reader.learnt()));
        });
    }

    /// One type's part, after its name.
    pub fn load(&mut self, event_type: TypeId, input: &mut Decoder) -> Decoded<()> {
        let intake = self.get(event_type).ok_or(Malformed)?;
        intake.time_reader.relearn(input.get()?);
        input.expect(intake.field_readers.len())?;
        intake.field_readers.iter_mut().try_for_each(|reader| input.get().map(|learnt| reader.relearn(learnt)))
    }

    #[inline]
    pub fn get(&mut self, event_type: TypeId) -> Option<&mut Intake> {
        self.by_type.get_mut(event_type.index())?.as_mut()
    }
}

pub struct Intake {
    pub layout: Arc<Layout>,
    /// As its layout says, for every event to ask.
    pub is_timed_table: bool,
    rules: Arc<TimeRules>,
    /// Most recently used first.
    mappings: Vec<Mapping>,
    time_reader: TimeReader,
    field_readers: Vec<TimeReader>,
}

impl Intake {
    #[inline(always)]
    fn write<T: Serialize + ?Sized>(&mut self, event: &T, whole: bool, events: &mut Events) -> Result<(), String> {
        let start = events.values.len();
        let keeps_whole = whole || self.layout.keeps_whole;
        if let Some(mapping) = self.mappings.first_mut().filter(|mapping| mapping.keeps_whole == keeps_whole) {
            for _ in 0..mapping.width {
                push_with(&mut events.values, || Value::Null);
            }
            if event.serialize(RowWriter::new(mapping, &mut events.values[start..])).is_ok() {
                return Ok(());
            }
            events.values.truncate(start);
        }
        self.write_new_shape(to_value(event).map_err(|unfit| unfit.to_string())?, whole, events)
    }

    #[inline(never)]
    fn write_new_shape(&mut self, event: Value, whole: bool, events: &mut Events) -> Result<(), String> {
        match event {
            Value::Record(record) => self.write_fields(record.shape(), record.values(), whole, events),
            Value::Null => self.write_fields(&Arc::default(), &[], whole, events),
            _ => return Err("an event must be a struct or a map".to_owned()),
        }
        Ok(())
    }

    #[inline(always)]
    pub fn write_fields(&mut self, shape: &Arc<Shape>, values: &[Value], whole: bool, events: &mut Events) {
        let keeps_whole = whole || self.layout.keeps_whole;
        if !self.mappings.first().is_some_and(|last| last.keeps_whole == keeps_whole && Arc::ptr_eq(&last.shape, shape))
        {
            self.turn_to(shape, keeps_whole);
        }
        self.write_values(values.iter(), events);
    }

    #[inline(never)]
    fn turn_to(&mut self, shape: &Arc<Shape>, keeps_whole: bool) {
        match self.choose_mapping(keeps_whole, |known| std::ptr::eq(known, &**shape) || *known == **shape) {
            // The next event that has it is then known by the address.
            true => self.mappings[0].shape = Arc::clone(shape),
            false => self.add_mapping(keeps_whole, Arc::clone(shape)),
        }
    }

    /// Puts a mapping that fits first, if there is one.
    #[inline]
    fn choose_mapping(&mut self, keeps_whole: bool, fits: impl Fn(&Shape) -> bool) -> bool {
        let rank = self.mappings.iter().position(|known| known.keeps_whole == keeps_whole && fits(&known.shape));
        rank.filter(|rank| *rank > 0).inspect(|rank| self.mappings[..=*rank].rotate_right(1));
        rank.is_some()
    }

    fn add_mapping(&mut self, keeps_whole: bool, shape: Arc<Shape>) {
        self.mappings.truncate(SHAPES_REMEMBERED - 1);
        self.mappings.insert(0, Mapping::new(&self.layout, shape, keeps_whole, &self.rules.fields));
    }

    #[inline(always)]
    fn write_values<'a>(&self, values: impl Iterator<Item = &'a Value>, events: &mut Events) {
        let (mapping, start) = (&self.mappings[0], events.values.len());
        events.values.extend((0..mapping.width).map(|_| Value::Null));
        let row = &mut events.values[start..];
        for (target, value) in mapping.targets.iter().zip(values) {
            if let Some(slot) = row.get_mut(target.place as usize) {
                slot.assign(value);
            }
        }
    }

    /// Converts the row just written at `start`, and appends its item, for the caller to complete in place: moving a
    /// half-written struct stalls the processor. Without a readable time the item has `NO_TIME`, unless `needs_time`
    /// makes that an error.
    #[inline(always)]
    pub fn finish<'a>(&mut self, start: usize, needs_time: bool, to: &'a mut Events) -> Result<&'a mut Item, String> {
        let mapping = &self.mappings[0];
        let whole = mapping.whole.as_ref().map_or(Item::NONE, |whole| to.whole_number(whole));
        let row = &mut to.values[start..];
        let time = if mapping.is_plain && mapping.time.is_none() && !needs_time {
            NO_TIME
        } else if let Some(place) = mapping.time.filter(|_| mapping.is_plain && self.rules.clock == Clock::Event)
            && let Some(time) = self.time_reader.read_count(&row[place])
        {
            row[place].set(Value::Timestamp(time));
            time.as_micros()
        } else {
            self.convert(row, needs_time)?
        };
        let index = to.items.len();
        let (event_type, start) = (self.layout.id, start as u32);
        to.items.push(Item { event_type, start, whole, ..Item::new(ItemKind::Event, time) });
        Ok(&mut to.items[index])
    }

    /// As [`finish`](Self::finish), for an adapter: a time field that is not declared stays as it came. Gives the time.
    pub fn finish_as_written(&mut self, start: usize, to: &mut Events) -> Result<i64, String> {
        let place = self.mappings[0].time.filter(|_| self.layout.declared.is_none());
        let written = place.map(|place| (start + place, to.values[start + place].clone()));
        let time = self.finish(start, false, to)?.time;
        if let Some((place, written)) = written {
            to.values[place] = written;
            self.mappings[0].complete(&mut to.values[start..]);
        }
        Ok(time)
    }

    #[inline(never)]
    fn convert(&mut self, row: &mut [Value], needs_time: bool) -> Result<i64, String> {
        let mapping = &self.mappings[0];
        let mut computed = Value::Null;
        if let Some(declared) = &self.layout.declared {
            mapping.complete(row);
            convert_declared(declared, row, &mut self.field_readers)?;
            if let Some(time) = &declared.time {
                computed = time.value(&*row, &mut Eval::default());
            }
        }
        let value = mapping.time.map_or(&mut computed, |place| &mut row[place]);
        // Under the system clock a number called `time` may well be a duration.
        let is_time =
            self.rules.clock == Clock::Event || value.as_str().is_some_and(|text| text.parse::<f64>().is_err());
        let time = match (is_time && !value.is_null()).then(|| self.time_reader.read(value)) {
            Some(Ok(time)) => {
                *value = Value::Timestamp(time);
                time.as_micros()
            }
            Some(Err(error)) if needs_time => return Err(error.to_string()),
            None if needs_time => return Err(self.why_no_time()),
            _ => NO_TIME,
        };
        if self.layout.declared.is_none() {
            mapping.complete(row);
        }
        mapping.watch(row);
        Ok(time)
    }

    #[cold]
    fn why_no_time(&self) -> String {
        match &self.layout.declared {
            Some(declared) if declared.time.is_some() => "it has no time: its type's TIME is NULL".to_owned(),
            _ => format!("it has no time in `{}`", self.rules.fields.join("`, `")),
        }
    }

    /// The `_id` and `_causes` of the row just written at `start`.
    pub fn lineage(&self, start: usize, events: &Events) -> (Value, Value) {
        let read = |place: Option<usize>| place.map(|place| events.values[start + place].clone()).into();
        (read(self.mappings[0].id), read(self.mappings[0].causes))
    }
}

fn convert_declared(declared: &Declared, row: &mut [Value], readers: &mut [TimeReader]) -> Result<(), String> {
    for (slot, (value, &to)) in row.iter_mut().zip(&declared.types).enumerate() {
        if value.value_type().is_none_or(|own| own == to) {
            continue;
        }
        let name = &declared.shape.names[slot];
        *value = match to {
            Type::Timestamp => readers[slot].read(value).map_err(|error| format!("field `{name}`: {error}"))?.into(),
            _ => value.convert(to).ok_or_else(|| {
                let shown: String = value.to_string().chars().take(60).collect();
                format!("field `{name}` is declared {to}, and `{shown}` is not one")
            })?,
        };
    }
    Ok(())
}
