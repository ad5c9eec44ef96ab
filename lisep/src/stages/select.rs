//! The Select stage. Statements that remember something between frames are served in order; the rest side by side.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use parking_lot::Mutex;

use super::clause::{ClauseManager, Clauses, Onward};
use super::per_statement::PerStatement;
use crate::codec::{Decoded, Decoder};
use crate::data::{Batch, ClauseManagerMessage, Payload};
use crate::expr::Eval;
use crate::model::{Stage, StatementStats};
use crate::ops::{Memory, project};
use crate::plan::Plan;
use crate::value::clear_values;

#[derive(Default)]
pub struct SelectClauseManager {
    plans: Clauses,
    /// The statements whose rows need no work. Most have such rows, so their plans stay out of the cache.
    verbatim: Mutex<PerStatement<()>>,
    /// Most frames of the last batch had to be served in order, so a second thread would only wait.
    is_serial: AtomicBool,
    memories: Mutex<PerStatement<(Arc<Plan>, Memory)>>,
}

impl ClauseManager for SelectClauseManager {
    fn handle(&self, message: ClauseManagerMessage, onward: &mut Onward) {
        let Self { plans, verbatim, is_serial, memories } = self;
        let ClauseManagerMessage::Evaluate(Payload::Frames(mut batch)) = message else {
            let mut message = message;
            onward.in_order(|_| {
                memories.lock().add_to_snapshot(&mut message, |(_, memory), out| memory.save(out));
                plans.manage(Stage::Select, &message);
                verbatim.lock().manage(&message, |plan| plan.selects_verbatim().then_some(()));
                memories
                    .lock()
                    .manage(&message, |plan| Memory::is_needed(plan).then(|| (Arc::clone(plan), Memory::default())));
            });
            return onward.pass(message);
        };
        let mut eval = Eval::default();
        let mut left = batch.frames.len();
        let plans = onward.in_order(|_| {
            let verbatim = verbatim.lock();
            if batch.frames.iter().all(|frame| verbatim.get(frame.statement).is_some()) {
                return None;
            }
            let mut memories = memories.lock();
            for index in 0..batch.frames.len() {
                if let Some((plan, memory)) = memories.get_mut(batch.frames[index].statement) {
                    serve(plan, memory, &mut batch, index, &mut eval);
                    left -= 1;
                }
            }
            Some(plans.read())
        });
        let Some(plans) = plans else { return onward.pass_frames(batch) };
        is_serial.store(left * 2 < batch.frames.len(), Ordering::Relaxed);
        if left > 0 {
            let mut nothing = Memory::default();
            for index in 0..batch.frames.len() {
                if let Some(plan) = plans.get(batch.frames[index].statement).filter(|plan| !Memory::is_needed(plan)) {
                    serve(plan, &mut nothing, &mut batch, index, &mut eval);
                }
            }
        }
        drop(plans);
        std::mem::swap(&mut batch.values, &mut batch.scratch);
        clear_values(&mut batch.scratch);
        onward.pass_frames(batch);
    }

    fn load(&self, plans: &[Arc<Plan>], input: &mut Decoder) -> Decoded<()> {
        self.memories.lock().load(plans, input, |(_, memory), input| memory.load(input))
    }

    fn report(&self, plan: &Plan, stats: &mut StatementStats) {
        stats.keys += self.memories.lock().of(plan).map_or(0, |memory| memory.keys() as u64);
    }

    fn is_serial(&self) -> bool {
        self.is_serial.load(Ordering::Relaxed)
    }
}

#[inline(always)]
fn serve(plan: &Plan, memory: &mut Memory, batch: &mut Batch, index: usize, eval: &mut Eval) {
    let (frame, start) = (&mut batch.frames[index], batch.scratch.len());
    frame.rows = project(plan, memory, frame, &batch.values, &mut batch.scratch, eval);
    (frame.start, frame.end) = (start, batch.scratch.len());
    Batch::charge(&mut batch.faults, plan.index, eval);
}
