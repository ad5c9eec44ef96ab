//! A checkpoint: where in the journal recovery starts, and the state there.
//!
//! Only its head is written whole each time. The keys' state and the remembered ids are in attachments, to which each
//! checkpoint adds what is new.

use std::collections::BTreeSet;
use std::sync::mpsc;
use std::time::Instant;

use super::attachments::{Attachment, attachment_of};
use super::ledger::{Ledger, Place};

use super::{Journal, Medium, Stream};
use crate::codec::{Encoder, seal, stored, unseal};
use crate::data::{KeySink, PieceReader, Saving};
use crate::error::Error;

pub const CHECKPOINT: &str = "checkpoint";
const MAGIC: &[u8; 8] = b"LiSEPchk";
/// From waits for the disk only if more of the keys' pieces than this have changed.
const PIECES_WAITING: usize = 16;
/// Fewer ids than this stay in the checkpoint itself.
const FEWEST_IDS_IN_A_FILE: usize = 4096;

/// The engine, as far as a checkpoint needs it.
pub trait Snapshots: Send + Sync {
    /// Returns a snapshot, and how many of the saves before it it builds on. `beside` runs at its place in the order of
    /// input. Only the last is taken of an engine that is closed.
    fn save(
        &self,
        saving: Saving,
        sink: Option<KeySink>,
        is_last: bool,
        beside: &mut dyn FnMut(),
    ) -> Result<(Vec<u8>, usize), Error>;
}

#[derive(Default)]
pub struct Checkpoint {
    /// Recovery reads the journal from this ledger's end on.
    pub ledger: Ledger,
    /// How many inputs the snapshot has seen, which may be more than the ledger has.
    pub inputs: u64,
    /// Those that are newer than the attached ones.
    pub ids: Vec<u128>,
    pub snapshot: Vec<u8>,
    pub attached: Attached,
    /// All that the journal has after it is to be discarded.
    pub is_on_trial: bool,
}

#[derive(Clone, Default)]
pub struct Attached {
    /// Newest first.
    pub keys: Vec<Attachment>,
    /// Oldest first, each with how many it has.
    pub ids: Vec<(Attachment, usize)>,
}

stored!(Attached { keys, ids });

/// What is known of the last one.
pub struct Last {
    pub place: Place,
    pub at: Instant,
    pub size: u64,
    pub bytes_written: u64,
    pub attached: Attached,
    /// How many of the ids that have been seen are in attachments, or are remembered no more.
    pub ids_filed: u64,
    pub next_attachment: u64,
    /// A checkpoint that may or may not have been written names attachments below this.
    pub doubtful_below: u64,
    pub has_failed: bool,
    pub is_on_trial: bool,
}

fn pack(ids: &[u128]) -> Vec<u8> {
    ids.iter().flat_map(|id| id.to_le_bytes()).collect()
}

pub fn unpack_ids(bytes: &[u8]) -> impl Iterator<Item = u128> {
    bytes.as_chunks().0.iter().map(|id| u128::from_le_bytes(*id))
}

impl Checkpoint {
    pub fn write(&self, medium: &dyn Medium) -> Result<(), Error> {
        let mut out = Encoder::default();
        out.put(&self.ledger)
            .put(&self.inputs)
            .blob(&pack(&self.ids))
            .blob(&self.snapshot)
            .put(&self.attached)
            .put(&self.is_on_trial);
        medium
            .replace(CHECKPOINT, &seal(MAGIC, &[&out.bytes]))
            .map_err(|error| medium.failure("write", CHECKPOINT, &error))
    }

    pub fn from_bytes(what: &str, bytes: &[u8]) -> Result<Self, Error> {
        let input = &mut unseal(MAGIC, what, bytes)?;
        let ((ledger, inputs), ids) = (input.get()?, unpack_ids(input.blob()?).collect());
        Ok(Self {
            ledger,
            inputs,
            ids,
            snapshot: input.blob()?.to_vec(),
            attached: input.get_since(2)?,
            is_on_trial: input.get_since(2)?,
        })
    }
}

impl Journal {
    /// Gives `read` the keys' records of the checkpoint that the journal was opened with.
    pub fn read_keys(&self, read: PieceReader) -> Result<(), Error> {
        let attached = self.upkeep.last.lock().attached.clone();
        attached.keys.iter().try_for_each(|own| own.read(&*self.medium, |piece| Ok(read(piece)?)))
    }

    pub fn checkpoint(&self, engine: &dyn Snapshots, is_last: bool) -> Result<(), Error> {
        let last = &mut *self.upkeep.last.lock();
        if last.is_on_trial { Ok(()) } else { self.write_checkpoint(engine, is_last, false, last) }
    }

