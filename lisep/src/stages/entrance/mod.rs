//! Where senders meet the engine. Its lock fixes the one order of events and statement changes.
//!
//! Senders write into the open chunk. From is told when a chunk is opened, and takes it as it then stands, so a
//! chunk is one event on a quiet engine and thousands on a busy one, and none has to be full to go.

mod adapt;
mod admit;
mod chunks;
mod horizon;
mod inside;
mod journaled;
mod lineage;
#[cfg(feature = "store")]
mod replay;
mod tables;

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Instant;

use adapt::Adapters;
use ahash::AHashMap;
use horizon::Horizon;
pub use journaled::record_of;
use lineage::Lineage;
use parking_lot::{Condvar, Mutex, MutexGuard};

use crate::codec::{Decoded, Decoder, Encoder, Malformed};
use crate::data::{ClauseManagerMessage, Events, Input, Intakes, Item, ItemKind, Payload};
use crate::error::Error;
use crate::journal::Journal;
use crate::model::{Clock, Notice, Stage};
use crate::plan::{Catalog, Layout, Needs, Schema, TypeId, TypeNames};
use crate::time::{NO_TIME, Timestamp};
use crate::value::TimeReader;

/// Aligned so that the senders' lock shares no cache line with what the stages write.
#[repr(align(128))]
pub struct Entrance {
    state: Mutex<State>,
    /// Under a lock of its own, taken second, so that From need not get in between a sender's events.
    sealed: Mutex<Sealed>,
    room: Condvar,
    /// How many messages From has been sent. It changes only under the lock.
    posted: Arc<AtomicU64>,
    type_names: Arc<TypeNames>,
    pub journal: Option<Arc<Journal>>,
    /// From has no thread, so it runs on the threads that call the engine.
    pub is_driven_by_callers: bool,
    /// How many chunks may wait.
    credits: usize,
    /// How many more events listeners may add, since they cannot wait.
    listener_allowance: usize,
    /// That adapters may make of one event.
    most_rows: usize,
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

#[derive(Default)]
struct State {
    open: Events,
    /// From has been told of the open chunk.
    is_announced: bool,
    /// The sender will take the open chunk to From itself.
    is_carried: bool,
    posted: Arc<AtomicU64>,
    chunk_size: usize,
    /// Up to this many items the entrance stays calm, and the open chunk has room. Whatever could end that zeroes it.
    room: usize,
    from: Option<seda::Sender<ClauseManagerMessage>>,
    admission: Admission,
    intakes: Intakes,
    by_spelling: AHashMap<Box<str>, TypeId>,
    needs: Needs,
    adapters: Adapters,
    lineage: Lineage,
    horizon: Horizon,
    newest: i64,
    /// What the system clock reads while stored state is loaded and replayed. Nothing is journaled then.
    frozen: Option<i64>,
    counts: Counts,
    /// How many calls to `flush` are waiting.
    flushes: usize,
}

#[derive(Clone, Copy, PartialEq, Default)]
pub enum Admission {
    #[default]
    Open,
    /// The engine is draining, and only its listeners may add to the work.
    ListenersOnly,
    Closed,
}

#[derive(Clone, Copy, Default)]
pub struct Counts {
    pub accepted: u64,
    /// The events whose `_id` the journal knew.
    pub duplicates: u64,
    /// Grows when a listener sends during a flush, by which `flush` knows that there is more to wait for.
    pub from_listeners: u64,
    pub blocked: std::time::Duration,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Patience {
    Wait,
    None,
}

/// How an event is to be sent. It goes by reference: a copy would read it whole, and stall on its fresh parts.
pub struct Submission {
    pub event_type: TypeId,
    pub kind: ItemKind,
    pub tag: u64,
    pub patience: Patience,
    pub is_of_exchange: bool,
    /// If the adapters have had it: the rank of the one that made it, or 0.
    pub adapter: Option<u64>,
}

impl Submission {
    #[inline]
    pub fn of(event_type: TypeId) -> Self {
        Self {
            event_type,
            kind: ItemKind::Event,
            tag: 0,
            patience: Patience::Wait,
            is_of_exchange: false,
            adapter: None,
        }
    }

    /// An exchange's tag means nothing once that is over.
    fn lasting_tag(&self) -> u64 {
        if self.is_of_exchange { 0 } else { self.tag }
    }

    /// Of an adapter.
    #[inline]
    fn is_a_row(&self) -> bool {
        self.adapter.is_some_and(|rank| rank > 0)
    }
}

impl Entrance {
    pub fn new(catalog: &Catalog, reader: TimeReader, journal: Option<Arc<Journal>>) -> Self {
        let Catalog { config, type_names, .. } = catalog;
        let (intakes, needs) = (Intakes::for_input(config, reader), Needs::of(config));
        let horizon = Horizon::new(config);
        let state = State { chunk_size: config.chunk, intakes, needs, horizon, newest: NO_TIME, ..State::default() };
        Self {
            posted: Arc::clone(&state.posted),
            state: Mutex::new(state),
            sealed: Mutex::default(),
            room: Condvar::new(),
            type_names: Arc::clone(type_names),
            journal,
            is_driven_by_callers: config.threads_of(Stage::From) == 0,
            credits: config.queue_of(Stage::From),
            listener_allowance: config.listener_queue,
            most_rows: config.max_join_rows,
            clock: config.clock,
            reorders: config.reorders(),
        }
    }

