//! Where senders meet the engine. Its lock fixes the one order of events and statement changes.
//!
//! Senders write into the open chunk. From is told when a chunk is opened, and takes it as it then stands, so a
//! chunk is one event on a quiet engine and thousands on a busy one, and none has to be full to go.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Instant;

use ahash::AHashMap;
use parking_lot::{Condvar, Mutex, MutexGuard};
use serde::Serialize;

use super::lineage::Lineage;
use super::{Input, Intakes, Layout, TypeId};
use crate::api::Shared;
use crate::flow::{ClauseManagerMessage, Evaluation, Events, Inside, Item, ItemKind};
use crate::plan::{Needs, Schema};
use crate::snapshot::{Decoded, Decoder, Encoder, Malformed};
use crate::time::{NO_TIME, TimeReader};
use crate::value::{Origin, to_value};
use crate::{Clock, Config, Error, Notice, NoticeKind, Record, Stage, Timestamp, Value};

mod journaling;
mod lane;

/// A chunk of very wide events is closed early, so that memory does not depend on their width.
const MOST_VALUES: usize = 1 << 17;

/// Aligned so that the senders' lock shares no cache line with what the stages write.
#[repr(align(128))]
pub struct Entrance {
    state: Mutex<State>,
    /// Under a lock of its own, taken second, so that From need not get in between a sender's events.
    sealed: Mutex<Sealed>,
    room: Condvar,
    /// How many chunks may wait.
    credits: usize,
    /// How many more events listeners may add, since they cannot wait.
    listener_allowance: usize,
    clock: Clock,
    /// Events may sit in the reorder buffer while statements change, so all their fields are kept.
    reorders: bool,
}

#[derive(Default)]
#[repr(align(128))]
struct Sealed {
    /// Chunks that From has been told of, oldest first, apart from the open one.
    full: VecDeque<Events>,
    spares: Vec<Events>,
}

struct State {
    open: Events,
    /// From has been told of the open chunk.
    is_announced: bool,
    chunk_size: usize,
    /// Up to this many items, the open chunk takes events by the [`lane`].
    lane_room: usize,
    from: Option<seda::Sender<ClauseManagerMessage>>,
    admission: Admission,
    intakes: Intakes,
    by_spelling: AHashMap<Box<str>, TypeId>,
    needs: Needs,
    lineage: Lineage,
    newest: i64,
    /// What the system clock reads while stored state is loaded and replayed. Nothing is journaled then.
    frozen: Option<i64>,
    counts: Counts,
    /// How many calls to `flush` are waiting.
    flushes: usize,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Admission {
    Open,
    /// The engine is draining, and only its listeners may add to the work.
    ListenersOnly,
    Closed,
}

#[derive(Clone, Copy, Default)]
pub struct Counts {
    pub accepted: u64,
    /// Grows when a listener sends during a flush, by which `flush` knows that there is more to wait for.
    pub from_listeners: u64,
    pub blocked: std::time::Duration,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Patience {
    Wait,
    None,
}

/// How an event is to be sent.
#[derive(Clone, Copy)]
pub struct Submission {
    pub kind: ItemKind,
    pub tag: u64,
    pub patience: Patience,
}

impl Submission {
    pub const EVENT: Self = Self { kind: ItemKind::Event, tag: 0, patience: Patience::Wait };
}

impl Entrance {
    pub fn new(config: &Config, reader: TimeReader) -> Self {
        let state = State {
            open: Events::default(),
            is_announced: false,
            chunk_size: config.chunk,
            lane_room: 0,
            from: None,
            admission: Admission::Open,
            intakes: Intakes::for_input(config, reader),
            by_spelling: AHashMap::new(),
            needs: Needs::of(config),
            lineage: Lineage::default(),
            newest: NO_TIME,
            frozen: None,
            counts: Counts::default(),
            flushes: 0,
        };
        Self {
            state: Mutex::new(state),
            sealed: Mutex::default(),
            room: Condvar::new(),
            credits: config.queue_of(Stage::From),
            listener_allowance: config.listener_queue,
            clock: config.clock,
            reorders: config.reorders(),
        }
    }

    pub fn connect(&self, from: seda::Sender<ClauseManagerMessage>) {
        self.state.lock().from = Some(from);
    }

    #[inline]
    pub fn lock<'a>(&'a self, shared: &'a Shared) -> Gate<'a> {
        Gate { entrance: self, shared, state: self.state.lock() }
    }

