//! One shard's statements of one depth, and their walk through the steps of a chunk.
//!
//! Three sources of steps are merged: the chunk's items, the events derived at shallower depths, and this depth's
//! own deadlines. Each depth has its own timers, or they would outrun the derived events.

use std::cmp::Reverse;
use std::sync::Arc;

use smallvec::SmallVec;

use super::nodes::{Nodes, arm};
use super::readers::{Readers, Scratch};
use crate::data::{Allowance, Batch, Event, Events, Frame, FrameKind, Item, ItemKind, Outbox, Phase, Step};
use crate::expr::{TableCopies, is_overdue};

use crate::model::{Notice, Stage};
use crate::ops::{NO_DEADLINE, update_copy};

use crate::time::{NEVER, NO_TIME};
use crate::value::Value;

/// A batch is to stay in the cache while the next stages read it.
const MOST_FRAMES: usize = 512;
const MOST_VALUES: usize = 1 << 15;
/// Shards meet after each batch, so theirs are this many times as large.
const WHEN_MERGED: usize = 16;
/// How many rows a depth may have waiting for the deeper ones, if it can help it.
const MOST_ROWS_HELD: usize = 1 << 16;

pub struct Round<'a> {
    pub chunk: &'a Events,
    pub first_item: u64,
    /// One run of events per shallower depth.
    pub derived: &'a [Events],

    /// By index.
    pub ranks: &'a [u64],
    pub until: Step,
    pub max_derived_events: usize,
    pub tables_are_full: bool,
}

#[derive(Default)]
pub struct Level {
    pub nodes: Nodes,
    /// What its subqueries read. The evaluation has them while it runs.
    pub tables: Option<Arc<TableCopies>>,
    next_item: usize,
    /// Where all readers of a type have one key, the chunk's items that are not another shard's. Otherwise it is empty.
    own_items: Vec<u32>,
    /// The first of those that is not behind `next_item`.
    next_own: usize,
    /// The item at which more text is to be fetched.
    prefetched: usize,
    /// Per shallower depth, its next event.
    next_derived: Vec<usize>,
    /// The frames that a batch may have. Where deeper statements wait, it starts small and follows the yield.
    frame_budget: usize,
    /// Other shards have statements at this depth too.
    is_merged: bool,
    /// One of its statements has had `FIRED`.
    asks_what_fired: bool,
    /// With an item's number, it gives the serial number of that item's next event.
    serial_offset: u64,
    /// The chunk's late events that a statement sat out, by their place in it.
    pub late: Vec<usize>,
    now: i64,
    derived_in_step: usize,
    scratch: Scratch,
}

#[inline(always)]
fn is_copied(tables: &Option<Arc<TableCopies>>, item: &Item) -> bool {
    tables.as_ref().is_some_and(|tables| tables.has(item.event_type.0))
}

impl Level {
    pub fn new(depth: usize) -> Self {
        let next_derived = vec![0; depth];
        Self { next_derived, frame_budget: MOST_FRAMES, now: NO_TIME, ..Self::default() }
    }

    /// Makes the level ready to run after nodes have come or gone.
    pub fn settle(&mut self, now: i64, is_merged: bool) {
        let was_unbounded = self.frame_budget >= self.most_frames();
        (self.now, self.is_merged) = (now, is_merged);
        self.frame_budget = if was_unbounded { self.most_frames() } else { self.frame_budget.min(self.most_frames()) };
        let newcomers = self.nodes.connect();
        self.asks_what_fired |= newcomers.iter().any(|plan| !plan.fired.is_empty());
        if newcomers.iter().any(|plan| plan.produces.is_some() && plan.stages_with_work().has(Stage::Join)) {
            self.frame_budget = 1;
        }
    }

    fn most_frames(&self) -> usize {
        if self.is_merged { MOST_FRAMES * WHEN_MERGED } else { MOST_FRAMES }
    }

    #[inline]
    pub fn is_full(&self, batch: &Batch) -> bool {
        let most_values = if self.is_merged { MOST_VALUES * WHEN_MERGED / 4 } else { MOST_VALUES };
        batch.frames.len() >= self.frame_budget || batch.values.len() + batch.rows_searched / 4 >= most_values
    }

