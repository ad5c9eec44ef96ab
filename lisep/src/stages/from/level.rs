//! The statements of one depth, and their walk through the steps of a chunk.
//!
//! Three sources of steps are merged: the chunk's items, the events derived at shallower depths, and this depth's
//! own deadlines. Each depth has its own timers, or they would outrun the derived events.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use smallvec::SmallVec;

use super::nodes::{Node, Nodes, arm};
use super::readers::{Readers, Scratch};
use crate::data::{Batch, Event, Events, Frame, FrameKind, Item, ItemKind, Outbox, Phase, Step};
use crate::model::Notice;
use crate::ops::NO_DEADLINE;
use crate::plan::Plan;
use crate::stages::per_statement::PerStatement;
use crate::time::{NEVER, NO_TIME};
use crate::value::Value;

/// A batch is to stay in the cache while the next stages read it.
const MOST_FRAMES: usize = 512;
const MOST_VALUES: usize = 1 << 15;
/// How many rows a depth may have waiting for the deeper ones, if it can help it.
const MOST_ROWS_HELD: usize = 1 << 16;

pub struct Round<'a> {
    pub chunk: &'a Events,
    pub first_item: u64,
    /// One run of events per shallower depth.
    pub derived: &'a [Events],
    pub plans: &'a PerStatement<Arc<Plan>>,
    /// By index.
    pub ranks: &'a [u64],
    pub until: Step,
    pub max_derived_events: usize,
}

#[derive(Default)]
pub struct Level {
    pub nodes: Nodes,
    next_item: usize,
    /// The item at which more text is to be fetched.
    prefetched: usize,
    /// Per shallower depth, its next event.
    next_derived: Vec<usize>,
    /// The frames that a batch may have. Where deeper statements wait, it starts small and follows the yield.
    frame_budget: usize,
    /// When the `ONCE` keys of each statement that has some can all be forgotten, and the earliest of those times.
    sweeps: BTreeMap<u32, i64>,
    next_sweep: i64,
    /// The indexes of the statements that have `ONCE`.
    with_once: BTreeSet<u32>,
    now: i64,
    derived_in_step: usize,
    scratch: Scratch,
}

impl Level {
    pub fn new(depth: usize) -> Self {
        let next_derived = vec![0; depth];
        Self { next_derived, frame_budget: MOST_FRAMES, next_sweep: NEVER, now: NO_TIME, ..Self::default() }
    }

    /// Takes out the node that serves this statement, with all that it serves.
    pub fn remove(&mut self, index: u32) -> Option<Node> {
        let node = self.nodes.remove(index)?;
        for plan in &node.statements {
            self.with_once.remove(&plan.index);
            self.sweeps.remove(&plan.index);
        }
        if self.sweeps.is_empty() {
            self.next_sweep = NEVER;
        }
        Some(node)
    }

    /// Makes the level ready to run after nodes have come or gone.
    pub fn settle(&mut self, now: i64) {
        self.now = now;
        for plan in self.nodes.connect() {
            if plan.join.is_some() && plan.produces.is_some() {
                self.frame_budget = 1;
            }
            if let Some((_, length)) = &plan.output.once {
                self.with_once.insert(plan.index);
                self.sweeps.insert(plan.index, now + length);
                self.next_sweep = self.next_sweep.min(now + length);
            }
        }
    }

    pub fn begin_chunk(&mut self) {
        (self.next_item, self.prefetched) = (0, 0);
    }

    pub fn begin_derived(&mut self, depth: usize) {
        self.next_derived[depth] = 0;
    }

    pub fn learn_yield(&mut self, rows_held: usize) {
        self.frame_budget = match rows_held {
            0 => self.frame_budget,
            1..MOST_ROWS_HELD => (self.frame_budget * 2).min(MOST_FRAMES),
            _ => (self.frame_budget / 4).max(1),
        };
    }

    #[inline]
    fn next_timer(&self) -> i64 {
        self.nodes.timers.peek().map_or(NEVER, |Reverse(((time, _), _))| *time)
    }

    pub fn next_deadline(&self) -> i64 {
        self.next_timer().min(self.next_sweep)
    }

