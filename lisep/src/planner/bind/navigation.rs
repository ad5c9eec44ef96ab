//! Binding what the conditions and measures of a row pattern read of a match.
//!
//! Member 0 stands for all of its rows, and each variable and subset is one more member. A navigation acts on each field
//! inside it, as in Trino.

use std::mem::replace;

use epl::ast::{self, Call, ExprKind};
use epl::{Diagnostic, Span, same_name};

use super::{Binder, Typed};
use crate::expr::{Aggregate, Aspect, Column, Expr, Form};
use crate::planner::{Planned, refuse};
use crate::value::Type;

const FURTHEST: i64 = 10_000;

#[derive(Default)]
pub struct Matching {
    /// Of the members after the first.
    pub names: Vec<String>,
    /// Each with the field or the aspect that it reads, as of member 0.
    pub reads: Vec<(Navigation, Expr)>,
    /// Each with its member, and whether it is `FINAL`.
    pub totals: Vec<(Aggregate, usize, bool)>,
    pub is_in_define: bool,
    inside: Inside,
}

impl Matching {
    /// The members of the columns that stand for its reads, its totals and `MATCH_NUMBER()`.
    pub const READ: u16 = 50_000;
    pub const TOTAL: u16 = 50_001;
    pub const NUMBER: u16 = 50_002;

    /// The spelling that is meant comes before any other.
    pub fn member_named(&self, name: &str) -> Option<usize> {
        let exact = self.names.iter().position(|own| own == name);
        exact.or_else(|| self.names.iter().position(|own| same_name(own, name))).map(|at| at + 1)
    }

    /// What a leaf reads, if it is a field or an aspect of some row. Alone, that is its variable's last.
    pub fn read_by(&self, leaf: &Expr) -> Option<(Navigation, Expr)> {
        match leaf.column()? {
            Column { member: Self::READ, slot, .. } => Some(self.reads[slot as usize].clone()),
            Column { member, .. } if member < Self::READ => Some((
                Navigation { member: member.into(), ..Navigation::default() },
                leaf.clone().relocated(|column| Column { member: 0, ..column }),
            )),
            _ => None,
        }
    }
}

/// `PREV(LAST(member.…, offset), -shift)`, or the same with `FIRST`.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct Navigation {
    pub member: usize,
    pub is_first: bool,
    pub offset: usize,
    pub is_final: bool,
    pub shift: isize,
}

#[derive(Clone, Copy, Default, PartialEq, PartialOrd)]
enum Inside {
    #[default]
    Nothing,
    PrevOrNext,
    Anything,
}

impl Binder<'_, '_> {
    fn matching(&mut self, call: &Call) -> Planned<&mut Matching> {
        let error = || {
            let error = Diagnostic::error(
                call.name.span,
                format!("{} stands in the MEASURES or the DEFINE of MATCH_RECOGNIZE", call.name.text),
            );
            if call.name.is("NEXT") { error.help("in a batch-like window, write LEAD(x) OVER (…)") } else { error }
        };
        self.matching.as_mut().ok_or_else(error)
    }

    /// The member that a bare or a quoted name stands for.
    pub(super) fn variable(&self, written: &ast::Expr) -> Planned<usize> {
        let name = match &written.kind {
            ExprKind::Path(path) if path.len() == 1 => path[0].text.to_uppercase(),
            ExprKind::Text(text) => text.clone(),
            _ => return refuse(written.span, "expected a variable of the pattern"),
        };
        self.matching.as_ref().and_then(|own| own.member_named(&name)).ok_or_else(|| {
            let names = self.matching.iter().flat_map(|own| &own.names).map(String::as_str);
            Diagnostic::error(written.span, format!("the pattern has no variable `{name}`")).suggest(&name, names)
        })
    }

    /// `C.price` reads into a field `C` if there is no such variable.
    pub(super) fn doubt_variable(&mut self, path: &[ast::Name]) -> Planned<()> {
        let (Some(matching), [first, _, ..]) = (&self.matching, path) else { return Ok(()) };
        let input = &self.members[0];
        if self.declared_start(input.event_type, path).is_some()
            || input.type_name.text.split('.').next().is_some_and(|own| first.is(own))
        {
            return Ok(());
        }
        let message = format!("the pattern has no variable `{}`", first.text);
        if self.draft.declares(input.event_type, &first.text).is_some() {
            return Err(
                Diagnostic::error(first.span, message).suggest(&first.text, matching.names.iter().map(String::as_str))
            );
        } else if first.text == first.text.to_uppercase() && !self.draft.source[first.span.start..].starts_with('`') {
            self.draft.warnings.push(
                Diagnostic::warning(first.span, format!("{message}, so this is a field"))
                    .help("if it is one, put it in backticks"),
            );
        }
        Ok(())
    }

