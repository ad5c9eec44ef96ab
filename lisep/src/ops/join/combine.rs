//! Finding the combinations of one frame.

use std::sync::Arc;

use smallvec::SmallVec;

use super::side::Side;

use crate::expr::{Column, Eval, Expr, Faults, Row, with_key};
use crate::plan::{Elements, JoinPlan, JoinStep, Unmatched};
use crate::value::{NULL, Value, push_clone};

/// In a combination, the source that a left join filled with `NULL`s.
pub const ABSENT: u32 = u32::MAX;

/// A row's place for each source.
pub type Combination = SmallVec<[u32; 4]>;

/// Most frames have a few at most.
pub type Combinations = SmallVec<[Combination; 2]>;

#[derive(Default)]
pub struct Found {
    pub combinations: Combinations,
    /// The rows that `UNNEST`s have made, end to end. The place of such a row is where it starts.
    elements: Vec<Value>,
}

/// A row that a search starts from.
#[derive(Clone, Copy)]
pub struct Start {
    pub source: usize,
    pub place: u32,
    /// It leaves its window without ever having had a partner. Otherwise it was just released.
    pub is_leaving: bool,
}

/// All that one frame needs. It shares the sides, so it can run on any thread while later frames change them.
#[derive(Clone, Default)]
pub struct FrozenSides {
    pub sides: SmallVec<[Arc<Side>; 2]>,
    pub starts: Vec<Start>,
    pub frame: u64,
    /// It sees all keys, and so can tell when their kinds differ.
    pub compares_kinds: bool,
}

struct Search<'a> {
    frozen: &'a FrozenSides,
    start: Start,
    places: Combination,
    rows: SmallVec<[&'a [Value]; 4]>,
    plan: &'a JoinPlan,
    found: Found,
    /// Lists inside lists multiply even where no combination comes of them.
    elements_tried: usize,
    limit: usize,
}

impl Row for Search<'_> {
    #[inline]
    fn get(&self, column: Column) -> &Value {
        let (source, slot) = (column.member as usize, column.slot as usize);
        self.rows[source]
            .get(slot)
            .unwrap_or_else(|| self.found.elements.get(self.places[source] as usize + slot).unwrap_or(&NULL))
    }
}

impl FrozenSides {
    /// The combinations in order, or `None` if there are more than `limit`.
    pub fn combinations(&self, plan: &JoinPlan, limit: usize, eval: &mut Eval) -> Option<Found> {
        let Some(&start) = self.starts.first() else { return Some(Found::default()) };
        let sources = self.sides.len();
        let (places, rows) = (SmallVec::from_elem(ABSENT, sources), SmallVec::from_elem(&[][..], sources));
        let mut search =
            Search { frozen: self, start, places, rows, plan, found: Found::default(), elements_tried: 0, limit };
        for &start in &self.starts {
            search.start = start;
            search.bind(start.source, start.place);
            let order = &plan.orders[start.source];
            if search.passes(&order.checks, eval) {
                search.extend(&order.steps, eval);
            }
            if search.is_too_large() {
                return None;
            }
        }
        let Found { combinations, elements } = &mut search.found;
        let number = |(source, place): (usize, &u32)| match plan.sources[source].elements {
            Some(_) => elements.get(*place as usize).and_then(Value::as_i64).map_or(u64::MAX, |number| number as u64),
            None => self.sides[source].rows.get(*place as usize).map_or(u64::MAX, |row| row.number),
        };
        combinations.sort_by(|a, b| a.iter().enumerate().map(number).cmp(b.iter().enumerate().map(number)));
        Some(search.found)
    }

