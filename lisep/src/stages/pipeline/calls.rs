//! Putting a caller's request to the stages, and waiting for the answer.

use std::sync::mpsc;

use super::Pipeline;
use crate::data::{ClauseManagerMessage, Payload, Reply, StatementBuilderMessage, StatementManagerMessage};
use crate::error::Error;
use crate::model::{DeclarationKind, Listener, StatementId, StatementInfo};
use crate::plan::Request;
use crate::stages::entrance::Gate;

/// Listeners that answer every event with another would keep `flush` waiting for ever.
const MOST_FLUSH_ROUNDS: usize = 10_000;

pub fn no_answer() -> Error {
    Error::Failed("a stage gave no answer; this is a bug in LiSEP".to_owned())
}

impl Pipeline {
    #[inline]
    pub fn through_entrance<R>(&self, enter: impl FnOnce(&mut Gate) -> R) -> R {
        // Returning the outcome from here, with nothing after it, spares the common case a copy.
        if !self.entrance.is_driven_by_callers {
            return enter(&mut self.entrance.lock());
        }
        let outcome = enter(&mut self.entrance.lock());
        self.drive();
        outcome
    }

    /// Runs a threadless From stage. In a listener that is left to the call that the listener is inside.
    pub(super) fn drive(&self) {
        if self.entrance.is_driven_by_callers && !self.entrance.is_called_from_inside() {
            self.to_from.run_queued();
        }
    }

    pub fn post(&self, message: ClauseManagerMessage) -> Result<(), Error> {
        self.through_entrance(|gate| gate.check_open().map(|()| gate.post(message)))
    }

    pub(super) fn wait_for<T>(&self, answer: mpsc::Receiver<Result<T, Error>>) -> Result<T, Error> {
        answer.recv().unwrap_or_else(|_| self.entrance.lock().check_open().and(Err(no_answer())))
    }

    /// Returns how much listeners had sent by the start of the wait.
    pub fn wait_for_delivery(&self) -> Result<u64, Error> {
        self.entrance.check_may_wait()?;
        let (reply, answer) = mpsc::channel();
        let before = self.through_entrance(|gate| {
            gate.post(ClauseManagerMessage::Evaluate(Payload::Barrier(reply)));
            gate.counts().from_listeners
        });
        self.wait_for(answer).map(|()| before)
    }

    /// Also waits for what listeners send in answer.
    pub fn flush(&self) -> Result<(), Error> {
        let gate = || self.entrance.lock();
        gate().set_flushing(true);
        let mut rounds = (0..MOST_FLUSH_ROUNDS)
            .map(|_| self.wait_for_delivery().map(|before| gate().counts().from_listeners == before));
        let outcome = rounds.find(|is_quiet| !matches!(is_quiet, Ok(false)));
        gate().set_flushing(false);
        outcome.transpose().map(drop)
    }

    fn change<M, T>(&self, stage: &seda::Stage<M>, request: impl FnOnce(Reply<T>) -> M) -> Result<T, Error> {
        let (alone, (reply, answer)) = (self.changing.lock(), mpsc::channel());
        drop(stage.sender().send(request(reply)));
        let outcome = self.wait_for(answer);
        drop(alone);
        self.drive();
        outcome
    }

    pub fn build(&self, request: Request) -> Result<Vec<StatementInfo>, Error> {
        self.change(&self.builder, |reply| StatementBuilderMessage::BuildStatement(request, reply))
    }

    pub fn build_one(&self, request: Request) -> Result<StatementInfo, Error> {
        self.build(request)?.pop().ok_or_else(no_answer)
    }

    pub fn remove(&self, id: &StatementId, serial: Option<u64>) -> Result<(), Error> {
        // A listener's destructor may call the engine, so the last reference must outlive the change's lock.
        let _listeners = self.catalog.lock().find(id).map(|entry| entry.listeners.clone());
        self.change(&self.manager, |reply| StatementManagerMessage::RemoveStatement(id.clone(), serial, reply))
    }

    pub fn undeclare(&self, kind: DeclarationKind, name: &str) -> Result<(), Error> {
        self.change(&self.manager, |reply| StatementManagerMessage::RemoveDeclaration(kind, name.to_owned(), reply))
    }

    /// `change` gets the statement's listeners and its index, and gives the message that tells the ListenersManager.
    pub fn change_listeners(
        &self,
        id: &str,
        change: impl FnOnce(&mut Vec<Listener>, u32) -> Result<ClauseManagerMessage, Error>,
    ) -> Result<(), Error> {
        let (mut catalog, mut gate) = (self.catalog.lock(), self.entrance.lock());
        gate.check_open()?;
        let index = catalog.statement(id)?.index;
        gate.post(change(&mut catalog.find_mut(id).ok_or_else(no_answer)?.listeners, index)?);
        drop((gate, catalog));
        self.drive();
        Ok(())
    }
}
