//! A buffer that has had several entries at once, and its indexes.

use std::collections::VecDeque;

use ahash::AHashMap;
use smallvec::SmallVec;

use super::arena::Arena;
use super::binding::Surroundings;
use super::entry::{Entry, REMOVED};

use crate::expr::{Eval, Expr, with_key};
use crate::value::hash_values;

/// Up to this many entries, a scan is quicker than an index, and a quiet partition stays small.
pub const MOST_SCANNED: usize = 8;

#[derive(Default)]
pub struct Queue {
    pub entries: VecDeque<Entry>,
    pub live: usize,
    pub indexes: Option<Box<Indexes>>,
}

#[derive(Default)]
pub struct Indexes {
    /// By index and hash of the key, the entries' numbers, ascending.
    pub numbers: AHashMap<(usize, u64), Numbers>,
    /// By an entry's number, its hash in each index.
    hashes: AHashMap<u64, SmallVec<[u64; 2]>>,
    /// Of the newest entry that has been indexed.
    newest: u64,
}

/// Most keys of an index have one entry, which then needs no allocation.
pub enum Numbers {
    One(u64),
    #[allow(clippy::box_collection, reason = "it keeps the index's entries small")]
    Many(Box<VecDeque<u64>>),
}

impl Numbers {
    pub fn len(&self) -> usize {
        if let Self::Many(numbers) = self { numbers.len() } else { 1 }
    }

    pub fn get(&self, index: usize) -> u64 {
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

impl Queue {
    /// Drops the expired entries at the front, and counts them. A later entry may have started earlier, so readers
    /// check each entry too.
    #[inline(never)]
    pub fn expire(&mut self, now: i64, arena: &mut Arena) -> u64 {
        let mut expired = 0;
        while self.entries.front().is_some_and(|oldest| oldest.expires <= now) {
            if self.entries[0].is_live() {
                self.unlist(0);
                expired += 1;
            }
            self.entries.pop_front().into_iter().for_each(|entry| arena.let_go(&entry.parts));
        }
        expired
    }

    #[inline]
    pub fn position(&self, number: u64) -> Option<usize> {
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

    #[inline(never)]
    pub fn search_and_remove(&mut self, number: u64, arena: &mut Arena) -> Option<Entry> {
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
        for key in indexes.hashes.remove(&entry.number).into_iter().flatten().enumerate() {
            if indexes.numbers.get_mut(&key).is_some_and(|numbers| numbers.remove(entry.number)) {
                indexes.numbers.remove(&key);
            }
        }
    }

    pub fn index_new_entries(
        &mut self,
        keys: &[Vec<Expr>],
        surroundings: Surroundings,
        arena: &Arena,
        eval: &mut Eval,
    ) {
        let indexes = self.indexes.get_or_insert_default();
        let unindexed = self.entries.iter().rev().take_while(|entry| entry.number > indexes.newest).count();
        for entry in self.entries.range(self.entries.len() - unindexed..).filter(|entry| entry.is_live()) {
            let row = surroundings.bind(&entry.parts, arena);
            let hashes: SmallVec<_> =
                keys.iter().map(|key| with_key(key, &row, eval, |key, _| hash_values(key))).collect();
            for key in hashes.iter().copied().enumerate() {
                indexes
                    .numbers
                    .entry(key)
                    .and_modify(|numbers| numbers.push(entry.number))
                    .or_insert(Numbers::One(entry.number));
            }
            indexes.hashes.insert(entry.number, hashes);
        }
        indexes.newest = self.entries.back().map_or(indexes.newest, |newest| newest.number.max(indexes.newest));
    }
}
