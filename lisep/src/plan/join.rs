//! A join: for each of its sources, the order in which a new row looks up the others.

use crate::expr::Expr;

pub struct JoinPlan {
    pub sources: Vec<JoinSource>,
    /// Per source, the search that one of its rows starts.
    pub orders: Vec<JoinOrder>,
}

#[derive(Default)]
pub struct JoinSource {
    pub width: usize,
    /// The key of each index. An empty key lists all rows.
    pub indexes: Vec<Vec<Expr>>,
    pub is_table: bool,
    pub has_bounds: bool,
    /// A row that never had a partner is reported when it leaves the window.
    pub reports_when_leaving: bool,
    pub elements: Option<Elements>,
}

/// An `UNNEST`, whose rows are made during a search.
pub struct Elements {
    pub list: Expr,
    /// The row that an element and its place become.
    pub fetch: Vec<Expr>,
}

#[derive(Default)]
pub struct JoinOrder {
    pub checks: Vec<Expr>,
    pub steps: Vec<JoinStep>,
}

pub struct JoinStep {
    pub source: usize,
    pub index: usize,
    pub probe: Vec<Expr>,
    /// A left join's own condition, which decides whether there is a partner.
    pub on: Vec<Expr>,
    /// The other conditions that can be decided once this source is bound.
    pub checks: Vec<Expr>,
    pub unmatched: Unmatched,
}

/// When a source is filled with `NULL`s for want of a partner.
#[derive(Clone, Copy, PartialEq)]
pub enum Unmatched {
    Never,
    AtOnce,
    /// When the row of that source leaves its window.
    WhenItLeaves(usize),
}

impl JoinPlan {
    pub fn has_left_join(&self) -> bool {
        self.orders.iter().flat_map(|order| &order.steps).any(|step| step.unmatched != Unmatched::Never)
    }

    pub fn has_unnest(&self) -> bool {
        self.sources.iter().any(|source| source.elements.is_some())
    }

    /// For messages.
    pub fn name(&self) -> &'static str {
        if self.has_unnest() { "UNNEST" } else { "join" }
    }

    pub fn streams(&self) -> usize {
        self.sources.iter().filter(|source| !source.is_table && source.elements.is_none()).count()
    }

    pub fn has_nested_loop(&self) -> bool {
        self.orders
            .iter()
            .flat_map(|order| &order.steps)
            .any(|step| step.probe.is_empty() && self.sources[step.source].elements.is_none())
    }

    pub fn exprs_mut(&mut self) -> impl Iterator<Item = &mut Expr> {
        let orders = self.orders.iter_mut().flat_map(|order| {
            let steps = order
                .steps
                .iter_mut()
                .flat_map(|step| step.probe.iter_mut().chain(&mut step.on).chain(&mut step.checks));
            order.checks.iter_mut().chain(steps)
        });
        let sources = self.sources.iter_mut().flat_map(|JoinSource { indexes, elements, .. }| {
            indexes.iter_mut().flatten().chain(elements.iter_mut().map(|elements| &mut elements.list))
        });
        sources.chain(orders)
    }
}
