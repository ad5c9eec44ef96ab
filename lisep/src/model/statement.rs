//! What the engine tells of its statements and types.

use std::fmt;
use std::sync::Arc;

use super::{Route, Stage};
use crate::error::Diagnostic;
use crate::time::Timestamp;
use crate::value::Text;

/// A statement's name. It dereferences to `str`, and any `&str` serves where a call takes one.
#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct StatementId(arcstr::ArcStr);

impl From<&str> for StatementId {
    fn from(name: &str) -> Self {
        Self(name.into())
    }
}

impl std::ops::Deref for StatementId {
    type Target = str;

    fn deref(&self) -> &str {
        &self.0
    }
}

impl fmt::Display for StatementId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self)
    }
}

/// A statement, as it was created.
#[derive(Debug, Clone)]
pub struct StatementInfo {
    pub(crate) id: StatementId,
    pub(crate) is_named: bool,
    pub(crate) is_adapter: bool,
    pub(crate) is_alarm: bool,
    pub(crate) rank: u64,
    pub(crate) first_row: u64,
    pub(crate) reads: Vec<Text>,
    pub(crate) produces: Option<Text>,
    pub(crate) columns: Option<Vec<Text>>,
    pub(crate) uses_time: bool,
    pub(crate) counts_events: bool,
    pub(crate) text: Arc<str>,
    pub(crate) route: Route,
    pub(crate) warnings: Vec<Diagnostic>,
    pub(crate) has_state: bool,
    pub(crate) state: Option<StateChange>,
}

/// What a change has made of a statement's state. It prints as the end of a sentence.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum StateChange {
    /// The statement is as it was.
    Kept,
    /// It knows nothing of earlier events.
    #[non_exhaustive]
    Empty {
        /// It has replaced a statement that held state.
        has_dropped_state: bool,
    },
    /// It has been run on the journal.
    #[non_exhaustive]
    Refilled {
        /// The time of the first event that it was given.
        since: Option<Timestamp>,
        /// How many it was given.
        events: u64,
        /// Retention has removed events that it could have needed.
        is_cut_short: bool,
    },
}

impl fmt::Display for StateChange {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Kept => f.write_str("kept its state"),
            Self::Empty { has_dropped_state: false } => f.write_str("starts empty"),
            Self::Empty { has_dropped_state: true } => f.write_str("starts empty, and its old state is dropped"),
            Self::Refilled { since, events, is_cut_short } => {
                write!(f, "was refilled from {events} event{}", if events == 1 { "" } else { "s" })?;
                since.iter().try_for_each(|since| write!(f, " since {since}"))?;
                f.write_str(if is_cut_short {
                    "; retention cut the history short"
                } else {
                    ", with all the history it needs"
                })
            }
        }
    }
}

impl StatementInfo {
    /// Its name: the one given, else the type that it defines, else `s1`, `s2` and so on.
    pub fn id(&self) -> &StatementId {
        &self.id
    }

    /// As it was written.
    pub fn text(&self) -> &str {
        &self.text
    }

    /// The stages that its events pass, in order.
    pub fn route(&self) -> impl Iterator<Item = Stage> + use<> {
        self.route.stages()
    }

    /// Whether its name was given, by `CREATE STATEMENT` or by the caller.
    pub fn is_named(&self) -> bool {
        self.is_named
    }

    /// Whether it is an `ON INPUT` statement.
    pub fn is_adapter(&self) -> bool {
        self.is_adapter
    }

    /// Whether it has [active keys](crate::Handle::active).
    pub fn is_alarm(&self) -> bool {
        self.is_alarm
    }

    /// What its rows are numbered in. A replacement goes on in it, and a later statement of the same name does not.
    #[doc(hidden)]
    pub fn stream(&self) -> u64 {
        self.rank
    }

    /// After a replacement and a flush, the number of the first row that is not the old statement's.
    #[doc(hidden)]
    pub fn first_row(&self) -> Option<u64> {
        Some(self.first_row).filter(|number| *number > 0)
    }

    /// The types that it reads.
    pub fn reads(&self) -> impl Iterator<Item = &str> {
        self.reads.iter().map(|name| &**name)
    }

    /// The type that it inserts or defines.
    pub fn produces(&self) -> Option<&str> {
        self.produces.as_deref()
    }

    /// Its columns, unless they depend on the events, as with `*` of an undeclared type.
    pub fn columns(&self) -> Option<impl Iterator<Item = &str>> {
        self.columns.as_ref().map(|names| names.iter().map(|name| &**name))
    }

    /// Whether its results depend on the clock, so that its events need a time.
    pub fn uses_time(&self) -> bool {
        self.uses_time
    }

    /// Whether it has a `LAST n` window or a row pattern, which go by the order of arrival whatever the events' times.
    #[doc(hidden)]
    pub fn has_last_count(&self) -> bool {
        self.counts_events
    }

    /// Whether its rows can depend on earlier events.
    #[doc(hidden)]
    pub fn has_state(&self) -> bool {
        self.has_state
    }

    /// In the answer to a change, what became of its state.
    pub fn state_change(&self) -> Option<StateChange> {
        self.state
    }

    /// Likely slips in its text.
    pub fn warnings(&self) -> &[Diagnostic] {
        &self.warnings
    }
}

/// A declared event type or table.
#[derive(Debug, Clone)]
pub struct TypeInfo {
    pub(crate) name: Text,
    pub(crate) fields: Vec<(Text, String)>,
    pub(crate) key: Vec<Text>,
    pub(crate) declares_time: bool,
    pub(crate) time_field: Option<Text>,
}

impl TypeInfo {
    /// As it was declared.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Each field's name and its type's keyword, such as `INT`.
    pub fn fields(&self) -> impl Iterator<Item = (&str, &str)> {
        self.fields.iter().map(|(name, value_type)| (&**name, value_type.as_str()))
    }

    /// Whether it is a table.
    pub fn is_table(&self) -> bool {
        !self.key.is_empty()
    }

    /// A table's key fields.
    pub fn key(&self) -> impl Iterator<Item = &str> {
        self.key.iter().map(|name| &**name)
    }

    /// Whether it has a `TIME` clause.
    #[doc(hidden)]
    pub fn declares_time(&self) -> bool {
        self.declares_time
    }

    /// The field that its `TIME` clause names, if the clause is just a field.
    #[doc(hidden)]
    pub fn time_field(&self) -> Option<&str> {
        self.time_field.as_deref()
    }
}

/// What a [`Declaration`] declares.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum DeclarationKind {
    /// `CREATE HIERARCHY`
    Hierarchy,
    /// `CREATE EVENT`
    Type,
    /// `CREATE TABLE`
    Table,
    /// `CREATE CONTEXT`
    Context,
}

/// An event type, a table, a context or a hierarchy, as it stands.
#[derive(Debug, Clone)]
pub struct Declaration {
    kind: DeclarationKind,
    name: String,
    text: String,
}

impl Declaration {
    pub(crate) fn new(kind: DeclarationKind, name: &str, text: &str) -> Self {
        Self { kind, name: name.to_owned(), text: text.to_owned() }
    }

    /// What it declares.
    pub fn kind(&self) -> DeclarationKind {
        self.kind
    }

    /// As it was declared.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// A statement that declares it.
    pub fn text(&self) -> &str {
        &self.text
    }
}
