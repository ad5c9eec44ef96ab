//! The quick way for rows of columns: those that are like one which has been prepared go to the engine by the block.
//!
//! Any row that could fare otherwise is left for the usual way, so the results are the same.

use std::ops::RangeInclusive;
use std::rc::Rc;

use anyhow::{Context, Result};
use lisep::{Record, Text, TimeReader, Timestamp, TypeInfo, Value};

use super::Events;
use crate::event::Event;
use crate::input::tag_of;
use crate::session::KnownType;

/// They are searched in turn.
const MOST_WAYS: usize = 32;

/// The times, in microseconds, that may be sent now.
pub struct Turn {
    pub times: RangeInclusive<i64>,
    /// Each row moves the range's start up to its own time.
    pub must_rise: bool,
}

/// What has been done to a record, and can be done to others.
pub struct Way {
    /// What it had in the type field.
    written_type: Value,
    known: Rc<KnownType>,
    example: Record,
    time: Option<TimePlace>,
    /// The place of `_time`, if that is another.
    meta: Option<usize>,
    /// Those of the other declared timestamps.
    timestamps: Vec<usize>,
}

struct TimePlace {
    place: usize,
    reader: TimeReader,
    becomes_timestamp: bool,
}

impl TimePlace {
    /// Text is not for here, since its neighbours may have a say.
    #[inline(always)]
    fn read(&mut self, value: &Value) -> Option<Timestamp> {
        if let Value::Float(_) = value { self.reader.read(value).ok() } else { self.reader.read_count(value) }
    }
}

impl Way {
    /// How many of these rows, from the first on, need nothing done to them. That is quicker to tell than to prepare them.
    fn count_ready(&self, rows: &[Value], stride: usize, turn: &Turn) -> usize {
        let needs_nothing = self.meta.is_none() && self.timestamps.is_empty() && !turn.must_rise;
        let Some(own) = self.time.as_ref().filter(|_| needs_nothing) else { return 0 };
        let times = *turn.times.start()..=*turn.times.end();
        let is_ready = |value: &&Value| value.as_timestamp().is_some_and(|time| times.contains(&time.as_micros()));
        rows[own.place..].iter().step_by(stride).take_while(is_ready).count()
    }

    /// If the row is not for this way, or not yet, it stays as it is.
    #[inline(always)]
    fn prepare(&mut self, row: &mut [Value], turn: &mut Turn) -> bool {
        if !self.timestamps.iter().all(|place| matches!(row[*place], Value::Null | Value::Timestamp(_))) {
            return false;
        }
        let time = match &mut self.time {
            None if *turn.times.end() < i64::MAX => return false,
            None => None,
            Some(own) => {
                let time = own.read(&row[own.place]).filter(|time| turn.times.contains(&time.as_micros()));
                let Some(time) = time else { return false };
                if turn.must_rise {
                    turn.times = time.as_micros()..=*turn.times.end();
                }
                if own.becomes_timestamp && row[own.place].as_timestamp().is_none() {
                    row[own.place] = time.into();
                }
                Some(time)
            }
        };
        self.meta.iter().for_each(|place| row[*place] = time.into());
        true
    }
}

impl Events {
    fn type_place(&self) -> Option<usize> {
        self.places.event_type.filter(|_| !self.types.is_fixed)
    }

