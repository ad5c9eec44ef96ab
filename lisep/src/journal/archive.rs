//! Reading all of a data directory, beside its writer if it has one.

use std::collections::VecDeque;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use super::frame::{self, Found, Scanner};
use super::ledger::Place;
use super::medium::{Directory, segment_name};
use super::{Medium, records, recovery};
use crate::codec::open_snapshot;
use crate::data::Input;
use crate::error::Error;
use crate::model::{Clock, Config, Late, OwnedRow, Settings};
use crate::time::Timestamp;
use crate::value::{Record, Text};

/// What a data directory keeps, oldest first. It takes no lock, changes nothing, and ends where the journal ended
/// when it was opened.
pub struct Archive {
    scanner: Scanner,
    end: Place,
    has_rows: bool,
    settings: Settings,
    written_at: Option<Timestamp>,
    ready: VecDeque<Entry>,
}

/// One item of an [`Archive`].
#[derive(Debug, Clone)]
#[non_exhaustive]
pub enum Entry {
    /// An accepted event, or a table's row.
    #[non_exhaustive]
    Event {
        /// Its type.
        event_type: Text,
        /// Its time, if it had one.
        time: Option<Timestamp>,
        /// As it was sent.
        fields: Record,
        /// Its sender ran the adapters, so their rows are entries too.
        #[doc(hidden)]
        is_adapted: bool,
    },
    /// The deletion of a table's row.
    #[non_exhaustive]
    Deletion {
        /// The table.
        table: Text,
        /// The fields that named the row.
        key: Record,
    },
    /// A table has lost all its rows, for those that are the next entries.
    #[non_exhaustive]
    Emptying {
        /// The table.
        table: Text,
    },
    /// The clock moved without an event.
    Advance(Timestamp),
    /// A statement's row.
    Row(OwnedRow),
}

impl Archive {
    /// Its input: events, deletions and advances of the clock.
    ///
    /// # Errors
    /// If it is not a data directory, or is a newer release's.
    pub fn open(directory: impl AsRef<Path>) -> Result<Self, Error> {
        let medium: Arc<dyn Medium> = Arc::new(Directory::for_reading(directory.as_ref()));
        let not_one = || Error::Invalid(format!("{} is not a data directory", medium.describe("")));
        let checkpoint = recovery::read_checkpoint(&*medium)?.ok_or_else(not_one)?;
        let settings = open_snapshot(&checkpoint.snapshot)?.get()?;
        let segments = frame::segments(&*medium)?;
        let start = Place::start_of(segments.first_key_value().map_or(0, |(first, _)| *first));
        let end = segments.last_key_value().map_or(start, |(&segment, &offset)| Place { segment, offset });
        if checkpoint.ledger.end.offset > 0 && end < checkpoint.ledger.end {
            return Err(recovery::lost(&*medium, checkpoint.ledger.end.segment));
        }
        let mut scanner = Scanner::new(&medium, start);
        scanner.limit = Some(end);
        Ok(Self { scanner, end, has_rows: false, settings, written_at: None, ready: VecDeque::new() })
    }

    /// Gives the statements' rows instead.
    #[must_use]
    pub fn rows(self) -> Self {
        Self { has_rows: true, ..self }
    }

    /// The clock that the directory was made with.
    pub fn clock(&self) -> Clock {
        self.settings.clock()
    }

    /// How long its events waited for older ones, as of its last checkpoint.
    pub fn lateness(&self) -> Duration {
        self.settings.clone().applied_to(Config::default()).lateness
    }

    /// What became of its late events, as of its last checkpoint.
    pub fn late(&self) -> Late {
        self.settings.clone().applied_to(Config::default()).late
    }

    /// The zone that the directory was made with.
    pub fn zone(&self) -> String {
        self.settings.clone().applied_to(Config::default()).zone
    }

    /// When the last entry was written, by the system's clock.
    pub fn written_at(&self) -> Option<Timestamp> {
        self.written_at
    }

    fn read_a_frame(&mut self) -> Result<(), Error> {
        let segment = self.scanner.place.segment;
        match self.scanner.next(|_| true) {
            Ok(Found::Frame(frame)) => return self.unpack(&frame).map_err(|_| self.scanner.damage_at(frame.place)),
            // In the last segment, the writer may be in the middle of a frame.
            Ok(Found::Torn) if segment < self.end.segment => return Err(self.scanner.damage()),
            Err(Error::Gone(_)) if self.written_at.is_some() => {
                return Err(Error::Damaged(format!(
                    "{} is missing, or retention has overtaken the reading",
                    segment_name(segment)
                )));
            }
            Ok(Found::Torn | Found::End) | Err(Error::Gone(_)) => self.scanner.place = Place::start_of(segment + 1),
            Err(error) => return Err(error),
        }
        Ok(())
    }

    fn unpack(&mut self, frame: &frame::Frame) -> Result<(), Error> {
        self.written_at = Timestamp::from_micros(frame.summary.written_at);
        if self.has_rows {
            self.ready.extend(records::rows(&frame.body, |_| true)?.into_iter().map(Entry::Row));
            return Ok(());
        }
        for input in records::inputs(&frame.body)? {
            match input {
                Input::Event { event_type, time, fields, adapter, .. } => {
                    let (time, is_adapted) = (Timestamp::from_micros(time), adapter.is_some());
                    self.ready.push_back(Entry::Event { event_type, time, fields, is_adapted })
                }
                Input::Replacement { table, rows } => {
                    let row = |fields| Entry::Event { event_type: table.clone(), time: None, fields, is_adapted: true };
                    self.ready.push_back(Entry::Emptying { table: table.clone() });
                    self.ready.extend(rows.into_iter().map(row))
                }
                Input::Deletion { table, key, .. } => self.ready.push_back(Entry::Deletion { table, key }),
                Input::Advance(time) => self.ready.extend(Timestamp::from_micros(time).map(Entry::Advance)),
                _ => {}
            }
        }
        Ok(())
    }
}

/// It ends after an error.
impl Iterator for Archive {
    type Item = Result<Entry, Error>;

    fn next(&mut self) -> Option<Self::Item> {
        while self.ready.is_empty() && self.scanner.place < self.end {
            if let Err(error) = self.read_a_frame() {
                self.scanner.place = self.end;
                return Some(Err(error));
            }
        }
        self.ready.pop_front().map(Ok)
    }
}

impl std::fmt::Debug for Archive {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Archive").finish_non_exhaustive()
    }
}
