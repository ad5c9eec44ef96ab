//! An array's values, as the engine has them.

use anyhow::{Context, Result, anyhow, bail};
use arrow_array::cast::AsArray;
use arrow_array::types::*;
use arrow_array::{Array, ArrayAccessor, ArrayRef, UInt64Array, downcast_run_array};
use arrow_buffer::i256;
use arrow_schema::{DataType, Field, TimeUnit};
use arrow_select::take::take;
use jiff::tz::{AmbiguousOffset, TimeZone};
use lisep::{Record, Text, TimeReader, Timestamp, Value};

use super::numbers::{of_decimal, of_whole, widened};
use crate::times::TimeColumn;

const DEEPEST: usize = 100;
const DAY: i64 = 86_400_000_000;

const NANOSECONDS: &str = "has nanoseconds, which are cut off";
const END_OF_TIME: &str =
    "has times at the very end of 9999, which are read as the last that there is, 9999-12-30T22:00Z";
const INFINITY: &str = "has an infinity, which is read as NULL";
const REPEATED_HOUR: &str =
    "has times that come twice as daylight saving ends; they are placed by the rows before them";

/// Fails for a type whose values the engine has nothing for.
pub fn check_readable(data_type: &DataType) -> Result<()> {
    fn check(data_type: &DataType, depth: usize) -> Result<()> {
        use DataType::*;
        match data_type {
            _ if depth > DEEPEST => bail!("it is nested deeper than the limit of {DEEPEST} levels"),
            Interval(_) => {
                bail!("a calendar interval has no fixed length; cast it to a duration or to text, or drop it")
            }
            Union(..) => bail!("a union cannot be read; cast it to one type or to a struct, or drop it"),
            List(inner) | LargeList(inner) | ListView(inner) | LargeListView(inner) | FixedSizeList(inner, _) => {
                check(inner.data_type(), depth + 1)
            }
            Map(inner, _) | RunEndEncoded(_, inner) => check(inner.data_type(), depth),
            Dictionary(_, values) => check(values, depth),
            Struct(fields) => fields.iter().try_for_each(|field| check(field.data_type(), depth + 1)),
            _ => Ok(()),
        }
    }
    check(data_type, 0)
}

/// Where an array's values go.
pub struct Slots<'a> {
    pub values: &'a mut [Value],
    pub stride: usize,
}

impl Slots<'_> {
    #[inline(always)]
    fn fill(self, array: &dyn Array, mut value_at: impl FnMut(usize) -> Result<Value>) -> Result<()> {
        let mut failure = Ok(());
        let or_null = |at| {
            value_at(at).unwrap_or_else(|error| {
                failure = std::mem::replace(&mut failure, Ok(())).and(Err(error));
                Value::Null
            })
        };
        self.fill_surely(array, or_null).and(failure)
    }

    /// A value that comes in a `Result` is moved in pieces, which takes several times as long as making it.
    #[inline(always)]
    fn fill_surely(self, array: &dyn Array, mut value_at: impl FnMut(usize) -> Value) -> Result<()> {
        let nulls = array.nulls().filter(|nulls| nulls.null_count() > 0);
        for (at, slot) in self.values.iter_mut().step_by(self.stride).take(array.len()).enumerate() {
            if matches!(slot, Value::Text(_) | Value::List(_) | Value::Record(_)) {
                *slot = Value::Null;
            }
            match nulls.is_some_and(|nulls| nulls.is_null(at)) {
                true => std::mem::forget(std::mem::take(slot)),
                false => std::mem::forget(std::mem::replace(slot, value_at(at))),
            }
        }
        Ok(())
    }

    #[inline(always)]
    fn copy<A: ArrayAccessor>(self, array: A, mut convert: impl FnMut(A::Item) -> Value) -> Result<()> {
        self.fill_surely(
            &array,
            #[inline(always)]
            |at| convert(array.value(at)),
        )
    }

    #[inline(always)]
    fn texts<'a>(self, array: impl ArrayAccessor<Item = &'a str>) -> Result<()> {
        self.fill_surely(
            &array,
            #[inline(always)]
            |at| Value::Text(array.value(at).into()),
        )
    }

    #[inline(always)]
    fn convert<A: ArrayAccessor>(self, array: A, mut convert: impl FnMut(A::Item) -> Result<Value>) -> Result<()> {
        self.fill(&array, |at| convert(array.value(at)))
    }
}

