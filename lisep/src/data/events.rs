//! A run of events in flat storage that is reused, so that an event costs no allocation.

use std::sync::Arc;

use super::{Position, Step};
use crate::expr::{Aspect, Column, Expr, Row, hash_of_columns};
use crate::model::Notice;
use crate::plan::TypeId;
use crate::value::{NULL, Record, Shape, Value, clear_values, heap_bytes};

#[derive(Default)]
pub struct Events {
    pub items: Vec<Item>,
    pub values: Vec<Value>,
    pub wholes: Vec<Arc<Whole>>,
    /// By item, as far as the last that has one.
    pub extras: Vec<Extra>,
    /// For derived events, the step that made each item.
    pub steps: Vec<Step>,
    /// About events that were refused among these, each with the number of items before it.
    pub notices: Vec<(usize, Notice)>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ItemKind {
    Event,
    /// Deletes the table row with this event's key.
    Delete,
    /// Moves the clock.
    Advance,
    /// The end of input for the statement whose index is in `tag`, which is being replaced or removed.
    HandOver,
    /// The first step of the refilled statement whose index is in `tag`.
    TakeOver,
    End,
}

#[derive(Debug, Clone, Copy)]
pub struct Item {
    pub kind: ItemKind,
    pub is_late: bool,
    pub event_type: TypeId,
    /// Where its slots start in `values`.
    pub start: u32,
    /// Its place in `wholes`, if all its fields were kept.
    pub whole: u32,
    pub time: i64,
    pub tag: u64,
}

const _: () = assert!(size_of::<Item>() == 32, "every item travels from the sender's core to From's");

/// Where all the fields of an event are in its row. Those that have slots are not there twice.
pub struct Whole {
    pub shape: Arc<Shape>,
    pub places: Box<[usize]>,
}

impl Item {
    pub const NONE: u32 = u32::MAX;

    #[inline]
    pub fn new(kind: ItemKind, time: i64) -> Self {
        Self { kind, is_late: false, event_type: TypeId(0), start: 0, whole: Self::NONE, time, tag: 0 }
    }

    #[inline]
    pub fn has_row(&self) -> bool {
        matches!(self.kind, ItemKind::Event | ItemKind::Delete)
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
    /// How many events were sent before it, if it may be overtaken.
    pub arrival: Option<u64>,
    /// The rank of the adapter that made it, or 0.
    pub adapter: u64,
}

impl Events {
    pub fn clear(&mut self) {
        self.items.clear();
        clear_values(&mut self.values);
        self.wholes.clear();
        self.extras.clear();
        self.steps.clear();
        self.notices.clear();
    }

    pub fn refuse(&mut self, notice: Notice) {
        self.notices.push((self.items.len(), notice));
    }

    /// A chunk of these input items, whose values are no longer here afterwards.
    pub fn move_out(&mut self, range: std::ops::Range<usize>) -> Self {
        let start_of = |first: usize| self.items[first..].iter().find(|item| item.has_row()).map(|item| item.start);
        let [start, end] = [range.start, range.end].map(|at| start_of(at).unwrap_or(self.values.len() as u32));
        let moved = |item: &Item| Item { start: item.start.saturating_sub(start), ..*item };
        let notices = self.notices.extract_if(.., |(at, _)| *at < range.end);
        Self {
            items: self.items[range.clone()].iter().map(moved).collect(),
            values: self.values[start as usize..end as usize].iter_mut().map(std::mem::take).collect(),
            wholes: self.wholes.clone(),
            extras: self.extras.iter_mut().take(range.end).skip(range.start).map(std::mem::take).collect(),
            steps: Vec::new(),
            notices: notices.map(|(at, notice)| (at - range.start, notice)).collect(),
        }
    }

    /// Writes to the memory that the next `items` events will take. From read it last, so each cache line must come
    /// back from From's core. Here they come side by side, where the senders' lock would wait for them one by one.
    pub fn claim_memory(&mut self, items: usize) {
        const CACHE_LINE: usize = 64;
        let values = items * self.values.len().div_ceil(self.items.len().max(1));
        for spare in self.items.spare_capacity_mut().iter_mut().take(items).step_by(CACHE_LINE / size_of::<Item>()) {
            spare.write(Item::new(ItemKind::Event, 0));
        }
        for spare in self.values.spare_capacity_mut().iter_mut().take(values).step_by(CACHE_LINE / size_of::<Value>()) {
            spare.write(Value::Null);
        }
    }

    /// Fetches the text of the items in this range from the senders' cores.
    #[inline]
    pub fn prefetch_text(&self, items: std::ops::Range<usize>) {
        let start_of = |index: usize| self.items.get(index).map_or(self.values.len(), |item| item.start as usize);
        self.values
            .get(start_of(items.start)..start_of(items.end))
            .unwrap_or_default()
            .iter()
            .for_each(Value::prefetch);
    }

    #[inline(always)]
    pub fn whole_number(&mut self, whole: &Arc<Whole>) -> u32 {
        match self.wholes.last() {
            Some(last) if Arc::ptr_eq(last, whole) => self.wholes.len() as u32 - 1,
            _ => self.find_or_add(whole),
        }
    }

    fn find_or_add(&mut self, whole: &Arc<Whole>) -> u32 {
        let recent = self.wholes.iter().enumerate().rev().take(8).find(|(_, known)| Arc::ptr_eq(known, whole));
        recent.map(|(number, _)| number).unwrap_or_else(|| {
            self.wholes.push(Arc::clone(whole));
            self.wholes.len() - 1
        }) as u32
    }

