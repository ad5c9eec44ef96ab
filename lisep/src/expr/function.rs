//! Functions of values. None of them sees a `NULL` argument.

use std::borrow::Cow;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use super::arithmetic::{finite, number};
use super::{Faults, TextPattern, causality, eval};
use crate::keyed::Keyed;
use crate::model::{HostFunction, known_by_name};
use crate::time::Calendar;
use crate::value::{NULL, Record, Text, TimeReader, Type, Value};

const EARTH_RADIUS_METRES: f64 = 6_371_008.8;

#[derive(Debug, Clone, PartialEq)]
pub enum Function {
    Negate,
    Abs,
    Round,
    Floor,
    Ceil,
    Sqrt,
    Power,
    Ln,
    Exp,
    Distance,
    Least,
    Greatest,
    Lower,
    Upper,
    Trim,
    Length,
    Substr,
    JoinText,
    InList,
    /// These three hold their pattern compiled, if it is a literal.
    Like(Option<Box<TextPattern>>),
    Regexp(Option<Box<TextPattern>>),
    RegexpExtract(Option<Box<TextPattern>>),
    Cast(Type, Calendar),
    ParseTime(Calendar),
    Hour(Calendar),
    Weekday(Calendar),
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

fn pattern<'a>(
    compiled: &'a Option<Box<TextPattern>>,
    source: &Value,
    compile: fn(&str) -> Result<TextPattern, regex::Error>,
) -> Result<Cow<'a, TextPattern>, Faults> {
    match compiled {
        Some(pattern) => Ok(Cow::Borrowed(pattern)),
        None => compile(text(source)?).map(Cow::Owned).map_err(|_| Faults::BAD_PATTERN),
    }
}

impl Function {
    /// The planner has checked the number of arguments.
    pub fn call(&self, args: &[Value]) -> Result<Value, Faults> {
        let first = args.first().unwrap_or(&NULL);
        let local = |calendar: &Calendar| {
            first.as_timestamp().map(|time| calendar.local(time.as_micros())).ok_or(Faults::MISMATCH)
        };
        Ok(match (self, first) {
            (Self::Negate, Value::Int(int)) => int.checked_neg().ok_or(Faults::OVERFLOW)?.into(),
            (Self::Negate, _) => (-number(first)?).into(),
            (Self::Abs, Value::Int(int)) => int.checked_abs().ok_or(Faults::OVERFLOW)?.into(),
            (Self::Abs, _) => number(first)?.abs().into(),
            (Self::Round, _) => round(first, args.get(1).map_or(Ok(0), whole)?)?,
            (Self::Floor | Self::Ceil, Value::Int(_)) => first.clone(),
            (Self::Floor, _) => int_if_it_fits(number(first)?.floor()),
            (Self::Ceil, _) => int_if_it_fits(number(first)?.ceil()),
            (Self::Sqrt, _) => finite(number(first)?.sqrt())?,
            (Self::Power, _) => finite(number(first)?.powf(number(&args[1])?))?,
            (Self::Ln, _) => finite(number(first)?.ln())?,
            (Self::Exp, _) => finite(number(first)?.exp())?,
            (Self::Distance, _) => distance(args)?,
            (Self::Least | Self::Greatest, _) => {
                let pick = |best, next| match Value::compare(next, best) {
                    Some(order) if order.is_ne() && order.is_lt() == (*self == Self::Least) => Ok(next),
                    Some(_) => Ok(best),
                    None => Err(Faults::MISMATCH),
                };
                args.iter().try_fold(first, pick)?.clone()
            }
            (Self::Lower, _) => text(first)?.to_lowercase().into(),
            (Self::Upper, _) => text(first)?.to_uppercase().into(),
            (Self::Trim, _) => text(first)?.trim().into(),
            (Self::Length, Value::List(list)) => (list.len() as i64).into(),
            (Self::Length, _) => (text(first)?.chars().count() as i64).into(),
            (Self::Substr, _) => substring(text(first)?, whole(&args[1])?, args.get(2).map(whole).transpose()?)?,
            (Self::JoinText, _) => {
                let parts: Vec<_> = list(first)?.iter().filter(|part| !part.is_null()).map(Value::to_string).collect();
                parts.join(text(&args[1])?).into()
            }
            (Self::InList, _) => {
                eval::any(list(&args[1])?.iter().map(|each| first.compare(each).map(|o| o.is_eq()))).into()
            }
            (Self::Like(compiled), _) => {
                pattern(compiled, &args[1], TextPattern::like)?.0.is_match(text(first)?).into()
            }
            (Self::Regexp(compiled), _) => {
                pattern(compiled, &args[1], TextPattern::regex)?.0.is_match(text(first)?).into()
            }
            (Self::RegexpExtract(compiled), _) => {
                let group = usize::try_from(args.get(2).map_or(Ok(0), whole)?).map_err(|_| Faults::OVERFLOW)?;
                let found = pattern(compiled, &args[1], TextPattern::regex)?.0.captures(text(first)?);
                found.and_then(|groups| groups.get(group)).map(|found| found.as_str()).into()
            }
            (Self::Cast(Type::Timestamp, calendar), _) => read_time(first, None, calendar)?,
            (Self::Cast(to, _), _) => first.cast(*to).ok_or(Faults::CAST)?,
            (Self::ParseTime(calendar), _) => read_time(first, Some(text(&args[1])?), calendar)?,
            (Self::Hour(calendar), _) => i64::from(local(calendar)?.hour()).into(),
            (Self::Weekday(calendar), _) => i64::from(local(calendar)?.weekday().to_monday_one_offset()).into(),
            (Self::Causes, _) => causality::causes(trace(first)?, trace(&args[1])?).into(),
            (Self::CausesIndirectly, _) => causality::causes_indirectly(trace(first)?, trace(&args[1])?).into(),
            (Self::Rollup(hierarchy, level), _) => {
                hierarchy.above.find(&args[..1]).map(|id| hierarchy.above[id][*level].clone()).into()
            }
            (Self::Host(function), _) => match catch_unwind(AssertUnwindSafe(|| (function.body)(args))) {
                Ok(Value::Float(float)) => float.into(),
                outcome => outcome.map_err(|_| Faults::HOST_PANIC)?,
            },
        })
    }
}

fn read_time(value: &Value, format: Option<&str>, calendar: &Calendar) -> Result<Value, Faults> {
    let mut reader = TimeReader::plain(calendar.zone.clone(), format.map(str::to_owned));
    reader.read(value).map(Value::Timestamp).map_err(|_| Faults::CAST)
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
fn substring(text: &str, from: i64, length: Option<i64>) -> Result<Value, Faults> {
    if length.is_some_and(i64::is_negative) {
        return Err(Faults::OVERFLOW);
    }
    let end = length.map_or(i64::MAX, |length| from.saturating_add(length)).max(1);
    let start = from.clamp(1, end);
    Ok(text.chars().skip(start as usize - 1).take((end - start) as usize).collect::<String>().into())
}