    /// Returns the step reached: `round.until`, or an earlier one if the batch is full.
    pub fn run(&mut self, round: &Round, batch: &mut Batch, late: &mut Vec<usize>) -> Step {
        let mut out = Outbox::new(batch);
        let mut reached = round.until;
        while let Some(item) = self.next_item_of_interest(round) {
            if self.next_item >= self.prefetched {
                self.prefetch_text(round);
            }
            let (number, before) = (round.first_item + self.next_item as u64, out.batch.frames.len());
            out.step = Step { item: number, time: item.time, phase: Phase::Input, is_late: item.is_late };

            // Most steps are an input event and nothing else.
            let is_plain = item.kind == ItemKind::Event && item.time < self.next_timer();
            if is_plain && round.derived.is_empty() {
                self.now = self.now.max(item.time);
                self.dispatch(&round.chunk.event(self.next_item, number), round, &mut out, late);
                self.next_item += 1;
            } else if is_plain && let Some(source) = self.lone_source_of_events(round, &out.step) {
                self.now = self.now.max(item.time);
                if let Some(depth) = source {
                    self.next_derived[depth] += 1;
                    let event = round.derived[depth].event(self.next_derived[depth] - 1, number);
                    out.allowance = Some(round.max_derived_events.saturating_sub(self.derived_in_step) as u32);
                    self.dispatch_among_others(&event, round, &mut out, late);
                    out.allowance = None;
                }
                self.next_item += 1;
            } else {
                let step = self.first_step_up_to(out.step, round);
                if step > round.until {
                    break;
                }
                (out.step, self.now) = (step, self.now.max(step.time));
                self.run_step(round, &mut out, late);
            }
            if out.batch.frames.len() == before {
                continue;
            }
            let made = &mut out.batch.frames[before..];
            let rank = |frame: &Frame| round.ranks[frame.statement as usize];
            if made.len() > 1 && !made.is_sorted_by_key(rank) {
                made.sort_by_key(rank);
            }
            if out.batch.frames.len() >= self.frame_budget || out.batch.values.len() >= MOST_VALUES {
                reached = out.step;
                break;
            }
        }
        if !self.with_once.is_empty() {
            self.sweep(round, &mut out);
        }
        reached
    }

    /// Stays a stretch ahead. A chunk that starts with no long text is taken to have none.
    #[inline(never)]
    fn prefetch_text(&mut self, round: &Round) {
        const STRETCH: usize = 8;
        let Events { items, values, .. } = round.chunk;
        if self.prefetched == 0
            && (items.len() == 1 || !round.derived.is_empty() || !values.iter().take(32).any(Value::is_counted))
        {
            return self.prefetched = usize::MAX;
        }
        round.chunk.prefetch_text(self.next_item + STRETCH..self.next_item + 2 * STRETCH);
        self.prefetched = self.next_item + STRETCH;
    }

