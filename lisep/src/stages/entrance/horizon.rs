//! Times that are ahead of the system's: `max_ahead` rejects them, and one that is far ahead draws a warning.

use crate::model::Config;
use crate::time::{DAY, NEVER, Timestamp, micros};
use crate::value::Value;

#[derive(Default)]
pub struct Horizon {
    max_ahead: Option<i64>,
    /// How far ahead an event draws no warning. It grows with each, so that a stream from the future gets few.
    tolerance: i64,
    /// Under `max_skew` a lone event does not move the clock. This is then the number of the last that was far ahead.
    last_far: Option<u64>,
    /// Times up to this need no look at the system's clock.
    surely_near: i64,
    /// An event's rows all meet one limit, which the journal can then have.
    fixed: Option<i64>,
    has_refused: bool,
}

impl Horizon {
    pub fn new(config: &Config) -> Self {
        let (max_ahead, last_far) = (config.max_ahead.map(micros), config.max_skew.map(|_| u64::MAX));
        Self { max_ahead, tolerance: DAY, last_far, surely_near: i64::MIN, ..Self::default() }
    }

    fn limit_at(&self, now: i64) -> i64 {
        self.max_ahead.map_or(NEVER, |ahead| now + ahead)
    }

    /// Tells whether it is far ahead.
    #[inline(always)]
    pub fn check(&mut self, time: i64) -> Result<bool, String> {
        if time <= self.surely_near { Ok(false) } else { self.check_anew(time) }
    }

    #[cold]
    fn check_anew(&mut self, time: i64) -> Result<bool, String> {
        let now = Timestamp::now().as_micros();
        let (limit, near) = (self.fixed.unwrap_or(self.limit_at(now)), now.saturating_add(self.tolerance));
        self.surely_near = near.min(limit).min(self.limit_at(now));
        if time <= limit {
            return Ok(time > near);
        }
        self.has_refused = true;
        Err(format!("its time, {}, is more than `max_ahead` ahead of the system's", Value::instant(time)))
    }

    /// Of the event with this number, which is far ahead.
    pub fn warn(&mut self, time: i64, number: u64) -> Option<String> {
        if self.last_far.as_mut().is_some_and(|last| std::mem::replace(last, number) != number - 1) {
            return None;
        }
        self.tolerance = (time - Timestamp::now().as_micros()).saturating_mul(10);
        Some(format!(
            "it moves the clock to {}, over a day past the system's time, so events of today are late from now on; \
             `max_ahead` (--max-ahead) rejects such events",
            Value::instant(time)
        ))
    }

    #[cfg(feature = "store")]
    pub fn be_wary_again(&mut self) {
        (self.tolerance, self.surely_near) = (DAY, i64::MIN);
    }

    /// Until the [`release`](Self::release), the limit is the one that is given, or else the present one.
    pub fn fix(&mut self, limit: Option<i64>) {
        let present = || self.max_ahead.map_or(NEVER, |_| self.limit_at(Timestamp::now().as_micros()));
        let limit = limit.unwrap_or_else(present);
        (self.fixed, self.has_refused, self.surely_near) = (Some(limit), false, self.surely_near.min(limit));
    }

    /// Returns the limit, if it has refused an event.
    pub fn release(&mut self) -> Option<i64> {
        self.fixed.take().filter(|_| self.has_refused)
    }
}
