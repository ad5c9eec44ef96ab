//! The Select stage. Statements with `ONCE` are served in order; the rest side by side.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use parking_lot::Mutex;

use super::clause::{ClauseManager, Clauses, Onward};
use super::per_statement::PerStatement;
use crate::codec::{Decoded, Decoder};
use crate::data::{Batch, ClauseManagerMessage, Payload};
use crate::expr::{Eval, hash_of_columns};
use crate::keyed::LOOK_AHEAD;
use crate::model::{Stage, StatementStats};
use crate::ops::{OldGroups, Once, project};
use crate::plan::{Plan, SourcePlan};
use crate::value::clear_values;

#[derive(Default)]
pub struct SelectClauseManager {
    plans: Clauses,
    /// The statements whose rows need no work. Most have such rows, so their plans stay out of the cache.
    verbatim: Mutex<PerStatement<()>>,
    /// Most frames of the last batch had to be served in order, so a second thread would only wait.
    is_serial: AtomicBool,
    onces: Mutex<PerStatement<(Arc<Plan>, Once)>>,
}

impl ClauseManager for SelectClauseManager {
    fn handle(&self, message: ClauseManagerMessage, onward: &mut Onward) {
        let Self { plans, verbatim, is_serial, onces } = self;
        let ClauseManagerMessage::Evaluate(Payload::Frames(mut batch)) = message else {
            let mut message = message;
            onward.in_order(|_| {
                onces.lock().add_to_snapshot(&mut message, |(_, once), out| _ = out.put(once));
                plans.manage(Stage::Select, &message);
                verbatim.lock().manage(&message, |plan| plan.selects_verbatim().then_some(()));
                onces
                    .lock()
                    .manage(&message, |plan| plan.output.once.as_ref().map(|_| (Arc::clone(plan), Once::default())));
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
            let (mut onces, mut anticipated) = (onces.lock(), 0);
            for index in 0..batch.frames.len() {
                if let Some((plan, once)) = onces.get_mut(batch.frames[index].statement) {
                    if index >= anticipated && batch.frames.len() > 1 {
                        anticipated = index + anticipate(plan, once, &batch, index);
                    }
                    serve(plan, once, &mut batch, index, &mut eval);
                    left -= 1;
                }
            }
            Some(plans.read())
        });
        let Some(plans) = plans else { return onward.pass_frames(batch) };
        is_serial.store(left * 2 < batch.frames.len(), Ordering::Relaxed);
        if left > 0 {
            let mut nothing = Once::default();
            for index in 0..batch.frames.len() {
                if let Some(plan) = plans.get(batch.frames[index].statement).filter(|plan| plan.output.once.is_none()) {
                    serve(plan, &mut nothing, &mut batch, index, &mut eval);
                }
            }
        }
        drop(plans);
        std::mem::swap(&mut batch.values, &mut batch.scratch);
        clear_values(&mut batch.scratch);
        onward.pass_frames(batch);
    }

    fn report(&self, plan: &Plan, stats: &mut StatementStats) {
        stats.keys += self.onces.lock().of(plan).map_or(0, |once| once.len() as u64);
    }

    fn is_serial(&self) -> bool {
        self.is_serial.load(Ordering::Relaxed)
    }
}

impl SelectClauseManager {
    /// Takes its part of a snapshot. Returns by index the groups that version 1 of the format has here.
    pub fn load(&self, plans: &[Arc<Plan>], input: &mut Decoder) -> Decoded<BTreeMap<u32, OldGroups>> {
        let (mut onces, mut old) = (self.onces.lock(), BTreeMap::new());
        for plan in plans {
            let had_groups = |own: &Arc<SourcePlan>| own.summary.iter().any(|summary| summary.was_kept_by_select);
            let is_stored =
                plan.output.once.is_some() || (input.version() == 1 && plan.lone_source().is_some_and(had_groups));
            input.expect(is_stored)?;
            if is_stored && input.version() == 1 {
                old.insert(plan.index, input.get()?);
            }
            if let Some((stored, (_, once))) =
                is_stored.then(|| input.get()).transpose()?.zip(onces.get_mut(plan.index))
            {
                *once = stored;
            }
        }
        Ok(old)
    }
}

/// Fetches the keys of the statement's rows in the frames from `first` on. Returns how many frames it has looked at.
#[inline(never)]
fn anticipate(plan: &Plan, once: &Once, batch: &Batch, first: usize) -> usize {
    let frames =
        batch.frames[first..].iter().take(LOOK_AHEAD).filter(|frame| frame.statement == plan.index && frame.rows > 0);
    let keys = plan.output.once.as_ref().map_or(&[][..], |(keys, _)| keys);
    once.anticipate(frames.filter_map(|frame| hash_of_columns(keys, &batch.values[frame.start..frame.end])));
    LOOK_AHEAD
}

#[inline(always)]
fn serve(plan: &Plan, once: &mut Once, batch: &mut Batch, index: usize, eval: &mut Eval) {
    let (frame, start) = (&mut batch.frames[index], batch.scratch.len());
    if plan.output.is_made_by_from {
        batch.scratch.extend(batch.values[frame.range(plan.width)].iter_mut().map(std::mem::take));
    } else {
        frame.rows = project(plan, once, frame, &batch.values, &mut batch.scratch, eval);
    }
    (frame.start, frame.end) = (start, batch.scratch.len());
    Batch::charge(&mut batch.faults, plan.index, eval);
}
