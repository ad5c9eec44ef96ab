//! The different values of a group, each with how often it is there.

use smallvec::SmallVec;

use crate::keyed::Keyed;
use crate::value::Value;

/// Up to this many, a scan is quicker than a hash table.
const MOST_SCANNED: usize = 16;

#[derive(Clone)]
pub enum Distinct {
    Few(SmallVec<[(Value, u32); 4]>),
    Many(Keyed<u32>),
}

impl Distinct {
    pub fn of(counts: [(Value, u32); 2]) -> Box<Self> {
        Box::new(Self::Few(counts.into_iter().collect()))
    }

    pub fn len(&self) -> usize {
        match self {
            Self::Few(counts) => counts.len(),
            Self::Many(counts) => counts.len(),
        }
    }

    /// Tells whether the value is new. If it is not, its count goes up by `repeat`.
    #[inline]
    pub fn add(&mut self, value: &Value, repeat: u32) -> bool {
        let before = self.len();
        match self {
            Self::Few(counts) => match counts.iter().position(|(own, _)| own.is_same(value)) {
                Some(at) => counts[at].1 += repeat,
                None if before < MOST_SCANNED => counts.push((value.clone(), 1)),
                None => {
                    let mut many = Keyed::default();
                    for (own, count) in counts.iter().chain([&(value.clone(), 1)]) {
                        many.find_or_insert(std::slice::from_ref(own), || *count);
                    }
                    *self = Self::Many(many);
                }
            },
            Self::Many(counts) => {
                let id = counts.find_or_insert(std::slice::from_ref(value), || 1 - repeat);
                counts[id] += repeat;
            }
        }
        self.len() > before
    }

    #[inline]
    pub fn remove(&mut self, value: &Value) {
        match self {
            Self::Few(counts) => match counts.iter().position(|(own, _)| own.is_same(value)) {
                Some(at) if counts[at].1 == 1 => counts.swap_remove(at).0.discard(),
                Some(at) => counts[at].1 -= 1,
                None => {}
            },
            Self::Many(counts) => match counts.find(std::slice::from_ref(value)) {
                Some(id) if counts[id] == 1 => _ = counts.remove(id),
                Some(id) => counts[id] -= 1,
                None => {}
            },
        }
    }

    pub fn for_each(&self, mut each: impl FnMut(&Value)) {
        match self {
            Self::Few(counts) => counts.iter().for_each(|(value, _)| each(value)),
            Self::Many(counts) => counts.iter().for_each(|(id, _)| each(&counts.key(id)[0])),
        }
    }
}
