//! Functions of values. None of them sees a `NULL` argument.

use std::borrow::Cow;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use super::arithmetic::{finite, number};
use super::{Compile, Faults, TextPattern, causality, eval};
use crate::keyed::Keyed;
use crate::model::{HostFunction, known_by_name};
use crate::time::Calendar;
use crate::value::Type::{self, Float, List, Timestamp};
use crate::value::{NULL, Record, Text, TimeReader, Value};

const EARTH_RADIUS_METRES: f64 = 6_371_008.8;

#[derive(Debug, Clone, PartialEq)]
pub enum Function {
    BuiltIn(&'static BuiltIn, Calendar),
    Negate,
    Least,
    Greatest,
    InList,
    /// These three hold their pattern compiled, if it is a literal.
    Like(Option<Box<TextPattern>>),
    Regexp(Option<Box<TextPattern>>),
    RegexpExtract(Option<Box<TextPattern>>),
    Cast(Type, Calendar),

    Causes,
    CausesIndirectly,
    Rollup(Arc<Hierarchy>, usize),
    Host(Arc<HostFunction>),
}

/// An abstraction hierarchy. Each value leads to what stands at its own level and above it.
pub struct Hierarchy {
    pub name: String,
    pub levels: Vec<Text>,
    pub above: Keyed<Vec<Value>>,
}

known_by_name!(Hierarchy);

fn text(value: &Value) -> Result<&str, Faults> {
    value.as_str().ok_or(Faults::MISMATCH)
}

fn whole(value: &Value) -> Result<i64, Faults> {
    value.as_i64().ok_or(Faults::MISMATCH)
}

fn list(value: &Value) -> Result<&[Value], Faults> {
    value.as_list().ok_or(Faults::MISMATCH)
}

fn trace(value: &Value) -> Result<&Record, Faults> {
    value.as_record().ok_or(Faults::MISMATCH)
}

fn pattern<'a>(known: Option<&'a TextPattern>, source: &Value, with: Compile) -> Result<Cow<'a, TextPattern>, Faults> {
    let Some(known) = known else { return with(text(source)?).map(Cow::Owned).map_err(|_| Faults::BAD_PATTERN) };
    Ok(Cow::Borrowed(known))
}

/// A function that is called by name.
pub struct BuiltIn {
    pub name: &'static str,
    pub parameters: Parameters,
    /// The parameters after these may be left out.
    pub required: usize,
    pub result: Type,
    body: Body,
}

known_by_name!(BuiltIn);

/// The types that each argument may have.
type Parameters = &'static [&'static [Type]];
type Body = fn(&[Value], &Calendar) -> Result<Value, Faults>;

const fn entry(name: &'static str, parameters: Parameters, required: usize, result: Type, body: Body) -> BuiltIn {
    BuiltIn { name, parameters, required, result, body }
}

const NUMBER: &[Type] = &[Float];
const TEXT: &[Type] = &[Type::Text];

