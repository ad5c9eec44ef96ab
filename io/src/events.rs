//! Records become events: each gets its type, and its time in `_time`.

use std::collections::VecDeque;
use std::rc::Rc;

use anyhow::{Context, Result, bail};
use lisep::{Error, Text, TimeReader, Timestamp, TypeInfo, Value};

use crate::event::Event;
use crate::formats::{Reader, open};
use crate::input::Input;
use crate::times::{TimeColumn, doubt};
use crate::types::{KnownType, Session, Types};

/// How far ahead a pipe is read for a date that settles day and month, and an input for its first time.
const LOOK_AHEAD: usize = 100_000;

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
    times: Vec<(Text, TimeColumn)>,
    ahead: VecDeque<Event>,
    has_had_time: bool,
    /// The first time that was not needed and could not be read: its line, and why. It is said if others can be read.
    unread_time: Option<(u64, String)>,
    has_mentioned_unread_time: bool,
    places: MetaPlaces,
    /// The field that last gave a time.
    pub time_field: Option<Text>,
}

impl Events {
    pub fn open(session: &Rc<Session>, input: &Input, number: usize) -> Result<Self> {
        let is_table_file = session.default_type(input).is_some_and(|name| session.is_table(&name));
        let types = Types::new(session, input);
        Ok(Self {
            reader: open(input, &session.options, &session.watch, &types)
                .with_context(|| format!("cannot read {}", input.name))?,
            is_table_file,
            types,
            type_field: session.options.type_field.as_str().into(),
            session: Rc::clone(session),
            input: input.clone(),
            number,
            times: Vec::new(),
            ahead: VecDeque::new(),
            has_had_time: false,
            unread_time: None,
            has_mentioned_unread_time: false,
            places: MetaPlaces::default(),
            time_field: None,
        })
    }

    /// Fills in the next record, which may be flawed. Returns false at the end.
    pub fn next(&mut self, record: &mut Event) -> Result<bool> {
        self.advance(record).with_context(|| format!("cannot use {}", self.input.name))
    }

    fn advance(&mut self, record: &mut Event) -> Result<bool> {
        match self.ahead.pop_front() {
            Some(next) => *record = next,
            None if self.reader.next(record, &mut self.types)? => {}
            None => return Ok(false),
        }
        record.input = self.number;
        if record.flaw.is_some() {
            return Ok(true);
        }
        if !record.fields.iter().map(|(name, _)| name).eq(&self.places.names) {
            self.places = MetaPlaces {
                names: record.fields.iter().map(|(name, _)| name.clone()).collect(),
                event_type: record.position(&self.type_field),
                time: self.session.time_fields.iter().find_map(|field| record.position(field)),
            };
        }
        let written = self.places.event_type.map(|at| &record.fields[at].1).filter(|name| !name.is_null());
        let printed = written.filter(|name| name.as_str().is_none()).map(Value::to_string);
        let outcome = match self.types.resolve(printed.as_deref().or(written.and_then(Value::as_str))) {
            Ok(number) => {
                record.event_type = number;
                self.give_time(record, &self.types.get(number))?
            }
            Err(reason) => Err(reason),
        };
        if let Err(reason) = outcome {
            record.spoil(reason, &serde_json::to_string(&*record)?);
        }
        Ok(true)
    }

    /// The outer error is the input's, and the inner the record's.
    fn give_time(&mut self, record: &mut Event, known: &KnownType) -> Result<Result<(), String>> {
        let is_required = self.session.needs_time && known.is_read && !known.is_table;
        for field in &known.timestamps {
            let Some(at) = record.position(field) else { continue };
            match self.read_time(record, at, true)? {
                Ok(time) => record.fields[at].1 = time.into(),
                Err(reason) => return Ok(Err(reason)),
            }
        }
        if known.declared.as_ref().is_some_and(TypeInfo::declares_time) {
            // If it has none, sending it will say why.
            record.time = known.sender.time_of(record).ok();
            self.time_field = known.declared.as_ref().and_then(TypeInfo::time_field).map(Text::from);
            return Ok(Ok(()));
        }

        let position = self.places.time.filter(|_| !(known.is_table && self.is_table_file));
        if let Some(at) = position
            .filter(|at| self.session.engine.config().has_event_clock() || record.fields[*at].1.as_str().is_some())
        {
            match self.read_time(record, at, is_required)? {
                Ok(time) => record.time = time,
                Err(reason) if is_required => return Ok(Err(reason)),
                Err(reason) => drop(self.unread_time.get_or_insert((record.line, reason))),
            }
            let (name, value) = &mut record.fields[at];
            if let Some(time) = record.time {
                self.has_had_time = true;
                self.time_field = Some(name.clone());
                // A field that is declared as something else stays that.
                if known.declared.is_none() {
                    *value = time.into();
                }
            }
            if let Some((line, reason)) = &self.unread_time
                && self.time_field.is_some()
                && !std::mem::replace(&mut self.has_mentioned_unread_time, true)
            {
                let name = &self.input.name;
                self.session.watch.warn(&format!("{name}:{line}: {reason}; such records go on with no time"));
            }
        }
        if is_required && record.time.is_none() {
            self.require_time_field(record, position.is_some())?;
            let fields: Vec<_> = self.session.time_fields.iter().map(|field| &**field).collect();
            return Ok(Err(format!("it has no time in `{}`", fields.join("`, `"))));
        }
        // With no time field at all, there is none for `_time` to overrule.
        if self.places.time.is_none() && self.session.options.time_field.is_none() {
            return Ok(Ok(()));
        }
        let meta = Text::from("_time");
        match record.fields.iter_mut().find(|(name, _)| *name == meta) {
            Some((_, value)) => *value = record.time.into(),
            None => record.fields.push((meta, record.time.into())),
        }
        Ok(Ok(()))
    }

