//! The filters on one event type, indexed by their constants, so that an event costs what it may match and not
//! what is registered. For rules this is RTE-CEP's classification table.

mod cover;
mod guard;
mod lookup;

use std::collections::BTreeMap;

use cover::{Atom, AtomKind, Sample};
pub use guard::{Guard, Proof};
use lookup::Lookup;

use crate::expr::{Expr, Test};
use crate::value::Value;

/// Below this, trying each filter is quicker than a look-up.
const FEWEST_WORTH_INDEXING: usize = 4;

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
    lookups: Vec<Indexed>,
}

struct Indexed {
    slot: usize,
    /// Of the values that its tests are for.
    rank: u8,
    lookup: Lookup,
    members: Vec<u32>,
}

impl FilterIndex {
    /// Also returns each filter's proof.
    pub fn new(all: &[Option<&Expr>]) -> (Self, Vec<Proof>) {
        let (mut index, mut sample) = (Self::default(), Sample::default());
        let proof = |filter: Option<&Expr>, answered| {
            filter.map_or(Some(Proof::Given), |filter| Proof::of(filter, answered)).unwrap_or(Proof::None)
        };
        let mut proofs: Vec<_> = all.iter().map(|filter| proof(*filter, None)).collect();
        all.iter().flatten().for_each(|filter| sample.add(filter));
        let mut alike = BTreeMap::<_, Vec<_>>::new();
        for (filter, number) in all.iter().copied().zip(0..) {
            let Some(cover) = filter.and_then(|filter| sample.cover(filter)) else {
                index.unindexed.push(number);
                continue;
            };
            for Atom { slot, kind, guard } in cover {
                let (test, rank) = match &kind {
                    AtomKind::Compared(test, constants) => (Some(*test), constants[0].rank()),
                    AtomKind::Between(..) => (None, Value::Int(0).rank()),
                    AtomKind::Has(_) => (None, Value::from("").rank()),
                };
                let guard = guard.unwrap_or(Guard { slot, low: f64::NEG_INFINITY, high: f64::INFINITY });
                alike.entry((slot, test, rank)).or_default().push(((number, guard), kind));
            }
        }
        for ((slot, test, rank), atoms) in alike {
            let members: Vec<u32> = atoms.iter().map(|((number, _), _)| *number).collect();
            let Some(lookup) = (members.len() >= FEWEST_WORTH_INDEXING).then(|| Lookup::new(&atoms)).flatten() else {
                index.unindexed.extend(members);
                continue;
            };
            for &number in members.iter().filter(|_| test == Some(Test::Equal)) {
                proofs[number as usize] = proof(all[number as usize], Some(slot));
            }
            index.lookups.push(Indexed { slot: slot as usize, rank, lookup, members });
        }
        index.unindexed.sort_unstable();
        index.unindexed.dedup();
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
        for Indexed { slot, rank, lookup, members } in &self.lookups {
            let value = &slots[*slot];
            if value.rank() == *rank {
                lookup.find(value, |(number, guard)| {
                    if !guard.turns_away(slots) {
                        found.push(*number);
                    }
                });
            } else if !value.is_null() {
                // These filters are evaluated, so that they warn of the mismatch.
                found.extend(members);
                are_found_by_value = false;
            }
        }
        if found.len() > 1 {
            found.sort_unstable();
            found.dedup();
        }
        are_found_by_value
    }
}
