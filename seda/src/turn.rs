//! Ordering among the handler calls of a parallel stage.

use parking_lot::{Condvar, Mutex};

use crate::metrics::blocked;

#[derive(Default)]
pub(crate) struct Turnstile {
    /// The calls in progress, oldest first.
    calls: Mutex<Vec<Call>>,
    moved: Condvar,
}

struct Call {
    ticket: u64,
    sections_done: u32,
}

impl Turnstile {
    /// Tickets must be admitted in ascending order.
    pub fn admit(&self, ticket: u64) -> Turn<'_> {
        let mut calls = self.calls.lock();
        calls.push(Call { ticket, sections_done: 0 });
        Turn { turnstile: self, ticket: Some(ticket), sections_done: 0, is_oldest: calls.len() == 1 }
    }

    /// The turn of a call that never runs beside another.
    pub fn alone(&self) -> Turn<'_> {
        Turn { turnstile: self, ticket: None, sections_done: 0, is_oldest: true }
    }
}

/// One handler call's place in the queue's order. A handler that ignores it is unordered.
pub struct Turn<'a> {
    turnstile: &'a Turnstile,
    ticket: Option<u64>,
    sections_done: u32,
    is_oldest: bool,
}

impl Turn<'_> {
    /// Waits until every earlier call has ended. What the handler does next, such as passing its result on,
    /// happens in the queue's order.
    pub fn wait(&mut self) {
        self.wait_for_earlier_calls(u32::MAX);
    }

    /// Runs `section` once every earlier call has run its own section of the same number, or has ended; then lets
    /// the next call in. Use it to update shared state in order, and go on in parallel afterwards.
    pub fn in_order<R>(&mut self, section: impl FnOnce(&mut Self) -> R) -> R {
        self.wait_for_earlier_calls(self.sections_done + 1);
        let result = section(self);
        self.sections_done += 1;
        if let Some(ticket) = self.ticket {
            if let Some(call) = self.turnstile.calls.lock().iter_mut().find(|call| call.ticket == ticket) {
                call.sections_done = self.sections_done;
            }
            self.turnstile.moved.notify_all();
        }
        result
    }

    fn wait_for_earlier_calls(&mut self, sections: u32) {
        let Some(ticket) = self.ticket.filter(|_| !self.is_oldest) else { return };
        let mut calls = self.turnstile.calls.lock();
        while calls.iter().any(|call| call.ticket < ticket && call.sections_done < sections) {
            blocked(|| self.turnstile.moved.wait(&mut calls));
        }
        self.is_oldest = calls.first().is_some_and(|call| call.ticket == ticket);
    }
}

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        if let Some(ticket) = self.ticket {
            self.turnstile.calls.lock().retain(|call| call.ticket != ticket);
            self.turnstile.moved.notify_all();
        }
    }
}
