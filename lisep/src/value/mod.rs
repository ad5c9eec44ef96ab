//! The values that fields and expressions have.

mod compare;
mod convert;
mod de;
mod digest;
mod hash;
mod json;
mod path;
mod pooled;
mod record;
mod ser;
mod size;
mod text;
mod time_reader;

use std::fmt;
use std::sync::Arc;

pub use compare::{compare_in_order, same_values};
pub use de::Fields;
pub use hash::hash_values;
pub use json::parse_json;
pub use path::after_name;
pub(crate) use record::{Origin, Shape};
pub use record::{Record, bytes_of_events};
pub use ser::{MAX_DEPTH, Unfit, refuse, to_value};
pub use size::{allocation, list_of};
pub use text::Text;
pub use time_reader::{TimeReader, TimeUnit};

use crate::time::Timestamp;

pub(crate) use epl::ast::Type;
pub(crate) use epl::same_name;

/// A field's or a column's value. Cloning one is cheap.
///
/// `==` compares strictly, so `Int(1)` and `Float(1.0)` differ, unlike in a statement.
#[derive(Debug, Default, PartialEq)]
#[non_exhaustive]
pub enum Value {
    // First, since the compiler then tells the variants apart with one comparison.
    /// Unicode text.
    Text(Text),
    /// Values in order.
    List(List),
    /// Named values.
    Record(Record),
    /// Missing or unknown.
    #[default]
    Null,
    /// True or false.
    Bool(bool),
    /// A whole number.
    Int(i64),
    /// A finite number.
    Float(f64),
    /// An instant.
    Timestamp(Timestamp),
}

const _: () = assert!(size_of::<Value>() == 16, "rows are flat arrays of values: their size is the engine's speed");

pub(crate) static NULL: Value = Value::Null;

/// The derived clone moves a value in five unaligned pieces, which the next read of it must wait for. This one is a
/// single move; docs/performance.md has the gain.
impl Clone for Value {
    #[inline(always)]
    #[allow(unsafe_code)]
    fn clone(&self) -> Self {
        if self.is_counted() {
            match self {
                Self::Text(text) if text.is_pooled() => std::mem::forget(text.clone()),
                _ => self.add_reference(),
            }
        }
        // SAFETY: a value is plain bytes, or one reference-counted pointer whose clone has the same bytes. In the
        // second case the count has just been raised, and the copy owns that reference.
        unsafe { std::ptr::read(self) }
    }
}

/// As `Vec::push`, but room is made first. The value then goes straight to its place, where `push` would write it to
/// the stack in pieces and stall on reading it back whole.
#[inline(always)]
pub(crate) fn push_with(values: &mut Vec<Value>, make: impl FnOnce() -> Value) {
    values.extend(std::iter::once_with(make));
}

#[inline(always)]
pub(crate) fn push_clone(values: &mut Vec<Value>, value: &Value) {
    values.extend(std::iter::once(value).cloned());
}

/// As `Vec::clear`, which is several times slower on numbers and short text.
#[inline(always)]
pub(crate) fn clear_values(values: &mut Vec<Value>) {
    if values.iter().any(Value::is_counted) {
        return values.clear();
    }
    while let Some(plain) = values.pop() {
        std::mem::forget(plain);
    }
}

impl Value {
    /// Rules that wrap their own output could otherwise nest a value without end.
    pub(crate) const DEEPEST_DERIVED: usize = 512;

    /// Whether it holds a reference-counted pointer. Otherwise it is plain bytes.
    #[inline(always)]
    pub(crate) fn is_counted(&self) -> bool {
        matches!(self, Self::Text(text) if text.is_shared())
            | matches!(self, Self::List(_))
            | matches!(self, Self::Record(_))
    }

    #[inline(never)]
    fn add_reference(&self) {
        match self {
            Self::Text(text) => std::mem::forget(text.clone()),
            Self::List(list) => std::mem::forget(list.clone()),
            Self::Record(record) => std::mem::forget(record.clone()),
            // A new variant that is not plain bytes must be named in `is_counted` too.
            Self::Null | Self::Bool(_) | Self::Int(_) | Self::Float(_) | Self::Timestamp(_) => {}
        }
    }

    /// As `drop`, without a call for plain bytes.
    #[inline(always)]
    pub(crate) fn discard(self) {
        if self.is_counted() { drop(self) } else { std::mem::forget(self) }
    }

    /// As an assignment, without a call to drop plain bytes.
    #[inline(always)]
    pub(crate) fn set(&mut self, value: Self) {
        if self.is_counted() { *self = value } else { std::mem::forget(std::mem::replace(self, value)) }
    }

    /// Becomes a clone of `other`.
    #[inline(always)]
    pub(crate) fn assign(&mut self, other: &Self) {
        if self.is_counted() {
            *self = Self::Null;
        }
        std::mem::forget(std::mem::replace(self, other.clone()));
    }

    /// Fetches its text from memory ahead of its use.
    #[inline(always)]
    pub(crate) fn prefetch(&self) {
        if let Self::Text(text) = self {
            text.prefetch();
        }
    }

    /// Whether this is `NULL`.
    #[inline]
    pub fn is_null(&self) -> bool {
        matches!(self, Self::Null)
    }

