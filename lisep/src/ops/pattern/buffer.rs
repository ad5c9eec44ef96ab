//! What one partition holds for a node's part: instances, unfinished runs or absences, in order of arrival.

use std::collections::VecDeque;

use ahash::AHashMap;
use smallvec::SmallVec;

use super::arena::{Arena, Instance};
use super::binding::{Binding, Surroundings};
use crate::data::Position;
use crate::expr::{Eval, Expr, with_key};
use crate::value::hash_values;

/// Up to this many entries, a scan is quicker than an index, and a quiet partition stays small.
const MOST_SCANNED: usize = 8;

/// The expiry of a removed entry, which keeps its place until the buffer is compacted.
const REMOVED: i64 = i64::MIN;

#[derive(Clone, Default)]
pub struct Entry {
    /// Ascending within a buffer.
    pub number: u64,
    /// The number of the instance in the first part.
    pub first: u64,
    pub expires: i64,
    /// One instance; or for a run or an absence, its positive parts so far.
    pub parts: SmallVec<[Instance; 2]>,
    /// One per index, once the entry is indexed.
    hashes: Option<Box<SmallVec<[u64; 2]>>>,
}

impl Entry {
    #[inline]
    fn is_live(&self) -> bool {
        self.expires != REMOVED
    }

    #[inline]
    pub fn is_usable(&self, now: i64, floor: u64) -> bool {
        self.expires > now && self.number >= floor
    }
}

/// It is a holder of the instances in its entries, removed ones too, so it must be cleared before it is dropped.
#[derive(Default)]
pub struct Buffer {
    entries: VecDeque<Entry>,
    live: usize,
    /// By index and hash of the key, the entries' numbers, ascending.
    indexes: Option<Box<Indexes>>,
}

type Indexes = AHashMap<(usize, u64), Numbers>;

/// Most keys of an index have one entry, which then needs no allocation.
enum Numbers {
    One(u64),
    #[allow(clippy::box_collection, reason = "it keeps the index's entries small")]
    Many(Box<VecDeque<u64>>),
}

impl Numbers {
    fn len(&self) -> usize {
        if let Self::Many(numbers) = self { numbers.len() } else { 1 }
    }

    fn get(&self, index: usize) -> u64 {
        match self {
            Self::One(number) => *number,
            Self::Many(numbers) => numbers[index],
        }
    }

    fn push(&mut self, number: u64) {
        match self {
            Self::One(first) => *self = Self::Many(Box::new([*first, number].into())),
            Self::Many(numbers) => numbers.push_back(number),
        }
    }

    /// Returns whether none is left.
    fn remove(&mut self, number: u64) -> bool {
        let Self::Many(numbers) = self else { return self.get(0) == number };
        if let Ok(place) = numbers.binary_search(&number) {
            numbers.remove(place);
        }
        numbers.is_empty()
    }
}

impl Buffer {
    #[inline]
    pub fn len(&self) -> usize {
        self.live
    }

    /// The entry is written over an empty one. Put together on the stack, it would stall the read that moves it.
    #[inline(always)]
    pub fn push(&mut self, [number, first]: [u64; 2], expires: i64, parts: &[Instance], arena: &mut Arena) {
        arena.hold(parts);
        if self.entries.capacity() == 0 {
            // Most buffers never hold a second entry.
            self.entries.reserve_exact(1);
        }
        self.entries.push_back(Entry::default());
        if let Some(entry) = self.entries.back_mut() {
            let parts = match *parts {
                [one] => SmallVec::from_buf_and_len([one; 2], 1),
                [one, two] => SmallVec::from_buf([one, two]),
                _ => SmallVec::from_slice(parts),
            };
            std::mem::forget(std::mem::replace(entry, Entry { number, first, expires, parts, hashes: None }));
        }
        self.live += 1;
    }

    pub fn instances(&self) -> impl Iterator<Item = Instance> {
        self.entries.iter().flat_map(|entry| entry.parts.iter().copied())
    }

    pub fn clear(&mut self, arena: &mut Arena) {
        std::mem::take(self).entries.iter().for_each(|entry| arena.let_go(&entry.parts));
    }

    pub fn iter(&self) -> impl Iterator<Item = &Entry> {
        self.entries.iter().filter(|entry| entry.is_live())
    }

    #[inline(always)]
    pub fn starts_with_stale(&self, now: i64) -> bool {
        self.entries.front().is_some_and(|oldest| oldest.expires <= now)
    }

    /// Drops the expired entries at the front, and counts them. A later entry may have started earlier, so readers
    /// check each entry too.
    #[inline(never)]
    pub fn expire(&mut self, now: i64, arena: &mut Arena) -> u64 {
        let mut expired = 0;
        while self.starts_with_stale(now) {
            if self.entries[0].is_live() {
                self.unlist(0);
                expired += 1;
            }
            self.entries.pop_front().into_iter().for_each(|entry| arena.let_go(&entry.parts));
        }
        expired
    }

    /// Drops all expired entries, wherever they are.
    pub fn expire_all(&mut self, now: i64, arena: &mut Arena) -> u64 {
        let expired: SmallVec<[u64; 4]> =
            self.iter().filter(|entry| entry.expires <= now).map(|entry| entry.number).collect();
        expired.iter().for_each(|number| self.discard(*number, arena));
        expired.len() as u64
    }

