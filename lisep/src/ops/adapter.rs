//! `ON INPUT`: the rows of one event, and showing them to listeners once they have entered.

use std::sync::Arc;

use super::projection::merge;
use super::{Interest, Operator, Stateless, load_counts};
use crate::codec::{Decoded, Decoder, Encoder, Malformed};
use crate::data::{Event, FrameKind, Outbox};
use crate::expr::{Aspect, Column, Eval, Expr, Row};
use crate::model::StatementStats;
use crate::plan::{AdapterPlan, Columns, Plan, TypeId, Unnest};
use crate::value::{Record, Value};

/// An event, with an element and its number for each list that has been opened.
struct Opened<'a> {
    event: Event<'a>,
    elements: Vec<[Value; 2]>,
}

impl Row for Opened<'_> {
    fn get(&self, column: Column) -> &Value {
        match usize::from(column.member).checked_sub(1) {
            Some(list) => &self.elements[list][column.slot as usize],
            None => self.event.get(column),
        }
    }

    fn aspect(&self, column: Column, aspect: Aspect) -> Value {
        if column.member == 0 { self.event.aspect(column, aspect) } else { Value::Null }
    }
}

struct Search<'a> {
    plan: &'a AdapterPlan,
    row: Opened<'a>,
    eval: &'a mut Eval,
    allowance: &'a mut usize,
    found: &'a mut dyn FnMut(Record),
    lacks_a_list: bool,
}

/// Each row, and each element that gives none, takes one from the allowance. `None` if that runs out. Else it tells
/// whether a list was missing.
pub fn adapt(
    plan: &AdapterPlan,
    event: Event,
    eval: &mut Eval,
    allowance: &mut usize,
    found: &mut dyn FnMut(Record),
) -> Option<bool> {
    if plan.filter.as_ref().is_some_and(|filter| !filter.holds(&event, eval)) {
        return Some(false);
    }
    let row = Opened { event, elements: vec![Default::default(); plan.lists.len()] };
    let mut search = Search { plan, row, eval, allowance, found, lacks_a_list: false };
    search.open(0).map(|()| search.lacks_a_list)
}

impl Search<'_> {
    fn passes(&mut self, conditions: &[Expr]) -> bool {
        conditions.iter().all(|condition| condition.holds(&self.row, self.eval))
    }

    fn spend(&mut self) -> Option<()> {
        self.allowance.checked_sub(1).map(|left| *self.allowance = left)
    }

    fn open(&mut self, place: usize) -> Option<()> {
        let Some(Unnest { list, outer }) = self.plan.lists.get(place) else { return self.write() };
        let (list, mut has_partner) = (list.value(&self.row, self.eval), false);
        self.lacks_a_list |= list.is_null() && outer.is_none();
        let elements = if list.is_null() { &[] } else { list.as_list().unwrap_or(std::slice::from_ref(&list)) };
        for (element, number) in elements.iter().zip(1..) {
            self.row.elements[place] = [element.clone(), Value::Int(number)];
            if self.passes(outer.as_deref().unwrap_or_default()) {
                has_partner = true;
                self.open(place + 1)?;
            } else {
                self.spend()?;
            }
        }
        self.row.elements[place] = Default::default();
        match outer {
            _ if has_partner => Some(()),
            Some(_) => self.open(place + 1),
            None => self.spend(),
        }
    }

    fn write(&mut self) -> Option<()> {
        self.spend()?;
        if self.passes(&self.plan.checks) {
            let values = self.plan.items.iter().map(|item| item.value(&self.row, self.eval));
            (self.found)(match &self.plan.columns {
                Columns::Fixed(shape) => Record::new(Arc::clone(shape), values.collect::<Box<_>>()),
                Columns::Varying(labels) => merge(labels, values),
            });
        }
        Some(())
    }
}

/// Gives an adapter, as its rows, the events that it has made. So they come in their turn, with their own times.
pub struct Shown {
    statement: u32,
    rank: u64,
    event_type: TypeId,
    has_causes: bool,
    seen: u64,
}

impl Shown {
    pub fn new(plan: &Plan, adapter: &AdapterPlan) -> Self {
        let has_causes = !plan.output.causes.is_empty();
        Self { statement: plan.index, rank: plan.rank, event_type: adapter.into.0, has_causes, seen: 0 }
    }
}

impl Stateless for Shown {}

impl Operator for Shown {
    fn interests(&self) -> Vec<Interest> {
        vec![Interest { event_type: self.event_type, filter: None, statement: self.statement, uses_time: false }]
    }

    fn take(&mut self, event: &Event, _: &[u32], out: &mut Outbox) {
        if event.adapter() == self.rank {
            let start = out.batch.values.len();
            out.batch.values.push(event.whole());
            out.batch.values.extend(self.has_causes.then(|| event.aspect(Column::of(0, 0), Aspect::Causes)));
            out.frame(self.statement, FrameKind::Rows, start, 1);
            self.seen += 1;
        }
    }

    fn report(&mut self, _: i64, stats: &mut [StatementStats]) {
        stats[self.statement as usize].events += self.seen;
    }

    fn save_rest(&mut self, out: &mut Encoder) {
        out.put(&self.seen);
    }

    fn load_rest(&mut self, input: &mut Decoder, adds_counts: bool) -> Decoded<()> {
        load_counts([&mut self.seen], input, adds_counts)
    }

    fn load_version_1(&mut self, _: &mut Decoder) -> Decoded<()> {
        Err(Malformed)
    }
}
