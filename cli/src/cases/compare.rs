//! Comparing a case's expected rows with the printed ones, type by type.

use anyhow::{Context, Result};
use lisep::Timestamp;
use serde_json::{Map, Value};

type Row = Map<String, Value>;

const ROWS_SHOWN: usize = 5;

fn rows(text: &str) -> serde_json::Result<Vec<Row>> {
    text.lines().filter(|line| !line.trim().is_empty()).map(serde_json::from_str).collect()
}

/// Floats need agree only to nine digits, and instants however they are spelt.
fn same(wanted: &Value, got: &Value) -> bool {
    match (wanted, got) {
        (Value::Object(a), Value::Object(b)) => {
            a.len() == b.len() && a.iter().all(|(name, a)| b.get(name).is_some_and(|b| same(a, b)))
        }
        (Value::Array(a), Value::Array(b)) => a.len() == b.len() && a.iter().zip(b).all(|(a, b)| same(a, b)),
        (Value::Number(a), Value::Number(b)) if a.is_f64() || b.is_f64() => {
            a.as_f64().zip(b.as_f64()).is_some_and(|(a, b)| (a - b).abs() <= (1e-9 * a.abs().max(b.abs())).max(1e-12))
        }
        (Value::String(a), Value::String(b)) if a.ends_with('Z') && b.ends_with('Z') => {
            a == b || a.parse::<Timestamp>().is_ok_and(|a| b.parse().is_ok_and(|b: Timestamp| a == b))
        }
        _ => wanted == got,
    }
}

/// The columns that differ. `_time` is compared only where it is expected.
fn differing_columns(wanted: &Row, got: &Row) -> Vec<String> {
    let show = |value: Option<&Value>| value.map_or("no such column".to_owned(), Value::to_string);
    let names = wanted.keys().chain(got.keys().filter(|name| !wanted.contains_key(*name) && *name != "_time"));
    let differs = |name: &&String| !wanted.get(*name).zip(got.get(*name)).is_some_and(|(a, b)| same(a, b));
    names
        .filter(differs)
        .map(|name| format!("  {name}: expected {}, got {}", show(wanted.get(name)), show(got.get(name))))
        .collect()
}

pub fn differences(expected: &str, printed: &str) -> Result<Vec<String>> {
    let (wanted, got) = (
        rows(expected).context("`--- expect` is not JSON Lines")?,
        rows(printed).context("the output is not JSON Lines")?,
    );
    let mut types = Vec::new();
    for name in wanted.iter().chain(&got).map(|row| row.get("_type")) {
        types.extend((!types.contains(&name)).then_some(name));
    }
    let mut lines = Vec::new();
    for name in types {
        let [wanted, got] =
            [&wanted, &got].map(|rows| rows.iter().filter(|row| row.get("_type") == name).collect::<Vec<_>>());
        let agreeing = wanted.iter().zip(&got).take_while(|(a, b)| differing_columns(a, b).is_empty()).count();
        if agreeing == wanted.len().max(got.len()) {
            continue;
        }
        let name = name.and_then(Value::as_str).unwrap_or("rows with no _type");
        let (row, expected, all) = (agreeing + 1, wanted.len(), got.len());
        lines.push(format!("{name} differs from row {row} on (- expected, {expected} in all; + got, {all} in all)"));
        for (sign, rows) in [('-', &wanted), ('+', &got)] {
            lines.extend(
                rows[agreeing..].iter().take(ROWS_SHOWN).map(|row| format!("{sign} {}", Value::Object((*row).clone()))),
            );
        }
        lines
            .extend(wanted.get(agreeing).zip(got.get(agreeing)).into_iter().flat_map(|(a, b)| differing_columns(a, b)));
    }
    Ok(lines)
}
