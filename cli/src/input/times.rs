//! The times of one field of one input, read with the help of their neighbours.

use lisep::{Error, TimeReader, Timestamp, Value};

pub struct TimeColumn {
    pub reader: TimeReader,
    /// The whole file has been searched for a date that shows the order of day and month.
    pub has_been_searched: bool,
    /// The last time, and the one that the last step's size would lead to next, in microseconds.
    previous: Option<i64>,
    expected: i64,
    pub repeated_times: u64,
}

impl TimeColumn {
    pub fn new(reader: TimeReader) -> Self {
        Self { reader, has_been_searched: false, previous: None, expected: 0, repeated_times: 0 }
    }

    /// In the hour that daylight saving repeats, a local time has two readings. The one that best continues the
    /// rows before it is taken, whichever way the file runs.
    #[inline]
    pub fn read(&mut self, value: &Value) -> Result<Timestamp, Error> {
        let (first, second) = self.reader.read_both(value)?;
        let distance = |time: &Timestamp| time.as_micros().abs_diff(self.expected);
        let time =
            second.filter(|second| self.previous.is_some() && distance(second) < distance(&first)).unwrap_or(first);
        self.repeated_times += u64::from(second.is_some());
        self.expected = 2 * time.as_micros() - self.previous.unwrap_or(time.as_micros());
        self.previous = Some(time.as_micros());
        Ok(time)
    }
}
