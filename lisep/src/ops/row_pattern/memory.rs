//! What partial matches remember for conditions: places of earlier rows, and aggregates.

use smallvec::SmallVec;

use super::view::View;
use crate::codec::{Decoded, Decoder, Encoder, Stored};
use crate::expr::{Accumulator, AggregateFunction, Eval};
use crate::keyed::NONE;
use crate::plan::row_pattern::{Memory, Recalled, Total};
use crate::prefetch::prefetch_ends;
use crate::value::{Value, clear_values, list_of, push_with};

/// Those of several partial matches, end to end.
#[derive(Clone, Default)]
pub struct Memories {
    pub cells: SmallVec<[u32; 4]>,
    pub totals: SmallVec<[Accumulator; 2]>,
}

impl Stored for Memories {
    fn put(&self, out: &mut Encoder) {
        out.all(self.cells.iter()).all(self.totals.iter());
    }

    fn get(input: &mut Decoder) -> Decoded<Self> {
        Ok(Self { cells: input.list(Decoder::get)?, totals: input.list(Decoder::get)? })
    }
}

/// A percentile that is read for each row keeps its numbers sorted, as one in a sliding window does.
#[inline(always)]
pub fn add_row(total: &Total, accumulator: &mut Accumulator, is_running: bool, row: &View, eval: &mut Eval) {
    if total.scope[usize::from(row.variable)] {
        let (function, mut computed) = (total.aggregate.function, Value::Null);
        let place = (is_running && matches!(function, AggregateFunction::Percentile(_))).then_some(0);
        let value = total.aggregate.argument.lend(row, eval, &mut computed);
        accumulator.push(function, value, place, &mut eval.faults);
        computed.discard();
    }
}

/// By its length alone, which a restore does not change.
pub fn spilled_bytes<A: smallvec::Array>(list: &SmallVec<A>) -> usize {
    if list.len() > list.inline_size() { list_of::<A::Item>(list.len()) } else { 0 }
}

impl Memories {
    #[inline(always)]
    pub fn push_empty(&mut self, plan: &Memory) {
        (0..plan.cells).for_each(|_| self.cells.push(NONE));
        self.totals.extend(plan.totals.iter().map(|_| Accumulator::Empty));
    }

    #[inline(always)]
    pub fn prefetch(&self) {
        if self.totals.spilled() {
            prefetch_ends(&self.totals);
        }
    }

    /// Adds a copy of the memory numbered `at` among `others`, as far as it is `needed`.
    pub fn push_copy(&mut self, plan: &Memory, others: &Self, at: usize, needed: Recalled) {
        self.cells.extend_from_slice(&others.cells[at * plan.cells..][..plan.cells]);
        let totals = plan.totals.iter().zip(&others.totals[at * plan.totals.len()..]);
        self.totals
            .extend(totals.map(|((_, bit), own)| if bit & needed == 0 { Accumulator::Empty } else { own.clone() }));
    }

    /// Takes the row into the memory numbered `at`, as far as it is `needed`.
    #[inline]
    pub fn remember(&mut self, at: usize, needed: Recalled, row: &View, eval: &mut Eval) {
        let plan = &row.scene.plan.memory;
        for tracker in
            plan.trackers.iter().filter(|own| own.bit & needed != 0 && own.anchor.scope[usize::from(row.variable)])
        {
            let mark = if tracker.has_variables { row.variable.into() } else { row.place };
            match &mut self.cells[at * plan.cells..][tracker.cells.clone()] {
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
        let totals = plan.totals.iter().zip(&mut self.totals[at * plan.totals.len()..]);
        totals
            .filter(|((_, bit), _)| bit & needed != 0)
            .for_each(|((total, _), own)| add_row(total, own, true, row, eval));
    }

    /// Each keeps its own allocations, so that a small key gets none of a large one's.
    pub fn take_all(&mut self, others: &mut Self) {
        self.clear();
        self.cells.extend(others.cells.drain(..));
        self.totals.extend(others.totals.drain(..));
        others.clear();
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
                0 => push_with(results, || Value::Null),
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
        spilled_bytes(&self.cells) + spilled_bytes(&self.totals) + behind
    }
}
