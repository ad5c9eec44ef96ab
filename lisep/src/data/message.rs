//! The three message types of LiSEP §5.4. Their variants are its action codes.

use std::sync::{Arc, mpsc};

use super::{Batch, Swap};
use crate::codec::{Decoded, Encoder};
use crate::error::Error;
use crate::model::{DeclarationKind, Listener, StatementId, StatementInfo};
use crate::plan::{Change, Plan, Request, Schema, TypeId};

/// Where the answer to a call goes. If it is dropped unused, the caller learns that a stage failed.
pub type Reply<T> = mpsc::Sender<Result<T, Error>>;

pub enum StatementBuilderMessage {
    BuildStatement(Request, Reply<Vec<StatementInfo>>),
}

pub enum StatementManagerMessage {
    AddStatement(Box<Change>, Request, Reply<Vec<StatementInfo>>),
    /// With a serial number, only that very statement is removed, and not a later one of its name.
    RemoveStatement(StatementId, Option<u64>, Reply<()>),
    RemoveDeclaration(DeclarationKind, String, Reply<()>),
}

/// Clause management travels the same queues as evaluation, so that it falls between the same two events at
/// every stage.
pub enum ClauseManagerMessage {
    /// A statement for its index. It replaces one that is there, and inherits its listeners.
    Store(Arc<Plan>),
    Revoke(u32),
    Evaluate(Payload),
    /// For the statement in that index, or for the engine's notices.
    AddListener(Option<u32>, Listener),
    RemoveListener(Option<u32>, Listener),
    OnExpireEvent(u32),
}

/// What there is to evaluate.
pub enum Payload {
    /// A chunk of input waits at the entrance. It keeps growing until From comes for it.
    Input,
    /// From here on, events are laid out like this.
    Schema(Arc<Schema>),
    /// A deadline may have come on a quiet stream.
    Tick,
    Frames(Box<Batch>),
    /// Answered once everything ahead of it has been delivered.
    Barrier(Reply<()>),
    /// Each stage with state adds it.
    Snapshot(Box<Snapshot>),
    /// These two come before the old statements hand over, and after the new ones are stored.
    BeginSwap(Arc<Swap>),
    EndSwap(Arc<Swap>),
    /// From calls it, with all input before it done and none after it begun.
    Look(Box<dyn FnOnce() + Send>),
    /// Deletes all of a table's rows.
    Emptying(TypeId),
    /// Whether rows only feed other statements from here on, and are neither numbered nor delivered.
    Silence(bool),
}

/// A snapshot on its way through the stages.
pub struct Snapshot {
    /// The statements and tables that it has, in order.
    pub plans: Vec<Arc<Plan>>,
    pub saving: Saving,
    /// All but the state of each key.
    pub head: Encoder,
    /// The keys' records, unless they go to the sink.
    pub keys: Vec<u8>,
    pub sink: Option<KeySink>,
    /// Its number in a chain of changes, and how many of those before it it builds on.
    pub link: (u64, u64),
    pub reply: Option<Reply<Box<Snapshot>>>,
}

/// Takes the keys' records, a piece at a time.
pub type KeySink = Box<dyn FnMut(&[u8]) + Send>;

/// Which keys a snapshot has.
#[derive(Clone, Copy, PartialEq)]
pub enum Saving {
    /// All, and it is no part of a chain.
    Whole,
    /// Those that have changed since the last link of the chain.
    Changes,
    /// All, as the first link of a new chain.
    NewChain,
    /// None, so it cannot be restored.
    #[cfg_attr(not(feature = "store"), allow(dead_code))]
    HeadOnly,
}

impl ClauseManagerMessage {
    /// Whether Join has cut it off a message whose rest is yet to come.
    pub fn is_early_piece(&self) -> bool {
        matches!(self, Self::Evaluate(Payload::Frames(batch)) if batch.reached.is_none())
    }
}

/// Reads a piece of the keys' records.
pub type PieceReader<'a> = &'a mut dyn FnMut(&[u8]) -> Decoded<()>;

/// The keys' records that belong to a snapshot's head.
pub struct KeyRecords<'a> {
    /// Newest first.
    pub for_each_piece: &'a mut dyn FnMut(PieceReader) -> Result<(), Error>,
    /// Later changes are to build on them.
    pub are_kept: bool,
}
