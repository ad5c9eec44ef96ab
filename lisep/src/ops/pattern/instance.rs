//! Instances of pattern nodes, and how expressions read them.

use std::rc::Rc;

use smallvec::SmallVec;

use crate::Value;
use crate::expr::{Aspect, Column, Row};
use crate::flow::Position;
use crate::value::NULL;

/// An event, kept once however many nodes hold it.
#[derive(Default)]
pub struct Occurrence {
    /// In the pool's order of arrival.
    pub number: u64,
    pub begin: Position,
    pub end: Position,
    pub values: SmallVec<[Value; 3]>,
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
    One(Rc<Occurrence>),
    Run(Rc<Vec<Rc<Occurrence>>>),
}

impl Member {
    fn events(&self) -> &[Rc<Occurrence>] {
        match self {
            Self::Absent => &[],
            Self::One(event) => std::slice::from_ref(event),
            Self::Run(events) => events,
        }
    }
}

#[derive(Clone)]
pub enum Instance {
    Event(Rc<Occurrence>),
    Match(Rc<Match>),
}

impl Instance {
    /// This instance as a match with `width` members, of which its own start at `offset`.
    pub fn padded(&self, offset: usize, width: usize, end: Position) -> Self {
        let mut members = SmallVec::from_elem(Member::Absent, offset);
        self.append_members_to(&mut members);
        members.resize(width, Member::Absent);
        Self::Match(Rc::new(Match { begin: self.begin(), end, members }))
    }

    pub fn run(events: Vec<Rc<Occurrence>>) -> Option<Self> {
        let (begin, end) = (events.iter().map(|event| event.begin).min()?, events.last()?.end);
        Some(Self::Match(Rc::new(Match { begin, end, members: smallvec::smallvec![Member::Run(Rc::new(events))] })))
    }

    #[inline(always)]
    pub fn append_members_to(&self, members: &mut SmallVec<[Member; 6]>) {
        match self {
            Self::Event(event) => members.push(Member::One(Rc::clone(event))),
            Self::Match(found) => found.members.iter().for_each(|member| members.push(member.clone())),
        }
    }

    #[inline]
    pub fn begin(&self) -> Position {
        *self.begins_at()
    }

    #[inline]
    pub fn begins_at(&self) -> &Position {
        match self {
            Self::Event(event) => &event.begin,
            Self::Match(found) => &found.begin,
        }
    }

    #[inline]
    pub fn end(&self) -> Position {
        match self {
            Self::Event(event) => event.end,
            Self::Match(found) => found.end,
        }
    }

    /// A member's events, and whether they are a repetition.
    #[inline]
    pub fn member(&self, member: u16) -> (&[Rc<Occurrence>], bool) {
        match self {
            Self::Event(event) => (std::slice::from_ref(event), false),
            Self::Match(found) => {
                let member = &found.members[usize::from(member)];
                (member.events(), matches!(member, Member::Run(_)))
            }
        }
    }

    pub fn events(&self) -> impl Iterator<Item = &Rc<Occurrence>> {
        let (own, members) = match self {
            Self::Event(event) => (Some(event), &[][..]),
            Self::Match(found) => (None, &found.members[..]),
        };
        own.into_iter().chain(members.iter().flat_map(Member::events))
    }

    pub fn shares_an_event_with(&self, other: &Self) -> bool {
        self.events().any(|own| other.events().any(|theirs| own.number == theirs.number))
    }
}

/// The instances of a store's entry. Few entries have more than two, which then need no allocation.
#[derive(Clone)]
pub enum Held {
    One([Instance; 1]),
    Two([Instance; 2]),
    Many(Vec<Instance>),
}

impl Held {
    #[inline(always)]
    pub fn followed_by(self, last: Instance) -> Self {
        match self {
            Self::One([first]) => Self::Two([first, last]),
            Self::Two([first, second]) => Self::Many(vec![first, second, last]),
            Self::Many(mut all) => {
                all.push(last);
                Self::Many(all)
            }
        }
    }

    #[inline(always)]
    pub fn for_each(self, mut take: impl FnMut(Instance)) {
        match self {
            Self::One([only]) => take(only),
            Self::Two([first, second]) => {
                take(first);
                take(second);
            }
            Self::Many(all) => all.into_iter().for_each(take),
        }
    }
}