    /// The calls that only a row pattern has, or that mean something else in one.
    pub(super) fn call_in_row_pattern(&mut self, call: &Call, span: Span) -> Planned<Option<Typed>> {
        // Snowflake has other names for the four.
        let names = [("LAG", "PREV"), ("LEAD", "NEXT"), ("FIRST_VALUE", "FIRST"), ("LAST_VALUE", "LAST")];
        if let Some((_, own)) = names.iter().find(|(other, _)| call.name.is(other))
            && call.over.is_none()
            && self.draft.built_in(&call.name).is_some()
        {
            return self
                .call(&Call { name: ast::Name { text: (*own).to_owned(), span: call.name.span }, ..call.clone() }, span)
                .map(Some);
        } else if call.over.is_some() {
            return Err(Diagnostic::error(span, "OVER cannot stand in a row pattern")
                .help("leave it out: PREV(x) is the row before, and an aggregate reads the match"));
        }
        let (is_first, is_last) = (call.name.is("FIRST"), call.name.is("LAST"));
        let is_aggregate = self.draft.is_aggregate(call);
        if call.is_final && !is_aggregate {
            return refuse(span, "FINAL is for aggregates, FIRST and LAST");
        } else if call.is_final && self.matching(call)?.is_in_define {
            return refuse(span, "FINAL cannot stand in DEFINE, which sees a match only as far as it has got");
        } else if !(is_first || is_last) || !self.tables.is_empty() {
            return Ok(None);
        } else if call.args.is_empty()
            || call.args.len() > 2
            || *call != (Call { is_final: call.is_final, ..Call::of(call.name.clone(), call.args.clone()) })
        {
            return Err(Diagnostic::error(
                span,
                format!("in a row pattern, {} takes a value, maybe a count, and nothing else", call.name.text),
            )
            .help("write LAST(A.price), or LAST(A.price, 1) for the row of A before that"));
        }
        let (offset, is_final) = (distance(call, 0)?, call.is_final);
        self.navigate(call, Inside::Anything, |own| Navigation { is_first, offset, is_final, ..own }).map(Some)
    }

    pub(super) fn form_of_row_pattern(&mut self, call: &Call, form: Form) -> Planned<Typed> {
        self.matching(call)?;
        match form {
            Form::MatchNumber => Ok(Typed::of(Expr::Column(Column::of(Matching::NUMBER.into(), 0)), Type::Int)),
            Form::Classifier => {
                let member = call.args.first().map_or(Ok(0), |own| self.variable(own))?;
                Ok(Typed::of(Expr::aspect(member, Aspect::Classifier), Type::Text))
            }
            _ => {
                let shift = distance(call, 1)? as isize * if form == Form::Next { 1 } else { -1 };
                self.navigate(call, Inside::PrevOrNext, |own| Navigation { shift, ..own })
            }
        }
    }

    fn inside<T>(
        &mut self,
        call: &Call,
        inside: Inside,
        is_aggregate: bool,
        bind: impl FnOnce(&mut Self) -> Planned<T>,
    ) -> Planned<T> {
        let outer = replace(&mut self.matching(call)?.inside, inside);
        if outer >= inside || (is_aggregate && outer != Inside::Nothing) {
            let message = format!("{} cannot stand inside another function that reads other rows", call.name.text);
            return Err(Diagnostic::error(call.name.span, message).help(
                "only PREV and NEXT go around FIRST and LAST, as in PREV(LAST(A.x), 2); for the rest, make a column with LAG in a subquery",
            ));
        }
        let bound = bind(self);
        self.matching(call)?.inside = outer;
        bound
    }

    /// The one member whose rows it reads, if it reads any.
    fn member_of(&mut self, call: &Call, argument: &Expr) -> Planned<Option<usize>> {
        self.check_apart(argument, 0, call.name.span)?;
        let matching = self.matching(call)?;
        let members = argument.columns().into_iter().filter_map(|column| matching.read_by(&Expr::Column(column)));
        let mut members: Vec<usize> = members.map(|(navigation, _)| navigation.member).collect();
        members.dedup();
        if members.len() > 1 {
            return Err(Diagnostic::error(
                call.name.span,
                format!("{} reads the rows of one variable", call.name.text),
            )
            .help("write the same variable before each field; SUBSET gives several one name"));
        }
        Ok(members.pop())
    }

    fn navigate(&mut self, call: &Call, inside: Inside, moved: impl Fn(Navigation) -> Navigation) -> Planned<Typed> {
        let mut argument = self.inside(call, inside, false, |binder| binder.typed(&call.args[0]))?;
        if self.member_of(call, &argument.expr)?.is_none() {
            return Err(Diagnostic::error(call.args[0].span, "expected a field or CLASSIFIER()")
                .help("the value comes first, and then the count; quotes make text, so a field's name goes bare or in backticks"));
        }
        let matching = self.matching(call)?;
        argument.expr.rewrite_leaves(&mut |leaf| {
            if let Some((navigation, read)) = matching.read_by(leaf) {
                *leaf = Expr::Column(Column::of(Matching::READ.into(), matching.reads.len()));
                matching.reads.push((moved(navigation), read));
            }
        });
        Ok(argument)
    }

    /// `bind` gives the aggregate, and what else its caller wants back.
    pub(super) fn total_of_match<T>(
        &mut self,
        call: &Call,
        bind: impl FnOnce(&mut Self, &Call) -> Planned<(Aggregate, T)>,
    ) -> Planned<(T, Expr)> {
        let counted = call.args.first().filter(|_| call.star).map(|own| self.variable(own)).transpose()?;
        let plain = Call { args: if call.star { Vec::new() } else { call.args.clone() }, ..call.clone() };
        let (aggregate, rest) = self.inside(call, Inside::Anything, true, |binder| bind(binder, &plain))?;
        let member = self.member_of(call, &aggregate.argument)?;
        if counted.zip(member).is_some_and(|(counted, member)| counted != member) {
            return refuse(call.name.span, "this FILTER must read the variable that is counted");
        }
        let totals = &mut self.matching(call)?.totals;
        totals.push((aggregate, counted.or(member).unwrap_or(0), call.is_final));
        Ok((rest, Expr::Column(Column::of(Matching::TOTAL.into(), totals.len() - 1))))
    }
}

fn distance(call: &Call, otherwise: usize) -> Planned<usize> {
    match call.args.get(1) {
        None => Ok(otherwise),
        Some(ast::Expr { kind: ExprKind::Int(distance @ 0..=FURTHEST), .. }) => Ok(*distance as usize),
        Some(other) => {
            Err(Diagnostic::error(other.span, format!("expected a whole number from 0 to the limit of {FURTHEST}"))
                .help("the value comes first: PREV(x, 2)"))
        }
    }
}
