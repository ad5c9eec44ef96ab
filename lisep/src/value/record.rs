use std::fmt;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, LazyLock};

use super::digest::SECRET;
use super::{Text, Value, allocation, heap_bytes, same_name};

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
    trace: Option<Box<Trace>>,
}

struct Trace {
    origin: Origin,
    /// The highest byte is 0, or the mark of the refill that has made it.
    identity: u64,
    /// With its causes'. It is kept, since they can lead to one event by very many ways.
    bytes: u32,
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
        Self(Arc::new(Contents { shape, values: values.into(), trace: None }))
    }

    pub(crate) fn traced(shape: Arc<Shape>, values: impl Into<Box<[Value]>>, origin: Origin) -> Self {
        // It starts at random, so that it never meets those that another process has stored.
        static NEXT: LazyLock<AtomicU64> = LazyLock::new(|| SECRET.hash_one("traces").into());
        Self::traced_as(NEXT.fetch_add(1, Ordering::Relaxed) & (u64::MAX >> 8), shape, values.into(), origin)
    }

    pub(crate) fn traced_as(identity: u64, shape: Arc<Shape>, values: Box<[Value]>, origin: Origin) -> Self {
        let Origin { id, causes, named_causes, ancestors, .. } = &origin;
        let lists = [size_of_val(&causes[..]), size_of_val(&named_causes[..]), size_of_val(&ancestors[..])];
        let own = bytes_of(&values) + allocation(size_of::<Trace>()) + lists.map(allocation).iter().sum::<usize>();
        let behind = id.heap_bytes() + heap_bytes(named_causes) + causes.iter().map(Self::heap_bytes).sum::<usize>();
        let trace = Trace { bytes: (own + behind).try_into().unwrap_or(u32::MAX), origin, identity };
        Self(Arc::new(Contents { shape, values, trace: Some(Box::new(trace)) }))
    }

    pub(crate) fn heap_bytes(&self) -> usize {
        self.0.trace.as_ref().map_or_else(|| bytes_of(self.values()), |trace| trace.bytes as usize)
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
        self.0.trace.as_ref().map(|trace| &trace.origin)
    }

    /// Of two traces. A refill has made its own of the events that others hold too, which only their contents tell.
    pub(crate) fn is_same_event(&self, other: &Self) -> bool {
        let is_alike = |(own, others): (&Origin, &Origin)| {
            (own.time, &own.event_type) == (others.time, &others.event_type) && self.values() == other.values()
        };
        let difference = self.identity() ^ other.identity();
        difference == 0 || (difference >> 56 != 0 && self.origin().zip(other.origin()).is_some_and(is_alike))
    }

    /// Equal only for the traces of one event, across restores too.
    pub(crate) fn identity(&self) -> u64 {
        self.0.trace.as_ref().map_or(Arc::as_ptr(&self.0).addr() as u64, |trace| trace.identity)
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

/// Events of one type share their names, but a record inside another has its own.
fn bytes_of(values: &[Value]) -> usize {
    let names = values.iter().filter_map(Value::as_record).filter(|inner| inner.origin().is_none());
    let names = names.map(|inner| allocation(40) + allocation(size_of_val(inner.values()))).sum::<usize>();
    allocation(16 + size_of::<Contents>()) + allocation(size_of_val(values)) + heap_bytes(values) + names
}

/// For values of the same events. An event's record and its trace have the same text as its fields.
pub fn bytes_of_events<'a>(values: impl IntoIterator<Item = &'a Value> + Clone) -> usize {
    let records = || values.clone().into_iter().filter_map(Value::as_record);
    if !records().any(|own| own.origin().is_some()) {
        return heap_bytes(values);
    }
    let bytes = |own: &Record| own.heap_bytes() - if own.origin().is_some() { 0 } else { heap_bytes(own.values()) };
    records().map(bytes).sum()
}