    /// The truth value, if this is one.
    #[inline]
    pub fn as_bool(&self) -> Option<bool> {
        if let Self::Bool(truth) = self { Some(*truth) } else { None }
    }

    /// The number, if it is whole and fits.
    #[inline]
    pub fn as_i64(&self) -> Option<i64> {
        match *self {
            Self::Int(int) => Some(int),
            Self::Float(float) => compare::exact_int(float),
            _ => None,
        }
    }

    /// The number, whole or not.
    #[inline]
    pub fn as_f64(&self) -> Option<f64> {
        match *self {
            Self::Int(int) => Some(int as f64),
            Self::Float(float) => Some(float),
            _ => None,
        }
    }

    /// The text, if this is text.
    pub fn as_str(&self) -> Option<&str> {
        if let Self::Text(text) = self { Some(text) } else { None }
    }

    /// The instant, if this is one.
    pub fn as_timestamp(&self) -> Option<Timestamp> {
        if let Self::Timestamp(time) = self { Some(*time) } else { None }
    }

    /// The elements, if this is a list.
    pub fn as_list(&self) -> Option<&[Value]> {
        if let Self::List(list) = self { Some(list) } else { None }
    }

    /// The record, if this is one.
    pub fn as_record(&self) -> Option<&Record> {
        if let Self::Record(record) = self { Some(record) } else { None }
    }

    pub(crate) fn value_type(&self) -> Option<Type> {
        Some(match self {
            Self::Null => return None,
            Self::Bool(_) => Type::Bool,
            Self::Int(_) => Type::Int,
            Self::Float(_) => Type::Float,
            Self::Timestamp(_) => Type::Timestamp,
            Self::Text(_) => Type::Text,
            Self::List(_) => Type::List,
            Self::Record(_) => Type::Record,
        })
    }

    /// The instant so many microseconds after the epoch, or `NULL` outside the calendar.
    pub(crate) fn instant(micros: i64) -> Self {
        Timestamp::from_micros(micros).map_or(Self::Null, Self::Timestamp)
    }

    /// How many lists and records deep this value is.
    pub(crate) fn depth(&self) -> usize {
        match self {
            Self::List(list) => 1 + list.iter().map(Self::depth).max().unwrap_or(0),
            Self::Record(record) => 1 + record.values().iter().map(Self::depth).max().unwrap_or(0),
            _ => 0,
        }
    }
}

/// An immutable list of values.
#[derive(Debug, Clone, PartialEq)]
pub struct List(Arc<Vec<Value>>);

impl std::ops::Deref for List {
    type Target = [Value];

    fn deref(&self) -> &[Value] {
        &self.0
    }
}

impl FromIterator<Value> for Value {
    fn from_iter<I: IntoIterator<Item = Value>>(elements: I) -> Self {
        Self::List(List(Arc::new(elements.into_iter().collect())))
    }
}

/// NaN and the infinities become `NULL`.
impl From<f64> for Value {
    #[inline]
    fn from(float: f64) -> Self {
        if float.is_finite() { Self::Float(float) } else { Self::Null }
    }
}

macro_rules! value_from {
    ($($from:ty => $variant:ident),*) => {$(
        impl From<$from> for Value {
            #[inline]
            fn from(value: $from) -> Self {
                Self::$variant(value.into())
            }
        }
    )*};
}
value_from!(bool => Bool, i32 => Int, i64 => Int, &str => Text, String => Text, Timestamp => Timestamp, Record => Record);

impl<T: Into<Value>> From<Option<T>> for Value {
    #[inline]
    fn from(value: Option<T>) -> Self {
        value.map_or(Self::Null, Into::into)
    }
}

/// Text prints bare, and is quoted inside a list or a record.
impl fmt::Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let nested = |value: &Value| value.as_str().map_or_else(|| value.to_string(), |text| format!("{text:?}"));
        match self {
            Self::Null => f.pad("NULL"),
            Self::Bool(truth) => truth.fmt(f),
            Self::Int(int) => int.fmt(f),
            Self::Float(float) => fmt::Debug::fmt(float, f),
            Self::Timestamp(time) => time.fmt(f),
            Self::Text(text) => f.pad(text),
            Self::List(list) => write!(f, "[{}]", list.iter().map(nested).collect::<Vec<_>>().join(", ")),
            Self::Record(record) => {
                let fields: Vec<_> = record.iter().map(|(name, value)| format!("{name}: {}", nested(value))).collect();
                write!(f, "{{{}}}", fields.join(", "))
            }
        }
    }
}

#[inline]
pub fn heap_bytes<'a>(values: impl IntoIterator<Item = &'a Value>) -> usize {
    values.into_iter().filter(|value| value.is_counted()).map(Value::heap_bytes).sum()
}

impl Value {
    #[inline]
    pub(crate) fn heap_bytes(&self) -> usize {
        match self {
            Self::Text(text) => text.heap_bytes(),
            Self::List(_) | Self::Record(_) => self.nested_bytes(),
            _ => 0,
        }
    }

    fn nested_bytes(&self) -> usize {
        match self {
            Self::List(list) => allocation(40) + allocation(size_of_val(&list[..])) + heap_bytes(list.iter()),
            Self::Record(record) => record.heap_bytes(),
            _ => 0,
        }
    }
}
