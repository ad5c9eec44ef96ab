//! The years of dates that have none: near the line before, and no later than the file's last change.

use std::time::SystemTime;

use jiff::civil::Date;
use jiff::tz::TimeZone;

/// A month and a day in it.
pub type Day = (i8, i8);

#[derive(Default, Clone)]
pub struct Years {
    /// `None` for a pipe, which goes by the present.
    changed: Option<SystemTime>,
    previous: Option<(i16, Day)>,
    /// All are moved back by so many years, so that the newest is not in the future.
    shift: i16,
}

impl Years {
    /// `days` are all those of the file, in its order.
    pub fn of_a_file(changed: SystemTime, days: impl Iterator<Item = Day>) -> Self {
        let fresh = Self { changed: Some(changed), ..Self::default() };
        let (mut trial, mut newest, mut leap_year) = (fresh.clone(), None, None);
        for day in days {
            let year = trial.year_of(day);
            newest = newest.max(Some((year, day)));
            leap_year = leap_year.or((day == (2, 29)).then_some(year));
        }
        let least = newest.map_or(0, |(year, day)| year - fresh.latest_year(day)).max(0);
        let has_its_leap_day = |shift: &i16| leap_year.is_none_or(|year| Date::new(year - shift, 2, 29).is_ok());
        Self { shift: (least..least + 8).find(has_its_leap_day).unwrap_or(least), ..fresh }
    }

    /// The last in which the day had come. It is given a day's grace, since the log's zone may be ahead.
    fn latest_year(&self, day: Day) -> i16 {
        let changed = jiff::Timestamp::try_from(self.changed.unwrap_or_else(SystemTime::now)).unwrap_or_default();
        let today = TimeZone::UTC.to_datetime(changed).date();
        let last = today.tomorrow().unwrap_or(today);
        last.year() - i16::from(day > (last.month(), last.day()))
    }

    pub fn year_of(&mut self, day: Day) -> i16 {
        let year = match self.previous {
            Some((year, (month, _))) if month == day.0 => year,
            Some((year, (month, _))) => {
                let step = (day.0 - month + 5).rem_euclid(12) - 5;
                let nearest = year + i16::from((month + step - 1).div_euclid(12));
                // Months back, it is either an older file that was joined on, or a sparse log's next line.
                nearest + i16::from(step < -1 && nearest < self.latest_year(day))
            }
            None => {
                let latest = self.latest_year(day);
                (latest - 8..=latest).rfind(|year| Date::new(*year, day.0, day.1).is_ok()).unwrap_or(latest)
            }
        };
        let year = year.clamp(1, 9999);
        self.previous = Some((year, day));
        year - self.shift
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn years(changed: &str, days: &[Day]) -> Vec<i16> {
        let changed = format!("{changed}T12:00:00Z").parse::<jiff::Timestamp>().unwrap().into();
        let mut years = Years::of_a_file(changed, days.iter().copied());
        days.iter().map(|day| years.year_of(*day)).collect()
    }

    #[test]
    fn a_file_ends_before_its_last_change_and_keeps_its_order() {
        assert_eq!(years("2026-01-02", &[(12, 31), (1, 1), (12, 31), (1, 2)]), [2025, 2026, 2025, 2026]);
        assert_eq!(years("2026-12-29", &[(12, 28), (1, 1)]), [2025, 2026], "a copy");
        assert_eq!(years("2026-07-01", &[(6, 14), (7, 27)]), [2025, 2025], "a copy");
        assert_eq!(years("2026-07-01", &[(7, 2)]), [2026], "a zone ahead");
        assert_eq!(years("2026-09-02", &[(1, 5), (9, 1)]), [2026, 2026], "sparse");
        assert_eq!(years("2026-03-09", &[(3, 8), (1, 2), (11, 30)]), [2026, 2026, 2025], "newest first");
        assert_eq!(years("2026-03-09", &[(1, 1), (6, 1), (11, 1), (3, 1)]), [2025, 2025, 2025, 2026], "over a year");
        assert_eq!(years("2026-03-09", &[(2, 28), (2, 29), (3, 1)]), [2024; 3]);
    }
}
