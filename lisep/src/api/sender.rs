use std::fmt;
use std::sync::Arc;

use serde::Serialize;

use crate::data::{Alike, ItemKind, Pairs};

use crate::error::Error;
use crate::plan::TypeId;
use crate::stages::{Patience, Pipeline, Submission};
use crate::time::Timestamp;
use crate::value::{Record, Text, Value};

/// The lock is let go this often, so that the From stage can take what has been written.
const EVENTS_PER_LOCK: usize = 512;

/// Sends events of one type, without looking its name up each time. Cheap to clone, and usable from any thread.
///
/// Every call fails with [`Error::Rejected`] for an event that does not fit its type, and with [`Error::Closed`]
/// after [`clean_up`](crate::Engine::clean_up).
///
/// An adapter's rows are rejected one by one: the others enter, and the first rejection is returned.
///
/// An event may be serialized more than once, and with a lock held, so its `Serialize` must give the same each time
/// and must not call the engine.
#[derive(Clone)]
pub struct EventSender {
    pub(super) pipeline: Arc<Pipeline>,
    pub(super) event_type: TypeId,
}

impl EventSender {
    /// Sends a struct or a map, waiting while the queue is full. A listener never waits: it gets [`Error::Full`].
    #[inline]
    pub fn send<T: Serialize + ?Sized>(&self, event: &T) -> Result<(), Error> {
        self.send_tagged(event, 0)
    }

    /// As [`send`](Self::send), but fails with [`Error::Full`] rather than wait.
    pub fn try_send<T: Serialize + ?Sized>(&self, event: &T) -> Result<(), Error> {
        let how = Submission { patience: Patience::None, ..Submission::of(self.event_type) };
        self.pipeline.with_one_event(|gate| gate.send(event, &how))
    }

    /// As [`send`](Self::send), with a number of the caller's own, such as a line or an offset, that comes back in
    /// [`Notice::tag`](crate::Notice::tag) and [`Cause::tag`](crate::Cause::tag).
    #[inline]
    pub fn send_tagged<T: Serialize + ?Sized>(&self, event: &T, tag: u64) -> Result<(), Error> {
        self.pipeline.with_one_event(|gate| gate.send(event, &Submission { tag, ..Submission::of(self.event_type) }))
    }

    /// Sends the events in order, quicker than one by one. A rejected event does not stop the rest; the first
    /// rejection is returned at the end.
    pub fn send_slice<T: Serialize>(&self, events: &[T]) -> Result<(), Error> {
        let mut outcome = Ok(());
        for some in events.chunks(EVENTS_PER_LOCK) {
            self.pipeline.through_entrance(|gate| {
                for event in some {
                    match gate.send(event, &Submission::of(self.event_type)) {
                        Ok(()) => {}
                        Err(rejection @ Error::Rejected(_)) => outcome = outcome.clone().and(Err(rejection)),
                        Err(other) => return Err(other),
                    }
                }
                Ok(())
            })?;
        }
        outcome
    }

    /// The time that the event would have under the event clock, as to sort by a declared `TIME`. Nothing is sent, but
    /// the type learns how its times are written, which no journal records.
    #[doc(hidden)]
    pub fn time_of<T: Serialize + ?Sized>(&self, event: &T) -> Result<Timestamp, Error> {
        let time = self.pipeline.entrance.lock().time_of(self.event_type, event)?;
        Timestamp::from_micros(time).ok_or_else(|| Error::Rejected("it has no time".to_owned()))
    }

    /// For senders that sort or time each row themselves: the rows that this type's adapters make of an event, each with its
    /// adapter's number and its type. Nothing is sent.
    #[doc(hidden)]
    pub fn adapt<T: Serialize + ?Sized>(&self, event: &T) -> Result<Vec<(u64, Text, Record)>, Error> {
        let rows = self.pipeline.through_entrance(|gate| gate.adapt(self.event_type, event))?;
        Ok(rows.into_iter().map(|row| (row.rank, row.event_type.1, row.fields)).collect())
    }

    /// Sends a row of the adapter of that number, or with 0 an event as it came. No adapter is run on it.
    #[doc(hidden)]
    pub fn send_adapted<T: Serialize + ?Sized>(&self, event: &T, tag: u64, adapter: u64) -> Result<(), Error> {
        let how = Submission { tag, adapter: Some(adapter), ..Submission::of(self.event_type) };
        self.pipeline.with_one_event(|gate| gate.send(event, &how))
    }

    /// As [`send_tagged`](Self::send_tagged) or, given an adapter, [`send_adapted`](Self::send_adapted).
    #[doc(hidden)]
    pub fn send_fields(&self, fields: &[(Text, Value)], tag: u64, adapter: Option<u64>) -> Result<(), Error> {
        self.send_pairs(fields, &Submission { tag, adapter, ..Submission::of(self.event_type) })
    }

    /// As [`try_send`](Self::try_send).
    #[doc(hidden)]
    pub fn try_send_fields(&self, fields: &[(Text, Value)]) -> Result<(), Error> {
        self.send_pairs(fields, &Submission { patience: Patience::None, ..Submission::of(self.event_type) })
    }

    fn send_pairs(&self, fields: &[(Text, Value)], how: &Submission) -> Result<(), Error> {
        self.pipeline.with_one_event(|gate| gate.send(&Pairs(fields), how))
    }

    /// Sends the first values of each `stride` under the names that `example` has, with tags that count up.
    /// Rejections come only as notices.
    #[doc(hidden)]
    pub fn send_alike(&self, example: &Record, values: &[Value], stride: usize, first_tag: u64) -> Result<(), Error> {
        let (width, mut how) =
            (example.values().len(), Submission { tag: first_tag, ..Submission::of(self.event_type) });
        values.chunks(stride * EVENTS_PER_LOCK).try_for_each(|some| {
            self.pipeline.through_entrance(|gate| {
                for row in some.chunks_exact(stride) {
                    match gate.send(&Alike(example, &row[..width]), &how) {
                        Ok(()) | Err(Error::Rejected(_)) => how.tag += 1,
                        failure => return failure,
                    }
                }
                Ok(())
            })
        })
    }

    pub(super) fn delete<T: Serialize + ?Sized>(&self, key: &T) -> Result<(), Error> {
        let how = Submission { kind: ItemKind::Delete, ..Submission::of(self.event_type) };
        self.pipeline.with_one_event(|gate| gate.send(key, &how))
    }
}

impl fmt::Debug for EventSender {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("EventSender").finish_non_exhaustive()
    }
}
