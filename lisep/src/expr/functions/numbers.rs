use super::Outcome;
use crate::expr::Faults;
use crate::expr::arithmetic::{finite, number};
use crate::value::Value;

const EARTH_RADIUS_METRES: f64 = 6_371_008.8;

pub fn on_float(args: &[Value], function: fn(f64) -> f64) -> Outcome {
    finite(function(number(&args[0])?))
}

pub fn extreme(args: &[Value], winning: std::cmp::Ordering) -> Outcome {
    let pick =
        |best, next| Ok(if Value::compare(next, best).ok_or(Faults::MISMATCH)? == winning { next } else { best });
    args.iter().try_fold(&args[0], pick).cloned()
}

pub fn sign(value: &Value) -> Outcome {
    number(value).map(|number| Value::Int(i64::from(number > 0.0) - i64::from(number < 0.0)))
}

/// The first tiles take the rows that are left over.
pub fn tile(row: i64, rows: i64, tiles: i64) -> Outcome {
    if tiles < 1 {
        return Err(Faults::OVERFLOW);
    }
    let (size, larger) = (rows / tiles, rows % tiles);
    let after_larger = row - 1 - larger * (size + 1);
    Ok(Value::Int(1 + if after_larger < 0 { (row - 1) / (size + 1) } else { larger + after_larger / size.max(1) }))
}

pub fn with_sign(value: &Value, of_int: fn(i64) -> Option<i64>, of_float: fn(f64) -> f64) -> Outcome {
    let Value::Int(int) = value else { return Ok(of_float(number(value)?).into()) };
    of_int(*int).map(Value::Int).ok_or(Faults::OVERFLOW)
}

pub fn to_whole(value: &Value, round: fn(f64) -> f64) -> Outcome {
    Ok(if let Value::Int(_) = value { value.clone() } else { int_if_it_fits(round(number(value)?)) })
}

fn int_if_it_fits(float: f64) -> Value {
    Value::Float(float).as_i64().map_or(Value::Float(float), Value::Int)
}

/// Halves go away from zero.
pub fn round(value: &Value, digits: i64) -> Outcome {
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
pub fn distance(args: &[Value]) -> Outcome {
    let angle = |index: usize| number(&args[index]).map(f64::to_radians);
    let (from_lat, from_lon, to_lat, to_lon) = (angle(0)?, angle(1)?, angle(2)?, angle(3)?);
    let haversine = |angle: f64| (angle / 2.0).sin().powi(2);
    let chord = haversine(to_lat - from_lat) + from_lat.cos() * to_lat.cos() * haversine(to_lon - from_lon);
    finite(2.0 * EARTH_RADIUS_METRES * chord.clamp(0.0, 1.0).sqrt().asin())
}
