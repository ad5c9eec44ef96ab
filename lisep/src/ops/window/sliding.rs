//! `LAST n` and `LAST duration` in a join: each event is released at once, and evicted on time.

use std::collections::VecDeque;

use super::Setting;
use super::bucket::{Bucket, Loss};
use crate::codec::{Decoded, Decoder, Encoder, Stored, stored};
use crate::data::{Event, Outbox, Release};
use crate::plan::WindowKind;
use crate::time::NEVER;
use crate::value::{Value, list_of};

/// Times and sequence numbers, oldest first. Most keys have one, which needs no allocation.
#[derive(Default)]
pub struct Arrivals {
    oldest: Option<(i64, u64)>,
    others: VecDeque<(i64, u64)>,
}

impl Arrivals {
    pub fn len(&self) -> usize {
        usize::from(self.oldest.is_some()) + self.others.len()
    }

    pub fn iter(&self) -> impl Iterator<Item = &(i64, u64)> {
        self.oldest.iter().chain(&self.others)
    }

    pub fn push_back(&mut self, arrival: (i64, u64)) {
        if self.oldest.is_none() { self.oldest = Some(arrival) } else { self.others.push_back(arrival) }
    }

    fn pop_front(&mut self) -> Option<(i64, u64)> {
        std::mem::replace(&mut self.oldest, self.others.pop_front())
    }
}

impl Stored for Arrivals {
    fn put(&self, out: &mut Encoder) {
        self.iter().fold(out.put(&self.len()), Encoder::put);
    }

    fn get(input: &mut Decoder) -> Decoded<Self> {
        let mut all = Self::default();
        (0..input.number()?).try_for_each(|_| input.get().map(|own| all.push_back(own))).map(|()| all)
    }
}

#[derive(Default)]
pub struct Sliding {
    pub events: Arrivals,
    /// Only version 1 of the stored format has any: for the latest events, the argument of every `PREV`.
    pub history: Box<[Value]>,
    /// When the events that the limit has taken would have left.
    whole_from: Option<i64>,
}

stored!(Sliding { events, history; since 2: whole_from });

impl Sliding {
    #[inline]
    fn expire(&mut self, length: i64, now: i64) {
        while self.events.oldest.as_ref().is_some_and(|(time, _)| time + length <= now) {
            self.events.pop_front();
        }
    }

    /// Makes room for one more within the limit, and notes for how long the oldest will be missed.
    #[cold]
    fn shed(&mut self, setting: &Setting, now: i64) -> Option<Loss> {
        let (is_news, events) = (self.is_whole(now), self.events.len().saturating_sub(setting.max_events - 1));
        let newest_lost = (0..events).fold(None, |_, _| self.events.pop_front());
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
        self.events.oldest.as_ref().map(|(_, number)| *number)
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
        self.events.oldest.as_ref().map_or(NEVER, |(time, _)| time + length)
    }

    fn fire(&mut self, setting: &mut Setting, id: u32, out: &mut Outbox) {
        if let WindowKind::LastTime(length) = setting.source.window {
            self.expire(length, out.now);
            setting.evict(id, self.oldest_number().unwrap_or(u64::MAX), out);
        }
        if self.events.len() == 0 {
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

    fn bytes(&self, (): &(), _: &[Value]) -> usize {
        list_of::<(i64, u64)>(self.events.others.len())
    }

    fn save(&self, (): &(), out: &mut Encoder) {
        out.put(self);
    }

    fn load((): &mut (), _: u32, input: &mut Decoder) -> Decoded<Self> {
        input.get()
    }
}
