//! The From stage: it runs each chunk of events through every depth of statements.
//!
//! ```text
//! round(depth):  run steps until the batch is full  ─►  send it on  ─►  wait for its derived events
//!                ▲                                                                   │
//!                └──────────  round(depth + 1), up to the step reached  ◄────────────┘
//! ```
//!
//! Deeper statements catch up after each batch, so one chunk never has more than a batch per depth in flight. Within a
//! round the shards run side by side (`shards.rs`).

mod crew;
mod level;
mod merge;
mod node;
mod nodes;
mod readers;
mod shards;
mod state;

use std::ops::Range;
use std::sync::{Arc, mpsc};

pub use crew::CrewLoad;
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
    /// A batch has been sent, whose notices wait for the end of the chunk.
    is_chunk_open: bool,
}

fn pass_frames(route: Route, batch: Box<Batch>, next: Next) {
    next(route, ClauseManagerMessage::Evaluate(Payload::Frames(batch)));
}

impl FromClauseManager {
    pub fn new(config: &Arc<Config>, reader: TimeReader, spares: &Arc<Spares>) -> Self {
        let state = Arc::new(Mutex::new(FromState::new(config, reader)));
        Self {
            state,
            rounds: Rounds { spares: Arc::clone(spares), unused: None, frames_are_held: false, is_chunk_open: false },
        }
    }

    /// Any message but that of a chunk, which goes to [`run`](Self::run).
    pub fn handle(&mut self, message: ClauseManagerMessage, next: Next) {
        match message {
            ClauseManagerMessage::Evaluate(Payload::Schema(schema)) => self.state.lock().change_schema(&schema),
            // From learns of a statement last, and forgets it first.
            ClauseManagerMessage::Store(plan) => {
                let replaced = self.state.lock().revoke(plan.index);
                next(plan.route().union(replaced), ClauseManagerMessage::Store(Arc::clone(&plan)));
                self.state.lock().store(&plan);
            }
            ClauseManagerMessage::Revoke(index) => {
                let route = self.state.lock().revoke(index);
                next(route, message);
            }
            ClauseManagerMessage::Evaluate(Payload::Snapshot(mut snapshot)) => {
                self.state.lock().save(&mut snapshot);
                next(Route::default(), ClauseManagerMessage::Evaluate(Payload::Snapshot(snapshot)));
            }
            ClauseManagerMessage::Evaluate(Payload::BeginSwap(swap)) => self.state.lock().begin_swap(&swap),
            ClauseManagerMessage::Evaluate(Payload::EndSwap(swap)) => self.state.lock().end_swap(&swap),
            ClauseManagerMessage::Evaluate(Payload::Emptying(table)) => {
                let mut deletions = self.state.lock().empty_table(table);
                self.run(&mut deletions, next);
            }
            ClauseManagerMessage::Evaluate(Payload::Look(look)) => look(),
            other => next(Route::default(), other),
        }
    }

    /// Returns the clock after the chunk.
    pub fn run(&mut self, chunk: &mut Events, next: Next) -> i64 {
        let mut state = self.state.lock();
        match state.next_audit(chunk, 0) {
            None => self.rounds.run_chunk(&mut state, chunk, next),
            due => self.rounds.run_with_audits(&mut state, chunk, due, next),
        }
        state.clock().now()
    }
}

impl Rounds {
    #[inline]
    fn run_chunk(&mut self, state: &mut MutexGuard<FromState>, chunk: &mut Events, next: Next) {
        let depths = state.begin_chunk(chunk);
        self.run(state, chunk, 0..depths, Step::LAST, next);
        state.end_chunk(chunk);
    }

    /// The state is weighed after certain events, wherever in a chunk they are. `due` is how many items come before that.
    #[inline(never)]
    fn run_with_audits(
        &mut self,
        state: &mut MutexGuard<FromState>,
        chunk: &mut Events,
        mut due: Option<usize>,
        next: Next,
    ) {
        let mut start = 0;
        while let Some(end) = due {
            self.run_chunk(state, &mut chunk.move_out(start..end), next);
            let mut consequences = state.audit();
            self.run_chunk(state, &mut consequences, next);
            (start, due) = (end, state.next_audit(chunk, end));
        }
        self.run_chunk(state, &mut chunk.move_out(start..chunk.items.len()), next);
    }

    /// The lock is let go while anything is sent, so `stats` works behind a stalled listener, and inside one.
    fn run(
        &mut self,
        state: &mut MutexGuard<FromState>,
        chunk: &mut Events,
        depths: Range<usize>,
        until: Step,
        next: Next,
    ) {
        let (depth, is_deepest) = (depths.start, depths.start + 1 == depths.end);
        loop {
            let mut batch = self.unused.take().unwrap_or_else(|| self.spares.take());
            let (reached, route) = state.run(depth, chunk, until, &mut batch);
            batch.ends_chunk = is_deepest && reached == Step::LAST;
            if batch.ends_chunk {
                state.add_notices(chunk, &mut batch);
            }
            let has_news = !(batch.frames.is_empty() && batch.troubles.is_empty() && batch.notices.is_empty());
            // Where From has made the finished rows, they need not come back to it.
            let is_finished = route.union(FINISHED) == FINISHED;
            if !is_deepest && is_finished {
                let rows = batch.frames.iter().map(|frame| frame.rows as usize).sum();
                state.derive(depth, chunk, rows, [(&batch.frames[..], &batch.values[..])]);
            }
            if has_news || (is_deepest && self.frames_are_held) || (batch.ends_chunk && self.is_chunk_open) {
                self.is_chunk_open = !batch.ends_chunk;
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
