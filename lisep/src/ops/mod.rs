//! The operators. They are sequential code with no thread, lock or wall clock; the stages decide where they run.

mod adapter;
mod clock;

mod explain;
mod filter_index;

mod frame_functions;
mod join;
mod jumps;
mod once;
mod operator;
mod pattern;
mod projection;
mod query;
mod rfid;
mod row_pattern;
mod summary;
mod sweeps;
mod table;
mod timers;
mod traces;
mod unwindowed;
mod window;

use std::sync::Arc;

pub use adapter::adapt;
pub use clock::EventClock;
pub use explain::explain;
pub use filter_index::{FilterIndex, Guard, Proof};

pub use once::Once;
pub use operator::{Deadline, Interest, NO_DEADLINE, Operator, Shelves};
use operator::{Stateless, expiry_of, load_counts};
pub use pattern::{Pool, pools_of};
pub use projection::{keep_passing_rows, project};
pub use query::Query;
pub use summary::{Alarms, OldGroups, OldWindow, SlidingWindow, sharing_windows};
pub use table::{Table, update_copy};

use crate::model::Config;
use crate::plan::{Plan, Source, SourcePlan};
use crate::time::NEVER;

/// Whether it waits for other statements to share a [`Pool`] or a [`SlidingWindow`] with. One that expires does not, since
/// its deadline must be set even if no event comes.
pub fn shares_an_operator(plan: &Plan) -> bool {
    matches!(plan.source, Source::Rule(_)) || plan.sliding_source().is_some_and(|(_, expires)| expires == NEVER)
}

/// For one statement, or for several that can share it.
pub fn operator_for(plans: &[Arc<Plan>], config: &Config) -> Box<dyn Operator> {
    let plan = &plans[0];
    match &plan.source {
        Source::Query(_) if plan.sliding_source().is_some() => Box::new(SlidingWindow::new(plans, config)),
        Source::Query(query) => {
            let window = |(index, source): (usize, &Arc<SourcePlan>)| match source.summary {
                Some(_) => summary::window(plan, source, config),
                None => window::new(plan, index, source, config),
            };
            let whole = || -> Box<dyn Operator> {
                Box::new(Query::new(plan, query, query.sources.iter().enumerate().map(window).collect(), config))
            };
            match &query.over {
                Some(over) => Box::new(summary::Over::new(plan, over, over.input_width.map(|_| whole()), config)),
                None => unwindowed::Unwindowed::new(plan, query).map_or_else(whole, |own| Box::new(own)),
            }
        }
        Source::RowPattern(pattern) => Box::new(row_pattern::Recognizer::new(plan, pattern, config)),
        Source::Episode(episode) => Box::new(Alarms::new(plan, episode, config)),
        Source::Rfid(rfid) => rfid::operator(plan, rfid, config),
        Source::Table(event_type, key) => Box::new(Table::new(plan, *event_type, key)),
        Source::Adapter(own) => Box::new(adapter::Shown::new(plan, own)),
        Source::Rule(_) => Box::new(Pool::new(plans, config)),
    }
}

/// Whether the statements are of a kind that one operator could serve.
pub fn can_share(plans: &[Arc<Plan>]) -> bool {
    let is_rule = |plan: &Arc<Plan>| matches!(plan.source, Source::Rule(_));
    plans.len() == 1
        || plans
            .first()
            .is_some_and(|first| plans.iter().all(|own| shares_an_operator(own) && is_rule(own) == is_rule(first)))
}
