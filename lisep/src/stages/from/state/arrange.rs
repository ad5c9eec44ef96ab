//! Adding and removing statements. Work that several changes can share waits for the next chunk.

use std::any::Any;
use std::collections::BTreeMap;
use std::mem::take;
use std::sync::Arc;

use super::FromState;
use super::records::Parcel;
use crate::data::{Batch, Events, Outbox, Share, Step};
use crate::model::Route;
use crate::ops::{Operator, Pool, SlidingWindow, Table, operator_for, pools_of, shares_an_operator, sharing_windows};
use crate::plan::{Plan, Source, SourcePlan, TypeId};
use crate::stages::from::node::Node;
use crate::stages::from::shards::Shards;

/// A table is copied into a join so many rows at a time.
const ROWS_AT_A_TIME: usize = 1024;

impl FromState {
    pub fn store(&mut self, plan: &Arc<Plan>) {
        let index = plan.index as usize;
        self.is_arranged = false;
        self.plans.set(plan.index, Some(Arc::clone(plan)));
        self.routes.resize(self.routes.len().max(index + 1), Route::default());
        self.inputs.ranks.resize(self.routes.len(), 0);
        (self.routes[index], self.inputs.ranks[index]) = (plan.stages_with_work(), plan.order());
        self.with_subqueries.extend((!plan.lookups.is_empty()).then_some(plan.index));
        self.depths.add(plan, plan.produces.as_ref().is_some_and(|(made, _)| self.layouts[made].declared.is_some()));
        self.budget.iter_mut().filter(|_| plan.split.is_some()).for_each(|budget| budget.expect_more());

        // A replacement also takes over the events that wait in the reorder buffer.
        let since = if plan.rank == plan.serial && self.clock.waiting() > 0 { self.first_arrival } else { 0 };
        if shares_an_operator(plan) {
            return drop(self.newcomers.insert((plan.serial, plan.index), (Arc::clone(plan), since)));
        }
        if let Source::Table(event_type, _) = &plan.source {
            self.tables.insert(*event_type, plan.index);
            self.clock.timed_tables.extend(self.layouts[event_type].is_timed_table().then_some(*event_type));
        }
        let mut parts = self.new_node(std::slice::from_ref(plan), since);
        self.copy_tables_into(&mut parts);
        self.put(0, parts);
    }

    /// Returns the route of the statement that was in the index.
    pub fn revoke(&mut self, index: u32) -> Route {
        let Some(plan) = self.plans.set(index, None) else { return Route::default() };
        self.is_arranged = false;
        self.depths.remove(index);

        self.with_subqueries.remove(&index);
        self.troubles.retain(|own| own.statement != index);
        if let Source::Table(event_type, _) = &plan.source {
            self.tables.remove(event_type);
            self.clock.forget_table(*event_type);
            self.drop_copies_of(*event_type);
        }
        self.drop_state(&plan);
        plan.route()
    }

    /// Leaves it with no operator.
    pub(super) fn drop_state(&mut self, &Plan { index, serial, .. }: &Plan) {
        self.is_arranged = false;
        self.newcomers.remove(&(serial, index));
        self.narrowed.remove(&index);
        if let Some(depth) = self.level_of.set(index, None) {
            let mut parts = self.levels[depth].remove(index);
            if parts[0].statements.len() > 1 {
                self.narrow(&mut parts, |other| other.index != index);
                self.put(depth, parts);
            }
        }
    }

    /// The parts of a statement's operator, if it is of this kind.
    pub(super) fn operators_of<T: Operator>(&mut self, index: u32) -> impl Iterator<Item = &mut T> {
        let levels =
            self.level_of.get(index).and_then(|depth| self.levels.get_mut(*depth)).into_iter().flat_map(Shards::levels);
        levels.filter_map(move |level| level.nodes.serving_mut(index)?.operator_as())
    }

    pub(super) fn follows_usage(&self) -> bool {
        self.budget.is_some() || self.chain.is_some()
    }

