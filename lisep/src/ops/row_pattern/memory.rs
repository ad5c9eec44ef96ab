//! What partial matches remember for conditions: places of earlier rows, and aggregates.

use super::view::View;
use crate::codec::{Encoder, stored};
use crate::expr::{Accumulator, AggregateFunction, Eval};
use crate::keyed::NONE;
use crate::plan::row_pattern::{Memory, Recalled, Total};
use crate::value::{Value, clear_values, list_of};

/// Those of several partial matches, end to end.
#[derive(Clone, Default)]
pub struct Memories {
    pub cells: Vec<u32>,
    pub totals: Vec<Accumulator>,
}

stored!(Memories { cells, totals });

/// A percentile that is read for each row keeps its numbers sorted, as one in a sliding window does.
#[inline(always)]
pub fn add_row(total: &Total, accumulator: &mut Accumulator, is_running: bool, row: &View, eval: &mut Eval) {
    if total.scope[usize::from(row.variable)] {
        let (function, value) = (total.aggregate.function, total.aggregate.argument.borrowed(row, eval));
        let place = (is_running && matches!(function, AggregateFunction::Percentile(_))).then_some(0);
        accumulator.push(function, &value, place, &mut eval.faults);
    }
}

impl Memories {
    #[inline(always)]
    pub fn push_empty(&mut self, plan: &Memory) {
        self.cells.extend(std::iter::repeat_n(NONE, plan.cells));
        self.totals.extend(std::iter::repeat_n(Accumulator::Empty, plan.totals.len()));
    }

    /// Adds a copy of the memory numbered `at` among `others`, with the row in it. Only what is `needed` is right.
    #[inline]
    pub fn push(&mut self, others: &Self, at: usize, needed: Recalled, row: &View, eval: &mut Eval) {
        let (plan, first) = (&row.scene.plan.memory, self.cells.len());
        self.cells.extend_from_slice(&others.cells[at * plan.cells..][..plan.cells]);
        for tracker in
            plan.trackers.iter().filter(|own| own.bit & needed != 0 && own.anchor.scope[usize::from(row.variable)])
        {
            let mark = if tracker.has_variables { row.variable.into() } else { row.place };
            match &mut self.cells[first..][tracker.cells.clone()] {
                [before, found] if tracker.anchor.is_first => {
                    if *found == NONE {
                        *before = before.wrapping_add(1);
                        *found = if *before as usize == tracker.anchor.offset { mark } else { NONE };
                    }
                }
                [only] => *only = mark,
                latest => {
                    latest.rotate_right(1);
                    latest[0] = mark;
                }
            }
        }
        for ((total, bit), own) in plan.totals.iter().zip(&others.totals[at * plan.totals.len()..]) {
            self.totals.push(if bit & needed == 0 { Accumulator::Empty } else { own.clone() });
            if let Some(copy) = self.totals.last_mut().filter(|_| bit & needed != 0) {
                add_row(total, copy, true, row, eval);
            }
        }
    }

    /// Keeps the first `count`.
    #[inline(always)]
    pub fn truncate(&mut self, plan: &Memory, count: usize) {
        self.cells.truncate(count * plan.cells);
        self.totals.truncate(count * plan.totals.len());
    }

    /// Keeps those for which `stays` holds.
    pub fn retain(&mut self, plan: &Memory, stays: &[bool]) {
        let (mut cells, mut totals) =
            ((0..).map(|at| stays[at / plan.cells]), (0..).map(|at| stays[at / plan.totals.len()]));
        self.cells.retain(|_| cells.next() == Some(true));
        self.totals.retain(|_| totals.next() == Some(true));
    }

    #[inline(always)]
    pub fn clear(&mut self) {
        if self.cells.capacity() + self.totals.capacity() > 256 {
            *self = Self::default();
        }
        self.cells.clear();
        self.totals.clear();
    }

    /// Puts the aggregates' results into `results`, as far as they are `needed`, and returns the cells.
    #[inline]
    pub fn recall(
        &mut self,
        plan: &Memory,
        at: usize,
        needed: Recalled,
        results: &mut Vec<Value>,
        eval: &mut Eval,
    ) -> &[u32] {
        clear_values(results);
        for ((total, bit), own) in plan.totals.iter().zip(&mut self.totals[at * plan.totals.len()..]) {
            match bit & needed {
                0 => results.push(Value::Null),
                _ => own.append_result(total.aggregate.function, true, &mut eval.faults, results),
            }
        }
        &self.cells[at * plan.cells..]
    }

    /// Bytes that are equal only if what is `kept` is. Places count back from `length`, so that it does not matter
    /// where a partial match began.
    pub fn sign(&self, plan: &Memory, at: usize, kept: Recalled, length: u32, out: &mut Encoder) {
        for tracker in plan.trackers.iter().filter(|own| own.bit & kept != 0) {
            for (&cell, number) in self.cells[at * plan.cells..][tracker.cells.clone()].iter().zip(0..) {
                let is_count = tracker.anchor.is_first && number == 0;
                out.put(&if cell == NONE || is_count || tracker.has_variables {
                    cell.wrapping_add(1)
                } else {
                    length - cell
                });
            }
        }
        let totals = plan.totals.iter().zip(&self.totals[at * plan.totals.len()..]);
        totals.filter(|((_, bit), _)| bit & kept != 0).for_each(|(_, own)| _ = out.put(own));
    }

    pub fn heap_bytes(&self) -> usize {
        let behind = self.totals.chunks(1).map(|own| Accumulator::heap_bytes(own, false)).sum::<usize>();
        list_of::<u32>(self.cells.len()) + list_of::<Accumulator>(self.totals.len()) + behind
    }
}
