//! What all windows have in common: a bucket per `PER` key, deadlines, `IDLE`, and the limit on their size.

use crate::snapshot::{Stored, saves, stored};
use std::cmp::Reverse;
use std::collections::BinaryHeap;

use super::{Setting, Window};
use crate::StatementStats;
use crate::expr::Expr;
use crate::flow::{Event, Outbox, Phase};
use crate::ops::{Alarm, Deadline, Keyed, Timers, with_key};

/// The window of one key.
pub trait Bucket: Default + Send + Stored {
    /// The phase in which its deadlines fire.
    const PHASE: Phase;

    /// `number` counts the events of all keys.
    fn take(&mut self, setting: &Setting, id: u32, event: &Event, number: u64, out: &mut Outbox);
    fn deadline(&self, setting: &Setting) -> i64;
    fn fire(&mut self, setting: &Setting, id: u32, out: &mut Outbox);
    /// The number of the oldest event that is yet to be released.
    fn unreleased_since(&self) -> Option<u64>;
    /// Releases the oldest unfinished window.
    fn release_partial(&mut self, setting: &Setting, id: u32, out: &mut Outbox);
    /// The events that it, or a later stage for it, holds.
    fn held(&self) -> usize;
}

#[derive(Default)]
struct Entry<B> {
    bucket: B,
    alarm: Alarm,
    idle_at: i64,
    idle_alarm: Alarm,
}

stored!(Entry<B> { bucket, alarm, idle_at, idle_alarm });

pub struct PerKey<B> {
    setting: Setting,
    entries: Keyed<Entry<B>>,
    timers: Timers,
    idle_timers: Timers,
    /// Keys that went idle in this step, and that a join still needs.
    forgotten: Vec<u32>,
    arrived: u64,
    dropped: u64,
}

impl<B: Bucket> PerKey<B> {
    pub fn new(setting: Setting) -> Self {
        let (timers, idle_timers) = Default::default();
        Self { setting, entries: Keyed::default(), timers, idle_timers, forgotten: Vec::new(), arrived: 0, dropped: 0 }
    }

    /// After a bucket has changed: sets its alarm. Returns false if it is to be let go instead.
    #[inline(always)]
    fn settle(entry: &mut Entry<B>, id: u32, setting: &Setting, timers: &mut Timers) -> bool {
        let stays = entry.bucket.held() > 0 || setting.source.per.is_empty();
        if stays {
            timers.set(&mut entry.alarm, id, entry.bucket.deadline(setting));
        }
        stays
    }

    #[inline(never)]
    fn bucket_of(entries: &mut Keyed<Entry<B>>, per: &[Expr], event: &Event, out: &mut Outbox) -> u32 {
        with_key(per, event, &mut out.eval, |key, _| entries.find_or_insert(key, Entry::default))
    }

    fn forget(&mut self, id: u32, out: &mut Outbox) {
        self.setting.retire(id, u64::MAX, out);
        self.entries.remove(id);
    }

    #[cold]
    fn drop_oversized(&mut self, id: u32, out: &mut Outbox) {
        let (held, limit) = (self.entries[id].bucket.held(), self.setting.max_events);
        let key = crate::ops::describe_key(self.entries.key(id));
        let message = format!("the window{key} was dropped: it held more than {limit} events (`max_window_events`)");
        out.report_limit(&self.setting.plan.id, message);
        self.dropped += held as u64;
        self.forget(id, out);
    }

    /// Releases all that these keys have left, in the order it began.
    fn drain(&mut self, ids: &[u32], out: &mut Outbox) {
        let rank = |entries: &Keyed<Entry<B>>, id| Some(Reverse((entries[id].bucket.unreleased_since()?, id)));
        let mut unfinished: BinaryHeap<_> = ids.iter().filter_map(|id| rank(&self.entries, *id)).collect();
        let most_values =
            out.batch.values.len() + self.setting.max_events.saturating_mul(self.setting.source.fetch.len());
        while let Some(Reverse((_, id))) = unfinished.pop() {
            self.entries[id].bucket.release_partial(&self.setting, id, out);
            if self.setting.is_joined {
                continue;
            }
            // Only overlapping windows come round again, and each repeats the events.
            match rank(&self.entries, id) {
                Some(_) if out.batch.values.len() > most_values => {
                    let message = "open windows were dropped: together they held more than `max_window_events` events";
                    out.report_limit(&self.setting.plan.id, message.to_owned());
                    self.dropped += std::mem::take(&mut self.entries[id].bucket).held() as u64;
                }
                again => unfinished.extend(again),
            }
        }
    }
}

impl<B: Bucket> Window for PerKey<B> {
    saves!(fields: entries, timers, idle_timers, forgotten, arrived, dropped);

    #[inline]
    fn take(&mut self, event: &Event, out: &mut Outbox) {
        let source = &self.setting.source;
        if source.range.as_ref().is_some_and(|range| !range.admits(event, out)) {
            return;
        }
        let has_one_bucket = source.per.is_empty() && self.entries.len() == 1;
        let id = if has_one_bucket { 0 } else { Self::bucket_of(&mut self.entries, &source.per, event, out) };
        let entry = &mut self.entries[id];
        self.arrived += 1;
        entry.bucket.take(&self.setting, id, event, self.arrived, out);
        if let Some(idle) = source.idle {
            entry.idle_at = out.now + idle;
            self.idle_timers.set(&mut entry.idle_alarm, id, entry.idle_at);
        }
        if entry.bucket.held() > self.setting.max_events {
            self.drop_oversized(id, out);
        } else if !Self::settle(entry, id, &self.setting, &mut self.timers) {
            self.entries.remove(id);
        }
    }

    #[inline]
    fn next_deadline(&self) -> Deadline {
        (self.timers.next(), B::PHASE).min((self.idle_timers.next(), Phase::Deadline))
    }

    fn fire(&mut self, out: &mut Outbox) {
        let (now, setting) = (out.now, &self.setting);
        let mut due = Vec::new();
        if out.step.phase == B::PHASE {
            let ids =
                self.timers.due(now, &mut self.entries, |entry| (entry.bucket.deadline(setting), &mut entry.alarm));
            due.extend(ids.into_iter().map(|id| (id, false)));
        }
        if out.step.phase == Phase::Deadline {
            let ids = self.idle_timers.due(now, &mut self.entries, |entry| (entry.idle_at, &mut entry.idle_alarm));
            due.extend(ids.into_iter().map(|id| (id, true)));
        }
        due.sort_by_key(|&(id, is_idle)| (self.entries[id].bucket.unreleased_since(), id, is_idle));
        for (id, is_idle) in due {
            let Some(entry) = self.entries.get_mut(id) else { continue };
            if !is_idle {
                entry.bucket.fire(&self.setting, id, out);
                if !Self::settle(entry, id, &self.setting, &mut self.timers) {
                    self.entries.remove(id);
                }
            } else if entry.bucket.unreleased_since().is_some() && self.setting.is_joined {
                self.drain(&[id], out);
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

    fn report(&self, stats: &mut StatementStats) {
        let held = || self.entries.iter().map(|(_, entry)| entry.bucket.held() as u64);
        stats.events += self.arrived;
        stats.held += held().sum::<u64>();
        stats.keys += held().filter(|held| *held > 0 || !self.setting.source.per.is_empty()).count() as u64;
        stats.dropped += self.dropped;
    }
}
