//! Records become events: each gets its type and its time, and is followed by the rows that adapters make of it.

mod alike;
mod time_columns;
mod timing;

use std::collections::VecDeque;
use std::rc::Rc;

pub use alike::Turn;
use alike::Way;
use anyhow::{Context, Result};
use lisep::{Error, Text, Value};

use crate::event::Event;
use crate::formats::{Reader, open};
use crate::input::Input;
use crate::session::{KnownType, Session};
use crate::times::TimeColumn;
use crate::types::Types;

/// Where the type and the time are in records that have these names.
#[derive(Default)]
struct MetaPlaces {
    names: Vec<Text>,
    event_type: Option<usize>,
    time: Option<usize>,
}

pub struct Events {
    session: Rc<Session>,
    pub input: Input,
    number: usize,
    reader: Box<dyn Reader>,
    pub types: Types,
    /// Its rows are a table's starting state, and do not move the clock.
    is_table_file: bool,
    type_field: Text,
    /// By adapter and field.
    times: Vec<((u64, Text), TimeColumn)>,
    /// By type, once it has been searched for: its only column of times.
    found_times: Vec<(usize, Option<Text>)>,
    has_had_usual_time: bool,
    /// The adapters' rows that are yet to be given, the next one last.
    rows: Vec<Event>,
    /// The type of the record that they were made of.
    adapted_type: usize,
    /// The place of the record's time field, and what adapters are to see there.
    as_written: Option<(usize, Value)>,
    /// How many have been read, since this was last taken.
    pub records: u64,
    ahead: VecDeque<Event>,
    has_had_time: bool,
    /// The first time that was not needed and could not be read: its line, and why. It is said if others can be read.
    unread_time: Option<(u64, String)>,
    has_mentioned_unread_time: bool,
    places: MetaPlaces,
    /// The field that last gave a time.
    pub time_field: Option<Text>,
    ways: Vec<Way>,
}

impl Events {
    pub fn open(session: &Rc<Session>, input: &Input, number: usize) -> Result<Self> {
        let is_table_file = session.is_for_a_table(input);
        let mut types = Types::new(session, input);
        Ok(Self {
            reader: open(input, &session.watch, &mut types).with_context(|| format!("cannot read {}", input.name))?,
            is_table_file,
            types,
            type_field: session.options.type_field.as_str().into(),
            session: Rc::clone(session),
            input: input.clone(),
            number,
            times: Vec::new(),
            found_times: Vec::new(),
            has_had_usual_time: false,
            rows: Vec::new(),
            adapted_type: 0,
            as_written: None,
            records: 0,
            ahead: VecDeque::new(),
            has_had_time: false,
            unread_time: None,
            has_mentioned_unread_time: false,
            places: MetaPlaces::default(),
            time_field: None,
            ways: Vec::new(),
        })
    }

    /// Fills in the next record, which may be flawed. Returns false at the end.
    pub fn next(&mut self, record: &mut Event) -> Result<bool> {
        self.advance(record).with_context(|| format!("cannot use {}", self.input.name))
    }

    fn advance(&mut self, record: &mut Event) -> Result<bool> {
        while self.read(record)? {
            record.input = self.number;
            if record.flaw.is_some() || self.prepare(record)? {
                return Ok(true);
            }
        }
        Ok(false)
    }

    fn read(&mut self, record: &mut Event) -> Result<bool> {
        if let Some(row) = self.rows.pop() {
            *record = row;
            return Ok(true);
        }
        match self.ahead.pop_front() {
            Some(next) => *record = next,
            None if self.reader.next(record, &mut self.types)? => {}
            None => return Ok(false),
        }
        (record.adapter, self.records) = (0, self.records + 1);
        Ok(true)
    }

    /// Tells whether it is to be given. One that only adapters read is not, unless it is flawed.
    fn prepare(&mut self, record: &mut Event) -> Result<bool> {
        if !record.fields.iter().map(|(name, _)| name).eq(&self.places.names) {
            self.find_places(record);
        }
        let (is_a_row, mut is_wanted) = (record.adapter > 0, true);
        let outcome = match if is_a_row { Ok(record.event_type) } else { self.type_of(record) } {
            Ok(number) => {
                record.event_type = number;
                let known = self.types.get(number);
                is_wanted = known.is_read || !known.is_adapted || is_a_row;
                let timed = self.give_time(record, &known)?;
                let outcome = timed.and(if known.is_adapted { self.adapt(record, &known) } else { Ok(()) });
                outcome
                    .map_err(|reason| if is_a_row { format!("a row for `{}`: {reason}", known.name) } else { reason })
            }
            Err(reason) => Err(reason),
        };
        if let Err(reason) = outcome {
            record.spoil(reason, &serde_json::to_string(&*record)?);
        }
        Ok(is_wanted || record.flaw.is_some())
    }

    fn find_places(&mut self, record: &Event) {
        let places = &mut self.places;
        places.names.clear();
        places.names.extend(record.fields.iter().map(|(name, _)| name.clone()));
        places.event_type = record.position(&self.type_field);
        places.time = self.session.time_fields.iter().find_map(|field| record.position(field));
        self.has_had_usual_time |= places.time.is_some();
        self.types.note_use(places.event_type.map(|_| "--type-field").as_slice());
        self.types.note_use(places.time.map(|_| "--time").as_slice());
    }

    fn type_of(&mut self, record: &Event) -> Result<usize, String> {
        let written = self.places.event_type.map(|at| &record.fields[at].1).filter(|name| !name.is_null());
        let printed = written.filter(|name| name.as_str().is_none()).map(Value::to_string);
        self.types.resolve(printed.as_deref().or(written.and_then(Value::as_str)))
    }

    fn adapt(&mut self, record: &mut Event, known: &KnownType) -> Result<(), String> {
        if record.adapter == 0 {
            self.adapted_type = record.event_type;
        }
        let time =
            self.as_written.take().map(|(at, written)| (at, std::mem::replace(&mut record.fields[at].1, written)));
        let rows = known.sender.adapt(record);
        time.into_iter().for_each(|(at, time)| record.fields[at].1 = time);
        let rows = rows.map_err(|error| match error {
            Error::Rejected(reason) => reason,
            other => other.to_string(),
        });
        for (adapter, name, fields) in rows?.into_iter().rev() {
            let (line, event_type) = (record.line, self.types.named(&name)?);
            self.rows.push(Event { line, event_type, adapter, ..Event::from(&fields) });
        }
        Ok(())
    }

    /// Reads ahead, as far as that needs no waiting, until a record passes `is_found`.
    fn look_ahead(&mut self, most: usize, mut is_found: impl FnMut(&Event) -> bool) -> Result<bool> {
        let mut has_found = self.ahead.iter().any(&mut is_found);
        while !has_found && self.ahead.len() < most && self.reader.has_more_at_hand() {
            let mut next = Event::default();
            if !self.reader.next(&mut next, &mut self.types)? {
                break;
            }
            has_found = is_found(&next);
            self.ahead.push_back(next);
        }
        Ok(has_found)
    }
}
