use super::{Expr, Name, SortKey};
use crate::Span;

/// What follows `OVER`, or `WINDOW name AS`.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Over {
    /// The `WINDOW` that it adds to.
    pub base: Option<Name>,
    pub partition_by: Vec<Expr>,
    pub order_by: Vec<SortKey>,
    pub frame: Option<Frame>,
    pub span: Span,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Frame {
    pub unit: FrameUnit,
    pub start: Bound,
    pub end: Bound,
    pub exclude: Option<Exclude>,
    pub span: Span,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum FrameUnit {
    Rows,
    Range,
    Groups,
}

/// With no distance it is `UNBOUNDED`.
#[derive(Debug, Clone, PartialEq)]
pub enum Bound {
    Preceding(Option<Expr>),
    CurrentRow,
    Following(Option<Expr>),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Exclude {
    CurrentRow,
    Group,
    Ties,
}

impl Over {
    pub fn exprs(&self) -> impl Iterator<Item = &Expr> {
        self.partition_by.iter().chain(self.order_by.iter().map(|sort| &sort.key))
    }
}
