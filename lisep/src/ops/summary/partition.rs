//! The frames of one `PARTITION BY` on a stream. They share the key's look-up and its list of [held](Held) events, in
//! which each has a cursor at either end.
//!
//! ```text
//! oldest ──────────────────────────────────────────► newest
//!   ▲ RANGE 1 d            ▲ RANGE 1 h    ▲ RANGE 1 min
//! ```

use smallvec::SmallVec;

use super::groups::Groups;
use super::held::{Argument, Held, List};
use crate::codec::{Decoded, Decoder, Encoder};
use crate::data::{Outbox, Upcoming};
use crate::expr::{AggregateFunction, Eval, Expr, Row, with_key};
use crate::keyed::{LOOK_AHEAD, NONE, Strided};
use crate::ops::sweeps::Sweeps;
use crate::plan::{PartitionPlan, Reach, RunningFrame};
use crate::time::NEVER;
use crate::value::Value;

pub struct Partition {
    pub held: Held,
    /// By aggregate, where it finds an event's value again.
    arguments: Vec<Argument>,
    /// For each of an event's values, an aggregate that has it as its argument.
    kept: Vec<usize>,
    /// By frame, its first cursor: its oldest event if it goes by time, else the one that left it last.
    cursors: Vec<usize>,
    /// The frame that goes furthest back in time, and how far. An event leaves it one microsecond after that.
    longest: Option<(usize, i64)>,
    /// How many events the frames that count rows need.
    rows_needed: usize,
    /// A key that has been quiet for the longest frame has nothing.
    forgets_keys: bool,
    sweeps: Sweeps,
    pub dropped: u64,
}

/// What `max_window_events` has done to a key's frames.
#[derive(Clone, Copy, PartialEq)]
pub enum Wholeness {
    Whole,
    JustCut(u32),
    StillCut,
}

impl Partition {
    pub fn new(plan: &PartitionPlan) -> Self {
        let (mut kept, mut arguments, mut cursors) = (Vec::<usize>::new(), Vec::new(), vec![0]);
        for RunningFrame { reach, lag, aggregates } in &plan.frames {
            cursors.push(cursors[cursors.len() - 1] + usize::from(*reach != Reach::Unbounded) + usize::from(*lag > 1));
            for (at, own) in aggregates.clone().zip(&plan.aggregates[aggregates.clone()]) {
                arguments.push(match &own.argument {
                    Expr::Constant(value) => Argument::Constant(value.clone()),
                    _ if *lag < 2 && (*reach == Reach::Unbounded || !own.function.evicts_by_value()) => {
                        Argument::Unread
                    }
                    argument => {
                        let known = kept.iter().position(|other| plan.aggregates[*other].argument == *argument);
                        Argument::Kept(known.unwrap_or_else(|| (kept.len(), kept.push(at)).0))
                    }
                });
            }
        }
        let rows = |frame: &RunningFrame| {
            let entering = if frame.lag > 1 { frame.lag } else { 0 };
            if let Reach::Rows(rows) = frame.reach { entering.max(rows + 1) } else { entering }
        };
        let timed = |(at, frame): (usize, &RunningFrame)| {
            if let Reach::Time(length) = frame.reach { Some((at, length)) } else { None }
        };
        Self {
            held: Held {
                values: Strided::new(kept.len()),
                cursors: Strided::new(cursors.pop().unwrap_or_default()),
                groups: Groups::new(plan.aggregates.len(), 0, true),
                ..Held::default()
            },
            longest: plan.frames.iter().enumerate().filter_map(timed).max_by_key(|(_, length)| *length),
            rows_needed: plan.frames.iter().map(rows).max().unwrap_or(0),
            forgets_keys: plan.frames.iter().all(|frame| matches!(frame.reach, Reach::Time(_))),
            sweeps: Sweeps::default(),
            dropped: 0,
            arguments,
            kept,
            cursors,
        }
    }

