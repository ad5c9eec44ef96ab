//! Reading stored rows in order, and remembering how far a subscription has got.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::frame::{self, Place, Scanner};
use super::ledger::{Stream, Subscriber, Summary};
use super::{Store, records};
use crate::plan::Role;
use crate::{Error, Handle, OwnedRow};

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
    store: Arc<Store>,
    stream: Stream,
    name: Option<String>,
    /// The number of the last row given.
    position: u64,
    scanner: Scanner,
    ready: VecDeque<OwnedRow>,
}

impl Handle {
    /// The stored rows after number `after`, and then those yet to come. With `None` it starts at the oldest kept.
    ///
    /// # Errors
    /// [`Error::Gone`] if retention has removed some of them.
    pub fn read(&self, feed: Feed, after: Option<u64>) -> Result<Cursor, Error> {
        Cursor::new(self.store()?, self.stream(feed)?, None, after)
    }

    /// The subscription of this name, from after its last [acknowledged](Cursor::acknowledge) row. A new one starts at
    /// the oldest row kept. Retention keeps its rows until they are acknowledged.
    ///
    /// If it was reading a statement that has since gone, it gives the rest of that one's rows first.
    pub fn resume(&self, name: &str, feed: Feed) -> Result<Cursor, Error> {
        let (store, stream) = (self.store()?, self.stream(feed));
        let catalog = self.shared.catalog.lock();
        let mut state = store.journal.state.lock();
        let known = state.subscribers.get(name).cloned();
        let has_gone = |known: &Subscriber| matches!(known.stream, Stream::Statement(rank) if catalog.plans().iter().all(|plan| plan.rank != rank));
        let is_unfinished = |known: &Subscriber| known.acknowledged < state.ledger.count(&known.stream);
        // A removed statement's last rows may still be on their way to the disk.
        let has_more = |known: &Subscriber| is_unfinished(known) || !state.ledger.has_closed(&known.stream);
        let is_same = |known: &Subscriber| stream.as_ref().is_ok_and(|stream| *stream == known.stream);
        let subscriber = match known {
            Some(known) if is_same(&known) || (has_gone(&known) && has_more(&known)) => known,
            Some(known) if is_unfinished(&known) => {
                return Err(Error::Invalid(format!(
                    "subscription `{name}` has rows of another feed to acknowledge; forget it first"
                )));
            }
            _ => Subscriber { stream: stream?, acknowledged: 0 },
        };
        state.set_subscriber(name, Some(subscriber.clone()));
        drop((state, catalog));
        let open = |after| Cursor::new(store, subscriber.stream.clone(), Some(name.to_owned()), after);
        // What retention has removed was acknowledged, even if a crash has lost the word of it.
        let cursor = open(Some(subscriber.acknowledged))
            .or_else(|error| if matches!(error, Error::Gone(_)) { open(None) } else { Err(error) })?;
        cursor.acknowledge(cursor.position)?;
        Ok(cursor)
    }

    /// Ends a named subscription, so that retention no longer waits for it.
    pub fn forget_subscription(&self, name: &str) -> Result<(), Error> {
        let journal = &self.store()?.journal;
        let mut state = journal.state.lock();
        if !state.subscribers.contains_key(name) {
            return Err(Error::Invalid(format!("there is no subscription `{name}`")));
        }
        state.set_subscriber(name, None);
        drop(state);
        journal.sync()
    }

    /// The number of the last row on disk, or 0.
    pub fn last_sequence(&self, feed: Feed) -> Result<u64, Error> {
        let stream = self.stream(feed)?;
        Ok(self.store()?.journal.state.lock().ledger.count(&stream))
    }

    fn stream(&self, feed: Feed) -> Result<Stream, Error> {
        match feed {
            Feed::Type(name) => Ok(Stream::of_type(name)),
            Feed::Statement(id) => {
                let catalog = self.shared.catalog.lock();
                let entry = catalog.find(id).filter(|entry| entry.plan.role != Role::Internal);
                entry
                    .map(|entry| Stream::Statement(entry.plan.rank))
                    .ok_or_else(|| Error::UnknownStatement(id.to_owned()))
            }
        }
    }
}

impl Store {
    /// A place at or before the row after `after`, and how many rows came before the oldest that is kept.
    fn locate(&self, stream: &Stream, after: u64) -> Result<(Place, u64), Error> {
        let state = self.journal.state.lock();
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
    fn new(store: &Arc<Store>, stream: Stream, name: Option<String>, after: Option<u64>) -> Result<Self, Error> {
        let locate = || store.locate(&stream, after.unwrap_or(0));
        // Retention may take a segment away during the search.
        let (place, rows_gone) =
            (0..8).map(|_| locate()).find(|found| !matches!(found, Err(Error::Gone(_)))).unwrap_or_else(locate)?;
        if after.is_some_and(|after| after < rows_gone) {
            return Err(Error::Gone(rows_gone + 1));
        }
        *store.journal.state.lock().readers.entry(stream.clone()).or_default() += 1;
        let (scanner, position) = (Scanner::new(&store.medium, place), after.unwrap_or(rows_gone));
        Ok(Self { store: Arc::clone(store), stream, name, position, scanner, ready: VecDeque::new() })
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
                    *self = Self::new(&self.store, self.stream.clone(), self.name.clone(), Some(self.position))?
                }
                outcome => outcome?,
            }
        }
        self.position += 1;
        Ok(self.ready.pop_front())
    }

    /// Fails if the next `rows` stored rows are damaged, as far as the next `bytes` of the journal tell.
    #[doc(hidden)]
    pub fn check_ahead(&self, rows: u64, bytes: u64) -> Result<(), Error> {
        let state = self.store.journal.state.lock();
        let (end, last) = (state.ledger.end, state.ledger.count(&self.stream).min(self.position.saturating_add(rows)));
        drop(state);
        let mut scanner = Scanner::new(&self.store.medium, self.scanner.place);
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
        let journal = &self.store.journal;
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
        let mut state = self.store.journal.state.lock();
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
        self.store.journal.sync()
    }
}

fn has_rows_after(summary: &Summary, stream: &Stream, sequence: u64) -> bool {
    let rows = summary.rows_of(stream);
    !rows.is_empty() && rows.end > sequence + 1
}

impl Drop for Cursor {
    fn drop(&mut self) {
        let readers = &mut self.store.journal.state.lock().readers;
        readers.get_mut(&self.stream).into_iter().for_each(|count| *count -= 1);
        readers.retain(|_, count| *count > 0);
    }
}

impl std::fmt::Debug for Cursor {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Cursor").finish_non_exhaustive()
    }
}
