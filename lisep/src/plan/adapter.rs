//! `ON INPUT`: the entrance makes its rows and sends them on as input. From only shows them to its listeners.

use std::sync::Arc;

use super::{Columns, TypeId};
use crate::expr::Expr;
use crate::value::{Shape, Text};

/// Its expressions read the event as member 0, and an element of each list as the next members.
pub struct AdapterPlan {
    pub from: TypeId,
    pub into: (TypeId, Text),
    pub filter: Option<Expr>,
    pub lists: Vec<Unnest>,
    /// `WHERE`, and the `ON` of inner joins.
    pub checks: Vec<Expr>,
    pub items: Vec<Expr>,
    pub columns: Columns,
    /// The fields of the events that it makes, if they are known.
    pub shape: Option<Arc<Shape>>,
}

pub struct Unnest {
    pub list: Expr,
    /// The `ON` of a left join.
    pub outer: Option<Vec<Expr>>,
}