    fn way_of(&self, record: &Event) -> Option<Way> {
        let known = self.types.get(record.event_type);
        if known.is_adapted || known.is_table || record.adapter > 0 {
            return None;
        }
        let declares_time = known.declared.as_ref().is_some_and(TypeInfo::declares_time);
        let has_found_one = self.found_times.iter().any(|(_, field)| field.is_some());
        let time = match record.time {
            Some(time) => {
                let place = record.position(self.time_field.as_ref()?)?;
                let learnt = self.times.iter().find(|((_, own), _)| *own == record.fields[place].0);
                let mut reader = learnt.map_or(&self.session.time_reader, |(_, column)| &column.reader).clone();
                let value = &record.fields[place].1;
                reader.read(value).ok().filter(|own| *own == time)?;
                Some(TimePlace { place, reader, becomes_timestamp: value.as_timestamp().is_some() })
            }
            None if declares_time || has_found_one || self.places.time.is_some() => return None,
            None => None,
        };
        let is_another = |place: &usize| time.as_ref().is_none_or(|time| time.place != *place);
        Some(Way {
            written_type: self.type_place().map(|place| record.fields[place].1.clone()).unwrap_or_default(),
            example: record.fields.iter().cloned().collect(),
            meta: record
                .fields
                .iter()
                .position(|(name, _)| *name == Text::from("_time"))
                .filter(is_another)
                .filter(|_| !declares_time),
            timestamps: known.timestamps.iter().filter_map(|name| record.position(name)).filter(is_another).collect(),
            time,
            known,
        })
    }

    /// Whether it is of columns, and needs no sorting. `first` is the record that it has just given.
    pub fn is_in_time_order(&mut self, first: &Event) -> Result<bool> {
        let way = self.reader.in_blocks().is_some().then(|| self.way_of(first)).flatten();
        let Some(Way { time: Some(mut time), known, .. }) = way else { return Ok(false) };
        let has_one_type = self.type_place().is_none();
        let is_the_time_of_all = || {
            self.places.time.is_none_or(|usual| usual == time.place)
                && self.session.times_all_types_alike(&first.fields[time.place].0)
        };
        if !(has_one_type || is_the_time_of_all()) {
            return Ok(false);
        }
        // Those without one are rejected wherever they stand.
        let (place, may_lack_one, mut newest) = (time.place, has_one_type && known.is_read, None);
        let mut rises = |value: &Value| match time.read(value) {
            None => may_lack_one && value.is_null(),
            own => own >= std::mem::replace(&mut newest, own),
        };
        let blocks = self.reader.in_blocks().context("it has no columns")?;
        let is_in_order = blocks.holds_throughout(place, &mut |values| values.iter().all(&mut rises));
        is_in_order.with_context(|| format!("cannot read {}", self.input.name))
    }

    /// Sends the records after `last`, which has just been sent, as long as they are like it or like an earlier one, and
    /// have their turn.
    pub fn send_alike(&mut self, last: &Event, turn: &mut Turn) -> Result<()> {
        if self.reader.in_blocks().is_none() || !self.ahead.is_empty() || !self.rows.is_empty() {
            return Ok(());
        }
        let type_place = self.type_place();
        let is_for = |way: &Way, written: Option<&Value>| written.is_none_or(|own| *own == way.written_type);
        let written = type_place.and_then(|place| last.fields.get(place)).map(|(_, value)| value);
        if self.ways.len() < MOST_WAYS && !self.ways.iter().any(|way| is_for(way, written)) {
            self.ways.extend(self.way_of(last));
        }
        let Some(blocks) = self.reader.in_blocks().filter(|_| !self.ways.is_empty()) else { return Ok(()) };
        while !self.session.watch.is_stopped()
            && let Some(block) = blocks.block().with_context(|| format!("cannot use {}", self.input.name))?
        {
            while block.start < block.values.len() {
                let (rows, stride) = (&mut block.values[block.start..], block.stride);
                let written = type_place.map(|place| &rows[place]);
                let Some(way) = self.ways.iter_mut().find(|way| is_for(way, written)) else { return Ok(()) };
                let mut count = if type_place.is_none() { way.count_ready(rows, stride, turn) } else { 0 };
                for row in rows[count * stride..].chunks_exact_mut(stride) {
                    if !(is_for(way, type_place.map(|place| &row[place])) && way.prepare(row, turn)) {
                        break;
                    }
                    count += 1;
                }
                if count == 0 {
                    return Ok(());
                }
                let tag = tag_of(self.number, block.taken + 1);
                way.known.sender.send_alike(&way.example, &rows[..count * stride], stride, tag)?;
                block.pass(count);
                self.records += count as u64;
            }
        }
        Ok(())
    }
}
