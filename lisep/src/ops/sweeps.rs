//! When to look at keys that may have gone quiet, where it need not be exact.
//!
//! Times are rounded up by a little, so that keys wait in a few long lists, at four bytes each, and need no order.

use std::collections::VecDeque;

use crate::time::NEVER;

/// A key is looked at no later than this part of its window's length after its time.
const LISTS: i64 = 32;

#[derive(Default)]
pub struct Sweeps {
    /// Ascending by time.
    lists: VecDeque<(i64, Vec<u32>)>,
}

impl Sweeps {
    #[inline]
    pub fn next(&self) -> i64 {
        self.lists.front().map_or(NEVER, |(time, _)| *time)
    }

    /// By how much a time is rounded up at most.
    pub fn longest_delay(length: i64) -> i64 {
        length / LISTS
    }

    /// `length` is the longest that a key waits.
    #[inline]
    pub fn add(&mut self, id: u32, time: i64, length: i64) {
        let step = 1 << (length / LISTS).max(1).ilog2();
        let rounded = (time + step - 1) & -step;
        let place = match self.lists.back() {
            Some((last, _)) if *last == rounded => self.lists.len() - 1,
            _ => self.lists.partition_point(|(time, _)| *time < rounded),
        };
        if self.lists.get(place).is_none_or(|(time, _)| *time != rounded) {
            self.lists.insert(place, (rounded, Vec::new()));
        }
        self.lists[place].1.push(id);
    }

    pub fn retain(&mut self, mut keep: impl FnMut(u32) -> bool) {
        self.lists.iter_mut().for_each(|(_, list)| list.retain(|id| keep(*id)));
        self.lists.retain(|(_, list)| !list.is_empty());
    }

    pub fn take_due(&mut self, now: i64) -> Vec<u32> {
        let mut due = Vec::new();
        while self.next() <= now
            && let Some((_, list)) = self.lists.pop_front()
        {
            due.extend(list);
        }
        due
    }
}
