//! Reading the stored inputs for a refill, up to the end of a journal that is still being written.

use std::collections::BTreeSet;

use super::frame::{self, Scanner};
use super::ledger::{Place, Summary};
use super::{Journal, Stream, records};
use crate::data::Input;
use crate::error::Error;
use crate::time::NO_TIME;

/// Retention waits for it. There is one at a time.
pub struct Past<'a> {
    journal: &'a Journal,
    scanner: Scanner,
    /// Until an event is as new as this, only these tables' inputs are wanted.
    start: i64,
    tables: Vec<Stream>,
    /// The newest time in the frames that have been passed over, while no other has been read.
    passed: Option<i64>,
    /// If retention has removed inputs, a time that none of those is after.
    pub lost_until: Option<i64>,
    /// The streams that it has removed rows of.
    pub streams_cut: BTreeSet<Stream>,
}

/// One frame's inputs.
pub struct Stretch {
    /// The number of the first.
    pub first: u64,
    pub written_at: i64,
    pub inputs: Vec<Input>,
    /// It is from before the start, and has been read for a table's sake.
    pub is_early: bool,
    /// For the first that is not: the newest time before it.
    pub newest_before: i64,
}

impl Journal {
    pub fn past(&self, start: i64, tables: Vec<Stream>) -> Result<Past<'_>, Error> {
        self.state.lock().pinned = Some(0);
        let scanner = Scanner::new(&self.medium, Place::default());
        let mut past = Past {
            journal: self,
            scanner,
            start,
            tables,
            passed: Some(NO_TIME),
            lost_until: None,
            streams_cut: BTreeSet::new(),
        };
        let end = self.state.lock().ledger.end;
        let mut first = frame::segments(&*self.medium)?.into_keys().next().unwrap_or(end.segment);
        if let Some(opening) = self.opening_of(first)?.filter(|opening| opening.inputs.0 > 0) {
            past.streams_cut =
                opening.streams.into_iter().filter(|(_, (before, _))| *before > 0).map(|(own, _)| own).collect();
            let mut scanner = Scanner::new(&self.medium, Place::start_of(first));
            let mut summaries = std::iter::from_fn(|| scanner.next_before(end, |_| false).transpose());
            let with_inputs = summaries.find(|frame| frame.as_ref().map_or(true, |own| own.summary.inputs.1 > 0));
            past.lost_until = Some(with_inputs.transpose()?.and_then(|own| own.summary.newest).unwrap_or(i64::MAX));
        }
        while past.tables.is_empty()
            && self.opening_of(first + 1)?.and_then(|next| next.newest).is_some_and(|newest| newest < start)
        {
            first += 1;
        }
        past.scanner.place = Place::start_of(first);
        Ok(past)
    }
}

impl Past<'_> {
    /// Reads as far as the disk has got, and returns how many inputs that was.
    pub fn read(&mut self, mut each: impl FnMut(Stretch) -> Result<(), Error>) -> Result<u64, Error> {
        let (end, mut count) = (self.journal.state.lock().ledger.end, 0);
        loop {
            let is_early =
                |summary: &Summary| self.passed.is_some() && summary.newest.is_some_and(|own| own < self.start);
            let is_wanted = |summary: &Summary| {
                let has_table = || self.tables.iter().any(|table| summary.streams.contains_key(table));
                summary.inputs.1 > 0 && (!is_early(summary) || has_table())
            };
            let Some(frame) = self.scanner.next_before(end, is_wanted)? else { return Ok(count) };
            let (is_early, summary, mut newest_before) = (is_early(&frame.summary), frame.summary, NO_TIME);
            if is_early {
                self.passed = summary.newest;
            } else if !frame.body.is_empty() {
                newest_before = self.passed.take().unwrap_or(NO_TIME);
            }
            if !frame.body.is_empty() {
                let inputs = records::inputs(&frame.body).map_err(|_| self.scanner.damage_at(frame.place))?;
                count += summary.inputs.1;
                each(Stretch {
                    first: summary.inputs.0,
                    written_at: summary.written_at,
                    inputs,
                    is_early,
                    newest_before,
                })?;
            }
            self.journal.state.lock().pinned = Some(frame.place.segment);
        }
    }
}

impl Drop for Past<'_> {
    fn drop(&mut self) {
        self.journal.state.lock().pinned = None;
    }
}