    #[inline]
    fn position(&self, number: u64) -> Option<usize> {
        if self.entries.front()?.number == number {
            return Some(0);
        }
        self.entries.binary_search_by_key(&number, |entry| entry.number).ok()
    }

    /// Removes the first entry if it passes, unless the buffer is indexed.
    #[inline(always)]
    pub fn remove_first_if(&mut self, arena: &mut Arena, passes: impl FnOnce(&Entry, &Arena) -> bool) -> Option<Entry> {
        let first =
            self.entries.front().filter(|first| self.indexes.is_none() && first.is_live() && passes(first, arena))?;
        arena.let_go(&first.parts);
        self.live -= 1;
        self.entries.pop_front()
    }

    /// Its entry, if it has just one. That may be no longer usable.
    #[inline(always)]
    pub fn sole(&self) -> Option<&Entry> {
        self.entries.front().filter(|_| self.entries.len() == 1)
    }

    /// If it holds just one instance, puts another with the same expiry in its place. Returns whether it has.
    #[inline(always)]
    pub fn replace_sole(&mut self, number: u64, instance: Instance, arena: &mut Arena) -> bool {
        let is_sole = self.live == 1 && self.entries.len() == 1 && self.indexes.is_none();
        let Some(entry) = self.entries.front_mut().filter(|_| is_sole) else { return false };
        (entry.number, entry.first) = (number, number);
        arena.hold(&[instance]);
        arena.let_go(&[std::mem::replace(&mut entry.parts[0], instance)]);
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

    #[inline(never)]
    fn search_and_remove(&mut self, number: u64, arena: &mut Arena) -> Option<Entry> {
        let position = self.position(number).filter(|position| self.entries[*position].is_live())?;
        let expires = self.entries[position].expires;
        self.unlist(position);
        let is_near_an_end = position.min(self.entries.len() - position) <= MOST_SCANNED;
        let removed = if is_near_an_end { self.entries.remove(position) } else { Some(self.entries[position].clone()) };
        removed.iter().filter(|_| is_near_an_end).for_each(|entry| arena.let_go(&entry.parts));
        if self.entries.len() > 2 * self.live {
            self.entries.iter().filter(|entry| !entry.is_live()).for_each(|entry| arena.let_go(&entry.parts));
            self.entries.retain(Entry::is_live);
        }
        removed.map(|entry| Entry { expires, ..entry })
    }

    #[inline]
    fn unlist(&mut self, position: usize) {
        let entry = &mut self.entries[position];
        entry.expires = REMOVED;
        self.live -= 1;
        let Some(indexes) = &mut self.indexes else { return };
        for key in entry.hashes.iter().flat_map(|hashes| hashes.iter().copied().enumerate()) {
            if indexes.get_mut(&key).is_some_and(|numbers| numbers.remove(entry.number)) {
                indexes.remove(&key);
            }
        }
    }

    /// Brings the indexes up to date. It must come between `push` and `select`.
    #[inline(always)]
    pub fn refresh(&mut self, keys: &[Vec<Expr>], surroundings: Surroundings, arena: &Arena, eval: &mut Eval) {
        if !keys.is_empty() && (self.indexes.is_some() || self.live > MOST_SCANNED) {
            self.index_new_entries(keys, surroundings, arena, eval);
        }
    }

    fn index_new_entries(&mut self, keys: &[Vec<Expr>], surroundings: Surroundings, arena: &Arena, eval: &mut Eval) {
        let indexes = self.indexes.get_or_insert_default();
        let unindexed = self.entries.iter().rev().take_while(|entry| entry.hashes.is_none()).count();
        let first = self.entries.len() - unindexed;
        for entry in self.entries.range_mut(first..) {
            let (row, is_live) = (surroundings.bind(&entry.parts, arena), entry.is_live());
            let hashes = entry.hashes.insert(Box::new(
                keys.iter().map(|key| with_key(key, &row, eval, |key, _| hash_values(key))).collect(),
            ));
            for key in hashes.iter().copied().enumerate().filter(|_| is_live) {
                indexes
                    .entry(key)
                    .and_modify(|numbers| numbers.push(entry.number))
                    .or_insert(Numbers::One(entry.number));
            }
        }
    }

    /// The entries that may answer the probe.
    #[inline(always)]
    pub fn select(&self, probe: Option<&Probe>, row: &Binding, eval: &mut Eval) -> Selection<'_> {
        let Some((indexes, probe)) = self.indexes.as_ref().zip(probe) else {
            return Selection { buffer: self, numbers: None, start: 0, end: self.entries.len() };
        };
        let numbers = with_key(&probe.key, row, eval, |key, _| {
            indexes.get(&(probe.index, hash_values(key))).filter(|_| !key.iter().any(|part| part.is_null()))
        });
        Selection { buffer: self, numbers, start: 0, end: numbers.map_or(0, Numbers::len) }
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
    buffer: &'a Buffer,
    numbers: Option<&'a Numbers>,
    start: usize,
    end: usize,
}

impl<'a> Selection<'a> {
    #[inline(always)]
    fn get(&self, index: usize) -> &'a Entry {
        let Some(numbers) = self.numbers else { return &self.buffer.entries[index] };
        let position = self.buffer.position(numbers.get(index));
        &self.buffer.entries[position.expect("an index lists only entries of its buffer")]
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
