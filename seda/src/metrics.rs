//! Where a stage's time goes.
//!
//! A handler's wall time is split three ways: its own work, waiting, and the work of threadless stages that it
//! calls. Only the first is service time, so a stage that is merely held up downstream does not look busy.

use std::cell::Cell;
use std::time::{Duration, Instant};

/// A stage's present size and its totals since it was built. Subtract two readings to get rates.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Metrics {
    /// The size of the pool.
    pub threads: usize,
    /// Items in the queue.
    pub depth: usize,
    /// Items that the queue may hold.
    pub capacity: usize,
    /// Items handled, including those lost to a panic.
    pub handled: u64,
    /// Handler calls that panicked.
    pub panics: u64,
    /// Time that items spent in the queue, summed over items.
    pub wait: Duration,
    /// Time that the handler spent on its own work.
    pub service: Duration,
    /// Time that the handler spent waiting for a full queue, for its turn, or in [`blocked`].
    pub blocked: Duration,
}

/// Time that the running handler spent on something other than its own work.
#[derive(Clone, Copy, Default)]
struct Away {
    blocked: Duration,
    in_other_stages: Duration,
}

thread_local! {
    static AWAY: Cell<Away> = const { Cell::new(Away { blocked: Duration::ZERO, in_other_stages: Duration::ZERO }) };
}

/// Runs `wait`, and counts its time as blocked rather than as service for the stage that calls it.
pub fn blocked<R>(wait: impl FnOnce() -> R) -> R {
    let (before, start) = (AWAY.get(), Instant::now());
    let result = wait();
    AWAY.set(Away { blocked: before.blocked + start.elapsed(), ..before });
    result
}

/// Times one handler call, which may be nested in another stage's.
pub(crate) struct Stopwatch {
    start: Instant,
    outer: Away,
}

impl Stopwatch {
    pub fn start(start: Instant) -> Self {
        Self { start, outer: AWAY.take() }
    }

    pub fn stop(self, totals: &mut Metrics) {
        let elapsed = self.start.elapsed();
        let away = AWAY.replace(Away { in_other_stages: self.outer.in_other_stages + elapsed, ..self.outer });
        totals.service += elapsed.saturating_sub(away.blocked + away.in_other_stages);
        totals.blocked += away.blocked;
    }
}
