//! An exact sum, from which values can be taken out again without drift.
//!
//! A float is an integer times a power of two. Floats of like size share a band, in which they add as 128-bit
//! integers. Most data falls in the one band that is held inline.

use std::collections::BTreeMap;

use crate::codec::{Decoded, Decoder, Encoder, Stored, stored};
use crate::value::Value;

/// 53 bits of mantissa, shifted by less than this, leave room for 2^31 values and a sign. More carry into the next band.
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

/// The sum of integers alone, or of floats that are all in the usual band. It is not aligned as an `i128` is.
#[derive(Clone, Copy)]
#[repr(Rust, packed(8))]
pub struct Plain(i128);

impl Stored for Plain {
    fn put(&self, out: &mut Encoder) {
        out.put(&{ self.0 });
    }

    fn get(input: &mut Decoder) -> Decoded<Self> {
        input.get().map(Self)
    }
}

impl Plain {
    /// So many numbers cannot overflow it.
    pub const MOST: u32 = 1 << 30;

    #[inline(always)]
    pub fn change(&mut self, by: i128) {
        self.0 += by;
    }

    /// Whether the float is in the usual band.
    #[inline(always)]
    pub fn takes(float: f64) -> bool {
        (0..BAND_WIDTH).contains(&(split(float).1 - USUAL_EXPONENT)) || float == 0.0
    }

    #[inline(always)]
    pub fn change_by_float(&mut self, float: f64, sign: i64) {
        let (mantissa, exponent) = split(float);
        self.0 += i128::from(mantissa * sign) << ((exponent - USUAL_EXPONENT) & 63);
    }

    #[inline(always)]
    pub fn of_floats(self) -> f64 {
        self.0 as f64 * 2_f64.powi(USUAL_EXPONENT)
    }
}

impl Sum {
    pub fn of_ints(count: u32, sum: Plain) -> Self {
        Self { ints: sum.0, count: count.into(), ..Self::default() }
    }

    pub fn of_floats(count: u32, sum: Plain) -> Self {
        Self { usual: sum.0, count: count.into(), floats: count.into(), ..Self::default() }
    }

    /// Its count and its sum if that is plain, and whether it is of floats.
    pub fn as_plain(&self) -> Option<(u32, Plain, bool)> {
        let count =
            u32::try_from(self.count).ok().filter(|count| *count < Plain::MOST && self.other_bands.is_none())?;
        match self.floats {
            0 => Some((count, Plain(self.ints), false)),
            floats => (floats == self.count).then_some((count, Plain(self.usual), true)),
        }
    }

    /// With the other's values added by `sign` 1, or taken out by -1.
    pub fn with(mut self, other: &Self, sign: i64) -> Self {
        self.ints += other.ints * i128::from(sign);
        for (band, total) in other.other_bands.iter().flat_map(|bands| bands.iter()).chain([(&0, &other.usual)]) {
            self.change_band(*band, total * i128::from(sign));
        }
        Self { count: self.count + other.count * sign, floats: self.floats + other.floats * sign, ..self }
    }

    /// Adds the value with `sign` 1, and takes it out with -1. Returns whether it is a number.
    #[inline(always)]
    pub fn change(&mut self, value: &Value, sign: i64) -> bool {
        match *value {
            Value::Int(int) => self.ints += i128::from(int) * i128::from(sign),
            Value::Float(float) => {
                let (mantissa, exponent) = split(float);
                let (signed, shift) = (i128::from(mantissa * sign), exponent - USUAL_EXPONENT);
                self.change_band(shift.div_euclid(BAND_WIDTH), signed << shift.rem_euclid(BAND_WIDTH));
                self.floats += sign;
            }
            _ => return false,
        }
        self.count += sign;
        true
    }

    #[inline]
    fn change_band(&mut self, band: i32, by: i128) {
        if by == 0 {
            return;
        }
        let total =
            if band == 0 { &mut self.usual } else { self.other_bands.get_or_insert_default().entry(band).or_default() };
        *total += by;
        if total.unsigned_abs() >= 1 << 126 {
            let carry = *total >> BAND_WIDTH;
            *total -= carry << BAND_WIDTH;
            self.change_band(band + 1, carry);
        } else if *total == 0 && band != 0 {
            self.other_bands.iter_mut().for_each(|bands| _ = bands.remove(&band));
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
    fn more_values_than_a_band_holds_carry_into_the_next() {
        let mut sum = Sum::default();
        sum.change(&Value::Float(1e9), 1);
        (0..40).for_each(|_| sum = sum.clone().with(&sum, 1));
        assert_eq!((sum.total(), sum.mean()), (Value::Float(1e9 * 2_f64.powi(40)), 1e9));
    }

    #[test]
    fn a_spike_leaves_no_trace() {
        assert_eq!(sum(&[0.1, 1e300, 1e-300, 0.2], &[1e300, 1e-300]), Value::Float(0.1 + 0.2));
        assert_eq!(sum(&[1e16, 1.0, -1e16], &[]), Value::Float(1.0));
        assert_eq!(sum(&[f64::MAX, f64::MAX], &[]), Value::Null);
        assert_eq!(sum(&[f64::MAX, f64::MAX], &[f64::MAX]), Value::Float(f64::MAX));
    }
}
