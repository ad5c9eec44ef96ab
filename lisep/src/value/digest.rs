//! Hashing text, with a random secret that each process draws for itself.

use std::hash::{BuildHasher, Hasher};
use std::sync::LazyLock;

use ahash::RandomState;

pub static SECRET: LazyLock<RandomState> = LazyLock::new(RandomState::new);

/// Where four words that cover 16 to 64 bytes start. They overlap as need be, so that no branch depends on the length.
#[inline(always)]
pub fn quarter_starts(length: usize) -> Option<[usize; 4]> {
    let last = length.checked_sub(16).filter(|last| *last <= 48)?;
    Some([0, last.min(16), last.min(32), last])
}

#[inline(always)]
pub fn quarters(bytes: &[u8]) -> Option<[u128; 4]> {
    let [a, b, c, d] = quarter_starts(bytes.len())?;
    let word = |start: usize| bytes[start..].first_chunk().map_or(0, |word| u128::from_le_bytes(*word));
    Some([word(a), word(b), word(c), word(d)])
}

/// Long text carries six bytes of this with it, so that it is hashed once, while its bytes are at hand.
#[inline(always)]
pub fn digest_of(text: &str) -> u64 {
    let mut hasher = SECRET.build_hasher();
    match quarters(text.as_bytes()) {
        Some(quarters) => {
            hasher.write_usize(text.len());
            quarters.into_iter().for_each(|quarter| hasher.write_u128(quarter));
        }
        None => hasher.write(text.as_bytes()),
    }
    hasher.finish()
}
