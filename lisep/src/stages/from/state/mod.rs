//! The From stage's state: the clock, and the statements' operators, arranged by depth.

mod arrange;
mod depths;
mod derive;
mod snapshot;

use std::collections::BTreeMap;
use std::sync::Arc;

use ahash::AHashMap;
use depths::Depths;

use super::level::{Level, Round};
use crate::data::{Batch, Events, Intakes, ItemKind, Step};
use crate::model::{Config, Notice, NoticeKind, Route, StatementStats};
use crate::ops::{EventClock, Table};
use crate::plan::{Layout, Needs, Plan, Schema, TypeId, missing_fields};
use crate::stages::per_statement::PerStatement;
use crate::value::{Record, TimeReader, Value};

#[derive(Default)]
pub struct FromState {
    config: Arc<Config>,
    clock: EventClock,
    intakes: Intakes,
    layouts: BTreeMap<TypeId, Arc<Layout>>,
    needs: Needs,
    first_arrival: u64,
    plans: PerStatement<Arc<Plan>>,
    /// These two are by index. They are read for every frame, so kept apart from the plans.
    routes: Vec<Route>,
    ranks: Vec<u64>,
    depths: Depths,
    /// Only the first `rounds` of them are run.
    levels: Vec<Level>,
    rounds: usize,
    /// Where each statement's operator is, which after a change may not be its depth yet.
    level_of: PerStatement<usize>,
    /// The indexes of the plans that keep them.
    tables: AHashMap<TypeId, u32>,
    /// By serial number and index, the statements that may share an operator and have seen no event, with the first
    /// that they may see. They get their operators when the next chunk comes.
    newcomers: BTreeMap<(u64, u32), (Arc<Plan>, u64)>,
    is_arranged: bool,
    /// Per depth, the events that its last batch made.
    derived: Vec<Events>,
    /// The number of the chunk's first item.
    first_item: u64,
    /// The chunk's late events that a statement sat out, by their place in it.
    late: Vec<usize>,
    notices: Vec<Notice>,
}

impl FromState {
    pub fn new(config: &Arc<Config>, reader: TimeReader) -> Self {
        let (clock, intakes, needs) = (EventClock::new(config), Intakes::for_timed(reader), Needs::of(config));
        Self { config: Arc::clone(config), clock, intakes, needs, is_arranged: true, ..Self::default() }
    }

    pub fn change_schema(&mut self, schema: &Schema) {
        (self.needs, self.first_arrival) = (schema.needs, schema.first_arrival);
        for layout in &schema.layouts {
            self.intakes.set(Arc::clone(layout));
            self.layouts.insert(layout.id, Arc::clone(layout));
        }
    }

    pub fn table_records(&self, event_type: TypeId) -> Vec<Record> {
        let rows = self.table(event_type).into_iter().flat_map(Table::rows);
        rows.filter_map(|(row, _)| row.as_record().cloned()).collect()
    }

    /// Puts the chunk in time order. Returns the number of depths, and the clock after the chunk.
    pub fn begin_chunk(&mut self, chunk: &mut Events) -> (usize, i64) {
        if !self.is_arranged {
            self.arrange();
        }
        self.clock.order(chunk, &mut self.intakes);
        self.levels[..self.rounds].iter_mut().for_each(Level::begin_chunk);
        (self.rounds, self.clock.now())
    }

    /// Runs a depth's steps up to `until`, or until the batch is full. Returns the step reached, and the route.
    pub fn run(&mut self, depth: usize, chunk: &Events, until: Step, batch: &mut Batch) -> (Step, Route) {
        let (derived, max_derived_events) = (&self.derived[..depth], self.config.max_derived_events);
        let (plans, ranks) = (&self.plans, &self.ranks[..]);
        let round = Round { chunk, first_item: self.first_item, derived, plans, ranks, until, max_derived_events };
        let reached = self.levels[depth].run(&round, batch, &mut self.late);
        let routes = batch.frames.iter().map(|frame| self.routes[frame.statement as usize]);
        (reached, routes.fold(Route::default(), Route::union))
    }

    /// Returns the chunk's notices.
    pub fn end_chunk(&mut self, chunk: &mut Events) -> Vec<Notice> {
        self.first_item += chunk.items.len() as u64;
        self.derived[..self.rounds.saturating_sub(1)].iter_mut().for_each(Events::clear);
        let is_the_end = chunk.items.last().is_some_and(|item| item.kind == ItemKind::End);
        if chunk.notices.is_empty() && self.late.is_empty() && self.notices.is_empty() && !is_the_end {
            return Vec::new();
        }
        let mut notices = std::mem::take(&mut chunk.notices);
        self.late.sort_unstable();
        self.late.dedup();
        for item in self.late.drain(..).map(|index| &chunk.items[index]) {
            let name = self.layouts.get(&item.event_type).map(|layout| layout.name.clone());
            let message = format!("its time, {}, had already passed", Value::instant(item.time));
            notices.push(Notice::new(NoticeKind::Late, message).of_event(name, chunk.record(item), item.tag));
        }
        notices.append(&mut self.notices);
        if is_the_end {
            notices.extend(self.plans.iter().flat_map(|plan| missing_fields(plan, &self.layouts)));
        }
        notices
    }

    /// The earliest time at which something happens without further input.
    pub fn next_deadline(&self) -> i64 {
        self.levels.iter().map(Level::next_deadline).fold(self.clock.next_release(), i64::min)
    }

    pub fn clock(&self) -> &EventClock {
        &self.clock
    }

    pub fn report(&mut self) -> PerStatement<(Arc<Plan>, StatementStats)> {
        let (mut stats, mut all) = (vec![StatementStats::default(); self.routes.len()], PerStatement::default());
        self.levels.iter_mut().for_each(|level| level.nodes.count_events());
        for node in self.levels.iter_mut().flat_map(|level| level.nodes.iter_mut()) {
            node.operator.report(self.clock.now(), &mut stats);
        }
        for plan in self.plans.iter() {
            all.set(plan.index, Some((Arc::clone(plan), std::mem::take(&mut stats[plan.index as usize]))));
        }
        all
    }
}