    /// Adds the row to its key's frames, and appends their results.
    #[inline(always)]
    pub fn take<R: Row + ?Sized>(
        &mut self,
        plan: &PartitionPlan,
        row: &R,
        max_events: usize,
        results: &mut Vec<Value>,
        out: &mut Outbox,
    ) -> Wholeness {
        let (now, eval, lists) = (out.now, &mut out.eval, &mut self.held.lists);
        let before = lists.len();
        let id = with_key(
            &plan.key,
            row,
            eval,
            #[inline(always)]
            |key, _| lists.find_or_insert(key, List::default),
        );
        lists.touch(id, out.serial);
        if lists.len() > before {
            self.held.groups.totals.reach(id);
            self.held.cursors.reach(id).fill(NONE);
        }
        if !self.is_watched(id) {
            self.watch(id, now);
        }
        self.move_frames(plan, id, now, eval);
        let holds = self.longest.is_some() || self.rows_needed > 0;
        let place = if holds { self.hold(plan, id, row, now, eval) } else { NONE };
        let wholeness = if self.held.lists[id].len as usize > max_events || !self.held.whole_from.is_empty() {
            self.shed(plan, id, max_events, now)
        } else {
            Wholeness::Whole
        };

        let Held { values, groups, cursors, .. } = &mut self.held;
        let (totals, mut computed) = (&mut groups.totals[id], Value::Null);
        for (frame, cursor) in plan.frames.iter().zip(&self.cursors) {
            if matches!(frame.reach, Reach::Time(_)) && cursors[id][*cursor] == NONE {
                cursors[id][*cursor] = place;
            }
            for at in frame.aggregates.clone() {
                let (total, aggregate) = (&mut totals[at], &plan.aggregates[at]);
                if frame.lag > 0 {
                    total.append_result(aggregate.function, true, &mut eval.faults, results);
                }
                if frame.lag < 2 {
                    let argument = match self.arguments[at] {
                        Argument::Kept(kept) => &values[place][kept],
                        _ => aggregate.argument.lend(row, eval, &mut computed),
                    };
                    total.push(
                        aggregate.function,
                        argument,
                        place_in(frame, aggregate.function, place),
                        &mut eval.faults,
                    );
                }
                if frame.lag == 0 {
                    total.append_result(aggregate.function, true, &mut eval.faults, results);
                }
            }
        }
        computed.discard();
        wholeness
    }

    #[inline(always)]
    fn hold<R: Row + ?Sized>(&mut self, plan: &PartitionPlan, id: u32, row: &R, now: i64, eval: &mut Eval) -> u32 {
        self.let_go(id, now, self.rows_needed.saturating_sub(1));
        let place = self.held.push(id, now, NONE);
        for (value, at) in self.held.values[place].iter_mut().zip(&self.kept) {
            value.set(plan.aggregates[*at].argument.value(row, eval));
        }
        place
    }

    /// Frees the events that are in no frame.
    #[inline(always)]
    fn let_go(&mut self, id: u32, now: i64, rows_kept: usize) {
        let since = self.longest.map_or(i64::MAX, |(_, length)| now - length);
        self.held.evict(id, &[], |len, time| len as usize > rows_kept && *time < since);
    }

    /// Moves each frame to where it is for a new row, which is not held yet.
    #[inline(always)]
    fn move_frames(&mut self, plan: &PartitionPlan, id: u32, now: i64, eval: &mut Eval) {
        for (at, frame) in plan.frames.iter().enumerate() {
            let cursor = self.cursors[at];
            if frame.lag > 1
                && let Some(entering) =
                    self.held.look_back(id, cursor + usize::from(frame.reach != Reach::Unbounded), frame.lag)
            {
                let Held { values, groups, .. } = &mut self.held;
                for at in frame.aggregates.clone() {
                    let (function, argument) =
                        (plan.aggregates[at].function, self.arguments[at].among(&values[entering]));
                    groups.totals[id][at].push(
                        function,
                        argument,
                        place_in(frame, function, entering),
                        &mut eval.faults,
                    );
                }
            }
            match frame.reach {
                Reach::Time(length) => self.pass_time(frame, id, cursor, now - length),
                Reach::Rows(rows) => self
                    .held
                    .look_back(id, cursor, rows + 1)
                    .into_iter()
                    .for_each(|leaving| self.evict(frame, id, leaving)),
                Reach::Unbounded => {}
            }
        }
    }

    #[inline(always)]
    fn pass_time(&mut self, frame: &RunningFrame, id: u32, cursor: usize, since: i64) {
        let mut oldest = self.held.cursors[id][cursor];
        while oldest != NONE && self.held.links[oldest].time < since {
            self.evict(frame, id, oldest);
            oldest = self.held.after(oldest);
        }
        self.held.cursors[id][cursor] = oldest;
    }

    #[inline(always)]
    fn evict(&mut self, frame: &RunningFrame, id: u32, event: u32) {
        let (totals, values) = (&mut self.held.groups.totals[id][frame.aggregates.clone()], &self.held.values[event]);
        for (total, own) in totals.iter_mut().zip(&self.arguments[frame.aggregates.clone()]) {
            total.evict(own.among(values), event);
        }
    }