/// For one column.
pub struct Decoder {
    /// For times that have no zone.
    local_times: TimeColumn,
    /// Each is told once.
    doubts: Vec<&'static str>,
    doubts_told: usize,
}

impl Decoder {
    pub fn new(reader: &TimeReader) -> Self {
        Self { local_times: TimeColumn::new(reader.clone()), doubts: Vec::new(), doubts_told: 0 }
    }

    pub fn afresh(&self) -> Self {
        Self::new(&self.local_times.reader)
    }

    /// What has been lost or guessed, as the ends of sentences about the column.
    pub fn take_doubts(&mut self) -> &[&'static str] {
        &self.doubts[std::mem::replace(&mut self.doubts_told, self.doubts.len())..]
    }

    #[cold]
    fn doubt(&mut self, doubt: &'static str) {
        if !self.doubts.contains(&doubt) {
            self.doubts.push(doubt);
        }
    }

    pub fn values(&mut self, field: &Field, array: &dyn Array) -> Result<Vec<Value>> {
        let mut values = vec![Value::Null; array.len()];
        self.decode(field, array, Slots { values: &mut values, stride: 1 }).map(|()| values)
    }

    pub fn decode(&mut self, field: &Field, array: &dyn Array, to: Slots) -> Result<()> {
        use DataType::*;
        macro_rules! each {
            ($kind:ty, $convert:expr) => {
                to.convert(array.as_primitive::<$kind>(), $convert)
            };
        }
        let extension = field.extension_type_name().unwrap_or_default();
        match array.data_type() {
            _ if extension == "pandas.period" => {
                bail!("a period is no instant; convert it with `to_timestamp()`, or drop it")
            }
            Null => to.fill(array, |_| Ok(Value::Null)),
            Boolean => to.copy(array.as_boolean(), Value::from),
            Int8 if extension == "arrow.bool8" => to.copy(array.as_primitive::<Int8Type>(), |own| (own != 0).into()),
            Int8 => to.copy(array.as_primitive::<Int8Type>(), of_whole),
            Int16 => to.copy(array.as_primitive::<Int16Type>(), of_whole),
            Int32 => to.copy(array.as_primitive::<Int32Type>(), of_whole),
            Int64 => to.copy(array.as_primitive::<Int64Type>(), Value::Int),
            UInt8 => to.copy(array.as_primitive::<UInt8Type>(), of_whole),
            UInt16 => to.copy(array.as_primitive::<UInt16Type>(), of_whole),
            UInt32 => to.copy(array.as_primitive::<UInt32Type>(), of_whole),
            UInt64 => to.copy(array.as_primitive::<UInt64Type>(), of_whole),
            Float16 => to.copy(array.as_primitive::<Float16Type>(), |own| self.float(own.to_f64())),
            Float32 => to.copy(array.as_primitive::<Float32Type>(), |own| self.float(widened(own))),
            Float64 => to.copy(array.as_primitive::<Float64Type>(), |own| self.float(own)),
            Decimal32(_, scale) => each!(Decimal32Type, |own| decimal(i256::from_i128(own.into()), *scale)),
            Decimal64(_, scale) => each!(Decimal64Type, |own| decimal(i256::from_i128(own.into()), *scale)),
            Decimal128(_, scale) => each!(Decimal128Type, |own| decimal(i256::from_i128(own), *scale)),
            Decimal256(_, scale) => each!(Decimal256Type, |own| decimal(own, *scale)),
            Utf8 => to.texts(array.as_string::<i32>()),
            LargeUtf8 => to.texts(array.as_string::<i64>()),
            Utf8View => to.texts(array.as_string_view()),
            FixedSizeBinary(16) if extension == "arrow.uuid" => {
                to.convert(array.as_fixed_size_binary(), |own| Ok(uuid(own)))
            }
            FixedSizeBinary(_) => to.convert(array.as_fixed_size_binary(), text),
            Binary => to.convert(array.as_binary::<i32>(), text),
            LargeBinary => to.convert(array.as_binary::<i64>(), text),
            BinaryView => to.convert(array.as_binary_view(), text),
            Timestamp(TimeUnit::Second, zone) => {
                self.times::<TimestampSecondType, 1_000_000, 1>(array, zone.is_some(), to)
            }
            Timestamp(TimeUnit::Millisecond, zone) => {
                self.times::<TimestampMillisecondType, 1000, 1>(array, zone.is_some(), to)
            }
            Timestamp(TimeUnit::Microsecond, zone) => {
                self.times::<TimestampMicrosecondType, 1, 1>(array, zone.is_some(), to)
            }
            Timestamp(TimeUnit::Nanosecond, zone) => {
                self.times::<TimestampNanosecondType, 1, 1000>(array, zone.is_some(), to)
            }
            Date32 => self.times::<Date32Type, DAY, 1>(array, false, to),
            Date64 => self.times::<Date64Type, 1000, 1>(array, false, to),
            Time32(TimeUnit::Second) => each!(Time32SecondType, |own| time_of_day(i64::from(own) * 1_000_000_000)),
            Time32(_) => each!(Time32MillisecondType, |own| time_of_day(i64::from(own) * 1_000_000)),
            Time64(TimeUnit::Microsecond) => each!(Time64MicrosecondType, |own| time_of_day(own.saturating_mul(1000))),
            Time64(_) => each!(Time64NanosecondType, time_of_day),
            Duration(TimeUnit::Second) => {
                to.copy(array.as_primitive::<DurationSecondType>(), |own| of_whole(i128::from(own) * 1000))
            }
            Duration(TimeUnit::Millisecond) => to.copy(array.as_primitive::<DurationMillisecondType>(), Value::Int),
            Duration(TimeUnit::Microsecond) => {
                to.copy(array.as_primitive::<DurationMicrosecondType>(), |own| milliseconds(own, 1000))
            }
            Duration(TimeUnit::Nanosecond) => {
                to.copy(array.as_primitive::<DurationNanosecondType>(), |own| milliseconds(own, 1_000_000))
            }
            List(inner) => to.convert(array.as_list::<i32>(), |own| self.list(inner, own)),
            LargeList(inner) => to.convert(array.as_list::<i64>(), |own| self.list(inner, own)),
            ListView(inner) => to.convert(array.as_list_view::<i32>(), |own| self.list(inner, own)),
            LargeListView(inner) => to.convert(array.as_list_view::<i64>(), |own| self.list(inner, own)),
            FixedSizeList(inner, _) => to.convert(array.as_fixed_size_list(), |own| self.list(inner, own)),
            Struct(_) => {
                let (names, mut columns) = self.members(array)?;
                to.fill(array, |at| {
                    let values = columns.iter_mut().map(|column| std::mem::take(&mut column[at]));
                    Ok(names.iter().cloned().zip(values).collect::<Record>().into())
                })
            }
            Map(..) => to.fill(array, |at| {
                let (_, pairs) = self.members(&array.as_map().value(at))?;
                Ok(pairs[0].iter().map(Value::to_string).zip(pairs[1].iter().cloned()).collect::<Record>().into())
            }),
            Dictionary(..) => {
                let dictionary = array.as_any_dictionary();
                self.decode(field, &take(dictionary.values(), dictionary.keys(), None)?, to)
            }
            RunEndEncoded(_, inner) => downcast_run_array! {
                array => {
                    let places = (0..array.len()).map(|at| array.get_physical_index(at) as u64);
                    self.decode(inner, &take(array.values(), &UInt64Array::from_iter_values(places), None)?, to)
                }
                other => bail!("{other} cannot be read"),
            },
            other @ (Interval(_) | Union(..)) => check_readable(other),
        }
    }

