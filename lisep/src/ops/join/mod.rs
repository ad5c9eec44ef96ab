//! One statement's join: a mirror of what its windows hold, hashed on the equalities.

mod combine;
mod side;

use std::sync::Arc;

use combine::{ABSENT, FrozenSides, Start};
use side::Side;
use smallvec::SmallVec;

use crate::codec::{Decoded, Decoder, Encoder};
use crate::data::{Release, Search, Upcoming};
use crate::expr::{Eval, Expr};
use crate::model::Notice;
use crate::plan::{JoinPlan, Plan};
use crate::value::Value;

/// With this many new rows, a nested loop costs far more than the copy of a side that sharing it may cause.
const FEWEST_ROWS_WORTH_A_THREAD: usize = 8;

pub struct Join {
    current: FrozenSides,
    /// Those of the `TUMBLE`, `HOP` or `SESSION` released last.
    pub bounds: (i64, i64),
    /// The last frame that was dropped. The rows that it had may have missed their partner in it.
    last_dropped: u64,
    /// The sources and buckets in which a row has found its first partner.
    pub partnered: Vec<(usize, u32)>,
}

impl Join {
    pub fn new(plan: &JoinPlan, compares_kinds: bool) -> Self {
        let sides = plan.sources.iter().map(|source| Arc::new(Side::new(source.width, source.indexes.len()))).collect();
        let current = FrozenSides { sides, starts: Vec::new(), frame: 1, compares_kinds };
        Self { current, bounds: (i64::MIN, i64::MIN), last_dropped: 0, partnered: Vec::new() }
    }

    pub fn side(&self, source: usize) -> &Side {
        &self.current.sides[source]
    }

    pub fn side_mut(&mut self, source: usize) -> &mut Side {
        Arc::make_mut(&mut self.current.sides[source])
    }

    pub fn save_rest(&self, out: &mut Encoder) {
        out.put(&(self.bounds, self.current.frame, self.last_dropped));
    }

    pub fn load_rest(&mut self, input: &mut Decoder) -> Decoded<()> {
        let (bounds, frame, last_dropped) = input.get()?;
        (self.bounds, self.current.frame) = (bounds, self.current.frame.max(frame));
        self.last_dropped = self.last_dropped.max(last_dropped);
        Ok(())
    }

    pub fn load_version_1(&mut self, input: &mut Decoder) -> Decoded<()> {
        (self.bounds, self.current.frame, _) = input.get::<(_, _, Vec<(usize, u32, bool)>)>()?;
        self.current.sides.iter_mut().try_for_each(|side| Arc::make_mut(side).load_version_1(input))
    }

    /// The bucket's rows go, and none is reported.
    pub fn discard(&mut self, source: usize, bucket: u32) {
        let side = self.side_mut(source);
        while let Some(place) = side.evict(bucket, u64::MAX) {
            side.free(place);
        }
        side.shrink_if_empty();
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

    /// Fetches from memory what these events of a source will meet first, and where they will be indexed. `fetch` makes
    /// their rows.
    pub fn anticipate(&self, plan: &JoinPlan, source: usize, fetch: &[Expr], upcoming: Upcoming) {
        let on_the_event = |part: &Expr| match part {
            Expr::Column(column) => fetch.get(column.slot as usize).cloned(),
            _ => None,
        };
        let probe = plan.orders[source].steps.first().map(|step| (step.source, step.index, &step.probe));
        let own = plan.sources[source].indexes.iter().enumerate().map(|(index, key)| (source, index, key));
        for (side, index, key) in probe.into_iter().chain(own) {
            if let Some(key) = key.iter().map(on_the_event).collect::<Option<SmallVec<[Expr; 2]>>>() {
                self.current.sides[side].anticipate(index, upcoming.hashes(&key));
            }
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
    /// With it comes the number of rows that it keeps from being freed.
    pub fn detach(&mut self, plan: &Arc<Plan>, limit: usize) -> Option<(Search, usize)> {
        let clause = plan.join.as_ref().filter(|_| self.current.starts.len() >= FEWEST_ROWS_WORTH_A_THREAD)?;
        if !clause.has_nested_loop() || clause.sources.iter().any(|source| source.reports_when_leaving) {
            return None;
        }
        let (frozen, plan) = (self.current.clone(), Arc::clone(plan));
        let rows_held = frozen.sides.iter().map(|side| side.len()).sum();
        self.end_frame();
        let search = move |out: &mut Vec<Value>, eval: &mut Eval| {
            let Some(clause) = &plan.join else { return Ok(0) };
            let too_many = || Box::new(Notice::of_too_many_joined_rows(limit, clause.name()).about(&plan.id));
            let found = frozen.combinations(clause, limit, eval).ok_or_else(too_many)?;
            frozen.write(clause, &found, out);
            Ok(found.combinations.len())
        };
        Some((Box::new(search), rows_held))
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
            for place in
                found.combinations.iter().map(|combination| combination[source]).filter(|place| *place != ABSENT)
            {
                let row = &mut side.rows[place as usize];
                self.partnered
                    .extend((!std::mem::replace(&mut row.has_had_partner, true)).then_some((source, row.bucket)));
            }
        }
        self.end_frame();
        Some(found.combinations.len())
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
