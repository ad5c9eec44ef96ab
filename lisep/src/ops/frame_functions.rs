//! Window functions over the rows of one frame, where all of them are known.

use std::ops::Range;

use epl::ast::{Exclude, FrameUnit};

use crate::expr::{Accumulator, AggregateFunction, Eval, Operator, calculate};
use crate::plan::{Extent, WindowCall};
use crate::value::{Value, compare_in_order};

/// `inputs` has, for each of so many rows, the values of all the calls' expressions. Returns each row's results.
pub fn results(calls: &[WindowCall], inputs: &[Value], rows: usize, eval: &mut Eval) -> Vec<Value> {
    let (mut results, width) = (vec![Value::Null; rows * calls.len()], inputs.len() / rows.max(1));
    let (mut first_input, mut order) = (0, Vec::new());
    for (number, call) in calls.iter().enumerate() {
        let own = |row: usize| &inputs[row * width + first_input..];
        let (keys, by) = (call.partition.len(), call.partition.len() + call.order.len());
        let is_sorted_alike = |other: &WindowCall| {
            (&other.partition, &other.order, &other.descending) == (&call.partition, &call.order, &call.descending)
        };
        let directions = [&vec![false; keys][..], &call.descending].concat();
        if !calls[..number].last().is_some_and(is_sorted_alike) {
            order = (0..rows).collect();
            order.sort_by(|a, b| compare_in_order(own(*a), own(*b), &directions));
        }
        for partition in order.chunk_by(|a, b| compare_in_order(own(*a), own(*b), &directions[..keys]).is_eq()) {
            let sorted: Vec<&[Value]> = partition.iter().map(|row| &own(*row)[keys..=by]).collect();
            Sorted::new(call, &sorted)
                .for_each_result(eval, |at, result| results[partition[at] * calls.len() + number] = result);
        }
        first_input += by + 1;
    }
    results
}

/// One partition's rows in their order, each as its sort keys and then its argument.
struct Sorted<'a> {
    call: &'a WindowCall,
    rows: &'a [&'a [Value]],
    /// Where each run of rows with equal keys starts, and then the number of rows.
    peers: Vec<usize>,
}

/// The aggregate over a stretch of rows that only moves forward.
#[derive(Default)]
struct Slider {
    total: Accumulator,
    stretch: Range<usize>,
}

impl<'a> Sorted<'a> {
    fn new(call: &'a WindowCall, rows: &'a [&'a [Value]]) -> Self {
        let differs = |at: &usize| *at == 0 || compare_in_order(rows[at - 1], rows[*at], &call.descending).is_ne();
        Self { call, rows, peers: (0..rows.len()).filter(differs).chain([rows.len()]).collect() }
    }

    fn argument(&self, at: usize) -> &'a Value {
        &self.rows[at][self.call.order.len()]
    }

    /// The first row that is in the frame of row `at`, or with `is_end` the first after it.
    fn edge(&self, offset: &Value, is_end: bool, (at, group): (usize, usize), eval: &mut Eval) -> usize {
        let moved = |from: usize, most: usize| {
            (from as i64)
                .saturating_add(offset.as_i64().unwrap_or(0))
                .saturating_add(is_end.into())
                .clamp(0, most as i64) as usize
        };
        let of_peers = self.peers[group + usize::from(is_end)];
        match self.call.extent.unit {
            FrameUnit::Rows => moved(at, self.rows.len()),
            FrameUnit::Groups => self.peers[moved(group, self.peers.len() - 1)],
            FrameUnit::Range if offset.as_f64() == Some(0.0) || self.rows[at][0].is_null() => of_peers,
            FrameUnit::Range => {
                let operator = if self.call.descending[0] { Operator::Subtract } else { Operator::Add };
                let limit = calculate(&self.rows[at][0], operator, offset).map_err(|fault| eval.fail(fault));
                limit.map_or(of_peers, |limit| {
                    let order =
                        |row: &[Value]| compare_in_order(row, std::slice::from_ref(&limit), &self.call.descending);
                    self.rows.partition_point(|row| order(row).is_lt() || (is_end && order(row).is_eq()))
                })
            }
        }
    }

    fn for_each_result(&self, eval: &mut Eval, mut each: impl FnMut(usize, Value)) {
        let (Extent { start, end, exclude, .. }, function) = (&self.call.extent, self.call.aggregate.function);
        // A percentile that is read as it grows keeps its numbers sorted.
        let slides = start.is_some()
            || exclude.is_some()
            || (end.is_some() && matches!(function, AggregateFunction::Percentile(_)));
        let (mut before, mut after, mut last) = (Slider::default(), Slider::default(), None);
        for (group, peers) in self.peers.windows(2).enumerate() {
            for at in peers[0]..peers[1] {
                if eval.gives_up() {
                    return;
                }
                let first = start.as_ref().map_or(0, |offset| self.edge(offset, false, (at, group), eval));
                let frame = first
                    ..end
                        .as_ref()
                        .map_or(self.rows.len(), |offset| self.edge(offset, true, (at, group), eval))
                        .max(first);
                let Some(exclude) = exclude else {
                    if last.is_none() || before.stretch != frame {
                        self.slide(&mut before, frame, slides, eval);
                        last = Some(before.total.result(function, slides, &mut eval.faults));
                    }
                    each(at, last.clone().into());
                    continue;
                };
                let gap = if *exclude == Exclude::CurrentRow { at..at + 1 } else { peers[0]..peers[1] };
                let within = |edge: usize| edge.clamp(frame.start, frame.end);
                self.slide(&mut before, frame.start..within(gap.start), true, eval);
                self.slide(&mut after, within(gap.end)..frame.end, true, eval);
                let (mut own, mut all) = (Accumulator::default(), Accumulator::default());
                if *exclude == Exclude::Ties && frame.contains(&at) {
                    own.push(function, self.argument(at), None, &mut eval.faults);
                }
                [&before.total, &own, &after.total]
                    .into_iter()
                    .zip(0..)
                    .for_each(|(part, place)| all.enter(function, part, place, &mut eval.faults));
                each(at, all.result(function, true, &mut eval.faults));
            }
        }
    }

    fn slide(&self, Slider { total, stretch }: &mut Slider, to: Range<usize>, slides: bool, eval: &mut Eval) {
        if to.start < stretch.start || to.end < stretch.end || to.start >= stretch.end {
            (*total, *stretch) = (Accumulator::default(), to.start..to.start);
        }
        (stretch.start..to.start).for_each(|at| total.evict(self.argument(at), at as u32));
        for at in stretch.end..to.end {
            total.push(self.call.aggregate.function, self.argument(at), slides.then_some(at as u32), &mut eval.faults);
        }
        *stretch = to;
    }
}
