//! `max_ahead`: the latest time that an event may have.

use crate::time::{NEVER, Timestamp, micros};
use crate::value::Value;

#[derive(Default)]
pub struct Horizon {
    max_ahead: Option<i64>,
    /// As of the last reading of the system's clock, which most events need not repeat.
    limit: i64,
    /// An event's rows all meet one limit, which the journal can then have.
    is_fixed: bool,
    has_refused: bool,
}

impl Horizon {
    pub fn new(max_ahead: Option<std::time::Duration>) -> Self {
        let mut own = Self { max_ahead: max_ahead.map(micros), ..Self::default() };
        own.read_the_clock();
        own
    }

    fn read_the_clock(&mut self) {
        self.limit = self.max_ahead.map_or(NEVER, |ahead| Timestamp::now().as_micros() + ahead);
    }

    #[inline(always)]
    pub fn check(&mut self, time: i64) -> Result<(), String> {
        if time <= self.limit { Ok(()) } else { self.check_anew(time) }
    }

    #[cold]
    fn check_anew(&mut self, time: i64) -> Result<(), String> {
        if !self.is_fixed {
            self.read_the_clock();
        }
        if time <= self.limit {
            return Ok(());
        }
        self.has_refused = true;
        Err(format!("its time, {}, is more than `max_ahead` ahead of the system's", Value::instant(time)))
    }

    /// Until the [`release`](Self::release), the limit is the one that is given, or else the present one.
    pub fn fix(&mut self, limit: Option<i64>) {
        match limit {
            Some(limit) => self.limit = limit,
            None => self.read_the_clock(),
        }
        (self.is_fixed, self.has_refused) = (true, false);
    }

    /// Returns the limit, if it has refused an event.
    pub fn release(&mut self) -> Option<i64> {
        let refusing = self.has_refused.then_some(self.limit);
        // The next event is checked anew.
        (self.is_fixed, self.limit) = (false, if self.max_ahead.is_some() { i64::MIN } else { NEVER });
        refusing
    }
}
