use std::fmt;

use arcstr::ArcStr;

const INLINE: usize = 14;

/// Immutable text that dereferences to `str`. Short text needs no allocation.
#[derive(Clone, PartialEq, Eq)]
pub struct Text(Storage);

/// Text that fits inline always is, and is padded with zeros, so equal texts have equal storage.
#[derive(Clone, PartialEq, Eq)]
#[repr(u8)]
enum Storage {
    Inline(u8, [u8; INLINE]) = 0,
    // With 1, the compiler reads the tag as four bytes, which stalls after it was written as one.
    Shared(ArcStr) = 2,
}

impl Text {
    #[inline(always)]
    pub(crate) fn is_shared(&self) -> bool {
        matches!(self.0, Storage::Shared(_))
    }

    #[inline(always)]
    pub(crate) fn feed(&self, hasher: &mut impl std::hash::Hasher) {
        match &self.0 {
            // A fixed length needs no branch.
            Storage::Inline(_, padded) => {
                let mut wide = [0; 16];
                wide[..INLINE].copy_from_slice(padded);
                hasher.write_u128(u128::from_le_bytes(wide));
            }
            Storage::Shared(text) => hasher.write(text.as_bytes()),
        }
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
            Storage::Shared(text) => text.as_bytes(),
        }
    }
}

impl From<&str> for Text {
    #[inline(always)]
    fn from(text: &str) -> Self {
        if text.len() > INLINE {
            return Self(Storage::Shared(text.into()));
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
            // Checking it again took a sixth of the time of reading JSON.
            Storage::Inline(..) => unsafe { str::from_utf8_unchecked(self.bytes()) },
            Storage::Shared(text) => text,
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
    let letters = "abcdefghijklmnopqrst";
    (0..letters.len()).for_each(|length| assert_eq!(&*Text::from(&letters[..length]), &letters[..length]));
}
