//! One aggregate's state over values that arrive, and may leave, in order.
//!
//! A window may have millions of groups, so it is small, and while it has few values it needs no allocation. Values
//! that must be taken out again wait in the window, and not here.

use std::cmp::Ordering;
use std::collections::VecDeque;

use super::AggregateFunction as Function;
use super::distinct::Distinct;
use super::rare::Rare;
use super::spread::{Moments, Spread};
use super::sum::{Plain, Sum};
use super::weighted::Weighted;
use crate::expr::Faults;
use crate::keyed::Keyed;
use crate::prefetch::prefetch_ends;
use crate::value::{Value, push_clone, push_with};

/// The window's name for a value that will leave again.
pub type Place = u32;

#[derive(Clone, Default)]
#[repr(u8)]
pub enum Accumulator {
    #[default]
    Empty,
    Count(i64),
    /// So many numbers, all of one kind.
    Ints(u32, Plain),
    Floats(u32, Plain),
    Sum(Box<Sum>),
    /// The values that can still be in the result, oldest first.
    Candidate(Place, Value),
    /// With the first one's place, which every eviction asks for.
    #[allow(clippy::box_collection, reason = "it keeps an accumulator small")]
    Candidates(Place, Box<VecDeque<(Place, Value)>>),
    /// One value, so many times.
    Repeated(u32, Value),
    Distinct(Box<Distinct>),
    Spread(Box<Spread<f64>>),
    SpreadOfPanes(Box<Spread<Moments>>),
    /// Kept sorted while sliding.
    #[allow(clippy::box_collection, reason = "it keeps an accumulator small")]
    Numbers(Box<Vec<f64>>),
    Rare(Box<Rare>),
}

const _: () = assert!(size_of::<Accumulator>() == 24, "every group has one for each aggregate");

impl Accumulator {
    /// `place` is given if the value will leave again. Tells whether the state has grown by the value.
    #[inline(always)]
    pub fn push(&mut self, function: Function, value: &Value, place: Option<Place>, faults: &mut Faults) -> bool {
        match (&mut *self, value) {
            (_, Value::Null) if !function.takes_nulls() => {}
            (Self::Count(count), _) => *count += 1,
            (Self::Floats(count, sum), Value::Float(float)) if *count < Plain::MOST && Plain::takes(*float) => {
                sum.change_by_float(*float, 1);
                *count += 1
            }
            (Self::Ints(count, sum), Value::Int(int)) if *count < Plain::MOST => {
                sum.change((*int).into());
                *count += 1;
            }
            (Self::Candidate(_, Value::Float(best)), Value::Float(float))
                if place.is_none() && matches!(function, Function::Min | Function::Max) =>
            {
                let wins = if matches!(function, Function::Min) { float < best } else { float > best };
                *best = if wins { *float } else { *best };
            }
            (Self::Candidates(first, held), &Value::Float(float))
                if matches!(function, Function::Min | Function::Max) =>
            {
                // The newest are tried while they are floats too, which needs no call.
                let sign = if matches!(function, Function::Min) { -1.0 } else { 1.0 };
                while let Some(&(_, Value::Float(newest))) = held.back()
                    && newest * sign < float * sign
                {
                    std::mem::forget(held.pop_back());
                }
                if !matches!(held.back(), None | Some((_, Value::Float(_)))) {
                    return self.push_any(function, value, place, faults);
                }
                *first = if held.is_empty() { place.unwrap_or(0) } else { *first };
                held.push_back((place.unwrap_or(0), Value::Float(float)));
            }
            _ => return self.push_any(function, value, place, faults),
        }
        false
    }

    #[inline(never)]
    fn push_any(&mut self, function: Function, value: &Value, place: Option<Place>, faults: &mut Faults) -> bool {
        match (function, value.as_f64()) {
            (Function::Count, _) => *self = Self::Count(1),
            (Function::CountDistinct, _) => return self.push_distinct(value, place.is_some()),
            (Function::Sum | Function::Avg, Some(_)) => self.change_sum(value, 1),
            (Function::Stddev | Function::Variance, Some(number)) => match self {
                Self::Spread(spread) => spread.push(number, place.is_some()),
                _ => *self = Self::Spread(Spread::of(number, place.is_some())),
            },
            (Function::Percentile(_), Some(number)) => {
                match self {
                    Self::Numbers(sorted) if place.is_some() => {
                        sorted.insert(sorted.partition_point(|other| *other < number), number);
                    }
                    Self::Numbers(unsorted) => unsorted.push(number),
                    _ => *self = Self::Numbers(Box::new(vec![number])),
                }
                return true;
            }
            (Function::Sum | Function::Avg | Function::Stddev | Function::Variance | Function::Percentile(_), None) => {
                drop(faults.fail(Faults::MISMATCH))
            }
            _ if function.is_rare() => {
                if self.rare(function).push(function, value, place.is_some()).is_none() {
                    faults.fail(Faults::MISMATCH);
                }
            }
            _ => return self.push_candidate(function, value, place, faults),
        }
        false
    }