    pub(super) fn write_checkpoint(
        &self,
        engine: &dyn Snapshots,
        is_last: bool,
        is_on_trial: bool,
        last: &mut Last,
    ) -> Result<(), Error> {
        if is_last {
            // With all on disk first, the next start has nothing to read again.
            self.sync()?;
        }
        let saving = match std::mem::replace(&mut last.has_failed, true) {
            _ if !self.outlives_the_engine() => Saving::HeadOnly,
            // The engine takes the keys of that one to be saved.
            true => Saving::NewChain,
            false => Saving::Changes,
        };
        let earlier = last.attached.clone();
        let prepared = self.prepare(engine, saving, is_last, last);
        let (mut checkpoint, bytes_written, ids_filed) =
            prepared.inspect_err(|_| self.remove_unnamed(&earlier, last.doubtful_below))?;
        if is_on_trial {
            // All that its snapshot has seen is on disk by now, and must stay.
            checkpoint.ledger = self.state.lock().ledger.clone();
            (checkpoint.inputs, checkpoint.is_on_trial) = (checkpoint.ledger.inputs, true);
        }
        // If this fails, the directory may have either checkpoint.
        last.doubtful_below = last.next_attachment;
        checkpoint.write(&*self.medium)?;
        self.remove_unnamed(&checkpoint.attached, 0);

        let size = checkpoint.snapshot.len() as u64 + checkpoint.attached.keys.first().map_or(0, |own| own.size);
        (last.place, last.at, last.size, last.bytes_written) =
            (checkpoint.ledger.end, Instant::now(), size, bytes_written);
        (last.attached, last.ids_filed, last.has_failed) = (checkpoint.attached, ids_filed, false);
        let state = &mut *self.state.lock();
        if state.changed_subscribers.is_empty() && state.commits_done == state.commits_begun {
            let is_unread = |rank: &&u64| !state.readers.contains_key(&Stream::Statement(**rank));
            state.ledger.prune(checkpoint.ledger.closed.iter().filter(is_unread));
            state.recent.retain(|stream, _| state.ledger.streams.contains_key(stream));
        }
        Ok(())
    }

    /// Puts all that the checkpoint needs on disk. With it come the bytes of the journal and the ids that are then done with.
    fn prepare(
        &self,
        engine: &dyn Snapshots,
        saving: Saving,
        is_last: bool,
        last: &mut Last,
    ) -> Result<(Checkpoint, u64, u64), Error> {
        let (mut own, mut bytes_written, mut ids_seen) = (Checkpoint::default(), 0, 0);
        let (keys_number, ids_number) = (last.next_attachment, last.next_attachment + 1);
        last.next_attachment += 2;
        let mut note_place = || {
            let (inputs, state) = (self.inputs.lock(), self.state.lock());
            (own.ledger, own.inputs, bytes_written) = (state.ledger.clone(), inputs.total, state.bytes_written);
            let unfiled = if saving == Saving::HeadOnly { 0 } else { (inputs.ids_seen - last.ids_filed) as usize };
            (own.ids, ids_seen) =
                (inputs.ids.range(inputs.ids.len().saturating_sub(unfiled)..).copied().collect(), inputs.ids_seen);
        };
        let (sender, pieces) = mpsc::sync_channel(PIECES_WAITING);
        let ((snapshot, builds_on), keys) = std::thread::scope(|scope| {
            let writer = std::thread::Builder::new()
                .spawn_scoped(scope, || Attachment::write(&*self.medium, keys_number, pieces));
            let writer =
                writer.map_err(|error| Error::Failed(format!("a checkpoint's thread could not start: {error}")))?;
            let sink = Box::new(move |piece: &[u8]| drop(seda::blocked(|| sender.send(piece.to_vec()))));
            let saved = engine.save(saving, Some(sink), is_last, &mut note_place);
            let written = writer.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
            saved.and_then(|saved| Ok((saved, written?)))
        })?;
        own.snapshot = snapshot;
        own.attached.keys = [keys].iter().chain(last.attached.keys.iter().take(builds_on)).copied().collect();
        own.attached.ids.clone_from(&last.attached.ids);
        let ids_filed = if own.ids.len() < FEWEST_IDS_IN_A_FILE { last.ids_filed } else { ids_seen };
        if ids_filed > last.ids_filed {
            self.attach_ids(ids_number, &mut own)?;
        }
        // Recovery will not give the snapshot's rows again, so they must be on disk before it is.
        self.sync()?;
        Ok((own, bytes_written, ids_filed))
    }

    fn attach_ids(&self, number: u64, checkpoint: &mut Checkpoint) -> Result<(), Error> {
        let ((sender, pieces), ids, files) =
            (mpsc::channel(), std::mem::take(&mut checkpoint.ids), &mut checkpoint.attached.ids);
        drop(sender.send(pack(&ids)));
        drop(sender);
        files.push((Attachment::write(&*self.medium, number, pieces)?, ids.len()));
        while files.len() > 1 && files[1..].iter().map(|(_, count)| count).sum::<usize>() >= self.settings.remember_ids
        {
            files.remove(0);
        }
        Ok(())
    }

    /// Of the attachments from number `first` on. What is left is tried again after the next checkpoint.
    fn remove_unnamed(&self, attached: &Attached, first: u64) {
        let named: BTreeSet<u64> =
            attached.keys.iter().chain(attached.ids.iter().map(|(own, _)| own)).map(|own| own.number).collect();
        let files = self.medium.list().unwrap_or_default().into_keys();
        for name in
            files.filter(|name| attachment_of(name).is_some_and(|number| number >= first && !named.contains(&number)))
        {
            self.medium
                .remove(&name)
                .unwrap_or_else(|error| log::warn!("{}", self.medium.failure("remove", &name, &error)));
        }
    }
}
