//! What the From stage asks of a source of frames.

use crate::codec::{Decoded, Decoder, Encoder};
use crate::data::{Event, Outbox, Phase, Upcoming};
use crate::expr::Expr;
use crate::model::StatementStats;
use crate::plan::TypeId;
use crate::time::NEVER;

pub type Deadline = (i64, Phase);
pub const NO_DEADLINE: Deadline = (NEVER, Phase::Deadline);

/// Events that an operator wants. Its number among the operator's inputs is its port.
pub struct Interest {
    pub event_type: TypeId,
    pub filter: Option<Expr>,
    /// Whose warnings the filter's are.
    pub statement: u32,
    pub uses_time: bool,
}

/// A source of frames in the From stage.
pub trait Operator: Send + std::any::Any {
    fn interests(&self) -> Vec<Interest>;

    /// For an operator with one interest and no filter: events that fail this give nothing, and may be left out.
    fn wish(&self) -> Option<Expr> {
        None
    }

    /// Tells an operator with a wish of so many events, taken or left out.
    fn count_events(&mut self, _: u64) {}

    /// Takes an event, once, with all the ports whose filter it passed, in ascending order.
    fn take(&mut self, event: &Event, ports: &[u32], out: &mut Outbox);

    /// Fetches from memory what it would need to take these events. It changes nothing.
    fn anticipate(&self, _: Upcoming) {}

    /// Nothing is due before this.
    fn next_deadline(&self) -> Deadline {
        NO_DEADLINE
    }

    /// Does what is due in this step, after which the next deadline is a later one.
    fn fire(&mut self, _out: &mut Outbox) {}

    /// The end of input: for one statement, or for all that this operator serves.
    fn finish(&mut self, _only: Option<u32>, _out: &mut Outbox) {}

    /// Adds what it holds to the figures of its statements, which are by index.
    fn report(&mut self, now: i64, stats: &mut [StatementStats]);

    fn save(&self, out: &mut Encoder);

    /// Gives a new operator the state of one that had the same plan.
    fn load(&mut self, input: &mut Decoder) -> Decoded<()>;
}