    fn rare(&mut self, function: Function) -> &mut Rare {
        if !matches!(self, Self::Rare(_)) {
            *self = Self::Rare(Rare::new(function));
        }
        let Self::Rare(rare) = self else { unreachable!("it has just been made") };
        rare
    }

    /// That of `TIME_WEIGHTED_AVG`, once it has had a value.
    pub fn weighted(&mut self) -> Option<&mut Weighted> {
        let Self::Rare(rare) = self else { return None };
        if let Rare::Weighted(mean) = &mut **rare { Some(mean).filter(|own| own.mean().is_some()) } else { None }
    }

    fn change_sum(&mut self, number: &Value, sign: i64) {
        if let Self::Sum(sum) = self {
            sum.change(number, sign);
            return;
        }
        let mut sum = self.sum();
        sum.change(number, sign);
        self.set_sum(sum);
    }

    fn sum(&self) -> Sum {
        match self {
            Self::Ints(count, sum) => Sum::of_ints(*count, *sum),
            Self::Floats(count, sum) => Sum::of_floats(*count, *sum),
            Self::Sum(sum) => (**sum).clone(),
            _ => Sum::default(),
        }
    }

    fn set_sum(&mut self, sum: Sum) {
        *self = match sum.as_plain() {
            Some((0, ..)) => Self::Empty,
            Some((count, plain, true)) => Self::Floats(count, plain),
            Some((count, plain, false)) => Self::Ints(count, plain),
            None => Self::Sum(Box::new(sum)),
        }
    }

    #[inline]
    fn push_distinct(&mut self, value: &Value, slides: bool) -> bool {
        match self {
            Self::Distinct(all) => return all.add(value, slides.into()),
            Self::Repeated(count, only) if only.is_same(value) => {
                *count += u32::from(slides);
                return false;
            }
            Self::Repeated(count, only) => {
                *self = Self::Distinct(Distinct::of([(std::mem::take(only), *count), (value.clone(), 1)]))
            }
            _ => *self = Self::Repeated(1, value.clone()),
        }
        true
    }

    #[inline(always)]
    fn push_candidate(&mut self, function: Function, value: &Value, place: Option<Place>, faults: &mut Faults) -> bool {
        let collects = matches!(function, Function::Collect | Function::CollectDistinct);
        let own = || (place.unwrap_or(0), value.clone());
        match self {
            Self::Candidates(first, held) => {
                while held.back().is_some_and(|(_, newest)| displaces(function, value, newest, faults)) {
                    held.pop_back().into_iter().for_each(|(_, beaten)| beaten.discard());
                }
                held.push_back(own());
                *first = held[0].0;
            }
            Self::Candidate(at, only) if !displaces(function, value, only, faults) => {
                if collects || place.is_some() {
                    *self = Self::Candidates(*at, Box::new([(*at, std::mem::take(only)), own()].into()));
                }
            }
            _ => *self = Self::Candidate(place.unwrap_or(0), value.clone()),
        }
        collects
    }

    /// Takes out the oldest value that is still in. Only a function that [evicts by
    /// value](Function::evicts_by_value) reads `oldest`.
    #[inline(always)]
    pub fn evict(&mut self, oldest: &Value, place: Place) {
        match (&mut *self, oldest) {
            (Self::Candidates(first, held), _) if *first == place => {
                while held.front().is_some_and(|(own, _)| *own == place) {
                    held.pop_front();
                }
                *first = held.front().map_or(place, |(next, _)| *next);
            }
            (Self::Candidate(own, _), _) if *own == place => *self = Self::Empty,
            (Self::Candidate(..) | Self::Candidates(..), _) | (_, Value::Null) => {}
            (Self::Count(count), _) => *count -= 1,
            (Self::Floats(count, sum), Value::Float(float)) if *count > 1 && Plain::takes(*float) => {
                sum.change_by_float(*float, -1);
                *count -= 1
            }
            _ => self.evict_any(oldest),
        }
    }

