use std::sync::Arc;

use parking_lot::Mutex;

use super::Shared;
use crate::flow::{Inside, ItemKind, Stages};
use crate::ingest::Admission;
use crate::time::NO_TIME;
use crate::{Config, Error, Handle, Stage};

/// A running engine. It dereferences to a [`Handle`], which has all its other methods. Dropping it cleans it up.
#[derive(Debug)]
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
        Self::start(Shared::new(config)?)
    }

    pub(crate) fn start(shared: Shared) -> Result<Self, Error> {
        let shared = Arc::new(shared);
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
    /// With a data directory the input never ends, so this suspends the engine instead.
    ///
    /// # Errors
    /// [`Error::WouldDeadlock`] in a listener, and [`Error::Failed`] if a stage itself has ever panicked.
    pub fn clean_up(&self) -> Result<(), Error> {
        self.stop(Ending::EndOfInput).map(drop)
    }

    /// Stops without ending the input: processes every accepted event and delivers its rows, but releases no partial
    /// window. Returns a [`snapshot`](Handle::snapshot), which a data directory also keeps as its checkpoint.
    ///
    /// # Errors
    /// As [`clean_up`](Self::clean_up), and [`Error::Closed`] if it has already stopped.
    pub fn suspend(&self) -> Result<Vec<u8>, Error> {
        self.stop(Ending::Suspension)?.ok_or(Error::Closed)
    }

    /// Stops an engine whose state is not to be trusted, with no further row and no checkpoint.
    pub(crate) fn abandon(&self) {
        drop(self.stop(Ending::Abandonment));
    }

    fn stop(&self, ending: Ending) -> Result<Option<Vec<u8>>, Error> {
        if Inside::of(&self.shared) {
            return Err(Error::WouldDeadlock);
        }
        let mut is_clean = self.is_clean.lock();
        if std::mem::replace(&mut *is_clean, true) { Ok(None) } else { self.handle.finish(ending) }
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Ending {
    EndOfInput,
    Suspension,
    Abandonment,
}

impl Handle {
    fn end_input(&self) -> Result<(), Error> {
        self.shared.entrance.lock(&self.shared).advance(ItemKind::End, NO_TIME);
        self.wait_for_delivery().map(drop)
    }

    fn end(&self, ending: Ending) -> Result<Option<Vec<u8>>, Error> {
        #[cfg(feature = "store")]
        if let Some(store) = self.shared.store.as_ref().filter(|_| ending != Ending::Abandonment) {
            let has_ended = ending == Ending::EndOfInput && !store.outlives_the_engine();
            let ended = if has_ended { self.end_input() } else { Ok(()) };
            return store.close(self, !has_ended).and_then(|snapshot| ended.map(|()| snapshot));
        }
        match ending {
            Ending::EndOfInput => self.end_input().map(|()| None),
            Ending::Suspension => self.snapshot_with(|_| Ok(())).map(|(bytes, ())| Some(bytes)),
            Ending::Abandonment => Ok(None),
        }
    }

    fn finish(&self, ending: Ending) -> Result<Option<Vec<u8>>, Error> {
        let shared = &*self.shared;
        shared.entrance.lock(shared).restrict(Admission::ListenersOnly);
        let drained = self.flush();
        shared.entrance.lock(shared).restrict(Admission::Closed);
        let ended = self.end(ending);

        self.stages.shut_down();
        shared.entrance.disconnect();
        // Listeners may hold handles, and handles hold the listeners.
        let listeners = (self.stages.listeners.lock().disconnect(), shared.catalog.lock().take_listeners());
        drop(listeners);
        match Stage::ALL.into_iter().zip(self.stages.metrics()).find(|(_, metrics)| metrics.panics > 0) {
            Some((stage, _)) => Err(Error::Failed(format!(
                "the {stage} stage panicked, so results may be missing; this is a bug in LiSEP"
            ))),
            None => drained.and(ended),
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
                drop(std::thread::Builder::new().spawn(move || log(handle.finish(Ending::EndOfInput).map(drop))));
            }
            outcome => log(outcome),
        }
    }
}