impl From<&[Instance]> for Held {
    fn from(parts: &[Instance]) -> Self {
        match parts {
            [only] => Self::One([only.clone()]),
            [first, second] => Self::Two([first.clone(), second.clone()]),
            _ => Self::Many(parts.to_vec()),
        }
    }
}

impl std::ops::Deref for Held {
    type Target = [Instance];

    #[inline(always)]
    fn deref(&self) -> &[Instance] {
        match self {
            Self::One(parts) => parts,
            Self::Two(parts) => parts,
            Self::Many(parts) => parts,
        }
    }
}

/// What a partition adds to every row in it.
#[derive(Clone, Copy)]
pub struct Surroundings<'a> {
    pub key: &'a [Value],
    pub initiator: &'a [Value],
}

/// The instances in a node's parts, so far.
#[derive(Clone)]
pub struct Binding<'a> {
    pub parts: Parts<'a>,
    pub surroundings: Surroundings<'a>,
}

const FEW_PARTS: usize = 6;

/// A `SmallVec` would do, but for its invariance in the lifetime.
#[derive(Clone)]
pub enum Parts<'a> {
    Few([Option<&'a Instance>; FEW_PARTS], usize),
    Many(Vec<Option<&'a Instance>>),
}

impl Parts<'_> {
    #[inline]
    fn empty(length: usize) -> Self {
        if length <= FEW_PARTS { Self::Few([None; FEW_PARTS], length) } else { Self::Many(vec![None; length]) }
    }
}

impl<'a> std::ops::Deref for Parts<'a> {
    type Target = [Option<&'a Instance>];

    #[inline]
    fn deref(&self) -> &Self::Target {
        match self {
            Self::Few(parts, length) => &parts[..*length],
            Self::Many(parts) => parts,
        }
    }
}

impl std::ops::DerefMut for Parts<'_> {
    #[inline]
    fn deref_mut(&mut self) -> &mut Self::Target {
        match self {
            Self::Few(parts, length) => &mut parts[..*length],
            Self::Many(parts) => parts,
        }
    }
}

impl<'a> Binding<'a> {
    /// `instances` in the first places, out of `parts`.
    #[inline]
    pub fn new(instances: &'a [Instance], parts: usize, surroundings: Surroundings<'a>) -> Self {
        let mut binding = Self { parts: Parts::empty(parts.max(instances.len())), surroundings };
        binding.parts.iter_mut().zip(instances).for_each(|(part, instance)| *part = Some(instance));
        binding
    }

    #[inline(always)]
    pub fn single(instance: &'a Instance, surroundings: Surroundings<'a>) -> Self {
        let mut parts = [None; FEW_PARTS];
        parts[0] = Some(instance);
        Self { parts: Parts::Few(parts, 1), surroundings }
    }

    #[inline]
    pub fn bound(&self) -> impl Iterator<Item = &'a Instance> {
        self.parts.iter().flatten().copied()
    }

    #[inline]
    fn member(&self, column: Column) -> (&'a [Rc<Occurrence>], bool) {
        self.parts[usize::from(column.part)].map_or((&[], false), |instance| instance.member(column.member))
    }
}

impl Row for Binding<'_> {
    #[inline]
    fn get(&self, column: Column) -> &Value {
        let slots = match column.member {
            Column::KEY => self.surroundings.key,
            Column::INITIATOR => self.surroundings.initiator,
            _ => self.member(column).0.first().map_or(&[][..], |event| &event.values),
        };
        slots.get(column.slot as usize).unwrap_or(&NULL)
    }

    fn aspect(&self, column: Column, aspect: Aspect) -> Value {
        let (events, is_run) = self.member(column);
        let read = |event: &Rc<Occurrence>| match aspect {
            Aspect::Whole => event.whole.clone(),
            Aspect::Trace => event.trace.clone(),
            _ => event.values[column.slot as usize].clone(),
        };
        match aspect {
            Aspect::Begin => events.iter().map(|event| event.begin.time).min().map(Value::instant).into(),
            Aspect::End => events.last().map(|event| Value::instant(event.end.time)).into(),
            Aspect::Trace if events.iter().all(|event| event.trace.is_null()) => Value::Null,
            _ if is_run => events.iter().map(read).collect(),
            _ => events.first().map(read).into(),
        }
    }
}
