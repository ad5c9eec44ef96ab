//! Binding an expression: its names are resolved, and its types checked as far as they are known.
//!
//! The result reads *logical* columns: a member (a source or an operand) and a slot of that member's type.
//! A [`Fetches`] then turns those into places in the flat rows that travel between stages.

mod calls;
mod names;
mod output;
mod typed;

use std::sync::Arc;

pub use calls::is_aggregate;
use epl::Diagnostic;
use epl::ast::{self, ExprKind, Name, Operator};
pub use output::{Selected, is_grouped};
pub use typed::{Typed, family};

use super::draft::Draft;
use super::{Planned, refuse};
use crate::expr::{Aggregate, Aspect, Column, Compile, Expr, Function, TextPattern};
use crate::plan::{ContextPlan, TypeId};
use crate::value::{Type, Value};

/// A source of a `SELECT`, or an operand of a pattern.
#[derive(Clone)]
pub struct Member {
    /// The first is the one that messages and columns use.
    pub aliases: Vec<Name>,
    pub type_name: Name,
    pub event_type: TypeId,
    /// A repetition, whose fields are lists.
    pub is_run: bool,
}

impl Member {
    pub fn name(&self) -> &Name {
        self.aliases.first().unwrap_or(&self.type_name)
    }
}

pub struct Binder<'d, 'a> {
    pub draft: &'d mut Draft<'a>,
    pub members: Vec<Member>,
    /// The member whose fields stand bare, in its own `FILTER` or condition.
    pub own: Option<usize>,
    /// The members that cannot be read here, and why.
    pub hidden: Option<(Vec<usize>, &'static str)>,
    pub pattern: Option<PatternNames>,
    /// Output columns, which come before fields in `HAVING`, `ONCE` and `ORDER BY`.
    pub columns: Vec<(String, Typed)>,
    /// `Err` says why there can be none here.
    pub aggregates: Result<Vec<Aggregate>, &'static str>,
    pub previous: Result<Vec<(Expr, usize)>, &'static str>,
    pub has_window_bounds: bool,
    pub uses_causes: bool,
    /// Where `->>` is used.
    pub uses_ancestry: Option<epl::Span>,
}

pub struct PatternNames {
    pub key: Vec<Name>,
    pub context: Option<Arc<ContextPlan>>,
    /// In the pattern itself, a repetition's field outside an aggregate is one member's.
    pub picks_run_members: bool,
}

impl<'d, 'a> Binder<'d, 'a> {
    pub fn new(draft: &'d mut Draft<'a>, members: Vec<Member>) -> Self {
        Self {
            draft,
            members,
            own: None,
            hidden: None,
            pattern: None,
            columns: Vec::new(),
            aggregates: Err("an aggregate cannot stand here; a condition on one goes in HAVING"),
            previous: Err("PREV needs one source with a LAST window, and cannot stand in its FILTER or PER"),
            has_window_bounds: false,
            uses_causes: false,
            uses_ancestry: None,
        }
    }

    /// For expressions over one event.
    pub fn of_one(draft: &'d mut Draft<'a>, type_name: &Name, event_type: TypeId) -> Self {
        let member = Member { aliases: Vec::new(), type_name: type_name.clone(), event_type, is_run: false };
        Self { own: Some(0), ..Self::new(draft, vec![member]) }
    }

    pub fn expr(&mut self, expr: &ast::Expr) -> Planned<Expr> {
        self.typed(expr).map(|typed| typed.expr)
    }

    pub fn exprs(&mut self, exprs: &[ast::Expr]) -> Planned<Vec<Expr>> {
        exprs.iter().map(|expr| self.expr(expr)).collect()
    }

    /// An expression that is evaluated before its event has a time or a record.
    pub fn field_expr(&mut self, expr: &ast::Expr) -> Planned<Expr> {
        let bound = self.expr(expr)?;
        if bound.contains(&|inner| matches!(inner, Expr::Aspect(..))) {
            return refuse(expr.span, "only the event's fields can be read here");
        }
        Ok(bound)
    }

