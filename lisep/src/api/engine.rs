use std::sync::Arc;

use parking_lot::Mutex;

use super::Shared;
use crate::flow::{Inside, ItemKind, Stages};
use crate::ingest::Admission;
use crate::time::NO_TIME;
use crate::{Config, Error, Handle, Stage};

/// A running engine. It dereferences to a [`Handle`], which has all its other methods. Dropping it cleans it up.
pub struct Engine {
    handle: Handle,
    /// Whether it has been cleaned up. Locked meanwhile, so that a second caller waits for the first.
    is_clean: Mutex<bool>,
}

impl Engine {
    /// Starts the stages.
    ///
    /// # Errors
    /// If a setting is invalid, or the system refuses a thread.
    pub fn init(config: Config) -> Result<Self, Error> {
        let shared = Arc::new(Shared::new(config)?);
        let stages =
            Stages::start(&shared).map_err(|error| Error::Failed(format!("a stage could not start: {error}")))?;
        let from = stages.from.sender();
        Ok(Self { handle: Handle { shared, stages: Arc::new(stages), from }, is_clean: Mutex::new(false) })
    }

    /// A handle for other threads and for listeners. It does not keep the engine running.
    pub fn handle(&self) -> Handle {
        self.handle.clone()
    }

    /// Ends the input: processes every accepted event, releases partial batches and open windows, delivers their
    /// rows, and stops the threads. [`stats`](Handle::stats) still works afterwards.
    ///
    /// # Errors
    /// [`Error::WouldDeadlock`] in a listener, and [`Error::Failed`] if a stage itself has ever panicked.
    pub fn clean_up(&self) -> Result<(), Error> {
        if Inside::of(&self.shared) {
            return Err(Error::WouldDeadlock);
        }
        let mut is_clean = self.is_clean.lock();
        if std::mem::replace(&mut *is_clean, true) { Ok(()) } else { self.handle.finish() }
    }
}

impl Handle {
    fn finish(&self) -> Result<(), Error> {
        let shared = &*self.shared;
        shared.entrance.lock(shared).restrict(Admission::ListenersOnly);
        let drained = self.flush();
        let mut gate = shared.entrance.lock(shared);
        gate.restrict(Admission::Closed);
        gate.advance(ItemKind::End, NO_TIME);
        drop(gate);
        let ended = self.wait_for_delivery();

        self.stages.shut_down();
        shared.entrance.disconnect();
        // Listeners may hold handles, and handles hold the listeners.
        let listeners = (self.stages.listeners.lock().disconnect(), shared.catalog.lock().take_listeners());
        drop(listeners);
        match Stage::ALL.into_iter().zip(self.stages.metrics()).find(|(_, metrics)| metrics.panics > 0) {
            Some((stage, _)) => Err(Error::Failed(format!(
                "the {stage} stage panicked, so results may be missing; this is a bug in LiSEP"
            ))),
            None => drained.and(ended).map(drop),
        }
    }
}

impl std::ops::Deref for Engine {
    type Target = Handle;

    fn deref(&self) -> &Handle {
        &self.handle
    }
}

impl Drop for Engine {
    fn drop(&mut self) {
        let log = |outcome: Result<(), Error>| {
            outcome.unwrap_or_else(|error| log::error!("cleaning up the engine failed: {error}"))
        };
        match self.clean_up() {
            // A listener held the last reference, and cannot wait for itself.
            Err(Error::WouldDeadlock) if !*self.is_clean.get_mut() => {
                let handle = self.handle();
                drop(std::thread::Builder::new().spawn(move || log(handle.finish())));
            }
            outcome => log(outcome),
        }
    }
}
