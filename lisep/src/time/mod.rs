//! Instants, the ways they are written, and the calendar. Inside the engine an instant is microseconds in an `i64`.

mod calendar;
mod reader;
mod spelling;
mod timestamp;

pub(crate) use calendar::Calendar;
pub use reader::{DateOrder, TimeReader, TimeUnit};
pub(crate) use spelling::{parse_date_literal, parse_time_of_day};
pub use timestamp::Timestamp;

/// The time of an event that has none, and the clock before the first event.
pub(crate) const NO_TIME: i64 = i64::MIN;

/// A deadline that does not come.
pub(crate) const NEVER: i64 = i64::MAX;

/// A setting as microseconds, capped so that adding it to an instant cannot overflow.
pub(crate) fn micros(duration: std::time::Duration) -> i64 {
    duration.as_micros().min(1 << 60) as i64
}
