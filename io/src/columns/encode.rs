//! Values become an array of a given type, if that holds them exactly.

use std::sync::Arc;

use arrow_array::builder::{GenericStringBuilder, StringDictionaryBuilder, StringViewBuilder};
use arrow_array::types::*;
use arrow_array::{
    ArrayRef, BooleanArray, GenericListArray, MapArray, NullArray, OffsetSizeTrait, PrimitiveArray, StructArray,
};
use arrow_buffer::{NullBuffer, OffsetBuffer};
use arrow_schema::{DataType, FieldRef, Fields, TimeUnit};
use jiff::civil::Time;
use jiff::tz::TimeZone;
use lisep::{Record, Value};

use super::numbers::{decimal, whole, widened};

pub struct Encoder<'a> {
    /// In which a date starts.
    pub zone: &'a TimeZone,
    /// A whole number may become a float, and anything may become text.
    pub is_lenient: bool,
}

impl Encoder<'_> {
    pub fn encode(&self, to: &DataType, values: &[Value]) -> Option<ArrayRef> {
        use DataType::*;
        let micros = |value: &Value| value.as_timestamp().map(lisep::Timestamp::as_micros);
        match to {
            Null => values.iter().all(Value::is_null).then(|| Arc::new(NullArray::new(values.len())) as _),
            Boolean => Some(Arc::new(BooleanArray::new(each(values, Value::as_bool)?.into(), nulls(values)))),
            Int8 => primitive::<Int8Type>(to, values, narrowed),
            Int16 => primitive::<Int16Type>(to, values, narrowed),
            Int32 => primitive::<Int32Type>(to, values, narrowed),
            Int64 => primitive::<Int64Type>(to, values, narrowed),
            UInt8 => primitive::<UInt8Type>(to, values, narrowed),
            UInt16 => primitive::<UInt16Type>(to, values, narrowed),
            UInt32 => primitive::<UInt32Type>(to, values, narrowed),
            UInt64 => primitive::<UInt64Type>(to, values, |own| whole(own)?.try_into().ok()),
            Float32 => primitive::<Float32Type>(to, values, |own| {
                self.float(own).filter(|wide| widened(*wide as f32) == *wide).map(|wide| wide as f32)
            }),
            Float64 => primitive::<Float64Type>(to, values, |own| self.float(own)),
            Decimal128(precision, scale) => {
                primitive::<Decimal128Type>(to, values, |own| decimal(own, *precision, (*scale).try_into().ok()?))
            }
            Timestamp(TimeUnit::Millisecond, _) => primitive::<TimestampMillisecondType>(to, values, |own| {
                micros(own).filter(|micros| micros % 1000 == 0).map(|micros| micros / 1000)
            }),
            Timestamp(TimeUnit::Microsecond, _) => primitive::<TimestampMicrosecondType>(to, values, micros),
            Timestamp(TimeUnit::Nanosecond, _) => {
                primitive::<TimestampNanosecondType>(to, values, |own| micros(own)?.checked_mul(1000))
            }
            Date32 => primitive::<Date32Type>(to, values, |own| self.day(micros(own)?)),
            Time64(TimeUnit::Microsecond) => primitive::<Time64MicrosecondType>(to, values, |own| {
                since_midnight(own).filter(|nanos| nanos % 1000 == 0).map(|nanos| nanos / 1000)
            }),
            Time64(_) => primitive::<Time64NanosecondType>(to, values, since_midnight),
            Duration(TimeUnit::Millisecond) => primitive::<DurationMillisecondType>(to, values, narrowed),
            Duration(TimeUnit::Microsecond) => primitive::<DurationMicrosecondType>(to, values, |own| parts(own, 1000)),
            Duration(TimeUnit::Nanosecond) => {
                primitive::<DurationNanosecondType>(to, values, |own| parts(own, 1_000_000))
            }
            Utf8 => self.strings::<i32>(values),
            LargeUtf8 => self.strings::<i64>(values),
            Utf8View => {
                let mut builder = StringViewBuilder::with_capacity(values.len());
                self.texts(
                    values,
                    #[inline(always)]
                    |text| builder.append_option(text),
                )?;
                Some(Arc::new(builder.finish()))
            }
            Dictionary(..) => {
                let mut builder = StringDictionaryBuilder::<Int32Type>::new();
                text_bytes::<i32>(values).and_then(|_| self.texts(values, |text| builder.append_option(text)))?;
                Some(Arc::new(builder.finish()))
            }
            List(inner) => self.lists::<i32>(inner, values),
            LargeList(inner) => self.lists::<i64>(inner, values),
            Struct(fields) => self.structs(fields, values),
            Map(entries, _) => self.maps(entries, values),
            _ => None,
        }
    }

    #[inline(always)]
    fn float(&self, value: &Value) -> Option<f64> {
        if let Value::Float(float) = value { Some(*float) } else { value.as_f64().filter(|_| self.is_lenient) }
    }

    fn day(&self, micros: i64) -> Option<i32> {
        let local = jiff::Timestamp::from_microsecond(micros).ok()?.to_zoned(self.zone.clone());
        let days = local.date().duration_since(jiff::civil::date(1970, 1, 1)).as_hours() / 24;
        (local.start_of_day().ok()? == local).then_some(days as i32)
    }

    #[inline(always)]
    fn texts(&self, values: &[Value], mut append: impl FnMut(Option<&str>)) -> Option<()> {
        for value in values {
            match value {
                Value::Text(text) => append(Some(text)),
                Value::Null => append(None),
                _ if !self.is_lenient => return None,
                Value::List(_) | Value::Record(_) => append(Some(&serde_json::to_string(value).ok()?)),
                other => append(Some(&other.to_string())),
            }
        }
        Some(())
    }

    fn strings<O: OffsetSizeTrait>(&self, values: &[Value]) -> Option<ArrayRef> {
        let mut builder = GenericStringBuilder::<O>::with_capacity(values.len(), text_bytes::<O>(values)?);
        self.texts(values, |text| builder.append_option(text))?;
        Some(Arc::new(builder.finish()))
    }

    fn lists<O: OffsetSizeTrait>(&self, inner: &FieldRef, values: &[Value]) -> Option<ArrayRef> {
        let lists = each(values, Value::as_list)?;
        let offsets = OffsetBuffer::<O>::from_lengths(lists.iter().map(|list| list.len()));
        let elements = self.encode(inner.data_type(), &lists.concat())?;
        Some(Arc::new(GenericListArray::try_new(inner.clone(), offsets, elements, nulls(values)).ok()?))
    }

    fn structs(&self, fields: &Fields, values: &[Value]) -> Option<ArrayRef> {
        let mut columns = vec![vec![Value::Null; values.len()]; fields.len()];
        for (row, record) in records(values)?.into_iter().enumerate() {
            for (at, (name, value)) in record.into_iter().flat_map(Record::iter).enumerate() {
                let place =
                    if fields.get(at).is_some_and(|own| own.name() == name) { at } else { fields.find(name)?.0 };
                columns[place][row] = value.clone();
            }
        }
        let arrays = fields.iter().zip(columns).map(|(field, column)| self.encode(field.data_type(), &column));
        let arrays = arrays.collect::<Option<_>>()?;
        Some(Arc::new(StructArray::try_new_with_length(fields.clone(), arrays, nulls(values), values.len()).ok()?))
    }

    fn maps(&self, entries: &FieldRef, values: &[Value]) -> Option<ArrayRef> {
        let (DataType::Struct(fields), records) = (entries.data_type(), records(values)?) else { return None };
        let offsets = OffsetBuffer::from_lengths(records.iter().map(|own| own.map_or(0, |record| record.iter().len())));
        let pairs = records.into_iter().flatten().flat_map(Record::iter);
        let (keys, items): (Vec<Value>, Vec<_>) = pairs.map(|(name, value)| (name.into(), value.clone())).unzip();
        let arrays = vec![self.encode(fields[0].data_type(), &keys)?, self.encode(fields[1].data_type(), &items)?];
        let pairs = StructArray::try_new(fields.clone(), arrays, None).ok()?;
        Some(Arc::new(MapArray::try_new(entries.clone(), offsets, pairs, nulls(values), false).ok()?))
    }
}