    /// Appends the rows, each source's values after the other's, without their sequence numbers.
    pub fn write(&self, plan: &JoinPlan, found: &Found, out: &mut Vec<Value>) {
        for combination in &found.combinations {
            for ((side, source), place) in self.sides.iter().zip(&plan.sources).zip(combination) {
                match *place {
                    ABSENT => out.resize(out.len() + source.width - 1, Value::Null),
                    place if source.elements.is_some() => {
                        out.extend_from_slice(&found.elements[place as usize..][1..source.width])
                    }
                    place => side.row(place)[1..].iter().for_each(|value| push_clone(out, value)),
                }
            }
        }
    }
}

impl Search<'_> {
    #[inline(always)]
    fn bind(&mut self, source: usize, place: u32) {
        self.places[source] = place;
        self.rows[source] = if place == ABSENT { &[] } else { self.frozen.sides[source].row(place) };
    }

    #[inline]
    fn passes(&self, conditions: &[Expr], eval: &mut Eval) -> bool {
        conditions.iter().all(|condition| condition.holds(self, eval))
    }

    #[inline(always)]
    fn is_too_large(&self) -> bool {
        self.found.combinations.len().max(self.elements_tried) > self.limit
    }

    #[inline(never)]
    fn unnest(&mut self, Elements { list, fetch }: &Elements, step: &JoinStep, rest: &[JoinStep], eval: &mut Eval) {
        let (list, mut has_partner) = (list.value(&*self, eval), false);
        let elements = if list.is_null() { &[] } else { list.as_list().unwrap_or(std::slice::from_ref(&list)) };
        self.rows[step.source] = &[];
        for (element, number) in elements.iter().zip(1..) {
            let (start, own) = (self.found.elements.len(), [element.clone(), Value::Int(number)]);
            self.found.elements.push(Value::Int(number));
            fetch[1..].iter().for_each(|expr| expr.append(&own[..], eval, &mut self.found.elements));
            self.places[step.source] = start as u32;
            let before = self.found.combinations.len();
            if self.passes(&step.on, eval) {
                has_partner = true;
                if self.passes(&step.checks, eval) {
                    self.extend(rest, eval);
                }
            }
            if self.found.combinations.len() == before {
                self.found.elements.truncate(start);
                self.elements_tried += 1;
            }
            if self.is_too_large() {
                return;
            }
        }
        if !has_partner && step.unmatched == Unmatched::AtOnce {
            self.bind(step.source, ABSENT);
            if self.passes(&step.checks, eval) {
                self.extend(rest, eval);
            }
        }
    }

    fn extend(&mut self, steps: &[JoinStep], eval: &mut Eval) {
        let Some((step, rest)) = steps.split_first() else {
            return self.found.combinations.push(SmallVec::from_slice(&self.places));
        };
        if let Some(elements) = &self.plan.sources[step.source].elements {
            return self.unnest(elements, step, rest, eval);
        }
        let side = &*self.frozen.sides[step.source];
        let is_overdue = self.start.is_leaving && step.unmatched == Unmatched::WhenItLeaves(self.start.source);
        let mut has_partner = false;
        if !is_overdue {
            let candidates = |key: &[Value], eval: &mut Eval| {
                if self.frozen.compares_kinds && side.has_other_kinds(step.index, key) {
                    eval.fail(Faults::MISMATCH);
                }
                side.candidates(step.index, key)
            };
            for place in with_key(&step.probe, &*self, eval, candidates) {
                if eval.gives_up() {
                    return;
                }
                self.bind(step.source, place);
                if !self.passes(&step.on, eval) {
                    continue;
                }
                has_partner = true;
                // A combination with several new rows is found from the first of them.
                let is_new = side.rows[place as usize].released_in == self.frozen.frame;
                if !(is_new && step.source < self.start.source && !self.start.is_leaving)
                    && self.passes(&step.checks, eval)
                {
                    self.extend(rest, eval);
                }
                if self.is_too_large() {
                    return;
                }
            }
        }
        if is_overdue || (!has_partner && step.unmatched == Unmatched::AtOnce) {
            self.bind(step.source, ABSENT);
            if self.passes(&step.checks, eval) {
                self.extend(rest, eval);
            }
        }
    }
}
