//! One statement's join: a mirror of what its windows hold, hashed on the equalities.

mod combine;
mod side;

use std::sync::Arc;

pub use combine::FrozenSides;
use combine::{ABSENT, Start};
use side::Side;

use crate::codec::{Decoded, Decoder, Encoder};
use crate::data::Release;
use crate::expr::{Eval, Expr, hash_of_columns};
use crate::plan::JoinPlan;
use crate::value::Value;

/// With this many new rows, a nested loop costs far more than the copy of a side that sharing it may cause.
const FEWEST_ROWS_WORTH_A_THREAD: usize = 8;

pub struct Join {
    current: FrozenSides,
    /// Those of the `TUMBLE`, `HOP` or `SESSION` released last.
    pub bounds: (i64, i64),
    /// The last frame that was dropped. The rows that it had may have missed their partner in it.
    last_dropped: u64,
}

impl Join {
    pub fn new(plan: &JoinPlan) -> Self {
        let sides = plan.sources.iter().map(|source| Arc::new(Side::new(source.width, source.indexes.len()))).collect();
        let current = FrozenSides { sides, starts: Vec::new(), frame: 1 };
        Self { current, bounds: (i64::MIN, i64::MIN), last_dropped: 0 }
    }

    pub fn save(&self, out: &mut Encoder) {
        out.put(&self.bounds).put(&self.current.frame).put(&self.current.starts).put(&self.last_dropped);
        self.current.sides.iter().for_each(|side| side.save(out));
    }

    pub fn load(&mut self, plan: &JoinPlan, input: &mut Decoder) -> Decoded<()> {
        (self.bounds, self.current.frame, self.current.starts) = input.get()?;
        self.last_dropped = input.get_since(2)?;
        let mut sides = self.current.sides.iter_mut().zip(&plan.sources);
        sides.try_for_each(|(side, source)| Arc::make_mut(side).load(&source.indexes, input))
    }

    /// The bucket's rows before number `keep_from` leave.
    pub fn evict(&mut self, plan: &JoinPlan, source: usize, bucket: u32, keep_from: u64) {
        let side = Arc::make_mut(&mut self.current.sides[source]);
        let is_unwatched = !plan.sources[source].reports_when_leaving
            && self.current.starts.iter().all(|start| start.source != source);
        if keep_from == u64::MAX && is_unwatched && side.clear_if_only(bucket) {
            return side.shrink_if_empty();
        }
        while let Some(place) = side.evict(bucket, keep_from) {
            let row = side.rows[place as usize];
            if row.released_in == self.current.frame {
                self.current.starts.retain(|start| (start.source, start.place) != (source, place));
            }
            if plan.sources[source].reports_when_leaving && !row.has_had_partner && row.released_in > self.last_dropped
            {
                self.current.starts.push(Start { source, place, is_leaving: true });
            } else {
                side.free(place);
            }
        }
        side.shrink_if_empty();
    }

    /// Fetches from memory what these rows of a source will meet first, and where they will be indexed.
    pub fn anticipate<'a>(&self, plan: &'a JoinPlan, source: usize, rows: impl Iterator<Item = &'a [Value]> + Clone) {
        let hashes = |key: &'a [Expr]| rows.clone().filter_map(move |row| hash_of_columns(key, row));
        if let Some(step) = plan.orders[source].steps.first() {
            self.current.sides[step.source].anticipate(step.index, hashes(&step.probe));
        }
        for (index, key) in plan.sources[source].indexes.iter().enumerate() {
            self.current.sides[source].anticipate(index, hashes(key));
        }
    }

    /// Moves a window's release in.
    pub fn release(&mut self, plan: &JoinPlan, release: Release, rows: &mut [Value], eval: &mut Eval) {
        let source = usize::from(release.source);
        self.evict(plan, source, release.bucket, release.keep_from);
        let (side, own) = (Arc::make_mut(&mut self.current.sides[source]), &plan.sources[source]);
        let frame = if own.is_table { 0 } else { self.current.frame };
        for row in rows.chunks_exact_mut(own.width) {
            let place = side.add(release.bucket, row, frame, &own.indexes, eval);
            if !own.is_table {
                self.current.starts.push(Start { source, place, is_leaving: false });
            }
        }
        if own.has_bounds {
            self.bounds = release.bounds;
        }
    }

    /// The frame as work for another thread, if it is enough work, and nothing later depends on its outcome.
    pub fn detach(&mut self, plan: &JoinPlan) -> Option<FrozenSides> {
        let is_independent = plan.sources.iter().all(|source| !source.reports_when_leaving);
        let is_worth_it = plan.has_nested_loop() && self.current.starts.len() >= FEWEST_ROWS_WORTH_A_THREAD;
        (is_independent && is_worth_it).then(|| self.current.clone()).inspect(|_| self.end_frame())
    }

    /// Appends the frame's rows and counts them. `None` if there are more than `limit`.
    pub fn combine(&mut self, plan: &JoinPlan, limit: usize, out: &mut Vec<Value>, eval: &mut Eval) -> Option<usize> {
        let Some(found) = self.current.combinations(plan, limit, eval) else {
            self.drop_frame();
            return None;
        };
        self.current.write(plan, &found, out);
        for (source, _) in plan.sources.iter().enumerate().filter(|(_, source)| source.reports_when_leaving) {
            let side = Arc::make_mut(&mut self.current.sides[source]);
            for place in found.iter().map(|combination| combination[source]).filter(|place| *place != ABSENT) {
                side.rows[place as usize].has_had_partner = true;
            }
        }
        self.end_frame();
        Some(found.len())
    }

    /// Ends the frame with no rows.
    pub fn drop_frame(&mut self) {
        self.last_dropped = self.current.frame;
        self.end_frame();
    }

    /// The left rows that are to be reported as they leave, unless a partner comes.
    pub fn pending(&self, plan: &JoinPlan) -> usize {
        let waiting = self.current.sides.iter().zip(&plan.sources).filter(|(_, source)| source.reports_when_leaving);
        waiting.map(|(side, _)| side.without_a_partner()).sum()
    }

    fn end_frame(&mut self) {
        for start in self.current.starts.drain(..).filter(|start| start.is_leaving) {
            Arc::make_mut(&mut self.current.sides[start.source]).free(start.place);
        }
        self.current.frame += 1;
    }
}

impl FrozenSides {
    /// The rows that it keeps from being freed.
    pub fn rows_held(&self) -> usize {
        self.sides.iter().map(|side| side.len()).sum()
    }
}