    pub fn items_left(&self, chunk: &Events) -> usize {
        chunk.items.len() - self.next_item
    }

    pub fn begin_chunk(&mut self, serial_offset: u64) {
        (self.next_item, self.next_own, self.prefetched, self.serial_offset) = (0, 0, 0, serial_offset);
        self.own_items.clear();
    }

    pub fn begin_derived(&mut self, depth: usize) {
        self.next_derived[depth] = 0;
    }

    pub fn learn_yield(&mut self, rows_held: usize) {
        self.frame_budget = match rows_held {
            0 => self.frame_budget,
            1..MOST_ROWS_HELD => (self.frame_budget * 2).min(self.most_frames()),
            _ => (self.frame_budget / 4).max(1),
        };
    }

    #[inline]
    pub fn next_timer(&self) -> i64 {
        self.nodes.timers.peek().map_or(NEVER, |Reverse(((time, _), _))| *time)
    }

    /// Returns the step reached: `round.until`, or an earlier one if the batch is full.
    pub fn run(&mut self, round: &Round, batch: &mut Batch) -> Step {
        let mut out = Outbox::new(batch);
        (out.is_merged, out.tables_are_full) = (self.is_merged, round.tables_are_full);
        let mut reached = round.until;
        if self.is_merged && self.own_items.is_empty() && round.derived.is_empty() {
            self.find_own_items(round.chunk);
        }
        out.eval.tables = self.tables.take();
        while let Some(item) = self.next_item_of_interest(round) {
            if self.next_item >= self.prefetched {
                self.prefetch_text(round);
            }
            let (number, before) = (round.first_item + self.next_item as u64, out.batch.frames.len());
            out.step = Step { item: number, time: item.time, phase: Phase::Input, is_late: item.is_late };
            out.serial = number + self.serial_offset;
            out.begin_turn(0);

            // Most steps are an input event and nothing else.
            let is_plain = item.kind == ItemKind::Event && item.time < self.next_timer();
            if is_plain && round.derived.is_empty() {
                self.now = self.now.max(item.time);
                self.dispatch(&round.chunk.event(self.next_item, number), round, &mut out);
                self.next_item += 1;
            } else if is_plain
                && !self.asks_what_fired
                && let Some(source) = self.lone_source_of_events(round, &out)
            {
                self.now = self.now.max(item.time);
                if let Some(depth) = source {
                    self.next_derived[depth] += 1;
                    let event = round.derived[depth].event(self.next_derived[depth] - 1, number);
                    out.allowance =
                        Some(Allowance::Rows(round.max_derived_events.saturating_sub(self.derived_in_step)));
                    out.serial += 1;
                    self.dispatch_among_others(&event, round, &mut out);
                    out.allowance = None;
                }
                (self.next_item, self.serial_offset) =
                    (self.next_item + 1, self.serial_offset + self.derived_in_step as u64);
            } else {
                let step = self.first_step_up_to(out.step, round);
                if step > round.until {
                    break;
                }
                (out.step, self.now) = (step, self.now.max(step.time));
                self.run_step(round, &mut out);
            }
            if out.batch.frames.len() == before {
                continue;
            }
            let made = &mut out.batch.frames[before..];
            let rank = |frame: &Frame| round.ranks[frame.statement as usize];
            if made.len() > 1 && !made.is_sorted_by_key(rank) {
                made.sort_by_key(rank);
            }
            if self.is_full(out.batch) {
                reached = out.step;
                break;
            }
        }
        self.tables = out.eval.tables;
        reached
    }

