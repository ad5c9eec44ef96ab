//! Results, as listeners and subscriptions see them.

use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize, Serializer};

use super::StatementId;
use crate::error::Error;
use crate::time::Timestamp;
use crate::value::{Fields, NULL, Origin, Record, Shape, Text, Value};

/// What the rows of a statement have in common, and how their values are laid out.
#[derive(Default)]
pub(crate) struct Heading {
    pub statement: StatementId,
    /// The statement's place in the order of creation.
    pub rank: u64,
    pub produces: Option<Text>,
    /// Without these, a row's first value is a record of its columns.
    pub columns: Option<Arc<Shape>>,
    pub width: usize,
    /// As a row's last value.
    pub has_causes: bool,
}

impl Heading {
    /// A row's column names and values.
    #[inline]
    pub fn fields<'a>(&'a self, row: &'a [Value]) -> (&'a Arc<Shape>, &'a [Value]) {
        match (&self.columns, &row[0]) {
            (Some(shape), _) => (shape, &row[..shape.names.len()]),
            (_, Value::Record(record)) => (record.shape(), record.values()),
            _ => unreachable!("Select makes a record of varying columns"),
        }
    }

    /// A row's causality vector.
    pub fn causes_of<'a>(&self, row: &'a [Value]) -> &'a [Value] {
        row.last().filter(|_| self.has_causes).and_then(Value::as_list).unwrap_or_default()
    }
}

/// The rows of one frame. There is at least one.
#[derive(Clone, Copy)]
pub struct Rows<'a> {
    pub(crate) heading: &'a Arc<Heading>,
    pub(crate) time: i64,
    /// Of the first.
    pub(crate) sequence: u64,
    pub(crate) values: &'a [Value],
}

impl<'a> Rows<'a> {
    /// The statement that gave them.
    pub fn statement(&self) -> &'a StatementId {
        &self.heading.statement
    }

    /// How many there are.
    #[inline]
    #[allow(clippy::len_without_is_empty, reason = "an empty frame is not delivered")]
    pub fn len(&self) -> usize {
        self.values.len() / self.heading.width
    }

    /// In order.
    #[inline]
    pub fn iter(&self) -> RowIter<'a> {
        RowIter(*self)
    }
}

impl<'a> IntoIterator for &Rows<'a> {
    type Item = Row<'a>;
    type IntoIter = RowIter<'a>;

    #[inline]
    fn into_iter(self) -> RowIter<'a> {
        self.iter()
    }
}

/// The iterator of [`Rows`].
#[derive(Debug, Clone)]
pub struct RowIter<'a>(Rows<'a>);

impl<'a> Iterator for RowIter<'a> {
    type Item = Row<'a>;

    #[inline]
    fn next(&mut self) -> Option<Row<'a>> {
        let (values, rest) = self.0.values.split_at_checked(self.0.heading.width)?;
        self.0.values = rest;
        self.0.sequence += 1;
        Some(Row { heading: self.0.heading, sequence: self.0.sequence - 1, time: self.0.time, values })
    }
}

/// One result. Read it by name or by position, or [`deserialize`](Self::deserialize) it. It serializes as a map.
#[derive(Clone, Copy)]
pub struct Row<'a> {
    heading: &'a Arc<Heading>,
    sequence: u64,
    time: i64,
    values: &'a [Value],
}

