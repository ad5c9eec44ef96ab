//! Sums and variances over a queue, without subtraction, and so without drift.
//!
//! The queue is two stacks. The older part holds a running total from each value to the boundary, and the newer
//! part one total. When the older part runs out, the newer is totalled again to take its place: amortized O(1).

use std::collections::VecDeque;

use crate::Value;

pub trait Total: Copy + Default {
    /// The total of one value, which is a number or `NULL`.
    fn of(value: &Value) -> Self;
    fn merge(self, other: Self) -> Self;
}

#[derive(Clone, Default)]
pub struct Totals<T> {
    /// Oldest last.
    older: Vec<T>,
    newer: T,
}

impl<T: Total> Totals<T> {
    #[inline]
    pub fn push(&mut self, value: &Value) {
        self.newer = self.newer.merge(T::of(value));
    }

    /// Takes out the oldest of `values`, which are all those pushed and not yet taken out.
    #[inline]
    pub fn evict(&mut self, values: &VecDeque<Value>) {
        if self.older.is_empty() {
            let mut total = T::default();
            self.older.extend(values.iter().rev().map(|value| {
                total = T::of(value).merge(total);
                total
            }));
            self.newer = T::default();
        }
        self.older.pop();
    }

    #[inline]
    pub fn total(&self) -> T {
        self.older.last().map_or(self.newer, |older| older.merge(self.newer))
    }
}

/// Integers add exactly. Floats carry their rounding error along, as in Neumaier's summation.
#[derive(Clone, Copy, Default)]
pub struct Sum {
    pub ints: i128,
    floats: f64,
    error: f64,
    pub count: u64,
    pub has_floats: bool,
}

impl Sum {
    #[inline]
    pub fn as_f64(&self) -> f64 {
        // Converting 128 bits is a library call.
        let ints = i64::try_from(self.ints).map_or_else(|_| self.ints as f64, |small| small as f64);
        (ints + self.floats) + self.error
    }
}

impl Total for Sum {
    #[inline]
    fn of(value: &Value) -> Self {
        match *value {
            Value::Int(int) => Self { ints: int.into(), count: 1, ..Self::default() },
            Value::Float(floats) => Self { floats, count: 1, has_floats: true, ..Self::default() },
            _ => Self::default(),
        }
    }

    #[inline]
    fn merge(self, other: Self) -> Self {
        let floats = self.floats + other.floats;
        let other_share = floats - self.floats;
        let lost = (self.floats - (floats - other_share)) + (other.floats - other_share);
        Self {
            ints: self.ints + other.ints,
            floats,
            error: self.error + other.error + lost,
            count: self.count + other.count,
            has_floats: self.has_floats | other.has_floats,
        }
    }
}

/// Merged by Chan's formula.
#[derive(Clone, Copy, Default)]
pub struct Spread {
    count: f64,
    mean: f64,
    squared_deviations: f64,
}

impl Spread {
    pub fn sample_deviation(&self) -> Option<f64> {
        (self.count > 1.0).then(|| (self.squared_deviations / (self.count - 1.0)).sqrt())
    }
}

impl Total for Spread {
    fn of(value: &Value) -> Self {
        value.as_f64().map_or_else(Self::default, |mean| Self { count: 1.0, mean, squared_deviations: 0.0 })
    }

    fn merge(self, other: Self) -> Self {
        if self.count == 0.0 || other.count == 0.0 {
            return if self.count == 0.0 { other } else { self };
        }
        let (count, gap) = (self.count + other.count, other.mean - self.mean);
        let between = gap * gap * self.count * other.count / count;
        let squared_deviations = self.squared_deviations + other.squared_deviations + between;
        Self { count, mean: self.mean + gap * other.count / count, squared_deviations }
    }
}
