//! What moves between the stages: messages, and the events and frames that they carry.

mod batch;
mod events;
mod input;
mod intake;
mod message;
mod step;

pub use batch::{Batch, Frame, FrameKind, Outbox, Release, Returned, Spares};
pub use events::{Event, Events, Extra, Item, ItemKind, Upcoming};
pub use input::Input;
pub use intake::Intakes;
pub use message::{ClauseManagerMessage, Payload, Reply, Snapshot, StatementBuilderMessage, StatementManagerMessage};
pub use step::{Phase, Position, Step};
