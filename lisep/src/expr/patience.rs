//! A query's or a try's limit on time. Searches and timers, whose cost is not bounded by the input, ask here whether to go on.

use std::cell::Cell;
use std::time::Instant;

use super::Eval;

const TRIES_BETWEEN_LOOKS: u32 = 256;

thread_local! {
    /// Only the thread that runs one of those has one, so no statement's rows depend on it.
    static DEADLINE: Cell<Option<Instant>> = const { Cell::new(None) };
}

/// Searches on this thread give up at the deadline, until this is dropped.
pub struct Impatient(());

impl Impatient {
    pub fn after(deadline: Option<Instant>) -> Self {
        DEADLINE.set(deadline);
        Self(())
    }

    pub fn is_overdue(&self) -> bool {
        is_overdue()
    }
}

impl Drop for Impatient {
    fn drop(&mut self) {
        DEADLINE.set(None);
    }
}

#[inline(never)]
pub fn is_overdue() -> bool {
    DEADLINE.get().is_some_and(|deadline| Instant::now() >= deadline)
}

impl Eval {
    #[inline(always)]
    pub fn gives_up(&mut self) -> bool {
        let gives_up = self.tries == TRIES_BETWEEN_LOOKS && is_overdue();
        self.tries = if gives_up { self.tries } else { self.tries % TRIES_BETWEEN_LOOKS + 1 };
        gives_up
    }
}
