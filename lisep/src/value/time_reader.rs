//! Reading the times of one field, value after value.

use jiff::civil::DateTime;
use jiff::fmt::strtime;
use jiff::tz::{AmbiguousOffset, TimeZone};
use serde::Deserialize;

use super::Value;
use crate::error::Error;
use crate::time::{DateOrder, Timestamp, Written, parse_zone, zone_in_database};

/// What a number that stands for a time counts, from the Unix epoch.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[non_exhaustive]
pub enum TimeUnit {
    /// `s` in a configuration file.
    #[serde(rename = "s")]
    Seconds,
    /// `ms`
    #[serde(rename = "ms")]
    Milliseconds,
    /// `us`
    #[serde(rename = "us")]
    Microseconds,
    /// `ns`
    #[serde(rename = "ns")]
    Nanoseconds,
}

impl TimeUnit {
    fn by_size(number: f64) -> Self {
        match number {
            1e9..1e11 => Self::Seconds,
            1e14..1e17 => Self::Microseconds,
            1e17.. => Self::Nanoseconds,
            _ => Self::Milliseconds,
        }
    }

    #[inline(always)]
    fn micros(self, number: &Value) -> Option<i64> {
        let scale = match self {
            Self::Seconds => 1_000_000,
            Self::Milliseconds => 1000,
            Self::Microseconds => 1,
            Self::Nanoseconds => return number.as_i64().map(|nanos| nanos.div_euclid(1000)),
        };
        match *number {
            Value::Int(int) => int.checked_mul(scale),
            _ => number.as_f64().map(|float| (float * scale as f64).round() as i64),
        }
    }
}

/// Reads one field's times as the engine does, for programs that need them first, as to sort a file. It comes from
/// [`Config::time_reader`](crate::Config::time_reader).
///
/// It learns from the values that it reads: the first number fixes the unit, and the first date that exists only
/// one way round fixes the order of day and month.
#[derive(Debug, Clone)]
#[doc(hidden)]
pub struct TimeReader {
    zone: TimeZone,
    format: Option<String>,
    unit: Option<TimeUnit>,
    order: Option<DateOrder>,
}

impl TimeReader {
    pub(crate) fn new(zone: &str, format: Option<String>, unit: Option<TimeUnit>) -> Result<Self, Error> {
        // In a date `CET` is an offset, and as a setting it is the zone that has summer time.
        let zone = zone_in_database(zone).map_or_else(|| parse_zone(zone), Ok).map_err(Error::Invalid)?;
        Ok(Self { zone, format, unit, order: None })
    }

    /// A reader for an expression, which must not learn: its results would depend on which thread saw what.
    pub(crate) fn plain(zone: TimeZone, format: Option<String>) -> Self {
        Self { zone, format, unit: Some(TimeUnit::Milliseconds), order: None }
    }

    /// The unit, and whether the day comes first.
    pub(crate) fn learnt(&self) -> (Option<TimeUnit>, Option<bool>) {
        (self.unit, self.order.map(|order| order == DateOrder::DayFirst))
    }

    /// A unit that is set wins over one that was learnt.
    pub(crate) fn relearn(&mut self, (unit, is_day_first): (Option<TimeUnit>, Option<bool>)) {
        self.unit = self.unit.or(unit);
        self.order = is_day_first.map(|is_so| if is_so { DateOrder::DayFirst } else { DateOrder::MonthFirst });
    }

    /// That of times which name none.
    pub fn zone(&self) -> &TimeZone {
        &self.zone
    }

    /// For a format whose times have one spelling, whatever those of other inputs are.
    pub fn without_format(&self) -> Self {
        Self { format: None, ..self.clone() }
    }

    /// Whether a date has shown the order of day and month.
    pub fn knows_date_order(&self) -> bool {
        self.order.is_some()
    }

    /// Whether its format names no year, so that every time is read in one.
    pub fn lacks_year(&self) -> bool {
        let written = |format: &str, year| {
            strtime::format(format, DateTime::constant(year, 6, 1, 0, 0, 0, 0).to_zoned(TimeZone::UTC).as_ref().ok()?)
                .ok()
        };
        // The two years have the same weekdays.
        self.format.as_ref().is_some_and(|format| written(format, 2001) == written(format, 2029))
    }

    /// Whether `text` is a date that cannot be read until another has shown the order of day and month.
    pub fn is_ambiguous(&self, text: &str) -> bool {
        self.order.is_none() && self.format.is_none() && Written::parse(text).is_some_and(|date| date.is_ambiguous())
    }

    /// Reads a timestamp, a number or text. A local time that daylight saving repeats is its first occurrence, and
    /// one that it skips is read with the offset before the change.
    ///
    /// # Errors
    /// With the reason, if the value is not a time.
    #[inline(always)]
    pub fn read(&mut self, value: &Value) -> Result<Timestamp, Error> {
        self.read_count(value).map_or_else(|| self.read_both(value).map(|(first, _)| first), Ok)
    }

