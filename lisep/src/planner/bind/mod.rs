//! Binding an expression: its names are resolved, and its types checked as far as they are known.
//!
//! The result reads *logical* columns: a member (a source or an operand) and a slot of that member's type.
//! A [`Fetches`] then turns those into places in the flat rows that travel between stages.

mod aggregates;
mod calls;
mod elsewhere;
mod names;
mod navigation;
mod output;
mod slips;
mod subquery;
mod typed;
mod windows;

use std::sync::Arc;

pub use elsewhere::instead_of_word;
use epl::Diagnostic;
use epl::ast::{self, ExprKind, KeyPath, Name, Operator};
pub use navigation::{Matching, Navigation};
pub use output::{Selected, is_grouped, label_of_path};
pub use typed::{Typed, family};
pub use windows::looks_ahead;

use super::draft::Draft;
use super::{Planned, refuse};
use crate::expr::{Aggregate, Aspect, Column, Compile, Expr, Function, TextPattern};
use crate::plan::{ContextPlan, TypeId, Visibility, WindowCall};
use crate::time::parse_date_literal;
use crate::value::{Shape, TimeReader, Type, Value};

/// A source of a `SELECT`, or an operand of a pattern.
#[derive(Clone)]
pub struct Member {
    /// The first is the one that messages and columns use.
    pub aliases: Vec<Name>,
    pub type_name: Name,
    pub event_type: TypeId,
    /// A repetition, whose fields are lists.
    pub is_run: bool,
    /// For an `UNNEST` of a field: its type and its slot.
    pub list: Option<(TypeId, usize)>,
}

impl Member {
    pub fn new(aliases: Vec<Name>, type_name: Name, event_type: TypeId) -> Self {
        Self { aliases, type_name, event_type, is_run: false, list: None }
    }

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
    /// In the `MEASURES` and the `DEFINE` of a row pattern.
    pub matching: Option<Matching>,
    /// Output columns, which come before fields in `HAVING`, `ONCE` and `ORDER BY`.
    pub columns: Vec<(String, Typed)>,
    /// `Err` says why there can be none here.
    pub aggregates: Result<Vec<Aggregate>, &'static str>,
    pub previous: Result<Vec<(Expr, usize)>, &'static str>,
    pub windows: Result<Vec<WindowCall>, &'static str>,
    pub named_windows: Vec<(Name, ast::Over)>,
    /// No source has a window, so window functions see the rows so far.
    pub is_on_a_stream: bool,
    /// The columns before this one that have aggregates, which a window function may name.
    totals_so_far: Vec<(String, Typed)>,
    /// The columns are to get other names.
    pub names_are_ignored: bool,
    /// Those of the lambdas and the tables of the subqueries around the expression, the innermost last.
    parameters: Vec<Name>,
    tables: Vec<Member>,
    /// How many of those tables an aggregate may read here.
    tables_to_aggregate: usize,
    pub has_window_bounds: bool,
    /// Its only source has a `TUMBLE`.
    pub tumbles_alone: bool,
    pub uses_causes: bool,
    /// Where `->>` is used.
    pub uses_ancestry: Option<epl::Span>,
}

