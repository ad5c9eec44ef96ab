//! One aggregate's state over values that arrive, and may leave, in order.
//!
//! It is small, since a window may have many groups: values that must be taken out again wait in the window's
//! queue, which is read in order, and not here.

use std::cmp::Ordering;
use std::collections::VecDeque;

use super::AggregateFunction as Function;
use super::spread::Spread;
use super::sum::Sum;
use crate::codec::{Decoded, Decoder, Encoder, Malformed, Stored};
use crate::expr::{Eval, Faults};
use crate::keyed::Keyed;
use crate::value::{Value, push_clone, push_with};

#[derive(Clone)]
#[repr(u8)]
pub enum Accumulator {
    Count(i64),
    Distinct(Box<Keyed<usize>>),
    Sum(Sum),
    Spread(Box<Spread>),
    /// Kept sorted while sliding.
    Numbers(Vec<f64>),
    /// The values that can still be in the result, oldest first, each with its place among the group's events.
    Candidates(VecDeque<(u64, Value)>),
}

impl Accumulator {
    pub fn new(function: Function) -> Self {
        match function {
            Function::Count => Self::Count(0),
            Function::CountDistinct => Self::Distinct(Box::default()),
            Function::Sum | Function::Avg => Self::Sum(Sum::default()),
            Function::Stddev => Self::Spread(Box::default()),
            Function::Percentile(_) => Self::Numbers(Vec::new()),
            _ => Self::Candidates(VecDeque::new()),
        }
    }

    /// Whether a value that leaves a window must be shown to it again.
    #[inline(always)]
    pub fn evicts_by_value(&self) -> bool {
        !matches!(self, Self::Candidates(_))
    }

    /// `place` is given if the value will leave again.
    #[inline(always)]
    pub fn push(&mut self, function: Function, value: &Value, place: Option<u64>, eval: &mut Eval) {
        match self {
            _ if value.is_null() => {}
            Self::Count(count) => *count += 1,
            Self::Sum(sum) => {
                if !sum.change(value, 1) {
                    eval.fail(Faults::MISMATCH);
                }
            }
            Self::Candidates(held) => {
                match function {
                    Function::Min => drop_beaten(held, value, Ordering::Less, eval),
                    Function::Max => drop_beaten(held, value, Ordering::Greater, eval),
                    Function::Last => held.clear(),
                    _ => {}
                }
                if place.is_some()
                    || held.is_empty()
                    || matches!(function, Function::Collect | Function::CollectDistinct)
                {
                    held.push_back((place.unwrap_or(0), value.clone()));
                }
            }
            _ => self.push_rarer(value, place.is_some(), eval),
        }
    }

    #[inline(never)]
    fn push_rarer(&mut self, value: &Value, slides: bool, eval: &mut Eval) {
        match (self, value.as_f64()) {
            (Self::Distinct(counts), _) => {
                let id = counts.find_or_insert(std::slice::from_ref(value), || 0);
                counts[id] += 1;
            }
            (Self::Spread(spread), Some(number)) => spread.push(number, slides),
            (Self::Numbers(sorted), Some(number)) if slides => {
                sorted.insert(sorted.partition_point(|other| *other < number), number);
            }
            (Self::Numbers(unsorted), Some(number)) => unsorted.push(number),
            _ => drop(eval.fail(Faults::MISMATCH)),
        }
    }

    /// Takes out the oldest value that is still in, if it [evicts by value](Self::evicts_by_value).
    #[inline(always)]
    pub fn evict(&mut self, oldest: &Value) {
        match self {
            _ if oldest.is_null() => {}
            Self::Count(count) => *count -= 1,
            Self::Sum(sum) => _ = sum.change(oldest, -1),
            _ => self.evict_rarer(oldest),
        }
    }

    #[inline(never)]
    fn evict_rarer(&mut self, oldest: &Value) {
        match (self, oldest.as_f64()) {
            (Self::Distinct(counts), _) => {
                if let Some(id) = counts.find(std::slice::from_ref(oldest)) {
                    counts[id] -= 1;
                    if counts[id] == 0 {
                        counts.remove(id);
                    }
                }
            }
            (Self::Spread(spread), Some(_)) => spread.evict(),
            (Self::Numbers(sorted), Some(number)) => _ = sorted.remove(sorted.partition_point(|other| *other < number)),
            _ => {}
        }
    }

