//! Dates, which go by the engine's zone.

use jiff::ToSpan;
use jiff::civil::{DateTime, Time};

use super::{Outcome, text};
use crate::expr::Faults;
use crate::expr::arithmetic::number;
use crate::expr::built::check_length;
use crate::time::{Calendar, Timestamp};
use crate::value::{TimeReader, Value};

pub fn read_time(args: &[Value], calendar: &Calendar) -> Outcome {
    let format = args.get(1).map(text).transpose()?.map(str::to_owned);
    TimeReader::plain(calendar.zone.clone(), format).read(&args[0]).map(Value::Timestamp).map_err(|_| Faults::CAST)
}

fn micros(value: &Value) -> Result<i64, Faults> {
    value.as_timestamp().map(Timestamp::as_micros).ok_or(Faults::MISMATCH)
}

/// From a count of units of so many microseconds.
pub fn from_epoch(count: &Value, unit: i64) -> Outcome {
    let micros = count.as_i64().map_or_else(
        || number(count).map(|own| (own * unit as f64).round() as i64),
        |own| Ok(own.saturating_mul(unit)),
    )?;
    Timestamp::from_micros(micros).map(Value::Timestamp).ok_or(Faults::OVERFLOW)
}

/// In either direction.
pub fn epoch_millis(value: &Value) -> Outcome {
    micros(value).map_or_else(|_| from_epoch(value, 1000), |micros| Ok(Value::Int(micros.div_euclid(1000))))
}

#[derive(Clone, Copy, PartialEq)]
pub enum Part {
    Year,
    Quarter,
    Month,
    Week,
    Day,
    Hour,
    Minute,
    Second,
    Millisecond,
    Microsecond,
    IsoYear,
    DayOfYear,
    DayOfWeek,
    IsoDayOfWeek,
    Epoch,
}

impl Part {
    /// The first ten are lengths of time too.
    const NAMED: [(&str, Self); 17] = [
        ("year", Self::Year),
        ("quarter", Self::Quarter),
        ("month", Self::Month),
        ("week", Self::Week),
        ("day", Self::Day),
        ("hour", Self::Hour),
        ("minute", Self::Minute),
        ("second", Self::Second),
        ("millisecond", Self::Millisecond),
        ("microsecond", Self::Microsecond),
        ("isoyear", Self::IsoYear),
        ("doy", Self::DayOfYear),
        ("dayofyear", Self::DayOfYear),
        ("dow", Self::DayOfWeek),
        ("dayofweek", Self::DayOfWeek),
        ("isodow", Self::IsoDayOfWeek),
        ("epoch", Self::Epoch),
    ];

    pub fn named(name: &str, is_a_length: bool) -> Result<Self, String> {
        let known = &Self::NAMED[..if is_a_length { 10 } else { Self::NAMED.len() }];
        let singular = name.strip_suffix(['s', 'S']).unwrap_or(name);
        let found = known.iter().find(|(own, _)| own.eq_ignore_ascii_case(singular));
        found
            .map(|(_, part)| *part)
            .ok_or_else(|| format!("expected one of {}", Vec::from_iter(known.iter().map(|(own, _)| *own)).join(", ")))
    }

    pub fn of(self, time: &Value, calendar: &Calendar) -> Outcome {
        let (time, own) = micros(time).map(|time| (time, calendar.local(time)))?;
        let within_minute = i64::from(own.second()) * 1_000_000 + i64::from(own.subsec_nanosecond() / 1000);
        Ok(Value::Int(match self {
            Self::Year => own.year().into(),
            Self::Quarter => (i64::from(own.month()) + 2) / 3,
            Self::Month => own.month().into(),
            Self::Week => own.iso_week_date().week().into(),
            Self::Day => own.day().into(),
            Self::Hour => own.hour().into(),
            Self::Minute => own.minute().into(),
            Self::Second => own.second().into(),
            Self::Millisecond => within_minute / 1000,
            Self::Microsecond => within_minute,
            Self::IsoYear => own.iso_week_date().year().into(),
            Self::DayOfYear => own.day_of_year().into(),
            Self::DayOfWeek => own.weekday().to_sunday_zero_offset().into(),
            Self::IsoDayOfWeek => own.weekday().to_monday_one_offset().into(),
            Self::Epoch => return Ok(Value::Float(time as f64 / 1e6)),
        }))
    }
}

pub fn part(args: &[Value], calendar: &Calendar) -> Outcome {
    Part::named(text(&args[0])?, false).map_err(|_| Faults::FORMAT)?.of(&args[1], calendar)
}

pub fn truncate(args: &[Value], calendar: &Calendar) -> Outcome {
    let (unit, time) = (Part::named(text(&args[0])?, true).map_err(|_| Faults::FORMAT)?, micros(&args[1])?);
    let own: DateTime = calendar.local(time);
    // Within a day it goes back from the instant, since an hour may come twice.
    let back_to =
        |length: i64| Ok(Value::instant(time - own.time().duration_since(Time::MIN).as_micros() as i64 % length));
    let day = match unit {
        Part::Year => Ok(own.date().first_of_year()),
        Part::Quarter => own.date().first_of_month().checked_sub(((own.month() - 1) % 3).months()),
        Part::Month => Ok(own.date().first_of_month()),
        Part::Week => own.date().checked_sub(own.weekday().to_monday_zero_offset().days()),
        Part::Day => Ok(own.date()),
        Part::Hour => return back_to(3_600_000_000),
        Part::Minute => return back_to(60_000_000),
        Part::Second => return back_to(1_000_000),
        Part::Millisecond => return back_to(1000),
        _ => return back_to(1),
    };
    let start = day.ok().and_then(|day| Timestamp::from_micros(calendar.instant(day.into())));
    start.map(Value::Timestamp).ok_or(Faults::OVERFLOW)
}

/// The time and the format may come in either order.
pub fn format(args: &[Value], calendar: &Calendar) -> Outcome {
    let (time, format) = if args[1].as_timestamp().is_some() { (&args[1], &args[0]) } else { (&args[0], &args[1]) };
    check_length(text(format)?.len() * 16)?;
    let written = formatted(micros(time)?, text(format)?, calendar).map_err(|_| Faults::FORMAT)?;
    check_length(written.len()).map(|()| written.into())
}

pub fn formatted(time: i64, format: &str, calendar: &Calendar) -> Result<String, String> {
    const AS_IN_DUCKDB: [(&str, &str); 6] =
        [("%f", "%6f"), ("%g", "%3f"), ("%n", "%9f"), ("%c", "%F %T"), ("%x", "%F"), ("%X", "%T")];
    let translate =
        |part: &str| AS_IN_DUCKDB.iter().fold(part.to_owned(), |part, (theirs, ours)| part.replace(theirs, ours));
    let format = format.split("%%").map(translate).collect::<Vec<_>>().join("%%");
    let time = jiff::Timestamp::from_microsecond(time).map_err(|error| error.to_string())?;
    jiff::fmt::strtime::format(format, &time.to_zoned(calendar.zone.clone())).map_err(|error| error.to_string())
}
