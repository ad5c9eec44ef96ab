//! Items with small ids that are reused, for lists that are linked through one array.

use std::ops::{Index, IndexMut};

use super::make_room;

use crate::prefetch::prefetch;

/// The id of nothing.
pub const NONE: u32 = u32::MAX;

pub struct Slab<T> {
    items: Vec<T>,
    free: Vec<u32>,
}

impl<T> Default for Slab<T> {
    fn default() -> Self {
        Self { items: Vec::new(), free: Vec::new() }
    }
}

impl<T> Slab<T> {
    pub fn len(&self) -> usize {
        self.items.len() - self.free.len()
    }

    #[inline(always)]
    pub fn insert(&mut self, item: T) -> u32 {
        if let Some(id) = self.free.pop() {
            self.items[id as usize] = item;
            return id;
        }
        make_room(&mut self.items, 1);
        self.items.push(item);
        u32::try_from(self.items.len()).expect("memory ends long before the ids do") - 1
    }

    /// The item can be read until the next insertion.
    #[inline(always)]
    pub fn free(&mut self, id: u32) {
        self.free.push(id);
    }

    #[inline(always)]
    pub fn prefetch(&self, id: u32) {
        prefetch(self.items.as_ptr().wrapping_add(id as usize));
    }

    /// Gives the memory of a large one back once it is empty, and tells whether it has.
    #[inline]
    pub fn shrink_if_empty(&mut self) -> bool {
        let shrinks = self.len() == 0 && self.items.len() > 1024;
        if shrinks {
            (self.items, self.free) = (Vec::new(), Vec::new());
        }
        shrinks
    }
}

impl<T> Index<u32> for Slab<T> {
    type Output = T;

    #[inline(always)]
    fn index(&self, id: u32) -> &T {
        &self.items[id as usize]
    }
}

impl<T> IndexMut<u32> for Slab<T> {
    #[inline(always)]
    fn index_mut(&mut self, id: u32) -> &mut T {
        &mut self.items[id as usize]
    }
}