    pub fn connect(&self, from: Option<seda::Sender<ClauseManagerMessage>>) {
        self.state.lock().from = from;
    }

    #[inline]
    pub fn posted(&self) -> u64 {
        self.posted.load(Ordering::Relaxed)
    }

    #[inline]
    pub fn lock(&self) -> Gate<'_> {
        Gate { entrance: self, state: self.state.lock() }
    }
}

/// The entrance, locked.
pub struct Gate<'a> {
    entrance: &'a Entrance,
    state: MutexGuard<'a, State>,
}

impl<'a> Gate<'a> {
    #[inline(always)]
    fn journal(&self) -> Option<&'a Journal> {
        self.entrance.journal.as_deref().filter(|_| cfg!(feature = "store") && self.state.frozen.is_none())
    }

    pub fn check_writable(&self) -> Result<(), Error> {
        self.journal().map_or(Ok(()), Journal::check)
    }

    pub fn record(&self, input: impl FnOnce() -> Input) {
        if let Some(journal) = self.journal() {
            journal.add_input(&input(), self.state.newest);
        }
    }

    #[inline]
    pub fn type_id(&mut self, name: &str) -> Result<TypeId, Error> {
        match self.state.by_spelling.get(name) {
            Some(id) => Ok(*id),
            None => self.learn_type(name),
        }
    }

    fn learn_type(&mut self, name: &str) -> Result<TypeId, Error> {
        let id = self.entrance.type_names.id(name).map_err(Error::Invalid)?;
        if self.state.intakes.get(id).is_none() {
            self.state.intakes.set(Arc::new(Layout::new(id, name)));
        }
        if self.state.by_spelling.len() < TypeNames::MOST {
            self.state.by_spelling.insert(name.into(), id);
        }
        Ok(id)
    }

    pub fn check_open(&self) -> Result<(), Error> {
        match self.state.admission {
            Admission::Open => Ok(()),
            Admission::ListenersOnly if self.entrance.is_called_from_inside() => Ok(()),
            _ => Err(Error::Closed),
        }
    }

    pub fn restrict(&mut self, admission: Admission) {
        (self.state.admission, self.state.room) = (admission, 0);
    }

    /// Moves the clock. Under the system clock, it moves to the present whatever `time` is.
    pub fn advance(&mut self, kind: ItemKind, mut time: i64) {
        if self.entrance.clock == Clock::System {
            // A hand-over comes right behind an advance, whose time is the one that the journal has.
            let now = if matches!(kind, ItemKind::HandOver | ItemKind::TakeOver) {
                NO_TIME
            } else {
                present(self.state.frozen)
            };
            time = now.max(self.state.newest);
        }
        self.state.newest = self.state.newest.max(time);
        if kind == ItemKind::Advance && time != NO_TIME {
            self.record(|| Input::Advance(time));
        }
        self.state.push(Item::new(kind, time));
    }

    pub fn notify(&mut self, notice: Notice) {
        self.state.open.refuse(notice);
        // An item that does nothing, so that notices take room in a chunk too.
        self.state.push(Item::new(ItemKind::Advance, NO_TIME));
    }

    /// Adds a step that is for one statement alone.
    pub fn give_turn(&mut self, kind: ItemKind, statement: u32) {
        self.advance(kind, NO_TIME);
        self.state.open.items.last_mut().into_iter().for_each(|item| item.tag = statement.into());
    }

    /// Sends a message to From, behind all events so far and ahead of all later ones.
    pub fn post(&mut self, message: ClauseManagerMessage) {
        self.state.seal(self.entrance);
        self.state.tell_from(message);
    }

    /// One that goes to From by another way than [`post`](Self::post).
    pub fn count_a_message(&mut self) {
        self.state.posted.fetch_add(1, Ordering::Relaxed);
    }

    pub fn change_schema(&mut self, layouts: Vec<Arc<Layout>>, needs: Needs) {
        layouts.iter().for_each(|layout| self.state.intakes.set(Arc::clone(layout)));
        self.state.needs = needs;
        let schema = Schema { layouts, needs, first_arrival: self.state.counts.accepted };
        self.post(ClauseManagerMessage::Evaluate(Payload::Schema(Arc::new(schema))));
    }

    pub fn set_alarm(&self, due: Instant) {
        if let Some(from) = &self.state.from {
            from.set_alarm(due, ClauseManagerMessage::Evaluate(Payload::Tick));
        }
    }

    pub fn set_flushing(&mut self, is_flushing: bool) {
        self.state.flushes = if is_flushing { self.state.flushes + 1 } else { self.state.flushes - 1 };
        self.state.room = 0;
    }

    pub fn freeze_clock(&mut self, time: Option<i64>) {
        (self.state.frozen, self.state.room) = (time, 0);
    }

    pub fn adopt_lineage(&mut self, stored: &[u8]) {
        if self.state.lineage.load(&mut Decoder::new(stored)).is_err() {
            self.state.lineage = Lineage::default();
        }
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
        self.load_time_readers(input)
    }

    pub fn load_time_readers(&mut self, input: &mut Decoder) -> Decoded<()> {
        for _ in 0..input.number()? {
            let id = self.type_id(input.text()?).map_err(|_| Malformed)?;
            self.state.intakes.load(id, input)?;
        }
        Ok(())
    }

    pub fn set_chunk_size(&mut self, events: usize) {
        (self.state.chunk_size, self.state.room) = (events, 0);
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
