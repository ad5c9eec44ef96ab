//! The From stage: it runs each chunk of events through every depth of statements.
//!
//! ```text
//! round(depth):  run steps until the batch is full  ─►  send it on  ─►  wait for its derived events
//!                ▲                                                                   │
//!                └──────────  round(depth + 1), up to the step reached  ◄────────────┘
//! ```
//!
//! Deeper statements catch up after each batch, so one chunk never has more than a batch per depth in flight.

mod level;
mod nodes;
mod readers;
mod state;

use std::ops::Range;
use std::sync::{Arc, mpsc};

use parking_lot::{Mutex, MutexGuard};
pub use state::FromState;

use crate::data::{Batch, ClauseManagerMessage, Events, Payload, Returned, Spares, Step};
use crate::model::{Config, Route, Stage};
use crate::value::TimeReader;

/// Takes each message, with the stages that it needs.
type Next<'a> = &'a mut dyn FnMut(Route, ClauseManagerMessage);

const FINISHED: Route = Route::NONE.with(Stage::From, true).with(Stage::Listeners, true);

pub struct FromClauseManager {
    /// Others may lock it for a reading.
    pub state: Arc<Mutex<FromState>>,
    rounds: Rounds,
}

struct Rounds {
    spares: Arc<Spares>,
    /// One that a round has left empty.
    unused: Option<Box<Batch>>,
    /// A shallower round has sent frames, which wait for word from the deepest.
    frames_are_held: bool,
}

fn pass_frames(route: Route, batch: Box<Batch>, next: Next) {
    next(route, ClauseManagerMessage::Evaluate(Payload::Frames(batch)));
}

impl FromClauseManager {
    pub fn new(config: &Arc<Config>, reader: TimeReader, spares: &Arc<Spares>) -> Self {
        let state = Arc::new(Mutex::new(FromState::new(config, reader)));
        Self { state, rounds: Rounds { spares: Arc::clone(spares), unused: None, frames_are_held: false } }
    }

    /// Any message but that of a chunk, which goes to [`run`](Self::run).
    pub fn handle(&mut self, message: ClauseManagerMessage, next: Next) {
        match message {
            ClauseManagerMessage::Evaluate(Payload::Schema(schema)) => self.state.lock().change_schema(&schema),
            // From learns of a statement last, and forgets it first.
            ClauseManagerMessage::Store(plan) => {
                let replaced = self.state.lock().revoke(plan.index);
                next(plan.route().union(replaced), ClauseManagerMessage::Store(Arc::clone(&plan)));
                let mut table_rows = self.rounds.spares.take();
                self.state.lock().store(&plan, &mut table_rows);
                if !table_rows.frames.is_empty() {
                    (table_rows.is_deepest, table_rows.reached) = (true, Some(Step::LAST));
                    pass_frames(plan.route(), table_rows, next);
                }
            }
            ClauseManagerMessage::Revoke(index) => {
                let route = self.state.lock().revoke(index);
                next(route, message);
            }
            ClauseManagerMessage::Evaluate(Payload::Snapshot(mut snapshot)) => {
                self.state.lock().save(&snapshot.plans, &mut snapshot.out);
                let route = Route::default().with(Stage::Join, true).with(Stage::Select, true);
                next(route, ClauseManagerMessage::Evaluate(Payload::Snapshot(snapshot)));
            }
            other => next(Route::default(), other),
        }
    }

    /// Returns the clock after the chunk.
    pub fn run(&mut self, chunk: &mut Events, next: Next) -> i64 {
        let mut state = self.state.lock();
        let (depths, clock) = state.begin_chunk(chunk);
        if depths > 0 {
            self.rounds.run(&mut state, chunk, 0..depths, Step::LAST, next);
        }
        let notices = state.end_chunk(chunk);
        drop(state);
        if !notices.is_empty() {
            let batch = Batch { notices, is_deepest: true, reached: Some(Step::LAST), ..Batch::default() };
            pass_frames(Route::default(), Box::new(batch), next);
        }
        clock
    }
}

impl Rounds {
    /// The lock is let go while anything is sent, so `stats` works behind a stalled listener, and inside one.
    fn run(
        &mut self,
        state: &mut MutexGuard<FromState>,
        chunk: &Events,
        depths: Range<usize>,
        until: Step,
        next: Next,
    ) {
        let (depth, is_deepest) = (depths.start, depths.start + 1 == depths.end);
        loop {
            let mut batch = self.unused.take().unwrap_or_else(|| self.spares.take());
            let (reached, route) = state.run(depth, chunk, until, &mut batch);
            let has_news = !(batch.frames.is_empty() && batch.faults.is_empty() && batch.notices.is_empty());
            // Where From has made the finished rows, they need not come back to it.
            let is_finished = route.union(FINISHED) == FINISHED;
            if !is_deepest && is_finished {
                let rows = batch.frames.iter().map(|frame| frame.rows as usize).sum();
                state.derive(depth, chunk, rows, [(&batch.frames[..], &batch.values[..])]);
            }
            if has_news || (is_deepest && self.frames_are_held) {
                (batch.depth, batch.is_deepest, batch.reached) = (depth, is_deepest, Some(reached));
                self.frames_are_held = !is_deepest || (reached != Step::LAST && depth > 0);
                if is_deepest || is_finished {
                    MutexGuard::unlocked(state, || pass_frames(route, batch, next));
                } else {
                    let pieces = MutexGuard::unlocked(state, || pass_and_wait(route, batch, next));
                    let rows = pieces.iter().map(|piece| piece.rows_held).sum();
                    state.derive(depth, chunk, rows, pieces.iter().map(|piece| (&piece.frames[..], &piece.values[..])));
                }
            } else {
                self.unused = Some(batch);
            }
            if !is_deepest {
                self.run(state, chunk, depth + 1..depths.end, reached, next);
            }
            if reached == until {
                return;
            }
        }
    }
}

fn pass_and_wait(route: Route, mut batch: Box<Batch>, next: Next) -> Vec<Returned> {
    let (way_back, rows) = mpsc::channel();
    batch.way_back = Some(way_back);
    pass_frames(route, batch, next);
    let mut pieces: Vec<_> = rows.try_iter().collect();
    match rows.try_recv() {
        Err(mpsc::TryRecvError::Disconnected) => {}
        piece => seda::blocked(|| pieces.extend(piece.into_iter().chain(rows))),
    }
    pieces
}
