//! Reading stored rows in order, and remembering how far a subscription has got.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::MutexGuard;

use super::frame::{self, Scanner};
use super::ledger::{Place, Subscriber, Summary};
use super::{Journal, Stream, records};
use crate::error::Error;
use crate::model::OwnedRow;
use crate::plan::Catalog;

/// What a [`Cursor`] reads. Each has its own sequence numbers, from 1.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Feed<'a> {
    /// A statement's rows.
    Statement(&'a str),
    /// A type's events, sent or derived.
    Type(&'a str),
}

/// A place among stored rows. It gives only what is on disk, so a crash never takes back or renumbers a row.
///
/// It holds up nothing but, if it has a name, retention.
pub struct Cursor {
    journal: Arc<Journal>,
    stream: Stream,
    name: Option<String>,
    /// The number of the last row given.
    position: u64,
    scanner: Scanner,
    ready: VecDeque<OwnedRow>,
}

impl Feed<'_> {
    pub(crate) fn stream(self, catalog: &Catalog) -> Result<Stream, Error> {
        match self {
            Feed::Type(name) => Ok(Stream::of_type(name)),
            Feed::Statement(id) => catalog.statement(id).map(|plan| Stream::Statement(plan.rank)),
        }
    }
}

impl Journal {
    /// The catalog stays locked until the subscription is recorded.
    pub fn resume(
        self: &Arc<Self>,
        name: &str,
        feed: Feed,
        starts_at_end: bool,
        catalog: MutexGuard<Catalog>,
    ) -> Result<Cursor, Error> {
        let (stream, mut state) = (feed.stream(&catalog), self.state.lock());
        let is_live = |rank| catalog.plans().iter().any(|plan| plan.rank == rank);
        let has_gone = |known: &Subscriber| matches!(known.stream, Stream::Statement(rank) if !is_live(rank));
        let is_unfinished = |known: &Subscriber| known.acknowledged < state.ledger.count(&known.stream);
        // A removed statement's last rows may still be on their way to the disk.
        let has_more = |known: &Subscriber| is_unfinished(known) || !state.ledger.has_closed(&known.stream);
        let is_same = |known: &Subscriber| stream.as_ref().is_ok_and(|stream| *stream == known.stream);
        let subscriber = match state.subscribers.get(name).cloned() {
            Some(known) if is_same(&known) || (has_gone(&known) && has_more(&known)) => known,
            Some(known) if is_unfinished(&known) => {
                return Err(Error::Invalid(format!(
                    "subscription `{name}` has rows of another feed to acknowledge; forget it first"
                )));
            }
            known => {
                // A statement that has taken the place of the one it read has no row that is old to it.
                let (stream, skips) = (stream?, starts_at_end && !known.is_some_and(|known| has_gone(&known)));
                Subscriber { acknowledged: if skips { state.ledger.count(&stream) } else { 0 }, stream }
            }
        };
        state.set_subscriber(name, Some(subscriber.clone()));
        drop((state, catalog));
        let open = |after| Cursor::new(self, subscriber.stream.clone(), Some(name.to_owned()), after);
        // What retention has removed was acknowledged, even if a crash has lost the word of it.
        let cursor = open(Some(subscriber.acknowledged))
            .or_else(|error| if matches!(error, Error::Gone(_)) { open(None) } else { Err(error) })?;
        cursor.acknowledge(cursor.position).map(|()| cursor)
    }

    pub fn forget_subscription(&self, name: &str) -> Result<(), Error> {
        let mut state = self.state.lock();
        if !state.subscribers.contains_key(name) {
            return Err(Error::Invalid(format!("there is no subscription `{name}`")));
        }
        state.set_subscriber(name, None);
        drop(state);
        self.sync()
    }

    /// A place at or before the row after `after`, and how many rows came before the oldest that is kept.
    fn locate(&self, stream: &Stream, after: u64) -> Result<(Place, u64), Error> {
        let state = self.state.lock();
        let end = state.ledger.end;
        let recent =
            state.recent.get(stream).into_iter().flatten().rfind(|(first, _)| *first <= after.saturating_add(1));
        let known = if after >= state.ledger.count(stream) { Some(end) } else { recent.map(|(_, place)| *place) };
        drop(state);
        let segments: Vec<u64> =
            frame::segments(&*self.medium)?.into_keys().filter(|own| Place::start_of(*own) < end).collect();
        if let Some(place) = known.filter(|place| *place == end || segments.contains(&place.segment)) {
            return Ok((place, 0));
        }
        let rows_before = |segment| {
            Ok::<_, Error>(self.opening_of(segment)?.map_or(0, |first| first.rows_of(stream).start.saturating_sub(1)))
        };
        let (mut low, mut high) = (0, segments.len());
        while high - low > 1 {
            let middle = low.midpoint(high);
            if rows_before(segments[middle])? <= after { low = middle } else { high = middle }
        }
        segments.get(low).map_or(Ok((end, 0)), |segment| Ok((Place::start_of(*segment), rows_before(*segment)?)))
    }
}

