//! The usual ways of writing a date, a time of day and a zone.

use std::sync::LazyLock;

use jiff::civil::{Date, DateTime, Time};
use jiff::tz::{Offset, TimeZone, TimeZoneDatabase};

/// Abbreviations that mean one offset the world over, in minutes.
const ABBREVIATIONS: [(&str, i32); 21] = [
    ("Z UTC UT GMT WET", 0),
    ("CET WEST WAT MEZ", 60),
    ("CEST EET SAST CAT MESZ", 120),
    ("EEST MSK EAT", 180),
    ("PKT", 300),
    ("ICT WIB", 420),
    ("HKT SGT AWST", 480),
    ("JST KST", 540),
    ("ACST", 570),
    ("AEST", 600),
    ("AEDT", 660),
    ("NZST", 720),
    ("NZDT", 780),
    ("BRT ART", -180),
    ("EDT", -240),
    ("EST CDT", -300),
    ("MDT", -360),
    ("MST PDT", -420),
    ("PST AKDT", -480),
    ("AKST", -540),
    ("HST", -600),
];
const AMBIGUOUS: [&str; 7] = ["IST", "CST", "BST", "AST", "GST", "SST", "AMT"];
const MONTHS: &str = "january february march april may june july august september october november december";
const WEEKDAYS: &str = "monday tuesday wednesday thursday friday saturday sunday";

/// How to read a date such as `02/03/2021`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum DateOrder {
    /// 2 March.
    DayFirst,
    /// 3 February.
    MonthFirst,
}

/// An offset, an abbreviation or an IANA name.
pub fn parse_zone(text: &str) -> Result<TimeZone, String> {
    let fixed =
        |minutes: i32| Offset::from_seconds(minutes * 60).map(TimeZone::fixed).map_err(|error| error.to_string());
    let is_named = |names: &str| names.split(' ').any(|name| name.eq_ignore_ascii_case(text));
    if let Some((_, minutes)) = ABBREVIATIONS.iter().find(|(names, _)| is_named(names)) {
        return fixed(*minutes);
    }
    if AMBIGUOUS.into_iter().any(is_named) {
        return Err(format!(
            "the zone `{text}` is ambiguous; write an offset such as +05:30, or a name such as Asia/Kolkata"
        ));
    }
    match offset_minutes(text.strip_prefix("UTC").or(text.strip_prefix("GMT")).unwrap_or(text)) {
        Some(minutes) => fixed(minutes),
        None => zone_in_database(text).ok_or_else(|| format!("`{text}` is not a known time zone")),
    }
}

/// The system's database may be the newer, but may be missing, or lack the older names such as `CET`.
pub fn zone_in_database(name: &str) -> Option<TimeZone> {
    static BUNDLED: LazyLock<TimeZoneDatabase> = LazyLock::new(TimeZoneDatabase::bundled);
    TimeZone::get(name).or_else(|_| BUNDLED.get(name)).ok()
}

fn offset_minutes(text: &str) -> Option<i32> {
    let mut rest = Cursor(text);
    let sign = if rest.skip("+") { 1 } else { rest.skip("-").then_some(-1)? };
    let hours = rest.number(1, 2)?;
    rest.skip(":");
    let minutes = if rest.0.is_empty() { 0 } else { rest.number(2, 2).filter(|minutes| *minutes < 60)? };
    rest.0.is_empty().then_some(sign * (hours * 60 + minutes))
}

/// `17:00` or `17:00:30`.
pub fn parse_time_of_day(text: &str) -> Option<Time> {
    let mut rest = Cursor(text.trim());
    rest.time_of_day().filter(|_| rest.0.is_empty())
}

/// A date and a time, taken apart.
pub struct Written<'a> {
    year: i32,
    /// The month and the day, in that order if `is_order_known`.
    middle: (i32, i32),
    is_order_known: bool,
    time: Time,
    /// Empty if none is written.
    pub zone: &'a str,
}

impl<'a> Written<'a> {
    pub fn parse(text: &'a str) -> Option<Self> {
        let mut rest = Cursor(text.trim());
        rest.word(WEEKDAYS);
        rest.skip_any(", ");
        if let Some(written) = Self::parse_year_last(rest.0) {
            return Some(written);
        }
        let (year, middle, is_order_known) = rest.date()?;
        let time = if rest.0.is_empty() {
            Time::midnight()
        } else {
            rest.skip_any("Tt ,:_");
            rest.time_of_day()?
        };
        // RFC 9557 adds the zone's name in brackets after the offset.
        let zone = rest.0.trim_start().split('[').find(|part| !part.is_empty()).unwrap_or("").trim_end_matches(']');
        let zone = if zone.starts_with(['+', '-']) { zone.split(' ').next()? } else { zone };
        Some(Self { year, middle, is_order_known, time, zone })
    }

    /// As C and `date` print it: `Oct 10 13:55:36 CEST 2023`.
    fn parse_year_last(text: &'a str) -> Option<Self> {
        let mut rest = Cursor(text);
        let middle = (rest.word(MONTHS)?, rest.date_part(|cursor| cursor.number(1, 2))?);
        let time = rest.date_part(Cursor::time_of_day).filter(|_| text.contains(':'))?;
        let (zone, year) = rest.0.rsplit_once(' ').filter(|(_, year)| year.len() == 4)?;
        Some(Self { year: Cursor(year).number(4, 4)?, middle, is_order_known: true, time, zone: zone.trim() })
    }

