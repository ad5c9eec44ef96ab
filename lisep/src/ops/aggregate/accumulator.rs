//! One aggregate's state over values that arrive, and may leave, in order.

use std::collections::VecDeque;

use super::AggregateFunction as Function;
use super::moments::{Spread, Sum, Totals};
use crate::Value;
use crate::expr::{Eval, Faults};
use crate::ops::Keyed;

#[derive(Clone)]
pub struct Accumulator {
    function: Function,
    /// Values will be evicted, so those that are needed for that are kept.
    slides: bool,
    pushed: u64,
    evicted: u64,
    /// The values that count, oldest first, and for each how many were pushed before it. For `MIN` and `MAX`,
    /// only those that can still become the result.
    values: VecDeque<Value>,
    numbers: VecDeque<u64>,
    summary: Summary,
}

#[derive(Clone)]
enum Summary {
    None,
    Count(i64),
    Distinct(Box<Keyed<usize>>),
    Sum(Totals<Sum>),
    Spread(Totals<Spread>),
    /// Kept sorted while sliding.
    Numbers(Vec<f64>),
}

impl Accumulator {
    pub fn new(function: Function, slides: bool) -> Self {
        let summary = match function {
            Function::Count => Summary::Count(0),
            Function::CountDistinct => Summary::Distinct(Box::default()),
            Function::Sum | Function::Avg => Summary::Sum(Totals::default()),
            Function::Stddev => Summary::Spread(Totals::default()),
            Function::Percentile(_) => Summary::Numbers(Vec::new()),
            _ => Summary::None,
        };
        Self { function, slides, pushed: 0, evicted: 0, values: VecDeque::new(), numbers: VecDeque::new(), summary }
    }

    #[inline]
    pub fn push(&mut self, value: Value, eval: &mut Eval) {
        self.pushed += 1;
        match (&mut self.summary, value.as_f64()) {
            _ if value.is_null() => return,
            (Summary::Count(count), _) => *count += 1,
            (Summary::Distinct(counts), _) => {
                let id = counts.find_or_insert(std::slice::from_ref(&value), || 0);
                counts[id] += 1;
            }
            (Summary::Sum(totals), Some(_)) => totals.push(&value),
            (Summary::Spread(totals), Some(_)) => totals.push(&value),
            (Summary::Numbers(sorted), Some(number)) if self.slides => {
                sorted.insert(sorted.partition_point(|other| *other < number), number);
            }
            (Summary::Numbers(unsorted), Some(number)) => unsorted.push(number),
            (Summary::None, _) => return self.push_candidate(value),
            (_, None) => return drop(eval.fail(Faults::MISMATCH)),
        }
        if self.slides {
            self.keep(value);
        }
    }

    #[inline]
    fn push_candidate(&mut self, value: Value) {
        let is_beaten = |held: &Value| match self.function {
            Function::Min => value.sort_order(held).is_lt(),
            Function::Max => value.sort_order(held).is_gt(),
            function => function == Function::Last,
        };
        while self.values.back().is_some_and(is_beaten) {
            self.values.pop_back();
            self.numbers.pop_back();
        }
        let collects = matches!(self.function, Function::Collect | Function::CollectDistinct);
        if self.slides || collects || self.values.is_empty() {
            self.keep(value);
        }
    }

    #[inline]
    fn keep(&mut self, value: Value) {
        self.values.push_back(value);
        if self.slides {
            self.numbers.push_back(self.pushed - 1);
        }
    }

    /// Takes out the oldest value that is still in.
    #[inline]
    pub fn evict(&mut self) {
        self.evicted += 1;
        if self.numbers.front() != Some(&(self.evicted - 1)) {
            return;
        }
        let oldest = &self.values[0];
        match &mut self.summary {
            Summary::None => {}
            Summary::Count(count) => *count -= 1,
            Summary::Distinct(counts) => {
                if let Some(id) = counts.find(std::slice::from_ref(oldest)) {
                    counts[id] -= 1;
                    if counts[id] == 0 {
                        counts.remove(id);
                    }
                }
            }
            Summary::Sum(totals) => totals.evict(&self.values),
            Summary::Spread(totals) => totals.evict(&self.values),
            Summary::Numbers(sorted) => {
                _ = sorted.remove(sorted.partition_point(|other| Some(*other) < oldest.as_f64()))
            }
        }
        self.values.pop_front();
        self.numbers.pop_front();
    }

    #[inline]
    pub fn result(&mut self, eval: &mut Eval) -> Value {
        let checked = |value: Value, eval: &mut Eval| if value.is_null() { eval.fail(Faults::OVERFLOW) } else { value };
        match (&mut self.summary, self.function) {
            (Summary::Count(count), _) => Value::Int(*count),
            (Summary::Distinct(counts), _) => Value::Int(counts.len() as i64),
            (Summary::Sum(totals), function) => match totals.total() {
                Sum { count: 0, .. } => Value::Null,
                sum if function == Function::Avg => checked((sum.as_f64() / sum.count as f64).into(), eval),
                sum if sum.has_floats => checked(sum.as_f64().into(), eval),
                sum => checked(i64::try_from(sum.ints).ok().into(), eval),
            },
            (Summary::Spread(totals), _) => {
                totals.total().sample_deviation().map(|float| checked(float.into(), eval)).into()
            }
            (Summary::Numbers(numbers), Function::Percentile(fraction)) => {
                if !self.slides {
                    numbers.sort_unstable_by(f64::total_cmp);
                }
                percentile(numbers, fraction).into()
            }
            _ if self.values.is_empty() => Value::Null,
            (_, Function::Collect) => self.values.iter().cloned().collect(),
            (_, Function::CollectDistinct) => {
                let mut seen = Keyed::default();
                self.values.iter().filter(|value| seen.is_new(std::slice::from_ref(value))).cloned().collect()
            }
            _ => self.values[0].clone(),
        }
    }
}

fn percentile(sorted: &[f64], fraction: f64) -> Option<f64> {
    let place = fraction * sorted.len().checked_sub(1)? as f64;
    let (below, above) = (sorted[place.floor() as usize], sorted[place.ceil() as usize]);
    Some(below + (above - below) * place.fract())
}
