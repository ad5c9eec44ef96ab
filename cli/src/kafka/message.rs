//! What a message says: a JSON event, a table's row or its deletion, or one of Debezium's change events.

use lisep::{Record, Timestamp, Value};
use lisep_io::{Event, parse_json};

/// A change to a row of a database.
struct Change {
    operation: &'static str,
    table: Value,
    time: Option<Timestamp>,
    before: Value,
    after: Value,
}

fn object(bytes: &[u8]) -> Result<Record, String> {
    let record = parse_json(bytes)?.as_record().cloned().ok_or("it is not a JSON object")?;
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
    let table = source.get("table").cloned().into();
    Ok(Some(Change { operation, table, time, before: field("before"), after: field("after") }))
}

impl Change {
    fn row(&self) -> Result<Event, String> {
        let row = if self.operation == "delete" { &self.before } else { &self.after };
        Ok(Event::from(row.as_record().ok_or("the change event has no row")?))
    }
}

/// An event and the type that it names. A change has its time in `_time`.
pub fn event(payload: &[u8], sent_at: Option<Timestamp>) -> Result<(Value, Event), String> {
    let record = object(payload)?;
    let Some(change) = change(&record)? else { return Ok((record.get("_type").cloned().into(), Event::from(&record))) };
    let mut event = change.row()?;
    event.set("_op", change.operation.into());
    event.set("_before", change.before);
    event.set("_time", change.time.or(sent_at).into());
    Ok((change.table, event))
}

/// An event's time is `time_field`, else a usual field, else `sent_at`.
pub fn give_time(
    event: &mut Event,
    time_field: Option<&str>,
    usual_fields: &[&str],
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

pub enum TableUpdate {
    Put(Event),
    Delete(Event),
}

/// A message with no value deletes the row of its key: a JSON object, or the bare value of a table's only key field.
pub fn table_update(key: Option<&[u8]>, payload: Option<&[u8]>, key_fields: &[&str]) -> Result<TableUpdate, String> {
    let (mut row, is_deletion) = match (payload.map(object).transpose()?, key.map(|key| (object(key), key)), key_fields)
    {
        (Some(record), ..) => match change(&record)? {
            Some(change) => (change.row()?, change.operation == "delete"),
            None => (Event::from(&record), false),
        },
        (None, Some((Ok(key), _)), _) => (Event::from(&key), true),
        (None, Some((_, bare)), [field]) => {
            let text = str::from_utf8(bare).map_err(|_| "its key is not text")?;
            let quoted = parse_json(bare).ok().filter(|value| value.as_str().is_some());
            (Event::from(&Record::from_iter([(*field, quoted.unwrap_or(text.into()))])), true)
        }
        _ => return Err("it has no value, and its key is not a JSON object".to_owned()),
    };
    // A table's rows are not in step with any partition, so they must not move its clock.
    row.set("_time", Value::Null);
    Ok(if is_deletion { TableUpdate::Delete(row) } else { TableUpdate::Put(row) })
}
