//! `MATCH_RECOGNIZE`: SQL's row patterns, each key's rows in the order in which they come.
//!
//! A match is reported in the first step after which no later row could change it or an earlier one. It has nothing in
//! common with the detector of rules, whose operands pass over the events between them.

mod attempt;
mod history;
mod measures;
mod memory;
mod partition;
mod view;

use std::mem::take;
use std::sync::Arc;

use super::timers::{Due, Timers};
use super::{Deadline, Interest, NO_DEADLINE, Operator, Shelves, expiry_of, load_counts};
use crate::codec::{Decoded, Decoder, Encoder, Malformed};
use crate::data::{Event, FrameKind, Outbox, Phase, Position, Upcoming};
use crate::expr::with_key;
use crate::keyed::{Keyed, Register};
use crate::model::{Config, StatementStats};
use crate::plan::{Plan, RowPatternPlan};
use crate::time::NEVER;
use crate::value::Value;
use attempt::Workspace;
use measures::Writer;
use partition::{Partition, Search};

/// Places in a partition are counted in 32 bits.
const MOST_ROWS: usize = 1 << 30;

pub struct Recognizer {
    plan: Arc<RowPatternPlan>,
    index: u32,
    expiry: Deadline,
    partitions: Keyed<Partition>,
    /// The last that was removed, kept for its allocations.
    spare: Partition,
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
        };
        let (partitions, spare, timers) = Default::default();
        Self {
            plan: Arc::clone(plan),
            index: statement.index,
            expiry: expiry_of(statement),
            partitions,
            spare,
            timers,
            search,
            seen: 0,
        }
    }

    #[inline(always)]
    fn keep_or_remove(&mut self, id: u32, final_until: i64) {
        let partition = &mut self.partitions[id];
        let deadline = partition.deadline(&self.plan);
        if partition.is_needless(&self.plan) || deadline <= final_until {
            self.spare = self.partitions.remove(id).emptied();
            self.timers.tidy(&self.partitions, |partition| partition.alarm);
        } else {
            self.timers.set(&mut partition.alarm, id, deadline);
        }
    }

    /// Ends the attempts of these keys whose deadlines are `final_until` or earlier.
    fn settle(&mut self, ids: &mut [u32], final_until: i64, out: &mut Outbox) {
        ids.sort_by_cached_key(|id| self.partitions[*id].opened);
        for &mut id in ids {
            let (key, partition) = self.partitions.key_and_mut(id);
            if partition.is_open() {
                out.order_by(|| (0, Position::default(), Position::default(), partition.opened));
                partition.search(&self.plan, key, final_until, &mut self.search, out);
            }
            self.partitions.note_change(id);
            self.keep_or_remove(id, final_until);
        }
        out.charge(self.index);
    }
}

impl Shelves for Recognizer {
    fn keys(&mut self, _: usize) -> Option<&mut dyn Register> {
        Some(&mut self.partitions)
    }

    fn weigh(&self, _: usize, id: u32, _: i64) -> usize {
        let timer = self.plan.within.map_or(0, |_| size_of::<Due>());
        self.partitions.get(id).map_or(0, |own| self.partitions.bytes_of(id) + timer + own.heap_bytes(&self.plan))
    }

    fn save_key(&self, _: usize, id: u32, out: &mut Encoder) {
        self.partitions[id].save(&self.plan, out);
    }

    fn load_key(&mut self, _: usize, key: &[Value], input: &mut Decoder) -> Decoded<u32> {
        let loaded = Partition::load(&self.plan, input)?;
        let (deadline, id) = (loaded.deadline(&self.plan), self.partitions.find_or_insert(key, || loaded));
        self.timers.set(&mut self.partitions[id].alarm, id, deadline);
        Ok(id)
    }

    fn forget(&mut self, _: usize, ids: &[u32]) {
        ids.iter().for_each(|id| drop(self.partitions.remove(*id)));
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
        let id = with_key(
            &self.plan.key,
            event,
            &mut out.eval,
            #[inline(always)]
            |key, _| self.partitions.find_or_insert(key, || take(&mut self.spare)),
        );
        self.partitions.touch(id, out.serial);
        let (key, partition) = self.partitions.key_and_mut(id);
        partition.take(event, &self.plan, key, &mut self.search, out);
        self.keep_or_remove(id, i64::MIN);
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
        own.keys += self.partitions.len() as u64;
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
