//! A run of events in flat storage that is reused, so that an event costs no allocation.

use std::sync::Arc;

use super::{Position, Step};
use crate::expr::{Aspect, Column, Row};
use crate::ingest::TypeId;
use crate::value::Shape;
use crate::{Notice, Record, Value};

#[derive(Default)]
pub struct Events {
    pub items: Vec<Item>,
    pub values: Vec<Value>,
    pub shapes: Vec<Arc<Shape>>,
    pub extras: Vec<Extra>,
    /// For derived events, the step that made each item.
    pub steps: Vec<Step>,
    /// About events that were refused among these.
    pub notices: Vec<Notice>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ItemKind {
    Event,
    /// Deletes the table row with this event's key.
    Delete,
    /// Moves the clock.
    Advance,
    /// The end of input for the statement whose slot is in `tag`, which is being replaced.
    Retire,
    End,
}

#[derive(Debug, Clone, Copy)]
pub struct Item {
    pub kind: ItemKind,
    pub is_late: bool,
    pub event_type: TypeId,
    /// Where its slots start in `values`.
    pub start: u32,
    /// Where all its fields start in `values`, and their names in `shapes`, if they were kept.
    pub whole_start: u32,
    pub shape: u32,
    pub extra: u32,
    pub time: i64,
    pub tag: u64,
    /// How many events were sent before it.
    pub arrival: u64,
}

impl Item {
    pub const NONE: u32 = u32::MAX;

    #[inline]
    pub fn new(kind: ItemKind, time: i64) -> Self {
        let (shape, extra) = (Self::NONE, Self::NONE);
        Self {
            kind,
            is_late: false,
            event_type: TypeId(0),
            start: 0,
            whole_start: 0,
            shape,
            extra,
            time,
            tag: 0,
            arrival: u64::MAX,
        }
    }
}

/// What few events have.
#[derive(Clone, Default)]
pub struct Extra {
    pub trace: Value,
    /// Where a derived event starts and ends.
    pub span: Option<(Position, Position)>,
    /// A table's row, or an event that ended before the one that gave rise to it, is taken out of turn.
    pub is_early: bool,
}

impl Events {
    pub fn clear(&mut self) {
        self.items.clear();
        self.values.clear();
        self.shapes.clear();
        self.extras.clear();
        self.steps.clear();
        self.notices.clear();
    }

    #[inline]
    pub fn shape_number(&mut self, shape: &Arc<Shape>) -> u32 {
        let recent = self.shapes.iter().enumerate().rev().take(8).find(|(_, known)| Arc::ptr_eq(known, shape));
        recent.map(|(number, _)| number).unwrap_or_else(|| {
            self.shapes.push(Arc::clone(shape));
            self.shapes.len() - 1
        }) as u32
    }

    pub fn attach_to_last(&mut self, extra: Extra) {
        if let Some(item) = self.items.last_mut() {
            item.extra = self.extras.len() as u32;
            self.extras.push(extra);
        }
    }

    /// All of an item's fields, if they were kept.
    #[inline]
    pub fn fields(&self, item: &Item) -> Option<(&Arc<Shape>, &[Value])> {
        let shape = self.shapes.get(item.shape as usize)?;
        Some((shape, &self.values[item.whole_start as usize..][..shape.names.len()]))
    }

    pub fn record(&self, item: &Item) -> Option<Record> {
        self.fields(item).map(|(shape, values)| Record::new(Arc::clone(shape), values))
    }

    #[inline]
    pub fn event(&self, index: usize, step_item: u64) -> Event<'_> {
        let item = &self.items[index];
        Event { slots: &self.values[item.start as usize..], item, events: self, step_item }
    }
}

/// One event, as an operator takes it.
#[derive(Clone, Copy)]
pub struct Event<'a> {
    /// Runs on past the event's own slots.
    pub slots: &'a [Value],
    pub item: &'a Item,
    events: &'a Events,
    /// The number of the input item whose step this is.
    step_item: u64,
}

impl Event<'_> {
    #[inline]
    fn extra(&self) -> Option<&Extra> {
        self.events.extras.get(self.item.extra as usize)
    }

    /// Where it starts and ends.
    #[inline]
    pub fn span(&self) -> (Position, Position) {
        let input = Step { item: self.step_item, time: self.item.time, ..Step::default() }.position();
        self.extra().and_then(|extra| extra.span).unwrap_or((input, input))
    }

    pub fn is_early(&self) -> bool {
        self.extra().is_some_and(|extra| extra.is_early)
    }

    pub fn whole(&self) -> Value {
        self.events.record(self.item).into()
    }

    #[inline]
    pub fn trace(&self) -> Value {
        self.extra().map_or(Value::Null, |extra| extra.trace.clone())
    }
}

impl Row for Event<'_> {
    #[inline]
    fn get(&self, column: Column) -> &Value {
        &self.slots[column.slot as usize]
    }

    fn aspect(&self, _: Column, aspect: Aspect) -> Value {
        match aspect {
            Aspect::Whole => self.whole(),
            Aspect::Begin => Value::instant(self.span().0.time),
            Aspect::End => Value::instant(self.span().1.time),
            Aspect::Trace => self.trace(),
            Aspect::Run | Aspect::Sequence | Aspect::Previous => Value::Null,
        }
    }
}
