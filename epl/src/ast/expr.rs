use super::{Duration, Name, Type};
use crate::Span;

#[derive(Debug, Clone, PartialEq)]
pub struct Expr {
    pub kind: ExprKind,
    pub span: Span,
}

#[derive(Debug, Clone, PartialEq)]
pub enum ExprKind {
    Null,
    Bool(bool),
    Int(i64),
    Float(f64),
    Text(String),
    Duration(Duration),
    /// One name, or several joined by dots.
    Path(Vec<Name>),
    Negate(Box<Expr>),
    /// Also the `NOT` of `NOT IN`, `NOT LIKE`, `IS NOT NULL` and their like.
    Not(Box<Expr>),
    And(Vec<Expr>),
    Or(Vec<Expr>),
    Binary(Box<Expr>, Operator, Box<Expr>),
    IsNull(Box<Expr>),
    In(Box<Expr>, Vec<Expr>),
    Between(Box<Expr>, Box<Expr>, Box<Expr>),
    Case(Vec<(Expr, Expr)>, Option<Box<Expr>>),
    Cast(Box<Expr>, Type),
    Call(Call),
}

#[derive(Debug, Clone, PartialEq)]
pub struct Call {
    pub name: Name,
    pub distinct: bool,
    /// As in `COUNT(*)`.
    pub star: bool,
    pub args: Vec<Expr>,
}

impl Call {
    /// `CAST(x AS RECORD).a.b` is a call of `.`, on the cast and then each name as text.
    pub(crate) fn of_path(cast: Expr, path: Vec<Name>) -> Self {
        let name = Name { text: ".".to_owned(), span: cast.span };
        let names = path.into_iter().map(|name| Expr { kind: ExprKind::Text(name.text), span: name.span });
        Self { name, distinct: false, star: false, args: std::iter::once(cast).chain(names).collect() }
    }

    /// The cast and the names, if this is a path into a cast.
    pub fn as_path(&self) -> Option<(&Expr, Vec<Name>)> {
        let (cast, names) = self.args.split_first().filter(|_| self.name.text == ".")?;
        let name = |arg: &Expr| match &arg.kind {
            ExprKind::Text(text) => Some(Name { text: text.clone(), span: arg.span }),
            _ => None,
        };
        let is_path = matches!(cast.kind, ExprKind::Cast(..)) && !names.is_empty();
        Some((cast, names.iter().map(name).collect::<Option<_>>()?)).filter(|_| is_path)
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Operator {
    Equal,
    NotEqual,
    Less,
    LessOrEqual,
    Greater,
    GreaterOrEqual,
    /// `IN` before a list value.
    InList,
    Like,
    Regexp,
    Before,
    Overlaps,
    Causes,
    CausesIndirectly,
    Add,
    Subtract,
    Concat,
    Multiply,
    Divide,
    Remainder,
}

impl Expr {
    /// The expressions directly inside this one.
    pub fn children(&self) -> Vec<&Expr> {
        use ExprKind::*;
        match &self.kind {
            Null | Bool(_) | Int(_) | Float(_) | Text(_) | Duration(_) | Path(_) => vec![],
            Negate(inner) | Not(inner) | IsNull(inner) | Cast(inner, _) => vec![inner],
            And(parts) | Or(parts) => parts.iter().collect(),
            Binary(left, _, right) => vec![left, right],
            In(value, choices) => std::iter::once(&**value).chain(choices).collect(),
            Between(value, low, high) => vec![value, low, high],
            Case(arms, otherwise) => arms.iter().flat_map(|(a, b)| [a, b]).chain(otherwise.as_deref()).collect(),
            Call(call) => call.args.iter().collect(),
        }
    }

    /// Whether `test` holds for this expression or any inside it.
    pub fn contains(&self, test: &impl Fn(&Expr) -> bool) -> bool {
        test(self) || self.children().into_iter().any(|child| child.contains(test))
    }

    /// The conditions that `AND` joins here.
    pub fn conjuncts(&self) -> Vec<&Expr> {
        match &self.kind {
            ExprKind::And(parts) => parts.iter().flat_map(Expr::conjuncts).collect(),
            _ => vec![self],
        }
    }

    pub(crate) fn height(&self) -> usize {
        1 + self.children().into_iter().map(Expr::height).max().unwrap_or(0)
    }
}

/// The functions that take a frame's rows together.
pub const AGGREGATES: [&str; 11] =
    ["COUNT", "SUM", "AVG", "MIN", "MAX", "STDDEV", "MEDIAN", "PERCENTILE", "FIRST", "LAST", "COLLECT"];
