//! The Order stage: `ORDER BY`, which is stable and puts `NULL` last both ways, and `LIMIT`.

use std::sync::Arc;

use super::clause::{ClauseManager, Clauses, Onward};
use super::per_statement::PerStatement;
use crate::data::{Batch, ClauseManagerMessage};
use crate::model::Stage;
use crate::plan::Plan;
use crate::value::{Value, clear_values, compare_in_order};

#[derive(Default)]
pub struct OrderClauseManager(Clauses);

impl ClauseManager for OrderClauseManager {
    fn handle(&self, message: ClauseManagerMessage, onward: &mut Onward) {
        self.0.handle(Stage::Order, message, onward, sort_and_limit);
    }
}

fn sort_and_limit(plans: &PerStatement<Arc<Plan>>, batch: &mut Batch) {
    let (mut order, mut keyed) = (Vec::new(), Vec::new());
    for frame in &mut batch.frames {
        let Some(output) = plans.get(frame.statement).map(|plan| &plan.output) else { continue };
        let (width, keys) = (output.width(), output.visible());
        let kept = output.limit.map_or(frame.rows as usize, |limit| limit.min(frame.rows as usize));
        if frame.rows > 1 && !output.descending.is_empty() {
            let rows = &mut batch.values[frame.range(width)];
            order.clear();
            if by_numeric_key(rows, width, keys, &output.descending, &mut keyed) {
                order.extend(keyed.iter().map(|packed| *packed as u64 as usize));
            } else {
                order.extend((0..rows.len()).step_by(width));
                order.sort_by(|a, b| compare_in_order(&rows[a + keys..], &rows[b + keys..], &output.descending));
            }
            order[..kept]
                .iter()
                .for_each(|row| batch.scratch.extend(rows[*row..][..width].iter_mut().map(std::mem::take)));
            rows[..kept * width].swap_with_slice(&mut batch.scratch);
            clear_values(&mut batch.scratch);
        }
        frame.rows = kept as u32;
    }
}

/// Sorts by a lone key whose values are all of one numeric kind, as integers that hold the key and the row's start.
fn by_numeric_key(rows: &[Value], width: usize, key: usize, descending: &[bool], keyed: &mut Vec<u128>) -> bool {
    const SIGN: u64 = 1 << 63;
    let &[is_descending] = descending else { return false };
    keyed.clear();
    for start in (0..rows.len()).step_by(width) {
        let ascending = match (&rows[key], &rows[start + key]) {
            (Value::Int(_), Value::Int(int)) => *int as u64 ^ SIGN,
            (Value::Timestamp(_), Value::Timestamp(time)) => time.as_micros() as u64 ^ SIGN,
            (Value::Float(_), Value::Float(float)) if *float < 0.0 => !float.to_bits(),
            (Value::Float(_), Value::Float(float)) => float.to_bits() | SIGN,
            _ => return false,
        };
        keyed.push(u128::from(if is_descending { !ascending } else { ascending }) << 64 | start as u128);
    }
    keyed.sort_unstable();
    true
}