    #[inline(always)]
    fn float(&mut self, float: f64) -> Value {
        if float.is_infinite() {
            self.doubt(INFINITY);
        }
        float.into()
    }

    fn list(&mut self, field: &Field, elements: ArrayRef) -> Result<Value> {
        Ok(self.values(field, &elements)?.into_iter().collect())
    }

    fn members(&mut self, array: &dyn Array) -> Result<(Vec<Text>, Vec<Vec<Value>>)> {
        let (fields, arrays) = array.as_struct().flatten();
        let columns =
            fields.iter().zip(arrays).map(|(field, array)| self.values(field, &array)).collect::<Result<_>>()?;
        Ok((fields.iter().map(|field| field.name().as_str().into()).collect(), columns))
    }

    /// A unit is `MICROS / PARTS` microseconds.
    fn times<T: ArrowPrimitiveType<Native: Into<i64>>, const MICROS: i64, const PARTS: i64>(
        &mut self,
        array: &dyn Array,
        has_zone: bool,
        to: Slots,
    ) -> Result<()> {
        let is_utc = has_zone || *self.local_times.reader.zone() == TimeZone::UTC;
        let mut fits = true;
        to.copy(array.as_primitive::<T>(), |count| {
            let count: i64 = count.into();
            if count % PARTS != 0 {
                self.doubt(NANOSECONDS);
            }
            let micros = count.div_euclid(PARTS).saturating_mul(MICROS);
            let time = if is_utc { Timestamp::from_micros(micros) } else { self.local(micros) };
            let time = time.or_else(|| self.end_of_time(micros));
            fits &= time.is_some();
            time.into()
        })?;
        anyhow::ensure!(fits, "it has a time outside the years 1 to 9999; make that NULL, or drop the column");
        Ok(())
    }

