use super::{Date, Duration, Expr, Name};
use crate::Span;

#[derive(Debug, Clone, PartialEq)]
pub struct Select {
    pub projection: Projection,
    pub sources: Vec<Source>,
    pub joins: Vec<Join>,
    pub condition: Option<Expr>,
    pub group_by: Vec<Expr>,
    pub having: Option<Expr>,
    pub once: Option<Once>,
    pub order_by: Vec<SortKey>,
    pub limit: Option<u64>,
    pub expires_on: Option<Date>,
}

/// `[INSERT INTO Type] SELECT [DISTINCT] items`
#[derive(Debug, Clone, PartialEq)]
pub struct Projection {
    pub into: Option<Name>,
    pub distinct: bool,
    pub items: Vec<Item>,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Item {
    /// `*` or `alias.*`
    All(Option<Name>, Span),
    Expr(Expr, Option<Name>),
}

#[derive(Debug, Clone, PartialEq)]
pub struct Source {
    pub event_type: Name,
    pub alias: Option<Name>,
    pub window: Option<Window>,
    pub filter: Option<Expr>,
    /// For SQL's `JOIN source ON cond`: how this source joins those before it.
    pub join: Option<(JoinKind, Option<Expr>)>,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Window {
    pub kind: WindowKind,
    pub per: Vec<Expr>,
    pub idle: Option<Duration>,
    pub excluding_current: bool,
    pub span: Span,
}

#[derive(Debug, Clone, PartialEq)]
pub enum WindowKind {
    Batch(u64),
    When { size: u64, from: Option<Date>, until: Option<Date>, using: Option<Expr> },
    LastCount(u64),
    LastTime(Duration),
    Tumble(Duration),
    Hop { length: Duration, every: Duration },
    Session(Duration),
}

/// LiSEP's `INNER_JOIN a, b ON cond` and its kin.
#[derive(Debug, Clone, PartialEq)]
pub struct Join {
    pub kind: JoinKind,
    pub left: JoinSide,
    pub right: JoinSide,
    pub on: Option<Expr>,
}

#[derive(Debug, Clone, PartialEq)]
pub struct JoinSide {
    pub source: Name,
    pub renamed: Option<Name>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum JoinKind {
    Inner,
    Left,
    Cross,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Once {
    pub per: Vec<Expr>,
    pub within: Duration,
}

#[derive(Debug, Clone, PartialEq)]
pub struct SortKey {
    pub key: Expr,
    pub descending: bool,
}
