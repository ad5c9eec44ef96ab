//! Choosing what to index a filter by: tests of which an event that passes it must pass at least one.

use std::collections::BTreeMap;

use super::Guard;
use crate::expr::{Expr, Indexable, Needles, Test};
use crate::keyed::Keyed;
use crate::value::Value;

pub struct Atom<'a> {
    pub slot: u32,
    pub kind: AtomKind<'a>,
    /// Bounds on another slot that go with it.
    pub guard: Option<Guard>,
}

pub enum AtomKind<'a> {
    Compared(Test, Vec<&'a Value>),
    /// Both ends included.
    Between(f64, f64),
    Has(Needles),
}

/// What the filters of one index name for each slot. Their constants are taken to be a sample of its values.
#[derive(Default)]
pub struct Sample(BTreeMap<u32, SlotSample>);

#[derive(Default)]
struct SlotSample {
    values: Keyed<()>,
    patterns: usize,
    span: Option<(f64, f64)>,
}

impl Sample {
    pub fn add(&mut self, filter: &Expr) {
        if let Expr::And(parts) | Expr::Or(parts) = filter {
            parts.iter().for_each(|part| self.add(part));
        } else if let Some((slot, _)) = filter.text_test() {
            self.0.entry(slot).or_default().patterns += 1;
        } else if let Some(Indexable { slot, test, constants }) = Indexable::of_conjunct(filter) {
            let own = self.0.entry(slot).or_default();
            for constant in constants {
                if test == Test::Equal {
                    own.values.is_new(std::slice::from_ref(constant));
                }
                let widened =
                    |number: f64| own.span.map_or((number, number), |span| (span.0.min(number), span.1.max(number)));
                own.span = constant.as_f64().map(widened).or(own.span);
            }
        }
    }

    /// A guess at the share of events that pass.
    fn share(&self, atom: &Atom) -> f64 {
        let own = &self.0[&atom.slot];
        match &atom.kind {
            AtomKind::Compared(Test::Equal, constants) => constants.len() as f64 / (own.values.len() + 1) as f64,
            AtomKind::Compared(..) => 1.0,
            AtomKind::Between(low, high) => {
                own.span.map_or(1.0, |(least, most)| ((high - low) / (most - least)).min(0.99))
            }
            // A search of the text costs more than any other look-up.
            AtomKind::Has(_) => 2.0 / (own.patterns + 1) as f64,
        }
    }

    /// The most selective cover of a filter that has been [added](Self::add), if it has any.
    pub fn cover<'a>(&self, filter: &'a Expr) -> Option<Vec<Atom<'a>>> {
        let (conjuncts, guards) = (filter.conjuncts(), Guard::per_slot(filter));
        let alone = |slot, kind| Some(vec![Atom { slot, kind, guard: None }]);
        let of_conjunct = |conjunct: &'a Expr| match conjunct {
            Expr::Or(parts) => parts
                .iter()
                .map(|part| self.cover(part))
                .collect::<Option<Vec<_>>>()
                .map(|all| all.into_iter().flatten().collect()),
            _ => match conjunct.text_test() {
                Some((slot, pattern)) => alone(slot, AtomKind::Has(pattern.needles()?)),
                None => Indexable::of_conjunct(conjunct)
                    .and_then(|own| alone(own.slot, AtomKind::Compared(own.test, own.constants))),
            },
        };
        let has_equality = |slot| {
            conjuncts
                .iter()
                .filter_map(|own| Indexable::of_conjunct(own))
                .any(|own| own.slot == slot && own.test == Test::Equal)
        };
        let is_range = |guard: &&Guard| guard.low.is_finite() && guard.high.is_finite() && !has_equality(guard.slot);
        let ranges =
            guards.iter().filter(is_range).map(|guard| alone(guard.slot, AtomKind::Between(guard.low, guard.high)));
        let share = |atoms: &Vec<Atom>| atoms.iter().map(|atom| self.share(atom)).sum::<f64>();
        let covers = conjuncts.iter().copied().map(of_conjunct).chain(ranges).flatten();
        let mut best = covers.min_by(|a, b| share(a).total_cmp(&share(b)))?;
        for atom in &mut best {
            atom.guard = atom.guard.or_else(|| guards.iter().find(|guard| guard.slot != atom.slot).copied());
        }
        Some(best)
    }
}