    /// How many events were sent before this one, if it has been in the reorder buffer.
    pub fn arrival(&self, index: usize) -> Option<u64> {
        self.extras.get(index)?.arrival
    }

    /// The last item's. There must be one.
    pub fn last_extra(&mut self) -> &mut Extra {
        self.extras.resize_with(self.items.len(), Extra::default);
        &mut self.extras[self.items.len() - 1]
    }

    /// All of an item's fields, if they were kept.
    #[inline]
    pub fn fields(&self, item: &Item) -> Option<(Arc<Shape>, Box<[Value]>)> {
        let (Whole { shape, places }, row) =
            (&**self.wholes.get(item.whole as usize)?, &self.values[item.start as usize..]);
        Some((Arc::clone(shape), places.iter().map(|place| row[*place].clone()).collect()))
    }

    pub fn record(&self, item: &Item) -> Option<Record> {
        self.fields(item).map(|(shape, values)| Record::new(shape, values))
    }

    #[inline]
    pub fn event(&self, index: usize, step_item: u64) -> Event<'_> {
        let item = &self.items[index];
        Event { slots: &self.values[item.start as usize..], item, events: self, index, step_item }
    }
}

/// The slots of the next few events of one type.
#[derive(Clone, Copy)]
pub struct Upcoming<'a> {
    pub rows: &'a [&'a [Value]],
    pub event_type: TypeId,
}

impl Upcoming<'_> {
    #[inline(always)]
    pub fn is_one(self) -> bool {
        self.rows.len() == 1
    }

    /// Of a key that is all columns. Any other gives none.
    #[inline(always)]
    pub fn hashes(self, key: &[Expr]) -> impl Iterator<Item = u64> {
        self.rows.iter().filter_map(|slots| hash_of_columns(key, slots))
    }
}

/// One event, as an operator takes it.
#[derive(Clone, Copy)]
pub struct Event<'a> {
    /// Runs on past the event's own slots.
    pub slots: &'a [Value],
    pub item: &'a Item,
    events: &'a Events,
    index: usize,
    /// The number of the input item whose step this is.
    step_item: u64,
}

impl<'a> Event<'a> {
    /// Its place in its chunk.
    #[inline(always)]
    pub fn index(&self) -> usize {
        self.index
    }

    /// The slots of those of its type in these places of its chunk, which rise.
    #[inline(always)]
    pub fn of_its_type(&self, places: impl Iterator<Item = usize>) -> impl Iterator<Item = &'a [Value]> {
        let (Events { items, values, .. }, event_type) = (self.events, self.item.event_type);
        let own =
            places.map_while(|at| items.get(at)).filter(move |item| item.event_type == event_type && item.has_row());
        own.map(|item| &values[item.start as usize..])
    }

    #[inline]
    fn extra(&self) -> Option<&Extra> {
        self.events.extras.get(self.index)
    }

    #[inline(always)]
    pub fn has_extra(&self) -> bool {
        self.extra().is_some()
    }

    /// Where it starts and ends.
    #[inline]
    pub fn span(&self) -> (Position, Position) {
        let input = Step { item: self.step_item, time: self.item.time, ..Step::default() }.position();
        self.extra().and_then(|extra| extra.span).unwrap_or((input, input))
    }

    pub fn adapter(&self) -> u64 {
        self.extra().map_or(0, |extra| extra.adapter)
    }

    pub fn is_early(&self) -> bool {
        self.extra().is_some_and(|extra| extra.is_early)
    }

    pub fn whole(&self) -> Value {
        self.events.record(self.item).into()
    }

    /// The names and the values of [`whole`](Self::whole), where they are.
    #[inline]
    pub fn fields(&self) -> Option<(&'a Arc<Shape>, impl Iterator<Item = &'a Value> + Clone)> {
        let (Whole { shape, places }, slots) = (&**self.events.wholes.get(self.item.whole as usize)?, self.slots);
        Some((shape, places.iter().map(move |place| &slots[*place])))
    }

    /// What the fields of the whole event take of the heap.
    pub fn bytes_of_fields(&self) -> usize {
        self.fields().map_or(0, |(_, values)| heap_bytes(values))
    }

    #[inline]
    pub fn trace(&self) -> Value {
        self.borrow_trace().clone()
    }

    #[inline]
    pub fn borrow_trace(&self) -> &Value {
        self.extra().map_or(&NULL, |extra| &extra.trace)
    }
}

impl Row for Event<'_> {
    #[inline]
    fn get(&self, column: Column) -> &Value {
        &self.slots[column.slot as usize]
    }

    #[inline(always)]
    fn is_traced(&self) -> bool {
        !self.borrow_trace().is_null()
    }

    fn aspect(&self, _: Column, aspect: Aspect) -> Value {
        match aspect {
            Aspect::Whole => self.whole(),
            Aspect::Begin => Value::instant(self.span().0.time),
            Aspect::End => Value::instant(self.span().1.time),
            Aspect::Trace => self.trace(),
            Aspect::Causes if self.borrow_trace().is_null() => Value::Null,
            Aspect::Causes => [self.trace()].into_iter().collect(),
            Aspect::Run | Aspect::Sequence | Aspect::Previous | Aspect::Classifier => Value::Null,
        }
    }
}