    #[inline(never)]
    fn evict_any(&mut self, oldest: &Value) {
        match (&mut *self, oldest.as_f64()) {
            (Self::Repeated(1, _), _) => *self = Self::Empty,
            (Self::Repeated(count, _), _) => *count -= 1,
            (Self::Distinct(all), _) => all.remove(oldest),
            (Self::Ints(..) | Self::Floats(..) | Self::Sum(_), Some(_)) => self.change_sum(oldest, -1),
            (Self::Spread(spread), Some(_)) => spread.evict(),
            (Self::Rare(rare), _) => rare.evict(oldest),
            (Self::Numbers(sorted), Some(number)) => _ = sorted.remove(sorted.partition_point(|other| *other < number)),
            _ => {}
        }
    }

    /// Takes in all that a pane of a hopping window has.
    pub fn enter(&mut self, function: Function, pane: &Self, place: Place, faults: &mut Faults) {
        match (&mut *self, pane) {
            (Self::Count(count), Self::Count(more)) => *count += more,
            (_, Self::Count(_)) => *self = pane.clone(),
            (_, Self::Ints(..) | Self::Floats(..) | Self::Sum(_)) => self.set_sum(self.sum().with(&pane.sum(), 1)),
            (Self::SpreadOfPanes(spread), Self::Spread(more)) => spread.push(more.moments(), true),
            (_, Self::Spread(first)) => *self = Self::SpreadOfPanes(Spread::of(first.moments(), true)),
            (Self::Numbers(sorted), Self::Numbers(more)) => {
                sorted.extend(more.iter());
                sorted.sort_by(f64::total_cmp);
            }
            (_, Self::Numbers(_)) => {
                *self = Self::Numbers(Box::default());
                self.enter(function, pane, place, faults);
            }
            (_, Self::Rare(more)) => self.rare(function).enter(more),
            _ if function.picks_one() => {
                pane.first_candidate().into_iter().for_each(|best| _ = self.push(function, best, Some(place), faults))
            }
            _ => pane.for_each_value(|value| _ = self.push(function, value, Some(place), faults)),
        }
    }

    /// Takes out the oldest pane that has [entered](Self::enter).
    pub fn leave(&mut self, pane: &mut Self, place: Place) {
        match (&mut *self, &mut *pane) {
            (Self::Count(count), Self::Count(fewer)) => *count -= *fewer,
            (_, Self::Ints(..) | Self::Floats(..) | Self::Sum(_)) => self.set_sum(self.sum().with(&pane.sum(), -1)),
            (Self::SpreadOfPanes(spread), Self::Spread(_)) => spread.evict(),
            (Self::Rare(rare), Self::Rare(leaving)) => rare.leave(leaving),
            (Self::Numbers(sorted), Self::Numbers(leaving)) => {
                leaving.sort_unstable_by(f64::total_cmp);
                let mut leaving = leaving.iter().peekable();
                sorted.retain(|number| leaving.next_if_eq(&number).is_none());
            }
            _ => pane.for_each_value(|value| self.evict(value, place)),
        }
    }

    fn for_each_value(&self, mut each: impl FnMut(&Value)) {
        match self {
            Self::Candidate(_, only) | Self::Repeated(_, only) => each(only),
            Self::Candidates(_, held) => held.iter().for_each(|(_, value)| each(value)),
            Self::Distinct(all) => all.for_each(each),

            _ => {}
        }
    }

    pub fn result(&mut self, function: Function, slides: bool, faults: &mut Faults) -> Value {
        let mut result = Vec::with_capacity(1);
        self.append_result(function, slides, faults, &mut result);
        result.pop().into()
    }

    /// Appends the result. `slides` is whether values leave.
    #[inline(always)]
    pub fn append_result(&mut self, function: Function, slides: bool, faults: &mut Faults, out: &mut Vec<Value>) {
        match (&*self, function) {
            (Self::Count(count), _) => push_with(out, || Value::Int(*count)),
            (Self::Floats(count, sum), Function::Avg) => {
                push_with(out, || Value::Float(sum.of_floats() / f64::from(*count)))
            }
            (Self::Floats(_, sum), _) => push_with(out, || Value::Float(sum.of_floats())),
            (Self::Candidate(_, best), _) if function.picks_one() => push_clone(out, best),
            (Self::Candidates(_, held), _) if function.picks_one() && !held.is_empty() => push_clone(out, &held[0].1),
            (Self::Spread(spread), Function::Stddev) => {
                match spread.moments().sample_deviation().filter(|own| own.is_finite()) {
                    Some(deviation) => push_with(out, || Value::Float(deviation)),
                    None => self.append_any_result(function, slides, faults, out),
                }
            }
            (Self::Distinct(all), _) => push_with(out, || Value::Int(all.len() as i64)),
            _ => self.append_any_result(function, slides, faults, out),
        }
    }

