//! `HOP`, and `TUMBLE`, which is a hop by its own length. A window includes its start and not its end.

use std::collections::VecDeque;

use super::Setting;
use super::bucket::{Bucket, Loss};
use crate::codec::{Decoded, Decoder, Encoder, stored};
use crate::data::{Event, Outbox, Release};

use crate::time::NEVER;
use crate::value::{Value, bytes_of_events, heap_bytes, list_of};

#[derive(Default)]
pub struct Periods {
    /// Times and sequence numbers, oldest first. All are in the window that ends next.
    pub events: VecDeque<(i64, u64)>,
    /// The rows of the last `with_rows` events. Only in version 1 of the stored format can that be fewer than all.
    pub rows: VecDeque<Value>,
    pub with_rows: usize,
    /// The window that ends next.
    pub period: i64,
    pub bounds: (i64, i64),
    /// The size of the window released last, while a join holds it, and when the next one ends.
    released: usize,
    released_until: i64,
    /// When the windows that were dropped have ended, and a join would have let them go.
    whole_from: Option<i64>,
}

stored!(Periods { events, rows, with_rows, period, bounds, released, released_until; since 2: whole_from });

impl Periods {
    fn move_to(&mut self, setting: &Setting, period: i64) {
        (self.period, self.bounds) = (period, setting.source.timetable().window(period));
    }

    /// Moves on to the next window, and counts the events that are not in it.
    fn move_on(&mut self, setting: &Setting) -> usize {
        self.move_to(setting, self.period + 1);
        let leaving = self.events.partition_point(|(time, _)| *time < self.bounds.0);
        self.events.drain(..leaving);
        leaving
    }

    /// Passes over the windows that are too large.
    #[cold]
    fn shed(&mut self, setting: &Setting, id: u32, out: &mut Outbox) -> Loss {
        let mut events = 0;
        while self.events.len() > setting.max_events {
            self.whole_from = Some(self.bounds.1);
            events += self.move_on(setting);
        }
        let without_event = self.with_rows.saturating_sub(self.events.len());
        self.rows.drain(..without_event * setting.source.fetch.len());
        self.with_rows -= without_event;
        if setting.is_joined {
            (self.released, self.whole_from) = (0, Some(self.bounds.1));
            setting.evict(id, u64::MAX, out);
        }
        if self.events.is_empty() {
            (self.events, self.rows) = Default::default();
        }
        Loss { events, is_news: true }
    }
}

impl Bucket for Periods {
    type Shared = ();

    fn take(&mut self, setting: &mut Setting, id: u32, event: &Event, number: u64, out: &mut Outbox) -> Option<Loss> {
        let time = event.item.time;
        if self.events.is_empty() && self.is_whole(time) {
            self.move_to(setting, setting.source.timetable().first_after(time));
        }
        // Windows that are shorter than their hop leave gaps, and so do those that were dropped.
        if time < self.bounds.0 {
            return (!self.is_whole(time)).then_some(Loss { events: 1, is_news: false });
        }
        self.events.push_back((time, number));
        let mut rows = std::mem::take(&mut out.batch.scratch);
        setting.fetch(event, number, &mut rows, &mut out.eval);
        self.rows.extend(rows.drain(..));
        out.batch.scratch = rows;
        self.with_rows += 1;
        (self.events.len() > setting.max_events).then(|| self.shed(setting, id, out))
    }

    fn deadline(&self, _: &Setting) -> i64 {
        let own = if self.events.is_empty() { self.whole_from.unwrap_or(NEVER) } else { self.bounds.1 };
        if self.released > 0 { own.min(self.released_until) } else { own }
    }

    fn fire(&mut self, setting: &mut Setting, id: u32, out: &mut Outbox) {
        self.whole_from.take_if(|time| *time <= out.now);
        if self.events.is_empty() || self.bounds.1 > out.now {
            self.released = 0;
            setting.evict(id, u64::MAX, out);
        } else {
            self.release_partial(setting, id, out);
        }
    }

    fn unreleased_since(&self) -> Option<u64> {
        self.events.front().map(|(_, number)| *number)
    }

    fn release_partial(&mut self, setting: &mut Setting, bucket: u32, out: &mut Outbox) {
        // Its turn has not come, since the window that a join would take now was dropped.
        if setting.is_joined && self.whole_from.is_some() {
            *self = Self { whole_from: self.whole_from, ..Self::default() };
            return setting.evict(bucket, u64::MAX, out);
        }

        let release = Release { bucket, keep_from: u64::MAX, bounds: self.bounds, ..Release::default() };
        let (start, rows) = (out.batch.values.len(), self.with_rows);
        let leaving = self.move_on(setting);
        if setting.is_joined {
            (self.released, self.released_until) = (rows, self.bounds.1);
        }
        self.whole_from = None;

        out.batch.values.extend(self.rows.drain(..leaving * setting.source.fetch.len()));
        out.batch.values.extend(self.rows.iter().cloned());
        self.with_rows -= leaving;
        setting.release(release, start, rows, out);
    }

    fn held(&self) -> usize {
        self.events.len().max(self.released)
    }

    fn is_whole(&self, now: i64) -> bool {
        self.whole_from <= Some(now)
    }

    fn bytes(&self, (): &(), key: &[Value]) -> usize {
        list_of::<(i64, u64)>(self.events.len())
            + list_of::<Value>(self.rows.len())
            + bytes_of_events(&self.rows).saturating_sub(heap_bytes(key))
    }

    fn save(&self, (): &(), out: &mut Encoder) {
        out.put(self);
    }

    fn load((): &mut (), _: u32, input: &mut Decoder) -> Decoded<Self> {
        input.get()
    }
}