    /// Swaps the oldest chunk for an emptied one, if that is no longer open.
    pub fn take_sealed(&self, chunk: &mut Events) -> bool {
        let mut sealed = self.sealed.lock();
        let Some(oldest) = sealed.full.pop_front() else { return false };
        let emptied = std::mem::replace(chunk, oldest);
        if sealed.spares.len() < self.credits {
            sealed.spares.push(emptied);
        }
        // Waking a sender is costly, so it is woken for several chunks at once.
        if sealed.full.len() <= self.credits / 2 {
            self.room.notify_all();
        }
        true
    }

    /// Swaps the oldest chunk for an emptied one.
    pub fn take(&self, chunk: &mut Events) {
        if !self.take_sealed(chunk) {
            let mut state = self.state.lock();
            if !self.take_sealed(chunk) {
                std::mem::swap(chunk, &mut state.open);
                (state.is_announced, state.lane_room) = (false, 0);
            }
        }
    }

    /// Lets go of the From stage, which holds the entrance in turn.
    pub fn disconnect(&self) {
        self.state.lock().from = None;
    }
}

/// The entrance, locked.
pub struct Gate<'a> {
    entrance: &'a Entrance,
    shared: &'a Shared,
    state: MutexGuard<'a, State>,
}

impl Gate<'_> {
    #[inline]
    pub fn type_id(&mut self, name: &str) -> Result<TypeId, Error> {
        match self.state.by_spelling.get(name) {
            Some(id) => Ok(*id),
            None => self.learn_type(name),
        }
    }

    fn learn_type(&mut self, name: &str) -> Result<TypeId, Error> {
        let id = self.shared.type_names.lock().id(name).map_err(Error::Invalid)?;
        if self.state.intakes.get(id).is_none() {
            self.state.intakes.set(Arc::new(Layout::new(id, name)));
        }
        if self.state.by_spelling.len() < super::TypeNames::MOST {
            self.state.by_spelling.insert(name.into(), id);
        }
        Ok(id)
    }

    #[inline(always)]
    pub fn send<T: Serialize + ?Sized>(&mut self, event_type: TypeId, event: &T, how: Submission) -> Result<(), Error> {
        if how.kind == ItemKind::Event && self.send_by_lane(event_type, event, how.tag) {
            return Ok(());
        }
        self.send_any(event_type, event, how)
    }

    #[inline(never)]
    fn send_any<T: Serialize + ?Sized>(&mut self, event_type: TypeId, event: &T, how: Submission) -> Result<(), Error> {
        self.make_room(how.patience)?;
        #[cfg(feature = "store")]
        if self.journal().is_some() {
            return self.send_journaled(event_type, to_value(event).map_err(|unfit| unfit.to_string()), how);
        }
        self.send_now(event_type, event, how)
    }

    #[inline(always)]
    fn send_now<T: Serialize + ?Sized>(&mut self, event_type: TypeId, event: &T, how: Submission) -> Result<(), Error> {
        let start = self.state.open.values.len();
        match self.admit(event_type, event, how) {
            Ok(()) => Ok(()),
            Err(reason) => Err(self.reject(event_type, start, to_value(event).ok(), how.tag, reason)),
        }
    }

    #[inline(always)]
    fn admit<T: Serialize + ?Sized>(&mut self, event_type: TypeId, event: &T, how: Submission) -> Result<(), String> {
        let State { open, intakes, needs, newest, counts, is_announced, frozen, .. } = &mut *self.state;
        let intake = intakes.get(event_type).expect("a type gets its intake with its id");
        let has_event_clock = self.entrance.clock == Clock::Event;
        let needs_time = has_event_clock && needs.time && intake.layout.is_read_as_stream();
        let start = open.values.len();
        let mut whole = needs.causes || self.entrance.reorders;
        let item = loop {
            intake.write(event, whole, open)?;
            let item = intake.finish(start, needs_time, open)?;
            // A late event is reported with all its fields.
            if whole || !needs_time || item.time >= *newest {
                break item;
            }
            open.items.pop();
            open.values.truncate(start);
            whole = true;
        };
        if !has_event_clock {
            // Where no statement uses time, a chunk's events share the reading of the clock.
            item.time =
                if needs.time || !*is_announced || frozen.is_some() { present(*frozen).max(*newest) } else { *newest };
        }
        *newest = item.time.max(*newest);
        (item.kind, item.tag) = (how.kind, how.tag);
        if self.entrance.reorders {
            open.last_extra().arrival = Some(counts.accepted);
        }
        counts.accepted += 1;
        if needs.causes {
            self.trace();
        }
        self.state.announce();
        self.open_lane();
        Ok(())
    }

