//! The data directory's settings, and the calls that need one.

use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use super::medium::{Directory, Medium, Memory};
use super::{Store, frame, recovery};
use crate::flow::Inside;
use crate::{Config, Engine, Error, Handle};

const LARGEST_SEGMENT: u64 = 16 << 20;

/// Where an engine keeps its journal, and for how long.
#[derive(Clone)]
#[must_use]
pub struct Storage {
    pub(super) directory: Option<PathBuf>,
    pub(super) checkpoint_every: Duration,
    pub(super) keep_for: Duration,
    pub(super) keep_bytes: u64,
    pub(super) remember_ids: usize,
    pub(super) left_out: Vec<String>,
    on_commit: Option<Arc<dyn Fn() + Send + Sync>>,
}

impl Storage {
    /// In this directory, which is made if it is not there.
    pub fn directory(path: impl Into<PathBuf>) -> Self {
        Self { directory: Some(path.into()), keep_bytes: 10 << 30, ..Self::memory() }
    }

    /// In memory, for cursors and repeated ids without a disk. Nothing outlives the engine, so `clean_up` ends the
    /// input as usual. If subscriptions hold on to four times [`keep_bytes`](Self::keep_bytes), events are refused as on
    /// a full disk.
    pub fn memory() -> Self {
        Self {
            directory: None,
            checkpoint_every: Duration::from_secs(60),
            keep_for: Duration::from_secs(7 * 24 * 3600),
            keep_bytes: 64 << 20,
            remember_ids: 1_000_000,
            left_out: Vec::new(),
            on_commit: None,
        }
    }

    /// By default every minute. Much input brings a checkpoint sooner.
    pub fn checkpoint_every(self, checkpoint_every: Duration) -> Self {
        Self { checkpoint_every, ..self }
    }

    /// Events and rows that were written longer ago are removed; by default 7 days.
    pub fn keep_for(self, keep_for: Duration) -> Self {
        Self { keep_for, ..self }
    }

    /// The oldest events and rows are removed beyond this size; by default 10 GiB on disk, and 64 MiB in memory.
    pub fn keep_bytes(self, keep_bytes: u64) -> Self {
        Self { keep_bytes, ..self }
    }

    /// An event is a repeat, and is not processed, if its type and `_id` are among so many latest; by default
    /// 1,000,000.
    pub fn remember_ids(self, remember_ids: usize) -> Self {
        Self { remember_ids, ..self }
    }

    /// Opens without this statement: it is removed, with its state, before any event is replayed. This is the way out
    /// when a statement takes more time or memory than recovery has. A name that is not there draws a warning.
    pub fn without_statement(mut self, name: &str) -> Self {
        self.left_out.push(name.to_owned());
        self
    }

    /// Calls `wake` whenever cursors may have more to give, for readers that cannot block. It must return at once,
    /// and must not call the engine.
    pub fn on_commit(self, wake: impl Fn() + Send + Sync + 'static) -> Self {
        Self { on_commit: Some(Arc::new(wake)), ..self }
    }

    pub(super) fn tell_of_commit(&self) {
        self.on_commit.iter().for_each(|wake| drop(std::panic::catch_unwind(std::panic::AssertUnwindSafe(&**wake))));
    }

    pub(super) fn segment_bytes(&self) -> u64 {
        (self.keep_bytes / 16).clamp(1024, LARGEST_SEGMENT)
    }
}

impl fmt::Debug for Storage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Storage").field("directory", &self.directory).finish_non_exhaustive()
    }
}

/// A reading of the journal.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct StorageStats {
    /// Its size.
    pub bytes: u64,
    /// Events that were not processed because of their `_id`, since the engine was opened.
    pub duplicates: u64,
    /// The size of the torn last record that opening cut off, or 0.
    pub bytes_cut_off: u64,
    /// Why it cannot be written now.
    pub failure: Option<Error>,
    /// By name.
    pub subscriptions: Vec<SubscriptionStats>,
    /// The subscription for which the journal is kept beyond its limits.
    pub held_back_by: Option<String>,
}

/// How far a named subscription has got.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct SubscriptionStats {
    /// As given to [`resume`](Handle::resume).
    pub name: String,
    /// The rows that it has yet to acknowledge.
    pub behind: u64,
}

impl Engine {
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
    pub fn open(config: Config, storage: Storage) -> Result<Self, Error> {
        let medium: Arc<dyn Medium> = match &storage.directory {
            Some(path) => {
                let directory = Directory::for_reading(path);
                // A folder that is not ours must not get a lock file.
                if !path.join(super::upkeep::CHECKPOINT).exists() {
                    recovery::read_checkpoint(&directory)?;
                }
                directory.lock()?;
                Arc::new(directory)
            }
            None => Arc::new(Memory::new(storage.keep_bytes.saturating_mul(4).max(32 << 20))),
        };
        recovery::open(config, storage, Arc::clone(&medium)).inspect_err(|_| medium.unlock())
    }
}

impl Handle {
    pub(super) fn store(&self) -> Result<&Arc<Store>, Error> {
        self.shared.store.as_ref().ok_or_else(|| Error::Invalid("this needs an engine from `Engine::open`".to_owned()))
    }

    /// Waits until the events, deletions, advances and changes made so far are on disk. Callers share commits.
    /// After a [`flush`](Self::flush), so are their rows.
    ///
    /// # Errors
    /// [`Error::Storage`] if the disk refuses. They may still be written later, so resend events with an `_id`.
    pub fn sync(&self) -> Result<(), Error> {
        self.store()?.journal.sync()
    }

    /// Writes a checkpoint now, and applies retention.
    pub fn checkpoint(&self) -> Result<(), Error> {
        if Inside::of(&self.shared) {
            return Err(Error::WouldDeadlock);
        }
        let store = self.store()?;
        store.checkpoint(self, false).and_then(|_| store.retain())
    }

    /// A reading of the journal.
    pub fn storage_stats(&self) -> Result<StorageStats, Error> {
        let store = self.store()?;
        let (bytes, duplicates) =
            (frame::segments(&*store.medium)?.values().sum(), store.journal.inputs.lock().duplicates);
        let held_back_by = store.upkeep.held_back_by.lock().clone();
        let state = store.journal.state.lock();
        let behind = state.subscribers.iter().map(|(name, own)| SubscriptionStats {
            name: name.clone(),
            behind: state.ledger.count(&own.stream).saturating_sub(own.acknowledged),
        });
        let (failure, bytes_cut_off) = (state.failure.clone(), store.bytes_cut_off);
        Ok(StorageStats { bytes, duplicates, bytes_cut_off, failure, subscriptions: behind.collect(), held_back_by })
    }
}
