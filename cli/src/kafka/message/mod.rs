//! What a message says: an event, or a table's row, its deletion or the end of all its rows.

mod change;
mod mongo;
mod unavailable;

use std::cell::RefCell;
use std::collections::{BTreeSet, HashMap};

use anyhow::Result;
pub use change::Position;
use change::{Change, DELETE, TRUNCATE, flattened_operation};
use epl::same_name;
use lisep::{Handle, Record, Text, TimeReader, Timestamp, TypeInfo, Value};
use lisep_io::{Event, parse_json};
use rdkafka::Message;

use super::decode::{Conversion, Decoded, Encoded, Logical, Registry, Unread};
use crate::stderr;

/// As days this is beyond the year 9999, and as milliseconds it is within the first hour of 1970.
const MOST_DAYS: i64 = 3_000_000;
const MOST_WARNINGS: usize = 100;

/// A declared type's fields, by whether they are times.
#[derive(Default)]
struct Declared {
    times: Vec<String>,
    others: Vec<String>,
}

pub struct Reader {
    registry: Option<Registry>,
    times: RefCell<TimeReader>,
    time_field: Option<String>,
    /// By name in lower case.
    declared: HashMap<String, Declared>,
    warnings: RefCell<BTreeSet<String>>,
}

enum Said {
    Nothing,
    Row(Record),
    Change(Change),
}

pub enum TableUpdate {
    /// It may still have placeholders.
    Put(Record),
    Delete(Record),
    Truncate,
}

impl Said {
    fn type_named(&self) -> Value {
        match self {
            Self::Nothing => Value::Null,
            Self::Row(row) => row.get("_type").cloned().into(),
            Self::Change(change) => change.table.clone(),
        }
    }
}

impl Reader {
    pub fn new(engine: &Handle, registry: Option<Registry>, time_field: Option<String>) -> Result<Self> {
        let describe = |own: TypeInfo| {
            let names = |are_times| {
                own.fields()
                    .filter(|(_, kind)| (*kind == "TIMESTAMP") == are_times)
                    .map(|(name, _)| name.to_owned())
                    .collect()
            };
            (own.name().to_lowercase(), Declared { times: names(true), others: names(false) })
        };
        let declared =
            engine.declarations().iter().filter_map(|own| engine.declared_type(own.name())).map(describe).collect();
        let times = engine.config().time_reader()?.without_format().into();
        Ok(Self { registry, times, time_field, declared, warnings: RefCell::default() })
    }

    fn warn_once(&self, message: &str) {
        let mut given = self.warnings.borrow_mut();
        if given.len() < MOST_WARNINGS && !given.contains(message) {
            given.insert(message.to_owned());
            stderr::warning(message);
        }
    }

    /// Returns the fields that have become times too.
    fn decode(&self, topic: &str, encoded: Encoded, untimed: &[String]) -> Result<(Decoded, Vec<String>), Unread> {
        let mut conversion = Conversion { times: &mut self.times.borrow_mut(), untimed, timed: Vec::new() };
        let decoded = encoded.decode(self.registry.as_ref(), &mut conversion);
        if let Err(Unread::Unsupported(reason)) = &decoded {
            self.warn_once(&format!("messages of `{topic}` go to the dead letters: {reason}"));
        }
        Ok((decoded?, conversion.timed))
    }

    /// For a format's reader: the value as it is, or as JSON if it has Schema Registry's framing.
    pub fn unframed(&self, message: &impl Message) -> Result<Option<Vec<u8>>, Unread> {
        let Some((value, whole)) = Encoded::value(message).zip(message.payload()) else { return Ok(None) };
        if !value.is_framed() || value.could_be_text(whole) {
            return Ok(Some(whole.to_vec()));
        }
        Ok(serde_json::to_vec(&self.decode(message.topic(), value, &[])?.0.value).ok())
    }

