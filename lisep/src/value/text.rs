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
    /// Comparing and hashing use these, to skip the UTF-8 check of inline text.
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
        bytes[..text.len()].copy_from_slice(text.as_bytes());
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
    fn deref(&self) -> &str {
        match &self.0 {
            Storage::Inline(..) => str::from_utf8(self.bytes()).expect("inline text is copied from a str"),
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
