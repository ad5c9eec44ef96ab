//! Adding and removing statements. Work that several changes can share waits for the next chunk.

use std::any::Any;
use std::collections::BTreeMap;
use std::mem::take;
use std::sync::Arc;

use super::FromState;
use crate::data::{Batch, Events, Outbox};
use crate::model::Route;
use crate::ops::{Operator, Pool, SlidingWindow, Table, own_operator, pools_of, sharing_windows};
use crate::plan::{Plan, Source, TypeId};
use crate::stages::from::level::Level;
use crate::stages::from::nodes::Node;

fn as_pool(operator: &mut Box<dyn Operator>) -> Option<&mut Pool> {
    (&mut **operator as &mut dyn Any).downcast_mut()
}

fn node_of_pool(pool: Pool, since: u64) -> Node {
    let statements = pool.statements().cloned().collect();
    Node::new(Box::new(pool), statements, since)
}

/// A shared node with only some of its statements.
fn narrowed(Node { mut operator, mut statements, since, .. }: Node, keep: impl Fn(&Plan) -> bool) -> Node {
    as_pool(&mut operator).into_iter().for_each(|pool| pool.retain(&keep));
    (&mut *operator as &mut dyn Any)
        .downcast_mut()
        .into_iter()
        .for_each(|window: &mut SlidingWindow| window.retain(&keep));
    statements.retain(|plan| keep(plan));
    Node::new(operator, statements, since)
}

impl FromState {
    /// A reader of a table puts the rows that the table already has into `table_rows`.
    pub fn store(&mut self, plan: &Arc<Plan>, table_rows: &mut Batch) {
        let index = plan.index as usize;
        self.is_arranged = false;
        self.plans.set(plan.index, Some(Arc::clone(plan)));
        self.routes.resize(self.routes.len().max(index + 1), Route::default());
        self.ranks.resize(self.routes.len(), 0);
        (self.routes[index], self.ranks[index]) = (plan.stages_with_work(), plan.rank);
        self.depths.add(plan, plan.produces.as_ref().is_some_and(|(made, _)| self.layouts[made].declared.is_some()));
        // A replacement also takes over the events that wait in the reorder buffer.
        let since = if plan.rank == plan.serial && self.clock.waiting() > 0 { self.first_arrival } else { 0 };
        let Some(mut operator) = own_operator(plan, &self.config) else {
            return drop(self.newcomers.insert((plan.serial, plan.index), (Arc::clone(plan), since)));
        };
        match &plan.source {
            Source::Table(event_type, _) => drop(self.tables.insert(*event_type, plan.index)),
            Source::Query(query) => {
                for (source, port) in query.sources.iter().zip(0..).filter(|(source, _)| source.is_table()) {
                    let rows = self.rows_of_table(source.event_type);
                    let mut out = Outbox::new(table_rows);
                    (0..rows.items.len()).for_each(|index| operator.take(&rows.event(index, 0), &[port], &mut out));
                }
            }
            _ => {}
        }
        self.put(0, Node::new(operator, vec![Arc::clone(plan)], since));
    }

    /// Returns the route of the statement that was in the index.
    pub fn revoke(&mut self, index: u32) -> Route {
        let Some(plan) = self.plans.set(index, None) else { return Route::default() };
        self.is_arranged = false;
        self.depths.remove(index);
        self.newcomers.remove(&(plan.serial, index));
        if let Source::Table(event_type, _) = &plan.source {
            self.tables.remove(event_type);
        }
        if let Some(depth) = self.level_of.set(index, None)
            && let Some(shared) = self.levels[depth].remove(index).filter(|node| node.statements.len() > 1)
        {
            self.put(depth, narrowed(shared, |rule| rule.index != index));
        }
        plan.route()
    }

    pub(super) fn table(&self, event_type: TypeId) -> Option<&Table> {
        let index = *self.tables.get(&event_type)?;
        let node = self.levels[*self.level_of.get(index)?].nodes.serving(index)?;
        (&*node.operator as &dyn Any).downcast_ref()
    }

    fn rows_of_table(&mut self, event_type: TypeId) -> Events {
        let records = self.table(event_type).into_iter().flat_map(Table::rows);
        let records: Vec<_> =
            records.filter_map(|(row, trace)| Some((row.as_record()?.clone(), trace.clone()))).collect();
        let mut rows = Events::default();
        let Some(intake) = self.intakes.get(event_type) else { return rows };
        for (record, trace) in records {
            let start = rows.values.len();
            intake.write_fields(record.shape(), record.values(), false, &mut rows);
            if intake.finish(start, false, &mut rows).is_ok() {
                rows.last_extra().trace = trace;
            }
        }
        rows
    }

    fn put(&mut self, depth: usize, node: Node) {
        self.levels.extend((self.levels.len()..=depth).map(Level::new));
        node.statements.iter().for_each(|plan| _ = self.level_of.set(plan.index, Some(depth)));
        self.levels[depth].nodes.insert(node);
    }

    /// A new statement can feed some rules of a pool and not the others. Each part then keeps a copy of the state.
    pub(super) fn put_at_its_depth(&mut self, mut node: Node) {
        let (depths, depth) = (&self.depths, self.depths.of(node.statements[0].index));
        let stays = |plan: &Plan| depths.of(plan.index) == depth;
        if let Some(pool) = as_pool(&mut node.operator).filter(|_| !node.statements.iter().all(|plan| stays(plan))) {
            let rest = narrowed(node_of_pool(pool.copy(&self.config), node.since), |rule| !stays(rule));
            node = narrowed(node, stays);
            self.put_at_its_depth(rest);
        }
        self.put(depth, node);
    }

    pub(super) fn arrange(&mut self) {
        if std::mem::replace(&mut self.is_arranged, true) {
            return;
        }
        for index in self.depths.settle() {
            let former = self.level_of.get(index).copied().filter(|depth| *depth != self.depths.of(index));
            if let Some(node) = former.and_then(|depth| self.levels[depth].remove(index)) {
                self.put_at_its_depth(node);
            }
        }
        let mut alike = BTreeMap::<_, Vec<_>>::new();
        for (plan, since) in take(&mut self.newcomers).into_values() {
            alike.entry((self.depths.of(plan.index), since)).or_default().push(plan);
        }
        for ((depth, since), plans) in alike {
            pools_of(&plans, &self.config).into_iter().for_each(|pool| self.put(depth, node_of_pool(pool, since)));
            for sharing in sharing_windows(&plans) {
                self.put(depth, Node::new(Box::new(SlidingWindow::new(&sharing, &self.config)), sharing, since));
            }
        }
        self.rounds = self.depths.rounds();
        self.levels.extend((self.levels.len()..self.rounds).map(Level::new));
        self.levels.iter_mut().for_each(|level| level.settle(self.clock.now()));
        self.derived.resize_with(self.rounds, Events::default);
    }
}
