//! What `explain` says of a statement's clauses.

use epl::ast;

use crate::expr::{Expr, Indexable, Test};
use crate::model::Stage;
use crate::plan::{GroupingMode, OutputPlan};

pub fn filter_note(filter: Option<&Expr>) -> &'static str {
    match filter.and_then(Indexable::of).map(|indexable| indexable.test) {
        Some(Test::Equal) => " (in the filter index, by equality)",
        Some(_) => " (in the filter index, by range)",
        None => "",
    }
}

/// Notes on the clauses after the join.
pub fn clause_notes(select: &ast::Select, output: &OutputPlan) -> Vec<(Stage, String)> {
    let list = |lead: &str, items: Vec<String>| (!items.is_empty()).then(|| format!("{lead}{}", items.join(", ")));
    let aggregation = output.grouping.as_ref().map(|grouping| match grouping.mode {
        GroupingMode::Frame => "aggregates each frame".to_owned(),
        _ => "aggregates incrementally, as events enter and leave".to_owned(),
    });
    let notes = [
        (Stage::Where, select.condition.as_ref().map(ToString::to_string)),
        (Stage::Select, Some(select.projection.to_string())),
        (Stage::Select, list("GROUP BY ", select.group_by.iter().map(ToString::to_string).collect())),
        (Stage::Select, aggregation),
        (Stage::Select, select.having.as_ref().map(|having| format!("HAVING {having}"))),
        (Stage::Select, select.once.as_ref().map(|once| format!("ONCE {once}"))),
        (Stage::Order, list("by ", select.order_by.iter().map(ToString::to_string).collect())),
        (Stage::Order, select.limit.map(|limit| format!("LIMIT {limit}"))),
        (Stage::Listeners, select.expires_on.as_ref().map(|date| format!("told of its expiry on {date}"))),
    ];
    notes.into_iter().filter_map(|(stage, note)| Some((stage, note?))).collect()
}
