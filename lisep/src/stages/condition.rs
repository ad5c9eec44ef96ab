//! The Where stage: `WHERE`, and a rule's `IF`.

use std::sync::Arc;

use super::clause::{ClauseManager, Clauses, Onward};
use super::per_statement::PerStatement;
use crate::data::{Batch, ClauseManagerMessage};
use crate::expr::Eval;
use crate::model::Stage;
use crate::ops::keep_passing_rows;
use crate::plan::Plan;

#[derive(Default)]
pub struct WhereClauseManager(Clauses);

impl ClauseManager for WhereClauseManager {
    fn handle(&self, message: ClauseManagerMessage, onward: &mut Onward) {
        self.0.handle(Stage::Where, message, onward, filter);
    }
}

fn filter(plans: &PerStatement<Arc<Plan>>, batch: &mut Batch) {
    let mut eval = Eval::default();
    for frame in &mut batch.frames {
        if let Some(plan) = plans.get(frame.statement) {
            keep_passing_rows(plan, frame, &mut batch.values, &mut eval);
            Batch::charge(&mut batch.troubles, frame.statement, &frame.step, &mut eval);
        }
    }
}
