//! How values, records and traces are stored.

use std::sync::Arc;

use super::{Decoded, Decoder, Encoder, Malformed, Stored, stored};
use crate::value::{Origin, Record, Shape, Text, TimeUnit, Value};

/// Beyond the deepest value inside the longest chain of causes.
const DEEPEST: usize = 1024;
const SHAPES_SEARCHED: usize = 32;

const TIME_UNITS: [TimeUnit; 4] =
    [TimeUnit::Seconds, TimeUnit::Milliseconds, TimeUnit::Microseconds, TimeUnit::Nanoseconds];

mod tag {
    pub const NULL: u64 = 0;
    pub const FALSE: u64 = 1;
    pub const TRUE: u64 = 2;
    pub const INT: u64 = 3;
    pub const FLOAT: u64 = 4;
    pub const TIMESTAMP: u64 = 5;
    pub const TEXT: u64 = 6;
    pub const LIST: u64 = 7;
    pub const RECORD: u64 = 8;
    pub const TRACE: u64 = 9;
    pub const EARLIER_TRACE: u64 = 10;
    pub const NAMED_TRACE: u64 = 11;
}

stored!(Origin { event_type, time, tag, is_input, id, causes, named_causes, ancestors });

impl Encoder {
    /// A record, from its parts.
    #[inline]
    pub fn record(&mut self, shape: &Arc<Shape>, values: &[Value]) -> &mut Self {
        self.number(tag::RECORD).fields(shape, values)
    }

    #[inline]
    fn fields(&mut self, shape: &Arc<Shape>, values: &[Value]) -> &mut Self {
        let recent = || self.shapes.iter().enumerate().rev().take(SHAPES_SEARCHED);
        let known = recent().find(|(_, known)| Arc::ptr_eq(known, shape) || *known == shape);
        match known.map(|(number, _)| number) {
            Some(number) => _ = self.put(&(number + 1)),
            None => self.number(0).put(&shape.names).shapes.push(Arc::clone(shape)),
        }
        values.iter().for_each(|value| value.put(self));
        self
    }

    fn trace(&mut self, record: &Record, origin: &Origin) {
        if let Some(&number) = self.trace_numbers.get(&record.identity()) {
            self.number(tag::EARLIER_TRACE).put(&number);
            return;
        }
        match self.names_traces {
            true => {
                let identity = record.identity() | u64::from(self.mark) << 56;
                self.number(tag::NAMED_TRACE).put(&identity)
            }
            false => self.number(tag::TRACE),
        };
        self.fields(record.shape(), record.values()).put(origin);
        self.trace_numbers.insert(record.identity(), self.trace_numbers.len());
    }
}

impl Decoder<'_> {
    fn fields(&mut self) -> Decoded<(Arc<Shape>, Vec<Value>)> {
        let number = match self.get::<usize>()? {
            0 => {
                let shape = Shape { names: self.get::<Vec<Text>>()? };
                let known = self.recent_shapes.iter().find(|known| ***known == shape).cloned();
                self.shapes.push(known.unwrap_or_else(|| {
                    self.recent_shapes.truncate(SHAPES_SEARCHED);
                    self.recent_shapes.push_front(Arc::new(shape));
                    Arc::clone(&self.recent_shapes[0])
                }));
                self.shapes.len()
            }
            earlier => earlier,
        };
        let shape = Arc::clone(self.shapes.get(number - 1).ok_or(Malformed)?);
        let values = shape.names.iter().map(|_| self.get()).collect::<Decoded<_>>()?;
        Ok((shape, values))
    }

    fn nested(&mut self, tag: u64) -> Decoded<Value> {
        if self.depth >= DEEPEST {
            return Err(Malformed);
        }
        self.depth += 1;
        let value = match tag {
            tag::LIST => self.list(Value::get)?,
            tag::RECORD => self.fields().map(|(shape, values)| Record::new(shape, values))?.into(),
            tag::TRACE => {
                let (shape, values) = self.fields()?;
                let trace = Record::traced(shape, values, self.get()?);
                self.traces.push(trace.clone());
                trace.into()
            }
            tag::NAMED_TRACE => {
                let (identity, (shape, values), origin) = (self.get()?, self.fields()?, self.get()?);
                let trace = || Record::traced_as(identity, shape, values.into(), origin);
                let trace = self.named_traces.entry(identity).or_insert_with(trace).clone();
                self.traces.push(trace.clone());
                trace.into()
            }
            tag::EARLIER_TRACE => {
                self.get().and_then(|number: usize| self.traces.get(number).cloned().ok_or(Malformed))?.into()
            }
            _ => return Err(Malformed),
        };
        self.depth -= 1;
        Ok(value)
    }
}

impl Stored for Record {
    fn put(&self, out: &mut Encoder) {
        match self.origin() {
            Some(origin) => out.trace(self, origin),
            None => _ = out.record(self.shape(), self.values()),
        }
    }

    fn get(input: &mut Decoder) -> Decoded<Self> {
        if let Value::Record(record) = input.get()? { Ok(record) } else { Err(Malformed) }
    }
}

impl Stored for Value {
    #[inline]
    fn put(&self, out: &mut Encoder) {
        match self {
            Self::Null => out.number(tag::NULL),
            Self::Bool(truth) => out.number(if *truth { tag::TRUE } else { tag::FALSE }),
            Self::Int(int) => out.number(tag::INT).put(int),
            Self::Float(float) => out.number(tag::FLOAT).put(float),
            Self::Timestamp(time) => out.number(tag::TIMESTAMP).put(&time.as_micros()),
            Self::Text(text) => out.number(tag::TEXT).put(text),
            Self::List(list) => out.number(tag::LIST).all(list.iter()),
            Self::Record(record) => out.put(record),
        };
    }

    fn get(input: &mut Decoder) -> Decoded<Self> {
        Ok(match input.number()? {
            tag::NULL => Self::Null,
            tag::FALSE => Self::Bool(false),
            tag::TRUE => Self::Bool(true),
            tag::INT => Self::Int(input.get()?),
            tag::FLOAT => input.get::<f64>()?.into(),
            tag::TIMESTAMP => Self::instant(input.get()?),
            tag::TEXT => Self::Text(input.get()?),
            tag => input.nested(tag)?,
        })
    }
}

impl Stored for TimeUnit {
    fn put(&self, out: &mut Encoder) {
        out.put(&TIME_UNITS.iter().position(|unit| unit == self).expect("all units are listed"));
    }

    fn get(input: &mut Decoder) -> Decoded<Self> {
        TIME_UNITS.get(input.get::<usize>()?).copied().ok_or(Malformed)
    }
}