pub struct PatternNames {
    pub key: Vec<KeyPath>,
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
            matching: None,
            columns: Vec::new(),
            aggregates: Err("an aggregate cannot stand here; a condition on one goes in HAVING"),
            previous: Err("PREV needs one source with a LAST window, and cannot stand in its FILTER or PER"),
            windows: Err("a window function stands among a SELECT's columns, or in its QUALIFY or ORDER BY"),
            named_windows: Vec::new(),
            is_on_a_stream: false,
            totals_so_far: Vec::new(),
            names_are_ignored: false,
            parameters: Vec::new(),
            tables: Vec::new(),
            tables_to_aggregate: 0,
            has_window_bounds: false,
            tumbles_alone: false,
            uses_causes: false,
            uses_ancestry: None,
        }
    }

    /// For expressions over one event.
    pub fn of_one(draft: &'d mut Draft<'a>, type_name: &Name, event_type: TypeId) -> Self {
        let member = Member::new(Vec::new(), type_name.clone(), event_type);
        Self { own: Some(0), ..Self::new(draft, vec![member]) }
    }

    pub fn is_elements(&self, member: usize) -> bool {
        self.draft.layout(self.members[member].event_type).visibility == Visibility::Elements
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
            ExprKind::Path(path) => self.path(path).inspect(|bound| self.warn_of_foreign_word(path, bound))?,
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
                self.warn_of_quoted_name(value, &choices[0]);
                self.warn_of_network(choices);
                let value = self.typed(value)?;
                let choices = choices.iter().map(|choice| {
                    let bound = self.typed(choice)?;
                    self.comparable(bound, choice.span, &value)
                });
                let choices = choices.collect::<Planned<_>>()?;
                Typed::truth(Expr::In(boxed(value), choices))
            }
            ExprKind::Between(value, low, high) => {
                self.warn_of_quoted_name(value, low);
                let value = self.typed(value)?;
                let mut bound = |limit: &ast::Expr, operator| -> Planned<Expr> {
                    let bound = self.typed(limit)?;
                    let bound = self.comparable(bound, limit.span, &value)?;
                    Ok(Expr::Compare(Box::new(value.expr.clone()), operator, Box::new(bound)))
                };
                let both = Expr::And(vec![bound(low, Operator::GreaterOrEqual)?, bound(high, Operator::LessOrEqual)?]);
                within_size(&both, 1, expr.span).map(|()| Typed::truth(both))?
            }
            ExprKind::Case(arms, otherwise) => {
                let arms = arms.iter().map(|(condition, result)| Ok((self.condition(condition)?, self.expr(result)?)));
                let arms = arms.collect::<Planned<_>>()?;
                let otherwise =
                    otherwise.as_ref().map_or(Ok(Expr::Constant(Value::Null)), |otherwise| self.expr(otherwise))?;
                Typed::unknown(Expr::Case(arms, Box::new(otherwise)))
            }
            ExprKind::Cast(inner, to) => Typed::of(self.expr(inner)?.cast(*to, &self.draft.catalog.calendar), *to),
            ExprKind::Call(call) => self.call(call, expr.span)?,
            ExprKind::Member(inner, path) => self.path_into(inner, path)?,
            ExprKind::Subquery(select) => self.scalar_subquery(select, expr.span)?,
            ExprKind::Exists(select) => self.exists(select, expr.span)?,
            ExprKind::InSubquery(value, select) => self.in_subquery(value, select, expr.span)?,
            _ => self.rarer(expr)?,
        })
    }

    /// Apart from [`typed`](Self::typed), whose frame is on the stack once for each level of an expression.
    #[inline(never)]
    fn rarer(&mut self, expr: &ast::Expr) -> Planned<Typed> {
        let calendar = &self.draft.catalog.calendar;
        Ok(match &expr.kind {
            ExprKind::CaseOf(value, arms, otherwise) => {
                let (value, mut bound) = (self.typed(value)?, Vec::new());
                within_size(&value.expr, arms.len(), expr.span)?;
                for (choice, result) in arms {
                    let own = self.typed(choice)?;
                    bound.push((
                        value.expr.clone().compare(Operator::Equal, self.comparable(own, choice.span, &value)?),
                        self.expr(result)?,
                    ));
                }
                Typed::unknown(Expr::Case(
                    bound,
                    Box::new(otherwise.as_ref().map_or(Ok(Expr::NULL), |own| self.expr(own))?),
                ))
            }
            ExprKind::TryCast(inner, to) => {
                Typed::of(Expr::Call(Function::TryCast(*to, calendar.clone()), vec![self.expr(inner)?]), *to)
            }
            ExprKind::Extract(part, time) => self.extract(part, time)?,
            ExprKind::Timestamp(date) => {
                let local = TimeReader::plain(calendar.zone.clone(), None).read(&date.text.as_str().into());
                let time = parse_date_literal(&date.text)
                    .or(local)
                    .map_err(|error| Diagnostic::error(date.span, error.to_string()))?;
                Typed::constant(time.into())
            }
            ExprKind::List(elements) => Typed::of(folded(Function::List, self.exprs(elements)?), Type::List),
            ExprKind::Record(fields) => {
                let mut seen = ahash::AHashSet::new();
                if let Some((name, _)) = fields.iter().find(|(name, _)| !seen.insert(&name.text)) {
                    return refuse(name.span, format!("`{}` is listed twice", name.text));
                }
                let values = fields.iter().map(|(_, value)| self.expr(value)).collect::<Planned<_>>()?;
                Typed::of(
                    folded(Function::Record(Shape::of(fields.iter().map(|(name, _)| &*name.text))), values),
                    Type::Record,
                )
            }
            ExprKind::Index(within, place) => {
                if place.kind == ExprKind::Int(0) {
                    self.draft.warnings.push(
                        Diagnostic::warning(place.span, "places count from 1, so this is always NULL")
                            .help("write [1]"),
                    );
                }
                let within = self.typed(within)?.expecting(&[Type::List, Type::Record, Type::Text], within.span)?;
                Typed::unknown(Expr::Call(Function::Index, vec![within.expr, self.expr(place)?]))
            }
            _ => return refuse(expr.span, "a lambda stands only in LIST_FILTER and LIST_TRANSFORM"),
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
                let help =
                    "arrows test whether one event caused another; for a field, write `a.b` or `PARSE_JSON(text).b`";
                let traces =
                    [left, right].into_iter().map(|side| self.event(side, Aspect::Trace)).collect::<Planned<_>>();
                let traces = traces.map_err(|error| if self.pattern.is_none() { error.help(help) } else { error })?;
                return Ok(Typed::truth(Expr::Call(function, traces)));
            }
            _ => {}
        }
        let (a, b) = (self.typed(left)?, self.typed(right)?);
        if !matches!(operator, Concat | Add | Subtract | Multiply | Divide | Remainder) {
            self.warn_of_quoted_name(left, right);
        }
        Ok(match operator {
            IsDistinctFrom => {
                let b = self.comparable(b, right.span, &a)?;
                [&a.expr, &b].into_iter().try_for_each(|side| within_size(side, 3, left.span))?;
                let (lacks_a, lacks_b) = (a.expr.clone().tested_for_null(), b.clone().tested_for_null());
                let arms = vec![(lacks_a, Expr::Not(Box::new(lacks_b.clone()))), (lacks_b, Expr::of(true))];
                Typed::truth(Expr::Case(arms, Box::new(a.expr.compare(NotEqual, b))))
            }
            ILike => {
                let (a, b) = (a.expecting(&[Type::Text], left.span)?, b.expecting(&[Type::Text], right.span)?);
                let function = Function::Like(compiled(right, |pattern| TextPattern::like(&pattern.to_lowercase()))?);
                let pattern =
                    if matches!(b.expr, Expr::Constant(_)) { b.expr } else { self.built_in("LOWER", vec![b.expr]) };
                Typed::truth(Expr::Call(function, vec![self.built_in("LOWER", vec![a.expr]), pattern]))
            }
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
            Concat => {
                self.warn_of_joined_lists([&a, &b], left.span.to(right.span));
                Typed::of(Expr::Arithmetic(Box::new(a.expr), operator, Box::new(b.expr)), Type::Text)
            }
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

/// It is worked out now, if its arguments are constants.
fn folded(function: Function, arguments: Vec<Expr>) -> Expr {
    let constant = |own: &Expr| if let Expr::Constant(value) = own { Some(value.clone()) } else { None };
    let value =
        arguments.iter().map(constant).collect::<Option<Vec<_>>>().and_then(|values| function.call(&values).ok());
    value.map_or(Expr::Call(function, arguments), Expr::Constant)
}

/// `NULLS FIRST` is one more key, before this one.
pub fn push_sort_key(key: Expr, written: &ast::SortKey, keys: &mut Vec<Expr>, descending: &mut Vec<bool>) {
    if written.nulls_first {
        keys.push(key.clone().tested_for_null());
        descending.push(true);
    }
    keys.push(key);
    descending.push(written.descending);
}

/// `BETWEEN` and its like repeat an operand, so nesting them would multiply the expression at every level.
fn within_size(expr: &Expr, copies: usize, span: epl::Span) -> Planned<()> {
    const LARGEST: usize = 10_000;
    fn size(expr: &Expr) -> usize {
        let mut total = 1;
        expr.for_each_child(|child| total += size(child));
        total
    }
    if size(expr) > 1 && size(expr) * copies > LARGEST {
        refuse(span, format!("this test is larger than the limit of {LARGEST} terms"))
    } else {
        Ok(())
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
