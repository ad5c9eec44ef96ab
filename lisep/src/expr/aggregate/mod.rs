//! The aggregate functions, and their state over values that come and go.

mod accumulator;
mod distinct;
mod size;
mod spread;
mod stored;
mod sum;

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
}

impl AggregateFunction {
    /// Whether a value that leaves a window must be shown to it again.
    pub fn evicts_by_value(self) -> bool {
        !matches!(self, Self::Min | Self::Max | Self::First | Self::Last | Self::Collect | Self::CollectDistinct)
    }
}
