//! Where a pool's instances live. All else names them by index.
//!
//! An instance is freed when its last holder lets go. Buffers and matches are holders, and so is the way up that made
//! it. Nothing is freed before the next [`Arena::sweep`], so indices can be copied freely until then.

use std::sync::Arc;

use smallvec::SmallVec;

use crate::data::{Event, Position};
use crate::keyed::{Strided, make_room};
use crate::prefetch::prefetch;
use crate::value::{NULL, Value, bytes_of_events, heap_bytes};

#[derive(Clone, Copy, PartialEq)]
pub enum Instance {
    Event(u32),
    Match(u32),
    /// A part of a binding that has no instance yet.
    Unbound,
}

/// Instances by the parts of a node.
pub type Parts = SmallVec<[Instance; 6]>;

/// An event, kept once however many nodes hold it.
#[derive(Default)]
pub struct Occurrence {
    /// In the pool's order of arrival.
    pub number: u64,
    pub end: Position,
}

/// What few events have.
#[derive(Default)]
pub struct Rare {
    /// If it is not its end.
    pub begin: Option<Position>,
    pub whole: Value,
    pub trace: Value,
}

#[derive(Default)]
pub struct Match {
    pub begin: Position,
    pub end: Position,
    /// One per positive operand inside the node, in order.
    pub members: SmallVec<[Member; 6]>,
}

#[derive(Clone)]
pub enum Member {
    /// An `OR` branch that was not taken.
    Absent,
    One(u32),
    Run(Arc<Vec<u32>>),
}

impl Member {
    #[inline(always)]
    pub fn events(&self) -> &[u32] {
        match self {
            Self::Absent => &[],
            Self::One(event) => std::slice::from_ref(event),
            Self::Run(events) => events,
        }
    }
}

#[derive(Default)]
struct Cells<T> {
    all: Vec<T>,
    /// How many each has. Apart from the cells, they stay in the cache.
    holders: Vec<u32>,
    free: Vec<u32>,
}

impl<T: Default> Cells<T> {
    /// A cell with one holder, for the caller to fill.
    #[inline(always)]
    fn claim(&mut self) -> (u32, &mut T) {
        let index = self.free.pop().unwrap_or_else(|| self.grow());
        self.holders[index as usize] = 1;
        (index, &mut self.all[index as usize])
    }

    #[inline(never)]
    fn grow(&mut self) -> u32 {
        make_room(&mut self.all, 1);
        make_room(&mut self.holders, 1);
        self.all.push(T::default());
        self.holders.push(0);
        u32::try_from(self.all.len() - 1).expect("memory ends long before the indices do")
    }

    /// Gives the cell if that was its last holder.
    #[inline(always)]
    fn let_go(&mut self, index: u32) -> Option<&mut T> {
        self.holders[index as usize] -= 1;
        (self.holders[index as usize] == 0).then(|| (self.free.push(index), &mut self.all[index as usize]).1)
    }
}

#[derive(Default)]
struct Occurrences {
    cells: Cells<Occurrence>,
    /// Those of the slots that the pool reads.
    values: Strided<Value>,
    /// As far as the last event that has had any.
    rare: Vec<Rare>,
}

impl Occurrences {
    #[inline(always)]
    fn let_go_of(&mut self, index: u32) {
        if self.cells.let_go(index).is_none() {
            return;
        }
        self.values[index].iter_mut().filter(|value| value.is_counted()).for_each(|value| value.set(Value::Null));
        if let Some(rare) = self.rare.get_mut(index as usize) {
            *rare = Rare::default();
        }
    }
}

#[derive(Default)]
pub struct Arena {
    events: Occurrences,
    /// The slots that the pool reads, ascending, and by slot its place among those.
    slots: Vec<usize>,
    places: Vec<usize>,
    /// A free one has no members.
    matches: Cells<Match>,
    /// Each loses a holder at the next sweep.
    let_go: Vec<Instance>,
}

impl Arena {
    /// For a pool that reads these slots of its events, which are ascending.
    pub fn new(slots: Vec<usize>) -> Self {
        let places =
            (0..slots.last().map_or(0, |last| last + 1)).map(|slot| slots.binary_search(&slot).unwrap_or(usize::MAX));
        let events = Occurrences { values: Strided::new(slots.len()), ..Occurrences::default() };
        Self { events, places: places.collect(), slots, ..Self::default() }
    }

    #[inline(always)]
    pub fn value(&self, index: u32, slot: u32) -> &Value {
        self.places.get(slot as usize).and_then(|place| self.events.values[index].get(*place)).unwrap_or(&NULL)
    }

    /// By slot, as far as the last that is read.
    pub fn values(&self, index: u32) -> impl ExactSizeIterator<Item = &Value> {
        (0..self.places.len() as u32).map(move |slot| self.value(index, slot))
    }

