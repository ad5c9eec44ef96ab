//! What becomes of a frame after `WHERE`: its groups, its columns and their order.

use std::sync::Arc;

use super::WindowCall;
use crate::expr::{Aggregate, Expr};
use crate::value::{Shape, Text};

/// A row out of Select is its columns, then its sort keys, then its causality vector if it has one.
#[derive(Default)]
pub struct OutputPlan {
    pub items: Vec<Expr>,
    pub columns: Columns,
    /// Of each frame on its own.
    pub grouping: Option<Grouping>,
    pub having: Option<Expr>,
    /// Over the rows of each frame on its own.
    pub windows: Vec<WindowCall>,
    pub qualify: Option<Expr>,
    pub distinct: bool,
    pub once: Option<(Vec<Expr>, i64)>,
    pub sort_keys: Vec<Expr>,
    pub descending: Vec<bool>,
    pub limit: Option<usize>,
    /// Traces, or lists of them.
    pub causes: Vec<Expr>,
    /// From writes the rows as they are delivered.
    pub is_made_by_from: bool,
    /// It or the `WHERE` before it has a subquery or `FIRED`, which only From can answer.
    pub needs_from: bool,
}

#[derive(PartialEq)]
pub enum Columns {
    Fixed(Arc<Shape>),
    /// Some item is all fields of an undeclared type, so each row is one record, put together by these labels.
    Varying(Vec<Label>),
}

impl Default for Columns {
    fn default() -> Self {
        Self::Fixed(Arc::default())
    }
}

#[derive(Clone, PartialEq)]
pub struct Label {
    /// `None` for all fields of a source.
    pub name: Option<Text>,
    /// What goes before a name that collides.
    pub qualifier: Option<Text>,
}

impl Label {
    pub fn of(name: &Text) -> Self {
        Self { name: Some(name.clone()), qualifier: None }
    }
}

#[derive(Clone)]
pub struct Grouping {
    pub keys: Vec<Expr>,
    pub aggregates: Vec<Aggregate>,
    /// A query's total is one row even if there is nothing to sum up.
    pub has_row_for_none: bool,
}

impl OutputPlan {
    pub fn new(items: Vec<Expr>, columns: Columns) -> Self {
        Self { items, columns, ..Self::default() }
    }

    /// For an operator that makes finished rows: these columns, then a causality vector.
    pub fn passing(shape: Arc<Shape>) -> Self {
        let width = shape.names.len();
        let items = (0..width).map(Expr::slot).collect();
        Self { causes: vec![Expr::slot(width)], ..Self::new(items, Columns::Fixed(shape)) }
    }

    pub fn keeps_all(&self) -> bool {
        self.having.is_none() && self.windows.is_empty() && !self.distinct && self.once.is_none()
    }

    pub fn shape(&self) -> Option<&Arc<Shape>> {
        if let Columns::Fixed(shape) = &self.columns { Some(shape) } else { None }
    }

    /// How many values the columns take.
    #[inline]
    pub fn visible(&self) -> usize {
        if matches!(self.columns, Columns::Fixed(_)) { self.items.len() } else { 1 }
    }

    #[inline]
    pub fn width(&self) -> usize {
        self.visible() + self.sort_keys.len() + usize::from(!self.causes.is_empty())
    }

    /// Every expression that reads the incoming row.
    pub fn exprs_mut(&mut self) -> impl Iterator<Item = &mut Expr> {
        let grouping = self.grouping.iter_mut().flat_map(|grouping| {
            let arguments = grouping.aggregates.iter_mut().map(|aggregate| &mut aggregate.argument);
            grouping.keys.iter_mut().chain(arguments)
        });
        let once = self.once.iter_mut().flat_map(|(keys, _)| keys);
        let windows = self.windows.iter_mut().flat_map(WindowCall::exprs_mut).chain(&mut self.qualify);
        let hidden = self.sort_keys.iter_mut().chain(&mut self.causes);
        self.items.iter_mut().chain(grouping).chain(&mut self.having).chain(once).chain(hidden).chain(windows)
    }
}
