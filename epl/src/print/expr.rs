use std::fmt::{Display, Formatter, Result};

use super::{Joined, commas, quote};
use crate::ast::{Call, Expr, ExprKind, Operator};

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
            ExprKind::Case(arms, otherwise) => {
                f.write_str("CASE")?;
                arms.iter().try_for_each(|(condition, result)| write!(f, " WHEN {condition} THEN {result}"))?;
                super::clause(f, "ELSE", otherwise)?;
                f.write_str(" END")
            }
            ExprKind::Cast(value, to) => write!(f, "CAST({value} AS {to})"),
            ExprKind::Call(call) => call.fmt(f),
        }
    }
}

impl Display for Call {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        if let Some((cast, path)) = self.as_path() {
            return write!(f, "{cast}.{}", Joined(&path, "."));
        }
        let modifier = if self.star {
            "*"
        } else if self.distinct {
            "DISTINCT "
        } else {
            ""
        };
        let name = if self.name.is("LAST") { self.name.text.clone() } else { self.name.to_string() };
        write!(f, "{name}({modifier}{})", commas(&self.args))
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
            Self::Like => "LIKE",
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
