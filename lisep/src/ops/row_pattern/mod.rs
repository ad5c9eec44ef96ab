//! `MATCH_RECOGNIZE`: SQL's row patterns, each key's rows in the order in which they come.
//!
//! A match is reported in the first step after which no later row could change it or an earlier one. It has nothing in
//! common with the detector of rules, whose operands pass over the events between them.

mod attempt;
mod forerunner;
mod history;
mod measures;
mod memory;
mod partition;
mod view;
mod workspace;

use std::sync::Arc;

use super::timers::{Due, Timers};
use super::{Deadline, Interest, NO_DEADLINE, Operator, Shelves, expiry_of, load_counts};
use crate::codec::{Decoded, Decoder, Encoder, Malformed};
use crate::data::{Event, FrameKind, Outbox, Phase, Upcoming};
use crate::expr::{Expr, key_of};
use crate::keyed::{Keyed, Register};
use crate::model::{Config, StatementStats};
use crate::plan::{Plan, RowPatternPlan};
use crate::time::NEVER;
use crate::value::Value;
use measures::Writer;
use partition::{Partition, Search};
use workspace::Workspace;

/// Places in a partition are counted in 32 bits.
const MOST_ROWS: usize = 1 << 30;
const MOST_SPARES: usize = 256;

pub struct Recognizer {
    plan: Arc<RowPatternPlan>,
    index: u32,
    expiry: Deadline,
    partitions: Keyed<Partition>,
    /// How many of them are as good as new. Their keys often return, so they are swept only once they are a third.
    needless: usize,
    /// Some that have been removed, kept for their allocations.
    spares: Vec<Partition>,
    timers: Timers,
    search: Search,
    seen: u64,
}

impl Recognizer {
    pub fn new(statement: &Plan, plan: &Arc<RowPatternPlan>, config: &Config) -> Self {
        let search = Search {
            statement: statement.id.clone(),
            space: Workspace::new(plan, config.max_instances),
            writer: Writer::new(plan, statement.index),
            max_rows: config.max_window_events.min(MOST_ROWS),
            dropped: 0,
            beginnings: Vec::new(),
        };
        let (partitions, spares, timers) = Default::default();
        Self {
            plan: Arc::clone(plan),
            index: statement.index,
            expiry: expiry_of(statement),
            partitions,
            needless: 0,
            spares,
            timers,
            search,
            seen: 0,
        }
    }

    fn remove(&mut self, id: u32) {
        self.needless -= usize::from(self.partitions[id].is_needless(&self.plan));
        self.partitions[id].reset();
        let removed = self.partitions.remove(id);
        if self.spares.len() < MOST_SPARES {
            self.spares.push(removed);
        }
    }

    /// Counts a partition that has been made or used, and sets its timer.
    #[inline(always)]
    fn keep(&mut self, id: u32) {
        let partition = &mut self.partitions[id];
        let deadline = partition.deadline(&self.plan);
        self.timers.set(&mut partition.alarm, id, deadline);
        self.needless += usize::from(partition.is_needless(&self.plan));
    }

    #[cold]
    fn sweep(&mut self) {
        let needless = self.partitions.iter().filter(|(_, own)| own.is_needless(&self.plan));
        Vec::from_iter(needless.map(|(id, _)| id)).into_iter().for_each(|id| self.remove(id));
        self.timers.tidy(&self.partitions, |partition| partition.alarm);
    }

    /// The id of the key's partition, which is no longer counted as needless.
    #[inline(always)]
    fn partition_of(&mut self, key: &[Value]) -> u32 {
        let before = self.partitions.len();
        let id = self.partitions.find_or_insert(key, || self.spares.pop().unwrap_or_default());
        if self.partitions.len() > before || !self.partitions[id].is_needless(&self.plan) {
            return id;
        }
        // Whether it has been swept must not show, as it would in a key of 1.0 where 1 was before.
        let has_one_spelling = |part: &Value| !matches!(part, Value::Float(_) | Value::List(_) | Value::Record(_));
        if key.iter().chain(self.partitions.key(id)).all(has_one_spelling) {
            self.needless -= 1;
            return id;
        }
        self.remove(id);
        self.partitions.find_or_insert(key, || self.spares.pop().unwrap_or_default())
    }

