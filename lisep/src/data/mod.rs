//! What moves between the stages: messages, and the events and frames that they carry.

mod batch;
mod events;
mod exchanges;
mod input;
mod intake;
mod message;
mod outbox;
mod refill;
mod share;
mod step;

pub use batch::{Batch, Frame, FrameKind, Release, Returned, Search, Spares, Tie, Trouble};
pub use events::{Event, Events, Extra, Item, ItemKind, Upcoming};
pub use exchanges::Exchanges;
pub use input::Input;
pub use intake::{Alike, Incoming, Intakes, Pairs};
pub use message::{
    ClauseManagerMessage, KeyRecords, KeySink, Payload, PieceReader, Reply, Saving, Snapshot, StatementBuilderMessage,
    StatementManagerMessage,
};
pub use outbox::{Allowance, Outbox};
#[cfg(feature = "store")]
pub use refill::Refilled;
pub use refill::{Blob, Refill, Succession, Swap};
pub use share::Share;
pub use step::{Phase, Position, Step};
