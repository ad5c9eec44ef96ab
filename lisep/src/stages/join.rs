//! The Join stage.
//!
//! Batches update the joins' state one after another. Nested loops are then run side by side, from snapshots.
//! A join can multiply its input, so a batch leaves in pieces of bounded size.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use super::{Onward, Slots};
use crate::api::Shared;
use crate::expr::Eval;
use crate::flow::{Batch, ClauseManagerMessage, Evaluation, Frame, FrameKind, Release, Step};
use crate::ops::join::{Join, Snapshot};
use crate::plan::{JoinPlan, Plan};
use crate::snapshot::{Decoded, Decoder, Malformed};
use crate::{Notice, NoticeKind};

const MOST_VALUES_IN_A_PIECE: usize = 1 << 17;

pub type Joins = Slots<(Arc<Plan>, Join)>;

/// A frame whose combinations are yet to be found.
struct Detached {
    frame: usize,
    plan: Arc<Plan>,
    snapshot: Snapshot,
}

struct Piece<'a> {
    shared: &'a Shared,
    out: Box<Batch>,
    detached: Vec<Detached>,
    /// The rows that the snapshots may be keeping alive.
    rows_detached: usize,
    /// The latest step that `max_derived_events` bounds, and the rows that it may still make. `None` once it is cut off.
    allowed: (Step, Option<usize>),
    eval: Eval,
}

pub fn handle(shared: &Shared, message: ClauseManagerMessage, onward: &mut Onward) {
    let ClauseManagerMessage::Evaluate(Evaluation::Frames(mut input)) = message else {
        let mut message = message;
        onward.in_order(|_| {
            let mut joins = shared.joins.lock();
            joins.manage(&message, |plan| Some((Arc::clone(plan), Join::new(plan.join.as_ref()?))));
            joins.add_to_snapshot(&mut message, |(_, join), out| join.save(out));
        });
        return onward.pass(message);
    };
    let (out, allowed) = (shared.spares.take(), (Step::LAST, None));
    let mut piece = Piece { shared, out, detached: Vec::new(), rows_detached: 0, allowed, eval: Eval::default() };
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
    shared.spares.give(input);
    onward.pass_frames(last);
}

pub fn load(shared: &Shared, plans: &[Arc<Plan>], input: &mut Decoder) -> Decoded<()> {
    shared.joins.lock().load(plans, input, |(plan, join), input| join.load(plan.join.as_ref().ok_or(Malformed)?, input))
}

impl Piece<'_> {
    /// Takes the input's frames from `next` on until the piece is full, and returns where it stopped.
    fn fill(&mut self, input: &mut Batch, next: usize) -> usize {
        let mut joins = self.shared.joins.lock();
        let has_helpers = self.shared.join_has_helpers.load(Ordering::Relaxed);
        let most_rows = self.shared.config.max_join_rows;
        for (index, frame) in input.frames.iter().enumerate().skip(next) {
            if self.out.values.len() + self.rows_detached > MOST_VALUES_IN_A_PIECE {
                return index;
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
                FrameKind::Retire { source, bucket, keep_from } => {
                    join.retire(clause, source.into(), bucket, keep_from)
                }
                FrameKind::Combine { is_partial: true, .. } => join.drop_frame(),
                FrameKind::Combine { allowance, .. } => {
                    let kind = FrameKind::Release(Release { bounds: join.bounds, ..Release::default() });
                    let mut combined = Frame { start, end: start, rows: 0, kind, ..*frame };
                    // What a bounded step may make depends on its earlier frames.
                    if let Some(snapshot) = (has_helpers && allowance.is_none()).then(|| join.detach(clause)).flatten()
                    {
                        self.rows_detached += snapshot.rows_held();
                        self.detached.push(Detached { frame: self.out.frames.len(), plan: Arc::clone(plan), snapshot });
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
        let (config, Some(left)) = (&self.shared.config, self.allowed.1) else {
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
            let limit = self.shared.config.max_join_rows;
            let message = format!("a frame was dropped: its join gave more than {limit} rows (`max_join_rows`)");
            self.out.notices.push(Notice::new(NoticeKind::Limit, message).about(&plan.id));
        }
    }

    fn run_detached(&mut self, input: &Batch, onward: &mut Onward) {
        let mut frames_sent = 0;
        for Detached { frame: index, plan, snapshot } in std::mem::take(&mut self.detached) {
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
            let combinations = snapshot.combinations(clause, self.shared.config.max_join_rows, &mut self.eval);
            snapshot.write(clause, combinations.as_deref().unwrap_or_default(), &mut self.out.values);
            self.count(&mut frame, combinations.map(|all| all.len()), &plan);
            self.out.frames[index - frames_sent] = frame;
            Batch::charge(&mut self.out.faults, plan.slot, &mut self.eval);
        }
        self.rows_detached = 0;
    }

    fn cut(&mut self, input: &Batch) -> Box<Batch> {
        let mut piece = std::mem::replace(&mut self.out, self.shared.spares.take());
        (piece.depth, piece.is_deepest, piece.way_back) = (input.depth, input.is_deepest, input.way_back.clone());
        piece
    }
}
