//! The sliding window of each key of an alarm that needs its events.

use crate::codec::{Decoded, Decoder, Encoder};
use crate::data::Event;
use crate::expr::{Aggregate, Eval};
use crate::keyed::{Slab, Strided};
use crate::ops::summary::groups::Groups;
use crate::ops::summary::held::{Argument, Held, List};
use crate::plan::AlarmWindow;
use crate::time::NEVER;
use crate::value::Value;

#[derive(Default)]
pub struct Windows {
    length: i64,
    aggregates: Vec<Aggregate>,
    arguments: Vec<Argument>,
    held: Held<Slab<List>>,
}

impl Windows {
    pub fn new(AlarmWindow { length, aggregates, .. }: &AlarmWindow) -> Self {
        let arguments = Argument::of(aggregates, 0);
        let values = Strided::new(arguments.iter().filter_map(Argument::place).count());
        let held = Held { values, groups: Groups::new(aggregates.len(), 0, false), ..Held::default() };
        Self { length: *length, aggregates: aggregates.clone(), arguments, held }
    }

    pub fn open(&mut self) -> u32 {
        let id = self.held.lists.insert(List::default());
        self.held.groups.totals.reach(id);
        id
    }

    pub fn close(&mut self, id: u32) {
        self.held.empty(id, &self.arguments);
        self.held.lists.free(id);
        if self.held.lists.shrink_if_empty() {
            self.held.shrink();
        }
    }

    #[inline]
    pub fn len(&self, id: u32) -> usize {
        self.held.lists[id].len as usize
    }

    #[inline]
    pub fn enter(&mut self, id: u32, event: &Event, eval: &mut Eval) {
        let (place, mut computed) = (self.held.push(id, event.item.time, id), Value::Null);
        let Held { values, groups, .. } = &mut self.held;
        for ((total, Aggregate { function, argument }), kept) in
            groups.totals[id].iter_mut().zip(&self.aggregates).zip(&self.arguments)
        {
            let argument = argument.lend(event, eval, &mut computed);
            total.push(*function, argument, Some(place), &mut eval.faults);
            kept.place().into_iter().for_each(|slot| values[place][slot].assign(argument));
        }
    }

    /// Keeps the newest `most` events, and returns how many that has lost.
    #[cold]
    pub fn shed(&mut self, id: u32, most: usize) -> usize {
        let (lost, mut newest_lost) = (self.len(id) - most, 0);
        self.held.evict(id, &self.arguments, |len, time| (len as usize > most).then(|| newest_lost = *time).is_some());
        self.held.whole_from.insert(id, newest_lost + self.length);
        lost
    }

    /// Whether it lacks no event.
    #[inline]
    pub fn is_whole(&self, id: u32) -> bool {
        !self.held.whole_from.contains_key(&id)
    }

    /// When the next event leaves, or the last that was lost would have.
    #[inline]
    pub fn next_departure(&self, id: u32) -> i64 {
        let list = &self.held.lists[id];
        let oldest = || if list.len > 0 { self.held.links[list.oldest].time + self.length } else { NEVER };
        self.held.whole_from.get(&id).copied().unwrap_or_else(oldest)
    }

    /// Tells whether any has left.
    pub fn let_leave(&mut self, id: u32, now: i64) -> bool {
        let is_due = self.next_departure(id) <= now;
        if is_due {
            self.held.whole_from.remove(&id);
            self.held.evict(id, &self.arguments, |_, time| time + self.length <= now);
        }
        is_due
    }

    #[inline]
    pub fn append_results(&mut self, id: u32, eval: &mut Eval, results: &mut Vec<Value>) {
        for (total, aggregate) in self.held.groups.totals[id].iter_mut().zip(&self.aggregates) {
            total.append_result(aggregate.function, true, &mut eval.faults, results);
        }
    }

    #[inline(always)]
    pub fn prefetch(&self, id: u32) {
        self.held.lists.prefetch(id);
        self.held.groups.totals.prefetch(id);
    }

    pub fn bytes_of(&self, id: u32, key: &[Value]) -> usize {
        size_of::<List>() + self.held.bytes_behind(id, key, false)
    }

    pub fn save(&self, id: u32, out: &mut Encoder) {
        self.held.save(id, false, out);
    }

    pub fn load(&mut self, input: &mut Decoder) -> Decoded<u32> {
        let id = self.open();
        self.held.load_into(id, input).map(|()| id)
    }
}
