//! A mean in which each value counts for as long as it has held.

use crate::codec::stored;

#[derive(Clone, Default)]
pub struct Weighted {
    since: i64,
    until: i64,
    /// Of values times microseconds, between those two.
    sum: f64,
    last: Option<f64>,
    /// A steady value is its own mean, with no rounding.
    has_changed: bool,
}

stored!(Weighted { since, until, sum, last, has_changed });

impl Weighted {
    pub fn push(&mut self, value: f64, time: i64) {
        if self.last.is_none() {
            self.start_at(time);
        }
        self.hold_until(time);
        self.has_changed |= self.until > self.since && self.last != Some(value);
        self.last = Some(value);
    }

    pub fn hold_until(&mut self, time: i64) {
        self.sum += self.last.unwrap_or(0.0) * (time - self.until).max(0) as f64;
        self.until = self.until.max(time);
    }

    /// Keeps only the last value.
    pub fn start_at(&mut self, time: i64) {
        *self = Self { since: time, until: time, last: self.last, ..Self::default() };
    }

    pub fn mean(&self) -> Option<f64> {
        if self.has_changed { Some(self.sum / (self.until - self.since) as f64) } else { self.last }
    }
}
