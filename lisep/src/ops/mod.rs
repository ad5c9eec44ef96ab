//! The operators. They are sequential code with no thread, lock or wall clock; the stages decide where they run.

mod clock;
mod episode;
mod explain;
mod filter_index;

mod join;
mod once;
mod operator;
mod pattern;
mod projection;
mod query;
mod rfid;
mod summary;
mod sweeps;
mod table;
mod timers;
mod traces;
mod unwindowed;
mod window;

use std::sync::Arc;

pub use clock::EventClock;
pub use explain::explain;
pub use filter_index::{FilterIndex, Guard, Proof};
pub use join::{FrozenSides, Join};
pub use once::Once;
pub use operator::{Deadline, Interest, NO_DEADLINE, Operator};
pub use pattern::{Pool, pools_of};
pub use projection::project;
pub use summary::{OldGroups, OldWindow, SlidingWindow, sharing_windows};
pub use table::Table;

use crate::model::Config;
use crate::plan::{Plan, Source, SourcePlan};
use crate::time::NEVER;

/// The operator of a statement that shares nothing. Rules go into a [`Pool`] instead, and others may share a [`SlidingWindow`].
pub fn own_operator(plan: &Arc<Plan>, config: &Config) -> Option<Box<dyn Operator>> {
    Some(match &plan.source {
        Source::Query(query) if plan.sliding_source().is_some() => match query.expires {
            NEVER => return None,
            // Its deadline must be set even if no event comes.
            _ => Box::new(SlidingWindow::new(std::slice::from_ref(plan), config)),
        },
        Source::Query(query) => match unwindowed::Unwindowed::new(plan, query) {
            Some(unwindowed) => Box::new(unwindowed),
            None => {
                let window = |(index, source): (usize, &Arc<SourcePlan>)| match source.summary {
                    Some(_) => summary::window(plan, source, config),
                    None => window::new(plan, index, source, config),
                };
                Box::new(query::Query::new(plan, query, query.sources.iter().enumerate().map(window).collect()))
            }
        },
        Source::Episode(episode) => Box::new(episode::Episodes::new(plan.index, episode)),
        Source::Rfid(rfid) => rfid::operator(plan, rfid, config),
        Source::Table(event_type, key) => Box::new(table::Table::new(plan.index, *event_type, key)),
        Source::Rule(_) => return None,
    })
}
