//! RTE-CEP's shared pool: some rules, their graph, and its state per context instance and partition.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::sync::Arc;

use smallvec::SmallVec;

use super::arena::Arena;
use super::detect::{Impulse, Workspace};
use super::graph::{Graph, Node};
use super::group::NodeId;
use super::partition::{Partitions, Scope};

use super::numbering::Numbering;
use super::timer::{Timer, Turn};
use super::way::Way;
use crate::codec::{Decoded, Decoder, Encoder};
use crate::data::{Event, Outbox, Phase, Upcoming};
use crate::expr::{Expr, Faults, KeyKinds, Row, key_of};
use crate::keyed::{Key, Keyed, Strided};
use crate::model::{Config, StatementStats};
use crate::ops::timers::Timers;
use crate::ops::{Deadline, Interest, Operator};
use crate::plan::{Plan, RulePlan, Scoping, Trigger, TypeId};
use crate::time::NEVER;
use crate::value::Value;

#[derive(Default)]
pub struct Pool {
    pub(super) scoping: Arc<Scoping>,
    pub(super) graph: Graph,
    /// Per leaf. There are none if patterns are not optimised, and an event then visits each node above it.
    pub(super) ways: Vec<Way>,
    /// `None` for a rule that has been removed.
    pub(super) rules: Vec<Option<Rule>>,
    ports: Vec<Port>,
    /// Ascending by type, how many slots of an event are kept, and whether its record is.
    kept: Vec<(TypeId, usize, bool)>,
    /// The same per leaf.
    kept_at: Vec<(usize, bool)>,
    pub(super) scopes: Keyed<Scope>,
    pub(super) partitions: Partitions,
    pub(super) workspace: Workspace,
    /// Per leaf, its instances so far.
    pub(super) seen: Vec<u64>,
    /// Per leaf, and last for the context, the kinds of value that its key has had.
    pub(super) key_kinds: Vec<KeyKinds>,
    /// The bounds of the `INTERVAL` period that has had an event.
    pub(super) period: Option<(i64, i64)>,
    pub(super) scope_timers: Timers,

    pub(super) next_release: i64,
    pub(super) numbering: Numbering,
}

#[derive(Clone)]
pub(super) struct Rule {
    pub plan: Arc<Plan>,
    pub rule: Arc<RulePlan>,
    pub root: NodeId,
    pub dropped: u64,
}

/// In the order in which one event passes them.
#[derive(Clone, Copy)]
enum Port {
    Terminator,
    Initiator,
    Leaf(NodeId),
}

impl Pool {
    /// The rules must have equal scoping, and must not have seen an event.
    pub fn new(plans: &[Arc<Plan>], config: &Config) -> Self {
        let rules = super::sharing::rules_among(plans);
        let specs: Vec<_> = rules.iter().map(|(_, rule)| &rule.root).collect();
        let (graph, roots) = Graph::build(&specs, config.optimise_patterns);
        let mut kept: Vec<_> = rules.iter().flat_map(|(_, rule)| rule.kept.iter().copied()).collect();
        kept.sort_unstable_by_key(|&(event_type, slots, _)| (event_type, Reverse(slots)));
        kept.dedup_by(|later, first| {
            first.2 |= later.0 == first.0 && later.2;
            later.0 == first.0
        });
        let workspace = Workspace {
            made: vec![Vec::new(); graph.nodes.len()],
            counts: vec![Default::default(); graph.buffers.len()],
            max_matches: config.max_matches,
            max_instances: config.max_instances,
            arena: Arena::new(
                BTreeSet::from_iter(rules.iter().flat_map(|(_, rule)| rule.slots_read())).into_iter().collect(),
            ),
            ..Workspace::default()
        };
        let to_rule = |((plan, rule), root): (&(Arc<Plan>, Arc<RulePlan>), _)| {
            Some(Rule { plan: plan.clone(), rule: rule.clone(), root, dropped: 0 })
        };
        let mut pool = Self {
            scoping: Arc::clone(&rules[0].1.scoping),
            rules: rules.iter().zip(roots).map(to_rule).collect(),
            seen: vec![0; graph.nodes.len()],
            key_kinds: vec![KeyKinds::default(); graph.nodes.len() + 1],
            graph,
            kept,
            workspace,
            next_release: NEVER,
            ..Self::default()
        };
        pool.partitions.buffers = Strided::new(pool.graph.buffers.len());
        if pool.scoping.context.is_none() {
            pool.scopes.find_or_insert(&[], Scope::default);
        }
        let kept_at = |node: &Node| node.leaf().map_or((0, false), |leaf| pool.kept(leaf.trigger.event_type));
        pool.kept_at = pool.graph.nodes.iter().map(kept_at).collect();
        pool.retain(|_| true);
        pool
    }

