//! The From stage's state: the clock, and the statements' operators, arranged by depth.

use std::any::Any;
use std::collections::BTreeMap;
use std::sync::Arc;

use super::level::{Level, Node, Round};
use crate::flow::{Batch, Events, Outbox, Route, Step};
use crate::ingest::{Intakes, Layout, TypeId};
use crate::ops::clock::EventClock;
use crate::ops::pattern::{Pool, pools_of};
use crate::ops::table::Table;
use crate::ops::{self, Operator};
use crate::plan::{Needs, Plan, Schema, Source, depths};
use crate::stages::Slots;
use crate::time::{NEVER, TimeReader};
use crate::{Config, Notice, NoticeKind, Record, StatementStats, Value};

mod derive;
mod state;

pub struct Detection {
    config: Arc<Config>,
    clock: EventClock,
    intakes: Intakes,
    layouts: BTreeMap<TypeId, Arc<Layout>>,
    needs: Needs,
    first_arrival: u64,
    plans: Slots<Arc<Plan>>,
    /// By slot. Read for every frame, so kept apart from the plans.
    routes: Vec<Route>,
    /// The operators of the levels, and after a change all of them, until they are arranged again.
    levels: Vec<Level>,
    unarranged: Vec<Node>,
    unarranged_deadline: i64,
    /// Rules that have seen no event, with the first that they may see. They are pooled when the next chunk comes.
    new_rules: Vec<(Arc<Plan>, u64)>,
    is_arranged: bool,
    /// Per depth, the events that its last batch made.
    derived: Vec<Events>,
    /// The number of the chunk's first item.
    first_item: u64,
    /// The chunk's late events that a statement sat out, by their place in it.
    late: Vec<usize>,
    notices: Vec<Notice>,
}

fn as_pool(operator: &mut Box<dyn Operator>) -> Option<&mut Pool> {
    (&mut **operator as &mut dyn Any).downcast_mut()
}

impl Detection {
    pub fn new(config: &Arc<Config>, reader: TimeReader) -> Self {
        Self {
            config: Arc::clone(config),
            clock: EventClock::new(config),
            intakes: Intakes::for_timed(reader),
            layouts: BTreeMap::new(),
            needs: Needs::of(config),
            first_arrival: 0,
            plans: Slots::default(),
            levels: Vec::new(),
            unarranged: Vec::new(),
            unarranged_deadline: NEVER,
            routes: Vec::new(),
            new_rules: Vec::new(),
            is_arranged: true,
            derived: Vec::new(),
            first_item: 0,
            late: Vec::new(),
            notices: Vec::new(),
        }
    }

    pub fn change_schema(&mut self, schema: &Schema) {
        (self.needs, self.first_arrival) = (schema.needs, schema.first_arrival);
        for layout in &schema.layouts {
            self.intakes.set(Arc::clone(layout));
            self.layouts.insert(layout.id, Arc::clone(layout));
        }
    }

    fn disarrange(&mut self) {
        self.unarranged_deadline = self.next_deadline();
        self.unarranged.extend(self.levels.drain(..).flat_map(|level| level.nodes));
        self.is_arranged = false;
    }

    /// A reader of a table puts the rows that the table already has into `table_rows`.
    pub fn store(&mut self, plan: &Arc<Plan>, table_rows: &mut Batch) {
        self.disarrange();
        self.plans.set(plan.slot, Some(Arc::clone(plan)));
        self.routes.resize(self.routes.len().max(plan.slot as usize + 1), Route::default());
        self.routes[plan.slot as usize] = plan.route();
        // A replacement also takes over the events that wait in the reorder buffer.
        let since = if plan.rank == plan.serial && self.clock.waiting() > 0 { self.first_arrival } else { 0 };
        let Some(mut operator) = ops::own_operator(plan, &self.config) else {
            return self.new_rules.push((Arc::clone(plan), since));
        };
        if let Source::Query(query) = &plan.source {
            for (source, port) in query.sources.iter().zip(0..).filter(|(source, _)| source.is_table()) {
                let rows = self.rows_of_table(source.event_type);
                let mut out = Outbox::new(table_rows);
                (0..rows.items.len()).for_each(|index| operator.take(&rows.event(index, 0), &[port], &mut out));
            }
        }
        self.unarranged_deadline = self.unarranged_deadline.min(operator.next_deadline().0);
        self.unarranged.push(Node::new(operator, vec![plan.slot], since));
    }

