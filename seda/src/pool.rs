//! Running the handler, on a pool thread or on the caller's.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::Instant;

use parking_lot::MutexGuard;

use crate::metrics::{Stopwatch, blocked};
use crate::queue::{Queue, State, ThreadKey};

type Guard<'a, T> = MutexGuard<'a, State<T>>;

impl<T> Queue<T> {
    /// The life of a pool thread.
    pub fn work_until_retired(&self) {
        let mut state = self.state.lock();
        loop {
            let is_surplus = state.closed || state.live_threads > state.threads;
            let others_will_drain = !state.closed && state.live_threads > 1;
            if is_surplus && (state.items.is_empty() || others_will_drain) {
                break;
            }
            state.ring_if_due();
            if !state.items.is_empty() && self.has_vacancy(&state) {
                self.run_next(&mut state);
            } else if let Some((due, _)) = state.alarm {
                self.work.wait_until(&mut state, due);
            } else {
                self.work.wait(&mut state);
            }
        }
        state.live_threads -= 1;
        // This thread may have swallowed a wake-up meant for one that stays.
        self.work.notify_all();
    }

    /// If the stage has no threads, handles what is queued on this one.
    pub fn run_on_caller(&self, state: &mut Guard<'_, T>) {
        if state.threads > 0 || state.is_running_here() {
            return;
        }
        let goal = state.taken + state.items.len() as u64;
        while state.threads == 0 {
            if !self.has_vacancy(state) {
                state.waiting_callers += 1;
                blocked(|| self.progress.wait(state));
                state.waiting_callers -= 1;
            } else if state.items.is_empty() || (state.taken >= goal && state.waiting_callers > 0) {
                break;
            } else {
                self.run_next(state);
            }
        }
    }

    fn has_vacancy(&self, state: &State<T>) -> bool {
        !self.serial || state.running.is_empty()
    }

    fn run_next(&self, state: &mut Guard<'_, T>) {
        let now = Instant::now();
        let mut batch = std::mem::take(&mut state.spare);
        while batch.len() < self.batch {
            let Some((item, queued)) = state.items.pop_front() else { break };
            state.totals.wait += now.saturating_duration_since(queued);
            batch.push(item);
        }
        let count = batch.len() as u64;
        let mut turn = if self.serial { self.turnstile.alone() } else { self.turnstile.admit(state.taken) };
        state.taken += count;
        let thread = ThreadKey::current();
        state.running.push(thread);
        self.room.notify_all();

        let stopwatch = Stopwatch::start(now);
        let panicked = MutexGuard::unlocked(state, || {
            let outcome = catch_unwind(AssertUnwindSafe(|| {
                (self.handler)(&mut batch, &mut turn);
                batch.clear();
            }));
            drop(turn);
            batch.clear();
            outcome.inspect_err(|_| log::error!("the handler of stage `{}` panicked", self.name)).is_err()
        });

        stopwatch.stop(&mut state.totals);
        state.totals.handled += count;
        state.totals.panics += u64::from(panicked);
        state.running.retain(|running| *running != thread);
        state.spare = batch;
        self.progress.notify_all();
        if self.serial && state.live_threads > 0 && !state.items.is_empty() {
            self.work.notify_one();
        }
    }
}
