//! Aggregates over frames and over sliding windows.

mod accumulator;
mod sliding;
mod spread;
mod sum;

pub use accumulator::Accumulator;
pub use sliding::SlidingGroups;

use crate::expr::Expr;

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

#[derive(Debug, Clone, PartialEq)]
pub struct Aggregate {
    pub function: AggregateFunction,
    pub argument: Expr,
}