    /// It has no branch that depends on a key, since none could be guessed. The last item is every shard's, so that the
    /// level's clock ends where the chunk's does.
    #[inline(never)]
    fn find_own_items(&mut self, Events { items, values, .. }: &Events) {
        if items.len() < 2 || self.nodes.readers.iter().all(|readers| readers.share.is_none()) {
            return;
        }
        self.own_items.resize(items.len(), 0);
        let mut count = 0;
        for (item, at) in items[..items.len() - 1].iter().zip(0..) {
            let readers = self
                .nodes
                .readers
                .get(item.event_type.index())
                .filter(|_| item.has_row() && !item.is_late && !is_copied(&self.tables, item));
            self.own_items[count] = at;
            count += usize::from(readers.is_none_or(|readers| readers.may_own(&values[item.start as usize..])));
        }
        self.own_items.truncate(count);
        self.own_items.push(items.len() as u32 - 1);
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
        if let Some(own) = self.own_items.get(self.next_own + STRETCH..) {
            own.iter().take(STRETCH).for_each(|at| round.chunk.prefetch_text(*at as usize..*at as usize + 1));
            return self.prefetched = own.first().map_or(usize::MAX, |at| *at as usize);
        }
        round.chunk.prefetch_text(self.next_item + STRETCH..self.next_item + 2 * STRETCH);
        self.prefetched = self.next_item + STRETCH;
    }

