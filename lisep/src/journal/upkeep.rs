//! Checkpoints and retention.

use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex};

use super::frame::{self, Found, Scanner};
use super::ledger::{Ledger, Place, Summary};
use super::medium::segment_name;
use super::{Journal, Stream};
use crate::codec::{Encoder, seal, unseal};
use crate::error::Error;
use crate::time::{Timestamp, micros};

pub const CHECKPOINT: &str = "checkpoint";
const MAGIC: &[u8; 8] = b"LiSEPchk";
/// Recovery replays about this much at most, unless the state is larger still.
const BYTES_BETWEEN_CHECKPOINTS: u64 = 64 << 20;

/// The engine, as far as a checkpoint needs it.
pub trait Snapshots: Send + Sync {
    /// `beside` runs at the snapshot's place in the order of input. Only the last is taken of an engine that is closed.
    fn snapshot(&self, is_last: bool, beside: &mut dyn FnMut()) -> Result<Vec<u8>, Error>;
}

#[derive(Default)]
pub struct Checkpoint {
    /// Recovery reads the journal from this ledger's end on.
    pub ledger: Ledger,
    /// How many inputs the snapshot has seen, which may be more than the ledger has.
    pub inputs: u64,
    pub ids: Vec<u128>,
    pub snapshot: Vec<u8>,
}

impl Checkpoint {
    pub fn to_bytes(&self) -> Vec<u8> {
        let (mut out, ids) = (Encoder::default(), self.ids.iter().flat_map(|id| id.to_le_bytes()));
        seal(MAGIC, &out.put(&self.ledger).put(&self.inputs).blob(&ids.collect::<Vec<_>>()).blob(&self.snapshot).bytes)
    }

    pub fn from_bytes(what: &str, bytes: &[u8]) -> Result<Self, Error> {
        let input = &mut unseal(MAGIC, what, bytes)?;
        let (ledger, inputs) = input.get()?;
        let ids = input.blob()?.as_chunks().0.iter().map(|id| u128::from_le_bytes(*id)).collect();
        Ok(Self { ledger, inputs, ids, snapshot: input.blob()?.to_vec() })
    }
}

pub struct Upkeep {
    signal: Mutex<Signal>,
    woken: Condvar,
    /// Locked for all of a checkpoint, so that an older one cannot take a newer one's place.
    last: Mutex<Last>,
    pub held_back_by: Mutex<Option<String>>,
}

#[derive(Default)]
struct Signal {
    is_woken: bool,
    is_stopped: bool,
}

struct Last {
    place: Place,
    at: Instant,
    size: u64,
    bytes_written: u64,
}

impl Upkeep {
    pub fn new(place: Place) -> Self {
        let last = Mutex::new(Last { place, at: Instant::now(), size: 0, bytes_written: 0 });
        Self { signal: Mutex::default(), woken: Condvar::new(), last, held_back_by: Mutex::default() }
    }

    pub fn wake(&self) {
        self.signal.lock().is_woken = true;
        self.woken.notify_one();
    }

    pub fn stop(&self) {
        self.signal.lock().is_stopped = true;
        self.woken.notify_one();
    }

    /// Returns false once it has been stopped.
    fn wait(&self, longest: Duration) -> bool {
        let mut signal = self.signal.lock();
        if !signal.is_woken && !signal.is_stopped {
            self.woken.wait_for(&mut signal, longest);
        }
        signal.is_woken = false;
        !signal.is_stopped
    }
}

impl Journal {
    pub(super) fn keep_up(&self, engine: &dyn Snapshots) {
        let mut last_complaint = None;
        while self
            .upkeep
            .wait(self.settings.checkpoint_every.min(self.settings.keep_for / 4).max(Duration::from_millis(1)))
        {
            let outcome = if self.is_checkpoint_due() { self.checkpoint(engine, false).map(drop) } else { Ok(()) };
            let failure = outcome.and(self.retain()).err().filter(|error| !matches!(error, Error::Closed));
            let complaint = failure.map(|error| error.to_string());
            complaint.iter().filter(|_| complaint != last_complaint).for_each(|complaint| log::error!("{complaint}"));
            last_complaint = complaint;
        }
    }

    fn is_checkpoint_due(&self) -> bool {
        let last = self.upkeep.last.lock();
        let state = self.state.lock();
        let most_bytes = BYTES_BETWEEN_CHECKPOINTS.min(self.settings.keep_bytes / 4).max(last.size);
        let is_due = last.at.elapsed() >= self.settings.checkpoint_every
            || state.bytes_written - last.bytes_written >= most_bytes;
        is_due && state.ledger.end > last.place && state.failure.is_none()
    }

