//! The Join stage.
//!
//! Batches update the joins' state one after another. Nested loops are then run side by side, from frozen copies of the sides.
//! A join can multiply its input, so a batch leaves in pieces of bounded size.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use parking_lot::Mutex;

use super::clause::{ClauseManager, Onward};
use super::per_statement::PerStatement;
use crate::codec::{Decoded, Decoder, Malformed};
use crate::data::{Batch, ClauseManagerMessage, Frame, FrameKind, Payload, Release, Spares, Step};
use crate::expr::Eval;
use crate::keyed::LOOK_AHEAD;
use crate::model::{Config, Notice, NoticeKind, StatementStats};
use crate::ops::{FrozenSides, Join};
use crate::plan::{JoinPlan, Plan};
use crate::value::Value;

const MOST_VALUES_IN_A_PIECE: usize = 1 << 17;
/// An event is a release and a combination.
const FRAMES_AHEAD: usize = 2 * LOOK_AHEAD;

pub struct JoinClauseManager {
    config: Arc<Config>,
    spares: Arc<Spares>,
    joins: Mutex<PerStatement<(Arc<Plan>, Join)>>,
    /// It has several threads, so nested loops are worth setting aside for them.
    has_helpers: AtomicBool,
}

/// A frame whose combinations are yet to be found.
struct Detached {
    frame: usize,
    plan: Arc<Plan>,
    frozen: FrozenSides,
}

struct Piece<'a> {
    stage: &'a JoinClauseManager,
    out: Box<Batch>,
    detached: Vec<Detached>,
    /// The rows that the frozen sides may be keeping alive.
    rows_detached: usize,
    /// The latest step that `max_derived_events` bounds, and the rows that it may still make. `None` once it is cut off.
    allowed: (Step, Option<usize>),
    eval: Eval,
}

impl JoinClauseManager {
    pub fn new(config: &Arc<Config>, spares: &Arc<Spares>) -> Self {
        Self { config: config.clone(), spares: spares.clone(), joins: Mutex::default(), has_helpers: false.into() }
    }
}

impl ClauseManager for JoinClauseManager {
    fn handle(&self, message: ClauseManagerMessage, onward: &mut Onward) {
        let ClauseManagerMessage::Evaluate(Payload::Frames(mut input)) = message else {
            let mut message = message;
            onward.in_order(|_| {
                let mut joins = self.joins.lock();
                joins.manage(&message, |plan| Some((Arc::clone(plan), Join::new(plan.join.as_ref()?))));
                joins.add_to_snapshot(&mut message, |(_, join), out| join.save(out));
            });
            return onward.pass(message);
        };
        let (out, allowed) = (self.spares.take(), (Step::LAST, None));
        let mut piece =
            Piece { stage: self, out, detached: Vec::new(), rows_detached: 0, allowed, eval: Eval::default() };
        onward.in_order(|onward| {
            let mut next = 0;
            loop {
                next = piece.fill(&mut input, next);
                if next == input.frames.len() {
                    break;
                }
                piece.run_detached(&input, onward);
                onward.pass_frames(piece.cut(&input));
            }
        });
        piece.run_detached(&input, onward);
        let mut last = piece.cut(&input);
        last.reached = input.reached;
        last.faults.append(&mut input.faults);
        last.notices.append(&mut input.notices);
        self.spares.give(input);
        onward.pass_frames(last);
    }

    fn load(&self, plans: &[Arc<Plan>], input: &mut Decoder) -> Decoded<()> {
        self.joins
            .lock()
            .load(plans, input, |(plan, join), input| join.load(plan.join.as_ref().ok_or(Malformed)?, input))
    }

    fn report(&self, plan: &Plan, stats: &mut StatementStats) {
        stats.pending +=
            self.joins.lock().of(plan).zip(plan.join.as_ref()).map_or(0, |(join, plan)| join.pending(plan) as u64);
    }

    fn set_threads(&self, threads: usize) {
        self.has_helpers.store(threads > 1, Ordering::Relaxed);
    }
}

/// Lets the joins that have frames from `first` on fetch what those will need.
#[inline(never)]
fn anticipate(joins: &PerStatement<(Arc<Plan>, Join)>, input: &Batch, first: usize) {
    let frames = &input.frames[first..input.frames.len().min(first + FRAMES_AHEAD)];
    let source_of = |frame: &Frame| match frame.kind {
        FrameKind::Release(release) if frame.rows == 1 => Some((frame.statement, usize::from(release.source))),
        _ => None,
    };
    let mut seen = smallvec::SmallVec::<[_; 8]>::new();
    for frame in frames {
        input.values[frame.start..frame.end].iter().take(8).for_each(Value::prefetch);
        seen.extend(source_of(frame).filter(|own| seen.len() < 8 && !seen.contains(own)));
    }
    for (statement, source) in seen {
        if let Some((Some(plan), join)) = joins.get(statement).map(|(plan, join)| (&plan.join, join)) {
            let own = frames.iter().filter(|frame| source_of(frame) == Some((statement, source)));
            join.anticipate(plan, source, own.map(|frame| &input.values[frame.start..frame.end]));
        }
    }
}

