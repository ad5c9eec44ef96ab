//! Writing a number or text straight into its slot. By way of a returned `Value` it would be put together on the stack,
//! and reading it back from there stalls the processor.

use std::fmt;

use serde::ser::{self, Serialize, Serializer};

use super::refusals::refuses;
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

impl Serializer for ScalarWriter<'_> {
    type Ok = ();
    type Error = NotPlain;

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

    refuses!(NotPlain, Err(NotPlain); records);
    refuses!(NotPlain, Err(NotPlain); the rest);
}
