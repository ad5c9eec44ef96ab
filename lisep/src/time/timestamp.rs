use std::fmt;
use std::str::FromStr;
use std::time::SystemTime;

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::{Written, parse_zone};
use crate::error::Error;

/// An instant, to the microsecond, in the years 1 to 9999. It prints as RFC 3339 in UTC.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Timestamp(i64);

const EARLIEST: i64 = -62_135_596_800_000_000;
const LATEST: i64 = 253_402_207_200_000_000;

impl Timestamp {
    pub(crate) const SERDE_NAME: &str = "lisep::Timestamp";

    /// So many microseconds after the Unix epoch, if that is within the calendar.
    #[inline]
    pub fn from_micros(micros: i64) -> Option<Self> {
        (EARLIEST..=LATEST).contains(&micros).then_some(Self(micros))
    }

    /// So many milliseconds after the Unix epoch, if that is within the calendar.
    pub fn from_millis(millis: i64) -> Option<Self> {
        Self::from_micros(millis.checked_mul(1000)?)
    }

    /// Microseconds after the Unix epoch.
    #[inline]
    pub fn as_micros(self) -> i64 {
        self.0
    }

    /// The system's time.
    pub fn now() -> Self {
        SystemTime::now().into()
    }
}

/// The nearest instant that the calendar has.
pub(super) fn to_jiff(micros: i64) -> jiff::Timestamp {
    jiff::Timestamp::from_microsecond(micros.clamp(EARLIEST, LATEST)).unwrap_or_default()
}

impl From<SystemTime> for Timestamp {
    fn from(time: SystemTime) -> Self {
        let micros =
            time.duration_since(SystemTime::UNIX_EPOCH).map_or_else(|e| -super::micros(e.duration()), super::micros);
        Self(micros.clamp(EARLIEST, LATEST))
    }
}

/// Reads a date as a statement writes it: with its zone.
impl FromStr for Timestamp {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        parse_date_literal(text).map_err(Error::Invalid)
    }
}

impl fmt::Display for Timestamp {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let digits = if self.0 % 1_000_000 == 0 {
            0
        } else if self.0 % 1000 == 0 {
            3
        } else {
            6
        };
        write!(f, "{:.digits$}", to_jiff(self.0))
    }
}

impl fmt::Debug for Timestamp {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// RFC 3339 text in formats meant for people, microseconds in the others.
impl Serialize for Timestamp {
    #[inline]
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        struct Contents(Timestamp);
        impl Serialize for Contents {
            #[inline]
            fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                if serializer.is_human_readable() {
                    serializer.collect_str(&self.0)
                } else {
                    serializer.serialize_i64(self.0.0)
                }
            }
        }
        serializer.serialize_newtype_struct(Self::SERDE_NAME, &Contents(*self))
    }
}

impl<'de> Deserialize<'de> for Timestamp {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        use serde::de::Error as _;
        if deserializer.is_human_readable() {
            return String::deserialize(deserializer)?.parse().map_err(D::Error::custom);
        }
        Self::from_micros(i64::deserialize(deserializer)?)
            .ok_or_else(|| D::Error::custom("the instant is out of range"))
    }
}

/// A date in a statement, which must name its zone.
pub fn parse_date_literal(text: &str) -> Result<Timestamp, String> {
    let Some(written) = Written::parse(text) else {
        return Err(format!(
            "`{text}` is not a date; write it as '2011/01/31 18:30:00:000 CEST' or '2011-01-31T16:30:00Z'"
        ));
    };
    if written.zone.is_empty() {
        return Err(format!("the date `{text}` has no time zone; add one, such as UTC, +02:00 or Europe/Rome"));
    }
    let time = parse_zone(written.zone)?.to_timestamp(written.local(None)?).ok();
    time.and_then(|time| Timestamp::from_micros(time.as_microsecond()))
        .ok_or_else(|| format!("`{text}` is out of range"))
}
