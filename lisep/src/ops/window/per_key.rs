//! What all windows have in common: a bucket per `PER` key, deadlines, `IDLE`, and the limit on their size.

use std::cmp::Reverse;
use std::collections::{BTreeSet, BinaryHeap};

use smallvec::SmallVec;

use super::{Setting, Window};
use crate::codec::{Decoded, Decoder, Encoder, Stored, stored};
use crate::data::{Event, Outbox, Phase, Upcoming};
use crate::expr::{Expr, Faults, hash_of_columns, with_key};
use crate::keyed::{Keyed, describe_key};
use crate::model::StatementStats;
use crate::ops::Deadline;
use crate::ops::timers::{Alarm, Timers};
use crate::plan::{Range, SourcePlan};
use crate::value::Value;

/// The rows that the open windows of an aggregate may give when they all end at once, however low the limit on events.
const MOST_GROUPS_AT_ONCE: usize = 10_000_000;

/// The window of one key.
pub trait Bucket: Default + Send + Stored {
    type Shared: Shared;

    /// `number` counts the events of all keys.
    fn take(
        &mut self,
        setting: &mut Setting<Self::Shared>,
        id: u32,
        event: &Event,
        number: u64,
        out: &mut Outbox,
    ) -> Option<Loss>;
    fn deadline(&self, setting: &Setting<Self::Shared>) -> i64;
    fn fire(&mut self, setting: &mut Setting<Self::Shared>, id: u32, out: &mut Outbox);
    /// The number of the oldest event that is yet to be released.
    fn unreleased_since(&self) -> Option<u64>;
    /// Releases the oldest unfinished window.
    fn release_partial(&mut self, setting: &mut Setting<Self::Shared>, id: u32, out: &mut Outbox);
    /// Drops what it has left after a release.
    fn discard(&mut self, _: &mut Self::Shared) {
        *self = Self::default();
    }
    /// The events that it, or a later stage for it, holds. At 0 a key's bucket is dropped.
    fn held(&self) -> usize;
    /// Whether it is past the windows that have lost events.
    fn is_whole(&self, now: i64) -> bool;
}

/// State that a window's buckets keep together.
pub trait Shared: Send + Stored {
    fn new(source: &SourcePlan) -> Self;
    /// The last bucket has gone.
    fn clear(&mut self) {}
    /// Fetches a bucket's part from memory.
    fn prefetch(&self, _bucket: u32) {}
    /// Fetches what that part points to.
    fn prefetch_behind(&self, _bucket: u32) {}
    /// Fetches what the events will need, where there is no `PER`.
    fn anticipate(&self, _: &SourcePlan, _: Upcoming) {}
    fn groups(&self) -> usize {
        0
    }
}

impl Shared for () {
    fn new(_: &SourcePlan) {}
}

pub fn too_many_events(key: &[Value], limit: usize) -> String {
    format!(
        "the window{} held more than {limit} events (`max_window_events`): events were dropped, and with them the rows \
         that they bear on",
        describe_key(key)
    )
}

/// What `max_window_events` has taken from a bucket on an event's arrival.
pub struct Loss {
    pub events: usize,
    /// The window was whole until now.
    pub is_news: bool,
}

#[derive(Default)]
struct Entry<B> {
    bucket: B,
    alarm: Alarm,
    idle_at: i64,
    idle_alarm: Alarm,
}

