//! `ONCE PER keys WITHIN d`, with the clauses that come before it. It also runs the clauses that have subqueries or `FIRED`,
//! since only From has the tables and the derived events.

use std::sync::Arc;

use super::timers::{Agenda, Due};
use super::{Shelves, keep_passing_rows, project};
use crate::codec::{Decoded, Decoder, Encoder};
use crate::data::{FrameKind, Outbox, Upcoming};
use crate::expr::{Eval, Expr, with_key};
use crate::keyed::{Keyed, Register};
use crate::plan::Plan;
use crate::time::NEVER;
use crate::value::Value;

pub struct Once {
    pub plan: Arc<Plan>,
    /// Its key in the events themselves, where that is known.
    key_in_events: Option<Vec<Expr>>,
    /// When each key opens again.
    closed: Keyed<i64>,
    reopening: Agenda<Due>,
    /// When all have.
    last_reopening: i64,
}

/// With no `ONCE`, the length is 0.
fn once_of(plan: &Plan) -> (&[Expr], i64) {
    plan.output.once.as_ref().map_or((&[], 0), |(keys, length)| (keys, *length))
}

impl Once {
    pub fn new(plan: &Arc<Plan>) -> Option<Self> {
        if plan.output.once.is_none() && (!plan.output.needs_from || plan.output.is_made_by_from) {
            return None;
        }
        let (keys, _) = once_of(plan);
        let fetch = plan.lone_source().filter(|source| source.is_unwindowed()).map(|source| &source.fetch);
        let in_events = |key: &Expr| Some(fetch?.get(key.column()?.slot as usize)?.clone());
        let (key_in_events, (closed, reopening)) = (keys.iter().map(in_events).collect(), Default::default());
        Some(Self { plan: Arc::clone(plan), key_in_events, closed, reopening, last_reopening: i64::MIN })
    }

    /// Rows open the keys that have run out. This is for when none come.
    #[inline]
    pub fn next_sweep(&self) -> i64 {
        if self.closed.len() == 0 { NEVER } else { self.last_reopening }
    }

    #[inline]
    pub fn expire(&mut self, now: i64) {
        while let Some(due) = self.reopening.pop_due(now, &self.closed) {
            self.closed.remove(due.id);
        }
    }

    pub fn anticipate(&self, upcoming: Upcoming) {
        if let Some(key) = &self.key_in_events {
            self.closed.anticipate(upcoming.hashes(key), |_| {}, |_, _| {});
        }
    }

    /// Turns the rows of the frame in this place into the statement's output.
    #[inline]
    pub fn finish(&mut self, place: usize, out: &mut Outbox) {
        let (is_last, batch) = (place + 1 == out.batch.frames.len(), &mut *out.batch);
        let frame = &mut batch.frames[place];
        if matches!(frame.kind, FrameKind::Expired) {
            return;
        }
        let (keys, length) = once_of(&self.plan);
        let (now, until) = (frame.step.time, frame.step.time + length);
        while let Some(due) = self.reopening.pop_due(now, &self.closed) {
            self.closed.remove(due.id);
        }
        keep_passing_rows(&self.plan, frame, &mut batch.values, &mut out.eval);
        let admits = |row: &[Value], eval: &mut Eval| {
            if length == 0 {
                return true;
            }
            let before = self.closed.len();
            let id = with_key(keys, row, eval, |key, _| self.closed.find_or_insert(key, || until));
            self.closed.touch(id, out.serial);
            let is_open = self.closed.len() > before;
            if is_open {
                self.reopening.push(Due { time: until, id });
                self.last_reopening = until;
            }
            is_open
        };
        frame.rows = project(&self.plan, frame, &batch.values, &mut batch.scratch, &mut out.eval, admits);
        if frame.end == batch.values.len() && is_last {
            batch.values.truncate(frame.start);
        }
        frame.start = batch.values.len();
        batch.values.append(&mut batch.scratch);
        frame.end = batch.values.len();
        if frame.rows == 0 {
            (frame.start, frame.end) = (0, 0);
            batch.frames.truncate(batch.frames.len() - usize::from(is_last));
        }
        out.charge(self.plan.index);
    }

    pub fn load_version_1(&mut self, input: &mut Decoder) -> Decoded<()> {
        let (keys, reopening): (Keyed<()>, Vec<(i64, u32)>) = input.get()?;
        for (until, id) in reopening {
            keys.key_of(id).into_iter().for_each(|key| _ = self.close(key, until));
        }
        Ok(())
    }

    fn close(&mut self, key: &[Value], until: i64) -> u32 {
        let id = self.closed.find_or_insert(key, || until);
        self.reopening.push(Due { time: until, id });
        self.last_reopening = self.last_reopening.max(until);
        id
    }
}

impl Shelves for Once {
    fn keys(&mut self, _: usize) -> Option<&mut dyn Register> {
        Some(&mut self.closed)
    }

    fn weigh(&self, _: usize, id: u32, now: i64) -> usize {
        self.closed.get(id).filter(|until| **until > now).map_or(0, |_| self.closed.bytes_of(id) + size_of::<Due>())
    }

    fn save_key(&self, _: usize, id: u32, out: &mut Encoder) {
        out.put(&self.closed[id]);
    }

    fn load_key(&mut self, _: usize, key: &[Value], input: &mut Decoder) -> Decoded<u32> {
        Ok(self.close(key, input.get()?))
    }

    fn forget(&mut self, _: usize, ids: &[u32]) {
        ids.iter().for_each(|id| _ = self.closed.remove(*id));
        self.reopening.retain(|due| self.closed.get(due.id).is_some());
    }
}
