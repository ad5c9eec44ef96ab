//! Building state from earlier events, with no row for them.

use super::Pipeline;
use crate::data::{ClauseManagerMessage, ItemKind, Payload};
use crate::error::Error;
use crate::stages::entrance::Admission;

/// After a failure or a panic the state has a part of the history, and nothing may be built on that.
struct ClosedOnDrop<'a>(&'a Pipeline);

impl Drop for ClosedOnDrop<'_> {
    fn drop(&mut self) {
        self.0.entrance.lock().restrict(Admission::Closed);
    }
}

impl Pipeline {
    pub fn load_history<E: From<Error>>(&self, send: impl FnOnce() -> Result<(), E>) -> Result<bool, E> {
        self.flush()?;
        if self.catalog.lock().has_history {
            return Ok(false);
        }
        let unfinished = ClosedOnDrop(self);
        let set_on_trial = |is_on| self.entrance.journal.iter().try_for_each(|own| own.set_on_trial(self, is_on));
        let set_silent = |is_on| self.post(ClauseManagerMessage::Evaluate(Payload::Silence(is_on)));
        set_on_trial(true).and_then(|()| set_silent(true))?;
        send()?;
        // Events that waited for `lateness` would give their rows later.
        self.flush()?;
        let newest = self.from_state.lock().clock().newest();
        self.through_entrance(|gate| gate.advance(ItemKind::Advance, newest));
        self.catalog.lock().has_history = true;
        set_silent(false).and_then(|()| set_on_trial(false))?;
        std::mem::forget(unfinished);
        Ok(true)
    }
}
