//! What From does for a statement with one windowed source, so that the window can keep accumulators and not events.

use super::Grouping;
use crate::expr::Expr;

/// Its expressions read the event, and what [`PREVIOUS`](Self::PREVIOUS) and [`RESULTS`](Self::RESULTS) stand for.
#[derive(Clone, Default)]
pub struct Summary {
    /// `WHERE`.
    pub condition: Option<Expr>,
    /// Only a sliding window may have none.
    pub grouping: Option<Grouping>,
    /// What a group keeps of its first event. Unless the window slides, `having` and `row` read this as the event.
    pub sample: Vec<Expr>,
    pub having: Option<Expr>,
    /// The row that goes on to Select.
    pub row: Vec<Expr>,
    /// In version 1 of the stored format, Select has its groups.
    pub was_kept_by_select: bool,
}

impl Summary {
    /// The member whose slots are the values of the `PREV` calls.
    pub const PREVIOUS: u16 = 1;
    /// The member whose slots are the results of the aggregates.
    pub const RESULTS: u16 = 2;

    pub fn keys(&self) -> &[Expr] {
        self.grouping.as_ref().map_or(&[], |grouping| &grouping.keys)
    }

    pub fn aggregates(&self) -> &[crate::expr::Aggregate] {
        self.grouping.as_ref().map_or(&[], |grouping| &grouping.aggregates)
    }
}
