//! The three message types of LiSEP §5.4. Their variants are its action codes.

use std::sync::{Arc, mpsc};

use super::Batch;
use crate::plan::{Change, Plan, Request, Schema};
use crate::snapshot::Snapshot;
use crate::{DeclarationKind, Error, Listener, StatementId, StatementInfo};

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
    /// A statement for its slot. It replaces one that is there, and inherits its listeners.
    Store(Arc<Plan>),
    Revoke(u32),
    Evaluate(Evaluation),
    /// For the statement in that slot, or for the engine's notices.
    AddListener(Option<u32>, Listener),
    RemoveListener(Option<u32>, Listener),
    OnExpireEvent(u32),
}

pub enum Evaluation {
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
}
