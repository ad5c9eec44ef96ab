//! Telling the rules of the faults and limits that their nodes have met, and holding back the rows that a limit has
//! put in doubt.

use epl::ast::{Combinator, Use};

use super::Pool;
use super::detect::Limit;
use super::graph::Graph;
use super::group::NodeId;
use super::partition::{Dropped, clear_buffers_of};
use crate::data::Outbox;
use crate::expr::KeyKinds;
use crate::keyed::describe_key;
use crate::plan::{Gap, GroupSpec};
use crate::time::NEVER;

impl Graph {
    /// Whether a match of the rule could be wrong for want of what was dropped. `exceeded` are this event's drops.
    #[cold]
    pub(super) fn is_in_doubt(&self, rule: usize, all: &[Dropped], exceeded: &[(NodeId, Limit)], now: i64) -> bool {
        all.iter().any(|dropped| {
            let is_fresh = exceeded.iter().any(|(node, _)| *node == dropped.node);
            self.doubt(rule, dropped.node).is_some_and(|lasts| is_fresh || now < dropped.until.saturating_add(lasts))
        })
    }

    /// For how long after a node's rest the rule could report part of a run, a wrong pick, or an absence that was
    /// none. `None` if what the node has lost can only take matches away.
    fn doubt(&self, rule: usize, lost: NodeId) -> Option<i64> {
        let spec_of = |id: &NodeId| {
            let node = Some(&self.nodes[*id]).filter(|node| node.serves.contains(&rule))?;
            Some(&*node.group()?.spec)
        };
        let own = look_back(spec_of(&lost)?);
        let above = self.nodes[lost].upward.iter().filter(|id| **id != lost).filter_map(spec_of);
        let needs_all = |spec: &GroupSpec| {
            spec.has_repetition()
                || spec.reports_unmatched
                || spec.using != Use::Each
                || spec.parts.len() > spec.positives
        };
        if own.is_none() && !above.clone().any(needs_all) {
            return None;
        }
        // A node may look back for its bound, and then wait as long.
        let reach = above.map(|spec| spec.within.map_or(NEVER, |within| within + spec.absent_for.unwrap_or(within)));
        Some(reach.fold(own.unwrap_or(0), i64::saturating_add))
    }
}

/// How long ago a node can have missed an instance that would change a match. `None` if no match of it depends on
/// instances other than its own and later ones.
fn look_back(spec: &GroupSpec) -> Option<i64> {
    let has_gap = |is_meant: fn(Gap) -> bool| spec.parts.iter().any(|part| part.gap.is_some_and(is_meant));
    let is_unordered = spec.combinator != Combinator::Seq;
    let looks_before_its_start = spec.parts[0].at_least.is_some()
        || spec.using == Use::First
        || has_gap(|gap| matches!(gap, Gap::Before | Gap::Around))
        || (is_unordered && (spec.has_repetition() || spec.reports_unmatched));
    let looks_between =
        spec.has_repetition() || spec.using != Use::Each || has_gap(|gap| matches!(gap, Gap::Between(_)));
    match spec.within {
        _ if !looks_before_its_start && !looks_between => None,
        Some(within) if spec.waits() || spec.reports_unmatched => Some(within + spec.absent_for.unwrap_or(within)),
        Some(within) => Some(within),
        None => Some(if looks_before_its_start { NEVER } else { spec.absent_for.unwrap_or(0) }),
    }
}

impl Pool {
    #[inline(always)]
    pub(super) fn note_key(&mut self, place: usize, kinds: KeyKinds, out: &mut Outbox) {
        if self.key_kinds[place].add(kinds) {
            self.report_key_kinds(place, out);
        }
    }

    #[cold]
    fn report_key_kinds(&self, place: usize, out: &mut Outbox) {
        let is_concerned = |rule: &usize| self.graph.nodes.get(place).is_none_or(|node| node.serves.contains(rule));
        for rule in (0..self.rules.len()).filter(is_concerned).filter_map(|rule| self.rules[rule].as_ref()) {
            out.report_key_kinds(rule.plan.index, self.key_kinds[place]);
        }
    }

    /// Charges the trouble met at each node to the rules above it.
    #[cold]
    pub(super) fn charge(&mut self, out: &mut Outbox) {
        for (node, faults) in self.workspace.faults.drain(..) {
            for rule in self.graph.nodes[node].serves.iter().filter_map(|rule| self.rules[*rule].as_ref()) {
                out.eval.faults = faults;
                out.charge(rule.plan.index);
            }
        }
    }

    #[cold]
    pub(super) fn report_limits(&mut self, id: u32, out: &mut Outbox) {
        let key = describe_key(&self.partitions.table.key(id)[..self.scoping.key.len()]);
        let (matches, instances) = (self.workspace.max_matches, self.workspace.max_instances);
        for (node, limit) in self.workspace.exceeded.drain(..) {
            // The event has gone on through the node since, and what it left there has parts missing.
            clear_buffers_of(node, &mut self.partitions.buffers[id], &self.graph, &mut self.workspace.arena);
            let reason = match limit {
                Limit::Matches => format!(
                    "one event gave it too many combinations (`max_matches` is {matches}); USE NEXT or a repetition such as X{{5,}} gives fewer"
                ),
                Limit::Instances => {
                    format!("it held more than {instances} instances (`max_instances`); WITHIN or CAPACITY bounds them")
                }
            };
            for &index in &self.graph.nodes[node].serves {
                let Some(rule) = &mut self.rules[index] else { continue };
                rule.dropped += 1;
                let fate = match self.graph.doubt(index, node) {
                    Some(NEVER) => "gives no more rows, since they could lack what it held",
                    Some(1..) => "gives no rows while they could lack what it held",
                    _ => "rests for its WITHIN, if it has one",
                };
                out.report_limit(&rule.plan.id, format!("the partition{key} was dropped, and {fate}: {reason}"));
            }
        }
        let held = &mut self.scopes[self.partitions.table[id].scope()].deferred;
        for (index, rule) in self.rules.iter_mut().enumerate() {
            let (Some(rule), own) = (rule, held.iter().filter(|held| held.rule == index).count()) else { continue };
            if own > instances {
                held.retain(|held| held.rule != index);
                rule.dropped += own as u64;
                out.report_limit(
                    &rule.plan.id,
                    format!("its held matches were dropped: there were more than {instances} (`max_instances`)"),
                );
            }
        }
    }
}
