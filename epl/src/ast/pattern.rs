use super::{Call, Date, Duration, Expr, KeyPath, Name, Once, Projection};
use crate::Span;

#[derive(Debug, Clone, PartialEq)]
pub struct Rule {
    pub pattern: Pattern,
    pub condition: Option<Expr>,
    pub action: Option<Action>,
    pub once: Option<Once>,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Action {
    Select(Projection),
    Call(Box<Call>),
}

/// `Name = …`
#[derive(Debug, Clone, PartialEq)]
pub struct Definition {
    pub name: Name,
    pub body: Defined,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Defined {
    Pattern(Box<Pattern>),
    Episode(Box<Episode>),
    Rfid(Box<Rfid>),
}

/// It has a `window`, `lasting`, or both.
#[derive(Debug, Clone, PartialEq)]
pub struct Episode {
    pub trigger: Trigger,
    /// `LAST` and `HAVING`.
    pub window: Option<(Duration, Expr)>,
    pub lasting: Option<Duration>,
    pub per: Vec<Expr>,
    pub idle: Option<Duration>,
    pub until: Option<Expr>,
    pub repeat: Option<Duration>,
    pub with: Vec<(Name, Expr)>,
}

/// `Type [(cond)]`
#[derive(Debug, Clone, PartialEq)]
pub struct Trigger {
    pub event_type: Name,
    pub condition: Option<Expr>,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Rfid {
    pub input: Name,
    /// The tag's field and the place's, if not `EPC` and `Loc`.
    pub fields: Option<(Name, Name)>,
    pub kind: RfidKind,
}

#[derive(Debug, Clone, PartialEq)]
pub enum RfidKind {
    Stays { gap: Option<Duration> },
    Paths { until: Option<Expr>, gap: Option<Duration> },
    Groups { within: Duration },
}

#[derive(Debug, Clone, PartialEq)]
pub struct Pattern {
    pub report: Report,
    /// The pattern's policy and `WITHIN` are its outermost node's.
    pub root: Node,
    /// The `[…]` lists.
    pub equivalences: Vec<KeyPath>,
    pub conditions: Vec<Expr>,
    pub context: Option<Name>,
    pub key: Vec<KeyPath>,
    pub mode: Option<(Mode, Span)>,
    pub interval: Option<Interval>,
    pub at: Option<Date>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Report {
    First,
    Each,
    Unmatched,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Mode {
    Immediate,
    Deferred,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Interval {
    Dates(Date, Date),
    /// January is 1.
    Month(u8),
    Every(Duration),
}

pub(crate) const MONTHS: [&str; 12] = [
    "JANUARY",
    "FEBRUARY",
    "MARCH",
    "APRIL",
    "MAY",
    "JUNE",
    "JULY",
    "AUGUST",
    "SEPTEMBER",
    "OCTOBER",
    "NOVEMBER",
    "DECEMBER",
];

#[derive(Debug, Clone, PartialEq)]
pub struct Node {
    pub kind: NodeKind,
    pub negated: bool,
    pub policy: Policy,
    pub within: Option<Duration>,
    /// As in `NOT x FOR d`.
    pub lasting: Option<Duration>,
    pub span: Span,
}

#[derive(Debug, Clone, PartialEq)]
pub enum NodeKind {
    Operand(Operand),
    Group(Combinator, Vec<Node>),
}

#[derive(Debug, Clone, PartialEq)]
pub struct Operand {
    pub trigger: Trigger,
    /// The `n` of `{n,}`; 1 for `+`.
    pub at_least: Option<u64>,
    pub alias: Option<Name>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Combinator {
    Seq,
    And,
    Or,
}

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Policy {
    pub using: Option<Use>,
    pub consume: Option<Consume>,
    pub capacity: Option<u64>,
    pub aging: Option<Name>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Use {
    Each,
    First,
    Last,
    Next,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Consume {
    Keep,
    Delete,
}
