//! The Select stage: a frame's groups, its columns and `DISTINCT`.

use std::sync::Arc;

use super::clause::{ClauseManager, Clauses, Onward};
use super::per_statement::PerStatement;
use crate::data::{Batch, ClauseManagerMessage};
use crate::expr::Eval;
use crate::model::Stage;
use crate::ops::project;
use crate::plan::Plan;
use crate::value::clear_values;

#[derive(Default)]
pub struct SelectClauseManager(Clauses);

impl ClauseManager for SelectClauseManager {
    fn handle(&self, message: ClauseManagerMessage, onward: &mut Onward) {
        self.0.handle(Stage::Select, message, onward, select);
    }
}

/// The statements whose rows need no work are not among `plans`.
fn select(plans: &PerStatement<Arc<Plan>>, batch: &mut Batch) {
    if batch.frames.iter().all(|frame| plans.get(frame.statement).is_none()) {
        return;
    }
    let mut eval = Eval::default();
    for frame in &mut batch.frames {
        let start = batch.scratch.len();
        match plans.get(frame.statement) {
            Some(plan) => frame.rows = project(plan, frame, &batch.values, &mut batch.scratch, &mut eval, |_, _| true),
            None => batch.scratch.extend(batch.values[frame.start..frame.end].iter_mut().map(std::mem::take)),
        }
        (frame.start, frame.end) = (start, batch.scratch.len());
        Batch::charge(&mut batch.troubles, frame.statement, &frame.step, &mut eval);
    }
    std::mem::swap(&mut batch.values, &mut batch.scratch);
    clear_values(&mut batch.scratch);
}
