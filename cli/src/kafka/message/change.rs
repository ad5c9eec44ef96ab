//! Debezium's change events, whole or flattened by its ExtractNewRecordState.

use lisep::{Record, Timestamp, Value};

use super::{mongo, unavailable};
use crate::kafka::decode::{part, text};

pub const DELETE: &str = "delete";
pub const TRUNCATE: &str = "truncate";

/// A change's time in milliseconds and its place in the database's log, by which those of different partitions compare.
pub type Position = (i64, i64);

pub struct Change {
    pub operation: &'static str,
    pub table: Value,
    pub time: Option<Timestamp>,
    pub position: Option<Position>,
    pub before: Option<Record>,
    pub after: Option<Record>,
    pub is_mongo: bool,
}

fn operation(code: &str) -> Result<&'static str, String> {
    Ok(match code {
        "c" => "insert",
        "u" => "update",
        "d" => DELETE,
        "r" => "snapshot",
        "t" => TRUNCATE,
        other => return Err(format!("Debezium's operation `{other}` is not about rows")),
    })
}

impl Change {
    pub fn of(record: &Record) -> Result<Option<Self>, String> {
        let source = || record.get("source").filter(|source| source.as_record().is_some());
        let Some((code, source)) = record.get("op").and_then(|code| code.as_str().zip(source())) else {
            return Ok(None);
        };
        if part(source, "connector").is_none() && record.get("after").is_none() {
            return Ok(None);
        }
        let is_mongo = part(source, "collection").is_some() || text(source, "connector") == Some("mongodb");
        let row = |name| match record.get(name) {
            Some(Value::Text(document)) if is_mongo => mongo::document(document).map(Some),
            other => Ok(other.and_then(Value::as_record).cloned()),
        };
        let before = row("before")?;
        let known = |name: &str| before.as_ref()?.get(name).filter(|own| !own.is_null()).cloned();
        let after = row("after")?.map(|after| unavailable::fill(&after, known));
        let number = |name| part(source, name)?.as_i64();
        let millis = number("ts_ms").or_else(|| record.get("ts_ms")?.as_i64());
        Ok(Some(Self {
            operation: operation(code)?,
            table: part(source, if is_mongo { "collection" } else { "table" }).cloned().into(),
            time: millis.and_then(Timestamp::from_millis),
            position: millis.map(|millis| (millis, ["lsn", "pos"].into_iter().find_map(number).unwrap_or(0))),
            before,
            after,
            is_mongo,
        }))
    }
}

/// `None` if the row is not one that was flattened, as far as it tells.
pub fn flattened_operation(row: &Record) -> Option<&'static str> {
    // Every plain event comes through here, and this is quicker than two searches by name.
    row.iter().find(|(name, _)| name.starts_with("__"))?;
    let given = row.get("__op").and_then(|code| operation(code.as_str()?).ok());
    match row.get("__deleted") {
        Some(flag) if flag.as_bool() == Some(true) || flag.as_str() == Some("true") => Some(DELETE),
        Some(_) => given.or(Some("upsert")),
        None => given,
    }
}
