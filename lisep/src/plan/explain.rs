//! Saying how statements will run.

use std::collections::BTreeMap;
use std::fmt::Write;

use epl::ast;

use super::chains::depths;
use super::{Catalog, GroupingMode, OutputPlan, Plan, Role, Source};
use crate::Config;
use crate::expr::Expr;
use crate::flow::Stage;
use crate::ops::filter_index::{Indexable, Test};
use crate::ops::pattern::pools_of;

pub(super) fn filter_note(filter: Option<&Expr>) -> &'static str {
    match filter.and_then(Indexable::of).map(|indexable| indexable.test) {
        Some(Test::Equal) => " (in the filter index, by equality)",
        Some(_) => " (in the filter index, by range)",
        None => "",
    }
}

/// Notes on the clauses after the join.
pub(super) fn clauses(select: &ast::Select, output: &OutputPlan) -> Vec<(Stage, String)> {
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

/// Shows the rules as they are shared when all are created together.
pub fn explain(catalog: &Catalog, config: &Config) -> String {
    let plans = catalog.plans();
    let depths = depths(&plans.iter().map(|plan| &**plan).collect::<Vec<&Plan>>());
    let mut by_depth = BTreeMap::<_, Vec<_>>::new();
    plans.iter().zip(&depths).for_each(|(plan, depth)| by_depth.entry(depth).or_default().push(plan.clone()));
    let pools: Vec<_> = by_depth.values().flat_map(|plans| pools_of(plans, config)).collect();
    let trees: BTreeMap<_, _> =
        pools.iter().flat_map(|pool| pool.statements().map(|plan| (plan.slot, pool.explain(plan.slot)))).collect();

    let mut text = String::new();
    for (plan, depth) in plans.iter().zip(depths).filter(|(plan, _)| plan.role != Role::Internal) {
        let route: Vec<_> = plan.route().stages().map(|stage| stage.to_string()).collect();
        let _ = writeln!(text, "{}: {}\n  route      {} (depth {depth})", plan.id, plan.text, route.join(" -> "));
        let tree = trees.get(&plan.slot).into_iter().flatten().map(|line| (Stage::From, line.clone()));
        let feeds = plan
            .produces
            .iter()
            .map(|(_, name)| (Stage::Listeners, format!("feeds its rows back as events of type {name}")));
        let mut notes: Vec<_> = plan.notes.iter().cloned().chain(tree).chain(feeds).collect();
        notes.sort_by_key(|(stage, _)| *stage);
        for (index, (stage, note)) in notes.iter().enumerate() {
            let heading = if index > 0 && notes[index - 1].0 == *stage { String::new() } else { stage.to_string() };
            let _ = writeln!(text, "  {heading:<10} {note}");
        }
        text.push('\n');
    }
    text.push_str("Classification table (an event touches only the statements that name its type):\n");
    for (id, layout) in &catalog.layouts {
        let readers =
            catalog.readers(*id).filter(|plan| plan.role != Role::Internal || matches!(plan.source, Source::Table(..)));
        let names: Vec<_> = readers.map(|plan| plan.id.to_string()).collect();
        if !names.is_empty() {
            let _ = writeln!(text, "  {}: {}", layout.name, names.join(", "));
        }
    }
    text
}
