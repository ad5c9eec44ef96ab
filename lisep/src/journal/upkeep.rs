//! When checkpoints are due, and retention.

use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex};

use super::Journal;
use super::checkpoint::{Attached, Last, Snapshots};
use super::frame::{self, Found, Scanner};
use super::ledger::{Place, Summary};
use super::medium::segment_name;
use crate::error::Error;
use crate::time::{Timestamp, micros};

/// Recovery replays about this much at most, unless more of the state changes. It also bounds a checkpoint's pause.
const BYTES_BETWEEN_CHECKPOINTS: u64 = 16 << 20;

pub struct Upkeep {
    signal: Mutex<Signal>,
    woken: Condvar,
    /// Locked for all of a checkpoint, so that an older one cannot take a newer one's place.
    pub last: Mutex<Last>,
    pub held_back_by: Mutex<Option<String>>,
}

#[derive(Default)]
struct Signal {
    is_woken: bool,
    is_stopped: bool,
}

impl Upkeep {
    pub fn new(place: Place, attached: Attached, next_attachment: u64) -> Self {
        let last = Mutex::new(Last {
            place,
            at: Instant::now(),
            size: 0,
            bytes_written: 0,
            attached,
            ids_filed: 0,
            next_attachment,
            doubtful_below: next_attachment,
            has_failed: false,
            is_on_trial: false,
        });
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
            let outcome = if self.is_checkpoint_due() { self.checkpoint(engine, false) } else { Ok(()) };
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
        let first_needed = if last.is_on_trial { self.state.lock().ledger.end } else { last.place };
        for (&segment, length) in segments.range(..first_needed.segment) {
            let Some(next) = self.opening_of(segment + 1)? else { break };
            if size <= self.settings.keep_bytes && next.written_at > now - keep_for {
                break;
            }
            let state = self.state.lock();
            let mut subscribers = state.subscribers.iter();
            holder = subscribers
                .find(|(_, own)| own.acknowledged + 1 < next.rows_of(&own.stream).start)
                .map(|(name, _)| name.clone());
            if holder.is_some() || state.pinned.is_some_and(|pinned| pinned <= segment) {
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
