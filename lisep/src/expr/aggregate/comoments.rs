//! How two numbers vary together.

use super::spread::Merge;
use crate::codec::stored;

/// Each pair of fields is for `y` and `x`, in the order of SQL's arguments.
#[derive(Clone, Copy, Default)]
pub struct Comoments {
    count: f64,
    means: [f64; 2],
    /// The sums of squared deviations, and of the products of the two.
    squares: [f64; 2],
    products: f64,
}

stored!(Comoments { count, means, squares, products });

impl Comoments {
    pub fn of(means: [f64; 2]) -> Self {
        Self { count: 1.0, means, ..Self::default() }
    }

    pub fn slope(self) -> Option<f64> {
        (self.squares[1] > 0.0).then(|| self.products / self.squares[1])
    }

    pub fn correlation(self) -> Option<f64> {
        let [y, x] = self.squares;
        (y > 0.0 && x > 0.0).then(|| (self.products / (y.sqrt() * x.sqrt())).clamp(-1.0, 1.0))
    }
}

impl Merge for Comoments {
    fn merge(self, other: Self) -> Self {
        if self.count == 0.0 || other.count == 0.0 {
            return if self.count == 0.0 { other } else { self };
        }
        let (count, gaps) = (self.count + other.count, [0, 1].map(|at| other.means[at] - self.means[at]));
        let weight = self.count * other.count / count;
        Self {
            count,
            means: [0, 1].map(|at| self.means[at] + gaps[at] * other.count / count),
            squares: [0, 1].map(|at| self.squares[at] + other.squares[at] + gaps[at] * gaps[at] * weight),
            products: self.products + other.products + gaps[0] * gaps[1] * weight,
        }
    }
}
