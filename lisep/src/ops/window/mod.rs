//! Windows. Each releases events to the rest of its statement, and says which of them it no longer holds.
//!
//! These keep an event's fields only until they have released them. What a join must hold after that, the Join stage
//! holds, and evicts by the events' sequence numbers.
//!
//! A window that outgrows `max_window_events` keeps its place in time, and gives no row until it is whole again.

mod batch;
mod per_key;
mod periodic;
mod sliding;
mod table;

use std::sync::Arc;

pub use batch::Gathered;
pub use per_key::{Bucket, Loss, PerKey, Shared, too_many_events};
pub use periodic::Periods;
pub use sliding::Sliding;

use super::Deadline;
use crate::codec::{Decoded, Decoder, Encoder};
use crate::data::{Event, FrameKind, Outbox, Phase, Release, Upcoming};
use crate::expr::{Aspect, Eval, Expr, Row};
use crate::model::{Config, StatementStats};
use crate::plan::{Plan, SourcePlan, WindowKind};
use crate::value::{Value, push_clone, push_with};

pub trait Window: Send {
    fn take(&mut self, event: &Event, out: &mut Outbox);
    fn anticipate(&self, _: Upcoming) {}
    fn next_deadline(&self) -> Deadline;
    fn fire(&mut self, out: &mut Outbox);
    /// Releases what is unfinished. For a join it releases one window per key, and is called until none is left.
    fn release_partial(&mut self, out: &mut Outbox);
    /// Tells a join to drop the keys that went idle, once it has combined their last release.
    fn forget_idle_keys(&mut self, out: &mut Outbox);
    /// For a join: whether `max_window_events` has taken nothing from what it should hold now.
    fn is_whole(&mut self, now: i64) -> bool;
    fn report(&self, stats: &mut StatementStats);

    fn save(&self, out: &mut Encoder);

    fn load(&mut self, input: &mut Decoder) -> Decoded<()>;
}

pub fn new(plan: &Arc<Plan>, index: usize, source: &Arc<SourcePlan>, config: &Config) -> Box<dyn Window> {
    let setting = Setting::new(plan, index, source, config);
    match source.window {
        WindowKind::Batch { .. } | WindowKind::Session(_) => Box::new(PerKey::<batch::Gathered>::new(setting)),
        WindowKind::Periodic { .. } => Box::new(PerKey::<periodic::Periods>::new(setting)),
        WindowKind::LastCount(_) | WindowKind::LastTime(_) => Box::new(PerKey::<sliding::Sliding>::new(setting)),
        WindowKind::Table(_) => Box::new(table::TableView::new(setting)),
    }
}

/// What a window knows of its statement, and what its buckets share.
pub struct Setting<S = ()> {
    plan: Arc<Plan>,
    pub source: Arc<SourcePlan>,
    statement: u32,
    index: u16,
    is_joined: bool,
    /// In which its buckets' deadlines fire.
    phase: Phase,
    pub max_events: usize,
    pub shared: S,
}

impl<S: Shared> Setting<S> {
    pub fn new(plan: &Arc<Plan>, index: usize, source: &Arc<SourcePlan>, config: &Config) -> Self {
        Self {
            statement: plan.index,
            index: index as u16,
            is_joined: plan.join.is_some(),
            phase: if source.is_periodic() { Phase::PeriodEnd } else { Phase::Deadline },
            plan: Arc::clone(plan),
            source: Arc::clone(source),
            max_events: config.max_window_events,
            shared: S::new(source),
        }
    }

    /// Appends the fields of the event that the statement reads.
    #[inline(always)]
    fn fetch(&self, event: &Event, number: u64, row: &mut Vec<Value>, eval: &mut Eval) {
        for expr in &self.source.fetch {
            if let Expr::Column(column) = expr {
                push_clone(row, event.get(*column));
            } else if let Expr::Aspect(_, Aspect::Sequence) = expr {
                push_with(row, || Value::Int(number as i64));
            } else {
                expr.append_computed(event, eval, row);
            }
        }
    }

    /// Ends a release whose rows were pushed from `start` on.
    #[inline(always)]
    pub fn release(&self, release: Release, start: usize, rows: usize, out: &mut Outbox) {
        out.frame(self.statement, FrameKind::Release(Release { source: self.index, ..release }), start, rows);
    }

    fn evict(&self, bucket: u32, keep_from: u64, out: &mut Outbox) {
        if self.is_joined {
            out.signal(self.statement, FrameKind::Evict { source: self.index, bucket, keep_from });
        }
    }
}
