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
mod replay;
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
    fn start_writer(self: &Arc<Self>) -> Result<(), Error> {
        self.set_stalled(false);
        self.spawn("lisep-journal", |store| store.write_until_closed()).inspect_err(|_| self.set_stalled(true))
    }

    fn start_upkeep(self: &Arc<Self>, engine: Handle) -> Result<(), Error> {
        self.spawn("lisep-upkeep", move |store| store.keep_up(&engine))
    }

    fn spawn(self: &Arc<Self>, name: &str, work: impl FnOnce(&Self) + Send + 'static) -> Result<(), Error> {
        let refused = |error| Error::Failed(format!("the data directory's threads could not start: {error}"));
        let store = Arc::clone(self);
        let thread = std::thread::Builder::new().name(name.to_owned()).spawn(move || work(&store)).map_err(refused)?;
        self.threads.lock().push(thread);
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
