use super::{Date, Duration, Expr, Name, Over, Period, Recognition};
use crate::Span;

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Select {
    pub with: Vec<Common>,
    pub projection: Projection,
    pub sources: Vec<Source>,
    pub joins: Vec<Join>,
    pub condition: Option<Expr>,
    pub group_by: Vec<Expr>,
    pub having: Option<Expr>,
    pub windows: Vec<(Name, Over)>,
    pub qualify: Option<Expr>,
    pub once: Option<Once>,
    pub order_by: Vec<SortKey>,
    pub limit: Option<u64>,
    pub expires_on: Option<Date>,
    /// The later branches of a `UNION ALL`.
    pub union: Vec<Select>,
}

/// An entry of `WITH`.
#[derive(Debug, Clone, PartialEq)]
pub struct Common {
    pub name: Name,
    pub columns: Vec<Name>,
    pub select: Select,
}

impl Select {
    /// The expressions that are evaluated after `GROUP BY`.
    pub fn output_exprs(&self) -> impl Iterator<Item = &Expr> {
        let items = self.projection.items.iter();
        let items = items.filter_map(|item| if let Item::Expr(expr, _) = item { Some(expr) } else { None });
        let (once, sorts) = (self.once.iter().flat_map(|once| &once.per), self.order_by.iter().map(|sort| &sort.key));
        let windows = self.windows.iter().flat_map(|(_, over)| over.exprs());
        items.chain(&self.having).chain(once).chain(sorts).chain(&self.qualify).chain(windows)
    }

    pub(crate) fn height(&self) -> usize {
        let of_sources = self.sources.iter().flat_map(|source| {
            let list = if let Origin::Unnest { list, .. } = &source.origin { Some(&**list) } else { None };
            let of_pattern = source.recognition().into_iter().flat_map(Recognition::exprs);
            let window = source.window.iter().flat_map(|window| {
                window.per.iter().chain(if let WindowKind::When { using, .. } = &window.kind { using } else { &None })
            });
            window.chain(list).chain(of_pattern).chain(&source.filter).chain(source.join.iter().flat_map(|(_, on)| on))
        });
        let conditions = self.joins.iter().flat_map(|join| &join.on).chain(&self.condition);
        let exprs = self.output_exprs().chain(of_sources).chain(conditions).chain(&self.group_by);
        let subqueries =
            self.sources.iter().filter_map(|own| own.recognition().map_or(own, |own| &own.input).subquery());
        let inner = self.with.iter().map(|common| &common.select).chain(subqueries).chain(&self.union);
        exprs.map(Expr::height).chain(inner.map(Self::height)).max().unwrap_or(0)
    }
}

/// `[INSERT INTO Type] SELECT [DISTINCT] items`
#[derive(Debug, Clone, Default, PartialEq)]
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
    /// For a subquery or an `UNNEST`, a word that stands for it. Matches go by the name of their input.
    pub event_type: Name,
    pub origin: Origin,
    pub alias: Option<Name>,
    /// As in `AS u(x, place)`.
    pub columns: Vec<Name>,
    pub window: Option<Window>,
    pub filter: Option<Expr>,
    /// For SQL's `JOIN source ON cond`: how this source joins those before it.
    pub join: Option<(JoinKind, Option<Expr>)>,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Origin {
    Type,
    Subquery(Box<Select>),
    Unnest { list: Box<Expr>, has_ordinality: bool },
    Matches(Box<Recognition>),
}

impl Source {
    pub fn of(event_type: Name, origin: Origin) -> Self {
        Self { event_type, origin, alias: None, columns: Vec::new(), window: None, filter: None, join: None }
    }

    pub fn recognition(&self) -> Option<&Recognition> {
        if let Origin::Matches(recognition) = &self.origin { Some(recognition) } else { None }
    }

    pub fn subquery(&self) -> Option<&Select> {
        if let Origin::Subquery(select) = &self.origin { Some(select) } else { None }
    }
}

#[derive(Debug, Clone, PartialEq)]
pub struct Window {
    pub kind: WindowKind,
    pub per: Vec<Expr>,
    pub idle: Option<Duration>,
    pub offset: Option<Period>,
    pub excluding_current: bool,
    pub including_empty: bool,
    pub span: Span,
}

#[derive(Debug, Clone, PartialEq)]
pub enum WindowKind {
    Batch(u64),
    When { size: u64, from: Option<Date>, until: Option<Date>, using: Option<Expr> },
    LastCount(u64),
    LastTime(Duration),
    Tumble(Period),
    Hop { length: Period, every: Period },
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
    pub nulls_first: bool,
}
