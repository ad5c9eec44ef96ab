//! Writing a number or text straight into its slot. By way of a returned `Value` it would be put together on the stack,
//! and reading it back from there stalls the processor.

use std::fmt;

use serde::ser::{self, Impossible, Serialize, Serializer};

use crate::time::Timestamp;
use crate::value::Value;

/// The slot must hold `NULL`.
pub struct ScalarWriter<'a>(pub &'a mut Value);

/// The value must take the general way. The slot is as it was.
#[derive(Debug)]
pub struct NotPlain;

impl fmt::Display for NotPlain {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("not a plain value")
    }
}

impl std::error::Error for NotPlain {}

impl ser::Error for NotPlain {
    fn custom<T: fmt::Display>(_: T) -> Self {
        Self
    }
}

impl ScalarWriter<'_> {
    #[inline(always)]
    fn put(self, value: Value) -> Result<(), NotPlain> {
        std::mem::forget(std::mem::replace(self.0, value));
        Ok(())
    }
}

macro_rules! integers {
    ($($method:ident($from:ty);)*) => {$(
        #[inline(always)]
        fn $method(self, value: $from) -> Result<(), NotPlain> {
            self.put(Value::Int(value.try_into().map_err(|_| NotPlain)?))
        }
    )*};
}

macro_rules! not_plain {
    ($($method:ident($($argument:ty),*) -> $output:ty;)*) => {$(
        #[inline(always)]
        fn $method(self, $(_: $argument),*) -> Result<$output, NotPlain> {
            Err(NotPlain)
        }
    )*};
}

type Never = Impossible<(), NotPlain>;

impl Serializer for ScalarWriter<'_> {
    type Ok = ();
    type Error = NotPlain;
    type SerializeMap = Never;
    type SerializeStruct = Never;
    type SerializeSeq = Never;
    type SerializeTuple = Never;
    type SerializeTupleStruct = Never;
    type SerializeTupleVariant = Never;
    type SerializeStructVariant = Never;

    integers! {
        serialize_i8(i8); serialize_i16(i16); serialize_i32(i32); serialize_i64(i64); serialize_i128(i128);
        serialize_u8(u8); serialize_u16(u16); serialize_u32(u32); serialize_u64(u64); serialize_u128(u128);
    }

    #[inline(always)]
    fn serialize_bool(self, truth: bool) -> Result<(), NotPlain> {
        self.put(Value::Bool(truth))
    }

    #[inline(always)]
    fn serialize_f64(self, float: f64) -> Result<(), NotPlain> {
        if float.is_finite() { self.put(Value::Float(float)) } else { Ok(()) }
    }

    #[inline(always)]
    fn serialize_str(self, text: &str) -> Result<(), NotPlain> {
        self.put(text.into())
    }

    #[inline(always)]
    fn serialize_none(self) -> Result<(), NotPlain> {
        Ok(())
    }

    #[inline(always)]
    fn serialize_some<T: Serialize + ?Sized>(self, value: &T) -> Result<(), NotPlain> {
        value.serialize(self)
    }

    #[inline(always)]
    fn serialize_newtype_struct<T: Serialize + ?Sized>(self, name: &'static str, value: &T) -> Result<(), NotPlain> {
        if name == Timestamp::SERDE_NAME { Err(NotPlain) } else { value.serialize(self) }
    }

    fn serialize_newtype_variant<T: Serialize + ?Sized>(self, _: &str, _: u32, _: &str, _: &T) -> Result<(), NotPlain> {
        Err(NotPlain)
    }

    not_plain! {
        serialize_f32(f32) -> (); serialize_char(char) -> (); serialize_bytes(&[u8]) -> (); serialize_unit() -> ();
        serialize_unit_struct(&str) -> (); serialize_unit_variant(&str, u32, &str) -> ();
        serialize_seq(Option<usize>) -> Never; serialize_tuple(usize) -> Never; serialize_map(Option<usize>) -> Never;
        serialize_struct(&str, usize) -> Never; serialize_tuple_struct(&str, usize) -> Never;
        serialize_tuple_variant(&str, u32, &str, usize) -> Never; serialize_struct_variant(&str, u32, &str, usize) -> Never;
    }
}