    pub fn statements(&self) -> impl Iterator<Item = &Arc<Plan>> {
        self.rules.iter().flatten().map(|rule| &rule.plan)
    }

    /// Removes the other rules, and the state that only they needed.
    pub fn retain(&mut self, keep: impl Fn(&Plan) -> bool) {
        self.rules.iter_mut().for_each(|rule| drop(rule.take_if(|rule| !keep(&rule.plan))));
        let roots = || self.rules.iter().map(|rule| rule.as_ref().map(|rule| rule.root));
        self.graph.link(roots());
        self.numbering = Numbering::of(&self.graph, roots());
        for (id, _) in self.partitions.table.iter() {
            let unused = self.partitions.buffers[id]
                .iter_mut()
                .zip(&self.graph.buffers)
                .filter(|(_, plan)| plan.readers.is_empty());
            unused.for_each(|(buffer, _)| buffer.clear(&mut self.workspace.arena));
        }
        self.workspace.arena.sweep();
        let with_ways = if self.graph.is_optimised { self.graph.nodes.len() } else { 0 };
        self.ways = (0..with_ways).map(|id| Way::from(id, &self.graph)).collect();
        self.scopes.values_mut().for_each(|scope| scope.deferred.retain(|held| self.rules[held.rule].is_some()));

        let context = self.scoping.context.as_ref();
        let triggers =
            [context.and_then(|c| c.terminator.as_ref()).map(|_| Port::Terminator), context.map(|_| Port::Initiator)];
        let is_leaf_in_use =
            |id: &NodeId| self.graph.nodes[*id].leaf().is_some() && !self.graph.nodes[*id].serves.is_empty();
        let leaves = (0..self.graph.nodes.len()).filter(is_leaf_in_use).map(Port::Leaf);
        self.ports = triggers.into_iter().flatten().chain(leaves).collect();
    }

    fn trigger(&self, port: Port) -> &Trigger {
        let context = self.scoping.context.as_ref();
        let trigger = match port {
            Port::Terminator => context.and_then(|context| context.terminator.as_ref()),
            Port::Initiator => context.map(|context| &context.initiator),
            Port::Leaf(id) => self.graph.nodes[id].leaf().map(|leaf| &leaf.trigger),
        };
        trigger.expect("a port is made from its trigger")
    }

    pub(super) fn kept(&self, event_type: TypeId) -> (usize, bool) {
        self.kept.iter().find(|kept| kept.0 == event_type).map_or((0, false), |kept| (kept.1, kept.2))
    }

    #[inline(never)]
    fn take_at_ports(&mut self, event: &Event, ports: &[u32], out: &mut Outbox) {
        let scope_key: Key = key_of(&self.trigger(self.ports[ports[0] as usize]).scope_key, event, &mut out.eval);
        if scope_key.iter().any(Value::is_null) {
            return drop(out.eval.fail(Faults::NULL_KEY));
        }
        let mut leaves = SmallVec::<[NodeId; 4]>::new();
        for port in ports {
            let port = self.ports[*port as usize];
            let node = if let Port::Leaf(id) = port { id } else { self.graph.nodes.len() };
            self.note_key(node, KeyKinds::of(&scope_key), out);
            match port {
                Port::Terminator => self.scopes.find(&scope_key).into_iter().for_each(|id| self.close(id, out)),
                Port::Initiator => self.open(&scope_key, event, out),
                Port::Leaf(id) => leaves.push(id),
            }
        }
        if !leaves.is_empty()
            && let Some(id) = self.partition_of(&leaves, &scope_key, event, out)
        {
            self.take_operand(id, &leaves, event, out);
        }
    }