    /// Appends the result. `first_place` is that of the oldest value that is still in, if values leave.
    #[inline(always)]
    pub fn append_result(&mut self, function: Function, first_place: Option<u64>, eval: &mut Eval) {
        match (self, function) {
            (Self::Count(count), _) => push_with(&mut eval.aggregates, || Value::Int(*count)),
            (Self::Sum(sum), _) if sum.is_empty() => eval.aggregates.push(Value::Null),
            (Self::Sum(sum), Function::Avg) => match sum.mean() {
                mean if mean.is_finite() => push_with(&mut eval.aggregates, || Value::Float(mean)),
                _ => append_checked(Value::Null, eval),
            },
            (Self::Sum(sum), _) => append_checked(sum.total(), eval),
            (Self::Candidates(held), _) => {
                while held.front().is_some_and(|(place, _)| Some(*place) < first_place) {
                    held.pop_front();
                }
                match (held.front(), function) {
                    (Some(_), Function::Collect | Function::CollectDistinct) => {
                        eval.aggregates.push(collect(held, function))
                    }
                    (Some((_, best)), _) => push_clone(&mut eval.aggregates, best),
                    (None, _) => eval.aggregates.push(Value::Null),
                }
            }
            (Self::Distinct(counts), _) => eval.aggregates.push(Value::Int(counts.len() as i64)),
            (Self::Spread(spread), _) => match spread.sample_deviation() {
                Some(deviation) => append_checked(deviation.into(), eval),
                None => eval.aggregates.push(Value::Null),
            },
            (Self::Numbers(numbers), _) => {
                eval.aggregates.push(percentile(numbers, function, first_place.is_some()).into())
            }
        }
    }
}

impl Stored for Accumulator {
    fn put(&self, out: &mut Encoder) {
        match self {
            Self::Count(count) => out.number(0).put(count),
            Self::Distinct(counts) => out.number(1).put(counts),
            Self::Sum(sum) => out.number(2).put(sum),
            Self::Spread(spread) => out.number(3).put(spread),
            Self::Numbers(numbers) => out.number(4).put(numbers),
            Self::Candidates(held) => out.number(5).put(held),
        };
    }

    fn get(input: &mut Decoder) -> Decoded<Self> {
        match input.number()? {
            0 => input.get().map(Self::Count),
            1 => input.get().map(Self::Distinct),
            2 => input.get().map(Self::Sum),
            3 => input.get().map(Self::Spread),
            4 => input.get().map(Self::Numbers),
            5 => input.get().map(Self::Candidates),
            _ => Err(Malformed),
        }
    }
}

#[inline(always)]
fn drop_beaten(held: &mut VecDeque<(u64, Value)>, value: &Value, winning: Ordering, eval: &mut Eval) {
    while let Some((_, newest)) = held.back() {
        let wins = match (value, newest) {
            (Value::Float(own), Value::Float(other)) if winning.is_lt() => own < other,
            (Value::Float(own), Value::Float(other)) => own > other,
            // Text among other values is a stray, such as `#DIV/0!`, and must not hide them.
            (Value::Text(_), other) | (other, Value::Text(_)) if other.as_str().is_none() => {
                eval.fail(Faults::MISMATCH);
                newest.as_str().is_some()
            }
            _ => value.sort_order(newest) == winning,
        };
        if !wins {
            return;
        }
        if let Some((_, beaten)) = held.pop_back() {
            beaten.discard();
        }
    }
}

#[inline(always)]
fn append_checked(result: Value, eval: &mut Eval) {
    if result.is_null() {
        eval.fail(Faults::OVERFLOW);
    }
    eval.aggregates.push(result);
}

#[inline(never)]
fn collect(held: &VecDeque<(u64, Value)>, function: Function) -> Value {
    let mut seen = Keyed::default();
    let is_kept = |value: &&Value| function == Function::Collect || seen.is_new(std::slice::from_ref(value));
    held.iter().map(|(_, value)| value).filter(is_kept).cloned().collect()
}

#[inline(never)]
fn percentile(numbers: &mut [f64], function: Function, are_sorted: bool) -> Option<f64> {
    let Function::Percentile(fraction) = function else { return None };
    if !are_sorted {
        numbers.sort_unstable_by(f64::total_cmp);
    }
    let place = fraction * numbers.len().checked_sub(1)? as f64;
    let (below, above) = (numbers[place.floor() as usize], numbers[place.ceil() as usize]);
    let (gap, share) = (above - below, place.fract());
    Some(if gap.is_finite() { below + gap * share } else { below * (1.0 - share) + above * share })
}
