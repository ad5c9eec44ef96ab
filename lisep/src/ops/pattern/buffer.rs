//! What one partition holds for a node's part: instances, unfinished runs or absences, in order of arrival.

use smallvec::SmallVec;

use super::arena::{Arena, Instance};
use super::binding::{Binding, Surroundings};
use super::entry::{Entry, HeldParts};
use super::queue::{MOST_SCANNED, Numbers, Queue};
use crate::data::Position;
use crate::expr::{Eval, Expr, with_key};
use crate::prefetch::prefetch_ends;
use crate::value::hash_values;

/// It is a holder of the instances in its entries, removed ones too, so it must be cleared before it is dropped. Most
/// never hold a second entry, and so need no allocation.
#[derive(Default)]
pub enum Buffer {
    #[default]
    Empty,
    One(Entry),
    Many(Box<Queue>),
}

const _: () = assert!(size_of::<Buffer>() == 40, "every key has one for each part that waits");

impl Buffer {
    #[inline(always)]
    pub fn len(&self) -> usize {
        match self {
            Self::Empty => 0,
            Self::One(_) => 1,
            Self::Many(queue) => queue.live,
        }
    }

    /// All entries, removed ones too.
    #[inline(always)]
    fn entries(&self) -> (&[Entry], &[Entry]) {
        match self {
            Self::Empty => (&[], &[]),
            Self::One(only) => (std::slice::from_ref(only), &[]),
            Self::Many(queue) => queue.entries.as_slices(),
        }
    }

    #[inline(always)]
    pub fn push(&mut self, [number, first]: [u64; 2], expires: i64, parts: &[Instance], arena: &mut Arena) {
        arena.hold(parts);
        if let Self::One(_) = self {
            self.spill();
        }
        // It is written over a blank one. Put together on the stack, it would stall the read that moves it.
        const BLANK: Entry = Entry { number: 0, first: 0, expires: 0, parts: HeldParts::Few([Instance::Unbound; 2]) };
        match self {
            Self::Many(queue) => {
                queue.entries.push_back(BLANK);
                queue.live += 1;
            }
            _ => std::mem::forget(std::mem::replace(self, Self::One(BLANK))),
        }
        let newest = match self {
            Self::Many(queue) => queue.entries.back_mut(),
            Self::One(only) => Some(only),
            Self::Empty => None,
        };
        let Some(entry) = newest else { return };
        (entry.number, entry.first, entry.expires) = (number, first, expires);
        match (&mut entry.parts, parts) {
            (HeldParts::Few(own), &[one]) => own[0] = one,
            (HeldParts::Few(own), &[one, two]) => *own = [one, two],
            (own, _) => *own = HeldParts::More(Box::new(parts.to_vec())),
        }
    }

    #[inline(never)]
    fn spill(&mut self) {
        let mut entries = std::collections::VecDeque::with_capacity(3);
        entries.extend(self.take_sole());
        *self = Self::Many(Box::new(Queue { live: entries.len(), entries, indexes: None }));
    }

    #[inline(always)]
    fn take_sole(&mut self) -> Option<Entry> {
        if let Self::One(only) = std::mem::take(self) { Some(only) } else { None }
    }

    pub fn instances(&self) -> impl Iterator<Item = Instance> {
        let (front, back) = self.entries();
        front.iter().chain(back).flat_map(|entry| entry.parts.iter().copied())
    }

    pub fn clear(&mut self, arena: &mut Arena) {
        std::mem::take(self).instances().for_each(|instance| arena.let_go(&[instance]));
    }

    pub fn iter(&self) -> impl Iterator<Item = &Entry> {
        let (front, back) = self.entries();
        front.iter().chain(back).filter(|entry| entry.is_live())
    }

    #[inline]
    pub fn find(&self, number: u64) -> Option<&Entry> {
        match self {
            Self::Many(queue) => queue.position(number).map(|at| &queue.entries[at]).filter(|entry| entry.is_live()),
            _ => self.sole().filter(|only| only.number == number),
        }
    }

    #[inline(always)]
    pub fn starts_with_stale(&self, now: i64) -> bool {
        match self {
            Self::Empty => false,
            Self::One(only) => only.expires <= now,
            Self::Many(queue) => queue.entries.front().is_some_and(|oldest| oldest.expires <= now),
        }
    }

    /// Drops the expired entries at the front, and counts them. A later entry may have started earlier, so readers
    /// check each entry too.
    #[inline(never)]
    pub fn expire(&mut self, now: i64, arena: &mut Arena) -> u64 {
        match self {
            Self::Many(queue) => queue.expire(now, arena),
            _ => self.remove_first_if(arena, |only, _| only.expires <= now).is_some().into(),
        }
    }

    /// Drops all expired entries, wherever they are.
    pub fn expire_all(&mut self, now: i64, arena: &mut Arena) -> u64 {
        let expired: SmallVec<[u64; 4]> =
            self.iter().filter(|entry| entry.expires <= now).map(|entry| entry.number).collect();
        expired.iter().for_each(|number| self.discard(*number, arena));
        expired.len() as u64
    }

    /// Removes the first entry if it passes, unless the buffer is indexed.
    #[inline(always)]
    pub fn remove_first_if(&mut self, arena: &mut Arena, passes: impl FnOnce(&Entry, &Arena) -> bool) -> Option<Entry> {
        match self {
            Self::Empty => None,
            Self::One(only) => {
                passes(only, arena).then(|| arena.let_go(&only.parts))?;
                self.take_sole()
            }
            Self::Many(queue) => queue.remove_first_if(arena, passes),
        }
    }

