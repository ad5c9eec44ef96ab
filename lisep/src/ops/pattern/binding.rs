//! How expressions read the instances in a node's parts.

use super::arena::{Arena, Instance, Member, Parts};
use crate::expr::{Aspect, Column, Row};
use crate::value::{NULL, Value};

/// What a partition adds to every row in it.
#[derive(Clone, Copy)]
pub struct Surroundings<'a> {
    pub key: &'a [Value],
    pub initiator: &'a [Value],
}

impl<'a> Surroundings<'a> {
    #[inline(always)]
    pub fn bind(self, parts: &'a [Instance], arena: &'a Arena) -> Binding<'a> {
        Binding { parts, arena, surroundings: self }
    }
}

pub struct Binding<'a> {
    /// Those beyond its end are unbound.
    parts: &'a [Instance],
    arena: &'a Arena,
    surroundings: Surroundings<'a>,
}

impl Binding<'_> {
    /// A member's events, and whether they are a repetition.
    #[inline(always)]
    fn member(&self, column: Column) -> (&[u32], bool) {
        match self.parts.get(usize::from(column.part)) {
            Some(Instance::Event(event)) => (std::slice::from_ref(event), false),
            Some(Instance::Match(found)) => {
                let member = &self.arena.found(*found).members[usize::from(column.member)];
                (member.events(), matches!(member, Member::Run(_)))
            }
            _ => (&[], false),
        }
    }
}

impl Row for Binding<'_> {
    #[inline(always)]
    fn get(&self, column: Column) -> &Value {
        let slots = match column.member {
            Column::KEY => self.surroundings.key,
            Column::INITIATOR => self.surroundings.initiator,
            _ => return self.member(column).0.first().map_or(&NULL, |event| self.arena.value(*event, column.slot)),
        };
        slots.get(column.slot as usize).unwrap_or(&NULL)
    }

    fn aspect(&self, column: Column, aspect: Aspect) -> Value {
        let (events, is_run) = self.member(column);
        let (mut events, arena) = (events.iter().copied(), self.arena);
        let read = |event: u32| match aspect {
            Aspect::Whole => arena.rare(event).whole.clone(),
            Aspect::Trace => arena.rare(event).trace.clone(),
            _ => arena.value(event, column.slot).clone(),
        };
        match aspect {
            Aspect::Begin => {
                events.map(|event| arena.begin(Instance::Event(event)).time).min().map(Value::instant).into()
            }
            Aspect::End => events.next_back().map(|event| Value::instant(arena.event(event).end.time)).into(),
            Aspect::Trace if events.clone().all(|event| arena.rare(event).trace.is_null()) => Value::Null,
            _ if is_run => events.map(read).collect(),
            _ => events.next().map(read).into(),
        }
    }
}

/// So many parts, with the instance in one of them.
#[inline]
pub fn alone_in(place: usize, parts: usize, instance: Instance) -> Parts {
    let mut all = Parts::from_elem(Instance::Unbound, parts);
    all[place] = instance;
    all
}
