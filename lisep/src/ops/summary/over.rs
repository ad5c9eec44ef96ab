//! Window functions on a stream with no window: a row for each arriving one, with the results of its frames.

use std::sync::Arc;

use super::partition::{Partition, Wholeness};
use crate::codec::{Decoded, Decoder, Encoder, Malformed};
use crate::data::{Event, FrameKind, Outbox, Phase, Upcoming};
use crate::expr::Row;
use crate::keyed::Register;
use crate::model::{Config, StatementStats};
use crate::ops::window::too_many_events;
use crate::ops::{Deadline, Interest, NO_DEADLINE, Operator, Shelves, load_counts};
use crate::plan::{OverPlan, Plan};
use crate::value::{Value, clear_values};

pub struct Over {
    plan: Arc<Plan>,
    over: Arc<OverPlan>,
    /// What makes its rows, unless those are the events. Its shelves come first.
    input: Option<Box<dyn Operator>>,
    partitions: Vec<Partition>,
    max_events: usize,
    arrived: u64,
    /// Kept for its allocation.
    rows: Vec<Value>,
}

impl Over {
    pub fn new(plan: &Arc<Plan>, over: &Arc<OverPlan>, input: Option<Box<dyn Operator>>, config: &Config) -> Self {
        let (partitions, max_events) = (over.partitions.iter().map(Partition::new).collect(), config.max_window_events);
        Self {
            plan: Arc::clone(plan),
            over: Arc::clone(over),
            input,
            partitions,
            max_events,
            arrived: 0,
            rows: Vec::new(),
        }
    }

    /// Appends the row that goes on, and tells whether there is one.
    #[inline(always)]
    fn take_row<R: Row + ?Sized>(&mut self, row: &R, out: &mut Outbox) -> bool {
        let over = &*self.over;
        if over.condition.as_ref().is_some_and(|condition| !condition.holds(row, &mut out.eval)) {
            return false;
        }
        let (mut results, mut is_whole) = (std::mem::take(&mut out.eval.windows), true);
        for (partition, plan) in self.partitions.iter_mut().zip(&over.partitions) {
            let wholeness = partition.take(plan, row, self.max_events, &mut results, out);
            if let Wholeness::JustCut(id) = wholeness {
                out.report_limit(&self.plan.id, too_many_events(partition.held.lists.key(id), self.max_events));
            }
            is_whole &= wholeness == Wholeness::Whole;
        }
        out.eval.windows = results;
        let passes = is_whole && over.qualify.as_ref().is_none_or(|qualify| qualify.holds(row, &mut out.eval));
        if passes {
            over.row.iter().for_each(|expr| expr.append(row, &mut out.eval, &mut out.batch.values));
        }
        clear_values(&mut out.eval.windows);
        passes
    }

    /// Lets the input act, and puts its own rows in the place of those that this makes.
    #[inline(never)]
    fn through_input(&mut self, out: &mut Outbox, act: impl FnOnce(&mut dyn Operator, &mut Outbox)) {
        let (Some(input), Some(width)) = (&mut self.input, self.over.input_width) else { return };
        let (first, start, mut rows) = (out.batch.frames.len(), out.batch.values.len(), std::mem::take(&mut self.rows));
        act(&mut **input, out);
        rows.extend(out.batch.values.drain(start..));
        let frames: smallvec::SmallVec<[_; 1]> = out.batch.frames.drain(first..).collect();
        for frame in frames {
            let own_start = out.batch.values.len();
            let taken = (0..frame.rows as usize)
                .filter(|at| self.take_row(&rows[frame.start - start + at * width..][..width], out))
                .count();
            match frame.kind {
                FrameKind::Expired => out.signal(self.plan.index, frame.kind),
                _ if taken > 0 => out.frame(self.plan.index, FrameKind::Rows, own_start, taken),
                _ => {}
            }
        }
        clear_values(&mut rows);
        self.rows = rows;
        out.charge(self.plan.index);
    }

    /// `Err` has the number of a shelf of the input's.
    fn partition_on(&self, shelf: usize) -> Result<usize, usize> {
        shelf.checked_sub(self.input.as_ref().map_or(0, |input| input.shelves())).ok_or(shelf)
    }
}

impl Shelves for Over {
    fn shelves(&self) -> usize {
        self.input.as_ref().map_or(0, |input| input.shelves()) + self.partitions.len()
    }

    fn keys(&mut self, shelf: usize) -> Option<&mut dyn Register> {
        match self.partition_on(shelf) {
            Ok(own) => Some(&mut self.partitions[own].held.lists),
            Err(shelf) => self.input.as_mut()?.keys(shelf),
        }
    }

