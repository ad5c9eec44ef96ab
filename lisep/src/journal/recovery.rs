//! Opening a data directory: the checkpoint, and then the inputs that came after it.

use std::ops::Range;
use std::sync::Arc;

use parking_lot::Mutex;

use super::attachments::attachment_of;
use super::buffers::{Inputs, State};
use super::checkpoint::{CHECKPOINT, Checkpoint, unpack_ids};
use super::frame::{self, Found, Scanner};
use super::ledger::{Ledger, Place, Summary};
use super::medium::{Directory, LOCK, UNFINISHED, segment_name, segment_of};
use super::trial::discard_trial;
use super::upkeep::Upkeep;
use super::{Journal, Medium, Memory, Storage, records};
use crate::data::Input;
use crate::error::Error;

/// `None` if the directory is empty, or is not there.
pub fn read_checkpoint(medium: &dyn Medium) -> Result<Option<Checkpoint>, Error> {
    let files = match medium.list() {
        Err(error) if error.kind() == std::io::ErrorKind::NotFound => return Ok(None),
        files => files.map_err(|error| medium.failure("read", "", &error))?,
    };
    if files.contains_key(CHECKPOINT) {
        let bytes = medium.read(CHECKPOINT, 0, u64::MAX).map_err(|error| medium.failure("read", CHECKPOINT, &error))?;
        return Checkpoint::from_bytes(&medium.describe(CHECKPOINT), &bytes).map(Some);
    }
    let is_harmless = |name: &str| {
        [LOCK, "lost+found", &format!("{CHECKPOINT}{UNFINISHED}")].contains(&name) || name.starts_with('.')
    };
    match files.keys().find(|name| !is_harmless(name)) {
        Some(name) if segment_of(name).or(attachment_of(name)).is_some() => {
            Err(Error::Damaged(format!("{} is missing", medium.describe(CHECKPOINT))))
        }
        Some(name) => Err(Error::Invalid(format!(
            "{} is neither empty nor a data directory: it has `{name}`",
            medium.describe("")
        ))),
        None => Ok(None),
    }
}

pub fn lost(medium: &dyn Medium, segment: u64) -> Error {
    Error::Damaged(format!("{} is missing or cut short", medium.describe(&segment_name(segment))))
}

/// Checks all frames after the checkpoint before anything is changed. Returns the ledger with them, and the size of a
/// torn last one.
fn read_tail(medium: &Arc<dyn Medium>, checkpoint: &Checkpoint) -> Result<(Ledger, u64), Error> {
    let (segments, mut ledger) = (frame::segments(&**medium)?, checkpoint.ledger.clone());
    let (start, mut torn) = (ledger.end, 0);
    let last = segments.last_key_value().map_or(0, |(last, _)| *last).max(start.segment);
    let lost = |segment| lost(&**medium, segment);
    for segment in start.segment..=last {
        let mut scanner = Scanner::new(medium, start.max(Place::start_of(segment)));
        let size = match segments.get(&segment) {
            Some(size) if *size >= scanner.place.offset => *size,
            None if segments.is_empty() && start.offset == 0 => break,
            _ => return Err(lost(segment)),
        };
        ledger.end = scanner.place;
        while let Found::Frame(frame) = scanner.next(|_| true)? {
            if frame.summary.inputs.0 != ledger.inputs {
                return Err(scanner.damage());
            }
            ledger.add(&frame.summary, scanner.place);
        }
        torn = size - scanner.place.offset;
        if torn > 0 && segment < last {
            return Err(scanner.damage());
        }
    }
    if ledger.inputs < checkpoint.inputs { Err(lost(last)) } else { Ok((ledger, torn)) }
}

/// What recovery starts from.
pub struct Recovery {
    pub snapshot: Vec<u8>,
    /// How many of all inputs it has seen, and where the others are.
    inputs_seen: u64,
    frames: Range<Place>,
}

/// Takes the directory's lock.
pub fn open_medium(storage: &Storage) -> Result<Arc<dyn Medium>, Error> {
    let Some(path) = &storage.directory else {
        return Ok(Arc::new(Memory::new(storage.keep_bytes.saturating_mul(4).max(32 << 20))));
    };
    let directory = Directory::for_reading(path);
    // A folder that is not ours must not get a lock file.
    if !path.join(CHECKPOINT).exists() {
        read_checkpoint(&directory)?;
    }
    directory.lock()?;
    Ok(Arc::new(directory))
}

