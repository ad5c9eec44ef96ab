//! The calls on an engine's journal: syncing it, and reading its rows.

use std::sync::Arc;

use super::Handle;
use crate::error::Error;
use crate::journal::{Cursor, Feed, Journal, StorageStats};

impl Handle {
    pub(super) fn journal(&self) -> Result<&Arc<Journal>, Error> {
        let journal = self.pipeline.entrance.journal.as_ref();
        journal.ok_or_else(|| Error::Invalid("this needs an engine from `Engine::open`".to_owned()))
    }

    /// Waits until the events, deletions, advances and changes made so far are on disk. Callers share commits.
    /// After a [`flush`](Self::flush), so are their rows.
    ///
    /// # Errors
    /// [`Error::Storage`] if the disk refuses. They may still be written later, so resend events with an `_id`.
    pub fn sync(&self) -> Result<(), Error> {
        self.journal()?.sync()
    }

    /// Writes a checkpoint now, and applies retention.
    pub fn checkpoint(&self) -> Result<(), Error> {
        self.pipeline.entrance.check_may_wait()?;
        self.journal()?.checkpoint(&*self.pipeline, false)?;
        self.journal()?.retain()
    }

    /// A reading of the journal.
    pub fn storage_stats(&self) -> Result<StorageStats, Error> {
        self.journal()?.stats()
    }

    /// The stored rows after number `after`, and then those yet to come. With `None` it starts at the oldest kept.
    ///
    /// # Errors
    /// [`Error::Gone`] if retention has removed some of them.
    pub fn read(&self, feed: Feed, after: Option<u64>) -> Result<Cursor, Error> {
        let (journal, stream) = (self.journal()?, feed.stream(&self.pipeline.catalog.lock())?);
        Cursor::new(journal, stream, None, after)
    }

    /// The subscription of this name, from after its last [acknowledged](Cursor::acknowledge) row. A new one starts at
    /// the oldest row kept. Retention keeps its rows until they are acknowledged.
    ///
    /// If it was reading a statement that has since gone, it gives the rest of that one's rows first.
    pub fn resume(&self, name: &str, feed: Feed) -> Result<Cursor, Error> {
        self.journal()?.resume(name, feed, false, self.pipeline.catalog.lock())
    }

    /// As [`resume`](Self::resume), but a subscription that is new to this feed leaves out its rows so far.
    #[doc(hidden)]
    pub fn resume_or_start_at_end(&self, name: &str, feed: Feed) -> Result<Cursor, Error> {
        self.sync()?;
        self.journal()?.resume(name, feed, true, self.pipeline.catalog.lock())
    }

    /// Ends a named subscription, so that retention no longer waits for it.
    pub fn forget_subscription(&self, name: &str) -> Result<(), Error> {
        self.journal()?.forget_subscription(name)
    }

    /// The number of the last row on disk, or 0.
    pub fn last_sequence(&self, feed: Feed) -> Result<u64, Error> {
        let stream = feed.stream(&self.pipeline.catalog.lock())?;
        Ok(self.journal()?.count(&stream))
    }
}
