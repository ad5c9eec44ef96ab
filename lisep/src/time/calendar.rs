//! Months and daily times in the engine's zone.

use jiff::ToSpan;
use jiff::civil::{DateTime, Time};
use jiff::tz::TimeZone;

use super::NEVER;
use super::timestamp::to_jiff;

#[derive(Debug, Clone)]
pub struct Calendar {
    pub zone: TimeZone,
}

impl Default for Calendar {
    fn default() -> Self {
        Self { zone: TimeZone::UTC }
    }
}

impl PartialEq for Calendar {
    fn eq(&self, other: &Self) -> bool {
        self.zone == other.zone
    }
}

impl Calendar {
    pub fn local(&self, time: i64) -> DateTime {
        self.zone.to_datetime(to_jiff(time))
    }

    pub fn instant(&self, local: DateTime) -> i64 {
        self.zone.to_timestamp(local).map_or(NEVER, |time| time.as_microsecond())
    }

    /// The bounds of the month of that number that holds `time`, if it is in one.
    pub fn month_around(&self, time: i64, month: u8) -> Option<(i64, i64)> {
        let first = Some(self.local(time).date().first_of_month()).filter(|first| first.month() == month as i8)?;
        Some((self.instant(first.into()), first.checked_add(1.month()).map_or(NEVER, |next| self.instant(next.into()))))
    }

    /// The first instant after `time` at which local clocks show `daily`.
    pub fn next_daily(&self, time: i64, daily: Time) -> i64 {
        let days = self.local(time).date().series(1.day());
        days.map(|day| self.instant(day.to_datetime(daily))).find(|next| *next > time).unwrap_or(NEVER)
    }
}
