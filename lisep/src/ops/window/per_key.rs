//! What all windows have in common: a bucket per `PER` key, deadlines, `IDLE`, and the limit on their size.

use std::cmp::Reverse;
use std::collections::{BTreeSet, BinaryHeap};

use smallvec::SmallVec;

use super::bucket::{Bucket, Loss, Shared, too_many_events};
use super::{Setting, Window};
use crate::codec::{Decoded, Decoder, Encoder};
use crate::data::{Event, Outbox, Phase, Position, Upcoming};
use crate::expr::{Expr, Faults, with_key};
use crate::keyed::{FEWEST_WORTH_PREFETCHING_ALONE, Keyed, Register};
use crate::model::StatementStats;
use crate::ops::timers::{Alarm, Due, OldTimers, Timers};
use crate::ops::{Deadline, Shelves};
use crate::plan::Range;
use crate::value::Value;

/// The rows that the open windows of an aggregate may give when they all end at once, however low the limit on events.
const MOST_GROUPS_AT_ONCE: usize = 10_000_000;

#[derive(Default)]
struct Entry<B> {
    bucket: B,
    alarm: Alarm,
    idle_at: i64,
    idle_alarm: Alarm,
}

pub struct PerKey<B: Bucket> {
    setting: Setting<B::Shared>,
    entries: Keyed<Entry<B>>,
    timers: Timers,
    idle_timers: Timers,
    /// Keys that went idle in this step, and that a join still needs.
    forgotten: Vec<u32>,
    /// For a join, all buckets that are not whole, and some that are by now.
    damaged: BTreeSet<u32>,
    arrived: u64,
    dropped: u64,
}

impl<B: Bucket> PerKey<B> {
    pub fn new(setting: Setting<B::Shared>) -> Self {
        let (entries, timers, idle_timers, forgotten, damaged) = Default::default();
        Self { setting, entries, timers, idle_timers, forgotten, damaged, arrived: 0, dropped: 0 }
    }

    /// After a bucket has changed: sets its alarm. Returns false if it is to be let go instead.
    #[inline(always)]
    fn settle(entry: &mut Entry<B>, id: u32, setting: &Setting<B::Shared>, timers: &mut Timers, now: i64) -> bool {
        let stays = !entry.bucket.is_spent() || setting.source.per.is_empty() || !entry.bucket.is_whole(now);
        if stays {
            timers.set(&mut entry.alarm, id, entry.bucket.deadline(setting));
        }
        stays
    }

    #[inline(never)]
    fn bucket_of(entries: &mut Keyed<Entry<B>>, per: &[Expr], event: &Event, out: &mut Outbox) -> u32 {
        with_key(per, event, &mut out.eval, |key, _| entries.find_or_insert(key, Entry::default))
    }

    #[inline]
    fn remove(&mut self, id: u32) {
        self.entries.remove(id);
        self.timers.tidy(&self.entries, |entry| entry.alarm);
        self.idle_timers.tidy(&self.entries, |entry| entry.idle_alarm);
        if self.entries.len() == 0 {
            self.setting.shared.clear();
        }
    }

    /// Each with its id, its key, and when it goes idle.
    pub fn buckets(&self) -> impl Iterator<Item = (u32, &[Value], i64, &B)> {
        self.entries.iter().map(|(id, entry)| (id, self.entries.key(id), entry.idle_at, &entry.bucket))
    }

    /// Lets `fill` put stored state into the key's bucket, and returns its id.
    pub fn adopt(
        &mut self,
        key: &[Value],
        idle_at: i64,
        fill: impl FnOnce(&mut B, u32, &mut B::Shared) -> Decoded<()>,
    ) -> Decoded<u32> {
        let id = self.entries.find_or_insert(key, || Entry { idle_at, ..Entry::default() });
        let entry = &mut self.entries[id];
        fill(&mut entry.bucket, id, &mut self.setting.shared)?;
        self.timers.set(&mut entry.alarm, id, entry.bucket.deadline(&self.setting));
        if self.setting.source.idle.is_some() {
            self.idle_timers.set(&mut entry.idle_alarm, id, idle_at);
        }
        self.damaged.extend((self.setting.is_joined && !entry.bucket.is_whole(i64::MIN)).then_some(id));
        Ok(id)
    }

    /// Leaves it with no bucket.
    pub fn take_buckets(&mut self) -> Vec<B> {
        std::mem::take(&mut self.entries).values_mut().map(|entry| std::mem::take(&mut entry.bucket)).collect()
    }

    fn let_go(&mut self, id: u32, out: &mut Outbox) {
        self.setting.evict(id, u64::MAX, out);
        self.entries[id].bucket.discard(&mut self.setting.shared);
        self.remove(id);
    }

    #[cold]
    fn note_loss(&mut self, id: u32, loss: Loss, out: &mut Outbox) {
        self.dropped += loss.events as u64;
        self.damaged.extend(self.setting.is_joined.then_some(id));
        if loss.is_news {
            out.report_limit(&self.setting.plan.id, too_many_events(self.entries.key(id), self.setting.max_events));
        }
    }