impl<'a> Row<'a> {
    /// The statement that gave it.
    pub fn statement(&self) -> &'a StatementId {
        &self.heading.statement
    }

    /// The type that the statement inserts or defines, else the statement's name.
    pub fn event_type(&self) -> &'a str {
        self.heading.produces.as_deref().unwrap_or(&self.heading.statement)
    }

    /// Its number among the statement's rows, from 1. Numbers go on through a replacement and a restore.
    pub fn sequence(&self) -> u64 {
        self.sequence
    }

    /// The instant of the event or deadline that gave it, if that had one.
    pub fn time(&self) -> Option<Timestamp> {
        Timestamp::from_micros(self.time)
    }

    /// The column of that name, in any letter case. Indexing gives `NULL` in place of `None`.
    pub fn get(&self, column: &str) -> Option<&'a Value> {
        let (shape, values) = self.heading.fields(self.values);
        shape.position(column).map(|index| &values[index])
    }

    /// The columns' values, in order.
    #[inline]
    pub fn values(&self) -> &'a [Value] {
        self.heading.fields(self.values).1
    }

    /// The columns' names and values, in order.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = (&'a str, &'a Value)> + use<'a> {
        let (shape, values) = self.heading.fields(self.values);
        shape.names.iter().map(|name| &**name).zip(values)
    }

    /// Reads the columns into a struct or a map by name, or into a tuple by position.
    ///
    /// # Errors
    /// If they do not fit.
    pub fn deserialize<T: Deserialize<'a>>(&self) -> Result<T, Error> {
        let (shape, values) = self.heading.fields(self.values);
        T::deserialize(Fields(&shape.names, values))
            .map_err(|error| Error::Invalid(format!("a row of `{}` does not fit: {error}", self.heading.statement)))
    }

    /// The events that formed it, if [`Config::track_causes`](crate::Config::track_causes) is on.
    pub fn causes(&self) -> impl Iterator<Item = Cause<'a>> + use<'a> {
        self.heading.causes_of(self.values).iter().filter_map(Value::as_record).filter_map(Cause::of)
    }

    /// The input events behind it, through any depth of statements, each once.
    pub fn input_causes(&self) -> Vec<Cause<'a>> {
        let (mut inputs, mut seen) = (Vec::new(), ahash::AHashSet::new());
        let mut unvisited: Vec<_> = self.causes().collect();
        unvisited.reverse();
        while let Some(cause) = unvisited.pop() {
            match seen.insert(cause.fields.identity()) {
                true if cause.origin.is_input => inputs.push(cause),
                true => unvisited.extend(cause.causes().rev()),
                false => {}
            }
        }
        inputs
    }

    /// A copy that outlives the listener's call.
    pub fn to_owned_row(&self) -> OwnedRow {
        let Self { heading, sequence, time, values, .. } = *self;
        OwnedRow { heading: Arc::clone(heading), sequence, time, values: values.into() }
    }
}

impl std::ops::Index<&str> for Row<'_> {
    type Output = Value;

    fn index(&self, column: &str) -> &Value {
        self.get(column).unwrap_or(&NULL)
    }
}

impl Serialize for Row<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.iter())
    }
}

/// A result that can be kept, or sent to another thread. It is indexed, printed and serialized as a [`Row`] is.
#[derive(Clone)]
pub struct OwnedRow {
    pub(crate) heading: Arc<Heading>,
    pub(crate) sequence: u64,
    pub(crate) time: i64,
    pub(crate) values: Box<[Value]>,
}

impl OwnedRow {
    /// For all that a [`Row`] tells.
    pub fn as_row(&self) -> Row<'_> {
        Row { heading: &self.heading, sequence: self.sequence, time: self.time, values: &self.values }
    }

    /// As [`Row::sequence`].
    pub fn sequence(&self) -> u64 {
        self.sequence
    }

    /// As [`Row::deserialize`].
    pub fn deserialize<'a, T: Deserialize<'a>>(&'a self) -> Result<T, Error> {
        self.as_row().deserialize()
    }
}

impl std::ops::Index<&str> for OwnedRow {
    type Output = Value;

    fn index(&self, column: &str) -> &Value {
        self.as_row().get(column).unwrap_or(&NULL)
    }
}

impl Serialize for OwnedRow {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.as_row().serialize(serializer)
    }
}

impl fmt::Display for OwnedRow {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.as_row().fmt(f)
    }
}

/// An event in a causality vector.
#[derive(Clone, Copy)]
pub struct Cause<'a> {
    fields: &'a Record,
    origin: &'a Origin,
}

impl<'a> Cause<'a> {
    fn of(trace: &'a Record) -> Option<Self> {
        trace.origin().map(|origin| Self { fields: trace, origin })
    }

    /// Its type.
    pub fn event_type(&self) -> &'a str {
        &self.origin.event_type
    }

    /// Its time, if it had one.
    pub fn time(&self) -> Option<Timestamp> {
        Timestamp::from_micros(self.origin.time)
    }

    /// Its fields.
    pub fn fields(&self) -> &'a Record {
        self.fields
    }

    /// The `_id` that it came with, or `NULL`.
    pub fn id(&self) -> &'a Value {
        &self.origin.id
    }

    /// The tag that it was [sent with](crate::EventSender::send_tagged), or 0.
    pub fn tag(&self) -> u64 {
        self.origin.tag
    }

    /// The events that formed it in turn. An input event has none.
    pub fn causes(&self) -> impl DoubleEndedIterator<Item = Cause<'a>> + use<'a> {
        self.origin.causes.iter().filter_map(Self::of)
    }
}

impl fmt::Debug for Rows<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self).finish()
    }
}

impl fmt::Debug for Row<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_map().entries(self.iter().map(|(name, value)| (name, value.to_string()))).finish()
    }
}

/// `name=value`, for each column.
impl fmt::Display for Row<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.iter()
            .enumerate()
            .try_for_each(|(index, (name, value))| write!(f, "{}{name}={value}", if index == 0 { "" } else { " " }))
    }
}

impl fmt::Debug for OwnedRow {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(&self.as_row(), f)
    }
}

impl fmt::Debug for Cause<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {:?}", self.event_type(), self.fields)
    }
}
