//! The kinds of number that Arrow has and the engine does not, there and back.

use arrow_buffer::i256;
use lisep::Value;

/// A float holds any decimal of up to 15 digits.
const EXACT_BELOW: u128 = 10_u128.pow(15);
const POWERS: [f64; 16] = [1., 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9, 1e10, 1e11, 1e12, 1e13, 1e14, 1e15];

/// By way of its shortest decimal, so that `0.1` equals a statement's `0.1`.
pub fn widened(short: f32) -> f64 {
    let mut rounded = POWERS[..10].iter().map(|power| (f64::from(short) * power).round_ties_even() / power);
    let quickly = (short.abs() < 1e6).then(|| rounded.find(|wide| *wide as f32 == short)).flatten();
    quickly.unwrap_or_else(|| short.to_string().parse().unwrap_or(f64::NAN))
}

/// A whole number beyond 64 bits is text, as in any other input.
pub fn of_whole(whole: impl TryInto<i64> + ToString + Copy) -> Value {
    whole.try_into().map_or_else(|_| whole.to_string().into(), Value::Int)
}

pub fn whole(value: &Value) -> Option<i128> {
    match value {
        Value::Int(int) => Some((*int).into()),
        Value::Text(text) => text.parse().ok().filter(|wide| of_whole(*wide) == *value),
        _ => None,
    }
}

/// The error has the number, which no float can hold.
pub fn of_decimal(unscaled: i256, scale: i8) -> Result<Value, String> {
    let small = unscaled.to_i128().filter(|own| own.unsigned_abs() < EXACT_BELOW).map(|own| own as i64);
    match small.zip(POWERS.get(scale as usize)) {
        Some((small, _)) if scale == 0 => return Ok(Value::Int(small)),
        Some((small, power)) => return Ok(Value::Float(small as f64 / power)),
        None => {}
    }
    let (sign, places) = (if unscaled.is_negative() { "-" } else { "" }, usize::from(scale.unsigned_abs()));
    let digits = unscaled.to_string().replace('-', "");
    if scale <= 0 {
        let text = format!("{sign}{digits}{}", "0".repeat(places));
        return Ok(text.parse().map_or_else(|_| text.into(), Value::Int));
    }
    let padded = format!("{digits:0>width$}", width = places + 1);
    let (before, after) = padded.split_at(padded.len() - places);
    let text = format!("{sign}{before}.{}", after.trim_end_matches('0'));
    let text = text.trim_end_matches('.');
    text.parse().ok().filter(|float: &f64| float.to_string() == text).map(Value::Float).ok_or_else(|| text.to_owned())
}

/// The unscaled digits, if they say it exactly.
pub fn decimal(value: &Value, precision: u8, scale: u8) -> Option<i128> {
    let unscaled = match *value {
        Value::Float(float) if scale > 0 => {
            let quickly = POWERS.get(usize::from(scale)).map(|power| ((float * power).round(), power));
            match quickly.filter(|(unscaled, power)| unscaled.abs() < EXACT_BELOW as f64 && unscaled / *power == float)
            {
                Some((unscaled, _)) => unscaled as i128,
                None => {
                    let (text, width) = (float.to_string(), usize::from(scale));
                    let (before, after) = text.split_once('.').unwrap_or((&text, ""));
                    format!("{before}{after:0<width$}").parse().ok().filter(|_| after.len() <= width)?
                }
            }
        }
        _ => whole(value).filter(|_| scale == 0)?,
    };
    (unscaled.unsigned_abs() < 10_u128.checked_pow(precision.into())?).then_some(unscaled)
}

#[test]
fn a_short_float_is_the_number_that_it_prints_as() {
    let spread = (0..u32::MAX).step_by(40_009).map(f32::from_bits).filter(|short| short.is_finite());
    for short in spread.chain((-20_000..20_000).map(|cents| cents as f32 / 100.0)) {
        assert_eq!(widened(short) as f32, short);
        assert_eq!(widened(short).to_string().len(), short.to_string().len(), "{short}");
    }
}

#[test]
fn a_decimal_comes_back_or_is_refused() {
    let trips = [
        (1234, 2, Value::Float(12.34)),
        (-5, 3, Value::Float(-0.005)),
        (7, 0, Value::Int(7)),
        (12_340_000_000_000_000_000, 18, Value::Float(12.34)),
        (-3_000_000_000_000_000_000, 18, Value::Float(-3.0)),
        (0, 18, Value::Float(0.0)),
        (i128::from(i64::MAX), 0, Value::Int(i64::MAX)),
        (10_i128.pow(20), 0, "100000000000000000000".into()),
    ];
    for (unscaled, scale, value) in trips {
        assert_eq!(of_decimal(i256::from_i128(unscaled), scale as i8), Ok(value.clone()));
        assert_eq!(decimal(&value, 38, scale), Some(unscaled));
    }
    assert_eq!(of_decimal(i256::from_i128(12), -2), Ok(Value::Int(1200)));
    assert_eq!(of_decimal(i256::from_i128(123_456_789_012_345_678), 18), Err("0.123456789012345678".to_owned()));
    assert_eq!([decimal(&Value::Float(0.125), 10, 2), decimal(&Value::Float(100.0), 4, 2)], [None, None]);
}
