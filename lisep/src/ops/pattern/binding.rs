//! How expressions read the instances in a node's parts.

use super::arena::{Arena, Instance, Member, Occurrence, Parts};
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
    #[inline]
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
    #[inline]
    fn get(&self, column: Column) -> &Value {
        let slots = match column.member {
            Column::KEY => self.surroundings.key,
            Column::INITIATOR => self.surroundings.initiator,
            _ => self.member(column).0.first().map_or(&[][..], |event| &self.arena.event(*event).values),
        };
        slots.get(column.slot as usize).unwrap_or(&NULL)
    }

    fn aspect(&self, column: Column, aspect: Aspect) -> Value {
        let (events, is_run) = self.member(column);
        let mut events = events.iter().map(|event| self.arena.event(*event));
        let read = |event: &Occurrence| match aspect {
            Aspect::Whole => event.whole.clone(),
            Aspect::Trace => event.trace.clone(),
            _ => event.values[column.slot as usize].clone(),
        };
        match aspect {
            Aspect::Begin => events.map(|event| event.begin.time).min().map(Value::instant).into(),
            Aspect::End => events.next_back().map(|event| Value::instant(event.end.time)).into(),
            Aspect::Trace if events.clone().all(|event| event.trace.is_null()) => Value::Null,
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
