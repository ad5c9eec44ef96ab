//! The Where stage: `WHERE`, and a rule's `IF`.

use std::sync::Arc;

use super::clause::{ClauseManager, Clauses, Onward};
use super::per_statement::PerStatement;
use crate::data::{Batch, ClauseManagerMessage, FrameKind};
use crate::expr::Eval;
use crate::model::Stage;
use crate::plan::Plan;

#[derive(Default)]
pub struct WhereClauseManager(Clauses);

impl ClauseManager for WhereClauseManager {
    fn handle(&self, message: ClauseManagerMessage, onward: &mut Onward) {
        self.0.handle(Stage::Where, message, onward, keep_passing_rows);
    }
}

fn keep_passing_rows(plans: &PerStatement<Arc<Plan>>, batch: &mut Batch) {
    let mut eval = Eval::default();
    for frame in &mut batch.frames {
        let Some((width, Some(condition))) = plans.get(frame.statement).map(|plan| (plan.width, &plan.condition))
        else {
            continue;
        };
        if let FrameKind::Release(release) = frame.kind {
            eval.bounds = release.bounds;
        }
        let rows = &mut batch.values[frame.range(width)];
        let mut kept = 0;
        for row in 0..frame.rows as usize {
            if condition.holds(&rows[row * width..], &mut eval) {
                (0..width).for_each(|column| rows.swap(kept * width + column, row * width + column));
                kept += 1;
            }
        }
        frame.rows = kept as u32;
        Batch::charge(&mut batch.faults, frame.statement, &mut eval);
    }
}