    /// Returns its snapshot.
    pub fn checkpoint(&self, engine: &dyn Snapshots, is_last: bool) -> Result<Vec<u8>, Error> {
        let mut last = self.upkeep.last.lock();
        if is_last {
            // With all on disk first, the next start has nothing to read again.
            self.sync()?;
        }
        let (mut checkpoint, mut bytes_written) = (Checkpoint::default(), 0);
        let snapshot = engine.snapshot(is_last, &mut || {
            let (inputs, state) = (self.inputs.lock(), self.state.lock());
            (checkpoint.ledger, bytes_written) = (state.ledger.clone(), state.bytes_written);
            (checkpoint.inputs, checkpoint.ids) = (inputs.total, inputs.ids.iter().copied().collect());
        })?;
        // Recovery will not give the snapshot's rows again, so they must be on disk before it is.
        self.sync()?;
        checkpoint.snapshot = snapshot;
        let bytes = checkpoint.to_bytes();
        self.medium.replace(CHECKPOINT, &bytes).map_err(|error| self.medium.failure("write", CHECKPOINT, &error))?;
        *last = Last { place: checkpoint.ledger.end, at: Instant::now(), size: bytes.len() as u64, bytes_written };
        let state = &mut *self.state.lock();
        if state.changed_subscribers.is_empty() && state.commits_done == state.commits_begun {
            state.ledger.prune(
                checkpoint.ledger.closed.iter().filter(|rank| !state.readers.contains_key(&Stream::Statement(**rank))),
            );
            state.recent.retain(|stream, _| state.ledger.streams.contains_key(stream));
        }
        Ok(checkpoint.snapshot)
    }

    /// What came before the segment, from its first frame. `None` if that is not yet on disk.
    pub(super) fn opening_of(&self, segment: u64) -> Result<Option<Summary>, Error> {
        let mut scanner = Scanner::new(&self.medium, Place::start_of(segment));
        if scanner.place >= self.state.lock().ledger.end {
            return Ok(None);
        }
        match scanner.next(|_| false)? {
            Found::Frame(frame) => Ok(Some(frame.summary)),
            Found::End | Found::Torn => Err(scanner.damage()),
        }
    }

    /// Removes the oldest segments while they are beyond a limit, and neither recovery nor a subscription needs them.
    pub fn retain(&self) -> Result<(), Error> {
        let last = self.upkeep.last.lock();
        let (segments, now) = (frame::segments(&*self.medium)?, Timestamp::now().as_micros());
        let (mut size, keep_for) = (segments.values().sum::<u64>(), micros(self.settings.keep_for));
        let mut holder = None;
        for (&segment, length) in segments.range(..last.place.segment) {
            let Some(next) = self.opening_of(segment + 1)? else { break };
            if size <= self.settings.keep_bytes && next.written_at > now - keep_for {
                break;
            }
            let state = self.state.lock();
            let mut subscribers = state.subscribers.iter();
            holder = subscribers
                .find(|(_, own)| own.acknowledged + 1 < next.rows_of(&own.stream).start)
                .map(|(name, _)| name.clone());
            if holder.is_some() {
                break;
            }
            // Still under the lock, so that no subscription begins in this segment meanwhile.
            let name = segment_name(segment);
            self.medium.remove(&name).map_err(|error| self.medium.failure("remove", &name, &error))?;
            size -= length;
        }
        if std::mem::replace(&mut *self.upkeep.held_back_by.lock(), holder.clone()) != holder {
            holder.iter().for_each(|name| {
                log::warn!("the archive is kept beyond its limits, since subscription `{name}` still needs it")
            });
        }
        self.roll_if_old(now - keep_for / 4)
    }

    /// A quiet engine's segment would never fill, and so never go.
    fn roll_if_old(&self, begun_before: i64) -> Result<(), Error> {
        let ledger = self.state.lock().ledger.clone();
        let has_records = |opening: &Summary| ledger.inputs > opening.inputs.0;
        if self
            .opening_of(ledger.end.segment)?
            .is_some_and(|opening| opening.written_at < begun_before && has_records(&opening))
        {
            self.state.lock().should_roll = true;
            self.wake_writer();
        }
        Ok(())
    }
}
