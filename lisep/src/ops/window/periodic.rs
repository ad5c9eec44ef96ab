//! `HOP`, and `TUMBLE`, which is a hop by its own length. A window includes its start and not its end.

use crate::snapshot::stored;
use std::collections::VecDeque;

use super::Setting;
use super::per_key::Bucket;
use crate::Value;
use crate::flow::{Event, Outbox, Phase, Release};
use crate::plan::WindowKind;
use crate::time::{Calendar, NEVER};

#[derive(Default)]
pub struct Periods {
    /// Times and sequence numbers, oldest first. All are in the window that ends next.
    events: VecDeque<(i64, u64)>,
    /// The rows of the last `with_rows` events. An aggregate that moves along is sent each row only once.
    rows: VecDeque<Value>,
    with_rows: usize,
    /// The window that ends next.
    period: i64,
    bounds: (i64, i64),
    /// The size of the window released last, while a join holds it, and when the next one ends.
    released: usize,
    released_until: i64,
}

stored!(Periods { events, rows, with_rows, period, bounds, released, released_until });

fn shape(setting: &Setting) -> (&Calendar, i64, i64) {
    match &setting.source.window {
        WindowKind::Periodic { calendar, length, every } => (calendar, *length, *every),
        _ => unreachable!("a window is built for its own kind"),
    }
}

impl Periods {
    fn move_to(&mut self, setting: &Setting, period: i64) {
        let (calendar, length, every) = shape(setting);
        (self.period, self.bounds) = (period, calendar.window(period, length, every));
    }
}

impl Bucket for Periods {
    const PHASE: Phase = Phase::PeriodEnd;

    fn take(&mut self, setting: &Setting, _: u32, event: &Event, number: u64, out: &mut Outbox) {
        let time = event.item.time;
        if self.events.is_empty() {
            let (calendar, length, every) = shape(setting);
            self.move_to(setting, calendar.first_window_after(time, length, every));
        }
        // Windows that are shorter than their hop leave gaps.
        if time >= self.bounds.0 {
            self.events.push_back((time, number));
            let mut rows = std::mem::take(&mut out.batch.scratch);
            setting.fetch(event, number, &[], &mut rows, &mut out.eval);
            self.rows.extend(rows.drain(..));
            out.batch.scratch = rows;
            self.with_rows += 1;
        }
    }

    fn deadline(&self, _: &Setting) -> i64 {
        let own = if self.events.is_empty() { NEVER } else { self.bounds.1 };
        if self.released > 0 { own.min(self.released_until) } else { own }
    }

    fn fire(&mut self, setting: &Setting, id: u32, out: &mut Outbox) {
        if self.events.is_empty() || self.bounds.1 > out.now {
            self.released = 0;
            setting.retire(id, u64::MAX, out);
        } else {
            self.release_partial(setting, id, out);
        }
    }

    fn unreleased_since(&self) -> Option<u64> {
        self.events.front().map(|(_, number)| *number)
    }

    fn release_partial(&mut self, setting: &Setting, bucket: u32, out: &mut Outbox) {
        let keep_from = self.unreleased_since().filter(|_| setting.is_aggregated_on_the_move).unwrap_or(u64::MAX);
        let release = Release { bucket, keep_from, bounds: self.bounds, ..Release::default() };
        let (start, rows) = (out.batch.values.len(), self.with_rows);
        self.move_to(setting, self.period + 1);
        if setting.is_joined {
            (self.released, self.released_until) = (rows, self.bounds.1);
        }

        let leaving = self.events.partition_point(|(time, _)| *time < self.bounds.0);
        self.events.drain(..leaving);
        let moved = if setting.is_aggregated_on_the_move { rows } else { leaving };
        out.batch.values.extend(self.rows.drain(..moved * setting.source.fetch.len()));
        out.batch.values.extend(self.rows.iter().cloned());
        self.with_rows -= moved;
        setting.release(release, start, rows, out);
        if self.events.is_empty() && setting.is_aggregated_on_the_move {
            setting.retire(bucket, u64::MAX, out);
        }
    }

    fn held(&self) -> usize {
        self.events.len().max(self.released)
    }
}