    /// Gives the last event its trace.
    fn trace(&mut self) {
        let State { open, intakes, needs, lineage, .. } = &mut *self.state;
        let Some(item) = open.items.last() else { return };
        let (Some(intake), Some((shape, values))) = (intakes.get(item.event_type), open.fields(item)) else { return };
        let (id, causes) = intake.lineage(item.start as usize, open);
        let named_causes = causes
            .as_list()
            .map_or_else(|| Vec::from_iter(Some(causes.clone()).filter(|one| !one.is_null())), <[_]>::to_vec);
        let ancestors = lineage.ancestors(&id, &named_causes, item.time, needs.ancestry);
        let event_type = intake.layout.name.clone();
        let origin = Origin {
            event_type,
            time: item.time,
            tag: item.tag,
            is_input: true,
            id,
            causes: Vec::new(),
            named_causes,
            ancestors,
        };
        open.last_extra().trace = Record::traced(shape, values, origin).into();
    }

    #[cold]
    fn reject(&mut self, event_type: TypeId, start: usize, event: Option<Value>, tag: u64, reason: String) -> Error {
        let name = self.state.intakes.get(event_type).map(|intake| intake.layout.name.clone());
        let record = event.as_ref().and_then(Value::as_record).cloned();
        self.state.open.values.truncate(start);
        self.state.open.notices.push(Notice::new(NoticeKind::Rejected, reason.clone()).of_event(name, record, tag));
        // An item that does nothing, so that notices take room in a chunk too.
        self.state.push(Item::new(ItemKind::Advance, NO_TIME));
        Error::Rejected(reason)
    }

    /// The time that `event` would have, without sending it.
    pub fn time_of<T: Serialize + ?Sized>(&mut self, event_type: TypeId, event: &T) -> Result<i64, Error> {
        let intake = self.state.intakes.get(event_type).expect("a type gets its intake with its id");
        let mut scratch = Events::default();
        intake
            .write(event, false, &mut scratch)
            .and_then(|()| Ok(intake.finish(0, true, &mut scratch)?.time))
            .map_err(Error::Rejected)
    }

    #[inline]
    pub fn make_room(&mut self, patience: Patience) -> Result<(), Error> {
        let state = &mut *self.state;
        if state.flushes > 0 {
            state.counts.from_listeners += u64::from(Inside::of(self.shared));
        }
        let is_filling =
            state.is_announced && state.open.items.len() < state.chunk_size && state.open.values.len() < MOST_VALUES;
        if is_filling && state.admission == Admission::Open { Ok(()) } else { self.wait_for_a_chunk(patience) }
    }

    fn wait_for_a_chunk(&mut self, patience: Patience) -> Result<(), Error> {
        let entrance = self.entrance;
        // A sender of slices hardly ever lets the lock go, and From needs it to take the chunks.
        MutexGuard::bump(&mut self.state);
        loop {
            self.check_open()?;
            let state = &mut *self.state;
            if state.open.items.len() >= state.chunk_size || state.open.values.len() >= MOST_VALUES {
                state.seal(entrance);
            }
            let full = entrance.sealed.lock().full.len();
            if state.is_announced || full < entrance.credits {
                return Ok(());
            }
            if Inside::of(self.shared) {
                let excess = full - entrance.credits;
                return if excess < entrance.listener_allowance.div_ceil(state.chunk_size) {
                    Ok(())
                } else {
                    Err(Error::Full)
                };
            }
            if let Some(from) = state.from.clone().filter(|_| self.shared.is_driven_by_callers) {
                MutexGuard::unlocked(&mut self.state, || from.run_queued());
            } else if patience == Patience::None {
                return Err(Error::Full);
            } else {
                let since = Instant::now();
                MutexGuard::unlocked(&mut self.state, || {
                    let mut sealed = entrance.sealed.lock();
                    if sealed.full.len() >= entrance.credits {
                        entrance.room.wait(&mut sealed);
                    }
                });
                self.state.counts.blocked += since.elapsed();
            }
        }
    }

    pub fn check_open(&self) -> Result<(), Error> {
        match self.state.admission {
            Admission::Open => Ok(()),
            Admission::ListenersOnly if Inside::of(self.shared) => Ok(()),
            _ => Err(Error::Closed),
        }
    }

    pub fn restrict(&mut self, admission: Admission) {
        (self.state.admission, self.state.lane_room) = (admission, 0);
    }

