//! The chunks between the senders and From: making room in the open one, telling From of it, and handing it over.

use std::sync::atomic::Ordering;
use std::time::Instant;

use parking_lot::MutexGuard;

use super::{Admission, Entrance, Gate, Patience, State};
use crate::data::{ClauseManagerMessage, Events, Item, Payload};
use crate::error::Error;

/// A chunk of very wide events is closed early, so that memory does not depend on their width.
const MOST_VALUES: usize = 1 << 17;
/// Memory is claimed for this many events at a time, which stay in the sender's nearest cache.
const LONGEST_STRETCH: usize = 128;

impl Gate<'_> {
    #[inline(always)]
    pub(super) fn has_room(&self) -> bool {
        self.state.open.items.len() < self.state.room && self.state.open.values.len() < MOST_VALUES
    }

    /// From knows of the open chunk, and events need nothing but writing into it.
    pub(super) fn is_calm(&self) -> bool {
        let State { is_announced, flushes, frozen, needs, adapters, .. } = &*self.state;
        let is_plain = !needs.causes && !self.entrance.reorders && self.entrance.journal.is_none();
        *is_announced && *flushes == 0 && frozen.is_none() && is_plain && adapters.is_empty()
    }

    /// Lets `enter` send one event into the empty `chunk`, of which From is not told. No other chunk may be waiting.
    #[inline(always)]
    pub fn unannounced<R>(&mut self, chunk: &mut Events, enter: impl FnOnce(&mut Self) -> R) -> R {
        self.state.is_carried = true;
        let guard = Carrying(self, chunk);
        enter(guard.0)
    }

    #[inline]
    pub fn make_room(&mut self, patience: Patience) -> Result<(), Error> {
        if self.state.is_carried { self.check_open() } else { self.make_room_in_turn(patience) }
    }

    fn make_room_in_turn(&mut self, patience: Patience) -> Result<(), Error> {
        if self.has_room() {
            return Ok(());
        }
        let state = &mut *self.state;
        if state.flushes > 0 {
            state.counts.from_listeners += u64::from(self.entrance.is_called_from_inside());
        }
        let filled = state.open.items.len();
        let is_filling = state.is_announced && filled < state.chunk_size && state.open.values.len() < MOST_VALUES;
        if !is_filling || state.admission != Admission::Open {
            return self.wait_for_a_chunk(patience);
        }
        if self.is_calm() {
            let state = &mut *self.state;
            // The stretches grow with the chunk, since From takes most chunks of a slow stream with one event.
            let stretch = filled.min(LONGEST_STRETCH).min(state.chunk_size - filled);
            state.open.claim_memory(stretch);
            state.room = filled + stretch;
        }
        Ok(())
    }

    fn wait_for_a_chunk(&mut self, patience: Patience) -> Result<(), Error> {
        let entrance = self.entrance;
        // A sender of slices hardly ever lets the lock go, and From needs it to take the chunks.
        MutexGuard::bump(&mut self.state);
        loop {
            self.check_open()?;
            let state = &mut *self.state;
            state.seal_if_full(entrance);
            let full = entrance.sealed.lock().full.len();
            if state.is_announced || full < entrance.credits {
                return Ok(());
            }
            if self.entrance.is_called_from_inside() {
                let excess = full - entrance.credits;
                return if excess < entrance.listener_allowance.div_ceil(state.chunk_size) {
                    Ok(())
                } else {
                    Err(Error::Full)
                };
            }
            if let Some(from) = state.from.clone().filter(|_| self.entrance.is_driven_by_callers) {
                MutexGuard::unlocked(&mut self.state, || from.run_queued());
            } else if patience == Patience::None {
                return Err(Error::Full);
            } else {
                let since = Instant::now();
                MutexGuard::unlocked(&mut self.state, || {
                    let mut sealed = entrance.sealed.lock();
                    if sealed.full.len() >= entrance.credits {
                        entrance.room.wait(&mut sealed);
                    }
                });
                self.state.counts.blocked += since.elapsed();
            }
        }
    }
}

/// Ends the carrying even if the event's `Serialize` panics.
struct Carrying<'a, 'g>(&'a mut Gate<'g>, &'a mut Events);

impl Drop for Carrying<'_, '_> {
    #[inline(always)]
    fn drop(&mut self) {
        self.0.state.is_carried = false;
        std::mem::swap(&mut self.0.state.open, self.1);
    }
}

impl State {
    pub(super) fn push(&mut self, item: Item) {
        self.open.items.push(item);
        self.announce();
    }

    #[inline]
    pub(super) fn announce(&mut self) {
        if !self.is_announced && !self.is_carried {
            self.is_announced = true;
            self.tell_from(ClauseManagerMessage::Evaluate(Payload::Input));
        }
    }

    pub(super) fn seal(&mut self, entrance: &Entrance) {
        self.room = 0;
        if std::mem::take(&mut self.is_announced) {
            let mut sealed = entrance.sealed.lock();
            let fresh = sealed.spares.pop().unwrap_or_default();
            sealed.full.push_back(std::mem::replace(&mut self.open, fresh));
        }
    }

    pub(super) fn seal_if_full(&mut self, entrance: &Entrance) {
        if self.open.items.len() >= self.chunk_size || self.open.values.len() >= MOST_VALUES {
            self.seal(entrance);
        }
    }

    pub(super) fn tell_from(&mut self, message: ClauseManagerMessage) {
        self.posted.fetch_add(1, Ordering::Relaxed);
        if self.from.as_ref().is_none_or(|from| from.post(message).is_err()) {
            log::debug!("a message came after the engine had stopped");
        }
    }
}

impl Entrance {
    /// Swaps the oldest chunk for an emptied one, if that is no longer open.
    pub fn take_sealed(&self, chunk: &mut Events) -> bool {
        let mut sealed = self.sealed.lock();
        let Some(oldest) = sealed.full.pop_front() else { return false };
        let emptied = std::mem::replace(chunk, oldest);
        if sealed.spares.len() < self.credits {
            sealed.spares.push(emptied);
        }
        // Waking a sender is costly, so it is woken for several chunks at once.
        if sealed.full.len() <= self.credits / 2 {
            self.room.notify_all();
        }
        true
    }

    /// Swaps the oldest chunk for an emptied one.
    pub fn take(&self, chunk: &mut Events) {
        if !self.take_sealed(chunk) {
            let mut state = self.state.lock();
            if !self.take_sealed(chunk) {
                std::mem::swap(chunk, &mut state.open);
                (state.is_announced, state.room) = (false, 0);
            }
        }
    }
}