    /// Fails if no record within reach has a time field.
    fn require_time_field(&mut self, record: &Event, has_field: bool) -> Result<()> {
        let fields = self.session.time_fields.clone();
        if !(has_field
            || self.has_had_time
            || self.look_ahead(|next| fields.iter().any(|field| next.position(field).is_some()))?)
        {
            let names: Vec<&str> = record.fields.iter().take(20).map(|(name, _)| &**name).collect();
            let given = self.session.options.time_field.as_ref();
            let missing = given.map_or("it has no time field".to_owned(), |field| format!("it has no field `{field}`"));
            bail!(
                "the rules use time, and {missing}; name one with --time (it has {}), or use the time of arrival with --clock system",
                names.join(", ")
            );
        }
        self.has_had_time = true;
        Ok(())
    }

    /// Reads ahead, as far as that needs no waiting, until a record passes `is_found`.
    fn look_ahead(&mut self, mut is_found: impl FnMut(&Event) -> bool) -> Result<bool> {
        let mut has_found = self.ahead.iter().any(&mut is_found);
        while !has_found && self.ahead.len() < LOOK_AHEAD && self.reader.has_more_at_hand() {
            let mut next = Event::default();
            if !self.reader.next(&mut next, &mut self.types)? {
                break;
            }
            has_found = is_found(&next);
            self.ahead.push_back(next);
        }
        Ok(has_found)
    }

    fn read_time(&mut self, record: &Event, at: usize, is_required: bool) -> Result<Result<Option<Timestamp>, String>> {
        let (name, value) = &record.fields[at];
        if value.is_null() {
            return Ok(Ok(None));
        }
        let known = self.times.iter().position(|(own, _)| own == name);
        let is_new = known.is_none();
        let index = known.unwrap_or_else(|| {
            self.times.push((name.clone(), TimeColumn::new(self.session.time_reader.clone())));
            self.times.len() - 1
        });
        let mut outcome = self.times[index].1.read(value);
        if outcome.is_err() && value.as_str().is_some_and(|text| self.times[index].1.reader.is_ambiguous(text)) {
            let is_first = !std::mem::replace(&mut self.times[index].1.has_been_searched, true);
            if is_first {
                self.times[index].1.reader = self.learn_date_order(name, self.times[index].1.reader.clone())?;
                outcome = self.times[index].1.read(value);
            }
            let advice = "no date shows whether the day or the month comes first; say which with --time-format, as in '%d/%m/%Y %H:%M'";
            match &outcome {
                Err(_) if is_required => bail!("line {}: `{value}` is ambiguous: {advice}", record.line),
                Err(_) if is_first => self.warn(record, &format!("`{name}` stays text, since {advice}")),
                _ => {}
            }
        }
        if is_new
            && let Ok(time) = outcome
            && let Some(advice) = doubt(value, time)
        {
            self.warn(record, &format!("`{value}` is counted from 1970, as {time}; {advice}"));
        }
        if self.times[index].1.crosses_new_year(value) {
            self.warn(record, "times with no year are all read in 2000, so those after New Year come first; add the year, or split the input here");
        }
        if outcome.is_ok() && self.times[index].1.repeated_times == 1 {
            self.times[index].1.repeated_times += 1;
            let how = "such times are placed by the rows before them";
            self.warn(record, &format!("`{value}` comes twice as daylight saving ends; {how}"));
        }
        let advice = if value.as_str().is_some() { "--time-format" } else { "--time-unit and --time-format" };
        Ok(outcome.map(Some).map_err(|error: Error| format!("field `{name}`: {error} (see {advice})")))
    }

    fn warn(&self, record: &Event, message: &str) {
        self.session.watch.warn(&format!("{}:{}: {message}", self.input.name, record.line));
    }

    /// Shows the reader this field's later dates, until one exists only one way round.
    fn learn_date_order(&mut self, field: &Text, mut reader: TimeReader) -> Result<TimeReader> {
        let mut settles = |record: &Event| {
            record.position(field).into_iter().for_each(|at| drop(reader.read(&record.fields[at].1)));
            reader.knows_date_order()
        };
        if self.input.size().is_some() {
            let mut again = open(&self.input, &self.session.options, &self.session.watch.unnoticed(), &self.types)?;
            let mut record = Event::default();
            while again.next(&mut record, &mut self.types)? && !settles(&record) {}
        } else {
            self.look_ahead(settles)?;
        }
        Ok(reader)
    }
}
