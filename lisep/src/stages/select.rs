//! The Select stage. Statements that remember something between frames are served in order; the rest side by side.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use super::{Clauses, Onward, Slots};
use crate::api::Shared;
use crate::expr::Eval;
use crate::flow::{Batch, ClauseManagerMessage, Evaluation, Stage};
use crate::ops::projection::{Memory, project};
use crate::plan::Plan;
use crate::snapshot::{Decoded, Decoder};
use crate::value::clear_values;

#[derive(Default)]
pub struct Selects {
    plans: Clauses,
    /// The statements whose rows need no work. Most have such rows, so their plans stay out of the cache.
    verbatim: parking_lot::Mutex<Slots<()>>,
    /// Most frames of the last batch had to be served in order, so a second thread would only wait.
    pub is_serial: AtomicBool,
    pub memories: parking_lot::Mutex<Slots<(Arc<Plan>, Memory)>>,
}

pub fn handle(shared: &Shared, message: ClauseManagerMessage, onward: &mut Onward) {
    let Selects { plans, verbatim, is_serial, memories } = &shared.selects;
    let ClauseManagerMessage::Evaluate(Evaluation::Frames(mut batch)) = message else {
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

pub fn load(shared: &Shared, plans: &[Arc<Plan>], input: &mut Decoder) -> Decoded<()> {
    shared.selects.memories.lock().load(plans, input, |(_, memory), input| memory.load(input))
}

#[inline(always)]
fn serve(plan: &Plan, memory: &mut Memory, batch: &mut Batch, index: usize, eval: &mut Eval) {
    let (frame, start) = (&mut batch.frames[index], batch.scratch.len());
    frame.rows = project(plan, memory, frame, &batch.values, &mut batch.scratch, eval);
    (frame.start, frame.end) = (start, batch.scratch.len());
    Batch::charge(&mut batch.faults, plan.slot, eval);
}
