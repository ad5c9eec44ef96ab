//! Causality vectors.

use crate::value::Value;

/// A causality vector: the traces among `values` and their lists, each once. `NULL` if there are none.
pub fn list_of_traces(values: impl IntoIterator<Item = Value>) -> Value {
    let mut traces = Vec::new();
    let mut unvisited: smallvec::SmallVec<[Value; 4]> = values.into_iter().filter(|value| !value.is_null()).collect();
    if unvisited.is_empty() {
        return Value::Null;
    }
    unvisited.reverse();
    let mut seen = ahash::AHashSet::new();
    while let Some(value) = unvisited.pop() {
        match &value {
            Value::List(list) => unvisited.extend(list.iter().rev().cloned()),
            Value::Record(trace) if seen.insert(trace.identity()) => traces.push(value),
            _ => {}
        }
    }
    if traces.is_empty() { Value::Null } else { traces.into_iter().collect() }
}
