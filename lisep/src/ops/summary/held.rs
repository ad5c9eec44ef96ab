//! What a sliding window holds: for each `PER` key a list of events, linked through one array, and their groups.

use std::collections::BTreeMap;
use std::ops::IndexMut;

use smallvec::SmallVec;

use super::groups::{Groups, Moves};
use crate::codec::{Decoded, Decoder, Encoder};
use crate::expr::{Accumulator, Aggregate, Expr};
use crate::keyed::{Keyed, NONE, Slab, Strided};
use crate::value::{NULL, Value, heap_bytes};

#[derive(Clone, Copy, Default)]
pub struct List {
    pub oldest: u32,
    pub newest: u32,
    pub len: u32,
}

#[derive(Clone, Copy)]
pub struct Link {
    pub time: i64,
    next: u32,
    /// `NONE` if the event has failed `WHERE`, or there are no aggregates.
    group: u32,
}

/// Where an aggregate finds its argument again when an event leaves.
pub enum Argument {
    Kept(usize),
    Constant(Value),
    Unread,
}

impl Argument {
    /// For each aggregate. The kept ones come after the first `after` of an event's values.
    pub fn of(aggregates: &[Aggregate], after: usize) -> Vec<Self> {
        let mut places = after..;
        let of_one = |Aggregate { function, argument }: &Aggregate| match argument {
            _ if !function.evicts_by_value() => Self::Unread,
            Expr::Constant(value) => Self::Constant(value.clone()),
            _ => places.next().map_or(Self::Unread, Self::Kept),
        };
        aggregates.iter().map(of_one).collect()
    }

    /// `values` are the event's.
    #[inline(always)]
    pub fn among<'a>(&'a self, values: &'a [Value]) -> &'a Value {
        match self {
            Self::Kept(place) => &values[*place],
            Self::Constant(value) => value,
            Self::Unread => &NULL,
        }
    }

    pub fn place(&self) -> Option<usize> {
        if let Self::Kept(place) = self { Some(*place) } else { None }
    }
}

#[derive(Default)]
pub struct Held<L = Keyed<List>> {
    /// Where they are by key, none is empty between events.
    pub lists: L,
    pub links: Slab<Link>,
    /// By event: the argument of each `PREV`, and then those that aggregates need again.
    pub values: Strided<Value>,
    /// By list and `PREV`, the event that it read last.
    pub cursors: Strided<u32>,
    /// With `GROUP BY`, each counts its events.
    pub groups: Groups,
    /// By list, when the events that the limit has taken would have left.
    pub whole_from: BTreeMap<u32, i64>,
}

impl<L: IndexMut<u32, Output = List>> Held<L> {
    /// Adds an event with no values yet to the list with this id, and returns the event's.
    #[inline(always)]
    pub fn push(&mut self, id: u32, time: i64, group: u32) -> u32 {
        let (event, list) = (self.links.insert(Link { time, next: NONE, group }), &mut self.lists[id]);
        if list.len == 0 {
            list.oldest = event;
        } else {
            self.links[list.newest].next = event;
        }
        (list.newest, list.len) = (event, list.len + 1);
        self.values.reach(event);
        if group != NONE && self.groups.by_key.len() > 0 {
            self.groups.by_key[group] += 1;
        }
        event
    }

    /// Takes events off the list's front while `leaves` says so of its length and the event's time.
    #[inline(always)]
    pub fn evict(&mut self, id: u32, arguments: &[Argument], mut leaves: impl FnMut(u32, &i64) -> bool) {
        let list = &mut self.lists[id];
        while list.len > 0 && leaves(list.len, &self.links[list.oldest].time) {
            let (event, Link { next, group, .. }) = (list.oldest, self.links[list.oldest]);
            (list.oldest, list.len) = (next, list.len - 1);
            let values = &mut self.values[event];
            if group != NONE {
                for (total, argument) in self.groups.totals[group].iter_mut().zip(arguments) {
                    total.evict(argument.among(values), event);
                }
                if let Some(events) = self.groups.by_key.get_mut(group) {
                    *events -= 1;
                    if *events == 0 {
                        self.groups.end(group);
                    }
                }
            }
            values.iter_mut().filter(|value| value.is_counted()).for_each(|value| value.set(Value::Null));
            self.links.free(event);
        }
    }

    #[inline(always)]
    pub fn prefetch_after(&self, event: u32) {
        self.links.prefetch(self.links[event].next);
        self.values.prefetch(self.links[event].next);
    }

    /// The event `distance` back from the list's end. It must be asked before each push.
    #[inline(always)]
    pub fn look_back(&mut self, id: u32, call: usize, distance: usize) -> Option<u32> {
        let list = self.lists[id];
        if distance == 1 || (list.len as usize) < distance {
            return (list.len as usize >= distance).then_some(list.newest);
        }
        let cursor = &mut self.cursors.reach(id)[call];
        *cursor = if list.len as usize == distance { list.oldest } else { self.links[*cursor].next };
        Some(*cursor)
    }

