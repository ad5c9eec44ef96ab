//! The data directory: a journal of the input and the rows, and a checkpoint to recover from.
//!
//! Results are a function of the input's order, so the checkpoint and the inputs after it give the state exactly.
//! Rows go into the same journal behind the inputs that gave them, so a row on disk is never without its cause.
//!
//! ```text
//! entrance ─ inputs ─┐                                      ┌─► cursor.rs    subscriptions
//!                    ├─► buffers.rs ─► writer.rs ─► frames ─┼─► archive.rs   other processes
//! listeners ─ rows ──┘                                      └─► recovery.rs ◄── checkpoint.rs, upkeep.rs
//! ```

mod archive;
mod attachments;
mod buffers;
mod checkpoint;
mod cursor;
mod frame;
mod ledger;
mod medium;
mod past;
mod records;
mod recovery;
mod storage;
mod trial;
mod upkeep;
mod writer;

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::thread::JoinHandle;

pub use archive::{Archive, Entry};
use buffers::{Inputs, Outputs, State};
pub use checkpoint::Snapshots;
pub use cursor::{Cursor, Feed};
use frame::segments;
pub use ledger::Stream;
pub use medium::{Medium, Memory};
use parking_lot::{Condvar, Mutex};
pub use past::{Past, Stretch};
pub use recovery::{Recovery, open_medium};
pub use storage::{Storage, StorageStats, SubscriptionStats};

use upkeep::Upkeep;

use crate::error::Error;

/// Locks are taken in the order of the fields. Inputs and rows have one each, since two threads add them.
pub struct Journal {
    rows: Mutex<Outputs>,
    rows_taken: Condvar,
    inputs: Mutex<Inputs>,
    inputs_taken: Condvar,
    state: Mutex<State>,
    /// Wakes the writer.
    work: Condvar,
    /// A commit has ended, well or not.
    committed: Condvar,
    /// The last write failed, or there is no writer: waiting for the disk would be in vain.
    is_stalled: AtomicBool,
    is_recovering: AtomicBool,
    /// The ranks of the statements that recovery runs without all their input, whose rows would be wrong.
    pub starved: Mutex<BTreeSet<u64>>,
    medium: Arc<dyn Medium>,
    pub settings: Storage,
    upkeep: Upkeep,
    /// The writer's, then the upkeep's.
    threads: Mutex<Vec<JoinHandle<()>>>,
    /// The size of the torn frame that recovery cut off.
    bytes_cut_off: u64,
}

impl Journal {
    pub fn start_writer(self: &Arc<Self>) -> Result<(), Error> {
        self.set_stalled(false);
        self.spawn("lisep-journal", |journal| journal.write_until_closed()).inspect_err(|_| self.set_stalled(true))
    }

    pub fn start_upkeep(self: &Arc<Self>, engine: Arc<dyn Snapshots>) -> Result<(), Error> {
        self.spawn("lisep-upkeep", move |journal| journal.keep_up(&*engine))
    }

    fn spawn(self: &Arc<Self>, name: &str, work: impl FnOnce(&Self) + Send + 'static) -> Result<(), Error> {
        let refused = |error| Error::Failed(format!("the data directory's threads could not start: {error}"));
        let journal = Arc::clone(self);
        let thread =
            std::thread::Builder::new().name(name.to_owned()).spawn(move || work(&journal)).map_err(refused)?;
        self.threads.lock().push(thread);
        Ok(())
    }

    pub fn outlives_the_engine(&self) -> bool {
        self.settings.directory.is_some()
    }

    pub fn close(&self, engine: &dyn Snapshots, with_checkpoint: bool) -> Result<(), Error> {
        let mut threads = std::mem::take(&mut *self.threads.lock());
        self.upkeep.stop();
        threads.drain(threads.len().min(1)..).for_each(|upkeep| drop(upkeep.join()));
        let outcome = match with_checkpoint {
            true => self.checkpoint(engine, true),
            false if threads.is_empty() => Ok(()),
            false => self.sync(),
        };
        self.close_buffers();
        threads.into_iter().for_each(|writer| drop(writer.join()));
        self.medium.unlock();
        outcome
    }

    pub fn describe(&self) -> String {
        self.medium.describe("")
    }

    pub fn stats(&self) -> Result<StorageStats, Error> {
        let (bytes, duplicates) = (segments(&*self.medium)?.values().sum(), self.inputs.lock().duplicates);
        let held_back_by = self.upkeep.held_back_by.lock().clone();
        let state = self.state.lock();
        let behind = state.subscribers.iter().map(|(name, own)| SubscriptionStats {
            name: name.clone(),
            behind: state.ledger.count(&own.stream).saturating_sub(own.acknowledged),
        });
        let (failure, bytes_cut_off) = (state.failure.clone(), self.bytes_cut_off);
        Ok(StorageStats { bytes, duplicates, bytes_cut_off, failure, subscriptions: behind.collect(), held_back_by })
    }
}
