//! The aggregate functions, and their state over values that come and go.

mod accumulator;
mod spread;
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
