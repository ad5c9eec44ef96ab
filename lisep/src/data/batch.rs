//! What one round through the clause stages carries: the frames of many steps and statements, in order.

use std::ops::Range;
use std::sync::mpsc;

use parking_lot::Mutex;

use super::{Position, Step};
use crate::expr::{Eval, Faults, KeyKinds};
use crate::model::Notice;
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
    /// The nested loops that From has left for the Join stage's threads.
    pub searches: Vec<Option<Search>>,
    /// The rows that those keep from being freed.
    pub rows_searched: usize,
    /// Only in a shard's own batch.
    pub ties: Vec<Tie>,
    pub troubles: Vec<Trouble>,
    pub notices: Vec<(Step, Notice)>,
    /// No notice of an earlier step is to come.
    pub ends_chunk: bool,
}

/// Appends a frame's rows and counts them, unless they are too many.
pub type Search = Box<dyn FnOnce(&mut Vec<Value>, &mut Eval) -> Result<usize, Box<Notice>> + Send>;

/// Orders the frames that one statement makes for different keys at once. It is made of places in the input.
pub type Tie = (u64, Position, Position, u64);

/// What may become a statement's warning.
pub struct Trouble {
    pub statement: u32,
    pub step: Step,
    pub faults: Faults,
    pub key_kinds: KeyKinds,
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
    /// These two order the frames that different shards make in one step: the number of the event or the deadlines
    /// among those that the step takes, and 0 or one more than a place in the batch's ties.
    pub turn: u32,
    pub tie: u32,
    pub kind: FrameKind,
}

#[derive(Debug, Clone, Copy)]
pub enum FrameKind {
    /// Rows that need nothing said of them.
    Rows,
    Release(Release),
    /// From a window to its join: the events of the bucket before number `keep_from` have left the window.
    Evict {
        source: u16,
        bucket: u32,
        keep_from: u64,
    },
    /// Its rows are yet to be found, by the search in that place.
    Unjoined {
        search: usize,
        bounds: (i64, i64),
    },
    /// A defined event, which starts at `begin` and may end earlier in its step than it was made.
    Match {
        begin: Position,
        ends_early: Option<std::num::NonZeroU64>,
    },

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
    /// It makes one frame with the others of its step and bounds.
    pub is_part: bool,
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
    pub fn charge(troubles: &mut Vec<Trouble>, statement: u32, step: &Step, eval: &mut Eval) {
        if !eval.faults.is_empty() {
            let faults = std::mem::take(&mut eval.faults);
            let is_known =
                |known: &Trouble| (known.statement, known.faults) == (statement, faults) && known.step <= *step;
            if !troubles.iter().rev().take(8).any(is_known) {
                troubles.push(Trouble { statement, step: *step, faults, key_kinds: KeyKinds::default() });
            }
        }
    }

    /// Makes one of the last two frames, if they are parts of one.
    #[inline]
    pub fn join_last_parts(&mut self) {
        if let [.., first, second] = &mut self.frames[..]
            && let (FrameKind::Release(own), FrameKind::Release(other)) = (&first.kind, &second.kind)
            && own.is_part
            && (first.statement, first.step, first.end, own.bounds)
                == (second.statement, second.step, second.start, other.bounds)
        {
            (first.rows, first.end) = (first.rows + second.rows, second.end);
            self.frames.pop();
        }
    }

    /// Moves in a frame of another batch, whose values and searches these are.
    #[inline]
    pub fn take_frame(&mut self, frame: &Frame, values: &mut [Value], searches: &mut [Option<Search>]) {
        let (start, mut kind) = (self.values.len(), frame.kind);
        self.values.extend(values[frame.start..frame.end].iter_mut().map(std::mem::take));
        if let FrameKind::Unjoined { search, .. } = &mut kind {
            self.searches.push(searches[*search].take());
            *search = self.searches.len() - 1;
        }
        self.frames.push(Frame { start, end: self.values.len(), kind, ..*frame });
    }

    /// For its allocations. Those of windows that have all ended at once are too large.
    pub fn is_worth_keeping(&self) -> bool {
        self.values.capacity().max(self.scratch.capacity()) <= 1 << 18 && self.frames.capacity() <= 1 << 15
    }

    pub fn clear(&mut self) {
        self.frames.clear();
        clear_values(&mut self.values);
        clear_values(&mut self.scratch);
        self.searches.clear();
        self.rows_searched = 0;
        self.ties.clear();
        self.troubles.clear();
        self.notices.clear();
        (self.way_back, self.reached, self.is_deepest, self.ends_chunk) = (None, None, false, false);
    }
}

/// Emptied batches, kept for their allocations.
#[derive(Default)]
#[allow(clippy::vec_box, reason = "batches travel boxed, and the box is reused too")]
pub struct Spares(Mutex<Vec<Box<Batch>>>);

impl Spares {
    const MOST: usize = 8;

    pub fn take(&self) -> Box<Batch> {
        self.0.lock().pop().unwrap_or_default()
    }

    pub fn give(&self, mut batch: Box<Batch>) {
        batch.clear();
        let mut spares = self.0.lock();
        if spares.len() < Self::MOST && batch.is_worth_keeping() {
            spares.push(batch);
        }
    }
}
