//! What one round through the clause stages carries: the frames of many steps and statements, in order.

use std::ops::Range;
use std::sync::mpsc;

use parking_lot::Mutex;

use super::{Position, Step};
use crate::expr::{Eval, Faults};
use crate::model::{Notice, NoticeKind, StatementId};
use crate::value::{Value, clear_values};

#[derive(Default)]
pub struct Batch {
    pub frames: Vec<Frame>,
    /// The frames' rows, end to end. Their width is the statement's, for the stage that they have reached.
    pub values: Vec<Value>,
    /// Where a stage builds rows, before it swaps them with `values`.
    pub scratch: Vec<Value>,
    pub depth: usize,
    /// No deeper statement is to run, so everything up to `reached` can be delivered.
    pub is_deepest: bool,
    /// The last step of the round. `None` in all pieces but the last, if Join has cut the batch up.
    pub reached: Option<Step>,
    /// The way back to From, if deeper statements wait for these rows. It is unbounded, so it never blocks.
    pub way_back: Option<mpsc::Sender<Returned>>,
    pub faults: Vec<(u32, Faults)>,
    pub notices: Vec<Notice>,
}

/// Rows on their way to becoming events.
pub struct Returned {
    pub frames: Vec<Frame>,
    pub values: Vec<Value>,
    /// All rows of the batch, which the ListenersManager now holds.
    pub rows_held: usize,
}

#[derive(Debug, Clone, Copy)]
pub struct Frame {
    /// The statement's index.
    pub statement: u32,
    pub rows: u32,
    /// The values set aside for its rows. A later stage may leave fewer rows in them.
    pub start: usize,
    pub end: usize,
    pub step: Step,
    pub kind: FrameKind,
}

#[derive(Debug, Clone, Copy)]
pub enum FrameKind {
    /// Rows that need nothing said of them.
    Rows,
    Release(Release),
    /// Only evicts: the events of the bucket before number `keep_from` have left the window.
    Evict {
        source: u16,
        bucket: u32,
        keep_from: u64,
    },
    /// All sources of a join have taken the event or deadline.
    Combine {
        /// A window lacks events that the statement's rows depend on, so there are to be none.
        is_partial: bool,
        allowance: Option<u32>,
    },
    /// A defined event, which starts at `begin` and may end earlier in its step than it was made.
    Match {
        begin: Position,
        ends_early: Option<std::num::NonZeroU64>,
    },
    /// Lets `ONCE` forget keys on a quiet stream.
    Sweep,
    Expired,
}

#[derive(Debug, Clone, Copy, Default)]
pub struct Release {
    pub source: u16,
    /// The window of one `PER` key.
    pub bucket: u32,
    /// The bucket's earlier events before this number are no longer held.
    pub keep_from: u64,
    pub bounds: (i64, i64),
}

impl Frame {
    #[inline]
    pub fn range(&self, width: usize) -> Range<usize> {
        self.start..self.start + self.rows as usize * width
    }
}

impl Batch {
    /// Charges the trouble that `eval` has met to a statement.
    #[inline]
    pub fn charge(faults: &mut Vec<(u32, Faults)>, statement: u32, eval: &mut Eval) {
        if !eval.faults.is_empty() {
            let charge = (statement, std::mem::take(&mut eval.faults));
            if !faults.iter().rev().take(8).any(|known| *known == charge) {
                faults.push(charge);
            }
        }
    }
}

/// Emptied batches, kept for their allocations.
#[derive(Default)]
#[allow(clippy::vec_box, reason = "batches travel boxed, and the box is reused too")]
pub struct Spares(Mutex<Vec<Box<Batch>>>);

impl Spares {
    const MOST: usize = 8;
    const LARGEST: usize = 1 << 18;

    pub fn take(&self) -> Box<Batch> {
        self.0.lock().pop().unwrap_or_default()
    }

    pub fn give(&self, mut batch: Box<Batch>) {
        batch.frames.clear();
        clear_values(&mut batch.values);
        clear_values(&mut batch.scratch);
        batch.faults.clear();
        batch.notices.clear();
        (batch.way_back, batch.reached, batch.is_deepest) = (None, None, false);
        let mut spares = self.0.lock();
        if spares.len() < Self::MOST && batch.values.capacity().max(batch.scratch.capacity()) <= Self::LARGEST {
            spares.push(batch);
        }
    }
}

/// Where an operator of the From stage puts what it makes in a step.
pub struct Outbox<'a> {
    pub batch: &'a mut Batch,
    pub step: Step,
    /// The time of the event being taken, or of the deadline being fired. It is the step's, but for the events that
    /// the end of a period makes, which are a microsecond earlier.
    pub now: i64,
    /// The rows that this depth's joins may make in the step, if `max_derived_events` bounds it.
    pub allowance: Option<u32>,
    pub eval: Eval,
}

impl<'a> Outbox<'a> {
    pub fn new(batch: &'a mut Batch) -> Self {
        Self { batch, step: Step::default(), now: 0, allowance: None, eval: Eval::default() }
    }

    /// Ends a frame whose rows were pushed onto the batch's values from `start` on.
    #[inline(always)]
    pub fn frame(&mut self, statement: u32, kind: FrameKind, start: usize, rows: usize) {
        let (end, step) = (self.batch.values.len(), &self.step);
        // As `push_with` does, this writes it in place.
        self.batch.frames.extend(std::iter::once_with(|| Frame {
            statement,
            rows: rows as u32,
            start,
            end,
            step: *step,
            kind,
        }));
    }

    #[inline(always)]
    pub fn signal(&mut self, statement: u32, kind: FrameKind) {
        // Its empty range must fit any batch, since Join moves it to a new one as it is.
        let step = &self.step;
        self.batch.frames.extend(std::iter::once_with(|| Frame {
            statement,
            rows: 0,
            start: 0,
            end: 0,
            step: *step,
            kind,
        }));
    }

    /// Emits one defined event.
    pub fn emit(
        &mut self,
        statement: u32,
        begin: Position,
        end: Option<Position>,
        row: impl IntoIterator<Item = Value>,
    ) {
        let start = self.batch.values.len();
        self.batch.values.extend(row);
        let ends_early = end.and_then(|end| end.within_step().try_into().ok());
        self.frame(statement, FrameKind::Match { begin, ends_early }, start, 1);
    }

    #[inline]
    pub fn charge(&mut self, statement: u32) {
        Batch::charge(&mut self.batch.faults, statement, &mut self.eval);
    }

    pub fn report_limit(&mut self, statement: &StatementId, message: String) {
        self.batch.notices.push(Notice::new(NoticeKind::Limit, message).about(statement));
    }
}
