//! `LAST n` and `LAST duration` in a join: each event is released at once, and evicted on time.

use std::collections::VecDeque;

use super::Setting;
use super::per_key::{Bucket, Loss};
use crate::codec::stored;
use crate::data::{Event, Outbox, Release};
use crate::plan::WindowKind;
use crate::time::NEVER;
use crate::value::Value;

#[derive(Default)]
pub struct Sliding {
    /// Times and sequence numbers, oldest first, so eviction only looks at the front.
    pub events: VecDeque<(i64, u64)>,
    /// Only version 1 of the stored format has any: for the latest events, the argument of every `PREV`.
    pub history: VecDeque<Value>,
    /// When the events that the limit has taken would have left.
    whole_from: Option<i64>,
}

stored!(Sliding { events, history; since 2: whole_from });

impl Sliding {
    #[inline]
    fn expire(&mut self, length: i64, now: i64) {
        while self.events.front().is_some_and(|(time, _)| time + length <= now) {
            self.events.pop_front();
        }
    }

    /// Makes room for one more within the limit, and notes for how long the oldest will be missed.
    #[cold]
    fn shed(&mut self, setting: &Setting, now: i64) -> Option<Loss> {
        let (is_news, events) = (self.is_whole(now), self.events.len().saturating_sub(setting.max_events - 1));
        let newest_lost = self.events.drain(..events).next_back();
        self.whole_from = match (&setting.source.window, newest_lost) {
            (WindowKind::LastTime(length), Some((time, _))) => Some(time + length),
            (_, Some(_)) => Some(NEVER),
            // It can fill up again after a restore with a higher limit.
            (WindowKind::LastCount(count), None) if self.events.len() as u64 + 1 >= *count => None,
            (_, None) => self.whole_from.filter(|time| *time > now),
        };
        (events > 0).then_some(Loss { events, is_news })
    }

    fn oldest_number(&self) -> Option<u64> {
        self.events.front().map(|(_, number)| *number)
    }
}

impl Bucket for Sliding {
    type Shared = ();

    #[inline]
    fn take(
        &mut self,
        setting: &mut Setting,
        bucket: u32,
        event: &Event,
        number: u64,
        out: &mut Outbox,
    ) -> Option<Loss> {
        match setting.source.window {
            WindowKind::LastTime(length) => self.expire(length, event.item.time),
            WindowKind::LastCount(count) if self.events.len() as u64 >= count => _ = self.events.pop_front(),
            _ => {}
        }
        let is_short = self.events.len() >= setting.max_events || self.whole_from.is_some();
        let loss = if is_short { self.shed(setting, event.item.time) } else { None };
        let (keep_from, start) = (self.oldest_number().unwrap_or(number), out.batch.values.len());
        setting.fetch(event, number, &mut out.batch.values, &mut out.eval);
        self.events.push_back((event.item.time, number));
        setting.release(Release { bucket, keep_from, ..Release::default() }, start, 1, out);
        loss
    }

    #[inline]
    fn deadline(&self, setting: &Setting) -> i64 {
        let WindowKind::LastTime(length) = setting.source.window else { return NEVER };
        self.events.front().map_or(NEVER, |(time, _)| time + length)
    }

    fn fire(&mut self, setting: &mut Setting, id: u32, out: &mut Outbox) {
        if let WindowKind::LastTime(length) = setting.source.window {
            self.expire(length, out.now);
            setting.evict(id, self.oldest_number().unwrap_or(u64::MAX), out);
        }
        if self.events.is_empty() {
            *self = Self::default();
        }
    }

    fn unreleased_since(&self) -> Option<u64> {
        None
    }

    fn release_partial(&mut self, _: &mut Setting, _: u32, _: &mut Outbox) {}

    #[inline]
    fn held(&self) -> usize {
        self.events.len()
    }

    #[inline]
    fn is_whole(&self, now: i64) -> bool {
        self.whole_from <= Some(now)
    }
}
