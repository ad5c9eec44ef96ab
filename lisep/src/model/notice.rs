use std::fmt;

use super::StatementId;
use crate::value::{Record, Text};

/// What a [`Notice`] is about.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum NoticeKind {
    /// An event could not be converted, had no time, or was more than `max_ahead` ahead.
    Rejected,
    /// An event was rejected for being more than `max_skew` ahead.
    Skewed,
    /// An event was older than the clock, and a statement that uses time skipped it.
    Late,
    /// A limit in the [`Config`](crate::Config) dropped state or rows.
    Limit,
    /// Something may not be what was meant, as when an expression gave `NULL` for a bad reason, or a field never came. A
    /// statement warns once of each kind.
    Warning,
    /// A listener, an action or a host function panicked. The engine goes on.
    Panic,
}

impl NoticeKind {
    pub(crate) const COUNT: usize = Self::Panic as usize + 1;
}

/// Word of something that did not go as written. With no notice listener, notices go to the `log` crate.
#[derive(Debug, Clone)]
pub struct Notice {
    kind: NoticeKind,
    message: String,
    statement: Option<StatementId>,
    event_type: Option<Text>,
    event: Option<Record>,
    tag: u64,
}

impl Notice {
    pub(crate) fn new(kind: NoticeKind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into(), statement: None, event_type: None, event: None, tag: 0 }
    }

    pub(crate) fn of_too_many_derived_events(limit: usize) -> Self {
        let message = format!(
            "one input event gave rise to more than {limit} events and rows, and the rest were dropped \
             (`max_derived_events`)"
        );
        Self::new(NoticeKind::Limit, message)
    }

    pub(crate) fn of_too_many_joined_rows(limit: usize, clause: &str) -> Self {
        Self::new(
            NoticeKind::Limit,
            format!("a frame was dropped: its {clause} gave more than {limit} rows (`max_join_rows`)"),
        )
    }

    pub(crate) fn about(self, statement: &StatementId) -> Self {
        Self { statement: Some(statement.clone()), ..self }
    }

    pub(crate) fn of_event(self, event_type: Option<Text>, event: Option<Record>, tag: u64) -> Self {
        Self { event_type, event, tag, ..self }
    }

    /// What it is about.
    pub fn kind(&self) -> NoticeKind {
        self.kind
    }

    /// The reason, without the statement or the type.
    pub fn message(&self) -> &str {
        &self.message
    }

    /// The statement concerned, if it is one.
    pub fn statement(&self) -> Option<&StatementId> {
        self.statement.as_ref()
    }

    /// The type of the event concerned.
    pub fn event_type(&self) -> Option<&str> {
        self.event_type.as_deref()
    }

    /// Its fields.
    pub fn event(&self) -> Option<&Record> {
        self.event.as_ref()
    }

    /// The tag that it was [sent with](crate::EventSender::send_tagged), or 0.
    pub fn tag(&self) -> u64 {
        self.tag
    }
}

impl fmt::Display for Notice {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.statement.iter().try_for_each(|statement| write!(f, "{statement}: "))?;
        let fate = match self.kind {
            NoticeKind::Late => "was late",
            NoticeKind::Warning => "was taken",
            _ => "was rejected",
        };
        self.event_type.iter().try_for_each(|event_type| write!(f, "an event of type `{event_type}` {fate}: "))?;
        f.write_str(&self.message)
    }
}
