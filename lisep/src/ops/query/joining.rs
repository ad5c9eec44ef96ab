//! Between a statement's windows and its join: what they release goes in, and the combinations come out.

use std::sync::Arc;

use crate::data::{Allowance, Event, FrameKind, Outbox, Release, Step};
use crate::expr::{Expr, KeyKinds, Row};
use crate::model::{Config, Notice, Stage};
use crate::ops::join::Join;
use crate::plan::{JoinPlan, Plan};

pub struct Joining {
    plan: Arc<Plan>,
    pub join: Join,
    /// Nested loops are set aside for the Join stage's threads.
    detaches: bool,
    max_rows: usize,
    max_derived_events: usize,
    /// An `UNNEST` of derived events has one limit for all of a step: the step, and what is left of the limit.
    unnesting: Option<(Step, Allowance)>,
    /// Of the fields that it joins by, where no one shard sees all keys.
    key_kinds: KeyKinds,
}

pub fn clause_of(plan: &Plan) -> &JoinPlan {
    plan.join.as_ref().expect("only a statement with a join is joining")
}

impl Joining {
    pub fn new(plan: &Arc<Plan>, config: &Config) -> Option<Self> {
        let join_has_threads = config.tunes_itself() || config.threads_of(Stage::Join) > 0;
        Some(Self {
            join: Join::new(plan.join.as_ref()?, plan.split().is_err()),
            detaches: join_has_threads && plan.stages_with_work().has(Stage::Join),
            plan: Arc::clone(plan),
            max_rows: config.max_join_rows,
            max_derived_events: config.max_derived_events,
            unnesting: (clause_of(plan).has_unnest() && plan.split().is_err())
                .then_some((Step::LAST, Allowance::Spent)),
            key_kinds: KeyKinds::default(),
        })
    }

    #[inline]
    pub fn note_key(&mut self, key: &[Expr], event: &Event, out: &mut Outbox) {
        if self.plan.split().is_ok()
            && self.key_kinds.add(KeyKinds::of(key.iter().filter_map(Expr::column).map(|column| event.get(column))))
        {
            out.report_key_kinds(self.plan.index, self.key_kinds);
        }
    }

    /// Takes the windows' frames, which are those from `first` on, out of the batch.
    #[inline]
    pub fn absorb(&mut self, first: usize, out: &mut Outbox) {
        let (clause, batch) = (clause_of(&self.plan), &mut *out.batch);
        let Some(start) = batch.frames.get(first).map(|frame| frame.start) else { return };
        for frame in &batch.frames[first..] {
            match frame.kind {
                FrameKind::Release(release) => {
                    self.join.release(clause, release, &mut batch.values[frame.start..frame.end], &mut out.eval)
                }
                FrameKind::Evict { source, bucket, keep_from } => {
                    self.join.evict(clause, source.into(), bucket, keep_from)
                }
                _ => {}
            }
        }
        batch.frames.truncate(first);
        batch.values.truncate(start);
    }

    /// Makes one frame of all that has been absorbed.
    #[inline]
    pub fn combine(&mut self, out: &mut Outbox) {
        let (plan, bounds, start) = (&self.plan, self.join.bounds, out.batch.values.len());
        let limit = match out.allowance {
            Some(Allowance::Spent) => return self.join.drop_frame(),
            Some(Allowance::Rows(left)) => left.min(self.max_rows),
            None => self.max_rows,
        };
        let mut unnesting = self.unnesting.as_mut().filter(|_| out.allowance.is_some());
        if let Some(own) = unnesting.as_mut().filter(|own| own.0 != out.step) {
            **own = (out.step, Allowance::Rows(self.max_rows));
        }
        let limit = match unnesting {
            Some((_, Allowance::Spent)) => return self.join.drop_frame(),
            Some((_, Allowance::Rows(left))) => limit.min(*left),
            None => limit,
        };
        // What a bounded step may make depends on its earlier frames.
        if self.detaches
            && out.allowance.is_none()
            && let Some((search, rows_held)) = self.join.detach(plan, limit)
        {
            out.signal(plan.index, FrameKind::Unjoined { search: out.batch.searches.len(), bounds });
            out.batch.searches.push(Some(search));
            return out.batch.rows_searched += rows_held;
        }
        let rows = self.join.combine(clause_of(plan), limit, &mut out.batch.values, &mut out.eval);
        if let Some((_, own)) = unnesting
            && let Allowance::Rows(left) = *own
        {
            *own = rows.map_or(Allowance::Spent, |rows| Allowance::Rows(left.saturating_sub(rows)));
        }
        if let Some(Allowance::Rows(left)) = out.allowance {
            // A frame that was too large has cost as much as the largest.
            let left = left.checked_sub(rows.unwrap_or(self.max_rows + 1));
            out.allowance = Some(left.map_or(Allowance::Spent, Allowance::Rows));
            if left.is_none() {
                return out.report(Notice::of_too_many_derived_events(self.max_derived_events).about(&plan.id));
            }
        }
        match rows {
            Some(0) => {}
            Some(rows) => {
                out.frame(plan.index, FrameKind::Release(Release { bounds, ..Release::default() }), start, rows)
            }
            None => out.report(Notice::of_too_many_joined_rows(self.max_rows, clause_of(plan).name()).about(&plan.id)),
        }
    }
}
