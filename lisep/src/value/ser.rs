//! Any `Serialize` to a [`Value`], and a `Value` to any serializer.

use std::fmt;

use serde::ser::{self, Serialize, Serializer};

use super::{Record, Text, Value};
use crate::time::Timestamp;

/// How many lists and records deep an event may be.
pub const MAX_DEPTH: u8 = 128;

/// Why something cannot be an event. Boxed, to keep the hot path's results small.
#[derive(Debug)]
pub struct Unfit(pub Box<Text>);

impl fmt::Display for Unfit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl std::error::Error for Unfit {}

impl ser::Error for Unfit {
    fn custom<T: fmt::Display>(message: T) -> Self {
        Self(Box::new(message.to_string().into()))
    }
}

#[cold]
pub fn refuse<T>(reason: &str) -> Result<T, Unfit> {
    Err(Unfit(Box::new(reason.into())))
}

#[inline]
pub fn to_value<T: Serialize + ?Sized>(value: &T) -> Result<Value, Unfit> {
    value.serialize(ValueWriter { depth: 0, readable: true })
}

#[derive(Clone, Copy)]
struct ValueWriter {
    depth: u8,
    readable: bool,
}

impl ValueWriter {
    fn open(self, variant: Option<&'static str>) -> Result<Compound, Unfit> {
        if self.depth >= MAX_DEPTH {
            return refuse(&format!("it is nested deeper than the limit of {MAX_DEPTH} levels"));
        }
        let inner = Self { depth: self.depth + 1, ..self };
        Ok(Compound { inner, variant, is_system_time: false, names: Vec::new(), values: Vec::new() })
    }
}

macro_rules! plain {
    ($($method:ident($from:ty) as $through:ty;)*) => {$(
        #[inline]
        fn $method(self, value: $from) -> Result<Value, Unfit> {
            Ok(<$through>::from(value).into())
        }
    )*};
}

/// An integer beyond 64 bits is likelier an id than a quantity, and text keeps all its digits.
macro_rules! wide {
    ($($method:ident($from:ty);)*) => {$(
        #[inline]
        fn $method(self, value: $from) -> Result<Value, Unfit> {
            Ok(i64::try_from(value).map_or_else(|_| value.to_string().into(), Value::Int))
        }
    )*};
}

impl Serializer for ValueWriter {
    type Ok = Value;
    type Error = Unfit;
    type SerializeSeq = Compound;
    type SerializeTuple = Compound;
    type SerializeTupleStruct = Compound;
    type SerializeTupleVariant = Compound;
    type SerializeMap = Compound;
    type SerializeStruct = Compound;
    type SerializeStructVariant = Compound;

    plain! {
        serialize_bool(bool) as bool; serialize_f64(f64) as f64; serialize_str(&str) as &str;
        serialize_i8(i8) as i64; serialize_i16(i16) as i64; serialize_i32(i32) as i64; serialize_i64(i64) as i64;
        serialize_u8(u8) as i64; serialize_u16(u16) as i64; serialize_u32(u32) as i64; serialize_char(char) as String;
    }
    wide! { serialize_u64(u64); serialize_i128(i128); serialize_u128(u128); }

    /// By way of its shortest decimal, so that `0.1f32` equals a statement's `0.1`.
    fn serialize_f32(self, value: f32) -> Result<Value, Unfit> {
        Ok(value.to_string().parse::<f64>().ok().into())
    }

    fn serialize_bytes(self, bytes: &[u8]) -> Result<Value, Unfit> {
        Ok(bytes.iter().map(|byte| Value::Int(i64::from(*byte))).collect())
    }

    #[inline]
    fn serialize_none(self) -> Result<Value, Unfit> {
        Ok(Value::Null)
    }

    #[inline]
    fn serialize_some<T: Serialize + ?Sized>(self, value: &T) -> Result<Value, Unfit> {
        value.serialize(self)
    }

    #[inline]
    fn serialize_unit(self) -> Result<Value, Unfit> {
        Ok(Value::Null)
    }

    fn serialize_unit_struct(self, _: &'static str) -> Result<Value, Unfit> {
        Ok(Value::Null)
    }

    #[inline]
    fn serialize_unit_variant(self, _: &'static str, _: u32, variant: &'static str) -> Result<Value, Unfit> {
        Ok(variant.into())
    }

    #[inline]
    fn serialize_newtype_struct<T: Serialize + ?Sized>(self, name: &'static str, value: &T) -> Result<Value, Unfit> {
        if name != Timestamp::SERDE_NAME {
            return value.serialize(self);
        }
        Ok(value.serialize(Self { readable: false, ..self })?.as_i64().map_or(Value::Null, Value::instant))
    }

