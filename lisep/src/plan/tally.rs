//! How many statements have each of something, so that one can leave without the others being asked.

use std::collections::BTreeMap;

pub struct Tally<T>(BTreeMap<T, usize>);

impl<T> Default for Tally<T> {
    fn default() -> Self {
        Self(BTreeMap::new())
    }
}

impl<T: Ord> Tally<T> {
    pub fn add(&mut self, item: T) {
        *self.0.entry(item).or_default() += 1;
    }

    pub fn remove(&mut self, item: &T) {
        match self.0.get_mut(item) {
            Some(count @ 2..) => *count -= 1,
            _ => drop(self.0.remove(item)),
        }
    }

    pub fn greatest(&self) -> Option<&T> {
        self.0.keys().next_back()
    }

    /// Ascending, each with its count.
    pub fn iter(&self) -> impl Iterator<Item = (&T, &usize)> {
        self.0.iter()
    }
}
