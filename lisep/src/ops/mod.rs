//! The operators. They are sequential code with no thread, lock or wall clock; the stages decide where they run.

pub mod aggregate;
pub mod clock;
mod episode;
pub mod filter_index;
pub mod join;
mod keyed;
mod once;
pub mod pattern;
pub mod projection;
mod query;
mod rfid;
pub mod table;
mod timers;
mod unwindowed;
mod window;

use crate::snapshot::{Decoded, Decoder, Encoder};
use std::sync::Arc;

pub use keyed::{Key, Keyed, describe_key, key_of, with_key};
pub use timers::{Alarm, Timers};

use crate::expr::Expr;
use crate::flow::{Event, Outbox, Phase};
use crate::ingest::TypeId;
use crate::plan::{Plan, Source};
use crate::time::NEVER;
use crate::{Config, StatementStats, Value};

pub type Deadline = (i64, Phase);
pub const NO_DEADLINE: Deadline = (NEVER, Phase::Deadline);

/// Events that an operator wants. Its number among the operator's inputs is its port.
pub struct Input {
    pub event_type: TypeId,
    pub filter: Option<Expr>,
    /// Whose warnings the filter's are.
    pub statement: u32,
    pub uses_time: bool,
}

/// A source of frames in the From stage.
pub trait Operator: Send + std::any::Any {
    fn inputs(&self) -> Vec<Input>;

    /// Takes an event, once, with all the ports whose filter it passed, in ascending order.
    fn take(&mut self, event: &Event, ports: &[u32], out: &mut Outbox);

    /// Nothing is due before this.
    fn next_deadline(&self) -> Deadline;

    /// Does what is due in this step, after which the next deadline is a later one.
    fn fire(&mut self, out: &mut Outbox);

    /// The end of input: for one statement, or for all that this operator serves.
    fn finish(&mut self, only: Option<u32>, out: &mut Outbox);

    /// Adds what it holds to the figures of its statements, which are indexed by slot.
    fn report(&mut self, now: i64, stats: &mut [StatementStats]);

    fn save(&self, out: &mut Encoder);

    /// Gives a new operator the state of one that had the same plan.
    fn load(&mut self, input: &mut Decoder) -> Decoded<()>;
}

/// The operator of a statement that shares nothing. Rules go into a [`pattern::Pool`] instead.
pub fn own_operator(plan: &Arc<Plan>, config: &Config) -> Option<Box<dyn Operator>> {
    Some(match &plan.source {
        Source::Query(query) => match unwindowed::Unwindowed::new(plan, query) {
            Some(unwindowed) => Box::new(unwindowed),
            None => Box::new(query::Query::new(plan, query, config)),
        },
        Source::Episode(episode) => Box::new(episode::Episodes::new(plan.slot, episode)),
        Source::Rfid(rfid) => rfid::operator(plan, rfid, config),
        Source::Table(event_type, key) => Box::new(table::Table::new(plan.slot, *event_type, key)),
        Source::Rule(_) => return None,
    })
}

/// A causality vector: the traces among `values` and their lists, each once. `NULL` if there are none.
pub fn list_of_traces(values: impl IntoIterator<Item = Value>) -> Value {
    let mut traces = Vec::new();
    let mut unvisited: smallvec::SmallVec<[Value; 4]> = values.into_iter().filter(|value| !value.is_null()).collect();
    if unvisited.is_empty() {
        return Value::Null;
    }
    unvisited.reverse();
    let mut seen = ahash::AHashSet::new();
    while let Some(value) = unvisited.pop() {
        match &value {
            Value::List(list) => unvisited.extend(list.iter().rev().cloned()),
            Value::Record(trace) if seen.insert(trace.identity()) => traces.push(value),
            _ => {}
        }
    }
    if traces.is_empty() { Value::Null } else { traces.into_iter().collect() }
}
