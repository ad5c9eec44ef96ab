//! What the From stage asks of a source of frames.

use crate::codec::{Decoded, Decoder, Encoder, Malformed};
use crate::data::{Event, Outbox, Phase, Upcoming};
use crate::expr::Expr;
use crate::keyed::Register;
use crate::model::StatementStats;
use crate::plan::{Plan, TypeId};
use crate::time::NEVER;
use crate::value::Value;

pub type Deadline = (i64, Phase);
pub const NO_DEADLINE: Deadline = (NEVER, Phase::Deadline);

/// A deadline in the phase of input comes last in the step of its instant's deadlines, after the derived events.
pub fn expiry_of(plan: &Plan) -> Deadline {
    let (time, is_last) = plan.expiry();
    (time, if is_last && time != NEVER { Phase::Input } else { Phase::Deadline })
}

/// Events that an operator wants. Its number among the operator's inputs is its port.
pub struct Interest {
    pub event_type: TypeId,
    pub filter: Option<Expr>,
    /// Whose warnings the filter's are.
    pub statement: u32,
    pub uses_time: bool,
}

/// State that is held by key, on one shelf or several. A key's state can be weighed, saved, loaded and forgotten on its
/// own, which is all that splitting, the memory budget and checkpoints need.
///
/// A use of a key must [touch](crate::keyed::Keyed::touch) it, and any other change must be
/// [noted](crate::keyed::Keyed::note_change).
pub trait Shelves {
    fn shelves(&self) -> usize {
        1
    }

    /// `None` if the shelf has nothing to save.
    fn keys(&mut self, shelf: usize) -> Option<&mut dyn Register>;

    /// 0 for a key that has run out by `now`, and only waits to be swept.
    fn weigh(&self, shelf: usize, id: u32, now: i64) -> usize;

    fn save_key(&self, shelf: usize, id: u32, out: &mut Encoder);

    /// Keys come in any order, and may come from several shards. Returns the key's id.
    fn load_key(&mut self, shelf: usize, key: &[Value], input: &mut Decoder) -> Decoded<u32>;

    /// As if the keys had never had an event.
    fn forget(&mut self, shelf: usize, ids: &[u32]);
}

/// An operator that holds nothing.
pub trait Stateless {}

impl<T: Stateless> Shelves for T {
    fn keys(&mut self, _: usize) -> Option<&mut dyn Register> {
        None
    }

    fn weigh(&self, _: usize, _: u32, _: i64) -> usize {
        0
    }

    fn save_key(&self, _: usize, _: u32, _: &mut Encoder) {}

    fn load_key(&mut self, _: usize, _: &[Value], _: &mut Decoder) -> Decoded<u32> {
        Err(Malformed)
    }

    fn forget(&mut self, _: usize, _: &[u32]) {}
}

/// A source of frames in the From stage.
pub trait Operator: Shelves + Send + std::any::Any {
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

    /// The first step after a refill.
    fn take_over(&mut self, _out: &mut Outbox) {}

    /// Adds what it holds to the figures of its statements, which are by index.
    fn report(&mut self, now: i64, stats: &mut [StatementStats]);

    /// Of the rows of tables that it holds. They are on no shelf that could be forgotten.
    fn bytes_of_tables(&self) -> usize {
        0
    }

    /// All that belongs to no key.
    fn save_rest(&mut self, out: &mut Encoder);

    /// Each shard gets what every shard has saved, and only one of them is to add the counts to its own.
    fn load_rest(&mut self, input: &mut Decoder, adds_counts: bool) -> Decoded<()>;

    /// Takes all the state of an operator with the same plan, as version 1 of the format has it.
    fn load_version_1(&mut self, input: &mut Decoder) -> Decoded<()>;
}

/// For [`Operator::load_rest`].
pub fn load_counts<'a>(
    counts: impl IntoIterator<Item = &'a mut u64>,
    input: &mut Decoder,
    adds_counts: bool,
) -> Decoded<()> {
    counts.into_iter().try_for_each(|own| input.number().map(|count| *own += count * u64::from(adds_counts)))
}