impl Cursor {
    pub(crate) fn new(
        journal: &Arc<Journal>,
        stream: Stream,
        name: Option<String>,
        after: Option<u64>,
    ) -> Result<Self, Error> {
        let locate = || journal.locate(&stream, after.unwrap_or(0));
        // Retention may take a segment away during the search.
        let (place, rows_gone) =
            (0..8).map(|_| locate()).find(|found| !matches!(found, Err(Error::Gone(_)))).unwrap_or_else(locate)?;
        if after.is_some_and(|after| after < rows_gone) {
            return Err(Error::Gone(rows_gone + 1));
        }
        *journal.state.lock().readers.entry(stream.clone()).or_default() += 1;
        let (scanner, position) = (Scanner::new(&journal.medium, place), after.unwrap_or(rows_gone));
        Ok(Self { journal: Arc::clone(journal), stream, name, position, scanner, ready: VecDeque::new() })
    }

    /// The next row, if one is on disk within `timeout`.
    ///
    /// # Errors
    /// After the last row, [`Error::Closed`] if the statement has gone or the engine has stopped. [`Error::Gone`] if
    /// retention has overtaken a cursor that has no name.
    pub fn recv_timeout(&mut self, timeout: Duration) -> Result<Option<OwnedRow>, Error> {
        let deadline = Instant::now().checked_add(timeout);
        while self.ready.is_empty() {
            let Some(end) = self.wait_for_rows(deadline)? else { return Ok(None) };
            match self.read_a_frame(end) {
                Err(Error::Gone(_)) => {
                    *self = Self::new(&self.journal, self.stream.clone(), self.name.clone(), Some(self.position))?
                }
                outcome => outcome?,
            }
        }
        self.position += 1;
        Ok(self.ready.pop_front())
    }

    /// Fails if the next `rows` stored rows are damaged, as far as the next `bytes` of the journal tell. It suits a reader
    /// that cannot report an error once it has begun to pass rows on.
    #[doc(hidden)]
    pub fn check_ahead(&self, rows: u64, bytes: u64) -> Result<(), Error> {
        let state = self.journal.state.lock();
        let (end, last) = (state.ledger.end, state.ledger.count(&self.stream).min(self.position.saturating_add(rows)));
        drop(state);
        let mut scanner = Scanner::new(&self.journal.medium, self.scanner.place);
        let (mut checked, mut bytes_read) = (self.position, 0);
        while checked < last && bytes_read < bytes {
            let frame = match scanner.next_before(end, |summary| has_rows_after(summary, &self.stream, checked)) {
                Ok(Some(frame)) => frame,
                Ok(None) | Err(Error::Gone(_)) => break,
                Err(error) => return Err(error),
            };
            checked = checked.max(frame.summary.rows_of(&self.stream).end.saturating_sub(1));
            bytes_read += scanner.place.offset - frame.place.offset;
        }
        Ok(())
    }

    /// Returns the journal's end, once it has a row to give.
    fn wait_for_rows(&mut self, deadline: Option<Instant>) -> Result<Option<Place>, Error> {
        let journal = &self.journal;
        let mut state = journal.state.lock();
        let mut has_timed_out = false;
        while state.ledger.count(&self.stream) <= self.position {
            self.scanner.place = state.ledger.end;

            if state.is_closed || state.ledger.has_closed(&self.stream) {
                return Err(Error::Closed);
            }
            match deadline {
                _ if has_timed_out => return Ok(None),
                Some(deadline) => has_timed_out = journal.committed.wait_until(&mut state, deadline).timed_out(),
                None => journal.committed.wait(&mut state),
            }
        }
        Ok(Some(state.ledger.end))
    }

    fn read_a_frame(&mut self, end: Place) -> Result<(), Error> {
        let is_wanted = |summary: &Summary| has_rows_after(summary, &self.stream, self.position);
        while self.ready.is_empty() {
            let frame = self.scanner.next_before(end, is_wanted)?.ok_or_else(|| self.scanner.damage())?;
            if !frame.body.is_empty() {
                let rows = records::rows_of(&self.stream, frame.summary.rows_of(&self.stream).start, &frame.body)
                    .map_err(|_| self.scanner.damage_at(frame.place))?;
                self.ready.extend(rows.into_iter().filter(|row| row.sequence > self.position));
            }
        }
        if self.ready[0].sequence == self.position + 1 { Ok(()) } else { Err(self.scanner.damage()) }
    }

    /// Marks the rows up to this number as dealt with, and waits until that is on disk. They are never given to this
    /// subscription again. Acknowledging only the last of many rows saves waits.
    ///
    /// # Errors
    /// [`Error::Invalid`] if the cursor has no name, or has not given that row.
    pub fn acknowledge(&self, sequence: u64) -> Result<(), Error> {
        let mut state = self.journal.state.lock();
        let known = self.name.as_ref().and_then(|name| Some((name, state.subscribers.get(name)?)));
        let Some((name, known)) = known.filter(|(_, known)| known.stream == self.stream && sequence <= self.position)
        else {
            return Err(Error::Invalid(
                "only a named subscription's rows can be acknowledged, once they have been read".to_owned(),
            ));
        };
        if sequence > known.acknowledged {
            state.set_subscriber(name, Some(Subscriber { stream: self.stream.clone(), acknowledged: sequence }));
        }
        drop(state);
        self.journal.sync()
    }
}

fn has_rows_after(summary: &Summary, stream: &Stream, sequence: u64) -> bool {
    let rows = summary.rows_of(stream);
    !rows.is_empty() && rows.end > sequence + 1
}

impl Drop for Cursor {
    fn drop(&mut self) {
        let readers = &mut self.journal.state.lock().readers;
        readers.get_mut(&self.stream).into_iter().for_each(|count| *count -= 1);
        readers.retain(|_, count| *count > 0);
    }
}

impl std::fmt::Debug for Cursor {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Cursor").finish_non_exhaustive()
    }
}