    #[inline(always)]
    pub fn rare(&self, index: u32) -> &Rare {
        static NOTHING: Rare = Rare { begin: None, whole: Value::Null, trace: Value::Null };
        self.events.rare.get(index as usize).unwrap_or(&NOTHING)
    }

    pub fn bytes_of_event(&self, index: u32) -> usize {
        let (values, Rare { begin, whole, trace }) = (&self.events.values[index], self.rare(index));
        let has_rare = begin.is_some() || !whole.is_null() || !trace.is_null();
        let fixed = size_of::<Occurrence>()
            + size_of::<u32>()
            + size_of_val(values)
            + usize::from(has_rare) * size_of::<Rare>();
        // Where the whole event is kept, it has the same text.
        fixed + heap_bytes(values).max(bytes_of_events([whole, trace]))
    }

    #[inline(always)]
    pub fn prefetch(&self, instance: Instance) {
        if let Instance::Event(index) = instance {
            prefetch(self.events.cells.all.as_ptr().wrapping_add(index as usize));
            prefetch(self.events.cells.holders.as_ptr().wrapping_add(index as usize));
            self.events.values.prefetch(index);
        }
    }

    #[inline(always)]
    pub fn event(&self, index: u32) -> &Occurrence {
        &self.events.cells.all[index as usize]
    }

    #[inline(always)]
    pub fn found(&self, index: u32) -> &Match {
        &self.matches.all[index as usize]
    }

    #[inline(always)]
    pub fn begin(&self, instance: Instance) -> Position {
        match instance {
            Instance::Match(index) => self.found(index).begin,
            Instance::Event(index) if (index as usize) < self.events.rare.len() => {
                self.rare(index).begin.unwrap_or(self.event(index).end)
            }
            _ => self.end(instance),
        }
    }

    #[inline(always)]
    pub fn end(&self, instance: Instance) -> Position {
        match instance {
            Instance::Event(index) => self.event(index).end,
            Instance::Match(index) => self.found(index).end,
            Instance::Unbound => unreachable!("only a part that is bound is asked for its time"),
        }
    }

    pub fn events_of(&self, instance: Instance) -> impl Iterator<Item = u32> {
        let own = if let Instance::Event(index) = instance { Some(index) } else { None };
        let members = if let Instance::Match(index) = instance { &self.found(index).members[..] } else { &[] };
        own.into_iter().chain(members.iter().flat_map(Member::events).copied())
    }

    pub fn have_a_common_event(&self, a: Instance, b: Instance) -> bool {
        self.events_of(a).any(|own| self.events_of(b).any(|other| own == other))
    }

    /// A stored event, which lasts until the next sweep.
    pub fn restore_event(&mut self, own: Occurrence, slots: &[Value], rare: Rare) -> u32 {
        let index = self.claim_event(own.number, own.end, slots);
        self.set_rare(index, rare);
        self.let_go.push(Instance::Event(index));
        index
    }

    #[inline(always)]
    fn claim_event(&mut self, number: u64, end: Position, slots: &[Value]) -> u32 {
        let (index, own) = self.events.cells.claim();
        (own.number, own.end) = (number, end);
        for (value, slot) in self.events.values.reach(index).iter_mut().zip(&self.slots) {
            value.assign(slots.get(*slot).unwrap_or(&NULL));
        }
        index
    }

    #[inline(never)]
    fn set_rare(&mut self, index: u32, rare: Rare) {
        if rare.begin.is_some() || !rare.whole.is_null() || !rare.trace.is_null() {
            let all = &mut self.events.rare;
            all.resize_with(all.len().max(index as usize + 1), Rare::default);
            all[index as usize] = rare;
        }
    }

    /// The event, whose type has at least `slots` slots. The caller is its holder.
    #[inline(always)]
    pub fn add_event(&mut self, number: u64, event: &Event, slots: usize, keeps_record: bool) -> Instance {
        let (begin, end) = event.span();
        let index = self.claim_event(number, end, &event.slots[..slots]);
        if keeps_record || event.has_extra() {
            let whole = keeps_record.then(|| event.whole()).into();
            self.set_rare(index, Rare { begin: (begin != end).then_some(begin), whole, trace: event.trace() });
        }
        Instance::Event(index)
    }

    pub fn add_match(&mut self, found: Match) -> Instance {
        found.members.iter().flat_map(Member::events).for_each(|event| self.events.cells.holders[*event as usize] += 1);
        let (index, own) = self.matches.claim();
        *own = found;
        self.let_go.push(Instance::Match(index));
        Instance::Match(index)
    }

    /// The match that these parts form.
    #[inline(always)]
    pub fn join(&mut self, parts: &[Instance], end: Position) -> Instance {
        let (index, mut begin) = (self.matches.claim().0, end);
        for part in parts {
            begin = self.begin(*part).min(begin);
            self.append_members(index, *part);
        }
        let own = &mut self.matches.all[index as usize];
        (own.begin, own.end) = (begin, end);
        self.let_go.push(Instance::Match(index));
        Instance::Match(index)
    }

