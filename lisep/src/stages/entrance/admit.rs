//! An event's way into the open chunk.

use super::{Gate, State, Submission, present, record_of};
use crate::data::{Events, Incoming, ItemKind};
use crate::error::Error;

use crate::model::{Clock, Notice, NoticeKind};
use crate::plan::TypeId;
use crate::time::NO_TIME;
use crate::value::{Origin, Record, Value};

/// Or why the event was rejected.
type Admitted = Result<(), String>;

impl Gate<'_> {
    #[inline(always)]
    pub fn send<T: Incoming + ?Sized>(&mut self, event: &T, how: &Submission) -> Result<(), Error> {
        if self.has_room() { self.send_now::<true, T>(event, how) } else { self.send_any(event, how) }
    }

    #[inline(never)]
    fn send_any<T: Incoming + ?Sized>(&mut self, event: &T, how: &Submission) -> Result<(), Error> {
        self.make_room(how.patience)?;
        self.send_into_room(event, how)
    }

    /// After [`make_room`](Self::make_room). It never lets the lock go, so no other event gets in between.
    #[inline]
    pub fn send_into_room<T: Incoming + ?Sized>(&mut self, event: &T, how: &Submission) -> Result<(), Error> {
        match self.journal() {
            Some(journal) => self.send_journaled(journal, event, how),
            None if self.must_adapt(how) => self.send_adapting(event, how).0,
            None => self.send_now::<false, T>(event, how),
        }
    }

    /// `CALM` promises [`is_calm`](Self::is_calm), so that the compiler drops what a calm entrance never does.
    #[inline(always)]
    pub(super) fn send_now<const CALM: bool, T: Incoming + ?Sized>(
        &mut self,
        event: &T,
        how: &Submission,
    ) -> Result<(), Error> {
        debug_assert!(!CALM || self.is_calm());
        let start = self.state.open.values.len();
        let whole = !CALM && (self.state.needs.causes || self.entrance.reorders || how.is_a_row());
        self.admit::<CALM, T>(event, how, whole).map_err(|reason| self.reject(start, event, how, reason))
    }

    #[inline(always)]
    fn admit<const CALM: bool, T: Incoming + ?Sized>(&mut self, event: &T, how: &Submission, whole: bool) -> Admitted {
        let State { open, intakes, needs, newest, counts, is_announced, frozen, adapters, horizon, .. } =
            &mut *self.state;
        let intake = intakes.get(how.event_type).expect("a type gets its intake with its id");
        let has_event_clock = self.entrance.clock == Clock::Event;
        let is_timeless = !CALM && adapters.are_only_readers(how.event_type);
        let is_timed_row = intake.is_timed_table && how.kind == ItemKind::Event;
        let needs_time =
            is_timed_row || (has_event_clock && needs.time && !is_timeless && intake.layout.is_read_as_stream());
        let start = open.values.len();
        event.write(intake, whole, open)?;
        let item = intake.finish(start, needs_time, open)?;
        if needs_time && item.time < *newest && !whole {
            return self.admit_late(event, how, start);
        } else if !has_event_clock {
            // Where no statement uses time, a chunk's events share the reading of the clock.
            let reads_clock = needs.time || (!CALM && (!*is_announced || frozen.is_some()));
            item.time = if reads_clock { present(*frozen).max(*newest) } else { *newest };
        } else if is_timeless {
            item.time = NO_TIME;
        }
        let is_far_ahead = match horizon.check(item.time) {
            Ok(is_far_ahead) => is_far_ahead && !is_timed_row,
            Err(reason) => {
                open.items.pop();
                return Err(reason);
            }
        };
        if !is_timed_row {
            *newest = item.time.max(*newest);
        }
        (item.kind, item.tag) = (how.kind, how.tag);
        counts.accepted += 1;
        if !CALM {
            if let Some(rank @ 1..) = how.adapter {
                open.last_extra().adapter = rank;
            }
            if self.entrance.reorders {
                open.last_extra().arrival = Some(counts.accepted - 1);
            }
            if needs.causes {
                self.trace(how.lasting_tag());
            }
            self.state.announce();
        }
        if is_far_ahead {
            self.warn_of_far_time(event, how);
        }
        Ok(())
    }

    #[cold]
    fn warn_of_far_time<T: Incoming + ?Sized>(&mut self, event: &T, how: &Submission) {
        let State { open, intakes, needs, horizon, frozen, counts, .. } = &mut *self.state;
        let (place, matters) = (open.items.len() - 1, needs.time || self.entrance.journal.is_some());
        let time = open.items[place].time;
        if let Some(warning) = (matters && frozen.is_none()).then(|| horizon.warn(time, counts.accepted)).flatten() {
            let name = intakes.get(how.event_type).map(|intake| intake.layout.name.clone());
            open.notices.push((
                place,
                Notice::new(NoticeKind::Warning, warning).of_event(name, record_of(event).ok(), how.tag),
            ));
        }
    }

    /// A late event is reported with all its fields, so it is written again.
    #[cold]
    fn admit_late<T: Incoming + ?Sized>(&mut self, event: &T, how: &Submission, start: usize) -> Admitted {
        self.state.open.items.pop();
        self.state.open.values.truncate(start);
        self.admit::<false, T>(event, how, true)
    }

    /// Gives the last event its trace.
    pub(super) fn trace(&mut self, tag: u64) {
        let State { open, intakes, needs, lineage, .. } = &mut *self.state;
        let Some(item) = open.items.last() else { return };
        let (Some(intake), Some((shape, values))) = (intakes.get(item.event_type), open.fields(item)) else { return };
        let (id, causes) = intake.lineage(item.start as usize, open);
        let named_causes = causes
            .as_list()
            .map_or_else(|| Vec::from_iter(Some(causes.clone()).filter(|one| !one.is_null())), <[_]>::to_vec);
        let ancestors = lineage.ancestors(&id, &named_causes, item.time, needs.ancestry);
        let event_type = intake.layout.name.clone();
        let (time, causes) = (item.time, Vec::new());
        let origin = Origin { event_type, time, tag, is_input: true, id, causes, named_causes, ancestors };
        open.last_extra().trace = Record::traced(shape, values, origin).into();
    }

    #[cold]
    pub(super) fn reject<T: Incoming + ?Sized>(
        &mut self,
        start: usize,
        event: &T,
        how: &Submission,
        reason: String,
    ) -> Error {
        let name = self.state.intakes.get(how.event_type).map(|intake| intake.layout.name.clone());
        let reason = match &name {
            Some(name) if how.is_a_row() => format!("a row for `{name}`: {reason}"),
            _ => reason,
        };
        let record = event.to_value().ok().as_ref().and_then(Value::as_record).cloned();
        self.state.open.values.truncate(start);
        self.notify(Notice::new(NoticeKind::Rejected, reason.clone()).of_event(name, record, how.tag));
        Error::Rejected(reason)
    }

    /// The time that `event` would have, without sending it.
    pub fn time_of<T: Incoming + ?Sized>(&mut self, event_type: TypeId, event: &T) -> Result<i64, Error> {
        let intake = self.state.intakes.get(event_type).expect("a type gets its intake with its id");
        let mut scratch = Events::default();
        event
            .write(intake, false, &mut scratch)
            .and_then(|()| Ok(intake.finish(0, true, &mut scratch)?.time))
            .map_err(Error::Rejected)
    }
}
