//! One record, on its way to the engine.

use epl::same_name;
use lisep::{Text, Timestamp, Value};
use serde::{Serialize, Serializer};

/// The fields of one record. It serializes as a map, so the engine takes it as it is.
#[derive(Debug, Default, Clone)]
pub struct Event {
    pub(crate) line: u64,
    pub(crate) fields: Vec<(Text, Value)>,
    /// Why it cannot be used, and its text.
    pub(crate) flaw: Option<(String, String)>,
    /// The rest are set by `Events`.
    pub(crate) input: usize,
    pub(crate) event_type: usize,
    pub(crate) time: Option<Timestamp>,
    /// The number of the adapter that made it, or 0.
    pub(crate) adapter: u64,
}

impl Event {
    /// Gives it other fields, or why it has none and its text.
    #[doc(hidden)]
    pub fn refill(&mut self, line: u64, fields: Result<impl Iterator<Item = (Text, Value)>, (String, String)>) {
        self.reset(line);
        match fields {
            Ok(fields) => self.fields.extend(fields),
            Err(flaw) => self.flaw = Some(flaw),
        }
    }

    pub(crate) fn reset(&mut self, line: u64) {
        self.fields.clear();
        (self.line, self.flaw, self.time) = (line, None, None);
    }

    pub(crate) fn spoil(&mut self, reason: impl Into<String>, text: &str) {
        const LONGEST_QUOTED: usize = 1 << 16;
        self.flaw = Some((reason.into(), text.chars().take(LONGEST_QUOTED).collect()));
    }

    /// The line on which it starts, from 1.
    pub fn line(&self) -> u64 {
        self.line
    }

    /// Why it could not be read, and so must not be sent.
    pub fn flaw(&self) -> Option<&str> {
        self.flaw.as_ref().map(|(reason, _)| &**reason)
    }

    /// The start of its text, if it has a flaw.
    #[doc(hidden)]
    pub fn flawed_text(&self) -> Option<&str> {
        self.flaw.as_ref().map(|(_, text)| &**text)
    }

    /// Adds a field, in place of any that has exactly this name.
    pub fn set(&mut self, name: &str, value: Value) {
        self.fields.retain(|(own, _)| **own != *name);
        self.fields.push((name.into(), value));
    }

    /// The field of that name, in any letter case.
    pub fn get(&self, name: &str) -> Option<&Value> {
        self.position(&name.into()).map(|at| &self.fields[at].1)
    }

    /// Letter case is ignored, but the exact name wins.
    pub(crate) fn position(&self, name: &Text) -> Option<usize> {
        let exact = self.fields.iter().position(|(own, _)| own == name);
        exact.or_else(|| self.fields.iter().position(|(own, _)| same_name(own, name)))
    }
}

impl Serialize for Event {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.fields.iter().map(|(name, value)| (&**name, value)))
    }
}

impl From<&lisep::Record> for Event {
    fn from(record: &lisep::Record) -> Self {
        Self { fields: record.iter().map(|(name, value)| (name.into(), value.clone())).collect(), ..Self::default() }
    }
}
