//! When the windows of `TUMBLE`, `HOP` and `INTERVAL` start and end. Number 0 is the one of the epoch.

use jiff::civil::{Date, date};
use jiff::{SignedDuration, Span};

use super::Calendar;

pub const DAY: i64 = 86_400_000_000;
const EPOCH: Date = date(1970, 1, 1);
/// The epoch was a Thursday.
const DAYS_SINCE_MONDAY: i64 = 3;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Length {
    Micros(i64),
    Weeks(i64),
    Months(i64),
}

impl Length {
    /// In microseconds, on average.
    #[inline]
    pub fn roughly(self) -> i64 {
        match self {
            Self::Micros(micros) => micros,
            Self::Weeks(weeks) => weeks * 7 * DAY,
            Self::Months(months) => months * (DAY * 146_097 / 4800),
        }
    }

    /// It is whole days, which go by the wall clock.
    #[inline]
    pub fn is_local(self) -> bool {
        !matches!(self, Self::Micros(micros) if micros % DAY != 0)
    }

    /// Its months, and the rest.
    fn parts(self) -> (i64, i64) {
        if let Self::Months(months) = self { (months, 0) } else { (0, self.roughly()) }
    }
}

/// Either both or none of `length` and `every` are months. Only then may `offset` be.
#[derive(Debug)]
pub struct Timetable {
    pub calendar: Calendar,
    pub length: Length,
    pub every: Length,
    pub offset: Length,
}

impl Timetable {
    pub fn tumbling(calendar: Calendar, length: Length) -> Self {
        Self { calendar, length, every: length, offset: Length::Micros(0) }
    }

    #[inline]
    pub fn tumbles(&self) -> bool {
        self.length.roughly() == self.every.roughly()
    }

    pub fn overlaps(&self) -> bool {
        self.length.roughly() > self.every.roughly()
    }

    /// The instant at which the wall clock is so many months and microseconds past a window's start.
    fn local_instant(&self, number: i64, (more_months, more): (i64, i64)) -> i64 {
        let ((months, fixed), (offset_months, offset)) = (self.every.parts(), self.offset.parts());
        let local = || {
            let months = Span::new().try_months(number * months + offset_months + more_months).ok()?;
            let since_midnight = SignedDuration::from_micros(number * fixed + offset + more - self.lead());
            EPOCH.checked_add(months).ok()?.at(0, 0, 0, 0).checked_add(since_midnight).ok()
        };
        let beyond_the_calendar = || number * self.every.roughly() + Length::Months(more_months).roughly() + more;
        local().map_or_else(beyond_the_calendar, |local| self.calendar.instant(local))
    }

    /// How long before the epoch window 0 would start with no offset.
    fn lead(&self) -> i64 {
        if let Length::Weeks(_) = self.every { DAYS_SINCE_MONDAY * DAY } else { 0 }
    }

    #[inline]
    fn start(&self, number: i64) -> i64 {
        match self.every.is_local() {
            true => self.local_instant(number, (0, 0)),
            false => number * self.every.roughly() + self.offset.roughly(),
        }
    }

    #[inline]
    pub fn window(&self, number: i64) -> (i64, i64) {
        let start = self.start(number);
        match self.every.is_local() && self.length.is_local() {
            true => (start, self.local_instant(number, self.length.parts())),
            false => (start, start.saturating_add(self.length.roughly())),
        }
    }

    /// The number of the last window to have started by `time`.
    #[inline]
    pub fn last_started(&self, time: i64) -> i64 {
        let since_epoch = time - self.offset.roughly();
        if !self.every.is_local() {
            return since_epoch.div_euclid(self.every.roughly());
        }
        // Zones, clock changes and the lengths of months put this out by a few days at most.
        let mut number = (since_epoch + self.lead()).div_euclid(self.every.roughly());
        while self.start(number) > time {
            number -= 1;
        }
        while self.start(number + 1) <= time {
            number += 1;
        }
        number
    }

    #[inline]
    pub fn next_start(&self, time: i64) -> i64 {
        self.start(self.last_started(time) + 1)
    }

    /// The bounds of the period that holds `time`. It must [tumble](Self::tumbles).
    #[inline]
    pub fn around(&self, time: i64) -> (i64, i64) {
        self.window(self.last_started(time))
    }

    /// The number of the first window that ends after `time`.
    pub fn first_after(&self, time: i64) -> i64 {
        let mut number = self.last_started(time - self.length.roughly()) - 1;
        while self.window(number).1 <= time {
            number += 1;
        }
        number
    }
}
