//! Which of From's shards a key belongs to.

/// One of so many parts of all keys. It goes by a hash that differs between processes, so no result may depend on it.
#[derive(Clone, Copy)]
pub struct Share {
    pub number: usize,
    pub of: usize,
}

impl Share {
    /// It reads the bits that hash tables leave alone.
    #[inline(always)]
    pub fn owner(hash: u64, shards: usize) -> usize {
        (((hash >> 32) * shards as u64) >> 32) as usize
    }

    #[inline(always)]
    pub fn has(self, hash: u64) -> bool {
        Self::owner(hash, self.of) == self.number
    }
}
