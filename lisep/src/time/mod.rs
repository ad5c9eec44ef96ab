//! Instants, the ways they are written, and the calendar. Inside the engine an instant is microseconds in an `i64`.

mod calendar;
mod spelling;
mod timestamp;
mod timetable;

pub use calendar::Calendar;
pub use spelling::{DateOrder, Written, parse_time_of_day, parse_zone, zone_in_database};
pub use timestamp::{Timestamp, parse_date_literal};
pub use timetable::{DAY, Length, Timetable};

/// The time of an event that has none, and the clock before the first event.
pub(crate) const NO_TIME: i64 = i64::MIN;

/// A deadline that does not come.
pub(crate) const NEVER: i64 = i64::MAX;

/// A setting as microseconds, capped so that adding it to an instant cannot overflow.
pub(crate) fn micros(duration: std::time::Duration) -> i64 {
    duration.as_micros().min(1 << 60) as i64
}