stored!(Entry<B> { bucket, alarm, idle_at, idle_alarm });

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
        let stays = entry.bucket.held() > 0 || setting.source.per.is_empty() || !entry.bucket.is_whole(now);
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

    /// The events that have arrived, and those that were dropped.
    pub fn counts(&self) -> (u64, u64) {
        (self.arrived, self.dropped)
    }

    /// Each with its id and key.
    pub fn buckets(&self) -> impl Iterator<Item = (u32, &[Value], &B)> {
        self.entries.iter().map(|(id, entry)| (id, self.entries.key(id), &entry.bucket))
    }

    /// The same window with another kind of bucket, whose deadlines must be the same.
    pub fn convert<C: Bucket>(
        self,
        mut convert: impl FnMut(&B, u32, &mut C::Shared) -> Decoded<C>,
    ) -> Decoded<PerKey<C>> {
        let Self { setting, entries, timers, idle_timers, forgotten, damaged, arrived, dropped } = self;
        let Setting { plan, source, statement, index, is_joined, phase, max_events, .. } = setting;
        let mut shared = C::Shared::new(&source);
        let entries = entries.try_map(|id, Entry { bucket, alarm, idle_at, idle_alarm }| {
            convert(&bucket, id, &mut shared).map(|bucket| Entry { bucket, alarm, idle_at, idle_alarm })
        })?;
        let setting = Setting { plan, source, statement, index, is_joined, phase, max_events, shared };
        Ok(PerKey { setting, entries, timers, idle_timers, forgotten, damaged, arrived, dropped })
    }

    fn forget(&mut self, id: u32, out: &mut Outbox) {
        self.setting.evict(id, u64::MAX, out);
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

    /// Releases all that these keys have left, in the order it began.
    fn drain(&mut self, ids: &[u32], out: &mut Outbox) {
        let rank = |entries: &Keyed<Entry<B>>, id| Some(Reverse((entries[id].bucket.unreleased_since()?, id)));
        let mut unfinished: BinaryHeap<_> = ids.iter().filter_map(|id| rank(&self.entries, *id)).collect();
        let most_values = out.batch.values.len().saturating_add(match &self.setting.source.summary {
            Some(summary) => self.setting.max_events.max(MOST_GROUPS_AT_ONCE).saturating_mul(summary.row.len()),
            None => self.setting.max_events.saturating_mul(self.setting.source.fetch.len()),
        });
        while let Some(Reverse((_, id))) = unfinished.pop() {
            self.entries[id].bucket.release_partial(&mut self.setting, id, out);
            if self.setting.is_joined {
                continue;
            }
            // Only overlapping windows come round again, and each repeats the events.
            match rank(&self.entries, id) {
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

impl<B: Bucket> Window for PerKey<B> {
    fn save(&self, out: &mut Encoder) {
        out.put(&self.entries).put(&self.timers).put(&self.idle_timers);
        out.put(&self.forgotten).put(&self.arrived).put(&self.dropped).put(&self.setting.shared);
    }

    fn load(&mut self, input: &mut Decoder) -> Decoded<()> {
        (self.entries, self.timers, self.idle_timers) = input.get()?;
        (self.forgotten, self.arrived, self.dropped) = input.get()?;
        self.setting.shared = input.get()?;
        let damaged =
            self.entries.iter().filter(|(_, entry)| self.setting.is_joined && !entry.bucket.is_whole(i64::MIN));
        self.damaged = damaged.map(|(id, _)| id).collect();
        Ok(())
    }

    #[inline]
    fn take(&mut self, event: &Event, out: &mut Outbox) {
        let source = &self.setting.source;
        if source.range.as_ref().is_some_and(|range| !is_in_range(range, event, out)) {
            return;
        }
        let has_one_bucket = source.per.is_empty() && self.entries.len() == 1;
        let id = if has_one_bucket { 0 } else { Self::bucket_of(&mut self.entries, &source.per, event, out) };
        let entry = &mut self.entries[id];
        self.arrived += 1;
        let loss = entry.bucket.take(&mut self.setting, id, event, self.arrived, out);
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
        let hashes = upcoming.filter_map(|slots| hash_of_columns(&source.per, slots));
        self.entries.anticipate(hashes, |id| shared.prefetch(id), |_, _| {});
    }

    #[inline]
    fn next_deadline(&self) -> Deadline {
        (self.timers.next(), self.setting.phase).min((self.idle_timers.next(), Phase::Deadline))
    }

    fn fire(&mut self, out: &mut Outbox) {
        let (now, setting) = (out.now, &self.setting);
        if let Some((later, sooner)) = self.timers.coming() {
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
        due.sort_by_cached_key(|&(id, is_idle)| (self.entries[id].bucket.unreleased_since(), id, is_idle));
        for (at, &(id, is_idle)) in due.iter().enumerate() {
            if let Some(&[(sooner, _), .., (later, _)]) = due.get(at + 4..at + 9) {
                self.entries.prefetch(later);
                self.setting.shared.prefetch(later);
                self.entries.prefetch_removal(sooner);
                self.setting.shared.prefetch_behind(sooner);
            }
            let Some(entry) = self.entries.get_mut(id) else { continue };
            if !is_idle {
                entry.bucket.fire(&mut self.setting, id, out);
                if !Self::settle(entry, id, &self.setting, &mut self.timers, now) {
                    self.remove(id);
                }
            } else if entry.bucket.unreleased_since().is_some() && self.setting.is_joined {
                self.drain(&[id], out);
                self.forgotten.push(id);
            } else if !entry.bucket.is_whole(now) && self.setting.is_joined {
                // This frame would have had what it lost.
                self.setting.evict(id, u64::MAX, out);
                self.forgotten.push(id);
            } else {
                self.drain(&[id], out);
                self.forget(id, out);
            }
        }
    }

    fn release_partial(&mut self, out: &mut Outbox) {
        self.drain(&self.entries.ids_by(|_| ()), out);
    }

    fn forget_idle_keys(&mut self, out: &mut Outbox) {
        while let Some(id) = self.forgotten.pop() {
            self.forget(id, out);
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
