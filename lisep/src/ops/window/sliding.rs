//! `LAST n` and `LAST duration`: each event is released at once, with the values that `PREV` asks for.

use std::collections::VecDeque;

use smallvec::SmallVec;

use super::Setting;
use super::per_key::{Bucket, Loss};
use crate::codec::stored;
use crate::data::{Event, Outbox, Phase, Release};
use crate::plan::WindowKind;
use crate::time::NEVER;
use crate::value::Value;

#[derive(Default)]
pub struct Sliding {
    /// Times and sequence numbers, oldest first, so eviction only looks at the front.
    events: VecDeque<(i64, u64)>,
    /// For each of the latest events, newest last, the argument of every `PREV`.
    history: VecDeque<Value>,
    /// When the events that the limit has taken would have left.
    whole_from: Option<i64>,
}

stored!(Sliding { events, history; since 2: whole_from });

/// How many of a window of `count` events came before the arriving one.
#[inline]
fn earlier(count: u64, setting: &Setting) -> u64 {
    count - u64::from(!setting.source.excluding_current)
}

impl Sliding {
    #[inline]
    fn expire(&mut self, length: i64, now: i64) {
        while self.events.front().is_some_and(|(time, _)| time + length <= now) {
            self.events.pop_front();
        }
    }

    fn keep_last(&mut self, count: u64) {
        while self.events.len() as u64 > count {
            self.events.pop_front();
        }
    }

    /// Keeps the newest `room` events, and notes for how long the others will be missed.
    #[cold]
    fn shed(&mut self, setting: &Setting, room: usize, now: i64) -> Option<Loss> {
        let (is_news, events) = (self.is_whole(now), self.events.len().saturating_sub(room));
        let newest_lost = self.events.drain(..events).next_back();
        self.whole_from = match (&setting.source.window, newest_lost) {
            (WindowKind::LastTime(length), Some((time, _))) => Some(time + length),
            (_, Some(_)) => Some(NEVER),
            // It can fill up again after a restore with a higher limit.
            (WindowKind::LastCount(count), None) if self.events.len() as u64 >= earlier(*count, setting) => None,
            (_, None) => self.whole_from.filter(|time| *time > now),
        };
        (events > 0).then_some(Loss { events, is_news })
    }

    fn oldest_number(&self) -> Option<u64> {
        self.events.front().map(|(_, number)| *number)
    }

    #[inline(never)]
    fn fetch_with_previous(&mut self, setting: &Setting, event: &Event, number: u64, out: &mut Outbox) {
        let previous = self.look_back(setting, event, out);
        setting.fetch(event, number, &previous, &mut out.batch.values, &mut out.eval);
    }

    /// The values of the `PREV` calls for an arriving event, which then joins the history.
    fn look_back(&mut self, setting: &Setting, event: &Event, out: &mut Outbox) -> SmallVec<[Value; 2]> {
        let calls = &setting.source.previous;
        let found = calls.iter().enumerate().map(|(call, (_, distance))| {
            (*distance <= self.events.len())
                .then(|| self.history[self.history.len() - distance * calls.len() + call].clone())
                .into()
        });
        let found = found.collect();
        self.history.extend(calls.iter().map(|(argument, _)| argument.value(event, &mut out.eval)));
        let needed = calls.iter().map(|(_, distance)| *distance).max().unwrap_or(0).min(self.events.len() + 1);
        self.history.drain(..self.history.len() - needed * calls.len());
        found
    }
}

impl Bucket for Sliding {
    const PHASE: Phase = Phase::Deadline;

    #[inline]
    fn take(&mut self, setting: &Setting, bucket: u32, event: &Event, number: u64, out: &mut Outbox) -> Option<Loss> {
        let source = &setting.source;
        match source.window {
            WindowKind::LastTime(length) => self.expire(length, event.item.time),
            WindowKind::LastCount(count) => self.keep_last(earlier(count, setting)),
            _ => unreachable!("a window is built for its own kind"),
        }
        let (room, mut loss) = (earlier(setting.max_events as u64, setting) as usize, None);
        if self.events.len() > room || self.whole_from.is_some() {
            loss = self.shed(setting, room, event.item.time);
        }
        let is_partial = self.whole_from.is_some();
        let lacks_previous = is_partial && source.previous.iter().any(|(_, distance)| *distance > self.events.len());
        let (keep_from, start) = (self.oldest_number().unwrap_or(number), out.batch.values.len());
        if source.previous.is_empty() {
            setting.fetch(event, number, &[], &mut out.batch.values, &mut out.eval);
        } else {
            self.fetch_with_previous(setting, event, number, out);
        }
        self.events.push_back((event.item.time, number));
        if lacks_previous && !setting.is_aggregated_on_the_move {
            out.batch.values.truncate(start);
            setting.evict(bucket, keep_from, out);
        } else {
            setting.release(Release { bucket, keep_from, is_partial, ..Release::default() }, start, 1, out);
        }
        loss
    }

    /// A join must see every eviction on time. An aggregate evicts on arrival, and needs a deadline only to let go.
    #[inline]
    fn deadline(&self, setting: &Setting) -> i64 {
        let WindowKind::LastTime(length) = setting.source.window else { return NEVER };
        let event = if setting.is_joined { self.events.front() } else { self.events.back() };
        event.map_or(NEVER, |(time, _)| time + length)
    }

    fn fire(&mut self, setting: &Setting, id: u32, out: &mut Outbox) {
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

    fn release_partial(&mut self, _: &Setting, _: u32, _: &mut Outbox) {}

    #[inline]
    fn held(&self) -> usize {
        self.events.len()
    }

    #[inline]
    fn is_whole(&self, now: i64) -> bool {
        self.whole_from <= Some(now)
    }
}
