//! The From stage: it takes chunks from the entrance, and runs each through every depth of statements.
//!
//! ```text
//! round(depth):  run steps until the batch is full  ─►  send it on  ─►  wait for its derived events
//!                ▲                                                                   │
//!                └──────────  round(depth + 1), up to the step reached  ◄────────────┘
//! ```
//!
//! Deeper statements catch up after each batch, so one chunk never has more than a batch per depth in flight.

mod detection;
mod level;
mod nodes;
mod readers;

use std::collections::VecDeque;
use std::sync::atomic::Ordering;
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

pub use detection::Detection;

use crate::api::Shared;
use crate::flow::{Batch, ClauseManagerMessage, Downstream, Evaluation, Events, ItemKind, Route, Step, Tuner};
use crate::ingest::Patience;
use crate::time::{NEVER, NO_TIME, micros};
use crate::{Clock, Stage, Timestamp};

/// The system's clock can be set while we sleep, so we look at it at least this often while a deadline is pending.
const LONGEST_SLEEP: Duration = Duration::from_secs(1);

pub struct FromClauseManager {
    shared: Arc<Shared>,
    downstream: Downstream,
    chunk: Events,
    /// The routes of the messages that have not been finished, and how many were sent before them.
    in_flight: VecDeque<Route>,
    sent_before: u64,
    /// A shallower round has sent frames, which wait for word from the deepest.
    frames_are_held: bool,
    /// When input last came, and the clock then.
    last_input: (Instant, i64),
    alarm: Option<Instant>,
    /// When the last chunk was taken, and its size.
    last_take: (Instant, usize),
    tuner: Option<Tuner>,
}

impl FromClauseManager {
    pub fn new(shared: Arc<Shared>, downstream: Downstream, tuner: Option<Tuner>) -> Self {
        let (chunk, in_flight) = Default::default();
        Self {
            shared,
            downstream,
            chunk,
            in_flight,
            sent_before: 0,
            frames_are_held: false,
            last_input: (Instant::now(), NO_TIME),
            alarm: None,
            last_take: (Instant::now(), 0),
            tuner,
        }
    }

    pub fn handle(&mut self, message: ClauseManagerMessage) {
        let shared = Arc::clone(&self.shared);
        match message {
            ClauseManagerMessage::Evaluate(Evaluation::Input) => self.run_chunk(&shared),
            ClauseManagerMessage::Evaluate(Evaluation::Tick) => return self.tick(),
            ClauseManagerMessage::Evaluate(Evaluation::Schema(schema)) => {
                return shared.detection.lock().change_schema(&schema);
            }
            // From learns of a statement last, and forgets it first.
            ClauseManagerMessage::Store(plan) => {
                let replaced = shared.detection.lock().revoke(plan.slot);
                self.send(plan.route().union(replaced), ClauseManagerMessage::Store(Arc::clone(&plan)));
                let mut table_rows = shared.spares.take();
                shared.detection.lock().store(&plan, &mut table_rows);
                if !table_rows.frames.is_empty() {
                    (table_rows.is_deepest, table_rows.reached) = (true, Some(Step::LAST));
                    self.send_frames(plan.route(), table_rows);
                }
            }
            ClauseManagerMessage::Revoke(slot) => {
                let route = shared.detection.lock().revoke(slot);
                self.send(route, message);
            }
            ClauseManagerMessage::Evaluate(Evaluation::Snapshot(mut snapshot)) => {
                shared.detection.lock().save(&snapshot.plans, &mut snapshot.out);
                let route = Route::default().with(Stage::Join, true).with(Stage::Select, true);
                return self.send(route, ClauseManagerMessage::Evaluate(Evaluation::Snapshot(snapshot)));
            }
            other => return self.send(Route::default(), other),
        }
        self.set_alarm();
    }

    /// A message that skipped a stage could overtake one that is still in it, so it also visits the stages of the
    /// messages in flight. Every queue then gets its messages in order.
    fn send(&mut self, own_route: Route, message: ClauseManagerMessage) {
        let finished = self.shared.messages_finished.load(Ordering::Acquire);
        self.in_flight.drain(..(finished - self.sent_before) as usize);
        self.sent_before = finished;
        let route = self.in_flight.back().map_or(own_route, |last| last.union(own_route));
        self.in_flight.push_back(route);
        self.downstream.pass(route, message);
    }

    fn send_frames(&mut self, route: Route, batch: Box<Batch>) {
        self.send(route, ClauseManagerMessage::Evaluate(Evaluation::Frames(batch)));
    }

