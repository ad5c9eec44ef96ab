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

use std::sync::{Arc, mpsc};

use parking_lot::Mutex;
pub use state::FromState;

use crate::data::{Batch, ClauseManagerMessage, Events, Payload, Spares, Step};
use crate::model::{Config, Route, Stage};
use crate::value::TimeReader;

/// Takes each message, with the stages that it needs.
type Next<'a> = &'a mut dyn FnMut(Route, ClauseManagerMessage);

pub struct FromClauseManager {
    /// Others may lock it for a reading.
    pub state: Arc<Mutex<FromState>>,
    spares: Arc<Spares>,
    /// A shallower round has sent frames, which wait for word from the deepest.
    frames_are_held: bool,
}

fn pass_frames(route: Route, batch: Box<Batch>, next: Next) {
    next(route, ClauseManagerMessage::Evaluate(Payload::Frames(batch)));
}

impl FromClauseManager {
    pub fn new(config: &Arc<Config>, reader: TimeReader, spares: &Arc<Spares>) -> Self {
        let state = Arc::new(Mutex::new(FromState::new(config, reader)));
        Self { state, spares: Arc::clone(spares), frames_are_held: false }
    }

    /// Any message but that of a chunk, which goes to [`run`](Self::run).
    pub fn handle(&mut self, message: ClauseManagerMessage, next: Next) {
        match message {
            ClauseManagerMessage::Evaluate(Payload::Schema(schema)) => self.state.lock().change_schema(&schema),
            // From learns of a statement last, and forgets it first.
            ClauseManagerMessage::Store(plan) => {
                let replaced = self.state.lock().revoke(plan.index);
                next(plan.route().union(replaced), ClauseManagerMessage::Store(Arc::clone(&plan)));
                let mut table_rows = self.spares.take();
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
        let (depths, clock) = self.state.lock().begin_chunk(chunk);
        self.round(chunk, 0, depths, Step::LAST, next);
        let notices = self.state.lock().end_chunk(chunk);
        if !notices.is_empty() {
            let batch = Batch { notices, is_deepest: true, reached: Some(Step::LAST), ..Batch::default() };
            pass_frames(Route::default(), Box::new(batch), next);
        }
        clock
    }

    /// The lock is let go before anything is sent, so `stats` works behind a stalled listener, and inside one.
    fn round(&mut self, chunk: &Events, depth: usize, depths: usize, until: Step, next: Next) {
        if depth == depths {
            return;
        }
        loop {
            let mut batch = self.spares.take();
            let (reached, route) = self.state.lock().run(depth, chunk, until, &mut batch);
            let is_deepest = depth + 1 == depths;
            (batch.depth, batch.is_deepest, batch.reached) = (depth, is_deepest, Some(reached));
            let has_news = !(batch.frames.is_empty() && batch.faults.is_empty() && batch.notices.is_empty());
            let mut returned = Vec::new();
            if !(has_news || (is_deepest && self.frames_are_held)) {
                self.spares.give(batch);
            } else if is_deepest {
                self.frames_are_held = reached != Step::LAST && depth > 0;
                pass_frames(route, batch, next);
            } else {
                let (way_back, rows) = mpsc::channel();
                batch.way_back = Some(way_back);
                self.frames_are_held = true;
                pass_frames(route, batch, next);
                returned = seda::blocked(|| rows.iter().collect());
            }
            if !is_deepest {
                self.state.lock().derive(depth, chunk, returned);
                self.round(chunk, depth + 1, depths, reached, next);
            }
            if reached == until {
                return;
            }
        }
    }
}
