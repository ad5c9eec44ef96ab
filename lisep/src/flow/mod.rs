//! What moves between the stages: messages, the events and frames that they carry, and the routes that they take.

mod batch;
mod events;
mod message;
mod route;
mod step;
mod tuner;
mod wiring;

pub use batch::{Batch, Frame, FrameKind, Outbox, Release, Returned, Spares};
pub use events::{Event, Events, Extra, Item, ItemKind, Whole};
pub use message::{ClauseManagerMessage, Evaluation, Reply, StatementBuilderMessage, StatementManagerMessage};
pub use route::{Downstream, Route, Stage};
pub use step::{Phase, Position, Step};
pub use tuner::Tuner;
pub use wiring::{Inside, Stages};
