//! Hashing keys. Equal keys hash alike, as `1` and `1.0` do, and no others can be made to: each process has its own
//! random secret, and unequal keys never feed the hasher the same words. The order of hashes must never reach a result.

use std::hash::{BuildHasher, Hasher};

use super::Value;
use super::compare::{exact_int, sorted_fields};
use super::digest::SECRET;

/// The low byte of a value's word. Text has 0 or 1 there.
#[derive(Clone, Copy)]
enum Kind {
    Int = 2,
    Float,
    Timestamp,
    Bool,
    List,
    Record,
    Null,
}

#[inline(always)]
pub fn hash_values<'a>(values: impl IntoIterator<Item = &'a Value>) -> u64 {
    let mut hasher = SECRET.build_hasher();
    for value in values {
        hasher.write_u128(word_of(value));
    }
    hasher.finish()
}

#[inline(always)]
fn word(kind: Kind, bits: u64) -> u128 {
    u128::from(bits) << 64 | kind as u128
}

#[inline(always)]
fn word_of(value: &Value) -> u128 {
    match value {
        Value::Int(int) => word(Kind::Int, *int as u64),
        Value::Text(text) => text.word(),
        _ => word_of_rarer_key(value),
    }
}

#[inline(never)]
fn word_of_rarer_key(value: &Value) -> u128 {
    match value {
        Value::Float(float) => {
            exact_int(*float).map_or(word(Kind::Float, float.to_bits()), |int| word(Kind::Int, int as u64))
        }
        Value::Timestamp(time) => word(Kind::Timestamp, time.as_micros() as u64),
        Value::Bool(truth) => word(Kind::Bool, u64::from(*truth)),
        Value::List(list) => word(Kind::List, hash_values(list.iter())),
        Value::Record(record) => {
            let mut hasher = SECRET.build_hasher();
            for (name, value) in sorted_fields(record) {
                hasher.write_u128(name.word());
                hasher.write_u128(word_of(value));
            }
            word(Kind::Record, hasher.finish())
        }
        Value::Null => word(Kind::Null, 0),
        Value::Int(_) | Value::Text(_) => word_of(value),
    }
}

#[test]
fn keys_that_differ_only_in_structure_hash_apart() {
    use serde_json::json;
    let unlike = json!([[], [[]], [[], []], [[[]]], [[1], 2], [1, [2]], {"a": 1}, {"b": 1}, {}, "a", "a\0", "", 0, 2, null, false]);
    let hash = |key: &serde_json::Value| hash_values([&super::to_value(key).unwrap()]);
    let hashes: std::collections::BTreeSet<u64> = unlike.as_array().unwrap().iter().map(hash).collect();
    assert_eq!(hashes.len(), unlike.as_array().unwrap().len());
    assert_eq!(hash(&json!([1, {"a": 2, "b": null}])), hash(&json!([1.0, {"a": 2.0}])));
}
