//! A `SELECT` over one source with no window: each event is a frame of its own, and nothing is held.
//!
//! Engines with thousands of statements mostly have these, so it is small and points to little.

use std::sync::Arc;

use smallvec::SmallVec;

use super::{Interest, Operator};
use crate::codec::saves;
use crate::data::{Event, FrameKind, Outbox, Release};
use crate::expr::{Aspect, Expr};
use crate::model::StatementStats;
use crate::plan::{Plan, QueryPlan, SourcePlan, WindowKind};
use crate::time::NEVER;

pub struct Unwindowed {
    statement: u32,
    source: Arc<SourcePlan>,
    /// The source's, here to save a fetch from memory.
    fetch: SmallVec<[Expr; 1]>,
    uses_time: bool,
    seen: u64,
}

impl Unwindowed {
    pub fn new(plan: &Plan, query: &QueryPlan) -> Option<Self> {
        let [source] = &query.sources[..] else { return None };
        let is_plain = matches!(source.window, WindowKind::Batch { size: 1, .. })
            && source.per.is_empty()
            && source.range.is_none()
            && query.expires == NEVER
            && !source.fetch.iter().any(|expr| matches!(expr, Expr::Aspect(_, Aspect::Sequence)));
        let (source, fetch) = (Arc::clone(source), source.fetch[..].iter().cloned().collect());
        is_plain.then_some(Self { statement: plan.index, source, fetch, uses_time: plan.uses_time, seen: 0 })
    }
}

impl Operator for Unwindowed {
    saves!(fields: seen);

    fn interests(&self) -> Vec<Interest> {
        let (event_type, filter) = (self.source.event_type, self.source.filter.clone());
        vec![Interest { event_type, filter, statement: self.statement, uses_time: self.uses_time }]
    }

    fn take(&mut self, event: &Event, _: &[u32], out: &mut Outbox) {
        self.seen += 1;
        let start = out.batch.values.len();
        for expr in &self.fetch {
            expr.append(event, &mut out.eval, &mut out.batch.values);
        }
        out.frame(self.statement, FrameKind::Release(Release::default()), start, 1);
        out.charge(self.statement);
    }

    fn report(&mut self, _: i64, stats: &mut [StatementStats]) {
        stats[self.statement as usize].events += self.seen;
    }
}
