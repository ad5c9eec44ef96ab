use std::fmt::{Display, Formatter, Result};

use super::{Joined, clause, commas, quote};
use crate::ast::{Call, Expr, ExprKind, Operator};
use crate::parse::is_one_of;

/// How tightly an expression holds together, loosest first.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Binding {
    Or,
    And,
    Not,
    Comparison,
    Sum,
    Product,
    Atom,
}

fn binding(expr: &Expr) -> Binding {
    use Operator::*;
    match &expr.kind {
        ExprKind::Or(_) => Binding::Or,
        ExprKind::And(_) => Binding::And,
        ExprKind::Not(_) => Binding::Not,
        ExprKind::Binary(_, Add | Subtract | Concat, _) => Binding::Sum,
        ExprKind::Binary(_, Multiply | Divide | Remainder, _) => Binding::Product,
        ExprKind::Binary(..) | ExprKind::IsNull(_) | ExprKind::In(..) | ExprKind::Between(..) => Binding::Comparison,
        ExprKind::InSubquery(..) => Binding::Comparison,
        _ => Binding::Atom,
    }
}

/// An expression, in parentheses unless it binds tighter than its surroundings.
struct Above<'a>(&'a Expr, Binding);

impl Display for Above<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        if binding(self.0) > self.1 { self.0.fmt(f) } else { write!(f, "({})", self.0) }
    }
}

/// An expression where a comparison's operand could stand.
pub(super) fn operand(expr: &Expr) -> impl Display {
    Above(expr, Binding::Comparison)
}

impl Display for Expr {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        let own = binding(self);
        match &self.kind {
            ExprKind::Null => f.write_str("NULL"),
            ExprKind::Bool(truth) => f.write_str(if *truth { "TRUE" } else { "FALSE" }),
            ExprKind::Int(int) => int.fmt(f),
            ExprKind::Float(float) => write!(f, "{float:?}"),
            ExprKind::Text(text) => f.write_str(&quote(text, "'")),
            ExprKind::Duration(duration) => duration.fmt(f),
            ExprKind::Path(names) => Joined(names, ".").fmt(f),
            ExprKind::Negate(inner) if matches!(inner.kind, ExprKind::Path(_)) => write!(f, "-{inner}"),
            ExprKind::Negate(inner) => write!(f, "-({inner})"),
            ExprKind::Not(inner) => match &inner.kind {
                ExprKind::IsNull(value) => write!(f, "{} IS NOT NULL", operand(value)),
                _ => write!(f, "NOT {}", Above(inner, Binding::And)),
            },
            ExprKind::And(parts) => Joined(parts.iter().map(|part| Above(part, own)), " AND ").fmt(f),
            ExprKind::Or(parts) => Joined(parts.iter().map(|part| Above(part, own)), " OR ").fmt(f),
            ExprKind::Binary(left, operator, right) if own > Binding::Comparison && binding(left) == own => {
                write!(f, "{left} {operator} {}", Above(right, own))
            }
            ExprKind::Binary(left, operator, right) => {
                write!(f, "{} {operator} {}", Above(left, own), Above(right, own))
            }
            ExprKind::IsNull(value) => write!(f, "{} IS NULL", operand(value)),
            ExprKind::In(value, choices) => write!(f, "{} IN ({})", operand(value), commas(choices)),
            ExprKind::Between(value, low, high) => {
                write!(f, "{} BETWEEN {} AND {}", operand(value), operand(low), operand(high))
            }
            ExprKind::Case(arms, otherwise) | ExprKind::CaseOf(_, arms, otherwise) => {
                f.write_str("CASE")?;
                match &self.kind {
                    ExprKind::CaseOf(value, ..) if matches!(value.kind, ExprKind::Path(_)) => write!(f, " {value}")?,
                    ExprKind::CaseOf(value, ..) => write!(f, " ({value})")?,
                    _ => {}
                }
                arms.iter().try_for_each(|(condition, result)| write!(f, " WHEN {condition} THEN {result}"))?;
                clause(f, "ELSE", otherwise)?;
                f.write_str(" END")
            }
            ExprKind::Cast(value, to) => write!(f, "CAST({value} AS {to})"),
            ExprKind::TryCast(value, to) => write!(f, "TRY_CAST({value} AS {to})"),
            ExprKind::Call(call) => call.fmt(f),
            ExprKind::Extract(part, time) => write!(f, "EXTRACT({part} FROM {time})"),
            ExprKind::Timestamp(date) => write!(f, "TIMESTAMP {date}"),
            // In a pattern's WHERE, `[a]` is a key.
            ExprKind::List(elements) => write!(f, "ARRAY[{}]", commas(elements)),
            ExprKind::Record(fields) => {
                write!(
                    f,
                    "{{{}}}",
                    commas(fields.iter().map(|(name, value)| format!("{}: {value}", quote(&name.text, "'"))))
                )
            }
            ExprKind::Member(inner, path) if takes_a_suffix(inner) => write!(f, "{inner}.{}", Joined(path, ".")),
            ExprKind::Member(inner, path) => write!(f, "({inner}).{}", Joined(path, ".")),
            ExprKind::Index(inner, index)
                if takes_a_suffix(inner) || matches!(inner.kind, ExprKind::Path(_) | ExprKind::Member(..)) =>
            {
                write!(f, "{inner}[{index}]")
            }
            ExprKind::Index(inner, index) => write!(f, "({inner})[{index}]"),
            ExprKind::Lambda(name, body) => write!(f, "lambda {name}: {body}"),
            ExprKind::Subquery(select) => write!(f, "({select})"),
            ExprKind::Exists(select) => write!(f, "EXISTS ({select})"),
            ExprKind::InSubquery(value, select) => write!(f, "{} IN ({select})", operand(value)),
        }
    }
}