    /// `type_of` takes the type that the message names, and gives the one that it has.
    fn said(&self, message: &impl Message, type_of: &dyn Fn(&Value) -> Text) -> Result<(Said, Text), Unread> {
        let (topic, mut untimed) = (message.topic(), &[][..]);
        let Some(encoded) = Encoded::value(message) else { return Ok((Said::Nothing, type_of(&Value::Null))) };
        // A declaration decides what a schema's time becomes, and only the message tells which one applies.
        loop {
            let (Decoded { value, has_schema }, timed) = self.decode(topic, encoded, untimed)?;
            let mut said = match value {
                Value::Null if has_schema => Said::Nothing,
                Value::Record(record) => Change::of(&record)?.map_or(Said::Row(record), Said::Change),
                _ => return Err("it is not a JSON object".into()),
            };
            let name = type_of(&said.type_named());
            let declared = || self.declared.get(&name.to_lowercase());
            let is_overruled =
                |own: &&Declared| timed.iter().any(|field| own.others.iter().any(|other| same_name(field, other)));
            if let Some(own) = (!timed.is_empty() && untimed.is_empty()).then(declared).flatten().filter(is_overruled) {
                untimed = &own.others;
                continue;
            }
            let rows = match &mut said {
                _ if has_schema => Vec::new(),
                Said::Change(change) if !change.is_mongo => change.before.iter_mut().chain(&mut change.after).collect(),
                Said::Row(row) if flattened_operation(row).is_some() => vec![row],
                _ => Vec::new(),
            };
            for row in rows {
                self.warn_once(&format!(
                    "`{topic}` has Debezium's changes without their schema, so a DECIMAL stays base64 unless decimal.handling.mode is double, and a date is a number unless it is declared TIMESTAMP; schemas.enable=true mends both"
                ));
                *row = self.without_schema(row, declared());
            }
            return Ok((said, name));
        }
    }

    /// Converts what can be told with no schema.
    fn without_schema(&self, row: &Record, declared: Option<&Declared>) -> Record {
        let mut conversion = Conversion { times: &mut self.times.borrow_mut(), untimed: &[], timed: Vec::new() };
        let is_time =
            |name| declared.iter().flat_map(|own| &own.times).chain(&self.time_field).any(|own| same_name(own, name));
        let mut convert = |name, value: &Value| {
            let logical = match value {
                Value::Int(days) if (-MOST_DAYS..MOST_DAYS).contains(days) && is_time(name) => Logical::Days,
                Value::Record(parts) if parts.iter().map(|(name, _)| name).eq(["scale", "value"]) => {
                    Logical::VariableDecimal
                }
                _ => return None,
            };
            conversion.apply(logical, name, value.clone()).ok()
        };
        row.iter().map(|(name, value)| (name, convert(name, value).unwrap_or_else(|| value.clone()))).collect()
    }

    /// An object, or the bare value of a table's only key field.
    fn key(&self, message: &impl Message, name: &str, fields: &[&str], is_mongo: bool) -> Result<Record, Unread> {
        let (encoded, declared) =
            (Encoded::key(message).ok_or("it has neither a row nor a key")?, self.declared.get(&name.to_lowercase()));
        let decoded = self.decode(message.topic(), encoded, declared.map_or(&[], |own| &own.others));
        match (decoded.map(|(decoded, _)| decoded), fields) {
            (Ok(Decoded { value: Value::Record(key), has_schema }), _) => Ok(mongo::key(&key, is_mongo)
                .unwrap_or_else(|| if has_schema { key } else { self.without_schema(&key, declared) })),
            (Ok(Decoded { value, has_schema: true }), [field]) => Ok(Record::from_iter([(*field, value)])),
            (Err(unread), _) if encoded.is_framed() => Err(unread),
            (_, [field]) => {
                let text = str::from_utf8(encoded.bytes).map_err(|_| "its key is not text")?;
                let quoted = parse_json(encoded.bytes).ok().filter(|value| value.as_str().is_some());
                Ok(Record::from_iter([(*field, quoted.unwrap_or(text.into()))]))
            }
            _ => Err("it has no row, and its key is not a JSON object".into()),
        }
    }

    fn row_of(&self, change: &Change, message: &impl Message, name: &str) -> Result<Record, Unread> {
        match (change.operation, &change.before, &change.after) {
            (DELETE, Some(row), _) | (_, _, Some(row)) => Ok(row.clone()),
            (DELETE, ..) => self.key(message, name, &[], change.is_mongo),
            (TRUNCATE, ..) => Ok(Record::from_iter([("_op", TRUNCATE)])),
            _ if change.is_mongo => {
                Err("the change event has no document; set capture.mode=change_streams_update_full".into())
            }
            _ => Err("the change event has no row".into()),
        }
    }