    fn run_chunk(&mut self, shared: &Shared) {
        let mut chunk = std::mem::take(&mut self.chunk);
        if !shared.entrance.take_sealed(&mut chunk) {
            self.keep_clear_of_a_fast_sender();
            shared.entrance.take(&mut chunk);
        }
        self.last_take = (Instant::now(), chunk.items.len());
        let has_input = chunk.items.iter().any(|item| item.kind == ItemKind::Event);
        let (depths, clock) = shared.detection.lock().begin_chunk(&mut chunk);
        if shared.config.idle.is_some() && (has_input || clock > self.idle_clock()) {
            self.last_input = (Instant::now(), clock);
        }
        self.round(shared, &chunk, 0, depths, Step::LAST);

        let notices = shared.detection.lock().end_chunk(&mut chunk);
        if !notices.is_empty() {
            let batch = Batch { notices, is_deepest: true, reached: Some(Step::LAST), ..Batch::default() };
            self.send_frames(Route::default(), Box::new(batch));
        }
        self.tuner.iter_mut().for_each(|tuner| tuner.after_chunk(shared, &chunk));
        chunk.clear();
        self.chunk = chunk;
    }

    /// Coming straight back to a sender that is faster than an event a microsecond would take its lock and its cache
    /// lines every few dozen events, and halve its speed. So rather than take its open chunk, From stays
    /// away for a moment. At any lower rate it comes at once.
    fn keep_clear_of_a_fast_sender(&mut self) {
        const MOMENT: Duration = Duration::from_micros(50);
        if self.shared.is_driven_by_callers {
            return;
        }
        let (taken_at, events) = self.last_take;
        let is_torrent = events >= 16 && taken_at.elapsed() < Duration::from_micros(events as u64);
        if is_torrent {
            seda::blocked(|| std::thread::sleep(MOMENT));
        }
    }

    /// The lock is let go before anything is sent, so `stats` works behind a stalled listener, and inside one.
    fn round(&mut self, shared: &Shared, chunk: &Events, depth: usize, depths: usize, until: Step) {
        if depth == depths {
            return;
        }
        loop {
            let mut batch = shared.spares.take();
            let (reached, route) = shared.detection.lock().run(depth, chunk, until, &mut batch);
            let is_deepest = depth + 1 == depths;
            (batch.depth, batch.is_deepest, batch.reached) = (depth, is_deepest, Some(reached));
            let has_news = !(batch.frames.is_empty() && batch.faults.is_empty() && batch.notices.is_empty());
            let mut returned = Vec::new();
            if !(has_news || (is_deepest && self.frames_are_held)) {
                shared.spares.give(batch);
            } else if is_deepest {
                self.frames_are_held = reached != Step::LAST && depth > 0;
                self.send_frames(route, batch);
            } else {
                let (way_back, rows) = mpsc::channel();
                batch.way_back = Some(way_back);
                self.frames_are_held = true;
                self.send_frames(route, batch);
                returned = seda::blocked(|| rows.iter().collect());
            }
            if !is_deepest {
                shared.detection.lock().derive(depth, chunk, returned);
                self.round(shared, chunk, depth + 1, depths, reached);
            }
            if reached == until {
                return;
            }
        }
    }

    /// Where the event clock stands if it has run on at wall speed since input paused for `idle`.
    fn idle_clock(&self) -> i64 {
        let (since, clock) = self.last_input;
        let running = self.shared.config.idle.and_then(|idle| since.elapsed().checked_sub(idle));
        running.filter(|_| clock != NO_TIME).map_or(clock, |running| clock + micros(running))
    }

    /// The clock moves through the entrance, like any input, so that results remain a function of one order.
    fn tick(&mut self) {
        self.alarm = None;
        let mut gate = self.shared.entrance.lock(&self.shared);
        if gate.may_tick() && gate.waiting_chunks() == 0 && gate.make_room(Patience::None).is_ok() {
            gate.advance(ItemKind::Advance, self.idle_clock());
        }
    }

    fn set_alarm(&mut self) {
        let config = &self.shared.config;
        if config.clock == Clock::Event && (config.idle.is_none() || self.last_input.1 == NO_TIME) {
            return;
        }
        let deadline = self.shared.detection.lock().next_deadline();
        if deadline == NEVER {
            return;
        }
        let after = |clock: i64| Duration::from_micros(deadline.saturating_sub(clock).max(0) as u64);
        let sleep = match (config.clock, config.idle) {
            (Clock::Event, Some(idle)) => {
                idle.saturating_add(after(self.last_input.1)).saturating_sub(self.last_input.0.elapsed())
            }
            _ => after(Timestamp::now().as_micros()),
        };
        let due = Instant::now() + sleep.min(LONGEST_SLEEP);
        if self.alarm.is_none_or(|alarm| due < alarm) {
            self.alarm = Some(due);
            self.shared.entrance.lock(&self.shared).set_alarm(due);
        }
    }
}