    /// `NONE` after the newest.
    #[inline(always)]
    pub fn after(&self, event: u32) -> u32 {
        self.links[event].next
    }

    /// Oldest first.
    fn events(&self, id: u32) -> impl Iterator<Item = u32> {
        let list = self.lists[id];
        let next = |event: &u32| Some(self.links[*event].next).filter(|next| *next != NONE);
        std::iter::successors((list.len > 0).then_some(list.oldest), next)
    }

    fn groups_of(&self, id: u32, has_group_by: bool) -> SmallVec<[u32; 8]> {
        if !has_group_by {
            return [id].into_iter().collect();
        }
        let mut groups: SmallVec<_> = self.events(id).map(|event| self.links[event].group).collect();
        groups.sort_unstable();
        groups.dedup();
        groups.retain(|group| *group != NONE);
        groups
    }

    /// What the list points to. The key's text has been counted.
    pub fn bytes_behind(&self, id: u32, key: &[Value], has_group_by: bool) -> usize {
        let per_event = size_of::<Link>() + self.values.width() * size_of::<Value>();
        let groups = self.groups_of(id, has_group_by).into_iter().map(|group| self.groups.bytes_of(group, key, true));
        let texts =
            self.events(id).take_while(|_| self.values.width() > 0).map(|event| heap_bytes(&self.values[event]));
        self.lists[id].len as usize * per_event + groups.chain(texts).sum::<usize>()
    }

    pub fn save(&self, id: u32, has_group_by: bool, out: &mut Encoder) {
        let groups = self.groups_of(id, has_group_by);
        groups.iter().fold(out.put(&groups.len()), |out, group| (self.groups.save(*group, out.put(group)), out).1);
        out.put(&self.lists[id].len);
        let mut before = 0;
        for event in self.events(id) {
            let Link { time, group, .. } = self.links[event];
            let since = time.wrapping_sub(std::mem::replace(&mut before, time));
            out.put(&(event, since, group.wrapping_add(1))).all(self.values[event].iter());
        }
        out.all(self.cursors.get(id).iter()).put(&self.whole_from.get(&id).copied());
    }

    /// Into an empty list.
    pub fn load_into(&mut self, id: u32, input: &mut Decoder) -> Decoded<()> {
        let (mut groups, mut events) = (Moves::default(), Moves::default());
        let mut load_group = |input: &mut Decoder| {
            let (saved, group) = (input.get()?, self.groups.load(id, input)?);
            groups.add(saved, group);
            Ok(group)
        };
        let own: SmallVec<[u32; 8]> = input.list(&mut load_group)?;
        let (group_now, mut time) = (groups.finish(), 0_i64);
        for _ in 0..input.number()? {
            let (saved, since, group) = input.get::<(_, _, u32)>()?;
            time = time.wrapping_add(since);
            let event = self.push(id, time, group_now(group.wrapping_sub(1)));
            events.add(saved, event);
            input.fill(&mut self.values[event])?;
        }
        let event_now = events.finish();
        own.iter()
            .for_each(|group| self.groups.totals[*group].iter_mut().for_each(|total| total.move_places(&event_now)));
        input.fill(self.cursors.reach(id))?;
        self.cursors[id].iter_mut().for_each(|cursor| *cursor = event_now(*cursor));
        self.whole_from.extend(input.get::<Option<i64>>()?.map(|time| (id, time)));
        Ok(())
    }

    /// Leaves the list as a new one is.
    pub fn empty(&mut self, id: u32, arguments: &[Argument]) {
        self.evict(id, arguments, |_, _| true);
        if self.groups.by_key.len() == 0 {
            self.groups.totals.get_mut(id).fill_with(Accumulator::default);
        }
        self.whole_from.remove(&id);
    }

    /// The last list has gone.
    pub fn shrink(&mut self) {
        self.groups.clear();
        self.cursors.clear();
        if self.links.shrink_if_empty() {
            self.values.clear();
        }
    }
}

impl Held {
    /// Fetches the group that the list's next eviction changes.
    #[inline(always)]
    pub fn prefetch_eviction(&self, id: u32) {
        let list = &self.lists[id];
        let group = self.links[list.oldest].group;
        self.groups.totals.prefetch(group);
        self.groups.by_key.prefetch_entry(group);
        self.values[list.oldest].iter().for_each(Value::prefetch);
        self.prefetch_after(list.oldest);
    }

    pub fn bytes_of(&self, id: u32, has_group_by: bool) -> usize {
        self.lists.bytes_of(id) + self.bytes_behind(id, self.lists.key(id), has_group_by)
    }

    pub fn load(&mut self, key: &[Value], input: &mut Decoder) -> Decoded<u32> {
        let id = self.lists.find_or_insert(key, List::default);
        self.load_into(id, input).map(|()| id)
    }

    pub fn forget(&mut self, id: u32, arguments: &[Argument]) {
        self.empty(id, arguments);
        self.lists.remove(id);
        if self.lists.len() == 0 {
            self.shrink();
        }
    }
}
