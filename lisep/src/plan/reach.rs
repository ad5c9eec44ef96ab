//! How far back the events go that a statement's state depends on. It may say too far, and never too near.

use std::collections::BTreeMap;
use std::sync::Arc;

use epl::ast::Combinator;

use super::{
    Catalog, Holding, NodeSpec, OverPlan, Plan, Reach, Role, RulePlan, Source, SourcePlan, TypeId, WindowKind,
};
use crate::model::StatementId;

/// `None` stands for no bound.
fn sum(parts: impl IntoIterator<Item = Option<i64>>) -> Option<i64> {
    parts.into_iter().try_fold(0, |sum: i64, part| sum.checked_add(part?))
}

impl Plan {
    /// In microseconds. It is 0 if there is no state.
    pub fn reach(&self) -> Option<i64> {
        sum(self.with_parts().map(Self::own_reach))
    }

    pub fn has_state(&self) -> bool {
        self.reach() != Some(0)
    }

    fn own_reach(&self) -> Option<i64> {
        match &self.source {
            // Which row it lets through depends on the last that it did.
            _ if self.output.once.is_some() => None,
            Source::Query(query) => {
                let is_alone = query.sources.iter().filter(|own| own.is_stream()).count() == 1;
                let windows = sum(query.sources.iter().map(|own| of_window(own, is_alone)));
                // Whether an event has had a partner depends on a window's worth before it.
                let partners =
                    if self.join.as_ref().is_some_and(|join| join.has_left_join()) { windows } else { Some(0) };
                sum([windows, partners, query.over.as_deref().map_or(Some(0), of_frames)])
            }
            Source::Rule(rule) => sum([of_rule(rule), Some(self.needs.ancestry)]),
            Source::Adapter(_) => Some(0),
            Source::RowPattern(_) | Source::Episode(_) | Source::Rfid(_) | Source::Table(..) => None,
        }
    }
}

/// Beside another stream, what a batch or a period has released stays until the next.
fn of_window(source: &SourcePlan, is_alone: bool) -> Option<i64> {
    let length = match &source.window {
        _ if !source.is_stream() => Some(0),
        WindowKind::Batch { size: 1, .. } if is_alone && source.per.is_empty() => Some(0),
        WindowKind::LastTime(length) if source.previous.is_empty() => Some(*length),
        // A mean over time starts from the period before, and months and days vary in length.
        WindowKind::Periodic(periods) if is_alone && !source.including_empty => periods.length.roughly().checked_mul(3),
        _ => None,
    };
    sum([length, Some(source.idle.unwrap_or(0))])
}

fn of_frames(over: &OverPlan) -> Option<i64> {
    over.partitions.iter().flat_map(|own| &own.frames).try_fold(1, |longest, frame| match frame.reach {
        Reach::Time(length) if frame.lag == 0 => Some(length.max(longest)),
        _ => None,
    })
}

fn of_rule(rule: &RulePlan) -> Option<i64> {
    let is_scoped = rule.scoping.context.is_some() || rule.scoping.interval.is_some();
    if rule.reports_once || is_scoped || !matches!(rule.hold, Holding::None) { None } else { of_node(&rule.root) }
}

/// Where matches use instances up, each match depends on the one before.
fn of_node(node: &NodeSpec) -> Option<i64> {
    let NodeSpec::Group(group) = node else { return Some(0) };
    if !group.only_reads() || group.parts.iter().any(|part| part.aging.is_some()) {
        return None;
    }
    let span = if group.combinator == Combinator::Or { Some(0) } else { group.within };
    sum([span, span, Some(group.absent_for.unwrap_or(0))]
        .into_iter()
        .chain(group.parts.iter().map(|part| of_node(&part.node))))
}

impl Catalog {
    /// The statements whose rows reach these plans, through any others, in the order of creation.
    #[cfg_attr(not(feature = "store"), allow(dead_code))]
    pub fn feeders<'a>(&self, plans: impl IntoIterator<Item = &'a Plan>) -> Vec<Arc<Plan>> {
        let taken = |plan: &Plan| plan.with_parts().flat_map(Plan::takes).copied().collect::<Vec<TypeId>>();
        let (mut found, mut unvisited) = (BTreeMap::new(), Vec::from_iter(plans.into_iter().flat_map(taken)));
        while let Some(event_type) = unvisited.pop() {
            for writer in self.writers(event_type).filter(|plan| plan.role.is_a_statement()) {
                if found.insert(writer.rank, Arc::clone(writer)).is_none() {
                    unvisited.extend(taken(writer));
                }
            }
        }
        found.into_values().collect()
    }

    /// The names of the statements that read what this one makes, in the order of creation.
    pub fn dependants(&self, plan: &Plan) -> Vec<StatementId> {
        let readers = plan.gives().into_iter().flat_map(|(made, _)| self.readers(*made));
        let others = readers.filter(|own| own.role != Role::Internal && own.id != plan.id);
        BTreeMap::from_iter(others.map(|own| (own.rank, own.id.clone()))).into_values().collect()
    }

    /// For a statement that is to make its type no more.
    pub fn warning_of_losing(&self, plan: &Plan) -> Option<String> {
        let names: Vec<_> = self.dependants(plan).iter().map(|name| format!("`{name}`")).collect();
        let (_, made) = plan.gives().filter(|_| !names.is_empty())?;
        Some(format!("the `{made}` that it made is read by {}", names.join(", ")))
    }
}
