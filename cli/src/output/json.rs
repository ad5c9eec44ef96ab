//! Rows as JSON, for every command that writes them.

use lisep::{Cause, Row};
use serde::ser::{Serialize, SerializeMap, Serializer};

/// Of one event's causes, a tree shows this many, and counts the rest.
const MOST_CAUSES: usize = 100;
/// Causes that are shared would otherwise be repeated without bound.
const MOST_NODES: usize = 2000;

/// `_type`, `_seq` if asked for, `_time`, the columns, and `_why` if there is one.
pub struct JsonRow<'a, W = ()> {
    pub row: Row<'a>,
    pub has_sequence: bool,
    pub why: Option<W>,
}

impl<'a> JsonRow<'a, serde_json::Value> {
    /// A stored row, with the tree of its causes if that is asked for.
    pub fn stored(row: Row<'a>, has_why: bool) -> Self {
        Self { row, has_sequence: true, why: has_why.then(|| tree(row.causes().collect(), &mut { MOST_NODES })) }
    }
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

impl<W: Serialize> std::fmt::Display for JsonRow<'_, W> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&serde_json::to_string(self).map_err(|_| std::fmt::Error)?)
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