pub static BUILT_IN: &[BuiltIn] = &[
    entry("ABS", &[NUMBER], 1, Float, |args, _| with_sign(&args[0], i64::checked_abs, f64::abs)),
    entry("ROUND", &[NUMBER, NUMBER], 1, Float, |args, _| round(&args[0], args.get(1).map_or(Ok(0), whole)?)),
    entry("FLOOR", &[NUMBER], 1, Float, |args, _| to_whole(&args[0], f64::floor)),
    entry("CEIL", &[NUMBER], 1, Float, |args, _| to_whole(&args[0], f64::ceil)),
    entry("SQRT", &[NUMBER], 1, Float, |args, _| finite(number(&args[0])?.sqrt())),
    entry("POWER", &[NUMBER, NUMBER], 2, Float, |args, _| finite(number(&args[0])?.powf(number(&args[1])?))),
    entry("LN", &[NUMBER], 1, Float, |args, _| finite(number(&args[0])?.ln())),
    entry("EXP", &[NUMBER], 1, Float, |args, _| finite(number(&args[0])?.exp())),
    entry("DISTANCE", &[NUMBER; 4], 4, Float, |args, _| distance(args)),
    entry("LOWER", &[TEXT], 1, Type::Text, |args, _| Ok(text(&args[0])?.to_lowercase().into())),
    entry("UPPER", &[TEXT], 1, Type::Text, |args, _| Ok(text(&args[0])?.to_uppercase().into())),
    entry("TRIM", &[TEXT], 1, Type::Text, |args, _| Ok(text(&args[0])?.trim().into())),
    entry("LENGTH", &[&[Type::Text, List]], 1, Float, |args, _| length(&args[0])),
    entry("SUBSTR", &[TEXT, NUMBER, NUMBER], 2, Type::Text, |args, _| substring(args)),
    entry("REGEXP_EXTRACT", &[TEXT, TEXT, NUMBER], 2, Type::Text, |args, _| extract(None, args)),
    entry("JOIN_TEXT", &[&[List], TEXT], 2, Type::Text, |args, _| join_text(list(&args[0])?, text(&args[1])?)),
    entry("PARSE_TIME", &[&[Type::Text, Float], TEXT], 2, Timestamp, read_time),
    entry("HOUR", &[&[Timestamp]], 1, Float, |args, calendar| Ok(i64::from(local(&args[0], calendar)?.hour()).into())),
    entry("WEEKDAY", &[&[Timestamp]], 1, Float, |args, calendar| {
        Ok(i64::from(local(&args[0], calendar)?.weekday().to_monday_one_offset()).into())
    }),
];

impl Function {
    /// The planner has checked the number of arguments.
    pub fn call(&self, args: &[Value]) -> Result<Value, Faults> {
        let first = args.first().unwrap_or(&NULL);
        let is_match = |compiled, compile| Ok(pattern(compiled, &args[1], compile)?.is_match(text(first)?).into());
        Ok(match self {
            Self::BuiltIn(function, calendar) => (function.body)(args, calendar)?,
            Self::Negate => with_sign(first, i64::checked_neg, |float| -float)?,
            Self::Least | Self::Greatest => {
                let pick = |best, next| match Value::compare(next, best) {
                    Some(order) if order.is_ne() && order.is_lt() == (*self == Self::Least) => Ok(next),
                    Some(_) => Ok(best),
                    None => Err(Faults::MISMATCH),
                };
                args.iter().try_fold(first, pick)?.clone()
            }
            Self::InList => eval::any(list(&args[1])?.iter().map(|each| Some(first.compare(each)?.is_eq()))).into(),
            Self::Like(compiled) => return is_match(compiled.as_deref(), TextPattern::like as Compile),
            Self::Regexp(compiled) => return is_match(compiled.as_deref(), TextPattern::regex),
            Self::RegexpExtract(compiled) => extract(compiled.as_deref(), args)?,
            Self::Cast(Timestamp, calendar) => read_time(args, calendar)?,
            Self::Cast(to, _) => first.cast(*to).ok_or(Faults::CAST)?,
            Self::Causes => causality::causes(trace(first)?, trace(&args[1])?).into(),
            Self::CausesIndirectly => causality::causes_indirectly(trace(first)?, trace(&args[1])?).into(),
            Self::Rollup(hierarchy, level) => {
                hierarchy.above.find(&args[..1]).map(|id| hierarchy.above[id][*level].clone()).into()
            }
            Self::Host(function) => match catch_unwind(AssertUnwindSafe(|| (function.body)(args))) {
                Ok(Value::Float(float)) => float.into(),
                outcome => outcome.map_err(|_| Faults::HOST_PANIC)?,
            },
        })
    }
}

fn with_sign(value: &Value, of_int: fn(i64) -> Option<i64>, of_float: fn(f64) -> f64) -> Result<Value, Faults> {
    let Value::Int(int) = value else { return Ok(of_float(number(value)?).into()) };
    of_int(*int).map(Value::Int).ok_or(Faults::OVERFLOW)
}

