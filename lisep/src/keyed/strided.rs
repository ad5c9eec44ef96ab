//! The same number of items for each id, in one array, so that an id needs no allocation of its own.

use std::ops::{Index, IndexMut};

use crate::prefetch::prefetch;

#[derive(Clone)]
pub struct Strided<T> {
    width: usize,
    items: Vec<T>,
}

impl<T> Default for Strided<T> {
    fn default() -> Self {
        Self::new(0)
    }
}

/// Grows a large array by an eighth, since state that has doubled stays half empty.
#[inline(always)]
pub fn make_room<T>(items: &mut Vec<T>, more: usize) {
    if items.capacity() - items.len() < more && items.len() > 256 {
        items.reserve_exact(more.max(items.len() / 8));
    }
}

impl<T> Strided<T> {
    pub fn new(width: usize) -> Self {
        Self { width, items: Vec::new() }
    }

    #[inline(always)]
    pub fn width(&self) -> usize {
        self.width
    }

    /// The id's items, which are made if it is the highest so far.
    #[inline(always)]
    pub fn reach(&mut self, id: u32) -> &mut [T]
    where
        T: Default,
    {
        let end = (id as usize + 1) * self.width;
        if self.items.len() < end {
            make_room(&mut self.items, self.width);
            self.items.resize_with(end, T::default);
        }
        &mut self.items[end - self.width..end]
    }

    #[inline(always)]
    pub fn prefetch(&self, id: u32) {
        let start = self.items.as_ptr().wrapping_add(id as usize * self.width);
        if self.width > 0 {
            prefetch(start);
            prefetch(start.wrapping_add(self.width).cast::<u8>().wrapping_sub(1));
        }
    }

    /// Nothing for an id that has not been reached.
    #[inline(always)]
    pub fn get(&self, id: u32) -> &[T] {
        self.items.get(id as usize * self.width..(id as usize + 1) * self.width).unwrap_or_default()
    }

    pub fn get_mut(&mut self, id: u32) -> &mut [T] {
        self.items.get_mut(id as usize * self.width..(id as usize + 1) * self.width).unwrap_or_default()
    }

    /// Small allocations are kept for reuse, and large ones given back.
    pub fn clear(&mut self) {
        self.items.clear();
        if self.items.capacity() > 1024 * self.width {
            self.items = Vec::new();
        }
    }

    /// Keeps only these of each id's items, in this order.
    pub fn narrow(&mut self, places: &[usize])
    where
        T: Default,
    {
        let mut items = Vec::new();
        for own in self.items.chunks_exact_mut(self.width.max(1)) {
            items.extend(places.iter().map(|place| std::mem::take(&mut own[*place])));
        }
        *self = Self { width: places.len(), items };
    }
}

impl<T> Index<u32> for Strided<T> {
    type Output = [T];

    #[inline(always)]
    fn index(&self, id: u32) -> &[T] {
        &self.items[id as usize * self.width..][..self.width]
    }
}

impl<T> IndexMut<u32> for Strided<T> {
    #[inline(always)]
    fn index_mut(&mut self, id: u32) -> &mut [T] {
        &mut self.items[id as usize * self.width..][..self.width]
    }
}
