//! Reading a row into the caller's own type.

use serde::de::value::{Error, MapAccessDeserializer, MapDeserializer, SeqDeserializer};
use serde::de::{Deserializer, IntoDeserializer, Visitor};
use serde::forward_to_deserialize_any;

use super::{Text, Value};

/// Named values, which read as a struct or a map, or by position as a tuple.
pub struct Fields<'a>(pub &'a [Text], pub &'a [Value]);

impl<'a> Fields<'a> {
    fn entries(self) -> MapDeserializer<'a, impl Iterator<Item = (&'a str, Reader<'a>)>, Error> {
        MapDeserializer::new(self.0.iter().map(|name| &**name).zip(self.1.iter().map(Reader)))
    }
}

impl<'a> Deserializer<'a> for Fields<'a> {
    type Error = Error;

    fn deserialize_any<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Error> {
        self.entries().deserialize_any(visitor)
    }

    fn deserialize_tuple<V: Visitor<'a>>(self, _: usize, visitor: V) -> Result<V::Value, Error> {
        SeqDeserializer::new(self.1.iter().map(Reader)).deserialize_any(visitor)
    }

    forward_to_deserialize_any! {
        <V: Visitor<'a>>
        bool i8 i16 i32 i64 u8 u16 u32 u64 f32 f64 char str string bytes byte_buf option unit unit_struct
        newtype_struct seq tuple_struct map struct enum identifier ignored_any
    }
}

struct Reader<'a>(&'a Value);

impl<'a> IntoDeserializer<'a, Error> for Reader<'a> {
    type Deserializer = Self;

    fn into_deserializer(self) -> Self {
        self
    }
}

impl<'a> Deserializer<'a> for Reader<'a> {
    type Error = Error;

    fn deserialize_any<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Error> {
        match self.0 {
            Value::Null => visitor.visit_unit(),
            Value::Bool(truth) => visitor.visit_bool(*truth),
            Value::Int(int) => visitor.visit_i64(*int),
            Value::Float(float) => visitor.visit_f64(*float),
            Value::Timestamp(time) => visitor.visit_string(time.to_string()),
            Value::Text(text) => visitor.visit_borrowed_str(text),
            Value::List(list) => SeqDeserializer::new(list.iter().map(Reader)).deserialize_any(visitor),
            Value::Record(record) => Fields(&record.shape().names, record.values()).deserialize_any(visitor),
        }
    }

    fn deserialize_option<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Error> {
        if self.0.is_null() { visitor.visit_none() } else { visitor.visit_some(self) }
    }

    fn deserialize_newtype_struct<V: Visitor<'a>>(self, _: &'static str, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_newtype_struct(self)
    }

    /// A `u64` too large for an `INT` came in as text.
    fn deserialize_u64<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Error> {
        match self.0.as_str().and_then(|digits| digits.parse().ok()) {
            Some(large) => visitor.visit_u64(large),
            None => self.deserialize_any(visitor),
        }
    }

    fn deserialize_struct<V: Visitor<'a>>(self, name: &str, _: &[&str], visitor: V) -> Result<V::Value, Error> {
        match self.0.as_timestamp().filter(|_| name == "SystemTime").map(|time| time.as_micros()) {
            Some(micros) => {
                visitor.visit_seq(SeqDeserializer::new([micros / 1_000_000, micros % 1_000_000 * 1000].into_iter()))
            }
            None => self.deserialize_any(visitor),
        }
    }

    fn deserialize_enum<V: Visitor<'a>>(self, _: &str, _: &[&str], visitor: V) -> Result<V::Value, Error> {
        match self.0 {
            Value::Text(variant) => visitor.visit_enum((**variant).into_deserializer()),
            Value::Record(record) => {
                visitor.visit_enum(MapAccessDeserializer::new(Fields(&record.shape().names, record.values()).entries()))
            }
            _ => self.deserialize_any(visitor),
        }
    }

    forward_to_deserialize_any! {
        <V: Visitor<'a>>
        bool i8 i16 i32 i64 i128 u8 u16 u32 u128 f32 f64 char str string bytes byte_buf unit unit_struct seq tuple
        tuple_struct map identifier ignored_any
    }
}