    /// Keeps the newest events, and notes for how long the others will be missed.
    #[cold]
    fn shed(&mut self, plan: &PartitionPlan, id: u32, max_events: usize, now: i64) -> Wholeness {
        let was_whole = self.held.whole_from.get(&id).is_none_or(|time| *time <= now);
        if was_whole {
            self.held.whole_from.remove(&id);
        }
        while let Some((_, length)) =
            self.longest.filter(|_| self.held.lists[id].len as usize > max_events.max(self.rows_needed))
        {
            let List { oldest, len, .. } = self.held.lists[id];
            for (frame, cursor) in plan.frames.iter().zip(self.cursors.clone()) {
                if matches!(frame.reach, Reach::Time(_)) && self.held.cursors[id][cursor] == oldest {
                    self.evict(frame, id, oldest);
                    self.held.cursors[id][cursor] = self.held.after(oldest);
                }
            }
            self.held.whole_from.insert(id, self.held.links[oldest].time + length + 1);
            self.held.evict(id, &[], |own, _| own == len);
            self.dropped += 1;
        }
        match self.held.whole_from.contains_key(&id) {
            false => Wholeness::Whole,
            true if was_whole => Wholeness::JustCut(id),
            true => Wholeness::StillCut,
        }
    }

    /// Whether the sweeps know of it, or never need to.
    #[inline(always)]
    fn is_watched(&self, id: u32) -> bool {
        self.longest.is_none_or(|(frame, _)| self.held.cursors[id][self.cursors[frame]] != NONE)
    }

    fn watch(&mut self, id: u32, time: i64) {
        self.longest.into_iter().for_each(|(_, length)| self.sweeps.add(id, time + length + 1, length + 1));
    }

    fn newest_time(&self, id: u32) -> Option<i64> {
        self.held.lists.get(id).filter(|list| list.len > 0).map(|list| self.held.links[list.newest].time)
    }

    fn is_quiet(&self, id: u32, now: i64) -> bool {
        self.longest.is_some_and(|(_, length)| self.newest_time(id).is_none_or(|time| time + length < now))
    }

    #[inline]
    pub fn next_sweep(&self) -> i64 {
        self.sweeps.next()
    }

    pub fn sweep(&mut self, plan: &PartitionPlan, now: i64) {
        for id in self.sweeps.take_due(now) {
            if !self.is_quiet(id, now) {
                self.watch(id, self.newest_time(id).unwrap_or(now));
            } else if self.forgets_keys {
                self.held.forget(id, &[]);
            } else {
                for (at, frame) in
                    plan.frames.iter().enumerate().filter(|(_, frame)| matches!(frame.reach, Reach::Time(_)))
                {
                    self.pass_time(frame, id, self.cursors[at], NEVER);
                }
                self.let_go(id, now, self.rows_needed);
                self.held.whole_from.remove(&id);
                self.held.lists.note_change(id);
            }
        }
    }

    pub fn is_live(&self, id: u32, now: i64) -> bool {
        self.held.lists.get(id).is_some() && !(self.forgets_keys && self.is_quiet(id, now))
    }

    pub fn weigh(&self, id: u32, now: i64) -> usize {
        if self.is_live(id, now) {
            self.held.bytes_of(id, false) + (1 + self.held.cursors.width()) * size_of::<u32>()
        } else {
            0
        }
    }

    pub fn save(&self, id: u32, out: &mut Encoder) {
        self.held.save(id, false, out);
    }

    pub fn load(&mut self, key: &[Value], input: &mut Decoder) -> Decoded<u32> {
        let id = self.held.load(key, input)?;
        self.newest_time(id).filter(|_| self.is_watched(id)).into_iter().for_each(|time| self.watch(id, time));
        Ok(id)
    }

    pub fn forget(&mut self, ids: &[u32]) {
        ids.iter().for_each(|id| self.held.forget(*id, &[]));
        self.sweeps.retain(|id| self.held.lists.get(id).is_some());
    }

    pub fn anticipate(&self, plan: &PartitionPlan, upcoming: Upcoming) {
        let Held { lists, links, values, groups, cursors, .. } = &self.held;
        let mut ends = SmallVec::<[u32; 4 * LOOK_AHEAD]>::new();
        let beside = |id| (groups.totals.prefetch(id), cursors.prefetch(id)).1;
        lists.anticipate(upcoming.hashes(&plan.key), beside, |id, list| {
            groups.prefetch_behind(id);
            if list.len > 0 {
                links.prefetch(list.newest);
                // The cursor of a frame of rows is at the event that has left it, and the longest loses the oldest next.
                let oldest = (self.rows_needed > 0).then_some(&list.oldest);
                for event in cursors[id].iter().filter(|event| **event != NONE).chain(oldest) {
                    links.prefetch(*event);
                    values.prefetch(*event);
                    ends.extend((self.rows_needed == 0).then_some(*event));
                }
            }
        });
        // If an event leaves a frame, the next is looked at.
        ends.iter().for_each(|event| self.held.prefetch_after(*event));
    }
}

/// A percentile is read for each row, so it keeps its numbers sorted even if none will leave.
#[inline(always)]
fn place_in(frame: &RunningFrame, function: AggregateFunction, event: u32) -> Option<u32> {
    (frame.reach != Reach::Unbounded || matches!(function, AggregateFunction::Percentile(_))).then_some(event)
}
