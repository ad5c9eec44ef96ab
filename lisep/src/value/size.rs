//! What values take of the heap, as the memory budget counts it.
//!
//! The figures go by content alone, never by capacity or by who else holds a value, so that the same input always
//! gives the same ones.

/// Between what is asked of an allocator and what it takes.
#[inline]
pub fn allocation(bytes: usize) -> usize {
    if bytes == 0 { 0 } else { bytes.next_multiple_of(8) + 4 }
}

/// For a list of its own that has grown to so many items by doubling.
#[inline]
pub fn list_of<T>(items: usize) -> usize {
    if items == 0 { 0 } else { allocation(items.next_power_of_two().max(4) * size_of::<T>()) }
}
