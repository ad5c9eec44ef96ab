//! What a message says: a JSON event, a table's row or its deletion, or one of Debezium's change events.

use lisep::{Record, Text, Timestamp, Value};

use crate::input::{self, parse_value};

const TIME_FIELDS: [&str; 5] = ["_time", "timestamp", "@timestamp", "time", "ts"];

/// A change to a row of a database.
struct Change {
    operation: &'static str,
    table: Value,
    time: Option<Timestamp>,
    before: Value,
    after: Value,
}

fn object(bytes: &[u8]) -> Result<Record, String> {
    let record = parse_value(bytes)?.as_record().cloned().ok_or("it is not a JSON object")?;
    // Kafka Connect's JSON converter wraps a value with its schema.
    let payload = record
        .get("payload")
        .and_then(Value::as_record)
        .filter(|_| record.iter().len() == 2 && record.get("schema").is_some());
    Ok(payload.cloned().unwrap_or(record))
}

fn change(record: &Record) -> Result<Option<Change>, String> {
    let field = |name| record.get(name).cloned().unwrap_or_default();
    let Some((code, source)) =
        record.get("op").and_then(Value::as_str).and_then(|code| Some((code, record.get("source")?.as_record()?)))
    else {
        return Ok(None);
    };
    let operation = match code {
        _ if source.get("connector").is_none() && record.get("after").is_none() => return Ok(None),
        "c" => "insert",
        "u" => "update",
        "d" => "delete",
        "r" => "snapshot",
        other => return Err(format!("Debezium's operation `{other}` is not about one row")),
    };
    let time = [source, record].into_iter().find_map(|own| Timestamp::from_millis(own.get("ts_ms")?.as_i64()?));
    Ok(Some(Change {
        operation,
        table: source.get("table").cloned().into(),
        time,
        before: field("before"),
        after: field("after"),
    }))
}

fn fields_of(record: &Record) -> input::Record {
    input::Record {
        fields: record.iter().map(|(name, value)| (Text::from(name), value.clone())).collect(),
        ..Default::default()
    }
}

impl Change {
    fn row(&self) -> Result<input::Record, String> {
        let row = if self.operation == "delete" { &self.before } else { &self.after };
        Ok(fields_of(row.as_record().ok_or("the change event has no row")?))
    }
}

fn set(record: &mut input::Record, name: &str, value: Value) {
    record.fields.retain(|(own, _)| **own != *name);
    record.fields.push((name.into(), value));
}

/// An event and the type that it names. Its time is `time_field`, else a change's, else a usual field, else `sent_at`.
pub fn event(
    payload: &[u8],
    time_field: Option<&str>,
    sent_at: Option<Timestamp>,
) -> Result<(Value, input::Record), String> {
    let record = object(payload)?;
    let (named_type, mut event) = match change(&record)? {
        None => (record.get("_type").cloned().into(), fields_of(&record)),
        Some(change) => {
            let mut event = change.row()?;
            set(&mut event, "_op", change.operation.into());
            set(&mut event, "_before", change.before);
            set(&mut event, "_time", change.time.or(sent_at).into());
            (change.table, event)
        }
    };
    let is_time = |(name, _): &(Text, Value)| TIME_FIELDS.iter().any(|field| name.eq_ignore_ascii_case(field));
    match time_field {
        Some(field) => {
            let time = event.get(field).cloned().ok_or_else(|| format!("it has no time in `{field}`"))?;
            set(&mut event, "_time", time);
        }
        None if !event.fields.iter().any(is_time) => set(&mut event, "_time", sent_at.into()),
        None => {}
    }
    Ok((named_type, event))
}

pub enum TableUpdate {
    Put(input::Record),
    Delete(input::Record),
}

/// A message with no value deletes the row of its key: a JSON object, or the bare value of a table's only key field.
pub fn table_update(key: Option<&[u8]>, payload: Option<&[u8]>, key_fields: &[&str]) -> Result<TableUpdate, String> {
    let (mut row, is_deletion) = match (payload.map(object).transpose()?, key.map(|key| (object(key), key)), key_fields)
    {
        (Some(record), ..) => match change(&record)? {
            Some(change) => (change.row()?, change.operation == "delete"),
            None => (fields_of(&record), false),
        },
        (None, Some((Ok(key), _)), _) => (fields_of(&key), true),
        (None, Some((_, bare)), [field]) => {
            let text = str::from_utf8(bare).map_err(|_| "its key is not text")?;
            let quoted = parse_value(bare).ok().filter(|value| value.as_str().is_some());
            (fields_of(&Record::from_iter([(*field, quoted.unwrap_or(text.into()))])), true)
        }
        _ => return Err("it has no value, and its key is not a JSON object".to_owned()),
    };
    // A table's rows are not in step with any partition, so they must not move its clock.
    set(&mut row, "_time", Value::Null);
    Ok(if is_deletion { TableUpdate::Delete(row) } else { TableUpdate::Put(row) })
}