impl Piece<'_> {
    /// Takes the input's frames from `next` on until the piece is full, and returns where it stopped.
    fn fill(&mut self, input: &mut Batch, next: usize) -> usize {
        let mut joins = self.stage.joins.lock();
        let has_helpers = self.stage.has_helpers.load(Ordering::Relaxed);
        let most_rows = self.stage.config.max_join_rows;
        for (index, frame) in input.frames.iter().enumerate().skip(next) {
            if self.out.values.len() + self.rows_detached > MOST_VALUES_IN_A_PIECE {
                return index;
            }
            if index % FRAMES_AHEAD == 0 && input.frames.len() > 8 {
                anticipate(&joins, input, index);
            }
            let start = self.out.values.len();
            let rows = &mut input.values[frame.start..frame.end];
            let Some((plan, join, Some(clause))) =
                joins.get_mut(frame.statement).map(|(plan, join)| (&*plan, join, plan.join.as_ref()))
            else {
                self.out.values.extend(rows.iter_mut().map(std::mem::take));
                self.out.frames.push(Frame { start, end: self.out.values.len(), ..*frame });
                continue;
            };
            match frame.kind {
                FrameKind::Release(release) => join.release(clause, release, rows, &mut self.eval),
                FrameKind::Evict { source, bucket, keep_from } => join.evict(clause, source.into(), bucket, keep_from),
                FrameKind::Combine { is_partial: true, .. } => join.drop_frame(),
                FrameKind::Combine { allowance, .. } => {
                    let kind = FrameKind::Release(Release { bounds: join.bounds, ..Release::default() });
                    let mut combined = Frame { start, end: start, rows: 0, kind, ..*frame };
                    // What a bounded step may make depends on its earlier frames.
                    if let Some(frozen) = (has_helpers && allowance.is_none()).then(|| join.detach(clause)).flatten() {
                        self.rows_detached += frozen.rows_held();
                        self.detached.push(Detached { frame: self.out.frames.len(), plan: Arc::clone(plan), frozen });
                        self.out.frames.push(combined);
                    } else {
                        let rows = match allowance {
                            Some(allowance) => self.combine_within(allowance, frame.step, plan, clause, join),
                            None => join.combine(clause, most_rows, &mut self.out.values, &mut self.eval),
                        };
                        self.count(&mut combined, rows, plan);
                        self.out.frames.extend(Some(combined).filter(|frame| frame.rows > 0));
                    }
                }
                _ => self.out.frames.push(*frame),
            }
            Batch::charge(&mut self.out.faults, frame.statement, &mut self.eval);
        }
        input.frames.len()
    }

    /// As [`Join::combine`], but the frame that exceeds the step's allowance is empty, and so are those after it.
    fn combine_within(
        &mut self,
        allowance: u32,
        step: Step,
        plan: &Plan,
        clause: &JoinPlan,
        join: &mut Join,
    ) -> Option<usize> {
        if self.allowed.0 != step {
            self.allowed = (step, Some(allowance as usize));
        }
        let (config, Some(left)) = (&self.stage.config, self.allowed.1) else {
            join.drop_frame();
            return Some(0);
        };
        let rows = join.combine(clause, left.min(config.max_join_rows), &mut self.out.values, &mut self.eval);
        // A frame that was too large has cost as much as the largest.
        self.allowed.1 = left.checked_sub(rows.unwrap_or(config.max_join_rows + 1));
        if self.allowed.1.is_some() {
            return rows;
        }
        self.out.notices.push(Notice::of_too_many_derived_events(config.max_derived_events).about(&plan.id));
        Some(0)
    }

    fn count(&mut self, frame: &mut Frame, rows: Option<usize>, plan: &Plan) {
        (frame.rows, frame.end) = (rows.unwrap_or(0) as u32, self.out.values.len());
        if rows.is_none() {
            let limit = self.stage.config.max_join_rows;
            let message = format!("a frame was dropped: its join gave more than {limit} rows (`max_join_rows`)");
            self.out.notices.push(Notice::new(NoticeKind::Limit, message).about(&plan.id));
        }
    }

    fn run_detached(&mut self, input: &Batch, onward: &mut Onward) {
        let mut frames_sent = 0;
        for Detached { frame: index, plan, frozen } in std::mem::take(&mut self.detached) {
            let Some(clause) = &plan.join else { continue };
            if self.out.values.len() > 2 * MOST_VALUES_IN_A_PIECE {
                // The frames from this one on stay, and their rows with them.
                let mut waiting = self.out.frames.split_off(index - frames_sent);
                let mut full = self.cut(input);
                for frame in &mut waiting {
                    let start = self.out.values.len();
                    self.out.values.extend(full.values[frame.start..frame.end].iter_mut().map(std::mem::take));
                    (frame.start, frame.end) = (start, self.out.values.len());
                }
                (self.out.frames, frames_sent) = (waiting, index);
                onward.pass_frames(full);
            }
            let mut frame = Frame { start: self.out.values.len(), ..self.out.frames[index - frames_sent] };
            let combinations = frozen.combinations(clause, self.stage.config.max_join_rows, &mut self.eval);
            frozen.write(clause, combinations.as_deref().unwrap_or_default(), &mut self.out.values);
            self.count(&mut frame, combinations.map(|all| all.len()), &plan);
            self.out.frames[index - frames_sent] = frame;
            Batch::charge(&mut self.out.faults, plan.index, &mut self.eval);
        }
        self.rows_detached = 0;
    }

    fn cut(&mut self, input: &Batch) -> Box<Batch> {
        let mut piece = std::mem::replace(&mut self.out, self.stage.spares.take());
        (piece.depth, piece.is_deepest, piece.way_back) = (input.depth, input.is_deepest, input.way_back.clone());
        piece
    }
}
