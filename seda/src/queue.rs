//! A stage's queue: a bounded crossbeam channel, on which senders wait for room and the pool waits for work.
//!
//! All else is under one lock. One thread at a time takes from the channel, so tickets are in the items' order.

use std::collections::VecDeque;
use std::time::Instant;

use crossbeam_channel::{Receiver, Sender, TrySendError, bounded, select_biased};
use parking_lot::{Condvar, Mutex, MutexGuard};

use crate::metrics::{Metrics, blocked};
use crate::turn::{Turn, Turnstile};

/// A channel allocates all its room at once. A larger queue keeps the rest in its overflow.
const LARGEST_CHANNEL: usize = 4096;

pub(crate) type Handler<T> = Box<dyn Fn(&mut Vec<T>, &mut Turn<'_>) + Send + Sync>;
pub(crate) type Guard<'a, T> = MutexGuard<'a, State<T>>;
type Channel<T> = (Sender<T>, Receiver<T>);

pub(crate) struct Queue<T> {
    pub name: String,
    pub capacity: usize,
    /// The most items that one handler call takes.
    pub batch: usize,
    /// At most one handler call runs at a time.
    pub serial: bool,
    pub handler: Handler<T>,
    pub turnstile: Turnstile,
    pub state: Mutex<State<T>>,
    /// Wakes the pool's threads that are not listening.
    pub work: Condvar,
    /// Wakes senders that wait behind the overflow.
    pub room: Condvar,
    /// Wakes callers that wait for a handler call to end.
    pub progress: Condvar,
    items: Channel<(T, Instant)>,
    /// Makes the listening thread look at the state again.
    nudges: Channel<()>,
    closing: Receiver<()>,
}

pub(crate) struct State<T> {
    /// What the channel had no room for. It comes after all that is in there.
    overflow: VecDeque<(T, Instant)>,
    pub alarm: Option<(Instant, T)>,
    /// Dropped at shutdown, which wakes the blocked senders.
    pub open: Option<Sender<()>>,
    /// Senders that wait on the channel, outside the lock.
    blocked_senders: usize,
    /// A pool thread waits on the channel, outside the lock. Meanwhile no other thread takes an item.
    pub is_listening: bool,
    /// The pool's size as asked for. While the pool shrinks, `live_threads` is larger.
    pub threads: usize,
    pub live_threads: usize,
    /// Items taken from the queue so far, which is also the next item's ticket.
    pub taken: u64,
    /// The threads that are inside the handler.
    pub running: Vec<ThreadKey>,
    /// Callers that wait to run a threadless serial stage. While there is one, the queue will not be left behind.
    pub waiting_callers: usize,
    /// An emptied batch, kept for its allocation.
    pub spare: Vec<T>,
    pub totals: Metrics,
}

impl<T> Queue<T> {
    pub fn new(name: String, capacity: usize, batch: usize, serial: bool, handler: Handler<T>) -> Self {
        let (open, closing) = bounded(0);
        let state = Mutex::new(State {
            overflow: VecDeque::new(),
            alarm: None,
            open: Some(open),
            blocked_senders: 0,
            is_listening: false,
            threads: 0,
            live_threads: 0,
            taken: 0,
            running: Vec::new(),
            waiting_callers: 0,
            spare: Vec::new(),
            totals: Metrics::default(),
        });
        let (items, nudges) = (bounded(capacity.min(LARGEST_CHANNEL)), bounded(1));
        let (turnstile, work, room, progress) = Default::default();
        Self { name, capacity, batch, serial, handler, turnstile, state, work, room, progress, items, nudges, closing }
    }

    pub fn depth(&self, state: &State<T>) -> usize {
        self.items.1.len() + state.overflow.len()
    }

    /// A sender that was blocked at shutdown may yet get its item in.
    pub fn is_drained(&self, state: &State<T>) -> bool {
        self.depth(state) == 0 && (state.open.is_some() || state.blocked_senders == 0)
    }

    pub fn push(&self, state: &mut State<T>, item: (T, Instant)) {
        let outcome =
            if state.overflow.is_empty() { self.items.0.try_send(item) } else { Err(TrySendError::Full(item)) };
        outcome.unwrap_or_else(|refusal| state.overflow.push_back(refusal.into_inner()));
    }

    pub fn pop(&self, state: &mut State<T>) -> Option<(T, Instant)> {
        self.items.1.try_recv().ok().or_else(|| state.overflow.pop_front())
    }

    /// Moves the overflow up, after items have been taken.
    pub fn refill(&self, state: &mut State<T>) {
        while let Some(item) = state.overflow.pop_front() {
            if let Err(refusal) = self.items.0.try_send(item) {
                state.overflow.push_front(refusal.into_inner());
                break;
            }
        }
        self.room.notify_all();
    }

    /// Queues the alarm's item if its time has come.
    pub fn ring_if_due(&self, state: &mut State<T>) {
        if let Some((due, item)) = state.alarm.take_if(|(due, _)| *due <= Instant::now()) {
            self.push(state, (item, due));
        }
    }

    /// Waits for an item, a nudge or the alarm.
    pub fn listen(&self, state: &mut Guard<'_, T>) -> Option<(T, Instant)> {
        let alarm = state.alarm.as_ref().map_or_else(crossbeam_channel::never, |(due, _)| crossbeam_channel::at(*due));
        state.is_listening = true;
        let item = MutexGuard::unlocked(state, || {
            select_biased! {
                recv(self.items.1) -> item => item.ok(),
                recv(self.nudges.1) -> _ => None,
                recv(alarm) -> _ => None,
            }
        });
        state.is_listening = false;
        item
    }

    /// Waits on a full queue. The item comes back if it is not in yet.
    pub fn push_when_there_is_room(&self, state: &mut Guard<'_, T>, item: T, deadline: Option<Instant>) -> Option<T> {
        if !state.overflow.is_empty() {
            blocked(|| match deadline {
                Some(deadline) => _ = self.room.wait_until(state, deadline),
                None => self.room.wait(state),
            });
            return Some(item);
        }
        let timeout = deadline.map_or_else(crossbeam_channel::never, crossbeam_channel::at);
        state.blocked_senders += 1;
        let wait = || {
            select_biased! {
                recv(self.closing) -> _ => Some(item),
                send(self.items.0, (item, Instant::now())) -> _ => None,
                recv(timeout) -> _ => Some(item),
            }
        };
        let refused = MutexGuard::unlocked(state, || blocked(wait));
        state.blocked_senders -= 1;
        if state.open.is_none() {
            self.wake_all();
        }
        refused
    }

    /// Has all who wait look at the state again.
    pub fn wake_all(&self) {
        let _ = self.nudges.0.try_send(());
        [&self.work, &self.room, &self.progress].into_iter().for_each(|waiters| _ = waiters.notify_all());
    }
}

impl<T> State<T> {
    pub fn is_running_here(&self) -> bool {
        self.running.contains(&ThreadKey::current())
    }
}

/// Tells live threads apart without the reference counting of `thread::current`.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct ThreadKey(usize);

impl ThreadKey {
    pub fn current() -> Self {
        thread_local!(static ANCHOR: u8 = const { 0 });
        ANCHOR.with(|anchor| Self(std::ptr::from_ref(anchor).addr()))
    }
}
