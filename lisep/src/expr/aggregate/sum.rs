//! An exact sum, from which values can be taken out again without drift.
//!
//! A float is an integer times a power of two. Floats of like size share a band, in which they add as 128-bit
//! integers. Most data falls in the one band that is held inline.

use std::collections::BTreeMap;

use crate::codec::stored;
use crate::value::Value;

/// 53 bits of mantissa, shifted by less than this, leave room for 2^31 values and a sign.
const BAND_WIDTH: i32 = 42;
/// The usual band holds the floats from 2^-12 up to 2^30.
const USUAL_EXPONENT: i32 = -64;

#[derive(Clone, Default)]
pub struct Sum {
    ints: i128,
    usual: i128,
    #[allow(clippy::box_collection, reason = "it is rarely there, and this keeps a sum within a cache line")]
    other_bands: Option<Box<BTreeMap<i32, i128>>>,
    count: i64,
    floats: i64,
}

stored!(Sum { ints, usual, other_bands, count, floats });

impl Sum {
    /// Adds the value with `sign` 1, and takes it out with -1. Returns whether it is a number.
    #[inline(always)]
    pub fn change(&mut self, value: &Value, sign: i64) -> bool {
        match *value {
            Value::Int(int) => self.ints += i128::from(int) * i128::from(sign),
            Value::Float(float) => {
                let (mantissa, exponent) = split(float);
                let (signed, shift) = (i128::from(mantissa * sign), exponent - USUAL_EXPONENT);
                if (0..BAND_WIDTH).contains(&shift) {
                    self.usual += signed << shift;
                } else if signed != 0 {
                    self.change_other_band(signed, shift);
                }
                self.floats += sign;
            }
            _ => return false,
        }
        self.count += sign;
        true
    }

    fn change_other_band(&mut self, mantissa: i128, shift: i32) {
        let (bands, band) = (self.other_bands.get_or_insert_default(), shift.div_euclid(BAND_WIDTH));
        let total = bands.entry(band).or_default();
        *total += mantissa << shift.rem_euclid(BAND_WIDTH);
        if *total == 0 {
            bands.remove(&band);
            self.other_bands.take_if(|bands| bands.is_empty());
        }
    }

    pub fn is_empty(&self) -> bool {
        self.count == 0
    }

    /// `NULL` if it overflows.
    #[inline]
    pub fn total(&self) -> Value {
        if self.floats > 0 { self.as_f64().into() } else { i64::try_from(self.ints).ok().into() }
    }

    #[inline]
    pub fn mean(&self) -> f64 {
        let mean = self.as_f64() / self.count as f64;
        // The sum may overflow, though a mean never does.
        if mean.is_finite() { mean } else { self.add_bands(-64) / self.count as f64 * 2_f64.powi(64) }
    }

    #[inline]
    fn as_f64(&self) -> f64 {
        match (self.ints, &self.other_bands) {
            (0, None) => self.usual as f64 * 2_f64.powi(USUAL_EXPONENT),
            (ints, None) if self.usual == 0 => ints as f64,
            _ => self.add_bands(0),
        }
    }

    /// Each band is cut into floats that are exact, and those are added with their rounding errors carried along. The
    /// result is the sum times `2^scale`.
    fn add_bands(&self, scale: i32) -> f64 {
        let others = self.other_bands.iter().flat_map(|bands| bands.iter().rev());
        let others = others.map(|(band, total)| (*total, USUAL_EXPONENT + band * BAND_WIDTH));
        let (mut sum, mut error) = (0.0, 0.0);
        for (mut rest, exponent) in others.chain([(self.ints, 0), (self.usual, USUAL_EXPONENT)]) {
            let exponent = exponent + scale;
            while rest != 0 {
                let piece = rest as f64;
                rest -= piece as i128;
                // In two steps, since the power alone may be out of range.
                let term = piece * 2_f64.powi(exponent / 2) * 2_f64.powi(exponent - exponent / 2);
                let next: f64 = sum + term;
                error += if f64::abs(sum) >= term.abs() { (sum - next) + term } else { (term - next) + sum };
                sum = next;
            }
        }
        sum + error
    }
}

/// The float as `mantissa * 2^exponent`.
#[inline(always)]
fn split(float: f64) -> (i64, i32) {
    let (biased, fraction) = ((float.to_bits() >> 52 & 0x7ff) as i32, (float.to_bits() & ((1 << 52) - 1)) as i64);
    let mantissa = fraction | i64::from(biased != 0) << 52;
    (if float < 0.0 { -mantissa } else { mantissa }, biased.max(1) - 1075)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sum(added: &[f64], taken_out: &[f64]) -> Value {
        let mut sum = Sum::default();
        added.iter().for_each(|float| assert!(sum.change(&Value::Float(*float), 1)));
        taken_out.iter().for_each(|float| assert!(sum.change(&Value::Float(*float), -1)));
        sum.total()
    }

    #[test]
    fn one_float_of_any_size_comes_back_as_it_was() {
        for float in [0.0, 5e-324, -2.5e-310, f64::MIN_POSITIVE, 1e-5, 0.1, -7.25, 1e9, 3e18, f64::MAX, f64::MIN] {
            assert_eq!(sum(&[float], &[]), Value::Float(float));
        }
    }

    #[test]
    fn a_spike_leaves_no_trace() {
        assert_eq!(sum(&[0.1, 1e300, 1e-300, 0.2], &[1e300, 1e-300]), Value::Float(0.1 + 0.2));
        assert_eq!(sum(&[1e16, 1.0, -1e16], &[]), Value::Float(1.0));
        assert_eq!(sum(&[f64::MAX, f64::MAX], &[]), Value::Null);
        assert_eq!(sum(&[f64::MAX, f64::MAX], &[f64::MAX]), Value::Float(f64::MAX));
    }
}
