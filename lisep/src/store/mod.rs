//! The data directory: a journal of the input and the rows, and a checkpoint to recover from.
//!
//! Results are a function of the input's order, so the checkpoint and the inputs after it give the state exactly.
//! Rows go into the same journal behind the inputs that gave them, so a row on disk is never without its cause.
//!
//! ```text
//! entrance ─ inputs ─┐                                      ┌─► cursor.rs    subscriptions
//!                    ├─► journal.rs ─► writer.rs ─► frames ─┼─► archive.rs   other processes
//! listeners ─ rows ──┘                                      └─► recovery.rs ◄── upkeep.rs   checkpoints, retention
//! ```

mod api;
mod archive;
mod cursor;
#[cfg(test)]
mod faults;
mod frame;
mod journal;
mod ledger;
mod medium;
mod records;
mod recovery;
mod upkeep;
mod writer;

use std::sync::Arc;
use std::thread::JoinHandle;

pub use api::{Storage, StorageStats, SubscriptionStats};
pub use archive::{Archive, Entry};
pub use cursor::{Cursor, Feed};
pub(crate) use journal::Journal;
use medium::Medium;
use parking_lot::Mutex;

use crate::{Error, Handle};

pub struct Store {
    pub journal: Journal,
    medium: Arc<dyn Medium>,
    settings: Storage,
    upkeep: upkeep::Upkeep,
    /// The writer's, then the upkeep's.
    threads: Mutex<Vec<JoinHandle<()>>>,
    /// The size of the torn frame that recovery cut off.
    bytes_cut_off: u64,
}

impl Store {
    fn start(self: &Arc<Self>, engine: Handle) -> Result<(), Error> {
        let refused = |error| Error::Failed(format!("the data directory's threads could not start: {error}"));
        let (for_writer, for_upkeep) = (Arc::clone(self), Arc::clone(self));
        let named = |name: &str| std::thread::Builder::new().name(name.to_owned());
        let mut threads = self.threads.lock();
        threads.push(named("lisep-journal").spawn(move || for_writer.write_until_closed()).map_err(refused)?);
        threads.push(named("lisep-upkeep").spawn(move || for_upkeep.keep_up(&engine)).map_err(refused)?);
        Ok(())
    }

    pub fn outlives_the_engine(&self) -> bool {
        self.settings.directory.is_some()
    }

    /// Returns the last checkpoint's snapshot, if one was asked for.
    pub fn close(&self, engine: &Handle, with_checkpoint: bool) -> Result<Option<Vec<u8>>, Error> {
        let mut threads = std::mem::take(&mut *self.threads.lock());
        self.upkeep.stop();
        threads.drain(threads.len().min(1)..).for_each(|upkeep| drop(upkeep.join()));
        let outcome = match with_checkpoint {
            true => self.checkpoint(engine, true).map(Some),
            false if threads.is_empty() => Ok(None),
            false => self.journal.sync().map(|()| None),
        };
        self.journal.close();
        threads.into_iter().for_each(|writer| drop(writer.join()));
        self.medium.unlock();
        outcome
    }
}
