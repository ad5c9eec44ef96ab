//! Sending events and learning what came of them.

use serde::Serialize;

use super::Handle;
use crate::error::Error;
use crate::model::OwnedRow;
use crate::stages::{Patience, Pipeline, Submission};
use crate::time::Timestamp;

/// Some events of one caller, whose outcome is kept apart from that of all others.
///
/// ```
/// use lisep::{Config, Engine};
///
/// let engine = Engine::init(Config::default())?;
/// engine.create_statement("SELECT amount > 1000 AS refused FROM Payment", [], Some("verdict"))?;
///
/// let mut exchange = engine.exchange().returning("verdict", 100)?;
/// exchange.send("Payment", &serde_json::json!({"amount": 1500}))?;
/// assert_eq!(exchange.finish()?.rows[0]["refused"].as_bool(), Some(true));
/// # Ok::<(), lisep::Error>(())
/// ```
#[must_use]
pub struct Exchange<'a> {
    pipeline: &'a Pipeline,
    tag: u64,
    entered: u64,
    duplicates: u64,
}

/// What came of an [`Exchange`], or of a [query](Handle::query). Each row of an adapter counts as an event.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct Answer {
    /// In order.
    pub rows: Vec<OwnedRow>,
    /// The rows beyond the most that were wanted.
    pub rows_left_out: u64,
    /// The events that were older than the clock, and were skipped or taken as now.
    pub late: u64,
    /// The events that still wait for `lateness` or their `TIME`. Their rows are yet to come.
    pub waiting: u64,
    /// The events that were not processed because of their `_id`.
    pub duplicates: u64,
    /// Of a query.
    pub warnings: Vec<String>,
}

impl Handle {
    /// Begins an [`Exchange`].
    pub fn exchange(&self) -> Exchange<'_> {
        let pipeline = &*self.pipeline;
        pipeline.entrance.journal.iter().for_each(|journal| journal.hold());
        Exchange { pipeline, tag: pipeline.exchanges.open(Timestamp::now().as_micros()), entered: 0, duplicates: 0 }
    }
}

impl Exchange<'_> {
    /// Gathers up to so many of the rows that a statement gives in the steps of the events sent from here on. Those of
    /// deadlines are not among them.
    pub fn returning(self, statement: &str, most_rows: usize) -> Result<Self, Error> {
        let rank = self.pipeline.catalog.lock().statement(statement)?.rank;
        self.pipeline.exchanges.want_rows(self.tag, rank, most_rows);
        Ok(self)
    }

    /// As [`Handle::send_event`].
    pub fn send<T: Serialize + ?Sized>(&mut self, event_type: &str, event: &T) -> Result<(), Error> {
        self.submit(event_type, event, false)
    }

    /// The same for a table's row, which is rejected if it has no key.
    #[doc(hidden)]
    pub fn put_row<T: Serialize + ?Sized>(&mut self, table: &str, row: &T) -> Result<(), Error> {
        self.submit(table, row, true)
    }

    fn submit<T: Serialize + ?Sized>(&mut self, event_type: &str, event: &T, needs_key: bool) -> Result<(), Error> {
        self.pipeline.through_entrance(|gate| {
            gate.make_room(Patience::Wait)?;
            let how = Submission { tag: self.tag, is_of_exchange: true, ..Submission::of(gate.type_id(event_type)?) };
            if needs_key {
                gate.check_row(event, &how)?;
            }
            let (before, outcome, after) = (gate.counts(), gate.send_into_room(event, &how), gate.counts());
            self.entered += after.accepted - before.accepted;
            self.duplicates += after.duplicates - before.duplicates;
            outcome
        })
    }

    /// How many events have got in so far. Some of an adapter's rows may, though others are rejected.
    #[doc(hidden)]
    pub fn entered(&self) -> u64 {
        self.entered
    }

    /// Waits until the events have been processed, and are on disk with their rows if there is a data directory.
    ///
    /// # Errors
    /// As [`Handle::flush`], and [`Error::Storage`] if the disk refuses.
    pub fn finish(self) -> Result<Answer, Error> {
        self.pipeline.flush()?;
        self.pipeline.entrance.journal.iter().try_for_each(|journal| journal.sync())?;
        let outcome = self.pipeline.exchanges.close(self.tag).unwrap_or_default();
        let (rows, rows_left_out, late) = (outcome.rows, outcome.rows_left_out, outcome.late);
        let waiting = self.entered.saturating_sub(outcome.settled);
        Ok(Answer { rows, rows_left_out, late, waiting, duplicates: self.duplicates, warnings: Vec::new() })
    }
}

impl Drop for Exchange<'_> {
    fn drop(&mut self) {
        self.pipeline.exchanges.close(self.tag);
        self.pipeline.entrance.journal.iter().for_each(|journal| journal.let_go());
    }
}

impl std::fmt::Debug for Exchange<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Exchange").finish_non_exhaustive()
    }
}
