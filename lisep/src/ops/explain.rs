//! Saying how statements will run.

use std::collections::BTreeMap;
use std::fmt::Write;

use super::{Pool, pools_of, sharing_windows};
use crate::model::Stage;
use crate::plan::{Catalog, Plan, Role, Source, Unsplit, depths};

/// Shows the rules as they are shared when all are created together.
pub fn explain(catalog: &Catalog) -> String {
    let plans = catalog.plans_and_parts();
    let depths = depths(&plans);
    let mut by_depth = BTreeMap::<_, Vec<_>>::new();
    plans.iter().zip(&depths).for_each(|(plan, depth)| by_depth.entry(depth).or_default().push(plan.clone()));
    let pools: Vec<_> = by_depth
        .values()
        .flat_map(|plans| pools_of(plans, &catalog.config))
        .map(|plans| Pool::new(&plans, &catalog.config))
        .collect();
    let trees: BTreeMap<_, _> =
        pools.iter().flat_map(|pool| pool.statements().map(|plan| (plan.index, pool.explain(plan.index)))).collect();

    let shared = pools.iter().map(|pool| pool.statements().cloned().collect::<Vec<_>>());
    let shared = shared.chain(by_depth.values().flat_map(|plans| sharing_windows(plans)));
    let splits: BTreeMap<_, _> = shared
        .flat_map(|plans| {
            let split = Plan::common_split(&plans).map(drop);
            plans.into_iter().map(move |plan| (plan.index, split))
        })
        .collect();

    let mut text = String::new();
    for (plan, depth) in plans.iter().zip(depths).filter(|(plan, _)| plan.role != Role::Internal) {
        let route: Vec<_> = plan.route().stages().map(|stage| stage.to_string()).collect();
        let part = plan.produces.as_ref().filter(|_| matches!(plan.role, Role::Part(_)));
        let part = part.map(|(_, name)| format!(", its {name}")).unwrap_or_default();
        let _ = writeln!(text, "{}{part}: {}\n  route      {} (depth {depth})", plan.id, plan.text, route.join(" -> "));
        let _ = writeln!(text, "  key        {}", plan.partitioning.describe(&catalog.layouts));
        let threads = match plan.split().and_then(|own| splits.get(&plan.index).unwrap_or(&Ok(())).map(|()| own)) {
            Ok(_) if catalog.config.counts_derived_events_closely() => {
                "one, since `max_derived_events` has been lowered".to_owned()
            }
            Ok(split) => format!("all of From's, split by {}", split.describe(&catalog.layouts)),
            Err(Unsplit(reason)) => format!("one, since {reason}"),
        };
        let _ = writeln!(text, "  threads    {threads}");
        let tree = trees.get(&plan.index).into_iter().flatten().map(|line| (Stage::From, line.clone()));
        let feeds = plan
            .produces
            .iter()
            .map(|(_, name)| (Stage::Listeners, format!("feeds its rows back as events of type {name}")));
        let adapts =
            plan.adapter().map(|own| (Stage::Listeners, format!("its rows are input events of type {}", own.into.1)));
        let mut notes: Vec<_> = plan.notes.iter().cloned().chain(tree).chain(feeds).chain(adapts).collect();
        notes.sort_by_key(|(stage, _)| *stage);
        for (index, (stage, note)) in notes.iter().enumerate() {
            let heading = if index > 0 && notes[index - 1].0 == *stage { String::new() } else { stage.to_string() };
            let _ = writeln!(text, "  {heading:<10} {note}");
        }
        text.push('\n');
    }
    text.push_str("Classification table (an event touches only the statements that name its type):\n");
    for (id, layout) in catalog.layouts.iter().filter(|(_, layout)| layout.is_public()) {
        let readers =
            catalog.readers(*id).filter(|plan| plan.role != Role::Internal || matches!(plan.source, Source::Table(..)));
        let mut seen = ahash::AHashSet::new();
        let names: Vec<_> = readers.filter(|plan| seen.insert(plan.rank)).map(|plan| plan.id.to_string()).collect();
        if !names.is_empty() {
            let _ = writeln!(text, "  {}: {}", layout.name, names.join(", "));
        }
    }
    text
}
