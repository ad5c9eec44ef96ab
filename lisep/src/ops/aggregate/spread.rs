//! The variance of a queue, without subtraction, and so without drift.
//!
//! The queue is two stacks. The older part holds a running total from each value to the boundary, and the newer
//! part one total. When the older part runs out, the newer is totalled again to take its place: amortized O(1).

use crate::snapshot::stored;

#[derive(Clone, Default)]
pub struct Spread {
    /// Oldest last.
    older: Vec<Moments>,
    newer: Moments,
    /// The values in `newer`, if they are to leave again.
    newer_values: Vec<f64>,
}

stored!(Spread { older, newer, newer_values });
stored!(Moments { count, mean, squared_deviations });

impl Spread {
    pub fn push(&mut self, number: f64, slides: bool) {
        self.newer = self.newer.merge(Moments::of(number));
        self.newer_values.extend(slides.then_some(number));
    }

    pub fn evict(&mut self) {
        if self.older.is_empty() {
            let mut total = Moments::default();
            self.older.extend(self.newer_values.drain(..).rev().map(|number| {
                total = Moments::of(number).merge(total);
                total
            }));
            self.newer = Moments::default();
        }
        self.older.pop();
    }

    pub fn sample_deviation(&self) -> Option<f64> {
        let all = self.older.last().map_or(self.newer, |older| older.merge(self.newer));
        (all.count > 1.0).then(|| (all.squared_deviations / (all.count - 1.0)).sqrt())
    }
}

#[derive(Clone, Copy, Default)]
struct Moments {
    count: f64,
    mean: f64,
    squared_deviations: f64,
}

impl Moments {
    fn of(mean: f64) -> Self {
        Self { count: 1.0, mean, squared_deviations: 0.0 }
    }

    /// By Chan's formula.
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