    /// Its entry, if it has just one. That may be no longer usable.
    #[inline(always)]
    pub fn sole(&self) -> Option<&Entry> {
        match self {
            Self::Empty => None,
            Self::One(only) => Some(only),
            Self::Many(queue) => queue.entries.front().filter(|_| queue.entries.len() == 1),
        }
    }

    /// If it holds just one instance, may put another with the same expiry in its place. Returns whether it has.
    #[inline(always)]
    pub fn replace_sole(&mut self, number: u64, instance: Instance, arena: &mut Arena) -> bool {
        let Self::One(Entry { number: own, first, parts: HeldParts::Few([held, _]), .. }) = self else { return false };
        (*own, *first) = (number, number);
        arena.hold(&[instance]);
        arena.let_go(&[std::mem::replace(held, instance)]);
        true
    }

    #[inline(always)]
    pub fn remove(&mut self, number: u64, arena: &mut Arena) -> Option<Entry> {
        self.remove_first_if(arena, |first, _| first.number == number).or_else(|| self.search_and_remove(number, arena))
    }

    /// As [`remove`](Self::remove), without moving the entry out.
    #[inline(always)]
    pub fn discard(&mut self, number: u64, arena: &mut Arena) {
        if self.remove_first_if(arena, |first, _| first.number == number).is_none() {
            self.search_and_remove(number, arena);
        }
    }

    #[inline]
    fn search_and_remove(&mut self, number: u64, arena: &mut Arena) -> Option<Entry> {
        if let Self::Many(queue) = self { queue.search_and_remove(number, arena) } else { None }
    }

    /// Brings the indexes up to date. It must come between `push` and `select`.
    #[inline(always)]
    pub fn refresh(&mut self, keys: &[Vec<Expr>], surroundings: Surroundings, arena: &Arena, eval: &mut Eval) {
        if !keys.is_empty()
            && let Self::Many(queue) = self
            && (queue.indexes.is_some() || queue.live > MOST_SCANNED)
        {
            queue.index_new_entries(keys, surroundings, arena, eval);
        }
    }

    /// The entries that may answer the probe.
    #[inline(always)]
    pub fn select(&self, probe: Option<&Probe>, row: &Binding, eval: &mut Eval) -> Selection<'_> {
        let entries = self.entries();
        if let (Self::Many(queue), Some(probe)) = (self, probe)
            && let Some(indexes) = &queue.indexes
        {
            let numbers = with_key(&probe.key, row, eval, |key, _| {
                indexes.numbers.get(&(probe.index, hash_values(key))).filter(|_| !key.iter().any(|part| part.is_null()))
            });
            return Selection {
                entries,
                indexed: numbers.map(|numbers| (numbers, &**queue)),
                start: 0,
                end: numbers.map_or(0, Numbers::len),
            };
        }
        Selection { entries, indexed: None, start: 0, end: entries.0.len() + entries.1.len() }
    }

    #[inline(always)]
    pub fn prefetch(&self, arena: &Arena) {
        match self {
            Self::Empty => {}
            Self::One(only) => only.parts.iter().for_each(|part| arena.prefetch(*part)),
            Self::Many(queue) => {
                queue.entries.front().into_iter().for_each(|first| prefetch_ends(std::slice::from_ref(first)))
            }
        }
    }
}

/// How to look entries up by an equality.
#[derive(Clone)]
pub struct Probe {
    pub index: usize,
    pub key: Vec<Expr>,
}

/// Some of a buffer's entries, in order. They may include ones that are no longer usable.
#[derive(Clone, Copy)]
pub struct Selection<'a> {
    entries: (&'a [Entry], &'a [Entry]),
    indexed: Option<(&'a Numbers, &'a Queue)>,
    start: usize,
    end: usize,
}

impl<'a> Selection<'a> {
    #[inline(always)]
    fn get(&self, index: usize) -> &'a Entry {
        let Some((numbers, queue)) = self.indexed else {
            return self.entries.0.get(index).unwrap_or_else(|| &self.entries.1[index - self.entries.0.len()]);
        };
        let position = queue.position(numbers.get(index));
        &queue.entries[position.expect("an index lists only entries of its buffer")]
    }

    /// Instances arrive when they end, so a buffer of them is ordered by their ends.
    #[inline]
    fn first_where(&self, arena: &Arena, is_past: impl Fn(Position) -> bool) -> usize {
        let (mut low, mut high) = (self.start, self.end);
        while low < high {
            let middle = low.midpoint(high);
            if is_past(arena.end(self.get(middle).parts[0])) { high = middle } else { low = middle + 1 }
        }
        low
    }

    /// Narrows a selection of instances to those that end strictly between the bounds.
    #[inline(always)]
    pub fn ending_between(mut self, after: Option<Position>, before: Option<Position>, arena: &Arena) -> Self {
        if let Some(after) = after {
            self.start = self.first_where(arena, |end| end > after);
        }
        if let Some(before) = before {
            self.end = self.first_where(arena, |end| end >= before);
        }
        self
    }

    #[inline]
    pub fn iter(self) -> impl DoubleEndedIterator<Item = &'a Entry> + ExactSizeIterator {
        (self.start..self.end).map(move |index| self.get(index))
    }
}