    /// The last day of 9999 stands for "never" in many tables, and is just beyond the engine's calendar.
    #[cold]
    fn end_of_time(&mut self, micros: i64) -> Option<Timestamp> {
        let last = jiff::Timestamp::MAX.as_second() * 1_000_000;
        (last - DAY..last + 2 * DAY).contains(&micros).then(|| self.doubt(END_OF_TIME))?;
        Timestamp::from_micros(last)
    }

    fn local(&mut self, micros: i64) -> Option<Timestamp> {
        let written = TimeZone::UTC.to_datetime(jiff::Timestamp::from_microsecond(micros).ok()?);
        let with = |offset: jiff::tz::Offset| Timestamp::from_micros(micros - i64::from(offset.seconds()) * 1_000_000);
        let (first, second) = match self.local_times.reader.zone().to_ambiguous_timestamp(written).offset() {
            AmbiguousOffset::Unambiguous { offset } | AmbiguousOffset::Gap { before: offset, .. } => (offset, None),
            AmbiguousOffset::Fold { before, after } => (before, with(after)),
        };
        if second.is_some() {
            self.doubt(REPEATED_HOUR);
        }
        Some(self.local_times.settle(with(first)?, second))
    }
}

fn decimal(unscaled: i256, scale: i8) -> Result<Value> {
    let refusal = |number| {
        anyhow!("{number} has more digits than a float holds; round the column, or cast it to float or to text")
    };
    of_decimal(unscaled, scale).map_err(refusal)
}

/// Some writers of Parquet do not mark text as text.
fn text(bytes: &[u8]) -> Result<Value> {
    Ok(str::from_utf8(bytes).ok().context("it has bytes that are not text; encode it, as in hex, or drop it")?.into())
}

fn uuid(bytes: &[u8]) -> Value {
    let digits: String = bytes.iter().map(|byte| format!("{byte:02x}")).collect();
    [0..8, 8..12, 12..16, 16..20, 20..32].map(|part| &digits[part]).join("-").into()
}

fn time_of_day(nanos: i64) -> Result<Value> {
    let time = jiff::civil::Time::midnight().checked_add(jiff::SignedDuration::from_nanos(nanos));
    Ok(time.ok().context("it has a time of day that is outside a day")?.to_string().into())
}

/// As durations are in expressions.
fn milliseconds(count: i64, in_one: i64) -> Value {
    if count % in_one == 0 { Value::Int(count / in_one) } else { Value::Float(count as f64 / in_one as f64) }
}
