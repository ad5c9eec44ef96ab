//! The times of one field of one input, read with the help of their neighbours.

use lisep::internal::TimeReader;
use lisep::{Error, Timestamp, Value};

pub struct TimeColumn {
    pub reader: TimeReader,
    /// The whole file has been searched for a date that shows the order of day and month.
    pub has_been_searched: bool,
    /// The last time and the step that led to it, in microseconds.
    previous: Option<(i64, i64)>,
    /// How many more steps have gone forward than back.
    trend: i64,
    pub repeated_times: u64,
}

/// Rows may be out of order by this much without meaning that the clocks went back.
const DISORDER: i64 = 20 * 60_000_000;

impl TimeColumn {
    pub fn new(reader: TimeReader) -> Self {
        Self { reader, has_been_searched: false, previous: None, trend: 0, repeated_times: 0 }
    }

    #[inline]
    pub fn read(&mut self, value: &Value) -> Result<Timestamp, Error> {
        let (first, second) = self.reader.read_both(value)?;
        let time = second.map_or(first, |second| self.choose(first, second));
        let step = self.previous.map_or(0, |(previous, _)| time.as_micros() - previous);
        self.repeated_times += u64::from(second.is_some());
        (self.previous, self.trend) = (Some((time.as_micros(), step)), self.trend + step.signum());
        Ok(time)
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

/// Whether a number that was counted from the epoch has the digits of a date, as `20240101` has.
pub fn may_be_a_compact_date(value: &Value, read_as: Timestamp) -> bool {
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
