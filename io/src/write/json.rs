//! Rows as JSON.

use std::io;
use std::io::Write;

use lisep::{Cause, Row};
use serde::ser::{Serialize, SerializeMap, Serializer};

use super::style::{Style, Why};

/// Of one event's causes, a tree shows this many, and counts the rest.
const MOST_CAUSES: usize = 100;
/// Causes that are shared would otherwise be repeated without bound.
const MOST_NODES: usize = 2000;

/// `_type`, `_seq` if asked for, `_time`, the columns, and `_why` if there is one.
struct JsonRow<'a, W> {
    row: Row<'a>,
    has_sequence: bool,
    why: Option<W>,
}

/// A row as one line of JSON, with `_type` and `_time`.
pub fn row_json(row: Row) -> String {
    serde_json::to_string(&JsonRow::<()> { row, has_sequence: false, why: None }).expect("a row's names are text")
}

/// The same with its number in `_seq`, and if asked, the tree of its causes in `_why`.
pub fn numbered_row_json(row: Row, has_why: bool) -> String {
    let why = has_why.then(|| tree(row.causes().collect(), &mut { MOST_NODES }));
    serde_json::to_string(&JsonRow { row, has_sequence: true, why }).expect("a row's names are text")
}

impl<W: Serialize> Serialize for JsonRow<'_, W> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let (row, mut object) = (&self.row, serializer.serialize_map(None)?);
        object.serialize_entry("_type", row.event_type())?;
        if self.has_sequence {
            object.serialize_entry("_seq", &row.sequence())?;
        }
        row.time().iter().try_for_each(|time| object.serialize_entry("_time", time))?;
        let mut columns = row.iter().filter(|(name, _)| !(self.has_sequence && ["_seq", "_why"].contains(name)));
        columns.try_for_each(|(name, value)| object.serialize_entry(name, value))?;
        self.why.iter().try_for_each(|why| object.serialize_entry("_why", why))?;
        object.end()
    }
}

fn tree(causes: Vec<Cause>, nodes_left: &mut usize) -> serde_json::Value {
    let shown = causes.len().min(MOST_CAUSES).min(*nodes_left);
    *nodes_left -= shown;
    let node = |cause: &Cause| {
        let mut node = serde_json::json!({"type": cause.event_type(), "time": cause.time(), "event": cause.fields()});
        if !cause.id().is_null() {
            node["id"] = serde_json::json!(cause.id());
        }
        if cause.causes().next().is_some() {
            node["causes"] = tree(cause.causes().collect(), nodes_left);
        }
        node
    };
    let omitted = (shown < causes.len()).then(|| serde_json::json!({"omitted": causes.len() - shown}));
    causes[..shown].iter().map(node).chain(omitted).collect()
}

pub struct JsonLines;

impl Style for JsonLines {
    fn row(&mut self, row: &Row, why: Option<&[Why]>, out: &mut Vec<u8>) -> io::Result<()> {
        serde_json::to_writer(&mut *out, &JsonRow { row: *row, has_sequence: false, why })?;
        writeln!(out)
    }
}
