use std::fmt;

use arcstr::ArcStr;

const INLINE: usize = 14;

/// Immutable text that dereferences to `str`. Short text needs no allocation.
#[derive(Clone, PartialEq, Eq)]
pub struct Text(Storage);

/// Text that fits inline always is, and is padded with zeros, so equal texts have equal storage.
#[derive(Clone, PartialEq, Eq)]
enum Storage {
    Inline(u8, [u8; INLINE]),
    Shared(ArcStr),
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
            Storage::Inline(_, padded) => hasher.write(padded),
            Storage::Shared(text) => hasher.write(text.as_bytes()),
        }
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
    #[inline]
    fn from(text: &str) -> Self {
        if text.len() > INLINE {
            return Self(Storage::Shared(text.into()));
        }
        let mut bytes = [0; INLINE];
        // For so few bytes, two overlapping moves are quicker than a call to `memcpy`.
        let (source, length) = (text.as_bytes(), text.len());
        let mut copy_ends = |width: usize| {
            bytes[..width].copy_from_slice(&source[..width]);
            bytes[length - width..length].copy_from_slice(&source[length - width..]);
        };
        match length {
            8.. => copy_ends(8),
            4.. => copy_ends(4),
            2.. => copy_ends(2),
            1 => copy_ends(1),
            0 => {}
        }
        Self(Storage::Inline(text.len() as u8, bytes))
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