    pub fn table_records(&self, event_type: TypeId) -> Vec<Record> {
        let nodes = self.levels.iter().flat_map(|level| &level.nodes).chain(&self.unarranged);
        let tables = nodes.filter_map(|node| (&*node.operator as &dyn Any).downcast_ref::<Table>());
        tables
            .filter(|table| table.event_type == event_type)
            .flat_map(Table::rows)
            .filter_map(|(row, _)| row.as_record().cloned())
            .collect()
    }

    fn rows_of_table(&mut self, event_type: TypeId) -> Events {
        let mut rows = Events::default();
        let mut tables =
            self.unarranged.iter().filter_map(|node| (&*node.operator as &dyn Any).downcast_ref::<Table>());
        let (Some(table), Some(intake)) =
            (tables.find(|table| table.event_type == event_type), self.intakes.get(event_type))
        else {
            return rows;
        };
        for (record, trace) in table.rows().filter_map(|(row, trace)| Some((row.as_record()?, trace.clone()))) {
            let start = rows.values.len();
            intake.write_fields(record.shape(), record.values(), false, &mut rows);
            if intake.finish(start, false, &mut rows).is_ok() {
                rows.last_extra().trace = trace;
            }
        }
        rows
    }

    /// Returns the route of the statement that was in the slot.
    pub fn revoke(&mut self, slot: u32) -> Route {
        let Some(plan) = self.plans.set(slot, None) else { return Route::default() };
        self.disarrange();
        self.new_rules.retain(|(rule, _)| rule.slot != slot);
        if let Some(index) = self.unarranged.iter().position(|node| node.statements.contains(&slot)) {
            let node = &mut self.unarranged[index];
            node.statements.retain(|own| *own != slot);
            match as_pool(&mut node.operator).filter(|_| !node.statements.is_empty()) {
                Some(pool) => pool.retain(|rule| rule.slot != slot),
                None => drop(self.unarranged.swap_remove(index)),
            }
        }
        plan.route()
    }

    fn arrange(&mut self) {
        if std::mem::replace(&mut self.is_arranged, true) {
            return;
        }
        self.unarranged_deadline = NEVER;
        let plans: Vec<&Plan> = self.plans.iter().map(|plan| &**plan).collect();
        let mut depth_of = Slots::default();
        plans.iter().zip(depths(&plans)).for_each(|(plan, depth)| _ = depth_of.set(plan.slot, Some(depth)));
        let depth = |slot: u32| depth_of.get(slot).copied().unwrap_or(0);
        let mut by_depth: Vec<Vec<Node>> = Vec::new();
        // Rows that must fit a declared type go round once more even if nothing reads them, to be checked.
        let is_checked =
            |plan: &Plan| plan.produces.as_ref().is_some_and(|(made, _)| self.layouts[made].declared.is_some());
        by_depth.resize_with(
            plans.iter().map(|plan| depth(plan.slot) + 1 + usize::from(is_checked(plan))).max().unwrap_or(0),
            Vec::new,
        );
        let pooled = |pool: Pool, since| {
            let statements = pool.statements().map(|plan| plan.slot).collect();
            Node::new(Box::new(pool), statements, since)
        };

        let mut alike = BTreeMap::<_, Vec<_>>::new();
        self.new_rules
            .drain(..)
            .for_each(|(plan, since)| alike.entry((depth(plan.slot), since)).or_default().push(plan));
        for ((depth, since), rules) in alike {
            by_depth[depth].extend(pools_of(&rules, &self.config).into_iter().map(|pool| pooled(pool, since)));
        }
        while let Some(mut node) = self.unarranged.pop() {
            let own_depth = depth(node.statements[0]);
            // A new statement can feed some rules of a pool and not the others. Each half then keeps a copy of the state.
            if let Some(pool) =
                as_pool(&mut node.operator).filter(|_| node.statements.iter().any(|slot| depth(*slot) != own_depth))
            {
                let mut rest = pool.copy(&self.config);
                rest.retain(|rule| depth(rule.slot) != own_depth);
                pool.retain(|rule| depth(rule.slot) == own_depth);
                node.statements.retain(|slot| depth(*slot) == own_depth);
                self.unarranged.push(pooled(rest, node.since));
            }
            by_depth[own_depth].push(node);
        }
        self.levels = by_depth
            .into_iter()
            .enumerate()
            .map(|(depth, nodes)| Level::new(depth, nodes, &self.plans, self.clock.now()))
            .collect();
        self.derived.resize_with(self.levels.len(), Events::default);
    }

