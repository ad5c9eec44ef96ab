//! Bounds on a number, which settle most events without a look at the filter.

use crate::expr::{Expr, Indexable, Test};
use crate::value::Value;

/// A range of one numeric slot, outside which an event passes none of a type's filters. It turns most events of a
/// selective filter away in a few instructions.
#[derive(Clone, Copy)]
pub struct Guard {
    pub(super) slot: u32,
    pub(super) low: f64,
    pub(super) high: f64,
}

impl Guard {
    pub fn of<'a>(filters: impl Iterator<Item = Option<&'a Expr>>) -> Option<Self> {
        let either = |a: &Self, others: &[Self]| others.iter().find_map(|b| a.or(*b));
        let ranges = filters.map(|filter| filter.map(Self::per_slot).unwrap_or_default());
        let common = ranges.reduce(|common, own| common.iter().filter_map(|guard| either(guard, &own)).collect())?;
        common.into_iter().find(|guard| guard.low.is_finite() || guard.high.is_finite())
    }

    /// For each slot that a filter bounds, the range that it allows.
    pub(super) fn per_slot(filter: &Expr) -> Vec<Self> {
        let mut guards: Vec<Self> = Vec::new();
        for own in filter.conjuncts().into_iter().filter_map(Indexable::of_conjunct).filter_map(Self::of_test) {
            match guards.iter_mut().find_map(|known| Some((known.and(own)?, known))) {
                Some((both, known)) => *known = both,
                None => guards.push(own),
            }
        }
        guards
    }

    fn of_test(Indexable { slot, test, constants }: Indexable) -> Option<Self> {
        let numbers = constants.iter().map(|constant| constant.as_f64()).collect::<Option<Vec<_>>>()?.into_iter();
        let low = if test == Test::AtMost { f64::NEG_INFINITY } else { numbers.clone().fold(f64::INFINITY, f64::min) };
        let high = if test == Test::AtLeast { f64::INFINITY } else { numbers.fold(f64::NEG_INFINITY, f64::max) };
        Some(Self { slot, low, high })
    }

    pub fn or(self, other: Self) -> Option<Self> {
        let (low, high) = (self.low.min(other.low), self.high.max(other.high));
        (self.slot == other.slot).then_some(Self { low, high, ..self })
    }

    fn and(self, other: Self) -> Option<Self> {
        let (low, high) = (self.low.max(other.low), self.high.min(other.high));
        (self.slot == other.slot).then_some(Self { low, high, ..self })
    }

    /// Rounding an integer keeps its order, so the bounds can only let too much through.
    #[inline(always)]
    pub fn turns_away(&self, slots: &[Value]) -> bool {
        slots[self.slot as usize].as_f64().is_some_and(|number| number < self.low || number > self.high)
    }
}

/// What shows that a candidate passes its filter, which then need not be fetched from memory and evaluated.
#[derive(Clone, Copy)]
pub enum Proof {
    None,
    /// There is no filter, or the index has answered all of it.
    Given,
    /// What the index has not answered are bounds on this slot. On a bound itself the filter must decide.
    Inside(Guard),
}

impl Proof {
    /// `answered` is the slot of the equality that the index finds the filter by.
    pub(super) fn of(filter: &Expr, mut answered: Option<u32>) -> Option<Self> {
        let mut range: Option<Guard> = None;
        for conjunct in filter.conjuncts() {
            let test = Indexable::of_conjunct(conjunct)?;
            if test.test == Test::Equal {
                answered.take().filter(|slot| *slot == test.slot)?;
                continue;
            }
            let own = Guard::of_test(test)?;
            range = Some(range.map_or(Some(own), |range| range.and(own))?);
        }
        Some(range.map_or(Self::Given, Self::Inside))
    }

    #[inline(always)]
    pub fn holds(&self, slots: &[Value]) -> bool {
        match self {
            Self::None => false,
            Self::Given => true,
            Self::Inside(Guard { slot, low, high }) => {
                slots[*slot as usize].as_f64().is_some_and(|number| *low < number && number < *high)
            }
        }
    }
}