    /// An empty node for statements that can share one: a part for each shard, or only one if it cannot be split.
    pub(super) fn new_node(&mut self, plans: &[Arc<Plan>], since: u64) -> Vec<Node> {
        self.node_for(self.config.shards(), plans, since)
    }

    fn node_for(&mut self, shards: usize, plans: &[Arc<Plan>], since: u64) -> Vec<Node> {
        self.last_node_id += 1;
        let split = Plan::common_split(plans).ok().filter(|_| shards > 1).map(Arc::new);
        let of = if split.is_some() { shards } else { 1 };
        let part = |number| {
            let split = split.clone().map(|split| (split, Share { number, of }));
            let mut part = Node::new(operator_for(plans, &self.config), plans, split, (self.last_node_id, since));
            if self.follows_usage() {
                part.for_each_register(|keys| _ = keys.usage());
            }
            part
        };
        (0..of).map(part).collect()
    }

    pub(super) fn node_from(&mut self, parcel: Parcel, shards: usize, plans: &[Arc<Plan>], since: u64) -> Vec<Node> {
        let mut parts = self.node_for(shards, plans, since);
        parcel.unpack(&mut parts, self.follows_usage()).expect("a node reads what it has written");
        parts
    }

    /// Gives a statement's node the layout that a restore would, without the room that keys or statements have left.
    pub(super) fn repack(&mut self, index: u32) {
        self.repack_for(self.config.shards(), index);
    }

    /// A hopping window that ends gives many rows for each key. Merging those would take several times their own
    /// memory, and the limit on them would count for each shard, so it is made whole first.
    #[cold]
    pub(super) fn gather_hopping_windows(&mut self, only: Option<u32>) {
        let hops = |plan: &&Arc<Plan>| plan.split().is_ok() && plan.lone_source().is_some_and(|own| own.has_overlaps());
        let indexes = self.plans.iter().filter(hops).map(|plan| plan.index);
        let ending: Vec<u32> = indexes.filter(|index| only.is_none_or(|own| own == *index)).collect();
        ending.into_iter().for_each(|index| self.repack_for(1, index));
    }

    fn repack_for(&mut self, shards: usize, index: u32) {
        let Some(&depth) = self.level_of.get(index) else { return };
        let mut parts = self.levels[depth].remove(index);
        let (parcel, plans, since) = (Parcel::of(&mut parts), take(&mut parts[0].statements), parts[0].since);
        drop(parts);
        let mut parts = self.node_from(parcel, shards, &plans, since);
        self.copy_tables_into(&mut parts);
        self.put(depth, parts);
    }

    /// Leaves a shared node only some of its statements, until it is repacked.
    pub(super) fn narrow(&mut self, parts: &mut [Node], keep: impl Fn(&Plan) -> bool) {
        for part in &mut *parts {
            part.operator_as::<Pool>().into_iter().for_each(|pool| pool.retain(&keep));
            part.operator_as::<SlidingWindow>().into_iter().for_each(|window| window.retain(&keep));
            part.statements.retain(|plan| keep(plan));
            part.onces.retain(|once| keep(&once.plan));
        }
        self.narrowed.insert(parts[0].statements[0].index);
    }

    pub(super) fn table(&self, event_type: TypeId) -> Option<&Table> {
        let index = *self.tables.get(&event_type)?;
        let node = self.levels[*self.level_of.get(index)?].serving(index).next()?;
        (&*node.operator as &dyn Any).downcast_ref()
    }

