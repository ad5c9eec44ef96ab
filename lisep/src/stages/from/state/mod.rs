//! The From stage's state: the clock, and the statements' operators, arranged by depth.

mod arrange;
mod budget;
mod contents;
mod copies;
mod depths;
mod derive;
mod eviction;
mod outdated;
mod records;
mod saving;
mod snapshot;
mod swap;
mod version_1;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use ahash::AHashMap;
use budget::Budget;
use depths::Depths;
use saving::Chain;

use super::crew::{Crew, CrewLoad};
use super::node::Node;
use super::shards::{Inputs, ShardTask, Shards};
use crate::data::{Batch, Events, Exchanges, Intakes, ItemKind, Phase, Step, Trouble};
use crate::keyed::Keyed;
use crate::model::{Config, Notice, NoticeKind, Route, Stage, StatementStats};
use crate::ops::EventClock;
use crate::plan::{Layout, Needs, Plan, Schema, Source, TypeId, missing_fields};
use crate::stages::per_statement::PerStatement;
use crate::value::{TimeReader, Value};

/// Where the seconds of 2001 to 2096 fall, in microseconds, if they are taken for milliseconds.
const SECONDS_AS_MILLISECONDS: std::ops::Range<i64> = 1_000_000_000_000..4_000_000_000_000;
const MIXED_UNITS: &str = "; if it counts seconds where others count milliseconds, give them one unit in an adapter";

pub struct FromState {
    config: Arc<Config>,
    clock: EventClock,
    intakes: Intakes,
    layouts: BTreeMap<TypeId, Arc<Layout>>,
    needs: Needs,
    first_arrival: u64,
    plans: PerStatement<Arc<Plan>>,
    /// By index. They are read for every frame, so kept apart from the plans.
    routes: Vec<Route>,
    depths: Depths,
    /// Only the first `rounds` of them are run.
    levels: Vec<Shards>,
    rounds: usize,
    /// Where each statement's operator is, which after a change may not be its depth yet.
    level_of: PerStatement<usize>,
    /// The indexes of the plans that keep them.
    tables: AHashMap<TypeId, u32>,
    /// By serial number and index, the statements that may share an operator and have seen no event, with the first
    /// that they may see. They get their operators when the next chunk comes.
    newcomers: BTreeMap<(u64, u32), (Arc<Plan>, u64)>,
    /// The first statement of each node that has lost others.
    narrowed: BTreeSet<u32>,
    /// The statements that have subqueries over tables.
    with_subqueries: BTreeSet<u32>,
    is_arranged: bool,
    /// Of the chunk that is being run.
    may_have_late: bool,
    inputs: Inputs,
    /// With an item's number, it gives a serial number above those of all earlier events, sent or derived.
    serial_offset: u64,
    crew: Crew<ShardTask>,
    last_node_id: u64,
    budget: Option<Budget>,
    /// Once the state has been saved as changes, or loaded from some.
    chain: Option<Chain>,
    /// During a swap, by index, the keys whose episodes go on.
    going_on: AHashMap<u32, Keyed<()>>,
    pub exchanges: Arc<Exchanges>,
    /// These two are told at the end of the chunk.
    notices: Vec<(Step, Notice)>,
    troubles: Vec<Trouble>,
}

impl FromState {
    pub fn new(config: &Arc<Config>, reader: TimeReader) -> Self {
        let (layouts, plans, routes, depths, levels, level_of, tables, newcomers, notices, troubles) =
            Default::default();
        Self {
            config: Arc::clone(config),
            clock: EventClock::new(config),
            intakes: Intakes::for_timed(reader),
            needs: Needs::of(config),
            inputs: Inputs { max_derived_events: config.max_derived_events, ..Inputs::default() },
            crew: Crew::new(config.threads_of(Stage::From).max(1)),
            budget: config.max_memory.map(Budget::new),
            first_arrival: 0,
            rounds: 0,
            is_arranged: false,
            may_have_late: false,
            serial_offset: 0,
            last_node_id: 0,
            chain: None,
            going_on: AHashMap::new(),
            exchanges: Arc::default(),
            narrowed: BTreeSet::new(),
            with_subqueries: BTreeSet::new(),
            layouts,
            plans,
            routes,
            depths,
            levels,
            level_of,
            tables,
            newcomers,
            notices,
            troubles,
        }
    }

    pub fn crew_load(&self) -> Arc<CrewLoad> {
        Arc::clone(self.crew.load())
    }

    pub fn dismiss_crew(&mut self) {
        self.crew.dismiss();
    }

    /// Each as its parts, in the order of creation.
    fn nodes(levels: &mut [Shards]) -> Vec<Vec<&mut Node>> {
        let mut nodes = BTreeMap::<_, Vec<_>>::new();
        for level in levels.iter_mut().flat_map(Shards::levels) {
            level.nodes.count_events();
            level.nodes.iter_mut().for_each(|part| nodes.entry((part.rank(), part.id)).or_default().push(part));
        }
        nodes.into_values().collect()
    }

    pub fn change_schema(&mut self, schema: &Schema) {
        (self.needs, self.first_arrival) = (schema.needs, schema.first_arrival);
        for layout in &schema.layouts {
            self.intakes.set(Arc::clone(layout));
            if self
                .layouts
                .insert(layout.id, Arc::clone(layout))
                .is_some_and(|old| old.fields.len() < layout.fields.len())
            {
                self.widen_table(layout);
            }
        }
    }