    /// Passes over the events that a guard turns away, as long as nothing else happens between them. The chunk's last
    /// item is always run, so that the level's clock ends where the chunk's does.
    #[inline(always)]
    fn next_item_of_interest<'a>(&mut self, round: &Round<'a>) -> Option<&'a Item> {
        let Events { items, values, .. } = round.chunk;
        if self.nodes.guards > 0
            && round.derived.is_empty()
            && let Some((_, before_last)) = items[self.next_item..].split_last()
        {
            let next_timer = self.next_timer();
            let is_turned_away = |item: &&Item| {
                let guard = self.nodes.readers.get(item.event_type.index()).and_then(|readers| readers.guard.as_ref());
                item.kind == ItemKind::Event
                    && !item.is_late
                    && item.time < next_timer
                    && guard.is_some_and(|guard| guard.turns_away(&values[item.start as usize..]))
            };
            self.next_item += before_last.iter().take_while(is_turned_away).count();
        }
        items.get(self.next_item)
    }

    /// In most steps of a deeper level it reads one derived event at most, and not the input. This then gives that event's
    /// depth, and passes over the step's other events.
    #[inline(always)]
    fn lone_source_of_events(&mut self, round: &Round, step: &Step) -> Option<Option<usize>> {
        let is_read = |item: &Item| self.nodes.readers.get(item.event_type.index()).is_some_and(Readers::has_any);
        if is_read(&round.chunk.items[self.next_item]) || (step.item >= round.until.item && *step > round.until) {
            return None;
        }
        let (mut source, mut others) = (None, SmallVec::<[usize; 8]>::new());
        for (depth, (events, &next)) in round.derived.iter().zip(&self.next_derived).enumerate() {
            let Some(made_in) = events.steps.get(next).filter(|own| own.item <= step.item) else { continue };
            let has_more = events.steps.get(next + 1).is_some_and(|own| own.item == step.item);
            if made_in.phase != Phase::Input || has_more {
                return None;
            } else if !is_read(&events.items[next]) {
                others.push(depth);
            } else if source.replace(depth).is_some() || events.event(next, 0).is_early() {
                return None;
            }
        }
        self.derived_in_step = others.len() + usize::from(source.is_some());
        others.iter().for_each(|depth| self.next_derived[*depth] += 1);
        Some(source)
    }

    /// The step of a deadline or of derived events, if there is one before the input's.
    fn first_step_up_to(&self, input: Step, round: &Round) -> Step {
        let mut step = input;
        // A statement can be created with its expiry behind it, and time must not run backward for that.
        if let Some(Reverse(((time, phase), _))) =
            self.nodes.timers.peek().filter(|Reverse(((time, _), _))| *time.max(&self.now) <= input.time)
        {
            step = Step { item: input.item, time: self.now.max(*time), phase: *phase, is_late: false };
        }
        for (events, next) in round.derived.iter().zip(&self.next_derived) {
            step = events.steps.get(*next).map_or(step, |made_in| step.min(*made_in));
        }
        step
    }

    fn run_step(&mut self, round: &Round, out: &mut Outbox, late: &mut Vec<usize>) {
        let step = out.step;
        let item = &round.chunk.items[self.next_item];
        let is_input = step.phase == Phase::Input;
        let input = (is_input && matches!(item.kind, ItemKind::Event | ItemKind::Delete))
            .then(|| round.chunk.event(self.next_item, step.item));

        let mut events: SmallVec<[Event; 4]> = input.into_iter().collect();
        for (derived, next) in round.derived.iter().zip(&mut self.next_derived) {
            while derived.steps.get(*next) == Some(&step) {
                events.push(derived.event(*next, step.item));
                *next += 1;
            }
        }
        let derived = events.len() - usize::from(input.is_some());
        let is_bounded = input.is_some() && derived > 0;
        out.allowance = is_bounded.then(|| round.max_derived_events.saturating_sub(derived) as u32);
        let is_table_row = |event: &Event| event.is_early() && event.span().0 == event.span().1;
        if events.iter().any(Event::is_early) {
            events.sort_by_key(|event| (!is_table_row(event), event.span().1));
        }
        let (table_rows, others) = events.split_at(events.iter().take_while(|event| is_table_row(event)).count());
        table_rows.iter().for_each(|event| self.dispatch_among_others(event, round, out, late));
        if step.phase == Phase::Deadline {
            self.fire(out);
        }
        let (mut rows_made, mut frames_counted) = (0, out.batch.frames.len());
        for event in others {
            if is_bounded {
                rows_made += out.batch.frames[frames_counted..].iter().map(|frame| frame.rows as usize).sum::<usize>();
                frames_counted = out.batch.frames.len();
                if rows_made > round.max_derived_events {
                    out.batch.notices.push(Notice::of_too_many_derived_events(round.max_derived_events));
                    break;
                }
            }
            self.dispatch_among_others(event, round, out, late);
        }
        (out.now, out.allowance) = (step.time, None);
        match (step.phase, item.kind) {
            (Phase::PeriodEnd, _) => self.fire(out),
            (Phase::Input, ItemKind::End) => self.nodes.iter_mut().for_each(|node| node.operator.finish(None, out)),
            (Phase::Input, ItemKind::HandOver) => {
                let index = item.tag as u32;
                self.nodes.serving_mut(index).into_iter().for_each(|node| node.operator.finish(Some(index), out));
            }
            _ => {}
        }
        self.next_item += usize::from(is_input);
    }

    #[inline(never)]
    fn dispatch_among_others(&mut self, event: &Event, round: &Round, out: &mut Outbox, late: &mut Vec<usize>) {
        self.dispatch(event, round, out, late);
    }

    /// Gives the event to each operator that has a port whose filter it passes.
    #[inline(always)]
    fn dispatch(&mut self, event: &Event, round: &Round, out: &mut Outbox, late: &mut Vec<usize>) {
        let Some(readers) = self.nodes.readers.get_mut(event.item.event_type.index()) else { return };
        readers.offered += 1;
        out.now = event.item.time;
        if out.step.is_late && readers.any_uses_time() {
            late.push(self.next_item);
        }
        // Else the warnings of a filter would depend on whether its event was passed over or ended a chunk.
        if readers.guard.as_ref().is_some_and(|guard| guard.turns_away(event.slots)) {
            return;
        }
        readers.offer(
            event,
            &mut self.scratch,
            out,
            #[inline(always)]
            |number, ports, out| {
                let Some(node) = &mut self.nodes.by_number[number] else { return };
                let arrival = || round.chunk.arrival(self.next_item).filter(|_| out.step.phase == Phase::Input);
                if node.since == 0 || arrival().is_none_or(|arrival| arrival >= node.since) {
                    node.take(event, ports, out);
                    arm(&mut self.nodes.timers, number, node);
                }
            },
        );
    }

    fn fire(&mut self, out: &mut Outbox) {
        let now = (out.step.time, out.step.phase);
        out.now = out.step.time;
        while let Some(&Reverse((deadline, number))) =
            self.nodes.timers.peek().filter(|Reverse((deadline, _))| *deadline <= now)
        {
            self.nodes.timers.pop();
            if let Some(node) = self.nodes.by_number[number].as_mut().filter(|node| node.armed == deadline) {
                node.armed = NO_DEADLINE;
                if node.operator.next_deadline() <= now {
                    node.operator.fire(out);
                }
                arm(&mut self.nodes.timers, number, node);
            }
        }
    }

    /// `ONCE` lives in Select, which has no clock. This tells it when a quiet statement's keys have run out.
    fn sweep(&mut self, round: &Round, out: &mut Outbox) {
        for frame in &out.batch.frames {
            if let Some((_, length)) = round.plans.get(frame.statement).and_then(|plan| plan.output.once.as_ref()) {
                self.sweeps.insert(frame.statement, self.now + length);
                self.next_sweep = self.next_sweep.min(self.now + length);
            }
        }
        if self.next_sweep <= self.now && out.step.time == self.now {
            self.sweeps
                .iter()
                .filter(|(_, due)| **due <= self.now)
                .for_each(|(index, _)| out.signal(*index, FrameKind::Sweep));
            self.sweeps.retain(|_, due| *due > self.now);
            self.next_sweep = self.sweeps.values().copied().min().unwrap_or(NEVER);
        }
    }
}
