//! A subquery over a table.

use std::sync::Arc;

use super::{Aggregate, Expr};

/// Its expressions read three members: the table's row, the arguments, and the results of its aggregates.
#[derive(Debug, PartialEq)]
pub struct Lookup {
    /// The number of the table's type, and the slots of its `KEY`.
    pub table: u32,
    pub table_key: Vec<usize>,
    /// These two read the table's row alone, and make its index.
    pub filter: Option<Expr>,
    pub key: Vec<Expr>,
    pub probe: Vec<Expr>,
    pub checks: Option<Expr>,
    pub answer: Answer,
    /// The answer for a key changes only with that key's rows, and is worth keeping.
    pub is_steady: bool,
    /// Equal for those that can share an index.
    pub index: u128,
}

#[derive(Debug, PartialEq)]
pub enum Answer {
    Exists,
    /// Of the only row, or with `DISTINCT` of rows that agree.
    Only {
        item: Expr,
        is_distinct: bool,
    },
    First {
        item: Expr,
        order: Vec<Expr>,
        descending: Vec<bool>,
    },
    Totals {
        item: Expr,
        aggregates: Vec<Aggregate>,
    },
}

impl Lookup {
    pub const ROW: usize = 0;
    pub const ARGUMENTS: usize = 1;
    pub const TOTALS: usize = 2;

    pub fn indexed(self) -> Arc<Self> {
        // A steady answer is kept with the index.
        let steady = self.is_steady.then_some((&self.checks, &self.answer));
        let signature = format!("{:?}", (self.table, &self.filter, &self.key, steady));
        Arc::new(Self { index: twox_hash::XxHash3_128::oneshot(signature.as_bytes()), ..self })
    }
}