fn to_whole(value: &Value, round: fn(f64) -> f64) -> Result<Value, Faults> {
    Ok(if let Value::Int(_) = value { value.clone() } else { int_if_it_fits(round(number(value)?)) })
}

fn length(value: &Value) -> Result<Value, Faults> {
    Ok(Value::Int(if let Value::List(list) = value { list.len() } else { text(value)?.chars().count() } as i64))
}

fn join_text(parts: &[Value], separator: &str) -> Result<Value, Faults> {
    Ok(parts.iter().filter(|part| !part.is_null()).map(Value::to_string).collect::<Vec<_>>().join(separator).into())
}

fn extract(compiled: Option<&TextPattern>, args: &[Value]) -> Result<Value, Faults> {
    let group = usize::try_from(args.get(2).map_or(Ok(0), whole)?).map_err(|_| Faults::OVERFLOW)?;
    Ok(pattern(compiled, &args[1], TextPattern::regex)?.group(text(&args[0])?, group).into())
}

fn local(value: &Value, calendar: &Calendar) -> Result<jiff::civil::DateTime, Faults> {
    value.as_timestamp().map(|time| calendar.local(time.as_micros())).ok_or(Faults::MISMATCH)
}

fn read_time(args: &[Value], calendar: &Calendar) -> Result<Value, Faults> {
    let format = args.get(1).map(text).transpose()?.map(str::to_owned);
    TimeReader::plain(calendar.zone.clone(), format).read(&args[0]).map(Value::Timestamp).map_err(|_| Faults::CAST)
}

fn int_if_it_fits(float: f64) -> Value {
    Value::Float(float).as_i64().map_or(Value::Float(float), Value::Int)
}

/// Halves go away from zero.
fn round(value: &Value, digits: i64) -> Result<Value, Faults> {
    let digits = digits.clamp(-308, 308) as i32;
    if let Value::Int(int) = *value {
        let unit = 10_i128.pow((-digits).clamp(0, 20) as u32);
        let rounded = (i128::from(int) + i128::from(int.signum()) * (unit / 2)) / unit * unit;
        return i64::try_from(rounded).map(Value::Int).map_err(|_| Faults::OVERFLOW);
    }
    let float = number(value)?;
    if digits == 0 {
        return Ok(int_if_it_fits(float.round()));
    }
    // Moving the decimal point in text rounds 1.005 as it is written; multiplying would give 100.49999999999999.
    let shifted = |float: f64, by: i32| format!("{float}e{by}").parse::<f64>().ok().filter(|float| float.is_finite());
    Ok(shifted(float, digits).and_then(|scaled| shifted(scaled.round(), -digits)).unwrap_or(float).into())
}

/// By the haversine formula.
fn distance(args: &[Value]) -> Result<Value, Faults> {
    let angle = |index: usize| number(&args[index]).map(f64::to_radians);
    let (from_lat, from_lon, to_lat, to_lon) = (angle(0)?, angle(1)?, angle(2)?, angle(3)?);
    let haversine = |angle: f64| (angle / 2.0).sin().powi(2);
    let chord = haversine(to_lat - from_lat) + from_lat.cos() * to_lat.cos() * haversine(to_lon - from_lon);
    finite(2.0 * EARTH_RADIUS_METRES * chord.clamp(0.0, 1.0).sqrt().asin())
}

/// Positions count characters from 1, and those before 1 hold nothing.
fn substring(args: &[Value]) -> Result<Value, Faults> {
    let (text, from, length) = (text(&args[0])?, whole(&args[1])?, args.get(2).map(whole).transpose()?);
    if length.is_some_and(i64::is_negative) {
        return Err(Faults::OVERFLOW);
    }
    let end = length.map_or(i64::MAX, |length| from.saturating_add(length)).max(1);
    let start = from.clamp(1, end);
    Ok(text.chars().skip(start as usize - 1).take((end - start) as usize).collect::<String>().into())
}
