//! Windows. Each releases events to the rest of its statement, and says which of them it no longer holds.
//!
//! These keep an event's fields only until they have released them. What a join must hold after that, it
//! holds itself, and evicts by the events' sequence numbers.
//!
//! A window that outgrows `max_window_events` keeps its place in time, and gives no row until it is whole again.

mod batch;
mod bucket;
mod passing;
mod per_key;
mod periodic;
mod sliding;
mod table;

use std::sync::Arc;

pub use batch::Gathered;
pub use bucket::{Bucket, Loss, Shared, too_many_events};
pub use per_key::PerKey;
pub use periodic::Periods;
pub use sliding::Sliding;

use super::{Deadline, NO_DEADLINE, Shelves};
use crate::codec::{Decoded, Decoder};
use crate::data::{Event, FrameKind, Outbox, Phase, Release, Upcoming};
use crate::expr::{Aspect, Eval, Expr, Row};
use crate::model::{Config, StatementStats};
use crate::plan::{Plan, SourcePlan, WindowKind};
use crate::value::{Value, push_clone, push_with};

pub trait Window: Send + std::any::Any {
    fn take(&mut self, event: &Event, out: &mut Outbox);
    fn anticipate(&self, _: Upcoming) {}
    fn next_deadline(&self) -> Deadline {
        NO_DEADLINE
    }
    /// If a bucket is due now, three that soon will be, the latest first.
    fn coming(&self, _now: i64) -> Option<[u32; 3]> {
        None
    }

    fn fire(&mut self, _: &mut Outbox) {}
    /// Releases what is unfinished. For a join it releases one window per key, and is called until none is left.
    fn release_partial(&mut self, _: &mut Outbox) {}
    /// Tells a join to drop the keys that went idle, once it has combined their last release.
    fn forget_idle_keys(&mut self, _: &mut Outbox) {}
    /// For a join: whether `max_window_events` has taken nothing from what it should hold now.
    fn is_whole(&mut self, _now: i64) -> bool {
        true
    }
    fn report(&self, stats: &mut StatementStats);

    /// The events that have arrived, and those that were dropped.
    fn counts(&mut self) -> [&mut u64; 2];

    fn load_version_1(&mut self, input: &mut Decoder) -> Decoded<()>;

    /// `None` if it holds nothing that is stored.
    fn shelf(&self) -> Option<&dyn Shelves> {
        None
    }

    fn key_of(&self, _bucket: u32) -> Option<&[Value]> {
        None
    }

    fn shelf_mut(&mut self) -> Option<&mut dyn Shelves> {
        None
    }

    fn bytes_of_table(&self) -> usize {
        0
    }
}

pub fn new(plan: &Arc<Plan>, index: usize, source: &Arc<SourcePlan>, config: &Config) -> Box<dyn Window> {
    let setting = Setting::new(plan, index, source, config);

    match source.window {
        _ if source.is_unwindowed() && plan.join.as_ref().is_some_and(|join| join.streams() == 1) => {
            Box::new(passing::Passing::new(setting))
        }
        WindowKind::Elements => Box::new(passing::Passing::new(setting)),
        WindowKind::Batch { .. } | WindowKind::Session(_) => Box::new(PerKey::<batch::Gathered>::new(setting)),
        WindowKind::Periodic(_) => Box::new(PerKey::<periodic::Periods>::new(setting)),
        WindowKind::LastCount(_) | WindowKind::LastTime(_) => Box::new(PerKey::<sliding::Sliding>::new(setting)),
        WindowKind::Table(_) => Box::new(table::TableView::new(setting)),
    }
}

/// What a window knows of its statement, and what its buckets share.
#[derive(Clone)]
pub struct Setting<S = ()> {
    pub plan: Arc<Plan>,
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
        if self.source.has_implied_per && !self.is_joined {
            return out.part_of_frame(self.statement, release.bounds, start, rows);
        }
        out.frame(self.statement, FrameKind::Release(Release { source: self.index, ..release }), start, rows);
    }

    fn evict(&self, bucket: u32, keep_from: u64, out: &mut Outbox) {
        if self.is_joined {
            out.signal(self.statement, FrameKind::Evict { source: self.index, bucket, keep_from });
        }
    }
}