    /// The row with no placeholder left: each has `stored`'s value, or else is `NULL`.
    pub fn complete(&self, name: &str, row: &Record, stored: impl FnOnce() -> Option<Record>) -> Event {
        let Some(stored) = unavailable::first_in(row).map(|_| stored()) else { return Event::from(row) };
        Event::from(&unavailable::fill(row, |field| {
            if stored.is_none() {
                self.warn_once(&format!(
                    "`{name}.{field}` is NULL where Debezium had no value for it, as for a large one that an update left alone; REPLICA IDENTITY FULL sends it"
                ));
            }
            Some(stored.as_ref().and_then(|own| own.get(field)).cloned().into())
        }))
    }

    /// An event and its type. A change has its time in `_time`. A tombstone follows each of Debezium's deletions, and is no event.
    pub fn event(
        &self,
        message: &impl Message,
        sent_at: Option<Timestamp>,
        type_of: &dyn Fn(&Value) -> Text,
    ) -> Result<Option<(Text, Event)>, Unread> {
        let (said, name) = self.said(message, type_of)?;
        let event = match said {
            Said::Nothing => return Ok(None),
            Said::Row(row) => {
                let mut event = self.complete(&name, &row, || None);
                flattened_operation(&row)
                    .into_iter()
                    .filter(|_| row.get("_op").is_none())
                    .for_each(|operation| event.set("_op", operation.into()));
                event
            }
            Said::Change(change) => {
                let mut event = self.complete(&name, &self.row_of(&change, message, &name)?, || None);
                event.set("_op", change.operation.into());
                event.set("_before", change.before.map(|row| unavailable::fill(&row, |_| Some(Value::Null))).into());
                event.set("_time", change.time.or(sent_at).into());
                event
            }
        };
        Ok(Some((name, event)))
    }

    /// A message with no value deletes the row of its key.
    pub fn table_update(
        &self,
        message: &impl Message,
        table: &TypeInfo,
    ) -> Result<(TableUpdate, Option<Position>), Unread> {
        let (name, fields) = (table.name(), Vec::from_iter(table.key()));
        let (operation, row, position) = match self.said(message, &|_| name.into())?.0 {
            Said::Nothing => return Ok((TableUpdate::Delete(self.key(message, name, &fields, false)?), None)),
            Said::Row(row) => (flattened_operation(&row), row, None),
            Said::Change(change) => (Some(change.operation), self.row_of(&change, message, name)?, change.position),
        };
        let update = match (operation, fields.iter().find(|field| row.get(field).is_none_or(Value::is_null))) {
            (Some(DELETE), Some(field)) => {
                return Err(format!("the deletion has no `{field}`; give the table the database's key, or have Debezium send the whole old row").into());
            }
            (Some(DELETE), None) => TableUpdate::Delete(row),
            (Some(TRUNCATE), _) => TableUpdate::Truncate,
            _ => TableUpdate::Put(row),
        };
        Ok((update, position))
    }
}

/// The fields that hold its key, so that no other can have it rejected. A key may be a path into one.
pub fn key_part(row: &Record, table: &TypeInfo) -> Record {
    let holds_key = |name| {
        table
            .key()
            .any(|key| same_name(key, name) || key.split_once('.').is_some_and(|(first, _)| same_name(first, name)))
    };
    row.iter().filter(|(name, _)| holds_key(name)).map(|(name, value)| (name, value.clone())).collect()
}

/// For a deletion, of which only the key and the time count.
pub fn without_placeholders(row: &Record) -> Event {
    Event::from(&unavailable::fill(row, |_| Some(Value::Null)))
}

/// An event's time is `time_field`, else a usual field, else `sent_at`.
pub fn give_time(
    event: &mut Event,
    time_field: Option<&str>,
    usual_fields: &[String],
    sent_at: Option<Timestamp>,
) -> Result<(), String> {
    match time_field {
        Some(field) => {
            let time = event.get(field).cloned().ok_or_else(|| format!("it has no time in `{field}`"))?;
            event.set("_time", time);
        }
        None if usual_fields.iter().all(|field| event.get(field).is_none()) => event.set("_time", sent_at.into()),
        None => {}
    }
    Ok(())
}
