//! JSON that arrives inside text.

use std::fmt;

use ahash::AHashMap;
use serde::de::{Deserializer as _, MapAccess, Visitor};
use serde_json::value::RawValue;

use super::{Record, Value};

const DEEPEST: usize = 100;

/// `None` unless the text is one JSON object or array.
pub fn parse(text: &str) -> Option<Value> {
    let text = text.trim();
    text.starts_with(['{', '[']).then(|| parse_json(text))?
}

/// A number, text or a truth value too.
pub fn parse_json(text: &str) -> Option<Value> {
    value_of(serde_json::from_str(text).ok()?, 0)
}

/// It goes by each value's own text, so that a long integer keeps its digits.
fn value_of(raw: &RawValue, depth: usize) -> Option<Value> {
    let (text, inner) = (raw.get(), |raw| value_of(raw, depth + 1));
    match text.bytes().next()? {
        b'{' | b'[' if depth == DEEPEST => None,
        b'{' => {
            let entries = serde_json::Deserializer::from_str(text).deserialize_map(Entries).ok()?;
            let fields = entries.into_iter().map(|(name, raw)| Some((name, inner(raw)?)));
            fields.collect::<Option<Record>>().map(Value::Record)
        }
        b'[' => serde_json::from_str::<Vec<&RawValue>>(text).ok()?.into_iter().map(inner).collect(),
        b'"' => serde_json::from_str::<String>(text).ok().map(Value::from),
        b'n' => Some(Value::Null),
        truth @ (b't' | b'f') => Some(Value::Bool(truth == b't')),
        _ if text.contains(['.', 'e', 'E']) => text.parse::<f64>().ok().map(Value::from),
        _ => Some(text.parse().map_or_else(|_| text.into(), Value::Int)),
    }
}

/// An object's entries in order. Of a repeated name the last value counts.
struct Entries;

impl<'a> Visitor<'a> for Entries {
    type Value = Vec<(String, &'a RawValue)>;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<M: MapAccess<'a>>(self, mut map: M) -> Result<Self::Value, M::Error> {
        let (mut entries, mut places) = (Self::Value::new(), AHashMap::new());
        while let Some((name, value)) = map.next_entry::<String, _>()? {
            let place = *places.entry(name.clone()).or_insert(entries.len());
            match entries.get_mut(place) {
                Some(earlier) => earlier.1 = value,
                None => entries.push((name, value)),
            }
        }
        Ok(entries)
    }
}
