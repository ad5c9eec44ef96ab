//! The short way in, for the usual event: one like its type's last, into a chunk that From already knows of.
//!
//! An event that has come the long way opens the lane, and whatever could make it wrong closes it. The lane decides
//! nothing: an event that it has doubts about goes the long way, which would learn the same from it.

use serde::Serialize;

use super::{Admission, Gate, MOST_VALUES, State, present};
use crate::Clock;
use crate::flow::Item;
use crate::ingest::TypeId;
use crate::time::NO_TIME;

/// The lane opens for this many events at most, whose memory stays in the sender's nearest cache.
const LONGEST_STRETCH: usize = 128;

impl Gate<'_> {
    fn may_use_lane(&self) -> bool {
        #[cfg(feature = "store")]
        if self.shared.store.is_some() {
            return false;
        }
        let state = &*self.state;
        let is_calm = state.is_announced && state.admission == Admission::Open && state.flushes == 0;
        is_calm && state.frozen.is_none() && !state.needs.causes && !self.entrance.reorders
    }

    /// The stretches grow with the chunk, since From takes most chunks of a slow stream when they have one event.
    pub(super) fn open_lane(&mut self) {
        let filled = self.state.open.items.len();
        if filled >= self.state.lane_room && self.may_use_lane() {
            let stretch = (filled - 1).min(LONGEST_STRETCH).min(self.state.chunk_size.saturating_sub(filled));
            self.state.open.claim_memory(stretch);
            self.state.lane_room = filled + stretch;
        }
    }

    /// Returns whether the event is in.
    #[inline(always)]
    pub(super) fn send_by_lane<T: Serialize + ?Sized>(&mut self, event_type: TypeId, event: &T, tag: u64) -> bool {
        debug_assert!(self.state.lane_room == 0 || self.may_use_lane());
        let State { open, intakes, needs, newest, counts, lane_room, .. } = &mut *self.state;
        let start = open.values.len();
        if open.items.len() >= *lane_room || start >= MOST_VALUES {
            return false;
        }
        let Some(intake) = intakes.get(event_type) else { return false };
        if let Some(item) = intake.write_usual(event, open) {
            let time = match self.entrance.clock {
                Clock::Event => item.time,
                _ if needs.time => present(None).max(*newest),
                _ => *newest,
            };
            let is_in_time = time >= *newest && time != NO_TIME;
            if is_in_time || !(needs.time && intake.layout.is_read_as_stream()) {
                open.items.push(Item { event_type, time, tag, ..item });
                *newest = time.max(*newest);
                counts.accepted += 1;
                return true;
            }
        }
        open.values.truncate(start);
        false
    }
}
