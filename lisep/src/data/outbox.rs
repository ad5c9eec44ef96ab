//! Where an operator of the From stage puts what it makes in a step.

use super::{Batch, Frame, FrameKind, Phase, Position, Release, Step, Tie, Trouble};
use crate::expr::{Eval, Faults, KeyKinds};
use crate::model::{Notice, NoticeKind, StatementId};
use crate::value::Value;

pub struct Outbox<'a> {
    pub batch: &'a mut Batch,
    pub step: Step,
    /// The time of the event being taken, or of the deadline being fired. It is the step's, but for the events that
    /// the end of a period makes, which are a microsecond earlier.
    pub now: i64,
    /// Deadlines up to this one are being fired.
    pub due: (i64, Phase),
    /// The time of the input item that the deadlines come before.
    pub clock_goes_to: i64,
    /// That event's. Serial numbers rise in the order in which a statement takes events, whichever shard they go to.
    pub serial: u64,
    /// The rows that this depth's joins may still make in the step, if `max_derived_events` bounds it.
    pub allowance: Option<Allowance>,
    /// A table must not grow.
    pub tables_are_full: bool,
    /// The frames will be merged with other shards'.
    pub is_merged: bool,
    /// For the next frames, as in [`Frame`].
    turn: u32,
    tie: u32,
    pub eval: Eval,
}

#[derive(Clone, Copy)]
pub enum Allowance {
    Rows(usize),
    /// A frame has exceeded it, and the step's later ones are dropped with no further word.
    Spent,
}

impl<'a> Outbox<'a> {
    pub fn new(batch: &'a mut Batch) -> Self {
        let (step, eval) = Default::default();
        let (tables_are_full, is_merged) = (false, false);
        Self {
            batch,
            step,
            now: 0,
            due: (0, Phase::PeriodEnd),
            clock_goes_to: 0,
            serial: 0,
            allowance: None,
            tables_are_full,
            is_merged,
            turn: 0,
            tie: 0,
            eval,
        }
    }

    /// Goes on to the step's next event, or to its deadlines.
    #[inline(always)]
    pub fn begin_turn(&mut self, turn: u32) {
        (self.turn, self.tie) = (turn, 0);
    }

    /// Where one turn gives frames of several keys, says what orders the next among them. It must not fall.
    #[inline(always)]
    pub fn order_by(&mut self, tie: impl FnOnce() -> Tie) {
        if self.is_merged {
            self.batch.ties.push(tie());
            self.tie = self.batch.ties.len() as u32;
        }
    }

    /// Ends a frame whose rows were pushed onto the batch's values from `start` on.
    #[inline(always)]
    pub fn frame(&mut self, statement: u32, kind: FrameKind, start: usize, rows: usize) {
        let (end, step, turn, tie) = (self.batch.values.len(), &self.step, self.turn, self.tie);
        // As `push_with` does, this writes it in place.
        let frame = || Frame { statement, rows: rows as u32, start, end, step: *step, turn, tie, kind };
        self.batch.frames.extend(std::iter::once_with(frame));
    }

    /// As [`frame`](Self::frame), for one group of a window whose groups all go into one.
    #[inline]
    pub fn part_of_frame(&mut self, statement: u32, bounds: (i64, i64), start: usize, rows: usize) {
        self.frame(statement, FrameKind::Release(Release { bounds, is_part: true, ..Release::default() }), start, rows);
        if !self.is_merged {
            self.batch.join_last_parts();
        }
    }

    #[inline(always)]
    pub fn signal(&mut self, statement: u32, kind: FrameKind) {
        self.frame(statement, kind, self.batch.values.len(), 0);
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
        Batch::charge(&mut self.batch.troubles, statement, &self.step, &mut self.eval);
    }

    /// Keys that are kept apart are never compared, yet `'7'` beside `7` deserves a warning.
    #[cold]
    pub fn report_key_kinds(&mut self, statement: u32, key_kinds: KeyKinds) {
        self.batch.troubles.push(Trouble { statement, step: self.step, faults: Faults::default(), key_kinds });
    }

    pub fn report(&mut self, notice: Notice) {
        self.batch.notices.push((self.step, notice));
    }

    pub fn report_limit(&mut self, statement: &StatementId, message: String) {
        self.report(Notice::new(NoticeKind::Limit, message).about(statement));
    }
}