impl Journal {
    /// An empty medium starts with the snapshot that `empty` gives. Any other is checked, and not changed.
    pub fn open(
        settings: Storage,
        medium: Arc<dyn Medium>,
        empty: impl FnOnce() -> Result<Vec<u8>, Error>,
    ) -> Result<(Arc<Self>, Recovery), Error> {
        let create = || {
            let ledger = Ledger { end: Place::start_of(1), ..Ledger::default() };
            let first = Checkpoint { ledger, snapshot: empty()?, ..Checkpoint::default() };
            first.write(&*medium).map(|()| first)
        };
        let mut checkpoint = read_checkpoint(&*medium)?.map_or_else(create, Ok)?;
        if checkpoint.is_on_trial {
            discard_trial(&*medium, &mut checkpoint)?;
        }
        let (ledger, bytes_cut_off) = read_tail(&medium, &checkpoint)?;
        let (frames, mut inputs) = (checkpoint.ledger.end..ledger.end, Inputs::default());
        inputs.total = ledger.inputs;
        let files = medium.list().map_err(|error| medium.failure("read", "", &error))?.into_keys();
        let named = checkpoint.attached.keys.iter().map(|own| own.number);
        let next_attachment =
            files.filter_map(|name| attachment_of(&name)).chain(named).max().map_or(1, |last| last + 1);
        let (rows, rows_taken, inputs_taken, work, committed, starved, threads) = Default::default();
        let journal = Self {
            inputs: Mutex::new(inputs),
            state: Mutex::new(State { subscribers: ledger.subscribers.clone(), ledger, ..State::default() }),
            is_stalled: true.into(),
            is_recovering: true.into(),
            upkeep: Upkeep::new(frames.start, checkpoint.attached.clone(), next_attachment),
            rows,
            rows_taken,
            inputs_taken,
            work,
            committed,
            starved,
            threads,
            medium,
            settings,
            bytes_cut_off,
        };
        for (ids, _) in &checkpoint.attached.ids {
            ids.read(&*journal.medium, |piece| {
                unpack_ids(piece).for_each(|identity| journal.remember(identity));
                Ok(())
            })?;
        }
        let ids_filed = journal.inputs.lock().ids_seen;
        journal.upkeep.last.lock().ids_filed = ids_filed;
        checkpoint.ids.into_iter().for_each(|identity| journal.remember(identity));
        Ok((Arc::new(journal), Recovery { snapshot: checkpoint.snapshot, inputs_seen: checkpoint.inputs, frames }))
    }

    /// Gives `apply` the inputs that came after the checkpoint.
    pub fn replay(&self, from: &Recovery, mut apply: impl FnMut(&Input) -> Result<(), Error>) -> Result<(), Error> {
        let mut scanner = Scanner::new(&self.medium, from.frames.start);
        let has_news = |Summary { inputs, .. }: &Summary| inputs.1 > 0 && inputs.0 + inputs.1 > from.inputs_seen;
        while let Some(frame) = scanner.next_before(from.frames.end, has_news)? {
            if !frame.body.is_empty() {
                let inputs = records::inputs(&frame.body).map_err(|_| scanner.damage_at(frame.place))?;
                let seen = from.inputs_seen.saturating_sub(frame.summary.inputs.0);
                inputs.iter().skip(seen as usize).try_for_each(&mut apply)?;
            }
        }
        Ok(())
    }

    /// It also syncs what a killed process wrote and did not sync, since its rows are now read as if on disk.
    pub fn cut_off_torn_frame(&self, from: &Recovery) -> Result<(), Error> {
        let end = from.frames.end;
        let name = segment_name(end.segment);
        if end.offset > 0 || self.bytes_cut_off > 0 {
            let cut = self.medium.commit(&name, end.offset, &[], true);
            cut.map_err(|error| self.medium.failure("write", &name, &error))?;
        }
        if self.bytes_cut_off > 0 {
            let (file, bytes) = (self.medium.describe(&name), self.bytes_cut_off);
            log::warn!("{file} ended in a torn record of {bytes} bytes, which has been cut off");
        }
        Ok(())
    }
}