    /// Releases all that these keys have left, in the order it began. Groups that share a frame go window by window.
    fn drain(&mut self, ids: &[u32], is_the_end: bool, out: &mut Outbox) {
        let rank = |own: &Self, id| {
            let (bucket, Setting { source, is_joined, .. }) = (&own.entries[id].bucket, &own.setting);
            let end = if source.has_implied_per && !is_joined { bucket.deadline(&own.setting) } else { 0 };
            Some(Reverse((end, bucket.unreleased_since()?, id)))
        };
        let mut unfinished: BinaryHeap<_> = ids.iter().filter_map(|id| rank(self, *id)).collect();
        let most_values = out.batch.values.len().saturating_add(match &self.setting.source.summary {
            Some(summary) => self.setting.max_events.max(MOST_GROUPS_AT_ONCE).saturating_mul(summary.row.len()),
            None => self.setting.max_events.saturating_mul(self.setting.source.fetch.len()),
        });
        while let Some(Reverse((end, number, id))) = unfinished.pop() {
            if is_the_end {
                out.order_by(|| (end as u64 ^ 1 << 63, Position::default(), Position::default(), number));
            }
            self.entries.note_change(id);
            self.entries[id].bucket.release_partial(&mut self.setting, id, out);
            if self.setting.is_joined {
                continue;
            }
            // Only overlapping windows come round again, and each repeats the events.
            match rank(self, id) {
                Some(_) if out.batch.values.len() > most_values => {
                    let message = "open windows were dropped: together they held more than `max_window_events` events";
                    out.report_limit(&self.setting.plan.id, message.to_owned());
                    self.dropped += self.entries[id].bucket.held() as u64;
                    self.entries[id].bucket.discard(&mut self.setting.shared);
                }
                again => unfinished.extend(again),
            }
        }
    }
}

impl<B: Bucket> Shelves for PerKey<B> {
    fn keys(&mut self, _: usize) -> Option<&mut dyn Register> {
        Some(&mut self.entries)
    }

    fn weigh(&self, _: usize, id: u32, _: i64) -> usize {
        let own = |entry: &Entry<B>| entry.bucket.bytes(&self.setting.shared, self.entries.key(id));
        self.entries.get(id).map_or(0, |entry| self.entries.bytes_of(id) + size_of::<Due>() + own(entry))
    }

    fn save_key(&self, _: usize, id: u32, out: &mut Encoder) {
        self.entries[id].bucket.save(&self.setting.shared, out.put(&self.entries[id].idle_at));
    }

    fn load_key(&mut self, _: usize, key: &[Value], input: &mut Decoder) -> Decoded<u32> {
        self.adopt(key, input.get()?, |bucket, id, shared| B::load(shared, id, input).map(|own| *bucket = own))
    }

    fn forget(&mut self, _: usize, ids: &[u32]) {
        for id in ids {
            self.entries[*id].bucket.discard(&mut self.setting.shared);
            self.remove(*id);
        }
        self.timers.drop_removed(&self.entries);
        self.idle_timers.drop_removed(&self.entries);
    }
}

impl<B: Bucket> Window for PerKey<B> {
    fn shelf(&self) -> Option<&dyn Shelves> {
        Some(self)
    }

    fn key_of(&self, bucket: u32) -> Option<&[Value]> {
        self.entries.key_of(bucket)
    }

    fn shelf_mut(&mut self) -> Option<&mut dyn Shelves> {
        Some(self)
    }

    fn counts(&mut self) -> [&mut u64; 2] {
        [&mut self.arrived, &mut self.dropped]
    }

    /// It sets no timer, so it can then only be read.
    fn load_version_1(&mut self, input: &mut Decoder) -> Decoded<()> {
        self.entries = Keyed::load_with(input, |id, _, input| {
            let (bucket, (_, idle_at, _)) =
                (B::load(&mut self.setting.shared, id, input)?, input.get::<(i64, _, i64)>()?);
            Ok(Entry { bucket, idle_at, ..Entry::default() })
        })?;
        (_, (self.forgotten, self.arrived, self.dropped)) = input.get::<((OldTimers, OldTimers), _)>()?;
        Ok(())
    }

    #[inline]
    fn take(&mut self, event: &Event, out: &mut Outbox) {
        let source = &self.setting.source;
        if source.range.as_ref().is_some_and(|range| !is_in_range(range, event, out)) {
            return;
        }
        self.arrived += 1;
        if source.condition.as_ref().is_some_and(|condition| !condition.holds(event, &mut out.eval)) {
            return;
        }
        let has_one_bucket = source.per.is_empty() && self.entries.len() == 1;
        let id = if has_one_bucket { 0 } else { Self::bucket_of(&mut self.entries, &source.per, event, out) };
        self.entries.touch(id, out.serial);
        let entry = &mut self.entries[id];
        let loss = entry.bucket.take(&mut self.setting, id, event, out.serial, out);
        if let Some(idle) = self.setting.source.idle {
            entry.idle_at = out.now + idle;
            self.idle_timers.set(&mut entry.idle_alarm, id, entry.idle_at);
        }
        let stays = Self::settle(entry, id, &self.setting, &mut self.timers, out.now);
        if let Some(loss) = loss {
            self.note_loss(id, loss, out);
        }
        if !stays {
            self.remove(id);
        }
    }