    /// Moves the clock. Under the system clock, it moves to the present whatever `time` is.
    pub fn advance(&mut self, kind: ItemKind, mut time: i64) {
        if self.entrance.clock == Clock::System {
            // A hand-over comes right behind an advance, whose time is the one that the journal has.
            let now = if kind == ItemKind::Retire { NO_TIME } else { present(self.state.frozen) };
            time = now.max(self.state.newest);
        }
        if kind == ItemKind::Advance && time != NO_TIME {
            self.record(|| Input::Advance(time));
        }
        self.state.newest = self.state.newest.max(time);
        self.state.push(Item::new(kind, time));
    }

    /// Has a statement release what it holds, as at the end of input.
    pub fn retire(&mut self, slot: u32) {
        self.advance(ItemKind::Retire, NO_TIME);
        self.state.open.items.last_mut().into_iter().for_each(|item| item.tag = slot.into());
    }

    /// Sends a message to From, behind all events so far and ahead of all later ones.
    pub fn post(&mut self, message: ClauseManagerMessage) {
        self.state.seal(self.entrance);
        self.state.tell_from(message);
    }

    pub fn change_schema(&mut self, layouts: Vec<Arc<Layout>>, needs: Needs) {
        layouts.iter().for_each(|layout| self.state.intakes.set(Arc::clone(layout)));
        self.state.needs = needs;
        let schema = Schema { layouts, needs, first_arrival: self.state.counts.accepted };
        self.post(ClauseManagerMessage::Evaluate(Evaluation::Schema(Arc::new(schema))));
    }

    pub fn set_alarm(&self, due: Instant) {
        if let Some(from) = &self.state.from {
            from.set_alarm(due, ClauseManagerMessage::Evaluate(Evaluation::Tick));
        }
    }

    pub fn set_flushing(&mut self, is_flushing: bool) {
        self.state.flushes = if is_flushing { self.state.flushes + 1 } else { self.state.flushes - 1 };
        self.state.lane_room = 0;
    }

    pub fn freeze_clock(&mut self, time: Option<i64>) {
        (self.state.frozen, self.state.lane_room) = (time, 0);
    }

    pub fn is_frozen(&self) -> bool {
        self.state.frozen.is_some()
    }

    /// Whether the passing of time may move the clock.
    pub fn may_tick(&self) -> bool {
        self.state.frozen.is_none() && self.state.admission != Admission::Closed
    }

    pub fn save(&self, out: &mut Encoder) {
        self.state.lineage.save(out.put(&self.state.newest).put(&self.state.counts.accepted));
        self.state.intakes.save(out);
    }

    pub fn load(&mut self, input: &mut Decoder) -> Decoded<()> {
        (self.state.newest, self.state.counts.accepted) = input.get()?;
        self.state.lineage.load(input)?;
        for _ in 0..input.number()? {
            let id = self.type_id(input.text()?).map_err(|_| Malformed)?;
            self.state.intakes.load(id, input)?;
        }
        Ok(())
    }

    pub fn set_chunk_size(&mut self, events: usize) {
        (self.state.chunk_size, self.state.lane_room) = (events, 0);
    }

    pub fn load_of_from(&self) -> Option<seda::Metrics> {
        self.state.from.as_ref().map(seda::Sender::metrics)
    }

    pub fn counts(&self) -> Counts {
        self.state.counts
    }

    pub fn waiting_chunks(&self) -> usize {
        self.entrance.sealed.lock().full.len() + usize::from(self.state.is_announced)
    }
}

#[inline]
fn present(frozen: Option<i64>) -> i64 {
    frozen.unwrap_or_else(|| Timestamp::now().as_micros())
}

impl State {
    fn push(&mut self, item: Item) {
        self.open.items.push(item);
        self.announce();
    }

    #[inline]
    fn announce(&mut self) {
        if !self.is_announced {
            self.is_announced = true;
            self.tell_from(ClauseManagerMessage::Evaluate(Evaluation::Input));
        }
    }

    fn seal(&mut self, entrance: &Entrance) {
        self.lane_room = 0;
        if std::mem::take(&mut self.is_announced) {
            let mut sealed = entrance.sealed.lock();
            let fresh = sealed.spares.pop().unwrap_or_default();
            sealed.full.push_back(std::mem::replace(&mut self.open, fresh));
        }
    }

    fn tell_from(&mut self, message: ClauseManagerMessage) {
        if self.from.as_ref().is_none_or(|from| from.post(message).is_err()) {
            log::debug!("a message came after the engine had stopped");
        }
    }
}
