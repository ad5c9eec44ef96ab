//! The Order stage: `ORDER BY`, which is stable and puts `NULL` last both ways, and `LIMIT`.

use std::cmp::Ordering;

use super::Onward;
use crate::Value;
use crate::api::Shared;
use crate::flow::{ClauseManagerMessage, Stage};

pub fn handle(shared: &Shared, message: ClauseManagerMessage, onward: &mut Onward) {
    shared.orders.handle(Stage::Order, message, onward, |plans, batch| {
        let mut order = Vec::new();
        for frame in &mut batch.frames {
            let Some(output) = plans.get(frame.statement).map(|plan| &plan.output) else { continue };
            let (width, keys) = (output.width(), output.visible());
            let kept = output.limit.map_or(frame.rows as usize, |limit| limit.min(frame.rows as usize));
            if frame.rows > 1 && !output.descending.is_empty() {
                let rows = &mut batch.values[frame.range(width)];
                order.clear();
                order.extend((0..rows.len()).step_by(width));
                order.sort_by(|a, b| compare(&rows[a + keys..], &rows[b + keys..], &output.descending));
                order[..kept]
                    .iter()
                    .for_each(|row| batch.scratch.extend(rows[*row..][..width].iter_mut().map(std::mem::take)));
                rows[..kept * width].swap_with_slice(&mut batch.scratch);
                batch.scratch.clear();
            }
            frame.rows = kept as u32;
        }
    });
}

#[inline]
fn compare(a: &[Value], b: &[Value], descending: &[bool]) -> Ordering {
    for ((a, b), is_descending) in a.iter().zip(b).zip(descending) {
        let order = a.sort_order(b);
        if order.is_ne() {
            return if *is_descending && !a.is_null() && !b.is_null() { order.reverse() } else { order };
        }
    }
    Ordering::Equal
}
