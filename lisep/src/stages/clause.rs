//! What Join, Where, Select and Order have in common.

use std::sync::Arc;

use parking_lot::{RwLock, RwLockReadGuard};

use super::per_statement::PerStatement;

use crate::data::{Batch, ClauseManagerMessage, Payload};
use crate::model::Stage;
use crate::plan::Plan;

/// A stage whose threads may handle messages side by side.
pub trait ClauseManager: Send + Sync {
    fn handle(&self, message: ClauseManagerMessage, onward: &mut Onward);
}

/// The way on from such a stage. Messages leave in the order they came.
pub struct Onward<'a, 't> {
    /// `None` where no other message is being handled.
    pub turn: Option<&'a mut seda::Turn<'t>>,
    pub next: &'a mut dyn FnMut(ClauseManagerMessage),
}

impl Onward<'_, '_> {
    pub fn pass(&mut self, message: ClauseManagerMessage) {
        self.turn.iter_mut().for_each(|turn| turn.wait());
        (self.next)(message);
    }

    pub fn pass_frames(&mut self, batch: Box<Batch>) {
        self.pass(ClauseManagerMessage::Evaluate(Payload::Frames(batch)));
    }

    /// Runs `section` after the earlier messages' sections, and before the later ones'.
    pub fn in_order<R>(&mut self, section: impl FnOnce(&mut Onward) -> R) -> R {
        match &mut self.turn {
            Some(turn) => turn.in_order(|turn| section(&mut Onward { turn: Some(turn), next: self.next })),
            None => section(self),
        }
    }
}

/// The statements that have a clause for a stage. A batch is evaluated against them as they stood at its turn.
#[derive(Default)]
pub struct Clauses(RwLock<PerStatement<Arc<Plan>>>);

impl Clauses {
    /// It must be let go before waiting for a turn, since a later change waits for it.
    fn read(&self) -> RwLockReadGuard<'_, PerStatement<Arc<Plan>>> {
        self.0.read()
    }

    fn manage(&self, stage: Stage, message: &ClauseManagerMessage) {
        self.0.write().manage(message, |plan| plan.stages_with_work().has(stage).then(|| Arc::clone(plan)));
    }

    /// The whole of such a stage, since none keeps state between frames.
    pub fn handle(
        &self,
        stage: Stage,
        message: ClauseManagerMessage,
        onward: &mut Onward,
        evaluate: impl FnOnce(&PerStatement<Arc<Plan>>, &mut Batch),
    ) {
        if let ClauseManagerMessage::Evaluate(Payload::Frames(mut batch)) = message {
            evaluate(&onward.in_order(|_| self.read()), &mut batch);
            onward.pass_frames(batch);
        } else {
            onward.in_order(|_| self.manage(stage, &message));
            onward.pass(message);
        }
    }
}