    #[inline(never)]
    fn append_any_result(&mut self, function: Function, slides: bool, faults: &mut Faults, out: &mut Vec<Value>) {
        let mut checked = |result: Value| if result.is_null() { faults.fail(Faults::OVERFLOW) } else { result };
        let mut of_sum = |sum: &Sum| match function {
            _ if sum.is_empty() => Value::Null,
            Function::Avg => checked(sum.mean().into()),
            _ => checked(sum.total()),
        };
        let of_moments =
            if function == Function::Variance { Moments::sample_variance } else { Moments::sample_deviation };
        out.push(match self {
            Self::Empty
                if matches!(function, Function::Count | Function::CountDistinct | Function::RoughCountDistinct) =>
            {
                Value::Int(0)
            }
            Self::Empty => Value::Null,
            Self::Count(count) => Value::Int(*count),
            Self::Sum(sum) => of_sum(sum),
            Self::Ints(..) | Self::Floats(..) => of_sum(&self.sum()),
            Self::Repeated(..) => Value::Int(1),
            Self::Distinct(all) => Value::Int(all.len() as i64),
            Self::Spread(spread) => of_moments(spread.moments()).map(|own| checked(own.into())).into(),
            Self::SpreadOfPanes(spread) => of_moments(spread.moments()).map(|own| checked(own.into())).into(),
            Self::Rare(rare) => match &**rare {
                Rare::Weighted(mean) => mean.mean().map(|own| checked(own.into())).into(),
                other => other.result(function),
            },
            Self::Numbers(numbers) => percentile(numbers, function, slides).into(),
            Self::Candidate(..) | Self::Candidates(..) => self.collect(function),
        });
    }

    fn collect(&self, function: Function) -> Value {
        let (mut seen, mut all) = (Keyed::default(), Vec::new());
        self.for_each_value(|value| {
            if function == Function::Collect || seen.is_new(std::slice::from_ref(value)) {
                all.push(value.clone());
            }
        });
        if all.is_empty() { Value::Null } else { all.into_iter().collect() }
    }

    /// Fetches from memory what it points to.
    #[inline(always)]
    pub fn prefetch(&self) {
        match self {
            Self::Candidate(_, only) | Self::Repeated(_, only) => only.prefetch(),
            Self::Candidates(_, held) => prefetch_ends(std::slice::from_ref(&**held)),
            Self::Distinct(all) => prefetch_ends(std::slice::from_ref(&**all)),
            Self::Spread(spread) => spread.prefetch(),
            Self::Sum(sum) => prefetch_ends(std::slice::from_ref(&**sum)),
            _ => {}
        }
    }
}

/// Whether a newer value puts an older one out of the running.
#[inline(always)]
fn displaces(function: Function, newer: &Value, older: &Value, faults: &mut Faults) -> bool {
    let winning = match function {
        Function::Min => Ordering::Less,
        Function::Max => Ordering::Greater,
        Function::MinBy | Function::MaxBy => {
            let plain = if function == Function::MinBy { Function::Min } else { Function::Max };
            return newer
                .as_list()
                .zip(older.as_list())
                .is_some_and(|(newer, older)| displaces_by(plain, newer, older, faults));
        }
        Function::InOrder => {
            if newer.compare(older).is_some_and(Ordering::is_lt) {
                faults.fail(Faults::OUT_OF_ORDER);
            }
            return true;
        }
        _ => return matches!(function, Function::Last | Function::LastValue),
    };
    match (newer, older) {
        (Value::Float(own), Value::Float(other)) if winning.is_lt() => own < other,
        (Value::Float(own), Value::Float(other)) => own > other,
        // Text among other values is a stray, such as `#DIV/0!`, and must not hide them.
        (Value::Text(_), other) | (other, Value::Text(_)) if other.as_str().is_none() => {
            faults.fail(Faults::MISMATCH);
            older.as_str().is_some()
        }
        _ => newer.sort_order(older) == winning,
    }
}

#[inline(never)]
fn displaces_by(function: Function, newer: &[Value], older: &[Value], faults: &mut Faults) -> bool {
    displaces(function, &newer[1], &older[1], faults)
}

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
