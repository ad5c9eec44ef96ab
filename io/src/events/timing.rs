//! Each event gets its time in `_time`.

use anyhow::{Result, bail};
use lisep::{Error, EventSender, Handle, Text, TimeReader, Timestamp, TypeInfo, Value};

use super::Events;
use super::time_columns::only_column_of_times;
use crate::event::Event;
use crate::formats::open;
use crate::session::KnownType;
use crate::times::{TimeColumn, doubt};

/// How far ahead a pipe is read for a date that settles day and month, and an input for its first time.
const LOOK_AHEAD: usize = 100_000;
/// From so many records, a column is known to hold times.
const RECORDS_SAMPLED: usize = 200;

impl Events {
    /// The outer error is the input's, and the inner the record's.
    pub(super) fn give_time(&mut self, record: &mut Event, known: &KnownType) -> Result<Result<(), String>> {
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

        // If an adapter asks for it, the engine finds it, and has nothing to say of a field that only has a time's name.
        if known.is_adapted && !known.is_read && self.session.options.time_field.is_none() {
            return Ok(Ok(()));
        }
        let mut place = self.places.time;
        let may_seek = (is_required || self.session.seeks_time) && self.session.options.time_field.is_none();
        if place.is_none() && may_seek && record.adapter == 0 {
            place = self.place_of_found_time(record)?;
        }
        let position = place.filter(|_| !(known.is_table && self.is_table_file));
        if let Some(at) = position
            .filter(|at| self.session.engine.config().has_event_clock() || record.fields[*at].1.as_str().is_some())
        {
            let outcome = match record.fields[at].1 {
                Value::Timestamp(time) => Ok(Some(time)),
                _ => self.read_time(record, at, is_required)?,
            };
            match outcome {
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
                    let written = std::mem::replace(value, time.into());
                    self.as_written = known.is_adapted.then_some((at, written));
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
            if record.adapter == 0 {
                self.require_time_field(record, position.is_some())?;
            }
            let found = self
                .found_times
                .iter()
                .find(|(own, _)| *own == record.event_type)
                .and_then(|(_, field)| field.as_ref());
            let fields: Vec<_> = found
                .map_or(&self.session.time_fields[..], std::slice::from_ref)
                .iter()
                .map(|field| &**field)
                .collect();
            return Ok(Err(format!("it has no time in `{}`", fields.join("`, `"))));
        }
        // With no time field at all, there is none for `_time` to overrule.
        if place.is_none() && self.session.options.time_field.is_none() {
            return Ok(Ok(()));
        }
        // The engine would take the same field, which is a time by now.
        if record.time.is_some()
            && self.places.time.is_some()
            && self.session.options.time_field.is_none()
            && known.declared.is_none()
            && !known.is_adapted
        {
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
            || self.look_ahead(LOOK_AHEAD, |next| fields.iter().any(|field| next.position(field).is_some()))?)
        {
            let names: Vec<&str> = record.fields.iter().take(20).map(|(name, _)| &**name).collect();
            let has_time =
                |own: &Value| own.as_record().is_some_and(|own| fields.iter().any(|field| own.get(field).is_some()));
            if let Some((list, _)) =
                record.fields.iter().find(|(_, own)| own.as_list().is_some_and(|all| all.iter().any(has_time)))
            {
                bail!(
                    "the rules use time, and it has no time field, though the elements of `{list}` have; make events of those with `ON INPUT INSERT INTO Type SELECT e.* FROM Message m, UNNEST(m.{list}) e`"
                );
            }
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

    fn read_time(&mut self, record: &Event, at: usize, is_required: bool) -> Result<Result<Option<Timestamp>, String>> {
        let (name, value) = &record.fields[at];
        if value.is_null() {
            return Ok(Ok(None));
        }
        let known = self.times.iter().position(|((adapter, own), _)| own == name && *adapter == record.adapter);
        let is_new = known.is_none();
        let index = known.unwrap_or_else(|| {
            self.times.push(((record.adapter, name.clone()), TimeColumn::new(self.session.time_reader.clone())));
            self.times.len() - 1
        });
        let mut outcome = self.times[index].1.read(value);
        if outcome.is_err() && value.as_str().is_some_and(|text| self.times[index].1.reader.is_ambiguous(text)) {
            let is_first = !std::mem::replace(&mut self.times[index].1.has_been_searched, true);
            if is_first {
                self.times[index].1.reader =
                    self.learn_date_order(record.adapter, name, self.times[index].1.reader.clone())?;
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
        if let Ok(time) = outcome
            && self.times[index].1.changes_unit(value)
        {
            let advice = "if it counts a larger one, give all times one unit in an adapter";
            self.warn(record, &format!("`{value}` is read in the unit of the first time, as {time}; {advice}"));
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
    fn learn_date_order(&mut self, adapter: u64, field: &Text, mut reader: TimeReader) -> Result<TimeReader> {
        let mut shows_order = |record: &Event| {
            record.position(field).into_iter().for_each(|at| drop(reader.read(&record.fields[at].1)));
            reader.knows_date_order()
        };
        if self.rows.iter().any(|row| row.adapter == adapter && shows_order(row)) {
            return Ok(reader);
        }
        let (engine, source) = (self.session.engine.clone(), self.types.get(self.adapted_type));
        let mut settles = |record: &Event| match adapter {
            0 => shows_order(record),
            _ => has_row(&engine, &source.sender, record, adapter, &mut shows_order),
        };
        if self.input.size().is_some() {
            let mut again = open(&self.input, &self.session.watch.unnoticed(), &mut self.types)?;
            let mut record = Event::default();
            while again.next(&mut record, &mut self.types)? && !settles(&record) {}
        } else {
            self.look_ahead(LOOK_AHEAD, settles)?;
        }
        Ok(reader)
    }

    /// The place of the only column of times, in an input that has no usual time field.
    fn place_of_found_time(&mut self, record: &Event) -> Result<Option<usize>> {
        if !self.found_times.iter().any(|(own, _)| *own == record.event_type) {
            let usual = self.session.time_fields.clone();
            let has_usual = |next: &Event| usual.iter().any(|field| next.position(field).is_some());
            let may_search = !self.has_had_usual_time && !self.look_ahead(RECORDS_SAMPLED, has_usual)?;
            let sample = std::iter::once(record).chain(self.ahead.iter().take(RECORDS_SAMPLED));
            let found = may_search.then(|| only_column_of_times(record, sample, &self.session.time_reader)).flatten();
            if let Some(field) = found
                .as_ref()
                .filter(|own| self.session.needs_time && self.session.times_found.borrow_mut().insert(own.to_string()))
            {
                let note = format!(
                    "{}: the time is `{field}`, its only column of times; --time names another",
                    self.input.name
                );
                self.session.watch.tell(|observer| observer.note(&note));
            }
            self.found_times.push((record.event_type, found));
        }
        let found = self.found_times.iter().find(|(own, _)| *own == record.event_type);
        Ok(found.and_then(|(_, field)| record.position(field.as_ref()?)))
    }
}

/// Whether one of the rows that this adapter makes of the record, or of its other rows, passes `is_found`.
fn has_row(
    engine: &Handle,
    sender: &EventSender,
    record: &Event,
    adapter: u64,
    is_found: &mut dyn FnMut(&Event) -> bool,
) -> bool {
    sender.adapt(record).into_iter().flatten().any(|(number, name, fields)| {
        let row = Event::from(&fields);
        if number == adapter {
            return is_found(&row);
        }
        engine.sender(&name).is_ok_and(|sender| has_row(engine, &sender, &row, adapter, is_found))
    })
}
