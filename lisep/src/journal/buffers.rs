//! What waits for the next commit, and what is known to be on disk.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::mem::take;
use std::sync::atomic::Ordering;

use ahash::{AHashMap, AHashSet};

use super::ledger::{Ledger, Place, Subscriber};
use super::records::RowBuffer;
use super::{Journal, Stream};
use crate::codec::Encoder;
use crate::data::Input;
use crate::error::Error;
use crate::model::Rows;
use crate::value::{Record, Text};

/// Of inputs, and of rows. Beyond it, their writers wait for the disk.
const MOST_BYTES_WAITING: usize = 4 << 20;

#[derive(Default)]
pub struct Outputs {
    pub buffer: RowBuffer,
    pub closed: BTreeSet<u64>,
}

#[derive(Default)]
pub struct InputBuffer {
    pub out: Encoder,
    pub count: u64,
    /// A table is here even with none, if it has changed in another way.
    pub events_by_type: AHashMap<String, u64>,
    /// The entrance's, after the last of them.
    pub newest: Option<i64>,
}

#[derive(Default)]
#[repr(align(128))]
pub struct Inputs {
    pub buffer: InputBuffer,
    /// Since the directory was made.
    pub total: u64,
    /// The identities of the latest events that had an `_id`, oldest first.
    pub ids: VecDeque<u128>,
    known_ids: AHashSet<u128>,
    /// How many have entered those since the journal was opened.
    pub ids_seen: u64,
    pub duplicates: u64,
}

#[derive(Default)]
pub struct State {
    /// What is on disk.
    pub ledger: Ledger,
    /// With the changes that are not yet on disk, which are also in `changed_subscribers`.
    pub subscribers: BTreeMap<String, Subscriber>,
    pub changed_subscribers: BTreeMap<String, Option<Subscriber>>,
    /// Per stream, its latest frames: the first row's number, and the place.
    pub recent: BTreeMap<Stream, VecDeque<(u64, Place)>>,
    /// How many cursors each stream has.
    pub readers: BTreeMap<Stream, usize>,
    pub has_work: bool,
    /// Callers who are about to add rows and then sync. One commit can have their inputs too, unless another is waiting.
    pub holds: usize,
    pub is_awaited: bool,
    /// A refill is reading this segment and those after it.
    pub pinned: Option<u64>,
    /// The next commit starts a segment.
    pub should_roll: bool,
    pub commits_begun: u64,
    pub commits_done: u64,
    pub failures: u64,
    pub failure: Option<Error>,
    pub is_closed: bool,
    pub bytes_written: u64,
}

impl Journal {
    #[inline]
    pub fn check(&self) -> Result<(), Error> {
        if self.is_stalled.load(Ordering::Relaxed) {
            self.state.lock().failure.clone().map_or(Ok(()), Err)
        } else {
            Ok(())
        }
    }

    /// A hash of the type and the `_id`. It is stored, so the recipe must not change.
    pub fn identity(event_type: &Text, fields: &Record) -> Option<u128> {
        let is_id = |name: &Text| name.len() == 3 && name.eq_ignore_ascii_case("_id");
        let id = Some(&fields.values()[fields.shape().names.iter().position(is_id)?]).filter(|id| !id.is_null())?;
        let mut out = Encoder::default();
        out.text(&event_type.to_lowercase()).put(&id.as_i64().map_or_else(|| id.clone(), Into::into));
        Some(twox_hash::XxHash3_128::oneshot(&out.bytes))
    }

    /// Waits for room, and tells whether the event is new.
    pub fn admits(&self, identity: Option<u128>, may_wait: bool) -> Result<bool, Error> {
        let mut inputs = self.inputs.lock();
        while inputs.buffer.out.bytes.len() > MOST_BYTES_WAITING && !self.is_stalled.load(Ordering::Relaxed) {
            if !may_wait {
                return Err(Error::Full);
            }
            self.inputs_taken.wait(&mut inputs);
        }
        self.check()?;
        let is_repeat = identity.is_some_and(|identity| inputs.known_ids.contains(&identity));
        inputs.duplicates += u64::from(is_repeat);
        Ok(!is_repeat)
    }

    /// How many rows of a stream are on disk.
    pub fn count(&self, stream: &Stream) -> u64 {
        self.state.lock().ledger.count(stream)
    }

    pub fn remember(&self, identity: u128) {
        let inputs = &mut *self.inputs.lock();
        if inputs.known_ids.insert(identity) {
            inputs.ids.push_back(identity);
            inputs.ids_seen += 1;
        }
        if inputs.ids.len() > self.settings.remember_ids {
            inputs.ids.pop_front().into_iter().for_each(|oldest| _ = inputs.known_ids.remove(&oldest));
        }
    }

