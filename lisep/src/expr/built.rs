//! The limit on the text, lists and records that expressions build.

use std::fmt::{self, Display, Write};

use super::Faults;
use crate::value::Value;

pub type Outcome = Result<Value, Faults>;

const MOST_BYTES: usize = 16 << 20;
pub const MOST_ELEMENTS: usize = MOST_BYTES / size_of::<Value>();
const DEEPEST: usize = 512;

/// Text that refuses to grow past the limit.
#[derive(Default)]
pub struct Built(String);

impl Write for Built {
    fn write_str(&mut self, more: &str) -> fmt::Result {
        if self.0.len() + more.len() > MOST_BYTES { Err(fmt::Error) } else { self.0.write_str(more) }
    }
}

impl Built {
    pub fn add(&mut self, more: impl Display) -> Result<(), Faults> {
        write!(self, "{more}").map_err(|_| Faults::TOO_LARGE)
    }

    pub fn finish(self) -> Outcome {
        Ok(self.0.into())
    }
}

pub fn check_length(bytes: usize) -> Result<(), Faults> {
    if bytes > MOST_BYTES { Err(Faults::TOO_LARGE) } else { Ok(()) }
}

/// `NULL`s are skipped.
pub fn join<'a>(parts: impl IntoIterator<Item = &'a Value>, separator: &str) -> Outcome {
    let mut built = Built::default();
    for (at, part) in parts.into_iter().filter(|part| !part.is_null()).enumerate() {
        built.add(format_args!("{}{part}", if at == 0 { "" } else { separator }))?;
    }
    built.finish()
}

/// The bytes that a list or a record may still take.
#[derive(Clone, Copy)]
pub struct Room(usize);

impl Default for Room {
    fn default() -> Self {
        Self(MOST_BYTES)
    }
}

impl Room {
    /// A part that is shared counts each time, as it does once it is printed.
    pub fn after(self, value: &Value) -> Option<Self> {
        self.after_part(value, 0)
    }

    fn after_part(self, value: &Value, depth: usize) -> Option<Self> {
        let left =
            self.0.checked_sub(size_of::<Value>() + value.as_str().map_or(0, str::len)).filter(|_| depth <= DEEPEST)?;
        let parts = value.as_list().or(value.as_record().map(|record| record.values()));
        parts.into_iter().flatten().try_fold(Self(left), |room, part| room.after_part(part, depth + 1))
    }
}

pub fn within_limit(value: Value) -> Outcome {
    Room::default().after(&value).map(|_| value).ok_or(Faults::TOO_LARGE)
}
