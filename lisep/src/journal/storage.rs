//! The data directory's settings, and a reading of it.

use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use crate::error::Error;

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
    pub(crate) left_out: Vec<String>,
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
    /// As given to [`resume`](crate::Handle::resume).
    pub name: String,
    /// The rows that it has yet to acknowledge.
    pub behind: u64,
}
