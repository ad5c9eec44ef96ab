//! The many methods of a serializer that takes only a few kinds of value.

/// Items of a `Serializer` whose methods all give `$refusal`.
macro_rules! refuses {
    ($error:ty, $refusal:expr; scalars) => {
        refuses! { $error, $refusal; serialize_bool(bool) -> (), serialize_f64(f64) -> (), serialize_none() -> (),
            serialize_i8(i8) -> (), serialize_i16(i16) -> (), serialize_i32(i32) -> (), serialize_i64(i64) -> (),
            serialize_u8(u8) -> (), serialize_u16(u16) -> (), serialize_u32(u32) -> (), serialize_u64(u64) -> ()
        }
    };
    ($error:ty, $refusal:expr; records) => {
        type SerializeMap = Self::SerializeSeq;
        type SerializeStruct = Self::SerializeSeq;
        refuses! { $error, $refusal;
            serialize_map(Option<usize>) -> Self::SerializeSeq, serialize_struct(&str, usize) -> Self::SerializeSeq
        }
    };
    ($error:ty, $refusal:expr; the rest) => {
        type SerializeSeq = serde::ser::Impossible<(), $error>;
        type SerializeTuple = Self::SerializeSeq;
        type SerializeTupleStruct = Self::SerializeSeq;
        type SerializeTupleVariant = Self::SerializeSeq;
        type SerializeStructVariant = Self::SerializeSeq;
        refuses! { $error, $refusal; serialize_f32(f32) -> (), serialize_char(char) -> (), serialize_bytes(&[u8]) -> (),
            serialize_unit() -> (), serialize_unit_struct(&str) -> (), serialize_unit_variant(&str, u32, &str) -> (),
            serialize_newtype_variant<T>(&str, u32, &str, &T) -> (), serialize_seq(Option<usize>) -> Self::SerializeSeq,
            serialize_tuple(usize) -> Self::SerializeSeq, serialize_tuple_struct(&str, usize) -> Self::SerializeSeq,
            serialize_tuple_variant(&str, u32, &str, usize) -> Self::SerializeSeq,
            serialize_struct_variant(&str, u32, &str, usize) -> Self::SerializeSeq
        }
    };
    ($error:ty, $refusal:expr; $($method:ident $(<$any:ident>)? ($($argument:ty),*) -> $output:ty),*) => {$(
        #[inline(always)]
        fn $method $(<$any: serde::Serialize + ?Sized>)? (self, $(_: $argument),*) -> Result<$output, $error> {
            $refusal
        }
    )*};
}

pub(super) use refuses;