    /// Gives a join the rows that its tables have.
    pub(super) fn copy_tables_into(&mut self, parts: &mut [Node]) {
        let plan = Arc::clone(&parts[0].statements[0]);
        let Source::Query(query) = &plan.source else { return };
        let (mut batch, mut events) = (Batch::default(), Events::default());
        let mut out = Outbox::new(&mut batch);
        (out.step, out.now) = (Step::before(self.inputs.first_item), self.clock.now());
        for (source, port) in query.sources.iter().zip(0..).filter(|(source, _)| source.is_table()) {
            let rows = self.table(source.event_type).into_iter().flat_map(Table::rows);
            let rows: Vec<_> =
                rows.filter_map(|(row, trace)| Some((row.as_record()?.clone(), trace.clone()))).collect();
            let Some(intake) = self.intakes.get(source.event_type) else { continue };
            for some in rows.chunks(ROWS_AT_A_TIME) {
                for (record, trace) in some {
                    let start = events.values.len();
                    intake.write_fields(record.shape(), record.values(), false, &mut events);
                    if intake.finish(start, false, &mut events).is_ok() {
                        events.last_extra().trace = trace.clone();
                    }
                }
                for part in &mut *parts {
                    (0..events.items.len()).for_each(|at| part.take(&events.event(at, 0), &[port], &mut out));
                }
                events.clear();
            }
        }
        self.troubles.append(&mut batch.troubles);
    }

    pub(super) fn put(&mut self, depth: usize, parts: Vec<Node>) {
        let shards = self.config.shards();
        self.levels.extend((self.levels.len()..=depth).map(|depth| Shards::new(depth, shards)));
        let first = &parts[0].statements[0];
        // Filters of one type stay together, since each shard that had some would look every event up in an index.
        let is_filter = |own: &&Arc<SourcePlan>| first.split.is_none() && (own.filter.is_some() || own.wish.is_some());
        let place = first.lone_source().filter(is_filter).map_or(parts[0].id as usize, |own| own.event_type.index());
        parts[0].statements.iter().for_each(|plan| _ = self.level_of.set(plan.index, Some(depth)));
        self.levels[depth].insert(parts, place);
        self.is_arranged = false;
    }

    /// A new statement can feed some rules of a pool and not the others. Each part then keeps a copy of the state.
    pub(super) fn put_at_its_depth(&mut self, mut parts: Vec<Node>) {
        let depth = self.depths.of(parts[0].statements[0].index);
        let others = parts[0].statements.iter().map(|plan| plan.index).filter(|index| self.depths.of(*index) != depth);
        let others: Vec<u32> = others.collect();
        if !others.is_empty() {
            let mut rest =
                self.node_from(Parcel::of(&mut parts), self.config.shards(), &parts[0].statements, parts[0].since);
            self.narrow(&mut rest, |rule| others.contains(&rule.index));
            self.narrow(&mut parts, |rule| !others.contains(&rule.index));
            self.put_at_its_depth(rest);
        }
        self.put(depth, parts);
    }

    pub(super) fn settle_depths(&mut self) {
        for index in self.depths.settle() {
            if let Some(former) = self.level_of.get(index).copied().filter(|depth| *depth != self.depths.of(index)) {
                let parts = self.levels[former].remove(index);
                self.put_at_its_depth(parts);
            }
        }
    }

    pub(super) fn arrange(&mut self) {
        if self.is_arranged {
            return;
        }
        self.settle_depths();
        take(&mut self.narrowed).into_iter().for_each(|index| self.repack(index));
        let mut alike = BTreeMap::<_, Vec<_>>::new();
        for (plan, since) in take(&mut self.newcomers).into_values() {
            alike.entry((self.depths.of(plan.index), since)).or_default().push(plan);
        }
        for ((depth, since), plans) in alike {
            for sharing in pools_of(&plans, &self.config).into_iter().chain(sharing_windows(&plans)) {
                let parts = self.new_node(&sharing, since);
                self.put(depth, parts);
            }
        }
        self.rounds = self.depths.rounds().max(1);
        let shards = self.config.shards();
        self.levels.extend((self.levels.len()..self.rounds).map(|depth| Shards::new(depth, shards)));
        self.levels.iter_mut().for_each(|shards| shards.settle(self.clock.now()));
        self.inputs.derived.resize_with(self.rounds, Events::default);
        self.copy_tables_for_subqueries();
        self.is_arranged = true;
    }
}
