//! Why a call failed, and what is amiss in a statement.

use std::fmt;
use std::sync::Arc;

/// Why a call failed. The variants go by what the caller does next.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub enum Error {
    /// Mend the statement. The engine is as it was.
    Statement(Box<Diagnostic>),
    /// Mend the event. It has been counted, and reported to notice listeners.
    Rejected(String),
    /// No statement has this id.
    UnknownStatement(String),
    /// Mend the setting or the argument.
    Invalid(String),
    /// There is no room for the event now. A later try may succeed.
    Full,
    /// A listener made a call that could only wait for that listener.
    WouldDeadlock,
    /// The engine has been cleaned up or suspended.
    Closed,
    /// The data directory cannot be written or read now, as on a full disk. A later try may succeed.
    Storage(String),
    /// A snapshot or a data directory is damaged, or is a newer release's. Nothing has been changed.
    Damaged(String),
    /// Retention has removed the rows that were asked for. The oldest that is left has this sequence number.
    Gone(u64),
    /// The system refused a thread, or the engine has a bug.
    Failed(String),
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Statement(diagnostic) => diagnostic.fmt(f),
            Self::Rejected(reason) => write!(f, "the event was rejected: {reason}"),
            Self::UnknownStatement(id) => write!(f, "there is no statement `{id}`"),
            Self::Invalid(reason) | Self::Failed(reason) | Self::Storage(reason) | Self::Damaged(reason) => {
                f.write_str(reason)
            }
            Self::Gone(oldest) => write!(f, "the rows before number {oldest} are no longer kept"),
            Self::Full => f.write_str("the engine's queue is full"),
            Self::WouldDeadlock => f.write_str("a listener cannot wait for the engine that is calling it"),
            Self::Closed => f.write_str("the engine has stopped"),
        }
    }
}

impl std::error::Error for Error {}

/// An error or a warning about a place in a statement. It prints with the line, a caret and the likely fix.
#[derive(Clone)]
pub struct Diagnostic {
    inner: epl::Diagnostic,
    source: Arc<str>,
}

impl Diagnostic {
    pub(crate) fn new(inner: epl::Diagnostic, source: &Arc<str>) -> Self {
        Self { inner, source: Arc::clone(source) }
    }

    /// What is wrong.
    pub fn message(&self) -> &str {
        &self.inner.message
    }

    /// The likely fix.
    pub fn help(&self) -> Option<&str> {
        self.inner.help.as_deref()
    }

    /// The bytes of the text that it is about.
    pub fn span(&self) -> std::ops::Range<usize> {
        self.inner.span.start..self.inner.span.end
    }

    /// The line and the column, both from 1.
    pub fn position(&self) -> (usize, usize) {
        self.inner.position(&self.source)
    }

    /// As it prints, with `origin` as the name of the text, such as its file.
    pub fn render(&self, origin: &str) -> String {
        self.inner.render(&self.source, origin)
    }
}

impl fmt::Display for Diagnostic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.render("statement"))
    }
}

impl fmt::Debug for Diagnostic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "\n{self}\n")
    }
}
