//! The variance of a queue, without subtraction, and so without drift.
//!
//! The queue is two stacks. The older part holds a running total from each value to the boundary, and the newer
//! part one total. When the older part runs out, the newer is totalled again to take its place: amortized O(1).

use crate::codec::stored;
use crate::prefetch::prefetch;
use crate::value::{allocation, list_of};

/// Below this, a square has lost digits.
const LEAST_EXACT_SQUARE: f64 = 1e-290;

/// Of numbers, or of the moments of whole panes.
#[derive(Clone)]
pub struct Spread<Part, Total = Moments> {
    /// Oldest last.
    older: Vec<Total>,
    newer: Total,
    /// The values in `newer`, if they are to leave again.
    newer_values: Vec<Part>,
}

pub trait Merge: Copy + Default {
    fn merge(self, newer: Self) -> Self;
}

stored!(Spread<Part, Total> { older, newer, newer_values });
stored!(Moments { count, mean, spread });

impl<Part: Copy + Into<Total>, Total: Merge> Spread<Part, Total> {
    pub fn of(first: Part, slides: bool) -> Box<Self> {
        Box::new(Self { older: Vec::new(), newer: first.into(), newer_values: Vec::from_iter(slides.then_some(first)) })
    }

    #[inline]
    pub fn push(&mut self, part: Part, slides: bool) {
        self.newer = self.newer.merge(part.into());
        self.newer_values.extend(slides.then_some(part));
    }

    #[inline]
    pub fn evict(&mut self) {
        if self.older.is_empty() {
            let mut total = Total::default();
            self.older.extend(self.newer_values.drain(..).rev().map(|part| {
                total = part.into().merge(total);
                total
            }));
            self.newer = Total::default();
        }
        self.older.pop();
    }

    #[inline]
    pub fn moments(&self) -> Total {
        self.older.last().map_or(self.newer, |older| older.merge(self.newer))
    }

    pub fn heap_bytes(&self) -> usize {
        // The newer values move over all at once, so with any older ones both lists have had that length.
        let all = self.older.len() + self.newer_values.len();
        list_of::<Part>(all) + if self.older.is_empty() { 0 } else { allocation(all * size_of::<Total>()) }
    }

    #[inline(always)]
    pub fn prefetch(&self) {
        prefetch(self.older.as_ptr_range().end.wrapping_sub(1));
        prefetch(self.older.as_ptr_range().end.wrapping_sub(2));
        prefetch(self.newer_values.as_ptr_range().end);
    }
}

#[derive(Clone, Copy, Default)]
pub struct Moments {
    count: f64,
    mean: f64,
    /// The sum of squared deviations. Where a float cannot hold that, it is minus the population's deviation instead.
    spread: f64,
}

impl From<f64> for Moments {
    #[inline(always)]
    fn from(mean: f64) -> Self {
        Self { count: 1.0, mean, spread: 0.0 }
    }
}

impl Moments {
    #[inline]
    pub fn sample_deviation(self) -> Option<f64> {
        (self.count > 1.0).then(|| match self.spread {
            0.0.. => (self.spread / (self.count - 1.0)).sqrt(),
            _ => -self.spread * (self.count / (self.count - 1.0)).sqrt(),
        })
    }

    pub fn sample_variance(self) -> Option<f64> {
        if self.spread < 0.0 {
            self.sample_deviation().map(|own| own * own)
        } else {
            (self.count > 1.0).then(|| self.spread / (self.count - 1.0))
        }
    }
}

impl Merge for Moments {
    /// By Chan's formula.
    #[inline]
    fn merge(self, other: Self) -> Self {
        if self.count == 0.0 || other.count == 0.0 {
            return if self.count == 0.0 { other } else { self };
        }
        let (count, gap) = (self.count + other.count, other.mean - self.mean);
        let between = gap * gap * self.count * other.count / count;
        let spread = self.spread + other.spread + between;
        let is_in_range = spread.is_finite() && (spread >= LEAST_EXACT_SQUARE || gap == 0.0);
        if !is_in_range || self.spread.min(other.spread) < 0.0 {
            return self.merge_without_squares(other);
        }
        Self { count, mean: self.mean + gap * other.count / count, spread }
    }
}

impl Moments {
    #[cold]
    fn merge_without_squares(self, other: Self) -> Self {
        let count = self.count + other.count;
        let (own_share, other_share) = (self.count / count, other.count / count);
        let within = f64::hypot(self.deviation() * own_share.sqrt(), other.deviation() * other_share.sqrt());
        let half_gap = other.mean / 2.0 - self.mean / 2.0;
        let between = half_gap * (2.0 * (own_share * other_share).sqrt());
        let shift = half_gap * other_share;
        Self { count, mean: self.mean + shift + shift, spread: -within.hypot(between) }
    }

    fn deviation(self) -> f64 {
        if self.spread < 0.0 { -self.spread } else { (self.spread / self.count).sqrt() }
    }
}
