//! A `SELECT` over one source with no window: each event is a frame of its own, and nothing is held.
//!
//! Engines with thousands of statements mostly have these, so it is small and points to little.

use std::sync::Arc;

use smallvec::SmallVec;

use super::{Interest, Operator, Stateless, load_counts};
use crate::codec::{Decoded, Decoder, Encoder};
use crate::data::{Event, FrameKind, Outbox};
use crate::expr::{Aspect, Expr};

use crate::model::StatementStats;
use crate::plan::{Plan, QueryPlan, SourcePlan};
use crate::time::NEVER;

pub struct Unwindowed {
    statement: u32,
    source: Arc<SourcePlan>,
    /// The source's, here to save a fetch from memory.
    fetch: SmallVec<[Expr; 1]>,
    has_condition: bool,
    has_wish: bool,
    uses_time: bool,
    seen: u64,
}

impl Unwindowed {
    pub fn new(plan: &Plan, query: &QueryPlan) -> Option<Self> {
        let [source] = &query.sources[..] else { return None };
        let is_plain = source.is_unwindowed()
            && query.expires == NEVER
            && !source.fetch.iter().any(|expr| matches!(expr, Expr::Aspect(_, Aspect::Sequence)));
        let (has_condition, has_wish) = (source.condition.is_some(), source.wish.is_some() && !plan.uses_time);
        let (source, fetch) = (Arc::clone(source), source.fetch[..].iter().cloned().collect());
        is_plain.then_some(Self {
            statement: plan.index,
            source,
            fetch,
            has_condition,
            has_wish,
            uses_time: plan.uses_time,
            seen: 0,
        })
    }
}

impl Stateless for Unwindowed {}

impl Operator for Unwindowed {
    fn save_rest(&mut self, out: &mut Encoder) {
        out.put(&self.seen);
    }

    fn load_rest(&mut self, input: &mut Decoder, adds_counts: bool) -> Decoded<()> {
        load_counts([&mut self.seen], input, adds_counts)
    }

    fn load_version_1(&mut self, input: &mut Decoder) -> Decoded<()> {
        self.load_rest(input, true)
    }

    fn interests(&self) -> Vec<Interest> {
        let (event_type, filter) = (self.source.event_type, self.source.filter.clone());
        vec![Interest { event_type, filter, statement: self.statement, uses_time: self.uses_time }]
    }

    fn wish(&self) -> Option<Expr> {
        self.source.wish.clone().filter(|_| self.has_wish)
    }

    fn count_events(&mut self, events: u64) {
        self.seen += events;
    }

    fn take(&mut self, event: &Event, _: &[u32], out: &mut Outbox) {
        self.seen += u64::from(!self.has_wish);
        if self.has_condition && self.source.condition.as_ref().is_some_and(|own| !own.holds(event, &mut out.eval)) {
            return out.charge(self.statement);
        }
        let start = out.batch.values.len();
        for expr in &self.fetch {
            expr.append(event, &mut out.eval, &mut out.batch.values);
        }
        out.frame(self.statement, FrameKind::Rows, start, 1);
        out.charge(self.statement);
    }

    fn report(&mut self, _: i64, stats: &mut [StatementStats]) {
        stats[self.statement as usize].events += self.seen;
    }
}
