use std::sync::Arc;
use std::time::{Duration, Instant};

use crate::queue::Queue;
use crate::{Metrics, SendError};

/// The way into a stage. Cheap to clone, and usable from any thread.
pub struct Sender<T>(pub(crate) Arc<Queue<T>>);

impl<T> Clone for Sender<T> {
    fn clone(&self) -> Self {
        Self(Arc::clone(&self.0))
    }
}

impl<T> Sender<T> {
    /// Queues `item`, waiting for room. A stage with no threads runs on this one.
    ///
    /// A handler that sends to its own stage never waits, since it would wait for itself: it gets
    /// [`SendError::Full`].
    pub fn send(&self, item: T) -> Result<(), SendError<T>> {
        self.send_until(item, None)
    }

    /// As [`send`](Self::send), but hands the item back if there is no room now.
    pub fn try_send(&self, item: T) -> Result<(), SendError<T>> {
        self.send_timeout(item, Duration::ZERO)
    }

    /// As [`send`](Self::send), but hands the item back if there is no room within `timeout`.
    pub fn send_timeout(&self, item: T, timeout: Duration) -> Result<(), SendError<T>> {
        self.send_until(item, Instant::now().checked_add(timeout))
    }

    /// Queues `item` even past the capacity, and neither waits nor runs the handler, so it is safe under a lock.
    /// It suits control messages, and items that the caller bounds by other means. If the stage has no threads,
    /// the item waits for the next send or [`run_queued`](Self::run_queued).
    pub fn post(&self, item: T) -> Result<(), SendError<T>> {
        let mut state = self.0.state.lock();
        if state.open.is_none() {
            return Err(SendError::Closed(item));
        }
        self.0.push(&mut state, (item, Instant::now()));
        Ok(())
    }

    /// If the stage has no threads, handles what is queued, and an alarm that is due, on this one.
    pub fn run_queued(&self) {
        let mut state = self.0.state.lock();
        if state.threads == 0 {
            self.0.ring_if_due(&mut state);
            self.0.run_on_caller(&mut state);
        }
    }

    /// Posts `item` at `due`, in place of any alarm set before. Shutting down drops an alarm that has not rung.
    pub fn set_alarm(&self, due: Instant, item: T) {
        let mut state = self.0.state.lock();
        if state.open.is_some() {
            state.alarm = Some((due, item));
            self.0.wake_all();
        }
    }

    /// A reading of the stage's load, as [`Stage::metrics`](crate::Stage::metrics) gives.
    pub fn metrics(&self) -> Metrics {
        let state = self.0.state.lock();
        Metrics { threads: state.threads, depth: self.0.depth(&state), capacity: self.0.capacity, ..state.totals }
    }

    fn send_until(&self, mut item: T, deadline: Option<Instant>) -> Result<(), SendError<T>> {
        let (queue, state) = (&self.0, &mut self.0.state.lock());
        loop {
            let depth = queue.depth(state);
            if state.open.is_none() {
                return Err(SendError::Closed(item));
            } else if depth == 0 && state.threads == 0 && queue.has_vacancy(state) && !state.is_running_here() {
                break queue.run(state, item, None);
            } else if depth < queue.capacity {
                break queue.push(state, (item, Instant::now()));
            } else if state.threads == 0 && state.running.is_empty() {
                queue.run_on_caller(state);
            } else if state.is_running_here() || deadline.is_some_and(|deadline| deadline <= Instant::now()) {
                return Err(SendError::Full(item));
            } else {
                let Some(refused) = queue.push_when_there_is_room(state, item, deadline) else { break };
                item = refused;
            }
        }
        queue.run_on_caller(state);
        Ok(())
    }
}

impl<T> std::fmt::Debug for Sender<T> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Sender").finish_non_exhaustive()
    }
}
