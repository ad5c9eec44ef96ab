//! The times of one field of one input, read with the help of their neighbours.

use lisep::{Error, TimeReader, Timestamp, Value};

pub struct TimeColumn {
    pub reader: TimeReader,
    /// The whole file has been searched for a date that shows the order of day and month.
    pub has_been_searched: bool,
    /// The last time and the step that led to it, in microseconds.
    previous: Option<(i64, i64)>,
    /// How many more steps have gone forward than back.
    trend: i64,
    pub repeated_times: u64,
    has_crossed_new_year: bool,
    has_changed_unit: bool,
}

/// Rows may be out of order by this much without meaning that the clocks went back.
const DISORDER: i64 = 20 * 60_000_000;

impl TimeColumn {
    pub fn new(reader: TimeReader) -> Self {
        let (has_been_searched, has_crossed_new_year, has_changed_unit) = Default::default();
        Self {
            reader,
            has_been_searched,
            previous: None,
            trend: 0,
            repeated_times: 0,
            has_crossed_new_year,
            has_changed_unit,
        }
    }

    #[inline]
    pub fn read(&mut self, value: &Value) -> Result<Timestamp, Error> {
        self.reader.read_both(value).map(|(first, second)| self.settle(first, second))
    }

    /// Takes the next time, which may have a second reading.
    #[inline]
    pub fn settle(&mut self, first: Timestamp, second: Option<Timestamp>) -> Timestamp {
        let time = second.map_or(first, |second| self.choose(first, second));
        let step = self.previous.map_or(0, |(previous, _)| time.as_micros() - previous);
        self.repeated_times += u64::from(second.is_some());
        (self.previous, self.trend) = (Some((time.as_micros(), step)), self.trend + step.signum());
        time
    }

    /// True once, if the time just read has no year, and is most of a year from the one before it.
    #[inline]
    pub fn crosses_new_year(&mut self, value: &Value) -> bool {
        const MOST_OF_A_YEAR: i64 = 300 * 86_400_000_000;
        self.previous.is_some_and(|(_, step)| step.abs() > MOST_OF_A_YEAR)
            && value.as_str().is_some()
            && self.reader.lacks_year()
            && !std::mem::replace(&mut self.has_crossed_new_year, true)
    }

    /// True once, if the number just read is some thousand times less than the one before it, and both could be today's.
    #[inline]
    pub fn changes_unit(&mut self, value: &Value) -> bool {
        self.previous.is_some_and(|(time, step)| step < 0 && (500..2000).contains(&(-step / time.max(1))))
            && value.as_f64().is_some_and(|number| number >= 1e9)
            && !std::mem::replace(&mut self.has_changed_unit, true)
    }

    /// In the hour that daylight saving repeats, a local time has two readings. The nearer one that goes on from
    /// the row before is taken, whichever way the file runs.
    fn choose(&self, first: Timestamp, second: Timestamp) -> Timestamp {
        let Some((previous, last_step)) = self.previous else { return first };
        let is_newest_first = self.trend < 0 || (self.trend == 0 && previous > second.as_micros());
        let (near, far, direction) = if is_newest_first { (second, first, -1) } else { (first, second, 1) };
        let step_to = |time: Timestamp| (time.as_micros() - previous) * direction;
        // An hourly file shows the change only by having one time twice.
        let is_hourly_repeat = step_to(near) == 0 && step_to(far) == last_step * direction;
        if is_hourly_repeat || (step_to(near) < -DISORDER && step_to(far) >= -DISORDER) { far } else { near }
    }
}

/// Advice, if a column's first number was counted from the epoch and may mean something else.
pub fn doubt(value: &Value, read_as: Timestamp) -> Option<&'static str> {
    /// The years 2000 to 2049 as spreadsheets count them, in days.
    const SERIAL_DAYS: std::ops::Range<f64> = 36_526.0..54_789.0;
    let may_be_days =
        |number: f64| SERIAL_DAYS.contains(&number) && (read_as.as_micros() as f64) < SERIAL_DAYS.end * 1e3;
    if value.as_f64().is_some_and(may_be_days) {
        return Some("if it is a spreadsheet's count of days, format the column as a date and export it again");
    }
    may_be_a_compact_date(value, read_as).then(|| match value.to_string().len() {
        8 => "if it is a date, give --time-format '%Y%m%d'",
        12 => "if it is a date, give --time-format '%Y%m%d%H%M'",
        _ => "if it is a date, give --time-format '%Y%m%d%H%M%S'",
    })
}

/// As `20240101` may.
fn may_be_a_compact_date(value: &Value, read_as: Timestamp) -> bool {
    let Some(digits) =
        value.as_i64().map(|number| number.to_string()).filter(|digits| [8, 12, 14].contains(&digits.len()))
    else {
        return false;
    };
    let (year, month, day) = (&digits[..4], &digits[4..6], &digits[6..8]);
    ("1970".."2100").contains(&year)
        && ("01"..="12").contains(&month)
        && ("01"..="31").contains(&day)
        && !read_as.to_string().starts_with(year)
}
