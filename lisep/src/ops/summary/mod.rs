//! The windows of statements with a [`Summary`]. They keep accumulators, and of an event only what must leave them again.
//!
//! ```text
//! sliding.rs   LAST, for all the statements that share it     held.rs      the events that it holds, by key
//! folded.rs    BATCH, WHEN, SESSION and TUMBLE                groups.rs    the groups of those and of HOP
//! hopping.rs   HOP, by panes                                  version_1.rs what older snapshots have instead
//! over.rs      window functions on a stream                   partition.rs their frames over one key's held events
//! continued.rs TUMBLE, where one period leads into the next   alarm/       episodes and alarms, on the lists of held.rs
//! ```

mod alarm;
mod continued;
mod folded;
mod groups;
mod held;
mod hopping;
mod over;
mod partition;
mod sliding;
mod version_1;

use std::sync::Arc;

pub use alarm::Alarms;
pub use over::Over;
pub use sliding::{SlidingWindow, sharing_windows};
pub use version_1::{OldGroups, OldWindow};

use super::window::{PerKey, Setting, Window};
use crate::expr::{Aspect, Column, Row};
use crate::model::Config;
use crate::plan::{Plan, SourcePlan, Summary};
use crate::value::Value;

/// The window of a source that does not slide.
pub fn window(plan: &Arc<Plan>, source: &Arc<SourcePlan>, config: &Config) -> Box<dyn Window> {
    if hops(source) {
        Box::new(PerKey::<hopping::Hopping>::new(Setting::new(plan, 0, source, config)))
    } else if continued::is_needed(source) {
        Box::new(PerKey::<continued::Continued>::new(Setting::new(plan, 0, source, config)))
    } else {
        Box::new(PerKey::<folded::Folded>::new(Setting::new(plan, 0, source, config)))
    }
}

fn hops(source: &SourcePlan) -> bool {
    source.is_periodic() && !source.tumbles()
}

fn summary_of(source: &SourcePlan) -> &Arc<Summary> {
    source.summary.as_ref().expect("the window was chosen for its summary")
}

/// All that a summary's expressions read.
struct Reading<'a, R: ?Sized> {
    event: &'a R,
    previous: &'a [Value],
    results: &'a [Value],
}

impl<R: Row + ?Sized> Row for Reading<'_, R> {
    #[inline(always)]
    fn get(&self, column: Column) -> &Value {
        match column.member {
            Summary::PREVIOUS => &self.previous[column.slot as usize],
            Summary::RESULTS => &self.results[column.slot as usize],
            _ => self.event.get(column),
        }
    }

    #[inline]
    fn aspect(&self, column: Column, aspect: Aspect) -> Value {
        self.event.aspect(column, aspect)
    }
}