fn takes_a_suffix(expr: &Expr) -> bool {
    match &expr.kind {
        ExprKind::Call(call) => call.over.is_none(),
        kind => matches!(kind, ExprKind::Cast(..) | ExprKind::Index(..) | ExprKind::List(_) | ExprKind::Record(_)),
    }
}

impl Display for Call {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        let (finality, distinct) =
            (if self.is_final { "FINAL " } else { "" }, if self.distinct { "DISTINCT " } else { "" });
        let star = match (self.star, self.args.is_empty()) {
            (false, _) => "",
            (true, true) => "*",
            (true, false) => ".*",
        };
        let is_known = is_one_of("LAST LEFT IF", &self.name.text);
        let name = if is_known { self.name.text.clone() } else { self.name.to_string() };
        write!(f, "{finality}{name}({distinct}{}{star}", commas(&self.args))?;
        clause(f, "ORDER BY", &self.order_by)?;
        f.write_str(if self.ignores_nulls { ") IGNORE NULLS" } else { ")" })?;
        self.filter.iter().try_for_each(|filter| write!(f, " FILTER (WHERE {filter})"))?;
        clause(f, "OVER", &self.over)
    }
}

impl Display for Operator {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        f.write_str(match self {
            Self::Equal => "=",
            Self::NotEqual => "!=",
            Self::Less => "<",
            Self::LessOrEqual => "<=",
            Self::Greater => ">",
            Self::GreaterOrEqual => ">=",
            Self::InList => "IN",
            Self::IsDistinctFrom => "IS DISTINCT FROM",
            Self::Like => "LIKE",
            Self::ILike => "ILIKE",
            Self::Regexp => "REGEXP",
            Self::Before => "BEFORE",
            Self::Overlaps => "OVERLAPS",
            Self::Causes => "->",
            Self::CausesIndirectly => "->>",
            Self::Add => "+",
            Self::Subtract => "-",
            Self::Concat => "||",
            Self::Multiply => "*",
            Self::Divide => "/",
            Self::Remainder => "%",
        })
    }
}