    /// Passes over the events that are outside a bound or another shard's, as long as nothing else happens between them. The chunk's last
    /// item is always run, so that the level's clock ends where the chunk's does.
    #[inline(always)]
    fn next_item_of_interest<'a>(&mut self, round: &Round<'a>) -> Option<&'a Item> {
        let Events { items, values, .. } = round.chunk;
        if !self.own_items.is_empty() {
            self.next_own +=
                self.own_items[self.next_own..].iter().take_while(|at| (**at as usize) < self.next_item).count();
            let (own, next_timer) = (*self.own_items.get(self.next_own)? as usize, self.next_timer());
            // A deadline comes before the first item that is as late, whoever's that is.
            let is_clear = items[own].time < next_timer && !items[own].is_late && items[own].time != NO_TIME;
            let foreign = &items[self.next_item..own];
            self.next_item +=
                if is_clear { foreign.len() } else { foreign.iter().take_while(|item| item.time < next_timer).count() };
        } else if self.nodes.guards > 0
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
    fn lone_source_of_events(&mut self, round: &Round, out: &Outbox) -> Option<Option<usize>> {
        let step = &out.step;
        let is_read = |item: &Item| {
            self.nodes.readers.get(item.event_type.index()).is_some_and(Readers::has_any)
                || is_copied(&out.eval.tables, item)
        };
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
            step = Step {
                item: input.item,
                time: self.now.max(*time),
                phase: Phase::Deadline.min(*phase),
                is_late: false,
            };
        }
        for (events, next) in round.derived.iter().zip(&self.next_derived) {
            step = events.steps.get(*next).map_or(step, |made_in| step.min(*made_in));
        }
        step
    }

    fn run_step(&mut self, round: &Round, out: &mut Outbox) {
        let step = out.step;
        out.eval.now = step.time;
        let item = &round.chunk.items[self.next_item];
        out.clock_goes_to = item.time;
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
        if self.asks_what_fired {
            out.eval.fired.clear();
            out.eval.fired.extend(events[events.len() - derived..].iter().map(|event| event.item.event_type.0));
            out.eval.fired.sort_unstable();
            out.eval.fired.dedup();
        }
        let is_bounded = input.is_some() && derived > 0;
        out.allowance = is_bounded.then(|| Allowance::Rows(round.max_derived_events.saturating_sub(derived)));
        self.serial_offset += derived as u64;
        let is_table_row = |event: &Event| event.is_early() && event.span().0 == event.span().1;
        if events.iter().any(Event::is_early) {
            events.sort_by_key(|event| (!is_table_row(event), event.span().1));
        }
        let (table_rows, others) = events.split_at(events.iter().take_while(|event| is_table_row(event)).count());
        let (mut turns, first_serial) = (0.., out.serial);
        let mut take_turn = |events_before: usize, out: &mut Outbox| {
            out.serial = first_serial + events_before as u64;
            out.begin_turn(turns.next().unwrap_or_default());
        };
        for (at, event) in table_rows.iter().enumerate() {
            take_turn(at, out);
            self.dispatch_among_others(event, round, out);
        }
        if step.phase == Phase::Deadline {
            take_turn(table_rows.len(), out);
            self.fire(step.phase, out);
        }
        let (mut rows_made, mut frames_counted) = (0, out.batch.frames.len());
        for (event, at) in others.iter().zip(table_rows.len()..) {
            take_turn(at, out);
            if is_bounded {
                rows_made += out.batch.frames[frames_counted..].iter().map(|frame| frame.rows as usize).sum::<usize>();
                frames_counted = out.batch.frames.len();
                if rows_made > round.max_derived_events {
                    out.report(Notice::of_too_many_derived_events(round.max_derived_events));
                    break;
                }
            }
            self.dispatch_among_others(event, round, out);
        }
        (out.now, out.allowance) = (step.time, None);
        take_turn(derived, out);
        match (step.phase, item.kind) {
            (Phase::PeriodEnd, _) => self.fire(step.phase, out),
            (Phase::Deadline, _)
                if self.nodes.timers.peek().is_some_and(|Reverse(((_, phase), _))| *phase == Phase::Input) =>
            {
                self.fire(Phase::Input, out)
            }
            (Phase::Input, ItemKind::End) => self.nodes.iter_mut().for_each(|node| node.finish(None, out)),
            (Phase::Input, ItemKind::HandOver) => {
                let index = item.tag as u32;
                self.nodes.serving_mut(index).into_iter().for_each(|node| node.finish(Some(index), out));
            }
            (Phase::Input, ItemKind::TakeOver) => {
                self.nodes.serving_mut(item.tag as u32).into_iter().for_each(|node| node.take_over(out))
            }
            _ => {}
        }
        self.next_item += usize::from(is_input);
    }

    #[inline(never)]
    fn dispatch_among_others(&mut self, event: &Event, round: &Round, out: &mut Outbox) {
        self.dispatch(event, round, out);
    }

    /// Gives the event to each operator that has a port whose filter it passes.
    #[inline(always)]
    fn dispatch(&mut self, event: &Event, round: &Round, out: &mut Outbox) {
        let is_copied = is_copied(&out.eval.tables, event.item);
        if is_copied {
            update_copy(event, out);
        }
        let Some(readers) = self.nodes.readers.get_mut(event.item.event_type.index()) else { return };
        readers.offered += 1;
        (out.now, out.eval.now) = (event.item.time, out.step.time);
        if out.step.is_late && readers.any_uses_time() {
            self.late.push(self.next_item);
        }
        // Else the warnings of a filter would depend on whether its event was passed over or ended a chunk.
        if readers.guard.as_ref().is_some_and(|guard| guard.turns_away(event.slots)) {
            return;
        }
        let was_sifted = readers.share.is_some() && !out.step.is_late && !is_copied;
        let own_items = self.own_items.get(self.next_own..).filter(|own| !own.is_empty() && was_sifted);
        let own_items =
            own_items.filter(|own| own[0] as usize == self.next_item && own.len() > 1).map(|own| (self.next_own, own));
        readers.offer(
            event,
            &mut self.scratch,
            out,
            #[inline(always)]
            |number, ports, out| {
                let Some(node) = &mut self.nodes.by_number[number] else { return };
                let arrival = || round.chunk.arrival(self.next_item).filter(|_| out.step.phase == Phase::Input);
                if node.since == 0 || arrival().is_none_or(|arrival| arrival >= node.since) {
                    match own_items {
                        Some((place, own)) => node.take_own(event, place, own, ports, out),
                        None => node.take(event, ports, out),
                    }
                    arm(&mut self.nodes.timers, number, node);
                }
            },
        );
    }

    fn fire(&mut self, phase: Phase, out: &mut Outbox) {
        let now = (out.step.time, phase);
        (out.now, out.due) = (now.0, now);
        while let Some(&Reverse((deadline, number))) =
            self.nodes.timers.peek().filter(|Reverse((deadline, _))| *deadline <= now)
        {
            self.nodes.timers.pop();
            if let Some(node) =
                self.nodes.by_number[number].as_mut().filter(|node| node.armed == deadline && !is_overdue())
            {
                node.armed = NO_DEADLINE;
                let before = out.batch.frames.len();
                node.fire(out);
                arm(&mut self.nodes.timers, number, node);
                // It is revoked only when the news has gone round the stages, which takes no fixed time.
                if out.batch.frames[before..].last().is_some_and(|frame| matches!(frame.kind, FrameKind::Expired)) {
                    self.nodes.disconnect(number);
                }
            }
        }
    }
}
