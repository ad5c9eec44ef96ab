//! What a sliding window holds: for each `PER` key a list of events, linked through one array, and their groups.

use std::collections::BTreeMap;

use super::groups::Groups;
use crate::codec::stored;
use crate::expr::{Accumulator, Aggregate, Expr};
use crate::keyed::{Keyed, NONE, Slab, Strided};
use crate::value::{NULL, Value};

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

    pub fn place(&self) -> Option<usize> {
        if let Self::Kept(place) = self { Some(*place) } else { None }
    }
}

#[derive(Default)]
pub struct Held {
    /// None is empty between events.
    pub lists: Keyed<List>,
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

stored!(List { oldest, newest, len });
stored!(Link { time, next, group });
stored!(Held { lists, links, values, cursors, groups, whole_from });

impl Held {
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
                    let oldest = match argument {
                        Argument::Kept(place) => &values[*place],
                        Argument::Constant(value) => value,
                        Argument::Unread => &NULL,
                    };
                    total.evict(oldest, event);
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

    /// Fetches the group that the list's next eviction changes.
    #[inline(always)]
    pub fn prefetch_eviction(&self, id: u32) {
        let list = &self.lists[id];
        let &Link { next, group, .. } = &self.links[list.oldest];
        self.groups.totals.prefetch(group);
        self.groups.by_key.prefetch_entry(group);
        self.values[list.oldest].iter().for_each(Value::prefetch);
        self.links.prefetch(next);
        self.values.prefetch(next);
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

    pub fn forget(&mut self, id: u32, arguments: &[Argument]) {
        self.evict(id, arguments, |_, _| true);
        if self.groups.by_key.len() == 0 {
            self.groups.totals.get_mut(id).fill_with(Accumulator::default);
        }
        self.whole_from.remove(&id);
        self.lists.remove(id);
        if self.lists.len() == 0 {
            self.groups.clear();
            self.cursors.clear();
            if self.links.shrink_if_empty() {
                self.values.clear();
            }
        }
    }
}
