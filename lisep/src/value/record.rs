use std::fmt;
use std::sync::Arc;

use super::{Text, Value, same_name};

/// The names of a record's fields, shared by all records that have them.
#[derive(Debug, Default, PartialEq)]
pub(crate) struct Shape {
    pub names: Vec<Text>,
}

impl Shape {
    pub fn of<T: Into<Text>>(names: impl IntoIterator<Item = T>) -> Arc<Self> {
        Arc::new(Self { names: names.into_iter().map(Into::into).collect() })
    }

    /// Letter case is ignored, but the exact name wins.
    pub fn position(&self, name: &str) -> Option<usize> {
        let exact = self.names.iter().position(|own| own.bytes() == name.as_bytes());
        exact.or_else(|| self.names.iter().position(|own| same_name(own, name)))
    }
}

/// Immutable named values, in order.
#[derive(Clone)]
pub struct Record(Arc<Contents>);

struct Contents {
    shape: Arc<Shape>,
    values: Box<[Value]>,
    origin: Option<Box<Origin>>,
}

/// What makes a record the trace of an event: the event's identity and its causality vector.
pub(crate) struct Origin {
    pub event_type: Text,
    pub time: i64,
    pub tag: u64,
    pub is_input: bool,
    /// The input's `_id`, or `NULL`.
    pub id: Value,
    /// The traces of the events that formed this one.
    pub causes: Vec<Record>,
    /// The input's `_causes`.
    pub named_causes: Vec<Value>,
    /// The ids behind `named_causes`, each with the time of the event that named it. Holding ids and not traces
    /// keeps an endless chain of causes from holding memory.
    pub ancestors: Vec<(Value, i64)>,
}

impl Record {
    pub(crate) fn new(shape: Arc<Shape>, values: impl Into<Box<[Value]>>) -> Self {
        Self(Arc::new(Contents { shape, values: values.into(), origin: None }))
    }

    pub(crate) fn traced(shape: Arc<Shape>, values: impl Into<Box<[Value]>>, origin: Origin) -> Self {
        Self(Arc::new(Contents { shape, values: values.into(), origin: Some(Box::new(origin)) }))
    }

    /// The field of that name, in any letter case.
    pub fn get(&self, name: &str) -> Option<&Value> {
        self.0.shape.position(name).map(|index| &self.0.values[index])
    }

    /// Names and values, in order.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = (&str, &Value)> {
        self.0.shape.names.iter().map(|name| &**name).zip(&self.0.values)
    }

    pub(crate) fn shape(&self) -> &Arc<Shape> {
        &self.0.shape
    }

    pub(crate) fn values(&self) -> &[Value] {
        &self.0.values
    }

    pub(crate) fn origin(&self) -> Option<&Origin> {
        self.0.origin.as_deref()
    }

    /// Equal only for clones of one record.
    pub(crate) fn identity(&self) -> usize {
        Arc::as_ptr(&self.0).addr()
    }
}

impl<N: Into<Text>, V: Into<Value>> FromIterator<(N, V)> for Record {
    fn from_iter<I: IntoIterator<Item = (N, V)>>(fields: I) -> Self {
        let (names, values): (_, Vec<_>) = fields.into_iter().map(|(name, value)| (name.into(), value.into())).unzip();
        Self::new(Arc::new(Shape { names }), values)
    }
}

impl PartialEq for Record {
    fn eq(&self, other: &Self) -> bool {
        self.shape() == other.shape() && self.values() == other.values()
    }
}

impl fmt::Debug for Record {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_map().entries(self.iter()).finish()
    }
}