    #[inline(always)]
    fn append_members(&mut self, to: u32, part: Instance) {
        let (events, matches) = (&mut self.events.cells.holders, &mut self.matches.all);
        if let Instance::Event(event) = part {
            events[event as usize] += 1;
            matches[to as usize].members.push(Member::One(event));
        } else if let Instance::Match(from) = part
            && let Ok([to, from]) = matches.get_disjoint_mut([to as usize, from as usize])
        {
            for member in &from.members {
                member.events().iter().for_each(|event| events[*event as usize] += 1);
                to.members.push(member.clone());
            }
        }
    }

    /// This instance as a match with `width` members, of which its own start at `offset`.
    pub fn pad(&mut self, instance: Instance, offset: usize, width: usize, end: Position) -> Instance {
        let members = SmallVec::from_elem(Member::Absent, offset);
        let padded = self.add_match(Match { begin: self.begin(instance), end, members });
        if let Instance::Match(index) = padded {
            self.append_members(index, instance);
            self.matches.all[index as usize].members.resize(width, Member::Absent);
        }
        padded
    }

    pub fn add_run(&mut self, events: Vec<u32>) -> Option<Instance> {
        let (begin, end) =
            (events.iter().map(|own| self.begin(Instance::Event(*own))).min()?, self.event(*events.last()?).end);
        Some(self.add_match(Match { begin, end, members: smallvec::smallvec![Member::Run(Arc::new(events))] }))
    }

    #[inline(always)]
    pub fn hold(&mut self, parts: &[Instance]) {
        for part in parts {
            match *part {
                Instance::Event(index) => self.events.cells.holders[index as usize] += 1,
                Instance::Match(index) => self.matches.holders[index as usize] += 1,
                Instance::Unbound => {}
            }
        }
    }

    #[inline(always)]
    pub fn let_go(&mut self, parts: &[Instance]) {
        for part in parts {
            match *part {
                Instance::Event(index) if self.events.cells.holders[index as usize] > 1 => {
                    self.events.cells.holders[index as usize] -= 1
                }
                _ => self.let_go.push(*part),
            }
        }
    }

    /// Whether these holders, and the matches that they keep, account for every count.
    pub fn is_held_by(&self, held: impl Iterator<Item = Instance>) -> bool {
        let (mut events, mut matches) = (vec![0; self.events.cells.all.len()], vec![0; self.matches.all.len()]);
        for instance in held {
            let count = if let Instance::Match(index) = instance { &mut matches[index as usize] } else { &mut 0 };
            *count += 1;
            self.events_of(instance).filter(|_| *count == 1).for_each(|event| events[event as usize] += 1);
        }
        self.events.cells.holders == events && self.matches.holders == matches
    }

    /// How much waits for the next sweep.
    pub fn unswept(&self) -> usize {
        self.let_go.len()
    }

    #[inline(always)]
    pub fn sweep(&mut self) {
        if self.let_go.is_empty() {
            return;
        }
        self.sweep_down_to(0);
        // Every match has an event, so with none of those left, all is free.
        let Self { events, matches, .. } = self;
        if events.cells.free.len() == events.cells.all.len() && events.cells.all.len() + matches.all.len() > 1024 {
            *self = Self::new(std::mem::take(&mut self.slots));
        }
    }

    /// Sweeps only what has come since [`unswept`](Self::unswept) gave this.
    #[inline(always)]
    pub fn sweep_down_to(&mut self, unswept: usize) {
        let Self { events, matches, let_go, .. } = self;
        while let_go.len() > unswept
            && let Some(instance) = let_go.pop()
        {
            if let Instance::Event(index) = instance {
                events.let_go_of(index);
            } else if let Instance::Match(index) = instance
                && let Some(own) = matches.let_go(index)
            {
                for member in &own.members {
                    member.events().iter().for_each(|event| events.let_go_of(*event));
                }
                own.members.clear();
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::data::{Events, Item, ItemKind};

    #[test]
    fn a_narrow_event_keeps_nothing_of_a_wider_one_alive() {
        let (items, values) = (vec![Item::new(ItemKind::Event, 0)], vec![1.into(), "payload".into()]);
        let (events, mut arena) = (Events { items, values, ..Events::default() }, Arena::new(vec![0, 1]));
        let wide = arena.add_event(0, &events.event(0, 0), 2, false);
        arena.let_go(&[wide]);
        arena.sweep();
        assert!(arena.add_event(1, &events.event(0, 0), 1, false) == Instance::Event(0));
        assert!(arena.values(0).eq(&[Value::Int(1), Value::Null]));
    }
}