    /// The time, if the value is one, or a whole number of a unit that is known.
    #[inline(always)]
    pub fn read_count(&self, value: &Value) -> Option<Timestamp> {
        if let Value::Timestamp(time) = value {
            return Some(*time);
        }
        let (Value::Int(_), Some(unit), None) = (value, self.unit, &self.format) else { return None };
        unit.micros(value).and_then(Timestamp::from_micros)
    }

    /// As [`read`](Self::read), and also the second occurrence of a repeated local time.
    ///
    /// # Errors
    /// With the reason, if the value is not a time.
    pub fn read_both(&mut self, value: &Value) -> Result<(Timestamp, Option<Timestamp>), Error> {
        let outcome = match value {
            Value::Timestamp(time) => return Ok((*time, None)),
            Value::Int(_) | Value::Float(_) if self.format.is_none() => self.read_number(value),
            Value::Int(digits) => self.read_text(&digits.to_string()),
            Value::Float(_) => self.read_number(value),
            Value::Text(text) => self.read_text(text.trim()),
            _ => Err(String::new()),
        };
        outcome.map_err(|reason| unreadable(value, &reason))
    }

    #[inline]
    fn read_number(&mut self, number: &Value) -> Result<(Timestamp, Option<Timestamp>), String> {
        let unit = self.unit.unwrap_or_else(|| TimeUnit::by_size(number.as_f64().unwrap_or(0.0)));
        let Some(time) = unit.micros(number).and_then(Timestamp::from_micros) else {
            return Err(format!("as {} since 1970 it is out of range", format!("{unit:?}").to_lowercase()));
        };
        self.unit = Some(unit);
        Ok((time, None))
    }

    fn read_text(&mut self, text: &str) -> Result<(Timestamp, Option<Timestamp>), String> {
        let by_format = self.format.as_ref().map(|format| self.read_by_format(format, text));
        if let Some(Ok(time)) = by_format {
            return Ok(time);
        }
        // Beside a format, other spellings are read only where they cannot be misread.
        match (Written::parse(text), by_format) {
            (None, Some(failure)) => failure,
            (Some(written), Some(failure)) if written.zone.is_empty() || written.is_ambiguous() => failure,
            (Some(written), _) => {
                let local = written.local(self.order)?;
                self.order = self.order.or(written.evident_order());
                if written.zone.is_empty() {
                    resolve(&self.zone, local)
                } else {
                    resolve(&parse_zone(written.zone)?, local)
                }
            }
            (None, None) => match text.parse().map(Value::Int).or_else(|_| text.parse::<f64>().map(Value::from)) {
                Ok(number) if !number.is_null() => self.read_number(&number),
                _ => Err(String::new()),
            },
        }
    }

    fn read_by_format(&self, format: &str, text: &str) -> Result<(Timestamp, Option<Timestamp>), String> {
        let mismatch = |error: jiff::Error| format!("it does not fit the format `{format}` ({error})");
        // jiff cannot read an abbreviation, so a closing `%Z` is read here.
        let (pattern, text, zone) = match (format.strip_suffix(" %Z"), text.rsplit_once(' ')) {
            (Some(pattern), Some((text, zone))) => (pattern, text, parse_zone(zone)?),
            _ => (format, text, self.zone.clone()),
        };
        let mut parts = strtime::parse(pattern, text).map_err(mismatch)?;
        if let Some(time) = parts.timestamp() {
            return resolve(&TimeZone::UTC, TimeZone::UTC.to_datetime(time));
        }
        // A format with no year, as syslog has, is read in a leap year, so that every day exists.
        if parts.year().is_none() && parts.iso_week_year().is_none() && parts.month().is_some() {
            parts.set_year(Some(2000)).map_err(mismatch)?;
        }
        let zone = match (parts.offset(), parts.iana_time_zone()) {
            (Some(offset), _) => TimeZone::fixed(offset),
            (_, Some(name)) => parse_zone(name)?,
            _ => zone,
        };
        resolve(&zone, parts.to_datetime().map_err(mismatch)?)
    }
}

#[cold]
fn unreadable(value: &Value, reason: &str) -> Error {
    let shown: String = value.to_string().chars().take(60).collect();
    Error::Invalid(format!("`{shown}` is not a time{}{reason}", if reason.is_empty() { "" } else { ": " }))
}

fn resolve(zone: &TimeZone, local: DateTime) -> Result<(Timestamp, Option<Timestamp>), String> {
    let convert =
        |time: Result<jiff::Timestamp, _>| time.ok().and_then(|time| Timestamp::from_micros(time.as_microsecond()));
    let readings = zone.to_ambiguous_timestamp(local);
    let second = matches!(readings.offset(), AmbiguousOffset::Fold { .. }).then(|| convert(readings.later())).flatten();
    convert(readings.compatible()).map(|first| (first, second)).ok_or_else(|| "it is out of range".to_owned())
}
