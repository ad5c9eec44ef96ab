use super::{Date, Duration, Name, Over, Select, SortKey, Type};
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
    /// `CASE x WHEN …`
    CaseOf(Box<Expr>, Vec<(Expr, Expr)>, Option<Box<Expr>>),
    Cast(Box<Expr>, Type),
    TryCast(Box<Expr>, Type),
    Call(Box<Call>),
    /// `EXTRACT(part FROM x)`
    Extract(Name, Box<Expr>),
    Timestamp(Date),
    List(Vec<Expr>),
    Record(Vec<(Name, Expr)>),
    /// `.a.b` after anything but a name.
    Member(Box<Expr>, Vec<Name>),
    Index(Box<Expr>, Box<Expr>),
    Lambda(Name, Box<Expr>),
    Subquery(Box<Select>),
    Exists(Box<Select>),
    InSubquery(Box<Expr>, Box<Select>),
}

#[derive(Debug, Clone, PartialEq)]
pub struct Call {
    pub name: Name,
    pub distinct: bool,
    /// As in `COUNT(*)`. In `COUNT(A.*)` the variable is its argument.
    pub star: bool,
    /// In `MEASURES`: `FINAL`, and not `RUNNING`.
    pub is_final: bool,
    pub args: Vec<Expr>,
    pub order_by: Vec<SortKey>,
    pub ignores_nulls: bool,
    pub filter: Option<Expr>,
    pub over: Option<Over>,
}

impl Call {
    pub fn of(name: Name, args: Vec<Expr>) -> Self {
        let (order_by, filter, over) = Default::default();
        Self { name, distinct: false, star: false, is_final: false, args, order_by, ignores_nulls: false, filter, over }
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
    IsDistinctFrom,
    Like,
    ILike,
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
    /// The expressions directly inside this one, apart from a subquery's.
    pub fn children(&self) -> Vec<&Expr> {
        use ExprKind::*;
        match &self.kind {
            Null | Bool(_) | Int(_) | Float(_) | Text(_) | Duration(_) | Timestamp(_) | Path(_) => vec![],
            Subquery(_) | Exists(_) => vec![],
            Negate(inner) | Not(inner) | IsNull(inner) | Cast(inner, _) | TryCast(inner, _) => vec![inner],
            Extract(_, inner) | Member(inner, _) | Lambda(_, inner) | InSubquery(inner, _) => vec![inner],
            Record(fields) => fields.iter().map(|(_, value)| value).collect(),
            And(parts) | Or(parts) | List(parts) => parts.iter().collect(),
            Binary(left, _, right) | Index(left, right) => vec![left, right],
            In(value, choices) => std::iter::once(&**value).chain(choices).collect(),
            Between(value, low, high) => vec![value, low, high],
            Case(arms, otherwise) => arms.iter().flat_map(|(a, b)| [a, b]).chain(otherwise.as_deref()).collect(),
            CaseOf(value, arms, otherwise) => {
                arms.iter().flat_map(|(a, b)| [a, b]).chain(otherwise.as_deref()).chain([&**value]).collect()
            }
            Call(call) => {
                let clauses = call.order_by.iter().map(|sort| &sort.key).chain(&call.filter);
                call.args.iter().chain(clauses).chain(call.over.iter().flat_map(Over::exprs)).collect()
            }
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
        let inner = match &self.kind {
            ExprKind::Subquery(select) | ExprKind::Exists(select) | ExprKind::InSubquery(_, select) => select.height(),
            _ => 0,
        };
        1 + self.children().into_iter().map(Expr::height).fold(inner, usize::max)
    }
}