/// `NULL` gives the default.
#[inline(always)]
fn each<'a, T: Default>(values: &'a [Value], convert: impl Fn(&'a Value) -> Option<T>) -> Option<Vec<T>> {
    let mut all_fit = true;
    let or_default = |value: &'a Value| {
        convert(value).unwrap_or_else(|| {
            all_fit &= value.is_null();
            T::default()
        })
    };
    let converted = values.iter().map(or_default).collect();
    all_fit.then_some(converted)
}

fn records(values: &[Value]) -> Option<Vec<Option<&Record>>> {
    each(values, |value| value.as_record().map(Some))
}

fn nulls(values: &[Value]) -> Option<NullBuffer> {
    values.iter().any(Value::is_null).then(|| values.iter().map(|value| !value.is_null()).collect())
}

fn primitive<T: ArrowPrimitiveType>(
    to: &DataType,
    values: &[Value],
    convert: impl Fn(&Value) -> Option<T::Native>,
) -> Option<ArrayRef> {
    Some(Arc::new(PrimitiveArray::<T>::new(each(values, convert)?.into(), nulls(values)).with_data_type(to.clone())))
}

#[inline(always)]
fn narrowed<T: TryFrom<i64>>(value: &Value) -> Option<T> {
    if let Value::Int(int) = *value { int.try_into().ok() } else { None }
}

/// Of a number of milliseconds.
fn parts(value: &Value, in_one: i64) -> Option<i64> {
    let exactly =
        |float: f64| Some((float * in_one as f64).round() as i64).filter(|own| *own as f64 / in_one as f64 == float);
    if let Value::Int(int) = value { int.checked_mul(in_one) } else { exactly(value.as_f64()?) }
}

/// In nanoseconds.
fn since_midnight(value: &Value) -> Option<i64> {
    let time = value.as_str()?.parse().ok().filter(|time: &Time| Some(&*time.to_string()) == value.as_str())?;
    time.duration_since(Time::midnight()).as_nanos().try_into().ok()
}

/// If such offsets reach that far.
fn text_bytes<O: OffsetSizeTrait>(values: &[Value]) -> Option<usize> {
    Some(values.iter().filter_map(Value::as_str).map(str::len).sum()).filter(|bytes| *bytes <= O::MAX_OFFSET)
}