    /// The only order of day and month in which this date exists.
    pub fn evident_order(&self) -> Option<DateOrder> {
        match self.middle {
            _ if self.is_order_known => None,
            (13..=31, 1..=12) => Some(DateOrder::DayFirst),
            (1..=12, 13..=31) => Some(DateOrder::MonthFirst),
            _ => None,
        }
    }

    pub fn is_ambiguous(&self) -> bool {
        !self.is_order_known && self.middle.0 != self.middle.1 && self.middle.0.max(self.middle.1) <= 12
    }

    pub fn local(&self, order: Option<DateOrder>) -> Result<DateTime, String> {
        let (first, second) = self.middle;
        let (month, day) = match order.or(self.evident_order()) {
            Some(DateOrder::DayFirst) if !self.is_order_known => (second, first),
            None if self.is_ambiguous() => {
                return Err(format!("{first}/{second}/{} could have the day or the month first", self.year));
            }
            _ => (first, second),
        };
        let date = Date::new(self.year as i16, month as i8, day as i8);
        date.map(|date| date.to_datetime(self.time))
            .map_err(|_| format!("there is no day {day} in month {month} of {}", self.year))
    }
}

struct Cursor<'a>(&'a str);

impl Cursor<'_> {
    fn skip(&mut self, prefix: &str) -> bool {
        self.0.strip_prefix(prefix).map(|rest| self.0 = rest).is_some()
    }

    fn skip_any(&mut self, characters: &str) {
        self.0 = self.0.trim_start_matches(|c| characters.contains(c));
    }

    fn digits(&self) -> usize {
        self.0.bytes().take_while(u8::is_ascii_digit).count()
    }

    fn number(&mut self, fewest: usize, most: usize) -> Option<i32> {
        let (digits, rest) = self.0.split_at(self.digits().min(most));
        let number =
            (digits.len() >= fewest).then(|| digits.bytes().fold(0, |sum, b| sum * 10 + i32::from(b - b'0')))?;
        self.0 = rest;
        Some(number)
    }

    /// The place, from 1, of the next word among `words`, which may be cut to three letters or more.
    fn word(&mut self, words: &str) -> Option<i32> {
        let (found, rest) = self.0.split_at(self.0.bytes().take_while(u8::is_ascii_alphabetic).count());
        let found = Some(found).filter(|found| found.len() >= 3)?.to_ascii_lowercase();
        let place = words.split(' ').position(|word| word.starts_with(&found))?;
        self.0 = rest;
        Some(place as i32 + 1)
    }

    fn date_part<T>(&mut self, read: impl FnOnce(&mut Self) -> Option<T>) -> Option<T> {
        self.skip_any("-/., ");
        read(self)
    }

    /// Two digits are a year from 1969 to 2068, as POSIX has it.
    fn year(&mut self) -> Option<i32> {
        match self.digits() {
            2 if !self.0[2..].starts_with(':') => {
                self.number(2, 2).map(|year| year + if year < 69 { 2000 } else { 1900 })
            }
            4 => self.number(4, 4),
            _ => None,
        }
    }

    fn date(&mut self) -> Option<(i32, (i32, i32), bool)> {
        let short = |cursor: &mut Self| cursor.number(1, 2);
        if let Some(month) = self.word(MONTHS) {
            let day = self.date_part(short)?;
            return Some((self.date_part(Self::year)?, (month, day), true));
        }
        if matches!(self.digits(), 4 | 8 | 14) {
            let year = self.number(4, 4)?;
            let month = self.date_part(|cursor| cursor.word(MONTHS).or_else(|| short(cursor)))?;
            return Some((year, (month, self.date_part(short)?), true));
        }
        let first = Some(self.digits()).filter(|digits| *digits <= 2).and_then(|_| short(self))?;
        let (is_dotted, is_dashed) = (self.0.starts_with('.'), self.0.starts_with('-'));
        let (middle, is_order_known) = match self.date_part(|cursor| cursor.word(MONTHS)) {
            Some(month) => ((month, first), true),
            // No country writes the month first with dots.
            None if is_dotted => ((short(self)?, first), true),
            None => ((first, short(self)?), false),
        };
        self.skip_any("-/., ");
        // `24-01-15` has its year first as often as last.
        (is_order_known || !is_dashed || self.digits() == 4).then_some((self.year()?, middle, is_order_known))
    }

    fn time_of_day(&mut self) -> Option<Time> {
        let is_compact = matches!(self.digits(), 4 | 6);
        let mut hour = self.number(1, 2)?;
        let next = |cursor: &mut Self| (is_compact || cursor.skip(":")).then(|| cursor.number(2, 2)).flatten();
        let minute = next(self)?;
        // A leap second counts as the second before it.
        let second = next(self).map_or(0, |second| if second == 60 { 59 } else { second });
        let mut nanos = 0;
        if self.skip(":") {
            nanos = self.number(1, 3)? * 1_000_000;
        } else if self.skip(".") || self.skip(",") {
            let digits = self.digits().min(6);
            nanos = self.number(1, 6)? * 10_i32.pow(9 - digits as u32);
            self.skip_any("0123456789");
        }
        let rest = self.0.trim_start();
        let (half, after) = rest.split_at(rest.find(' ').unwrap_or(rest.len()));
        if let Some(index) = ["am", "pm", "a.m.", "p.m."].iter().position(|name| name.eq_ignore_ascii_case(half)) {
            hour = Some(hour).filter(|hour| *hour <= 12)? % 12 + 12 * (index as i32 % 2);
            self.0 = after;
        }
        Time::new(hour as i8, minute as i8, second as i8, nanos).ok()
    }
}
