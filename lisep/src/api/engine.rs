//! Starting and stopping.

use std::sync::Arc;

use parking_lot::Mutex;

use super::Handle;
use crate::error::Error;
#[cfg(feature = "store")]
use crate::journal::{Medium, Storage, open_medium};
use crate::model::{Config, Listener};
use crate::stages::{Ending, Pipeline};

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
        Pipeline::start(config, None).map(Self::of)
    }

    /// An engine that goes on where a [`snapshot`](Handle::snapshot) was taken, with `listeners` on each statement.
    ///
    /// Threads, queues, limits and lateness may differ from the first engine's. Its host functions and actions must be
    /// registered again.
    ///
    /// # Errors
    /// [`Error::Damaged`] for bytes that are not a whole snapshot, or are a newer release's; [`Error::Invalid`] if
    /// `clock`, `zone`, `track_causes` or `optimise_patterns` differs.
    pub fn restore(
        config: Config,
        snapshot: &[u8],
        listeners: impl IntoIterator<Item = Listener>,
    ) -> Result<Self, Error> {
        Self::loaded(config, |new| new.load(snapshot, listeners.into_iter().collect()))
    }

    pub(super) fn loaded(config: Config, load: impl FnOnce(&Pipeline) -> Result<(), Error>) -> Result<Self, Error> {
        let engine = Self::init(config)?;
        load(&engine.pipeline).inspect_err(|_| drop(engine.stop(Ending::Abandonment)))?;
        engine.pipeline.thaw().map(|()| engine)
    }

    /// An engine that journals its input and its rows, and goes on where the last one on this storage stopped, even
    /// if that was killed. Its statements are there again; add listeners, or use [`resume`](Handle::resume).
    ///
    /// ```
    /// use std::time::Duration;
    /// use lisep::{Config, Engine, Feed, Storage};
    ///
    /// # let folder = tempfile::tempdir().unwrap();
    /// let engine = Engine::open(Config::default(), Storage::directory(folder.path()))?;
    /// engine.create_statement("SELECT n FROM A FILTER n > 1", [], Some("big"))?;
    /// engine.send_event("A", &serde_json::json!({"n": 2}))?;
    /// engine.sync()?; // From here on, a crash loses nothing.
    /// drop(engine);
    ///
    /// let engine = Engine::open(Config::default(), Storage::directory(folder.path()))?;
    /// let mut pager = engine.resume("pager", Feed::Statement("big"))?;
    /// let alert = pager.recv_timeout(Duration::from_secs(5))?.unwrap();
    /// assert_eq!(alert["n"].as_i64(), Some(2));
    /// pager.acknowledge(alert.sequence())?;
    /// # Ok::<(), lisep::Error>(())
    /// ```
    ///
    /// # Errors
    /// [`Error::Damaged`]; [`Error::Storage`] if another engine has the directory; and as [`restore`](Self::restore).
    #[cfg(feature = "store")]
    pub fn open(config: Config, storage: Storage) -> Result<Self, Error> {
        let medium = open_medium(&storage)?;
        Self::open_on(config, storage, Arc::clone(&medium)).inspect_err(|_| medium.unlock())
    }

    #[cfg(feature = "store")]
    pub(super) fn open_on(config: Config, storage: Storage, medium: Arc<dyn Medium>) -> Result<Self, Error> {
        let engine = Self::of(Pipeline::recover(config, storage, medium)?);
        engine.pipeline.thaw()?;
        engine.sync().map(|()| engine)
    }

    fn of(pipeline: Arc<Pipeline>) -> Self {
        Self { handle: Handle { pipeline }, is_clean: Mutex::new(false) }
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
    /// window. Returns a [`snapshot`](Handle::snapshot), and a data directory writes a checkpoint.
    ///
    /// # Errors
    /// As [`clean_up`](Self::clean_up), and [`Error::Closed`] if it has already stopped.
    pub fn suspend(&self) -> Result<Vec<u8>, Error> {
        self.stop(Ending::Suspension)?.ok_or(Error::Closed)
    }

    fn stop(&self, ending: Ending) -> Result<Option<Vec<u8>>, Error> {
        self.pipeline.entrance.check_may_wait()?;
        let mut is_clean = self.is_clean.lock();
        if std::mem::replace(&mut *is_clean, true) { Ok(None) } else { self.pipeline.finish(ending) }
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
                drop(
                    std::thread::Builder::new()
                        .spawn(move || log(handle.pipeline.finish(Ending::EndOfInput).map(drop))),
                );
            }
            outcome => log(outcome),
        }
    }
}