    /// Puts the chunk in time order. Returns the number of depths, and the clock after the chunk.
    pub fn begin_chunk(&mut self, chunk: &mut Events) -> (usize, i64) {
        self.arrange();
        self.clock.order(chunk, &mut self.intakes);
        self.levels.iter_mut().for_each(Level::begin_chunk);
        (self.levels.len(), self.clock.now())
    }

    /// Runs a depth's steps up to `until`, or until the batch is full. Returns the step reached, and the route.
    pub fn run(&mut self, depth: usize, chunk: &Events, until: Step, batch: &mut Batch) -> (Step, Route) {
        let (derived, max_derived_events) = (&self.derived[..depth], self.config.max_derived_events);
        let round =
            Round { chunk, first_item: self.first_item, derived, plans: &self.plans, until, max_derived_events };
        let reached = self.levels[depth].run(&round, batch, &mut self.late);
        let routes = batch.frames.iter().map(|frame| self.routes[frame.statement as usize]);
        (reached, routes.fold(Route::default(), Route::union))
    }

    /// Returns the chunk's notices.
    pub fn end_chunk(&mut self, chunk: &mut Events) -> Vec<Notice> {
        self.first_item += chunk.items.len() as u64;
        self.derived.iter_mut().for_each(Events::clear);
        let mut notices = std::mem::take(&mut chunk.notices);
        self.late.sort_unstable();
        self.late.dedup();
        for item in self.late.drain(..).map(|index| &chunk.items[index]) {
            let name = self.layouts.get(&item.event_type).map(|layout| layout.name.clone());
            let message = format!("its time, {}, had already passed", Value::instant(item.time));
            notices.push(Notice::new(NoticeKind::Late, message).of_event(name, chunk.record(item), item.tag));
        }
        notices.append(&mut self.notices);
        if chunk.items.last().is_some_and(|item| item.kind == crate::flow::ItemKind::End) {
            notices.extend(self.missing_fields());
        }
        notices
    }

    fn missing_fields(&self) -> Vec<Notice> {
        let mut notices = Vec::new();
        for plan in self.plans.iter() {
            let named: std::collections::BTreeSet<_> = plan.fields_named.iter().collect();
            for (layout, slot) in named.into_iter().filter_map(|(id, slot)| Some((self.layouts.get(id)?, *slot))) {
                if layout.has_arrived.is_set() && !layout.fields[slot].has_arrived.is_set() {
                    let message = format!("no `{}` event has had a field `{}`", layout.name, layout.fields[slot].name);
                    notices.push(Notice::new(NoticeKind::Warning, message).about(&plan.id));
                }
            }
        }
        notices
    }

    /// The earliest time at which something happens without further input.
    pub fn next_deadline(&self) -> i64 {
        self.levels
            .iter()
            .map(Level::next_deadline)
            .fold(self.unarranged_deadline, i64::min)
            .min(self.clock.next_release())
    }

    pub fn clock(&self) -> &EventClock {
        &self.clock
    }

    /// Figures by slot, each with the serial number of its statement.
    pub fn report(&mut self) -> Slots<(u64, StatementStats)> {
        let mut stats =
            vec![StatementStats::default(); self.plans.iter().map(|plan| plan.slot as usize + 1).max().unwrap_or(0)];
        for node in self.levels.iter_mut().flat_map(|level| &mut level.nodes).chain(&mut self.unarranged) {
            node.operator.report(self.clock.now(), &mut stats);
        }
        let mut by_slot = Slots::default();
        self.plans.iter().for_each(|plan| {
            drop(by_slot.set(plan.slot, Some((plan.serial, std::mem::take(&mut stats[plan.slot as usize])))))
        });
        by_slot
    }
}