    fn serialize_newtype_variant<T: Serialize + ?Sized>(
        self,
        _: &'static str,
        _: u32,
        variant: &'static str,
        value: &T,
    ) -> Result<Value, Unfit> {
        let compound = self.open(Some(variant))?;
        value.serialize(compound.inner).map(|value| wrap(compound.variant, value))
    }

    fn serialize_seq(self, _: Option<usize>) -> Result<Compound, Unfit> {
        self.open(None)
    }

    fn serialize_tuple(self, _: usize) -> Result<Compound, Unfit> {
        self.open(None)
    }

    fn serialize_tuple_struct(self, _: &'static str, _: usize) -> Result<Compound, Unfit> {
        self.open(None)
    }

    fn serialize_tuple_variant(self, _: &'static str, _: u32, name: &'static str, _: usize) -> Result<Compound, Unfit> {
        self.open(Some(name))
    }

    fn serialize_map(self, _: Option<usize>) -> Result<Compound, Unfit> {
        self.open(None)
    }

    fn serialize_struct(self, name: &'static str, _: usize) -> Result<Compound, Unfit> {
        Ok(Compound { is_system_time: name == "SystemTime", ..self.open(None)? })
    }

    fn serialize_struct_variant(self, _: &str, _: u32, name: &'static str, _: usize) -> Result<Compound, Unfit> {
        self.open(Some(name))
    }

    fn is_human_readable(&self) -> bool {
        self.readable
    }
}

/// A list or a record being filled.
struct Compound {
    inner: ValueWriter,
    variant: Option<&'static str>,
    is_system_time: bool,
    names: Vec<Text>,
    values: Vec<Value>,
}

fn wrap(variant: Option<&'static str>, value: Value) -> Value {
    match variant {
        Some(name) => Record::from_iter([(name, value)]).into(),
        None => value,
    }
}

impl Compound {
    fn push<T: Serialize + ?Sized>(&mut self, value: &T) -> Result<(), Unfit> {
        self.values.push(value.serialize(self.inner)?);
        Ok(())
    }

    fn into_record(self) -> Result<Value, Unfit> {
        if let (true, [Value::Int(seconds), Value::Int(nanos)]) = (self.is_system_time, &self.values[..]) {
            return Ok(Value::instant(seconds.saturating_mul(1_000_000).saturating_add(nanos / 1000)));
        }
        Ok(wrap(self.variant, Record::from_iter(self.names.into_iter().zip(self.values)).into()))
    }
}

macro_rules! compound {
    (lists: $($list:ident::$element:ident),*; records: $($record:ident),*) => {
        $(impl ser::$list for Compound {
            type Ok = Value;
            type Error = Unfit;

            fn $element<T: Serialize + ?Sized>(&mut self, value: &T) -> Result<(), Unfit> {
                self.push(value)
            }

            fn end(self) -> Result<Value, Unfit> {
                Ok(wrap(self.variant, self.values.into_iter().collect()))
            }
        })*
        $(impl ser::$record for Compound {
            type Ok = Value;
            type Error = Unfit;

            fn serialize_field<T: Serialize + ?Sized>(&mut self, name: &'static str, value: &T) -> Result<(), Unfit> {
                self.names.push(name.into());
                self.push(value)
            }

            fn end(self) -> Result<Value, Unfit> {
                self.into_record()
            }
        })*
    };
}
compound! {
    lists: SerializeSeq::serialize_element, SerializeTuple::serialize_element,
        SerializeTupleStruct::serialize_field, SerializeTupleVariant::serialize_field;
    records: SerializeStruct, SerializeStructVariant
}

impl ser::SerializeMap for Compound {
    type Ok = Value;
    type Error = Unfit;

    fn serialize_key<T: Serialize + ?Sized>(&mut self, key: &T) -> Result<(), Unfit> {
        self.names.push(match key.serialize(self.inner)? {
            Value::Text(name) => name,
            other => other.to_string().into(),
        });
        Ok(())
    }

    fn serialize_value<T: Serialize + ?Sized>(&mut self, value: &T) -> Result<(), Unfit> {
        self.push(value)
    }

    fn end(self) -> Result<Value, Unfit> {
        self.into_record()
    }
}

impl Serialize for Value {
    #[inline]
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Null => serializer.serialize_none(),
            Self::Bool(truth) => serializer.serialize_bool(*truth),
            Self::Int(int) => serializer.serialize_i64(*int),
            Self::Float(float) => serializer.serialize_f64(*float),
            Self::Timestamp(time) => time.serialize(serializer),
            Self::Text(text) => serializer.serialize_str(text),
            Self::List(list) => serializer.collect_seq(list.iter()),
            Self::Record(record) => record.serialize(serializer),
        }
    }
}

impl Serialize for Record {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.iter())
    }
}
