//! The operators. They are sequential code with no thread, lock or wall clock; the stages decide where they run.

mod clock;
mod episode;
mod explain;
mod filter_index;
mod groups;
mod join;
mod once;
mod operator;
mod pattern;
mod projection;
mod query;
mod rfid;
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
pub use operator::{Deadline, Interest, NO_DEADLINE, Operator};
pub use pattern::{Pool, pools_of};
pub use projection::{Memory, project};
pub use table::Table;

use crate::model::Config;
use crate::plan::{Plan, Source};

/// The operator of a statement that shares nothing. Rules go into a [`pattern::Pool`] instead.
pub fn own_operator(plan: &Arc<Plan>, config: &Config) -> Option<Box<dyn Operator>> {
    Some(match &plan.source {
        Source::Query(query) => match unwindowed::Unwindowed::new(plan, query) {
            Some(unwindowed) => Box::new(unwindowed),
            None => Box::new(query::Query::new(plan, query, config)),
        },
        Source::Episode(episode) => Box::new(episode::Episodes::new(plan.index, episode)),
        Source::Rfid(rfid) => rfid::operator(plan, rfid, config),
        Source::Table(event_type, key) => Box::new(table::Table::new(plan.index, *event_type, key)),
        Source::Rule(_) => return None,
    })
}
