use epl::ast::Operator;

use super::Faults;
use super::built::join;
use crate::time::Timestamp;
use crate::value::Value;

#[inline]
pub fn apply(left: &Value, operator: Operator, right: &Value) -> Result<Value, Faults> {
    use Operator::{Add, Concat, Subtract};
    match (left, operator, right) {
        (Value::Null, ..) | (.., Value::Null) => Ok(Value::Null),
        (_, Concat, _) => join([left, right], ""),
        (Value::Int(a), _, Value::Int(b)) if operator != Operator::Divide => on_ints(*a, operator, *b),
        (Value::Timestamp(a), Subtract, Value::Timestamp(b)) => Ok(Value::milliseconds(a.as_micros() - b.as_micros())),
        (Value::Timestamp(time), Add, offset) | (offset, Add, Value::Timestamp(time)) => shift(*time, offset, 1),
        (Value::Timestamp(time), Subtract, offset) => shift(*time, offset, -1),
        _ => on_floats(number(left)?, operator, number(right)?),
    }
}

#[inline]
pub fn number(value: &Value) -> Result<f64, Faults> {
    value.as_f64().ok_or(Faults::MISMATCH)
}

#[inline]
pub fn finite(float: f64) -> Result<Value, Faults> {
    if float.is_finite() { Ok(Value::Float(float)) } else { Err(Faults::OVERFLOW) }
}

impl Value {
    /// A span of microseconds as milliseconds: an `INT` if they are whole.
    pub(crate) fn milliseconds(micros: i64) -> Value {
        if micros % 1000 == 0 { Value::Int(micros / 1000) } else { Value::Float(micros as f64 / 1000.0) }
    }
}

#[inline]
fn on_ints(a: i64, operator: Operator, b: i64) -> Result<Value, Faults> {
    let result = match operator {
        Operator::Add => a.checked_add(b),
        Operator::Subtract => a.checked_sub(b),
        Operator::Multiply => a.checked_mul(b),
        _ if b == 0 => return Err(Faults::DIVISION),
        _ => Some(a.wrapping_rem(b)),
    };
    result.map(Value::Int).ok_or(Faults::OVERFLOW)
}

#[inline]
fn on_floats(a: f64, operator: Operator, b: f64) -> Result<Value, Faults> {
    finite(match operator {
        Operator::Add => a + b,
        Operator::Subtract => a - b,
        Operator::Multiply => a * b,
        _ if b == 0.0 => return Err(Faults::DIVISION),
        Operator::Divide => a / b,
        _ => a % b,
    })
}

/// `None` for whatever [`apply`] must judge.
#[inline(always)]
pub fn quietly_on_floats(a: f64, operator: Operator, b: f64) -> Option<f64> {
    let result = match operator {
        Operator::Add => a + b,
        Operator::Subtract => a - b,
        Operator::Multiply => a * b,
        Operator::Divide => a / b,
        _ => return None,
    };
    result.is_finite().then_some(result)
}

fn shift(time: Timestamp, millis: &Value, sign: i64) -> Result<Value, Faults> {
    let micros = match millis {
        Value::Int(whole) => whole.saturating_mul(1000),
        other => (number(other)? * 1000.0).round() as i64,
    };
    let shifted = time.as_micros().saturating_add(micros.saturating_mul(sign));
    Timestamp::from_micros(shifted).map(Value::Timestamp).ok_or(Faults::OVERFLOW)
}
