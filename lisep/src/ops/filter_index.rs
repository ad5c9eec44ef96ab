//! The filters on one event type, indexed by their constants, so that an event costs what it may match and not
//! what is registered. For rules this is RTE-CEP's classification table.

use std::collections::BTreeMap;

use smallvec::SmallVec;

use crate::expr::{Expr, Indexable, Test};
use crate::keyed::Keyed;
use crate::value::Value;

/// Below this, trying each filter is quicker than a look-up.
pub const FEWEST_WORTH_INDEXING: usize = 4;

/// A range of one numeric slot, outside which an event passes none of a type's filters. It turns most events of a
/// selective filter away in a few instructions.
#[derive(Clone, Copy)]
pub struct Guard {
    slot: u32,
    low: f64,
    high: f64,
}

impl Guard {
    pub fn of<'a>(filters: impl Iterator<Item = Option<&'a Expr>>) -> Option<Self> {
        let either = |a: &Self, others: &[Self]| others.iter().find_map(|b| a.or(*b));
        let ranges = filters.map(|filter| filter.map(Self::per_slot).unwrap_or_default());
        let common = ranges.reduce(|common, own| common.iter().filter_map(|guard| either(guard, &own)).collect())?;
        common.into_iter().find(|guard| guard.low.is_finite() || guard.high.is_finite())
    }

    /// For each slot that a filter bounds, the range that it allows.
    fn per_slot(filter: &Expr) -> Vec<Self> {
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

    /// From a filter's conditions on the slots that its index does not answer.
    fn beside(filter: &Expr, indexed_slot: u32) -> Option<Self> {
        Self::per_slot(filter).into_iter().find(|guard| guard.slot != indexed_slot)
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
    fn of(filter: &Expr, mut answered: Option<u32>) -> Option<Self> {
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

/// The filters that an event may pass, in ascending order.
pub struct Candidates<'a> {
    pub numbers: &'a [u32],
    /// False if some are here only to warn of a mismatch. Their proofs do not count then.
    pub are_found_by_value: bool,
}

/// Filters are known by their number in the list that the index was built from.
#[derive(Default)]
pub struct FilterIndex {
    unindexed: Vec<u32>,
    lookups: Vec<Lookup>,
}

struct Lookup {
    slot: usize,
    test: Test,
    rank: u8,
    /// Each filter's guard is right here, so that most events that fail it never fetch the filter from memory.
    by_value: Keyed<SmallVec<[(u32, Guard); 1]>>,
    /// Ascending.
    bounds: Vec<(Value, u32)>,
    members: Vec<u32>,
}

impl FilterIndex {
    /// Also returns each filter's proof.
    pub fn new(all: &[Option<&Expr>]) -> (Self, Vec<Proof>) {
        let mut index = Self::default();
        let proof = |filter: Option<&Expr>, answered| {
            filter.map_or(Some(Proof::Given), |filter| Proof::of(filter, answered)).unwrap_or(Proof::None)
        };
        let mut proofs: Vec<_> = all.iter().map(|filter| proof(*filter, None)).collect();
        let mut alike = BTreeMap::<_, Vec<_>>::new();
        for (filter, number) in all.iter().copied().zip(0..) {
            match filter.and_then(Indexable::of) {
                Some(Indexable { slot, test, constants }) => {
                    let open = Guard { slot, low: f64::NEG_INFINITY, high: f64::INFINITY };
                    let guard = filter.and_then(|filter| Guard::beside(filter, slot)).unwrap_or(open);
                    alike.entry((slot, test, constants[0].rank())).or_default().push((number, guard, constants));
                }
                None => index.unindexed.push(number),
            }
        }
        for ((slot, test, rank), filters) in alike {
            let members: Vec<u32> = filters.iter().map(|(number, ..)| *number).collect();
            if members.len() < FEWEST_WORTH_INDEXING {
                index.unindexed.extend(members);
                continue;
            }
            for &number in members.iter().filter(|_| test == Test::Equal) {
                proofs[number as usize] = proof(all[number as usize], Some(slot));
            }
            let mut lookup =
                Lookup { slot: slot as usize, test, rank, by_value: Keyed::default(), bounds: Vec::new(), members };
            for (number, guard, constant) in
                filters.iter().flat_map(|(number, guard, all)| all.iter().map(|one| (*number, *guard, *one)))
            {
                if test == Test::Equal {
                    let id = lookup.by_value.find_or_insert(std::slice::from_ref(constant), SmallVec::new);
                    lookup.by_value[id].push((number, guard));
                } else {
                    lookup.bounds.push((constant.clone(), number));
                }
            }
            lookup.bounds.sort_by(|a, b| a.0.sort_order(&b.0));
            index.lookups.push(lookup);
        }
        index.unindexed.sort_unstable();
        (index, proofs)
    }

    #[inline(always)]
    pub fn candidates<'a>(&'a self, slots: &[Value], found: &'a mut Vec<u32>) -> Candidates<'a> {
        if self.lookups.is_empty() {
            return Candidates { numbers: &self.unindexed, are_found_by_value: true };
        }
        let are_found_by_value = self.look_up(slots, found);
        Candidates { numbers: found, are_found_by_value }
    }

    fn look_up(&self, slots: &[Value], found: &mut Vec<u32>) -> bool {
        let mut are_found_by_value = true;
        found.clear();
        if !self.unindexed.is_empty() {
            found.extend(&self.unindexed);
        }
        for lookup in &self.lookups {
            let (value, bounds) = (&slots[lookup.slot], &lookup.bounds);
            let in_range = match lookup.test {
                _ if value.is_null() => continue,
                // These filters are evaluated, so that they warn of the mismatch.
                _ if value.rank() != lookup.rank => {
                    found.extend(&lookup.members);
                    are_found_by_value = false;
                    continue;
                }
                Test::Equal => {
                    for (number, guard) in
                        lookup.by_value.find(std::slice::from_ref(value)).map_or(&[][..], |id| &lookup.by_value[id])
                    {
                        if !guard.turns_away(slots) {
                            found.push(*number);
                        }
                    }
                    continue;
                }
                Test::AtLeast => &bounds[..bounds.partition_point(|(bound, _)| bound.sort_order(value).is_le())],
                Test::AtMost => &bounds[bounds.partition_point(|(bound, _)| bound.sort_order(value).is_lt())..],
            };
            found.extend(in_range.iter().map(|(_, number)| *number));
        }
        if found.len() > 1 {
            found.sort_unstable();
            found.dedup();
        }
        are_found_by_value
    }
}
