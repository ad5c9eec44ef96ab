//! What `explain` says of a statement's clauses.

use epl::ast;

use crate::expr::{Expr, Indexable, Test};
use crate::model::Stage;
use crate::plan::OutputPlan;

pub fn filter_note(filter: Option<&Expr>) -> &'static str {
    match filter.and_then(Indexable::of).map(|indexable| indexable.test) {
        Some(Test::Equal) => " (in the filter index, by equality)",
        Some(_) => " (in the filter index, by range)",
        None if filter.is_some_and(is_covered) => " (in the filter index)",
        None => "",
    }
}

fn is_covered(filter: &Expr) -> bool {
    match filter {
        Expr::And(parts) => parts.iter().any(is_covered),
        Expr::Or(parts) => parts.iter().all(is_covered),
        _ => {
            Indexable::of(filter).is_some()
                || filter.text_test().is_some_and(|(_, pattern)| pattern.needles().is_some())
        }
    }
}

/// Notes on the clauses after the join. Each stands at the stage that does its work.
pub fn clause_notes(
    select: &ast::Select,
    is_grouped: bool,
    needs_where: bool,
    output: &OutputPlan,
) -> Vec<(Stage, String)> {
    let list = |lead: &str, items: Vec<String>| (!items.is_empty()).then(|| format!("{lead}{}", items.join(", ")));
    let is_summarised = is_grouped && output.grouping.is_none();
    let grouper = if is_summarised { Stage::From } else { Stage::Select };
    let aggregation = is_grouped
        .then(|| if is_summarised { "aggregates as events arrive" } else { "aggregates each frame" }.to_owned());
    let qualifier = if output.qualify.is_some() || output.having.is_some() { Stage::Select } else { Stage::From };
    let tested = if needs_where { "" } else { " (From tests it)" };
    let notes = [
        (Stage::Where, select.condition.as_ref().map(|condition| format!("{condition}{tested}"))),
        (Stage::Select, Some(select.projection.to_string())),
        (grouper, list("GROUP BY ", select.group_by.iter().map(ToString::to_string).collect())),
        (grouper, aggregation),
        (grouper, select.having.as_ref().map(|having| format!("HAVING {having}"))),
        (
            Stage::Select,
            (!output.windows.is_empty()).then(|| "window functions over the rows of each frame".to_owned()),
        ),
        (qualifier, select.qualify.as_ref().map(|qualify| format!("QUALIFY {qualify}"))),
        (Stage::Select, select.once.as_ref().map(|once| format!("ONCE {once}"))),
        (Stage::Order, list("by ", select.order_by.iter().map(ToString::to_string).collect())),
        (Stage::Order, select.limit.map(|limit| format!("LIMIT {limit}"))),
        (Stage::Listeners, select.expires_on.as_ref().map(|date| format!("told of its expiry on {date}"))),
    ];
    notes.into_iter().filter_map(|(stage, note)| Some((stage, note?))).collect()
}
