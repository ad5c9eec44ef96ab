use std::fmt;

use arcstr::ArcStr;

use super::digest::{digest_of, quarters};
use super::pooled::{LONGEST, PooledText};

const INLINE: usize = 14;

/// Immutable text that dereferences to `str`. Short text needs no allocation.
#[derive(Clone)]
pub struct Text(Storage);

/// Its length says where text is. Inline it is padded with zeros, and elsewhere it has its digest beside it.
#[derive(Clone)]
#[repr(u8)]
enum Storage {
    Inline(u8, [u8; INLINE]) = 0,
    // With 1, the compiler reads the tag as four bytes, which stalls after it was written as one.
    Pooled(PooledText) = 2,
    Long([u8; 6], ArcStr) = 3,
}

impl PartialEq for Text {
    #[inline(always)]
    fn eq(&self, other: &Self) -> bool {
        match (&self.0, &other.0) {
            (Storage::Inline(own_length, own), Storage::Inline(length, other)) => {
                (own_length == length) & (own == other)
            }
            (Storage::Pooled(own), Storage::Pooled(other)) => {
                own.digest == other.digest && same_bytes(own.as_str().as_bytes(), other.as_str().as_bytes())
            }
            (Storage::Long(own_digest, own), Storage::Long(digest, other)) => own_digest == digest && own == other,
            _ => false,
        }
    }
}

impl Eq for Text {}

#[inline(always)]
fn same_bytes(a: &[u8], b: &[u8]) -> bool {
    if std::ptr::eq(a, b) {
        return true;
    }
    match (quarters(a), quarters(b)) {
        (Some(own), Some(other)) if a.len() == b.len() => {
            own.iter().zip(other).fold(0, |differ, (a, b)| differ | (a ^ b)) == 0
        }
        _ => a == b,
    }
}

impl Text {
    #[inline(always)]
    fn long(text: &str) -> Self {
        if text.len() > LONGEST {
            return Self::very_long(text);
        }
        Self(Storage::Pooled(PooledText::new(text)))
    }

    #[inline(never)]
    fn very_long(text: &str) -> Self {
        let [digest @ .., _, _] = digest_of(text).to_le_bytes();
        Self(Storage::Long(digest, text.into()))
    }

    #[inline(always)]
    pub(crate) fn is_shared(&self) -> bool {
        !matches!(self.0, Storage::Inline(..))
    }

    #[inline(always)]
    pub(crate) fn heap_bytes(&self) -> usize {
        match &self.0 {
            Storage::Inline(..) => 0,
            Storage::Pooled(text) => super::allocation(text.size_of_block()),
            Storage::Long(_, text) => super::allocation(text.len() + 16),
        }
    }

    #[inline(always)]
    pub(crate) fn is_pooled(&self) -> bool {
        matches!(self.0, Storage::Pooled(_))
    }

    #[inline(always)]
    pub(crate) fn prefetch(&self) {
        if let Storage::Pooled(text) = &self.0 {
            text.prefetch();
        }
    }

    /// What stands for it in a hash. Its low byte is 0 or 1.
    #[inline(always)]
    pub(crate) fn word(&self) -> u128 {
        let (low, high) = match &self.0 {
            Storage::Inline(length, padded) => {
                let (first, last) = (
                    padded.first_chunk().map_or(0, |own| u64::from_le_bytes(*own)),
                    padded.last_chunk().map_or(0, |own| u64::from_le_bytes(*own)),
                );
                (first << 16 | u64::from(*length) << 8, last)
            }
            Storage::Pooled(PooledText { digest, .. }) | Storage::Long(digest, _) => {
                let [a, b, c, d, e, f] = *digest;
                (1, u64::from(u32::from_le_bytes([a, b, c, d])) << 16 | u64::from(u16::from_le_bytes([e, f])))
            }
        };
        u128::from(high) << 64 | u128::from(low)
    }

    /// For short text it is quicker than comparing as `str`.
    #[inline(always)]
    pub(crate) fn is(&self, other: &str) -> bool {
        if other.len() > INLINE { self.bytes() == other.as_bytes() } else { *self == Self::from(other) }
    }

    #[inline]
    pub(crate) fn bytes(&self) -> &[u8] {
        match &self.0 {
            Storage::Inline(length, bytes) => &bytes[..usize::from(*length)],
            Storage::Pooled(text) => text.as_str().as_bytes(),
            Storage::Long(_, text) => text.as_bytes(),
        }
    }
}

impl From<&str> for Text {
    #[inline(always)]
    fn from(text: &str) -> Self {
        if text.len() > INLINE {
            return Self::long(text);
        }
        let [bytes @ .., _, _] = padded(text.as_bytes()).to_le_bytes();
        Self(Storage::Inline(text.len() as u8, bytes))
    }
}

/// Up to 16 bytes, from overlapping reads. They are joined in registers, since overlapping writes stall the next read.
#[inline(always)]
fn padded(bytes: &[u8]) -> u128 {
    let length = bytes.len();
    if let (Some(first), Some(last)) = (bytes.first_chunk(), bytes.last_chunk()) {
        u128::from(u64::from_le_bytes(*first)) | u128::from(u64::from_le_bytes(*last)) << (8 * (length - 8))
    } else if let (Some(first), Some(last)) = (bytes.first_chunk(), bytes.last_chunk()) {
        (u64::from(u32::from_le_bytes(*first)) | u64::from(u32::from_le_bytes(*last)) << (8 * (length - 4))).into()
    } else if length > 0 {
        let at = |place: usize| u32::from(bytes[place]) << (8 * place);
        (at(0) | at(length / 2) | at(length - 1)).into()
    } else {
        0
    }
}

impl From<String> for Text {
    fn from(text: String) -> Self {
        text.as_str().into()
    }
}

impl std::ops::Deref for Text {
    type Target = str;

    #[inline]
    #[allow(unsafe_code)]
    fn deref(&self) -> &str {
        match &self.0 {
            // SAFETY: inline text is made only by `From<&str>`, which copies all of a `str`, and it never changes.
            Storage::Inline(..) => unsafe { str::from_utf8_unchecked(self.bytes()) },
            Storage::Pooled(text) => text.as_str(),
            Storage::Long(_, text) => text,
        }
    }
}

impl fmt::Debug for Text {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        (**self).fmt(f)
    }
}

impl fmt::Display for Text {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self)
    }
}

#[test]
fn text_of_every_length_keeps_its_bytes() {
    let letters = "abcdefghijklmnopqrst".repeat(15);
    (0..letters.len()).for_each(|length| assert_eq!(&*Text::from(&letters[..length]), &letters[..length]));
}
