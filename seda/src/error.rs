use std::fmt;

/// Why a stage refused an item, with the item.
#[derive(PartialEq, Eq)]
#[non_exhaustive]
pub enum SendError<T> {
    /// The queue had no room in the time allowed. A later try may succeed.
    Full(T),
    /// The stage has been shut down.
    Closed(T),
}

impl<T> SendError<T> {
    /// The refused item.
    pub fn into_inner(self) -> T {
        match self {
            Self::Full(item) | Self::Closed(item) => item,
        }
    }
}

impl<T> fmt::Debug for SendError<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Full(_) => "Full(..)",
            Self::Closed(_) => "Closed(..)",
        })
    }
}

impl<T> fmt::Display for SendError<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Full(_) => "the stage's queue is full",
            Self::Closed(_) => "the stage has been shut down",
        })
    }
}

impl<T> std::error::Error for SendError<T> {}
