//! A hash table of ids. A look-up reads one cache line as a rule, whose address follows from the hash alone, so that it
//! can be fetched ahead. Growing and removing never read a key.

use crate::prefetch::prefetch;

#[derive(Clone, Copy)]
struct Slot {
    hash: u32,
    id: u32,
}

const EMPTY: Slot = Slot { hash: 0, id: u32::MAX };

/// An id is at its hash's slot, or behind it with no empty slot between.
#[derive(Clone, Default)]
pub struct Slots {
    /// None, or a power of two.
    slots: Vec<Slot>,
    len: usize,
}

impl Slots {
    #[inline(always)]
    pub fn len(&self) -> usize {
        self.len
    }

    #[inline(always)]
    fn mask(&self) -> usize {
        self.slots.len().wrapping_sub(1)
    }

    #[inline(always)]
    pub fn prefetch(&self, hash: u64) {
        prefetch(self.slots.as_ptr().wrapping_add(hash as u32 as usize & self.mask()));
    }

    #[inline(always)]
    fn place(&self, hash: u64, mut is_it: impl FnMut(u32) -> bool) -> Option<usize> {
        let mut place = hash as u32 as usize;
        loop {
            place &= self.mask();
            let slot = self.slots.get(place).filter(|slot| slot.id != EMPTY.id)?;
            if slot.hash == hash as u32 && is_it(slot.id) {
                return Some(place);
            }
            place += 1;
        }
    }

    #[inline(always)]
    pub fn find(&self, hash: u64, is_it: impl FnMut(u32) -> bool) -> Option<u32> {
        self.place(hash, is_it).map(|place| self.slots[place].id)
    }

    #[inline]
    pub fn insert(&mut self, hash: u64, id: u32) {
        // Small tables stay emptier, since there a wrong guess of the processor's costs more than the memory.
        let most = if self.slots.len() < 1 << 15 { self.slots.len() / 4 } else { self.slots.len() / 8 * 5 };
        if self.len >= most {
            self.grow();
        }
        self.put(Slot { hash: hash as u32, id });
        self.len += 1;
    }

    #[inline(always)]
    fn put(&mut self, slot: Slot) {
        let mut place = slot.hash as usize & self.mask();
        while self.slots[place].id != EMPTY.id {
            place = (place + 1) & self.mask();
        }
        self.slots[place] = slot;
    }

    #[cold]
    fn grow(&mut self) {
        let larger = vec![EMPTY; (self.slots.len() * 2).max(8)];
        let smaller = std::mem::replace(&mut self.slots, larger);
        smaller.into_iter().filter(|slot| slot.id != EMPTY.id).for_each(|slot| self.put(slot));
    }

    /// Lets another id stand for the same hash.
    #[inline]
    pub fn replace(&mut self, hash: u64, id: u32, with: u32) {
        if let Some(place) = self.place(hash, |own| own == id) {
            self.slots[place].id = with;
        }
    }

    #[inline]
    pub fn remove(&mut self, hash: u64, id: u32) {
        let Some(mut gap) = self.place(hash, |own| own == id) else { return };
        let (mask, mut place) = (self.mask(), gap);
        loop {
            place = (place + 1) & mask;
            let slot = self.slots[place];
            if slot.id == EMPTY.id {
                break;
            }
            if place.wrapping_sub(slot.hash as usize) & mask >= place.wrapping_sub(gap) & mask {
                (self.slots[gap], gap) = (slot, place);
            }
        }
        self.slots[gap] = EMPTY;
        self.len -= 1;
    }

    pub fn clear(&mut self) {
        if std::mem::take(&mut self.len) > 0 {
            self.slots.fill(EMPTY);
        }
    }
}

#[test]
fn ids_are_found_after_removals_among_hashes_that_crowd_the_tables_end() {
    let hash = |id: u32| u64::from(u32::MAX - 3 + id % 4).wrapping_add(u64::from(id % 3)) & 0xffff_ffff;
    let mut slots = Slots::default();
    (0..200).for_each(|id| slots.insert(hash(id), id));
    for (gone, removed) in (0..200).map(|turn| turn * 37 % 200).zip(1..) {
        slots.remove(hash(gone), gone);
        assert_eq!(slots.find(hash(gone), |id| id == gone), None);
        assert_eq!((0..200).filter(|id| slots.find(hash(*id), |own| own == *id).is_some()).count(), 200 - removed);
    }
}
