//! The state that a stage's senders and threads share, under one lock.

use std::collections::VecDeque;
use std::time::Instant;

use parking_lot::{Condvar, Mutex};

use crate::turn::Turnstile;
use crate::{Metrics, Turn};

pub(crate) type Handler<T> = Box<dyn Fn(&mut Vec<T>, &mut Turn<'_>) + Send + Sync>;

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
    /// Wakes the pool.
    pub work: Condvar,
    /// Wakes senders that wait for room.
    pub room: Condvar,
    /// Wakes callers that wait for a handler call to end.
    pub progress: Condvar,
}

pub(crate) struct State<T> {
    pub items: VecDeque<(T, Instant)>,
    pub alarm: Option<(Instant, T)>,
    pub closed: bool,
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

impl<T> State<T> {
    pub fn new() -> Self {
        Self {
            items: VecDeque::new(),
            alarm: None,
            closed: false,
            threads: 0,
            live_threads: 0,
            taken: 0,
            running: Vec::new(),
            waiting_callers: 0,
            spare: Vec::new(),
            totals: Metrics::default(),
        }
    }

    pub fn is_running_here(&self) -> bool {
        self.running.contains(&ThreadKey::current())
    }

    /// Queues the alarm's item if its time has come.
    pub fn ring_if_due(&mut self) {
        if let Some((due, item)) = self.alarm.take_if(|(due, _)| *due <= Instant::now()) {
            self.items.push_back((item, due));
        }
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