    pub fn add_input(&self, input: &Input, newest: i64) {
        let mut inputs = self.inputs.lock();
        inputs.total += 1;
        let buffer = &mut inputs.buffer;
        buffer.out.put(input);
        buffer.count += 1;
        buffer.newest = Some(newest);
        let mut count = |name: &str, events: u64| match buffer.events_by_type.get_mut(name) {
            Some(count) => *count += events,
            None => _ = buffer.events_by_type.insert(name.to_owned(), events),
        };
        match input {
            Input::Event { event_type, adapter, .. } => count(event_type, adapter.is_none_or(|rank| rank == 0).into()),
            Input::Replacement { table, rows } => count(table, rows.len() as u64),
            Input::Deletion { table, .. } => count(table, 0),
            Input::RemoveDeclaration(_, name) => count(name, 0),
            Input::Script { rows, .. } => rows.iter().for_each(|(table, _)| count(table, 0)),
            _ => {}
        }
        if buffer.count == 1 {
            self.wake_writer();
        }
    }

    /// How many of these rows, from the first, recovery is giving a second time, or must not give.
    #[inline]
    pub fn had_before_recovery(&self, rows: &Rows) -> usize {
        if !self.is_recovering.load(Ordering::Relaxed) {
            return 0;
        }
        if self.starved.lock().contains(&rows.heading.rank) {
            return rows.len();
        }
        let stored = self.count(&Stream::Statement(rows.heading.rank));
        (stored + 1).saturating_sub(rows.sequence).min(rows.len() as u64) as usize
    }

    pub fn add_rows(&self, rows: &Rows) {
        let mut outputs = self.rows.lock();
        while outputs.buffer.out.bytes.len() > MOST_BYTES_WAITING && !self.is_stalled.load(Ordering::Relaxed) {
            seda::blocked(|| self.rows_taken.wait(&mut outputs));
        }
        if outputs.buffer.headings.is_empty() {
            self.wake_writer();
        }
        outputs.buffer.add(rows);
    }

    pub fn close_stream(&self, rank: u64) {
        self.rows.lock().closed.insert(rank);
        self.wake_writer();
    }

    /// No stream is closed until recovery ends, since a statement that it leaves out is back if it is cut short.
    pub(super) fn take_outputs(&self) -> Outputs {
        let mut outputs = self.rows.lock();
        let closed =
            if self.is_recovering.load(Ordering::Relaxed) { BTreeSet::new() } else { take(&mut outputs.closed) };
        Outputs { buffer: take(&mut outputs.buffer), closed }
    }

    pub fn end_recovery(&self) {
        self.is_recovering.store(false, Ordering::Relaxed);
        if !self.rows.lock().closed.is_empty() {
            self.wake_writer();
        }
    }

    pub(super) fn wake_writer(&self) {
        self.state.lock().has_work = true;
        self.work.notify_one();
    }

    /// Asks the writer to wait a moment for a sync, until the [`let_go`](Self::let_go).
    pub fn hold(&self) {
        self.state.lock().holds += 1;
    }

    pub fn let_go(&self) {
        self.state.lock().holds -= 1;
        self.work.notify_one();
    }

    pub fn inputs_so_far(&self) -> u64 {
        self.inputs.lock().total
    }

    /// Waits until all that was added before is on disk.
    pub fn sync(&self) -> Result<(), Error> {
        let mut state = self.state.lock();
        let (awaited, failures) = (state.commits_begun + u64::from(state.has_work), state.failures);
        state.is_awaited = state.has_work;
        // A write that failed before is tried again at once.
        self.work.notify_one();
        while state.commits_done < awaited {
            match &state.failure {
                Some(failure) if state.failures > failures => return Err(failure.clone()),
                _ if state.is_closed => return Err(Error::Closed),
                _ => self.committed.wait(&mut state),
            }
        }
        Ok(())
    }

    pub(super) fn close_buffers(&self) {
        self.state.lock().is_closed = true;
        self.work.notify_one();
        self.committed.notify_all();
    }
}

impl State {
    pub fn set_subscriber(&mut self, name: &str, subscriber: Option<Subscriber>) {
        match subscriber.clone() {
            Some(subscriber) => self.subscribers.insert(name.to_owned(), subscriber),
            None => self.subscribers.remove(name),
        };
        self.changed_subscribers.insert(name.to_owned(), subscriber);
        self.has_work = true;
    }
}