    /// The partition that the event belongs to, which is opened if need be.
    #[inline(never)]
    fn partition_of(&mut self, leaves: &[NodeId], scope_key: &[Value], event: &Event, out: &mut Outbox) -> Option<u32> {
        let leaf = self.graph.nodes[leaves[0]].leaf()?;
        let has_context = self.scoping.context.is_some();
        let scope = if has_context { self.scopes.find(scope_key)? } else { 0 };
        if let Some(interval) = &self.scoping.interval {
            self.period = self.period.or_else(|| interval.period_around(out.now));
            self.period.filter(|(start, _)| event.span().0.time >= *start)?;
        }
        let mut key = key_of(&leaf.key, event, &mut out.eval);
        if key.iter().any(Value::is_null) {
            out.eval.fail(Faults::NULL_KEY);
            return None;
        }
        let kinds = KeyKinds::of(&key);
        leaves.iter().for_each(|leaf| self.note_key(*leaf, kinds, out));
        if has_context {
            key.extend(self.scopes.key(scope).iter().cloned());
        }
        let id = self.partitions.find_or_open(&key, scope);
        if has_context {
            self.scopes[scope].partitions.insert(id);
            self.scopes.touch(scope, out.serial);
        }
        Some(id)
    }

    /// As [`partition_of`](Self::partition_of) without a context. It is quicker for no key or one field.
    #[inline(always)]
    fn usual_partition_of(&mut self, leaf: NodeId, event: &Event, out: &mut Outbox) -> Option<u32> {
        match &self.graph.nodes[leaf].leaf()?.key[..] {
            _ if self.scoping.interval.is_some() => {}
            [] if self.partitions.table.len() == 1 => return Some(0),
            [Expr::Column(column)] if !event.get(*column).is_null() => {
                let key = std::slice::from_ref(event.get(*column));
                self.note_key(leaf, KeyKinds::of(key), out);
                return Some(self.partitions.find_or_open(key, 0));
            }
            _ => {}
        }
        self.partition_of(&[leaf], &[], event, out)
    }

    #[inline(always)]
    fn take_operand(&mut self, id: u32, leaves: &[NodeId], event: &Event, out: &mut Outbox) {
        if self.partitions.table[id].idle_at <= out.now {
            self.empty_idle(id);
        }
        self.partitions.table.touch(id, out.serial);
        let (slots, keeps_record) = self.kept_at[leaves[0]];
        self.workspace.last_number += 1;
        let number = self.workspace.last_number;
        let instance = self.workspace.arena.add_event(number, event, slots, keeps_record);
        self.detect(id, Impulse::Event(leaves, number, instance), out);
        self.workspace.arena.let_go(&[instance]);
        let has_key = || self.scoping.context.is_some() || !self.scoping.key.is_empty();
        if self.graph.horizon == NEVER && has_key() && self.is_spent(id) {
            self.remove_partition(id);
        }
    }

    fn is_spent(&self, id: u32) -> bool {
        self.partitions.marks_of(id).is_empty() && self.partitions.buffers[id].iter().all(|buffer| buffer.len() == 0)
    }

    /// Leaves only which rules have reported.
    #[inline(never)]
    fn empty_idle(&mut self, id: u32) {
        self.expire_buffers(id);
        self.partitions.table[id].idle_at = NEVER;
        self.partitions.table.note_change(id);
        self.partitions
            .marks
            .get_mut(id as usize)
            .into_iter()
            .filter(|marks| marks.done.is_empty())
            .for_each(|marks| marks.dropped.clear());
    }

    /// A cancelled timer is left where it is, until such timers may be the most.
    #[cold]
    pub(super) fn tidy_timers(&mut self) {
        self.workspace.timers.retain(|timer| timer.is_live(&self.graph, &self.partitions));
        self.workspace.most_timers = 2 * self.workspace.timers.len() + 64;
    }
}

impl Operator for Pool {
    fn interests(&self) -> Vec<Interest> {
        let Some(first) = self.statements().next() else { return Vec::new() };
        let inputs = self.ports.iter().map(|port| {
            let Trigger { event_type, filter, .. } = self.trigger(*port);
            let owner =
                if let Port::Leaf(id) = port { self.rules[self.graph.nodes[*id].serves[0]].as_ref() } else { None };
            let statement = owner.map_or(first.index, |rule| rule.plan.index);
            Interest { event_type: *event_type, filter: filter.clone(), statement, uses_time: first.uses_time }
        });
        inputs.collect()
    }

    fn take(&mut self, event: &Event, ports: &[u32], out: &mut Outbox) {
        match (ports, self.ports[ports[0] as usize]) {
            ([_], Port::Leaf(id)) if self.scoping.context.is_none() && self.graph.is_optimised => {
                if let Some(partition) = self.usual_partition_of(id, event, out) {
                    self.take_operand(partition, &[id], event, out);
                }
            }
            _ => self.take_at_ports(event, ports, out),
        }
        self.workspace.arena.sweep();
        if self.workspace.timers.len() > self.workspace.most_timers {
            self.tidy_timers();
        }
        if !out.eval.faults.is_empty() {
            let faults = std::mem::take(&mut out.eval.faults);
            self.workspace.faults.extend((0..self.graph.nodes.len()).map(|node| (node, faults)));
            self.charge(out);
        }
    }

