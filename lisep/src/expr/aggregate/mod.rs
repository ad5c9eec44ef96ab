//! The aggregate functions, and their state over values that come and go.

mod accumulator;
mod comoments;
mod distinct;
mod rare;
mod size;
mod sketch;
mod spread;
mod stored;
mod sum;
mod weighted;

pub use accumulator::Accumulator;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum AggregateFunction {
    Count,
    CountDistinct,
    Sum,
    Avg,
    Min,
    Max,
    Stddev,
    Percentile(f64),
    First,
    Last,
    Collect,
    CollectDistinct,
    Variance,
    /// These two take `NULL` too.
    FirstValue,
    LastValue,
    /// These four take pairs. The first two go by the second of each, and give the pair.
    MinBy,
    MaxBy,
    Correlation,
    Slope,
    RoughCountDistinct,
    RoughQuantile(f64),
    /// It takes pairs of a value and its time, and only a period's end completes it.
    TimeWeightedAvg,
    /// These three take a window's sort key, in the order of the rows.
    Rank,
    DenseRank,
    /// It only reports a key that is less than the one before it.
    InOrder,
}

impl AggregateFunction {
    /// Whether a value that leaves a window must be shown to it again.
    pub fn evicts_by_value(self) -> bool {
        !self.picks_one() && !matches!(self, Self::Collect | Self::CollectDistinct)
    }

    #[inline(always)]
    pub fn takes_nulls(self) -> bool {
        matches!(self, Self::FirstValue | Self::LastValue | Self::Rank | Self::DenseRank)
    }

    fn is_rare(self) -> bool {
        matches!(
            self,
            Self::Correlation
                | Self::Slope
                | Self::RoughCountDistinct
                | Self::RoughQuantile(_)
                | Self::TimeWeightedAvg
                | Self::Rank
                | Self::DenseRank
        )
    }

    /// Its result is one of its values.
    #[inline(always)]
    pub fn picks_one(self) -> bool {
        use AggregateFunction::*;
        matches!(self, Min | Max | First | Last | FirstValue | LastValue | MinBy | MaxBy | InOrder)
    }
}
