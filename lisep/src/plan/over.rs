//! Window functions. Each is an aggregate over a frame of rows.

use std::ops::Range;

use epl::Span;
use epl::ast::{Exclude, FrameUnit};

use crate::expr::{Aggregate, Expr};
use crate::value::Value;

#[derive(Clone, PartialEq)]
pub struct WindowCall {
    pub partition: Vec<Expr>,
    pub order: Vec<Expr>,
    pub descending: Vec<bool>,
    pub extent: Extent,
    pub aggregate: Aggregate,
    pub span: Span,
}

/// Its ends count from the current row, and are negative before it. `None` is unbounded.
#[derive(Clone, PartialEq)]
pub struct Extent {
    pub unit: FrameUnit,
    pub start: Option<Value>,
    pub end: Option<Value>,
    pub exclude: Option<Exclude>,
}

impl Extent {
    pub fn rows(start: Option<i64>, end: Option<i64>) -> Self {
        Self { unit: FrameUnit::Rows, start: start.map(Value::Int), end: end.map(Value::Int), exclude: None }
    }
}

impl WindowCall {
    pub fn exprs(&self) -> impl Iterator<Item = &Expr> {
        self.partition.iter().chain(&self.order).chain([&self.aggregate.argument])
    }

    pub fn exprs_mut(&mut self) -> impl Iterator<Item = &mut Expr> {
        self.partition.iter_mut().chain(&mut self.order).chain([&mut self.aggregate.argument])
    }
}

/// What From does for window functions on a stream with no window. The results are numbered through all partitions.
#[derive(Default)]
pub struct OverPlan {
    /// `WHERE`.
    pub condition: Option<Expr>,
    pub partitions: Vec<PartitionPlan>,
    pub qualify: Option<Expr>,
    /// The row that goes on to Select.
    pub row: Vec<Expr>,
    /// The width of the rows that its expressions read, if those come from a join and are not the events.
    pub input_width: Option<usize>,
}

/// The frames that have one `PARTITION BY`.
pub struct PartitionPlan {
    pub key: Vec<Expr>,
    pub frames: Vec<RunningFrame>,
    pub aggregates: Vec<Aggregate>,
}

pub struct RunningFrame {
    pub reach: Reach,
    /// It ends so many rows before the current one.
    pub lag: usize,
    /// Its own, among the partition's.
    pub aggregates: Range<usize>,
}

/// How far back a frame's first row may be.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Reach {
    Time(i64),
    Rows(usize),
    Unbounded,
}

impl OverPlan {
    pub fn uses_time(&self) -> bool {
        self.partitions.iter().flat_map(|own| &own.frames).any(|frame| matches!(frame.reach, Reach::Time(_)))
    }

    pub fn exprs_mut(&mut self) -> impl Iterator<Item = &mut Expr> {
        let partitions = self.partitions.iter_mut().flat_map(|PartitionPlan { key, aggregates, .. }| {
            key.iter_mut().chain(aggregates.iter_mut().map(|aggregate| &mut aggregate.argument))
        });
        self.row.iter_mut().chain(partitions).chain(&mut self.condition).chain(&mut self.qualify)
    }
}
