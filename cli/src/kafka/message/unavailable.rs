//! What Debezium sends in place of a large value that an update has left as it was.

use lisep::{Record, Value};

const WORDS: &str = "__debezium_unavailable_value";
const AS_BASE64: &str = "X19kZWJleml1bV91bmF2YWlsYWJsZV92YWx1ZQ==";
const AS_UUID: &str = "b68a35a7-17ad-35b3-af2a-ae46edb4545a";

fn is_placeholder(value: &Value) -> bool {
    match value {
        Value::Text(text) => [WORDS, AS_BASE64, AS_UUID].contains(&&**text),
        Value::List(list) => match &list[..] {
            [only] => is_placeholder(only),
            numbers => numbers.iter().map(Value::as_i64).eq(WORDS.bytes().map(|byte| Some(byte.into()))),
        },
        Value::Record(map) => map.iter().len() == 1 && map.iter().all(|(name, _)| name == WORDS),
        _ => false,
    }
}

pub fn first_in(row: &Record) -> Option<&str> {
    row.iter().find(|(_, value)| is_placeholder(value)).map(|(name, _)| name)
}

/// The row, with what `find` gives for each placeholder.
pub fn fill(row: &Record, find: impl Fn(&str) -> Option<Value>) -> Record {
    if first_in(row).is_none() {
        return row.clone();
    }
    let filled = |name, value| is_placeholder(value).then(|| find(name)).flatten().unwrap_or_else(|| value.clone());
    row.iter().map(|(name, value)| (name, filled(name, value))).collect()
}