    pub fn condition(&mut self, expr: &ast::Expr) -> Planned<Expr> {
        self.typed(expr)?.expecting(&[Type::Bool], expr.span).map(|typed| typed.expr)
    }

    fn conditions(&mut self, exprs: &[ast::Expr]) -> Planned<Vec<Expr>> {
        exprs.iter().map(|expr| self.condition(expr)).collect()
    }

    pub fn typed(&mut self, expr: &ast::Expr) -> Planned<Typed> {
        let boxed = |typed: Typed| Box::new(typed.expr);
        Ok(match &expr.kind {
            ExprKind::Null => Typed::constant(Value::Null),
            ExprKind::Bool(truth) => Typed::constant((*truth).into()),
            ExprKind::Int(int) => Typed::constant((*int).into()),
            ExprKind::Float(float) => Typed::constant((*float).into()),
            ExprKind::Text(text) => Typed::constant(text.as_str().into()),
            ExprKind::Duration(duration) => Typed::constant(Value::milliseconds(duration.micros)),
            ExprKind::Path(path) => self.path(path)?,
            ExprKind::Negate(inner) => {
                let inner = self.typed(inner)?.expecting(&[Type::Float], inner.span)?;
                Typed { expr: Expr::Call(Function::Negate, vec![inner.expr]), ..inner }
            }
            ExprKind::Not(inner) => Typed::truth(Expr::Not(Box::new(self.condition(inner)?))),
            ExprKind::And(parts) => Typed::truth(Expr::And(self.conditions(parts)?)),
            ExprKind::Or(parts) => Typed::truth(Expr::Or(self.conditions(parts)?)),
            ExprKind::IsNull(inner) => Typed::truth(Expr::IsNull(boxed(self.typed(inner)?))),
            ExprKind::Binary(left, operator, right) => self.binary(left, *operator, right)?,
            ExprKind::In(value, choices) => {
                let value = self.typed(value)?;
                let choices = choices.iter().map(|choice| {
                    let bound = self.typed(choice)?;
                    self.comparable(bound, choice.span, &value)
                });
                let choices = choices.collect::<Planned<_>>()?;
                Typed::truth(Expr::In(boxed(value), choices))
            }
            ExprKind::Between(value, low, high) => {
                let value = self.typed(value)?;
                let mut bound = |limit: &ast::Expr, operator| -> Planned<Expr> {
                    let bound = self.typed(limit)?;
                    let bound = self.comparable(bound, limit.span, &value)?;
                    Ok(Expr::Compare(Box::new(value.expr.clone()), operator, Box::new(bound)))
                };
                let both = Expr::And(vec![bound(low, Operator::GreaterOrEqual)?, bound(high, Operator::LessOrEqual)?]);
                Typed::truth(within_size(both, expr.span)?)
            }
            ExprKind::Case(arms, otherwise) => {
                let arms = arms.iter().map(|(condition, result)| Ok((self.condition(condition)?, self.expr(result)?)));
                let arms = arms.collect::<Planned<_>>()?;
                let otherwise =
                    otherwise.as_ref().map_or(Ok(Expr::Constant(Value::Null)), |otherwise| self.expr(otherwise))?;
                Typed::unknown(Expr::Case(arms, Box::new(otherwise)))
            }
            ExprKind::Cast(inner, to) => Typed::of(self.expr(inner)?.cast(*to, &self.draft.catalog.calendar), *to),
            ExprKind::Call(call) => match call.as_path() {
                Some((cast, path)) => self.path_into_cast(cast, &path)?,
                None => self.call(call, expr.span)?,
            },
        })
    }