    /// Puts the chunk in time order. Returns the number of depths.
    pub fn begin_chunk(&mut self, chunk: &mut Events) -> usize {
        if let Some(last) = chunk.items.last().filter(|last| matches!(last.kind, ItemKind::End | ItemKind::HandOver))
            && self.config.shards() > 1
        {
            self.gather_hopping_windows((last.kind == ItemKind::HandOver).then_some(last.tag as u32));
        }
        if !self.is_arranged {
            self.arrange();
        }
        if !self.clock.timed_tables.is_empty() && chunk.items.last().is_some_and(|last| last.kind == ItemKind::End) {
            let rules = self.plans.iter().filter(|plan| !matches!(plan.source, Source::Query(_) | Source::Table(..)));
            let operands = rules.flat_map(|plan| &plan.partitioning.members).map(|(_, id)| *id);
            self.clock.tables_read_as_streams = operands.filter(|id| self.clock.timed_tables.contains(id)).collect();
        }
        self.clock.tables_are_full = self.inputs.tables_are_full;
        self.may_have_late = self.clock.order(chunk, &mut self.intakes);
        if self.exchanges.are_open() || !self.clock.tags_taken_as_now.is_empty() {
            self.exchanges.note_chunk(chunk, self.inputs.first_item, self.clock.tags_taken_as_now.drain(..));
        }
        if self.may_have_late && !self.clock.timed_tables.is_empty() {
            self.drop_outdated_rows(chunk);
        }
        self.levels[..self.rounds].iter_mut().for_each(|shards| shards.begin_chunk(self.serial_offset));
        self.rounds
    }

    /// Runs a depth's steps up to `until`, or until the batch is full. Returns the step reached, and the route.
    pub fn run(&mut self, depth: usize, chunk: &mut Events, until: Step, batch: &mut Batch) -> (Step, Route) {
        let reached = self.levels[depth].run(chunk, &mut self.inputs, until, &mut self.crew, batch);
        let routes = batch.frames.iter().map(|frame| self.routes[frame.statement as usize]);
        (reached, routes.fold(Route::default(), Route::union))
    }

    /// Gives the chunk's last batch the notices that no operator has made.
    #[inline]
    pub fn add_notices(&mut self, chunk: &mut Events, batch: &mut Batch) {
        let is_the_end = chunk.items.last().is_some_and(|item| item.kind == ItemKind::End);
        let has_late =
            self.may_have_late && self.levels.iter_mut().flat_map(Shards::levels).any(|level| !level.late.is_empty());
        if is_the_end || has_late || !(chunk.notices.is_empty() && self.notices.is_empty() && self.troubles.is_empty())
        {
            self.gather_notices(chunk, is_the_end, batch);
        }
    }

    #[cold]
    fn gather_notices(&mut self, chunk: &mut Events, is_the_end: bool, batch: &mut Batch) {
        let first = self.inputs.first_item;
        batch.troubles.append(&mut self.troubles);
        batch.notices.append(&mut self.notices);
        batch.notices.extend(chunk.notices.drain(..).map(|(at, notice)| (Step::before(first + at as u64), notice)));
        let late: BTreeSet<usize> =
            self.levels.iter_mut().flat_map(Shards::levels).flat_map(|own| own.late.drain(..)).collect();
        for (at, item) in late.into_iter().map(|at| (at, &chunk.items[at])) {
            let name = self.layouts.get(&item.event_type).map(|layout| layout.name.clone());
            let hint = if SECONDS_AS_MILLISECONDS.contains(&item.time) { MIXED_UNITS } else { "" };
            let message = format!("its time, {}, had already passed{hint}", Value::instant(item.time));
            let step = Step { item: first + at as u64, time: item.time, phase: Phase::Input, is_late: true };
            batch
                .notices
                .push((step, Notice::new(NoticeKind::Late, message).of_event(name, chunk.record(item), item.tag)));
        }
        let missing = self.plans.iter().filter(|_| is_the_end).flat_map(|plan| missing_fields(plan, &self.layouts));
        batch.notices.extend(missing.map(|notice| (Step::LAST, notice)));
    }

    #[inline]
    pub fn end_chunk(&mut self, chunk: &Events) {
        self.inputs.first_item += chunk.items.len() as u64;
        self.inputs.derived[..self.rounds - 1].iter_mut().for_each(Events::clear);
    }

    /// The earliest time at which something happens without further input.
    pub fn next_deadline(&self) -> i64 {
        self.levels.iter().map(Shards::next_deadline).fold(self.clock.next_release(), i64::min)
    }

    pub fn clock(&self) -> &EventClock {
        &self.clock
    }

    pub fn report(&mut self) -> PerStatement<(Arc<Plan>, StatementStats)> {
        let (mut stats, mut all) = (vec![StatementStats::default(); self.routes.len()], PerStatement::default());
        for mut parts in Self::nodes(&mut self.levels) {
            let common: usize =
                parts.iter_mut().map(|part| part.report(self.clock.now(), self.inputs.first_item, &mut stats)).sum();
            let sharers = &parts[0].statements;
            sharers.iter().for_each(|plan| stats[plan.index as usize].bytes += common.div_ceil(sharers.len()) as u64);
        }
        self.report_copies(&mut stats);
        for plan in self.plans.iter() {
            all.set(plan.index, Some((Arc::clone(plan), std::mem::take(&mut stats[plan.index as usize]))));
        }
        all
    }
}
