//! The filters on one event type, indexed by their constants, so that an event costs what it may match and not
//! what is registered. For rules this is RTE-CEP's classification table.

use std::collections::BTreeMap;

use smallvec::SmallVec;

use super::Keyed;
use crate::Value;
use crate::expr::{Expr, Operator};

/// Below this, trying each filter is quicker than a look-up.
pub const FEWEST_WORTH_INDEXING: usize = 4;

/// A necessary condition on one slot that an index can answer.
pub struct Indexable<'a> {
    pub slot: u32,
    pub test: Test,
    constants: Vec<&'a Value>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Test {
    Equal,
    AtLeast,
    AtMost,
}

impl<'a> Indexable<'a> {
    /// The most selective such condition of a filter.
    pub fn of(filter: &'a Expr) -> Option<Self> {
        filter.conjuncts().into_iter().filter_map(Self::of_conjunct).min_by_key(|found| found.test)
    }

    fn of_conjunct(conjunct: &'a Expr) -> Option<Self> {
        let constant = |expr: &'a Expr| if let Expr::Constant(value) = expr { Some(value) } else { None };
        let (column, test, constants) = match conjunct {
            Expr::In(value, choices) => {
                (&**value, Test::Equal, choices.iter().map(constant).collect::<Option<Vec<_>>>()?)
            }
            Expr::Compare(left, operator, right) => {
                let is_flipped = constant(left).is_some();
                let test = match (operator, is_flipped) {
                    (Operator::Equal, _) => Test::Equal,
                    (Operator::NotEqual, _) => return None,
                    (Operator::Greater | Operator::GreaterOrEqual, false)
                    | (Operator::Less | Operator::LessOrEqual, true) => Test::AtLeast,
                    _ => Test::AtMost,
                };
                let (column, other) = if is_flipped { (right, left) } else { (left, right) };
                (&**column, test, vec![constant(other)?])
            }
            _ => return None,
        };
        let Expr::Column(column) = column else { return None };
        let is_uniform = constants.iter().all(|constant| !constant.is_null() && constant.rank() == constants[0].rank());
        is_uniform.then_some(Self { slot: column.slot, test, constants })
    }
}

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
        let either = |a: Option<Self>, b: Option<Self>| {
            a.zip(b).filter(|(a, b)| a.slot == b.slot).map(|(a, b)| Self {
                slot: a.slot,
                low: a.low.min(b.low),
                high: a.high.max(b.high),
            })
        };
        filters.map(|filter| Self::of_test(Indexable::of(filter?)?)).reduce(either)?
    }

    fn of_test(Indexable { slot, test, constants }: Indexable) -> Option<Self> {
        let numbers = constants.iter().map(|constant| constant.as_f64()).collect::<Option<Vec<_>>>()?.into_iter();
        let low = if test == Test::AtMost { f64::NEG_INFINITY } else { numbers.clone().fold(f64::INFINITY, f64::min) };
        let high = if test == Test::AtLeast { f64::INFINITY } else { numbers.fold(f64::NEG_INFINITY, f64::max) };
        Some(Self { slot, low, high })
    }

    /// From a filter's conditions on the slots that its index does not answer.
    fn beside(filter: &Expr, indexed_slot: u32) -> Option<Self> {
        let others =
            filter.conjuncts().into_iter().filter_map(Indexable::of_conjunct).filter(|test| test.slot != indexed_slot);
        let both = |a: Self, b: Self| {
            if a.slot == b.slot { Self { low: a.low.max(b.low), high: a.high.min(b.high), ..a } } else { a }
        };
        others.filter_map(Self::of_test).reduce(both)
    }

    /// Rounding an integer keeps its order, so the bounds can only let too much through.
    #[inline(always)]
    pub fn turns_away(&self, slots: &[Value]) -> bool {
        slots[self.slot as usize].as_f64().is_some_and(|number| number < self.low || number > self.high)
    }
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
    pub fn new<'a>(filters: impl Iterator<Item = Option<&'a Expr>>) -> Self {
        let mut index = Self::default();
        let mut alike = BTreeMap::<_, Vec<_>>::new();
        for (filter, number) in filters.zip(0..) {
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
        index
    }

    /// The filters that an event with these slots may pass, in ascending order.
    #[inline(always)]
    pub fn candidates<'a>(&'a self, slots: &[Value], found: &'a mut Vec<u32>) -> &'a [u32] {
        if self.lookups.is_empty() { &self.unindexed } else { self.look_up(slots, found) }
    }

    fn look_up<'a>(&self, slots: &[Value], found: &'a mut Vec<u32>) -> &'a [u32] {
        found.clear();
        if !self.unindexed.is_empty() {
            found.extend(&self.unindexed);
        }
        for lookup in &self.lookups {
            let (value, bounds) = (&slots[lookup.slot], &lookup.bounds);
            let in_range = match lookup.test {
                _ if value.is_null() => continue,
                // Each of these filters must get to warn of the mismatch.
                _ if value.rank() != lookup.rank => {
                    found.extend(&lookup.members);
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
        found
    }
}
