//! Running the handler, on a pool thread or on the caller's.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::Instant;

use parking_lot::MutexGuard;

use crate::metrics::{Stopwatch, blocked};
use crate::queue::{Guard, Queue, State, ThreadKey};

impl<T> Queue<T> {
    /// The life of a pool thread.
    pub fn work_while_needed(&self) {
        let mut state = self.state.lock();
        loop {
            let is_surplus = state.open.is_none() || state.live_threads > state.threads;
            let others_will_drain = state.open.is_some() && state.live_threads > 1;
            if is_surplus && (self.is_drained(&state) || others_will_drain) {
                break;
            }
            self.ring_if_due(&mut state);
            if !self.has_vacancy(&state) {
                self.work.wait(&mut state);
            } else if let Some((item, queued)) = self.pop(&mut state).or_else(|| self.listen(&mut state)) {
                if !self.serial {
                    // Another thread takes over the listening.
                    self.work.notify_one();
                }
                self.run(&mut state, item, Some(queued));
            }
        }
        state.live_threads -= 1;
        // This thread may have swallowed a wake-up meant for one that stays.
        self.wake_all();
    }

    /// If the stage has no threads, handles what is queued on this one.
    pub fn run_on_caller(&self, state: &mut Guard<'_, T>) {
        if state.threads > 0 || state.is_running_here() {
            return;
        }
        let goal = state.taken + self.depth(state) as u64;
        while state.threads == 0 {
            if !self.has_vacancy(state) {
                state.waiting_callers += 1;
                blocked(|| self.progress.wait(state));
                state.waiting_callers -= 1;
            } else if state.taken >= goal && state.waiting_callers > 0 {
                break;
            } else {
                let Some((item, queued)) = self.pop(state) else { break };
                self.run(state, item, Some(queued));
            }
        }
    }

    pub fn has_vacancy(&self, state: &State<T>) -> bool {
        !state.is_listening && (!self.serial || state.running.is_empty())
    }

    /// Handles `first`, with as many more as a batch takes. `queued` is when it began to wait, if it did.
    pub fn run(&self, state: &mut Guard<'_, T>, first: T, queued: Option<Instant>) {
        let now = Instant::now();
        let mut batch = std::mem::take(&mut state.spare);
        batch.push(first);
        state.totals.wait += now.saturating_duration_since(queued.unwrap_or(now));
        while batch.len() < self.batch {
            let Some((item, queued)) = self.pop(state) else { break };
            state.totals.wait += now.saturating_duration_since(queued);
            batch.push(item);
        }
        let count = batch.len() as u64;
        let mut turn = if self.serial { self.turnstile.alone() } else { self.turnstile.admit(state.taken) };
        state.taken += count;
        let thread = ThreadKey::current();
        state.running.push(thread);
        self.refill(state);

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
        if self.serial && state.live_threads > 0 {
            self.work.notify_one();
        }
    }
}
