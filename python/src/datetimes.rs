//! `datetime`s, there and back. The stable ABI has no quick way to their parts, so they go by the ten bytes that they
//! are pickled as, which cannot change. Their arithmetic takes several times as long.

use std::cell::RefCell;

use jiff::civil::DateTime;
use jiff::tz::{AmbiguousOffset, TimeZone};
use lisep::Timestamp;
use pyo3::exceptions::PyValueError;
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyDateTime, PyTuple, PyTzInfo};

use crate::helpers::helper;

/// Since this year, offsets have changed only at whole minutes.
const MODERN: i16 = 1973;

/// The last answer of a `tzinfo`, in microseconds.
struct Known {
    zone: Py<PyAny>,
    /// The bytes of the time up to its minute, and its `fold`. `None` if the offset never changes.
    minute: Option<([u8; 6], bool)>,
    offset: Option<i64>,
}

thread_local! {
    static LAST: RefCell<Option<Known>> = const { RefCell::new(None) };
}

/// `zone` is for one that is naive.
pub fn instant_of(time: &Bound<PyAny>, zone: &TimeZone) -> PyResult<Timestamp> {
    let pickled = helper!(time.py(), "pickled")?.call1((time,))?.cast_into::<PyTuple>()?;
    let state = pickled.get_item(1)?.cast_into::<PyTuple>()?;
    let bytes: [u8; 10] = state.get_item(0)?.cast::<PyBytes>()?.as_bytes().try_into()?;
    let [high, low, month, day, hour, minute, second, micros @ ..] = bytes;
    let (year, nanos) =
        (i16::from_be_bytes([high, low]), i32::from_be_bytes([0, micros[0], micros[1], micros[2]]) * 1000);
    let written = DateTime::new(year, month as i8, day as i8, hour as i8, minute as i8, second as i8, nanos);
    let written = written.map_err(|error| PyValueError::new_err(error.to_string()))?;
    let own = match state.len() {
        1 => None,
        _ => offset_of(time, state.get_item(1)?, [high, low, month, day, hour, minute], year >= MODERN)?,
    };
    let offset = own.unwrap_or_else(|| {
        let offset = match zone.to_ambiguous_timestamp(written).offset() {
            AmbiguousOffset::Unambiguous { offset } => offset,
            AmbiguousOffset::Fold { after, .. } if is_second(time) => after,
            AmbiguousOffset::Fold { before, .. } | AmbiguousOffset::Gap { before, .. } => before,
        };
        i64::from(offset.seconds()) * 1_000_000
    });
    let micros = written.duration_since(jiff::civil::datetime(1970, 1, 1, 0, 0, 0, 0)).as_micros() as i64 - offset;
    Timestamp::from_micros(micros)
        .ok_or_else(|| PyValueError::new_err(format!("{time} is beyond the engine's calendar")))
}

/// Of the two times that the clocks show it.
fn is_second(time: &Bound<PyAny>) -> bool {
    time.getattr(intern!(time.py(), "fold")).and_then(|fold| fold.is_truthy()).unwrap_or(false)
}

fn offset_of(time: &Bound<PyAny>, zone: Bound<PyAny>, minute: [u8; 6], is_modern: bool) -> PyResult<Option<i64>> {
    let known =
        LAST.with_borrow(|known| known.as_ref().filter(|own| own.zone.is(&zone)).map(|own| (own.minute, own.offset)));
    if let Some((None, offset)) = known {
        return Ok(offset);
    }
    let minute = (minute, is_second(time));
    if let Some((_, offset)) = known.filter(|(own, _)| is_modern && *own == Some(minute)) {
        return Ok(offset);
    }
    let (offset, is_fixed): (_, bool) = helper!(time.py(), "offset_of")?.call1((time,))?.extract()?;
    drop(LAST.replace(Some(Known { zone: zone.unbind(), minute: (!is_fixed).then_some(minute), offset })));
    Ok(offset)
}

/// With no zone it is naive, and in UTC.
pub fn datetime_of<'py>(py: Python<'py>, time: Timestamp, zone: Option<&str>) -> PyResult<Bound<'py, PyAny>> {
    let utc = TimeZone::UTC.to_datetime(jiff::Timestamp::from_microsecond(time.as_micros()).unwrap_or_default());
    let ([high, low], [_, a, b, c]) = (utc.year().to_be_bytes(), (utc.subsec_nanosecond() / 1000).to_be_bytes());
    let [month, day, hour, minute, second] =
        [utc.month(), utc.day(), utc.hour(), utc.minute(), utc.second()].map(|own| own as u8);
    let (class, bytes) =
        (py.get_type::<PyDateTime>(), PyBytes::new(py, &[high, low, month, day, hour, minute, second, a, b, c]));
    match zone {
        None => class.call1((bytes,)),
        Some("UTC") => class.call1((bytes, PyTzInfo::utc(py)?)),
        Some(zone) => helper!(py, "in_zone")?.call1((class.call1((bytes, PyTzInfo::utc(py)?))?, zone)),
    }
}
