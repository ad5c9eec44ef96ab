//! Periods and daily times in the engine's zone.

use jiff::ToSpan;
use jiff::civil::{Date, DateTime, Time, date};
use jiff::tz::TimeZone;

use super::NEVER;
use super::timestamp::to_jiff;

const DAY: i64 = 86_400_000_000;
const EPOCH: Date = date(1970, 1, 1);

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

    fn midnight(&self, day: i64) -> i64 {
        let date = jiff::Span::new().try_days(day).and_then(|days| EPOCH.checked_add(days));
        date.map_or(day.saturating_mul(DAY), |date| self.instant(date.into()))
    }

    /// The number of the period of `length` that holds `time`. Periods are aligned to the epoch, and whole days to
    /// local midnight.
    pub fn period_of(&self, time: i64, length: i64) -> i64 {
        if length % DAY != 0 {
            return time.div_euclid(length);
        }
        let day = self.local(time).date().duration_since(EPOCH).as_hours() / 24;
        let period = day.div_euclid(length / DAY);
        // Where clocks go back across midnight, a date comes twice.
        period + i64::from(time >= self.period_start(period + 1, length))
    }

    pub fn period_start(&self, period: i64, length: i64) -> i64 {
        if length % DAY == 0 { self.midnight(period * (length / DAY)) } else { period * length }
    }

    /// The bounds of the window of `length` that starts with a period of `every`.
    pub fn window(&self, period: i64, length: i64, every: i64) -> (i64, i64) {
        let start = self.period_start(period, every);
        let in_days = length % DAY == 0 && every % DAY == 0;
        (
            start,
            if in_days { self.midnight(period * (every / DAY) + length / DAY) } else { start.saturating_add(length) },
        )
    }

    /// The first such window that ends after `time`.
    pub fn first_window_after(&self, time: i64, length: i64, every: i64) -> i64 {
        let mut period = self.period_of(time - length, every) - 1;
        while self.window(period, length, every).1 <= time {
            period += 1;
        }
        period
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