    fn anticipate(&self, upcoming: Upcoming) {
        let Setting { source, shared, .. } = &self.setting;
        if source.per.is_empty() {
            return shared.anticipate(source, upcoming);
        }
        if upcoming.is_one() && self.entries.len() < FEWEST_WORTH_PREFETCHING_ALONE {
            return;
        }
        let hashes = upcoming.hashes(&source.per);
        self.entries.anticipate(hashes, |id| shared.prefetch(id), |id, _| shared.prefetch_for_event(id));
    }

    #[inline]
    fn next_deadline(&self) -> Deadline {
        (self.timers.next(), self.setting.phase).min((self.idle_timers.next(), Phase::Deadline))
    }

    fn coming(&self, now: i64) -> Option<[u32; 3]> {
        self.timers.coming().filter(|_| self.timers.next() <= now)
    }

    fn fire(&mut self, out: &mut Outbox) {
        let (now, setting) = (out.now, &self.setting);
        if let Some([_, later, sooner]) = self.timers.coming() {
            setting.shared.prefetch(later);
            setting.shared.prefetch_behind(sooner);
        }
        let mut due = SmallVec::<[_; 4]>::new();
        if out.step.phase == self.setting.phase && self.timers.next() <= now {
            let ids =
                self.timers.due(now, &mut self.entries, |entry| (entry.bucket.deadline(setting), &mut entry.alarm));
            due.extend(ids.into_iter().map(|id| (id, false)));
        }
        if out.step.phase == Phase::Deadline && self.idle_timers.next() <= now {
            let ids = self.idle_timers.due(now, &mut self.entries, |entry| (entry.idle_at, &mut entry.idle_alarm));
            due.extend(ids.into_iter().map(|id| (id, true)));
        }
        due.sort_by_cached_key(|&(id, is_idle)| (self.entries[id].bucket.rank(), id, is_idle));
        for (at, &(id, is_idle)) in due.iter().enumerate() {
            if let Some(&[(sooner, _), .., (later, _)]) = due.get(at + 4..at + 9) {
                self.entries.prefetch(later);
                self.setting.shared.prefetch(later);
                self.entries.prefetch_removal(sooner);
                self.setting.shared.prefetch_behind(sooner);
            }
            let Some(entry) = self.entries.get(id) else { continue };
            if let Some(number) = entry.bucket.rank().filter(|_| at == 0 || due[at - 1].0 != id) {
                out.order_by(|| (0, Position::default(), Position::default(), number));
            }
            self.entries.note_change(id);
            let entry = &mut self.entries[id];
            if !is_idle {
                entry.bucket.fire(&mut self.setting, id, out);
                if !Self::settle(entry, id, &self.setting, &mut self.timers, now) {
                    self.remove(id);
                }
            } else if entry.bucket.unreleased_since().is_some() && self.setting.is_joined {
                self.drain(&[id], false, out);
                self.forgotten.push(id);
            } else if !entry.bucket.is_whole(now) && self.setting.is_joined {
                // This frame would have had what it lost.
                self.setting.evict(id, u64::MAX, out);
                self.forgotten.push(id);
            } else {
                self.drain(&[id], false, out);
                self.let_go(id, out);
            }
        }
    }

    fn release_partial(&mut self, out: &mut Outbox) {
        self.drain(&self.entries.ids_by(|_| ()), true, out);
    }

    fn forget_idle_keys(&mut self, out: &mut Outbox) {
        while let Some(id) = self.forgotten.pop() {
            self.let_go(id, out);
        }
    }

    fn is_whole(&mut self, now: i64) -> bool {
        while self.damaged.first().is_some_and(|id| self.entries.get(*id).is_none_or(|own| own.bucket.is_whole(now))) {
            self.damaged.pop_first();
        }
        self.damaged.is_empty()
    }

    fn report(&self, stats: &mut StatementStats) {
        let held = || self.entries.iter().map(|(_, entry)| entry.bucket.held() as u64);
        stats.events += self.arrived;
        stats.held += held().sum::<u64>();
        stats.keys += held().filter(|held| *held > 0 || !self.setting.source.per.is_empty()).count() as u64;
        stats.keys += self.setting.shared.groups() as u64;
        stats.dropped += self.dropped;
    }
}

fn is_in_range(range: &Range, event: &Event, out: &mut Outbox) -> bool {
    match range.using.as_ref().map(|using| using.value(event, &mut out.eval)) {
        None => range.instants.contains(&out.now),
        Some(Value::Timestamp(time)) => range.instants.contains(&time.as_micros()),
        Some(Value::Null) => false,
        Some(_) => !out.eval.fail(Faults::MISMATCH).is_null(),
    }
}
