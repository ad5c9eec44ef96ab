//! When each key of a map was last used, and which have changed since they were saved.

use super::{Key, make_room};
use crate::prefetch::prefetch;
use crate::value::Value;

/// A map's keys, whatever its entries are.
pub trait Register {
    fn count(&self) -> usize;
    /// All ids are below this.
    fn end(&self) -> u32;
    /// `None` if the id is free.
    fn key_of(&self, id: u32) -> Option<&[Value]>;
    /// 0 if usage is not followed.
    fn last_use(&self, id: u32) -> u64;
    fn note_change_of(&mut self, id: u32);
    /// It is followed from the first call on.
    fn usage(&mut self) -> &mut Usage;

    /// From here on every key counts as changed, and none as saved.
    fn unsave(&mut self) {
        let usage = self.usage();
        (usage.saved, usage.removed, usage.compacted) = Default::default();
        (0..self.end()).for_each(|id| self.note_change_of(id));
    }
}

#[derive(Clone, Default)]
pub struct Usage {
    /// By id, the serial number of the last event.
    last_uses: Vec<u64>,
    changed: Bits,
    saved: Bits,
    /// Those that had been saved.
    pub removed: Vec<Key>,
    /// Ids below this have been written again in this round of compaction.
    pub compacted: u32,
}

impl Usage {
    #[inline(always)]
    pub fn touch(&mut self, id: u32, serial: u64) {
        if self.last_uses.len() <= id as usize {
            make_room(&mut self.last_uses, 1);
            self.last_uses.resize(id as usize + 1, 0);
        }
        self.last_uses[id as usize] = serial;
        self.changed.set(id);
    }

    #[inline(always)]
    pub fn note_change(&mut self, id: u32) {
        self.changed.set(id);
    }

    pub fn note_saved(&mut self, id: u32) {
        self.changed.take(id);
        self.saved.set(id);
    }

    #[inline]
    pub(super) fn note_removal(&mut self, id: u32, key: &[Value]) {
        self.changed.take(id);
        if self.saved.take(id) {
            self.removed.push(key.into());
        }
    }

    /// The map has no key left.
    pub(super) fn shrink(&mut self) {
        (self.last_uses, self.changed, self.saved) = Default::default();
    }

    pub fn last_use(&self, id: u32) -> u64 {
        self.last_uses.get(id as usize).copied().unwrap_or(0)
    }

    pub fn changes(&self) -> usize {
        self.changed.0.iter().map(|word| word.count_ones() as usize).sum::<usize>() + self.removed.len()
    }

    pub fn take_changed(&mut self) -> impl Iterator<Item = u32> + use<> {
        std::mem::take(&mut self.changed).0.into_iter().zip(0..).flat_map(|(word, at): (u64, u32)| {
            let rests = std::iter::successors(Some(word), |rest| Some(rest & rest.wrapping_sub(1)));
            rests.take_while(|rest| *rest != 0).map(move |rest| at * 64 + rest.trailing_zeros())
        })
    }

    #[inline(always)]
    pub(super) fn prefetch(&self, id: u32) {
        prefetch(self.last_uses.as_ptr().wrapping_add(id as usize));
    }
}

#[derive(Clone, Default)]
struct Bits(Vec<u64>);

impl Bits {
    #[inline(always)]
    fn set(&mut self, id: u32) {
        if self.0.len() <= id as usize / 64 {
            self.0.resize(id as usize / 64 + 1, 0);
        }
        self.0[id as usize / 64] |= 1 << (id % 64);
    }

    #[inline]
    fn take(&mut self, id: u32) -> bool {
        let Some(word) = self.0.get_mut(id as usize / 64) else { return false };
        std::mem::replace(word, *word & !(1 << (id % 64))) & 1 << (id % 64) != 0
    }
}
