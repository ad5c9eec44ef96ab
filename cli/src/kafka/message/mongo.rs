//! MongoDB's documents, which Debezium sends as texts of extended JSON.

use lisep::{Record, Timestamp, Value};
use lisep_io::parse_json;

use crate::kafka::decode::part;

fn unwrapped(record: &Record) -> Option<Value> {
    let (name, inner) = record.iter().next().filter(|(name, _)| name.starts_with('$'))?;
    Some(match name {
        "$oid" | "$uuid" | "$symbol" => inner.clone(),
        "$numberInt" | "$numberLong" | "$numberDouble" | "$numberDecimal" => {
            parse_json(inner.as_str()?.as_bytes()).ok()?
        }
        "$date" => match plain(inner) {
            Value::Text(text) => text.parse::<Timestamp>().ok().into(),
            millis => Timestamp::from_millis(millis.as_i64()?).into(),
        },
        "$timestamp" => Timestamp::from_millis(part(inner, "t")?.as_i64()?.checked_mul(1000)?).into(),
        "$binary" => part(inner, "base64").unwrap_or(inner).clone(),
        _ => return None,
    })
}

fn plain(value: &Value) -> Value {
    match value {
        Value::List(list) => list.iter().map(plain).collect(),
        Value::Record(record) => unwrapped(record)
            .unwrap_or_else(|| Record::from_iter(record.iter().map(|(name, own)| (name, plain(own)))).into()),
        other => other.clone(),
    }
}

/// `_id` cannot be a field, so it is called `id`, as in the message's key.
pub fn document(text: &str) -> Result<Record, String> {
    let value = plain(&parse_json(text.as_bytes()).map_err(|reason| format!("in its document, {reason}"))?);
    let rename = |name| match name {
        "_id" => "id",
        "id" => "own_id",
        other => other,
    };
    Ok(value
        .as_record()
        .ok_or("its document is no object")?
        .iter()
        .map(|(name, own)| (rename(name), own.clone()))
        .collect())
}

/// The key as the document has it, if its only field is an `id` that is written as JSON.
pub fn key(key: &Record, is_surely_mongo: bool) -> Option<Record> {
    let text = key
        .get("id")?
        .as_str()
        .filter(|text| key.iter().len() == 1 && (is_surely_mongo || text.starts_with(['{', '"'])))?;
    let id = parse_json(text.as_bytes()).ok()?;
    // Another database's key may be a text that happens to be an object.
    let id =
        if let Some(record) = id.as_record().filter(|_| !is_surely_mongo) { unwrapped(record)? } else { plain(&id) };
    Some(Record::from_iter([("id", id)]))
}
