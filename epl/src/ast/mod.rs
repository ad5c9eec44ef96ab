//! The syntax tree. It mirrors the grammar, so it grows with the language; its names are the language's keywords.
//!
//! Every node prints, through `Display`, as text that parses back to an equal node.
#![allow(missing_docs, reason = "the language reference documents each construct")]

mod expr;
mod over;
mod pattern;
mod row_pattern;
mod select;

pub use expr::*;
pub use over::*;
pub use pattern::*;
pub use row_pattern::*;
pub use select::*;

use crate::Span;

#[derive(Debug, Clone, PartialEq)]
pub struct Statement {
    /// From `CREATE STATEMENT name AS`.
    pub name: Option<Name>,
    pub body: Body,
    pub span: Span,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Body {
    Select(Box<Select>),
    /// `ON INPUT INSERT INTO …`
    Adapter(Box<Select>),
    Rule(Box<Rule>),
    Definition(Box<Definition>),
    Type(Box<TypeDeclaration>),
    Context(Box<Context>),
    Hierarchy(Hierarchy),
    Fill(Fill),
}

/// A name as written, without its backticks.
#[derive(Debug, Clone, PartialEq)]
pub struct Name {
    pub text: String,
    pub span: Span,
}

impl Name {
    /// Whether this is `other`, in any letter case.
    pub fn is(&self, other: &str) -> bool {
        self.text.chars().flat_map(char::to_lowercase).eq(other.chars().flat_map(char::to_lowercase))
    }
}

/// A field in a `KEY` or a `[…]` list, or a path into one.
#[derive(Debug, Clone, PartialEq)]
pub struct KeyPath {
    pub names: Vec<Name>,
    /// All of them, with dots between.
    pub dotted: Name,
}

impl KeyPath {
    /// There must be at least one.
    pub fn of(names: Vec<Name>) -> Self {
        let text = Vec::from_iter(names.iter().map(|name| &*name.text)).join(".");
        Self { dotted: Name { text, span: names[0].span.to(names[names.len() - 1].span) }, names }
    }
}

/// A text literal that stands for a date or a time of day.
#[derive(Debug, Clone, PartialEq)]
pub struct Date {
    pub text: String,
    pub span: Span,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Duration {
    pub micros: i64,
    pub span: Span,
}

/// The length of a period, which a calendar may decide.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Period {
    Fixed(Duration),
    Calendar(i64, CalendarUnit, Span),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum CalendarUnit {
    Week,
    Month,
    Year,
}

impl Period {
    pub fn span(self) -> Span {
        match self {
            Self::Fixed(Duration { span, .. }) | Self::Calendar(.., span) => span,
        }
    }
}

/// The units that durations print in, largest first, in microseconds.
pub(crate) const UNITS: [(&str, i64); 5] =
    [("d", 86_400_000_000), ("h", 3_600_000_000), ("min", 60_000_000), ("s", 1_000_000), ("ms", 1_000)];

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Type {
    Bool,
    Int,
    Float,
    Text,
    Timestamp,
    List,
    Record,
}

/// `CREATE EVENT`, or `CREATE TABLE` if it has a key.
#[derive(Debug, Clone, PartialEq)]
pub struct TypeDeclaration {
    pub name: Name,
    pub fields: Vec<(Name, Type)>,
    pub time: Option<Expr>,
    pub key: Vec<KeyPath>,
}

impl TypeDeclaration {
    /// Whether it has all the other's fields, in any order, and the same `TIME` and `KEY`.
    pub fn extends(&self, other: &Self) -> bool {
        let clauses = |own: &Self| {
            (
                own.time.as_ref().map(ToString::to_string),
                Vec::from_iter(own.key.iter().map(|key| key.dotted.text.clone())),
            )
        };
        let fields: std::collections::HashMap<_, _> =
            self.fields.iter().map(|(name, kind)| (&name.text, kind)).collect();
        clauses(self) == clauses(other) && other.fields.iter().all(|(name, kind)| fields.get(&name.text) == Some(&kind))
    }
}

#[derive(Debug, Clone, PartialEq)]
pub struct Context {
    pub name: Name,
    pub initiator: Trigger,
    pub terminator: Terminator,
    pub discard: bool,
    pub key: Vec<KeyPath>,
    pub attributes: Vec<(Name, Expr)>,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Terminator {
    Event(Trigger),
    After(Duration),
}

#[derive(Debug, Clone, PartialEq)]
pub struct Hierarchy {
    pub name: Name,
    /// Lowest first.
    pub levels: Vec<Name>,
    pub rows: Vec<Vec<Expr>>,
}

/// `INSERT INTO Table [(columns)] VALUES (…), …`
#[derive(Debug, Clone, PartialEq)]
pub struct Fill {
    pub table: Name,
    pub columns: Vec<Name>,
    pub rows: Vec<Vec<Expr>>,
}

/// Names ignore letter case.
#[inline]
pub fn same_name(a: &str, b: &str) -> bool {
    // Most searches among fields end here.
    if let (Some(a), Some(b)) = (a.as_bytes().first(), b.as_bytes().first())
        && (a | b).is_ascii()
        && !a.eq_ignore_ascii_case(b)
    {
        return false;
    }
    if a.is_ascii() && b.is_ascii() { a.eq_ignore_ascii_case(b) } else { a.to_lowercase() == b.to_lowercase() }
}