    fn binary(&mut self, left: &ast::Expr, operator: Operator, right: &ast::Expr) -> Planned<Typed> {
        use Operator::*;
        let compare = |left, operator, right| Expr::Compare(Box::new(left), operator, Box::new(right));
        match operator {
            Before => {
                let (end, begin) = (self.event(left, Aspect::End)?, self.event(right, Aspect::Begin)?);
                return Ok(Typed::truth(compare(end, Less, begin)));
            }
            Overlaps => {
                let (begin, end) = (self.event(left, Aspect::Begin)?, self.event(left, Aspect::End)?);
                let other = self.event(right, Aspect::Begin)?;
                let both = vec![compare(begin, Less, other.clone()), compare(other, LessOrEqual, end)];
                return Ok(Typed::truth(Expr::And(both)));
            }
            Causes | CausesIndirectly => {
                self.uses_causes = true;
                self.uses_ancestry =
                    self.uses_ancestry.or((operator == CausesIndirectly).then_some(left.span.to(right.span)));
                let function = if operator == Causes { Function::Causes } else { Function::CausesIndirectly };
                let traces = vec![self.event(left, Aspect::Trace)?, self.event(right, Aspect::Trace)?];
                return Ok(Typed::truth(Expr::Call(function, traces)));
            }
            _ => {}
        }
        let (a, b) = (self.typed(left)?, self.typed(right)?);
        Ok(match operator {
            InList => {
                Typed::truth(Expr::Call(Function::InList, vec![a.expr, b.expecting(&[Type::List], right.span)?.expr]))
            }
            Like | Regexp => {
                let (a, b) = (a.expecting(&[Type::Text], left.span)?, b.expecting(&[Type::Text], right.span)?);
                let function = match operator {
                    Like => Function::Like(compiled(right, TextPattern::like)?),
                    _ => Function::Regexp(compiled(right, TextPattern::regex)?),
                };
                Typed::truth(Expr::Call(function, vec![a.expr, b.expr]))
            }
            Concat => Typed::of(Expr::Arithmetic(Box::new(a.expr), operator, Box::new(b.expr)), Type::Text),
            Add | Subtract | Multiply | Divide | Remainder => {
                self.arithmetic((a, left.span), operator, (b, right.span))?
            }
            _ => {
                if [left, right].iter().any(|side| side.kind == ExprKind::Null) {
                    let warning = Diagnostic::warning(left.span.to(right.span), "a comparison with NULL is never true");
                    self.draft.warnings.push(warning.help("write `IS NULL` or `IS NOT NULL`"));
                }
                Typed::truth(match a.expr {
                    Expr::Constant(_) => compare(self.comparable(a, left.span, &b)?, operator, b.expr),
                    _ => compare(a.expr.clone(), operator, self.comparable(b, right.span, &a)?),
                })
            }
        })
    }
}

/// `BETWEEN` repeats its operand, so nesting it would double the expression at every level.
fn within_size(expr: Expr, span: epl::Span) -> Planned<Expr> {
    const LARGEST: usize = 10_000;
    fn size(expr: &Expr) -> usize {
        let mut total = 1;
        expr.for_each_child(|child| total += size(child));
        total
    }
    if size(&expr) > LARGEST {
        refuse(span, format!("this test is larger than the limit of {LARGEST} terms"))
    } else {
        Ok(expr)
    }
}

/// The pattern, if it is a literal.
fn compiled(pattern: &ast::Expr, compile: Compile) -> Planned<Option<Box<TextPattern>>> {
    let ExprKind::Text(text) = &pattern.kind else { return Ok(None) };
    compile(text).map(|pattern| Some(Box::new(pattern))).map_err(|error| {
        let reason = error.to_string();
        let reason = reason.rsplit("error: ").next().unwrap_or(&reason);
        Diagnostic::error(pattern.span, format!("this pattern is invalid: {reason}"))
    })
}

/// The logical columns that go into a flat row, each once.
#[derive(Default)]
pub struct Fetches(pub Vec<Expr>);

impl Fetches {
    pub fn place(&mut self, leaf: &Expr) -> usize {
        self.0.iter().position(|known| known == leaf).unwrap_or_else(|| {
            self.0.push(leaf.clone());
            self.0.len() - 1
        })
    }

    /// Makes `expr` read the flat row.
    pub fn flatten(&mut self, expr: &mut Expr) {
        expr.rewrite_leaves(&mut |leaf| *leaf = Expr::Column(Column::of(0, self.place(leaf))));
    }
}