    fn anticipate(&self, upcoming: Upcoming) {
        let mut leaves = self.graph.nodes.iter().filter_map(Node::leaf).filter(|_| self.scoping.context.is_none());
        let Some(leaf) = leaves.find(|leaf| leaf.trigger.event_type == upcoming.event_type) else { return };
        let (partitions, hashes) = (&self.partitions, upcoming.hashes(&leaf.key));
        partitions.table.anticipate(
            hashes,
            |id| partitions.buffers.prefetch(id),
            |id, _| partitions.prefetch_held(id, &self.workspace.arena),
        );
    }

    #[inline]
    fn next_deadline(&self) -> Deadline {
        let absence = self.workspace.timers.first().map_or(NEVER, |timer| timer.time);
        let period_end = self.period.map_or(NEVER, |(_, end)| end);
        let other = self.next_release.min(self.scope_timers.next()).min(self.partitions.next_sweep());
        (absence.min(period_end).min(other), Phase::Deadline)
    }

    fn fire(&mut self, out: &mut Outbox) {
        let now = out.now;
        if self.next_release <= now {
            self.release(&self.scopes.ids_by(|scope| scope.opened), |held| held.due <= now, out);
            self.next_release =
                self.scopes.iter().flat_map(|(_, scope)| &scope.deferred).map(|held| held.due).min().unwrap_or(NEVER);
        }
        let mut due = SmallVec::<[Timer; 2]>::new();
        while let Some(timer) = self.workspace.timers.pop_if(|timer| timer.time <= now) {
            if let Some((later, sooner)) = self.workspace.timers.coming() {
                self.partitions.prefetch(later.partition);
                self.partitions.prefetch_held(sooner.partition, &self.workspace.arena);
                self.partitions.table.prefetch_removal(sooner.partition);
            }
            due.push(timer);
        }
        self.ring_in_order(&due, Some(Turn::Timers), out);
        if self.period.take_if(|(_, end)| *end <= now).is_some() {
            let all = self.partitions.table.ids_by(|_| ());
            self.settle_absences(&all, Some(Turn::PeriodEnd), out);
            all.into_iter().for_each(|id| self.remove_partition(id));
        }
        if self.scope_timers.next() <= now {
            let mut closing = self.scope_timers.due(now, &mut self.scopes, |scope| (scope.closes, &mut scope.alarm));
            closing.sort_by_key(|id| self.scopes[*id].opened);
            for id in closing {
                out.order_by(|| self.tie_of_scope(id));
                self.close(id, out);
            }
        }
        let idle = if self.partitions.next_sweep() <= now {
            self.partitions.sweep(now, self.graph.horizon)
        } else {
            Vec::new()
        };
        for (at, &id) in idle.iter().enumerate() {
            if let Some(&[sooner, .., later]) = idle.get(at + 4..at + 9) {
                self.partitions.prefetch(later);
                self.partitions.prefetch_held(sooner, &self.workspace.arena);
                self.partitions.table.prefetch_removal(sooner);
            }
            if self.partitions.marks_of(id).done.is_empty() {
                self.remove_partition(id)
            } else {
                self.empty_idle(id)
            }
            self.workspace.arena.sweep();
        }
        self.workspace.arena.sweep();
    }

    fn finish(&mut self, only: Option<u32>, out: &mut Outbox) {
        let is_chosen = |rule: &Rule| only.is_none_or(|index| rule.plan.index == index);
        let chosen: Vec<bool> = self.rules.iter().map(|rule| rule.as_ref().is_some_and(is_chosen)).collect();
        for id in self.scopes.ids_by(|scope| scope.opened) {
            out.order_by(|| self.tie_of_scope(id));
            self.release(&[id], |held| chosen[held.rule], out);
        }
    }

    fn save_rest(&mut self, out: &mut Encoder) {
        self.save_figures(out);
    }

    fn load_rest(&mut self, input: &mut Decoder, adds_counts: bool) -> Decoded<()> {
        self.load_figures(input, adds_counts)
    }

    fn load_version_1(&mut self, input: &mut Decoder) -> Decoded<()> {
        self.load_whole(input)
    }

    fn report(&mut self, now: i64, stats: &mut [StatementStats]) {
        self.add_figures(now, stats);
    }
}