    /// Ends the attempts of these keys whose deadlines are `final_until` or earlier. Their rows come as they began.
    fn settle(&mut self, ids: &mut [u32], final_until: i64, out: &mut Outbox) {
        let first = out.batch.frames.len();
        ids.sort_by_cached_key(|id| self.partitions[*id].beginning(&self.plan));
        for &mut id in ids {
            let (key, partition) = self.partitions.key_and_mut(id);
            if partition.is_open() {
                partition.search(&self.plan, key, final_until, &mut self.search, out);
                self.partitions.note_change(id);
                self.keep(id);
            }
            if self.partitions[id].deadline(&self.plan) <= final_until {
                self.remove(id);
            }
        }
        let beginnings = std::mem::take(&mut self.search.beginnings);
        if !beginnings.is_sorted() {
            let mut frames: Vec<_> = beginnings.into_iter().zip(out.batch.frames.drain(first..)).collect();
            frames.sort_by_key(|(beginning, _)| *beginning);
            out.batch.frames.extend(frames.into_iter().map(|(_, frame)| frame));
        }
        self.timers.tidy(&self.partitions, |partition| partition.alarm);
        out.charge(self.index);
    }
}

impl Shelves for Recognizer {
    fn keys(&mut self, _: usize) -> Option<&mut dyn Register> {
        Some(&mut self.partitions)
    }

    fn weigh(&self, _: usize, id: u32, _: i64) -> usize {
        let timer = self.plan.within.map_or(0, |_| size_of::<Due>());
        self.partitions
            .get(id)
            .filter(|own| !own.is_needless(&self.plan))
            .map_or(0, |own| self.partitions.bytes_of(id) + timer + own.heap_bytes(&self.plan))
    }

    fn save_key(&self, _: usize, id: u32, out: &mut Encoder) {
        self.partitions[id].save(&self.plan, out);
    }

    fn load_key(&mut self, _: usize, key: &[Value], input: &mut Decoder) -> Decoded<u32> {
        let loaded = Partition::load(&self.plan, input)?;
        let id = self.partitions.find_or_insert(key, || loaded);
        self.keep(id);
        Ok(id)
    }

    fn forget(&mut self, _: usize, ids: &[u32]) {
        ids.iter().for_each(|id| self.remove(*id));
        self.timers.drop_removed(&self.partitions);
    }
}

impl Operator for Recognizer {
    fn interests(&self) -> Vec<Interest> {
        let RowPatternPlan { event_type, filter, within, .. } = &*self.plan;
        vec![Interest {
            event_type: *event_type,
            filter: filter.clone(),
            statement: self.index,
            uses_time: within.is_some(),
        }]
    }

    fn take(&mut self, event: &Event, _: &[u32], out: &mut Outbox) {
        self.seen += 1;
        let id = match &self.plan.key[..] {
            [Expr::Column(column)] => self.partition_of(std::slice::from_ref(&event.slots[column.slot as usize])),
            key => self.partition_of(&key_of(key, event, &mut out.eval)),
        };
        self.partitions.touch(id, out.serial);
        let (key, partition) = self.partitions.key_and_mut(id);
        partition.take(event, &self.plan, key, &mut self.search, out);
        self.keep(id);
        if self.needless > MOST_SPARES.max(self.partitions.end() as usize / 3) {
            self.sweep();
        }
        out.charge(self.index);
    }

    fn anticipate(&self, upcoming: Upcoming) {
        let width = self.plan.fields.len();
        self.partitions.anticipate(upcoming.hashes(&self.plan.key), |_| {}, |_, partition| partition.prefetch(width));
    }

    fn next_deadline(&self) -> Deadline {
        self.expiry.min((self.timers.next(), Phase::Deadline))
    }

    fn fire(&mut self, out: &mut Outbox) {
        if out.step.phase == Phase::Deadline && self.expiry <= out.due {
            self.finish(None, out);
            self.expiry = NO_DEADLINE;
            return out.signal(self.index, FrameKind::Expired);
        }
        let mut due = self.timers.due(out.now, &mut self.partitions, |own| (own.deadline(&self.plan), &mut own.alarm));
        self.settle(&mut due, out.now, out);
    }

    fn finish(&mut self, _: Option<u32>, out: &mut Outbox) {
        self.settle(&mut self.partitions.ids_by(|_| ()), NEVER, out);
        self.timers = Timers::default();
    }

    fn report(&mut self, _: i64, stats: &mut [StatementStats]) {
        let own = &mut stats[self.index as usize];
        (own.events, own.dropped) = (own.events + self.seen, own.dropped + self.search.dropped);
        own.keys += (self.partitions.len() - self.needless) as u64;
        for (held, waits) in self.partitions.iter().map(|(_, partition)| partition.counts(&self.plan)) {
            (own.held, own.pending) = (own.held + held as u64, own.pending + u64::from(waits));
        }
    }

    fn save_rest(&mut self, out: &mut Encoder) {
        out.put(&self.seen).put(&self.search.dropped);
    }

    fn load_rest(&mut self, input: &mut Decoder, adds_counts: bool) -> Decoded<()> {
        load_counts([&mut self.seen, &mut self.search.dropped], input, adds_counts)
    }

    /// That version has no row patterns.
    fn load_version_1(&mut self, _: &mut Decoder) -> Decoded<()> {
        Err(Malformed)
    }
}
