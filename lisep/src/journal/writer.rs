//! Group commit: all that gathered during one write and sync goes into the next.

use std::mem::take;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use super::ledger::{Place, Summary};
use super::medium::segment_name;
use super::{Journal, Stream, frame};
use crate::error::Error;
use crate::time::Timestamp;

const RETRY: Duration = Duration::from_millis(200);
const LONGEST_HOLD: Duration = Duration::from_millis(5);
/// Per stream. A reader that is this near the end finds its place without a search.
const FRAMES_REMEMBERED: usize = 64;

impl Journal {
    pub(super) fn write_until_closed(&self) {
        loop {
            let mut state = self.state.lock();
            while !state.has_work && !state.is_closed {
                self.work.wait(&mut state);
            }
            let latest = Instant::now() + LONGEST_HOLD;
            while state.holds > 0 && !state.is_awaited && !self.work.wait_until(&mut state, latest).timed_out() {}
            state.is_awaited = false;
            if !take(&mut state.has_work) {
                break;
            }
            state.commits_begun += 1;
            drop(state);
            let (place, summary, bytes) = self.gather();
            if !self.write_until_done(place, &bytes) {
                break;
            }
            self.publish(place, &summary, bytes.len() as u64);
        }
        self.set_stalled(true);
        self.settings.tell_of_commit();
    }

    fn gather(&self) -> (Place, Summary, Vec<u8>) {
        // Rows first, so that the inputs behind them are in this frame or an earlier one.
        let outputs = self.take_outputs();
        self.rows_taken.notify_all();
        let inputs = take(&mut self.inputs.lock().buffer);
        self.inputs_taken.notify_all();

        let mut state = self.state.lock();
        let (subscribers, should_roll) = (take(&mut state.changed_subscribers), take(&mut state.should_roll));
        let ledger = &state.ledger;
        let is_full = ledger.end.offset >= self.settings.segment_bytes() || (should_roll && ledger.end.offset > 0);
        let place = if is_full { Place::start_of(ledger.end.segment + 1) } else { ledger.end };
        let (written_at, closed) = (Timestamp::now().as_micros(), outputs.closed);
        let mut summary = Summary {
            written_at,
            inputs: (ledger.inputs, inputs.count),
            closed,
            subscribers,
            newest: inputs.newest,
            ..Summary::default()
        };
        let mut count = |stream: Stream, rows: u64| {
            let before = ledger.count(&stream);
            summary.streams.entry(stream).or_insert((before, 0)).1 += rows;
        };
        if place.offset == 0 {
            ledger.streams.keys().for_each(|stream| count(stream.clone(), 0));
        }
        inputs.events_by_type.iter().for_each(|(name, events)| count(Stream::of_type(name), *events));
        for (heading, rows) in &outputs.buffer.headings {
            count(Stream::Statement(heading.rank), *rows);
            heading.produces.iter().for_each(|made| count(Stream::of_type(made), *rows));
        }
        drop(state);
        let bytes = frame::assemble(&summary, &inputs.out.bytes, &outputs.buffer.out.bytes);
        (place, summary, bytes)
    }

    /// After a failed sync nothing is known of the bytes, so the whole frame is written again. Returns false if the
    /// engine stops first.
    fn write_until_done(&self, place: Place, bytes: &[u8]) -> bool {
        let (name, medium) = (segment_name(place.segment), &self.medium);
        while let Err(error) = medium.commit(&name, place.offset, bytes, place.offset == 0) {
            let failure = Error::Storage(format!(
                "{}; events are refused until it can be written",
                medium.failure("write", &name, &error)
            ));
            let mut state = self.state.lock();
            let is_first = state.failure.replace(failure.clone()).is_none();
            state.failures += 1;
            drop(state);
            if is_first {
                log::error!("{failure}");
                self.set_stalled(true);
            }
            self.upkeep.wake();
            let mut state = self.state.lock();
            self.committed.notify_all();
            if state.is_closed {
                return false;
            }
            self.work.wait_for(&mut state, RETRY);
        }
        true
    }

    fn publish(&self, place: Place, summary: &Summary, length: u64) {
        let mut state = self.state.lock();
        state.ledger.add(summary, Place { offset: place.offset + length, ..place });
        for (stream, (before, _)) in summary.streams.iter().filter(|(_, (_, count))| *count > 0) {
            let recent = state.recent.entry(stream.clone()).or_default();
            recent.drain(..(recent.len() + 1).saturating_sub(FRAMES_REMEMBERED));
            recent.push_back((before + 1, place));
        }
        (state.commits_done, state.bytes_written) = (state.commits_begun, state.bytes_written + length);
        if state.failure.take().is_some() {
            self.is_stalled.store(false, Ordering::Relaxed);
            log::warn!("{} can be written again", self.medium.describe(""));
        }
        drop(state);
        self.committed.notify_all();
        self.settings.tell_of_commit();
        if place.offset == 0 {
            self.upkeep.wake();
        }
    }

    pub(super) fn set_stalled(&self, is_stalled: bool) {
        // Under both locks, so that no one begins to wait after the wake-up.
        let _locks = (self.rows.lock(), self.inputs.lock());
        self.is_stalled.store(is_stalled, Ordering::Relaxed);
        self.rows_taken.notify_all();
        self.inputs_taken.notify_all();
    }
}
