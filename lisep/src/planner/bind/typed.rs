//! What is known of an expression's type. A mismatch is an error only where a declared field is involved.

use epl::ast::Operator;
use epl::{Diagnostic, Span};

use super::Binder;
use crate::expr::Expr;
use crate::planner::Planned;
use crate::time::parse_date_literal;
use crate::value::{TimeReader, Type, Value};

#[derive(Clone)]
pub struct Typed {
    pub expr: Expr,
    pub value_type: Option<Type>,
    pub is_declared: bool,
}

/// Numbers are one family.
pub fn family(value_type: Type) -> Type {
    if value_type == Type::Int { Type::Float } else { value_type }
}

fn describe(value_type: Type) -> String {
    if family(value_type) == Type::Float { "a number".to_owned() } else { value_type.to_string() }
}

impl Typed {
    pub fn unknown(expr: Expr) -> Self {
        Self { expr, value_type: None, is_declared: false }
    }

    pub fn of(expr: Expr, value_type: Type) -> Self {
        Self { expr, value_type: Some(value_type), is_declared: false }
    }

    pub fn truth(expr: Expr) -> Self {
        Self::of(expr, Type::Bool)
    }

    pub fn constant(value: Value) -> Self {
        Self { value_type: value.value_type(), expr: Expr::Constant(value), is_declared: false }
    }

    pub fn expecting(self, allowed: &[Type], span: Span) -> Planned<Self> {
        self.check(allowed, self.is_declared, span).map(|()| self)
    }

    fn check(&self, allowed: &[Type], is_strict: bool, span: Span) -> Planned<()> {
        match self
            .value_type
            .filter(|own| is_strict && !allowed.is_empty() && !allowed.iter().any(|one| family(*one) == family(*own)))
        {
            Some(own) => {
                let wanted: Vec<_> = allowed.iter().map(|one| describe(*one)).collect();
                Err(Diagnostic::error(span, format!("expected {}, and this is {own}", wanted.join(" or ")))
                    .help("CAST(x AS type) converts a value"))
            }
            None => Ok(()),
        }
    }
}

impl Binder<'_, '_> {
    /// `value` as the other side of a comparison with `other`. Beside a timestamp, a text literal is a date.
    pub(super) fn comparable(&mut self, value: Typed, span: Span, other: &Typed) -> Planned<Expr> {
        let value = self.dated(value, span, other)?;
        value.check(other.value_type.as_slice(), value.is_declared || other.is_declared, span)?;
        Ok(value.expr)
    }

    fn dated(&mut self, value: Typed, span: Span, other: &Typed) -> Planned<Typed> {
        let Expr::Constant(literal @ Value::Text(text)) = &value.expr else { return Ok(value) };
        Ok(match other.value_type {
            Some(Type::Timestamp) => {
                Typed::constant(parse_date_literal(text).map_err(|reason| Diagnostic::error(span, reason))?.into())
            }
            None if text.parse::<f64>().is_err() => {
                match TimeReader::plain(self.draft.catalog.calendar.zone.clone(), None).read(literal) {
                    Ok(time) => Typed::unknown(Expr::DateText(literal.clone(), time)),
                    Err(_) if text.contains(':') && text.split(['-', '/']).next().is_some_and(is_year) => {
                        let doubt = parse_date_literal(text).err().map(|reason| Diagnostic::warning(span, reason));
                        self.draft.warnings.extend(doubt.map(|doubt| doubt.help("it is compared as text")));
                        value
                    }
                    Err(_) => value,
                }
            }
            _ => value,
        })
    }

    pub(super) fn arithmetic(
        &mut self,
        (a, left): (Typed, Span),
        operator: Operator,
        (b, right): (Typed, Span),
    ) -> Planned<Typed> {
        use Type::{Float, Timestamp};
        let is_declared = a.is_declared || b.is_declared;
        let (a, b) = if operator == Operator::Subtract {
            (self.dated(a.clone(), left, &b)?, self.dated(b, right, &a)?)
        } else {
            (a, b)
        };
        let (first, second) = (a.value_type.map(family), b.value_type.map(family));
        let either: &[Type] = &[Float, Timestamp];
        let allowed: [&[Type]; 2] = match (operator, first) {
            (Operator::Add, Some(Timestamp)) | (Operator::Subtract, Some(Float)) => [either, &[Float]],
            (Operator::Add | Operator::Subtract, _) => [either, either],
            _ => [&[Float], &[Float]],
        };
        a.check(allowed[0], is_declared, left)?;
        b.check(allowed[1], is_declared, right)?;
        let value_type = first.zip(second).map(|(first, second)| if first == second { Float } else { Timestamp });
        Ok(Typed { expr: Expr::Arithmetic(Box::new(a.expr), operator, Box::new(b.expr)), value_type, is_declared })
    }
}

fn is_year(text: &str) -> bool {
    text.len() == 4 && text.parse::<u16>().is_ok()
}