    fn weigh(&self, shelf: usize, id: u32, now: i64) -> usize {
        match self.partition_on(shelf) {
            Ok(own) => self.partitions[own].weigh(id, now),
            Err(shelf) => self.input.as_ref().map_or(0, |input| input.weigh(shelf, id, now)),
        }
    }

    fn save_key(&self, shelf: usize, id: u32, out: &mut Encoder) {
        match self.partition_on(shelf) {
            Ok(own) => self.partitions[own].save(id, out),
            Err(shelf) => self.input.iter().for_each(|input| input.save_key(shelf, id, out)),
        }
    }

    fn load_key(&mut self, shelf: usize, key: &[Value], input: &mut Decoder) -> Decoded<u32> {
        match self.partition_on(shelf) {
            Ok(own) => self.partitions[own].load(key, input),
            Err(shelf) => self.input.as_mut().ok_or(Malformed)?.load_key(shelf, key, input),
        }
    }

    fn forget(&mut self, shelf: usize, ids: &[u32]) {
        match self.partition_on(shelf) {
            Ok(own) => self.partitions[own].forget(ids),
            Err(shelf) => self.input.iter_mut().for_each(|input| input.forget(shelf, ids)),
        }
    }
}

impl Operator for Over {
    fn interests(&self) -> Vec<Interest> {
        let Plan { index, uses_time, .. } = *self.plan;
        let own = self.plan.lone_source().map(|own| Interest {
            event_type: own.event_type,
            filter: own.filter.clone(),
            statement: index,
            uses_time,
        });
        self.input.as_ref().map_or_else(|| own.into_iter().collect(), |input| input.interests())
    }

    fn take(&mut self, event: &Event, ports: &[u32], out: &mut Outbox) {
        if self.input.is_some() {
            return self.through_input(out, |input, out| input.take(event, ports, out));
        }
        self.arrived += 1;
        let start = out.batch.values.len();
        if self.take_row(event, out) {
            out.frame(self.plan.index, FrameKind::Rows, start, 1);
        }
        out.charge(self.plan.index);
    }

    fn anticipate(&self, upcoming: Upcoming) {
        match &self.input {
            Some(input) => input.anticipate(upcoming),
            None => {
                self.partitions.iter().zip(&self.over.partitions).for_each(|(own, plan)| own.anticipate(plan, upcoming))
            }
        }
    }

    #[inline]
    fn next_deadline(&self) -> Deadline {
        let sweeps = self.partitions.iter().map(|own| (own.next_sweep(), Phase::Deadline));
        sweeps.fold(self.input.as_ref().map_or(NO_DEADLINE, |input| input.next_deadline()), Deadline::min)
    }

    fn fire(&mut self, out: &mut Outbox) {
        self.partitions.iter_mut().zip(&self.over.partitions).for_each(|(own, plan)| own.sweep(plan, out.now));
        if self.input.as_ref().is_some_and(|input| input.next_deadline() <= out.due) {
            self.through_input(out, |input, out| input.fire(out));
        }
    }

    fn finish(&mut self, only: Option<u32>, out: &mut Outbox) {
        self.through_input(out, |input, out| input.finish(only, out));
    }

    fn report(&mut self, now: i64, stats: &mut [StatementStats]) {
        self.input.iter_mut().for_each(|input| input.report(now, stats));
        let own = &mut stats[self.plan.index as usize];
        own.events += self.arrived;
        for partition in &self.partitions {
            for (_, list) in partition.held.lists.iter().filter(|(id, _)| partition.is_live(*id, now)) {
                (own.keys, own.held) = (own.keys + 1, own.held + u64::from(list.len));
            }
            own.dropped += partition.dropped;
        }
    }

    fn bytes_of_tables(&self) -> usize {
        self.input.as_ref().map_or(0, |input| input.bytes_of_tables())
    }

    fn save_rest(&mut self, out: &mut Encoder) {
        self.partitions.iter().fold(out.put(&self.arrived), |out, own| out.put(&own.dropped));
        self.input.iter_mut().for_each(|input| input.save_rest(out));
    }

    fn load_rest(&mut self, input: &mut Decoder, adds_counts: bool) -> Decoded<()> {
        load_counts(
            [&mut self.arrived].into_iter().chain(self.partitions.iter_mut().map(|own| &mut own.dropped)),
            input,
            adds_counts,
        )?;
        self.input.iter_mut().try_for_each(|own| own.load_rest(input, adds_counts))
    }

    /// That version has no window functions.
    fn load_version_1(&mut self, _: &mut Decoder) -> Decoded<()> {
        Err(Malformed)
    }
}
