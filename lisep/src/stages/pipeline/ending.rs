//! Draining the stages, and stopping them.

use super::Pipeline;
use crate::data::ItemKind;
use crate::error::Error;

use crate::stages::entrance::Admission;
use crate::time::NO_TIME;

#[derive(Clone, Copy, PartialEq)]
pub enum Ending {
    EndOfInput,
    Suspension,
    /// Of an engine whose state is not to be trusted: no further row, and no checkpoint.
    Abandonment,
}

impl Pipeline {
    /// Returns the snapshot of a suspension.
    pub fn finish(&self, ending: Ending) -> Result<Option<Vec<u8>>, Error> {
        self.entrance.lock().restrict(Admission::ListenersOnly);
        let drained = self.flush();
        self.entrance.lock().restrict(Admission::Closed);
        let end_input = || {
            self.entrance.lock().advance(ItemKind::End, NO_TIME);
            self.wait_for_delivery().map(|_| None)
        };
        let ended = match (ending, &self.entrance.journal) {
            (Ending::Abandonment, _) => Ok(None),
            (Ending::EndOfInput, None) => end_input(),
            (Ending::Suspension, None) => self.snapshot(true).map(Some),
            (Ending::EndOfInput, Some(journal)) if !journal.outlives_the_engine() => {
                let ended = end_input();
                journal.close(self, false).and(ended)
            }
            (_, Some(journal)) => {
                let closed = journal.close(self, true);
                closed.and_then(|()| (ending == Ending::Suspension).then(|| self.snapshot(true)).transpose())
            }
        };
        self.shut_down().and(drained).and(ended)
    }

    /// Fails if a stage has ever panicked.
    fn shut_down(&self) -> Result<(), Error> {
        self.builder.shutdown();
        self.manager.shutdown();
        self.from.shutdown();
        self.from_state.lock().dismiss_crew();
        self.after_from.iter().for_each(seda::Stage::shutdown);
        // From holds the entrance, and listeners may hold handles. They are dropped outside the locks.
        self.entrance.connect(None);
        let listeners = (std::mem::take(&mut *self.listeners.lock()), self.catalog.lock().take_listeners());
        drop(listeners);
        let failure = |stage| format!("the {stage} stage panicked, so results may be missing; this is a bug in LiSEP");
        self.metrics().find(|(_, own)| own.panics > 0).map_or(Ok(()), |(stage, _)| Err(Error::Failed(failure(stage))))
    }
}
