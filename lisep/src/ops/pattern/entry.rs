//! One instance, run or absence in a buffer.

use super::arena::Instance;

/// The expiry of a removed entry, which keeps its place until the buffer is compacted.
pub const REMOVED: i64 = i64::MIN;

#[derive(Clone)]
pub struct Entry {
    /// Ascending within a buffer, from 1.
    pub number: u64,
    /// The number of the instance in the first part.
    pub first: u64,
    pub expires: i64,
    /// One instance; or for a run or an absence, its positive parts so far.
    pub parts: HeldParts,
}

#[derive(Clone)]
pub enum HeldParts {
    /// The second may be unbound.
    Few([Instance; 2]),
    #[allow(clippy::box_collection, reason = "it keeps an entry small")]
    More(Box<Vec<Instance>>),
}

impl HeldParts {
    #[inline(always)]
    pub fn push(&mut self, part: Instance) {
        match self {
            Self::Few([_, second @ Instance::Unbound]) => *second = part,
            Self::Few([one, two]) => *self = Self::More(Box::new(vec![*one, *two, part])),
            Self::More(parts) => parts.push(part),
        }
    }
}

impl std::ops::Deref for HeldParts {
    type Target = [Instance];

    #[inline(always)]
    fn deref(&self) -> &[Instance] {
        match self {
            Self::Few(both) => &both[..1 + usize::from(both[1] != Instance::Unbound)],
            Self::More(parts) => parts,
        }
    }
}

impl Entry {
    #[inline]
    pub fn is_live(&self) -> bool {
        self.expires != REMOVED
    }

    #[inline]
    pub fn is_usable(&self, now: i64, floor: u64) -> bool {
        self.expires > now && self.number >= floor
    }
}
