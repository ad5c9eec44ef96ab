//! The Where stage: `WHERE`, and a rule's `IF`.

use super::Onward;
use crate::api::Shared;
use crate::expr::Eval;
use crate::flow::{Batch, ClauseManagerMessage, FrameKind, Stage};

pub fn handle(shared: &Shared, message: ClauseManagerMessage, onward: &mut Onward) {
    shared.conditions.handle(Stage::Where, message, onward, |plans, batch| {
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
    });
}
