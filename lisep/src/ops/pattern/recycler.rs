//! Instances that nothing holds any more, kept for their allocations.

use std::rc::Rc;

use super::instance::{Instance, Match, Member, Occurrence};
use crate::Value;
use crate::flow::{Event, Position};

/// Of each kind. A spare event keeps its old values until it is used again.
const MOST_SPARES: usize = 32;

#[derive(Default)]
pub struct Recycler {
    events: Vec<Rc<Occurrence>>,
    /// These have no members.
    matches: Vec<Rc<Match>>,
}

impl Recycler {
    /// The event with its first `slots` slots.
    #[inline(always)]
    pub fn occurrence(&mut self, number: u64, event: &Event, slots: usize, keeps_record: bool) -> Rc<Occurrence> {
        let mut occurrence = self.events.pop().unwrap_or_else(allocate);
        let own = Rc::get_mut(&mut occurrence).expect("a spare is not shared");
        (own.number, (own.begin, own.end)) = (number, event.span());
        if keeps_record || !own.whole.is_null() {
            own.whole = if keeps_record { event.whole() } else { Value::Null };
        }
        own.trace.assign(event.borrow_trace());
        if own.values.len() != slots {
            own.values.resize(slots, Value::Null);
        }
        for (slot, value) in own.values.iter_mut().zip(&event.slots[..slots]) {
            slot.assign(value);
        }
        occurrence
    }

    /// The match that these parts form.
    #[inline(always)]
    pub fn joined(&mut self, parts: &[Instance], end: Position) -> Instance {
        let mut joined = self.matches.pop().unwrap_or_else(allocate);
        let own = Rc::get_mut(&mut joined).expect("a spare is not shared");
        let mut begin = &end;
        for part in parts {
            begin = part.begins_at().min(begin);
            part.append_members_to(&mut own.members);
        }
        (own.begin, own.end) = (*begin, end);
        Instance::Match(joined)
    }

    /// As `drop`.
    #[inline(always)]
    pub fn take(&mut self, instance: Instance) {
        match instance {
            Instance::Event(event) => self.take_event(event),
            Instance::Match(found) => self.take_match(found),
        }
    }

    #[inline(always)]
    fn take_event(&mut self, event: Rc<Occurrence>) {
        if Rc::strong_count(&event) == 1 && self.events.len() < MOST_SPARES {
            self.events.push(event);
        }
    }

    fn take_match(&mut self, mut found: Rc<Match>) {
        let Some(own) = Rc::get_mut(&mut found) else { return };
        while let Some(member) = own.members.pop() {
            if let Member::One(event) = member {
                self.take_event(event);
            }
        }
        if self.matches.len() < MOST_SPARES {
            self.matches.push(found);
        }
    }
}

#[inline(never)]
fn allocate<T: Default>() -> Rc<T> {
    Rc::default()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::flow::{Events, Item, ItemKind};

    #[test]
    fn a_narrow_event_keeps_nothing_of_a_wider_one_alive() {
        let (items, values) = (vec![Item::new(ItemKind::Event, 0)], vec![1.into(), "payload".into()]);
        let (events, mut recycler) = (Events { items, values, ..Events::default() }, Recycler::default());
        let wide = recycler.occurrence(0, &events.event(0, 0), 2, false);
        recycler.take(Instance::Event(wide));
        assert_eq!(recycler.occurrence(1, &events.event(0, 0), 1, false).values[..], [Value::Int(1)]);
    }
}
