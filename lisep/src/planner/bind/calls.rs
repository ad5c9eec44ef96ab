//! Binding calls of functions, and of the few that read more than their arguments.

use std::sync::Arc;

use epl::ast::{self, Call, ExprKind, KeyPath, Name, Operator};
use epl::{Diagnostic, Span};

use super::{Binder, Typed, compiled, elsewhere, within_size};
use crate::expr::{Aspect, BUILT_IN, Body, BuiltIn, Column, Expr, Form, Function, TextPattern};
use crate::planner::{Planned, refuse};
use crate::value::Type;

fn check_arity(call: &Call, entry: &BuiltIn, span: Span) -> Planned<()> {
    let (fewest, most) = (entry.required, entry.parameters.len());
    let wanted = match call.args.len().max(call.star.into()) {
        given if given >= fewest && (given <= most || entry.repeats) => return Ok(()),
        _ if entry.repeats => format!("at least {fewest}"),
        _ if most == fewest => most.to_string(),
        _ => format!("{fewest} {} {most}", if most == fewest + 1 { "or" } else { "to" }),
    };
    let noun = if wanted.ends_with('1') { "argument" } else { "arguments" };
    refuse(span, format!("{} takes {wanted} {noun}, not {}", call.name.text, call.args.len()))
}

impl Binder<'_, '_> {
    pub(super) fn call(&mut self, call: &Call, span: Span) -> Planned<Typed> {
        let entry = self.draft.built_in(&call.name);
        if entry.is_none() && self.draft.host_function(&call.name).is_none() {
            return Err(self.no_such_function(&call.name));
        } else if call.star && !call.name.is("COUNT") {
            return refuse(span, "`*` is for COUNT only");
        } else if self.matching.is_some()
            && let Some(navigated) = self.call_in_row_pattern(call, span)?
        {
            return Ok(navigated);
        }
        entry.into_iter().try_for_each(|entry| check_arity(call, entry, span))?;
        match entry.map(|entry| (entry, entry.body)) {
            Some((entry, Body::Aggregate(how))) => self.aggregate(call, entry, how, span),
            Some((entry, Body::Window(how))) => self.window_function(call, entry, how, span),
            _ if call.distinct
                || call.ignores_nulls
                || call.filter.is_some()
                || call.over.is_some()
                || !call.order_by.is_empty() =>
            {
                let error = Diagnostic::error(
                    span,
                    format!("{} is no aggregate, so it takes no DISTINCT, ORDER BY, FILTER or OVER", call.name.text),
                );
                Err(if call.name.is("PREV") { error.help("write LAG(x) OVER (…)") } else { error })
            }
            Some((entry, Body::Form(form))) => self.form(call, entry, form, span),
            Some((entry, _)) => self.function(entry, &call.args),
            None => {
                let host = self
                    .draft
                    .host_function(&call.name)
                    .map(Arc::clone)
                    .ok_or_else(|| self.no_such_function(&call.name))?;
                Ok(Typed::unknown(Expr::Call(Function::Host(host), self.exprs(&call.args)?)))
            }
        }
    }

    fn no_such_function(&self, name: &Name) -> Diagnostic {
        let error = Diagnostic::error(name.span, format!("there is no function `{}`", name.text));
        let hosts = self.draft.catalog.config.functions.iter().map(|host| &*host.name);
        match elsewhere::nearest_to(&name.text) {
            Some(advice) => error.help(format!("write {advice}")),
            None => {
                error.suggest(&name.text, BUILT_IN.iter().flat_map(BuiltIn::names).map(|own| own as &str).chain(hosts))
            }
        }
    }

    /// Checked against the function's parameters.
    pub(super) fn arguments(&mut self, entry: &BuiltIn, written: &[ast::Expr]) -> Planned<Vec<Typed>> {
        if let Some((argument, check)) = entry.check.and_then(|(place, check)| Some((written.get(place)?, check))) {
            let each =
                if let ExprKind::List(elements) = &argument.kind { elements } else { std::slice::from_ref(argument) };
            for own in each {
                let ExprKind::Text(literal) = &own.kind else { continue };
                check(literal).map_err(|reason| Diagnostic::error(own.span, reason))?;
            }
        }
        let parameters = entry.parameters.iter().chain(entry.parameters.last().into_iter().cycle());
        written.iter().zip(parameters).map(|(own, allowed)| self.typed(own)?.expecting(allowed, own.span)).collect()
    }

    fn function(&mut self, entry: &'static BuiltIn, written: &[ast::Expr]) -> Planned<Typed> {
        let arguments = self.arguments(entry, written)?;
        Ok(applied(Function::BuiltIn(entry, self.draft.catalog.calendar.clone()), entry, arguments))
    }

    /// Whatever the host has given that name to.
    pub(super) fn built_in(&self, name: &str, arguments: Vec<Expr>) -> Expr {
        let entry = BuiltIn::named(name).expect("the planner names only functions that there are");
        Expr::Call(Function::BuiltIn(entry, self.draft.catalog.calendar.clone()), arguments)
    }

    pub(super) fn extract(&mut self, part: &Name, time: &ast::Expr) -> Planned<Typed> {
        self.warn_of_part_of_a_difference(time);
        let entry = BuiltIn::named("DATE_PART").expect("the planner names only functions that there are");
        self.function(entry, &[ast::Expr { kind: ExprKind::Text(part.text.clone()), span: part.span }, time.clone()])
    }

    fn form(&mut self, call: &Call, entry: &'static BuiltIn, form: Form, span: Span) -> Planned<Typed> {
        let (args, time) = (&call.args, |expr| Typed::of(expr, Type::Timestamp));
        Ok(match form {
            Form::Coalesce => Typed::unknown(Expr::Coalesce(self.exprs(args)?)),
            Form::If => {
                Typed::unknown(Expr::choice(self.condition(&args[0])?, self.expr(&args[1])?, self.expr(&args[2])?))
            }
            Form::NullIf => {
                let (value, other) = (self.typed(&args[0])?, self.typed(&args[1])?);
                within_size(&value.expr, 2, span)?;
                let is_it = value.expr.clone().compare(Operator::Equal, self.comparable(other, args[1].span, &value)?);
                Typed { expr: Expr::choice(is_it, Expr::NULL, value.expr), ..value }
            }
            Form::Begin => time(self.event(&args[0], Aspect::Begin)?),
            Form::End => time(self.event(&args[0], Aspect::End)?),
            Form::Now => {
                self.draft.reads_the_clock = true;
                time(Expr::Now)
            }
            Form::Fired => self.fired(&args[0])?,
            Form::WindowStart | Form::WindowEnd if !self.has_window_bounds => {
                return refuse(
                    span,
                    format!("{} needs a TUMBLE, HOP or SESSION window, and stands after it", entry.name),
                );
            }
            Form::WindowStart => time(Expr::WindowStart),
            Form::WindowEnd => time(Expr::WindowEnd),
            Form::Previous if self.matching.is_none() => self.previous(call, span)?,
            Form::Previous | Form::Next | Form::Classifier | Form::MatchNumber => {
                self.form_of_row_pattern(call, form)?
            }
            Form::Rollup => self.rollup(call)?,
            Form::RegexpExtract => {
                let pattern = compiled(&args[1], TextPattern::regex)?;
                if let (Some(pattern), Some(group)) = (&pattern, args.get(2))
                    && matches!(group.kind, ExprKind::Int(number) if !(0..pattern.groups() as i64).contains(&number))
                {
                    return refuse(group.span, "the pattern has no group of this number");
                }
                applied(Function::RegexpExtract(pattern), entry, self.arguments(entry, args)?)
            }
            Form::RegexpMatches | Form::RegexpReplace => self.regexp(args, entry, form == Form::RegexpReplace)?,
            Form::ListFilter | Form::ListTransform => self.lambda(args, form == Form::ListFilter)?,
        })
    }

    fn fired(&mut self, written: &ast::Expr) -> Planned<Typed> {
        let ExprKind::Path(path) = &written.kind else {
            return Err(Diagnostic::error(written.span, "expected the name of a derived type")
                .help("write it bare, or in backticks if it has a hyphen"));
        };
        let event_type = self.draft.source_type(&KeyPath::of(path.clone()).dotted)?;
        self.draft.fired.push((event_type, written.span));
        Ok(Typed::truth(Expr::Fired(event_type.0)))
    }

    /// The options become a part of the pattern.
    fn regexp(&mut self, args: &[ast::Expr], entry: &BuiltIn, replaces: bool) -> Planned<Typed> {
        let options = match args.get(entry.required) {
            None => "",
            Some(ast::Expr { kind: ExprKind::Text(all), .. })
                if all.chars().all(|own| "cis".contains(own) || (own == 'g' && replaces)) =>
            {
                all
            }
            Some(other) => {
                return refuse(
                    other.span,
                    "expected options in quotes: 'i' for any letter case, 's' for `.` to match a line's end, and in REGEXP_REPLACE 'g' for every match",
                );
            }
        };
        let flags: String =
            ['i', 's'].iter().filter(|flag| options.contains(**flag)).map(|flag| format!("(?{flag})")).collect();
        let mut arguments = self.arguments(entry, &args[..entry.required])?;
        let pattern = match &args[1].kind {
            ExprKind::Text(text) => {
                compiled(&ast::Expr { kind: ExprKind::Text(flags + text), span: args[1].span }, TextPattern::regex)?
            }
            _ => {
                arguments[1].expr = Expr::of(flags).calculate(Operator::Concat, arguments[1].expr.clone());
                None
            }
        };
        arguments.extend(replaces.then(|| Typed::constant(options.contains('g').into())));
        Ok(applied(
            if replaces { Function::RegexpReplace(pattern) } else { Function::Regexp(pattern) },
            entry,
            arguments,
        ))
    }

    fn lambda(&mut self, args: &[ast::Expr], filters: bool) -> Planned<Typed> {
        let ExprKind::Lambda(name, body) = &args[1].kind else {
            return Err(Diagnostic::error(args[1].span, "expected a lambda")
                .help("write `lambda x: …`, where x is each element"));
        };
        let (list, level) =
            (self.typed(&args[0])?.expecting(&[Type::List], args[0].span)?, self.parameters.len() as u16);
        self.parameters.push(name.clone());
        let body = if filters { self.condition(body)? } else { self.expr(body)? };
        self.parameters.pop();
        Ok(Typed::of(Expr::Lambda { filters, level, list: Box::new(list.expr), body: Box::new(body) }, Type::List))
    }

    /// What is evaluated for other rows cannot read what a lambda or a subquery around it has at hand.
    pub(super) fn check_apart(&self, expr: &Expr, tables_in_reach: usize, span: Span) -> Planned<()> {
        let is_outer =
            |inner: &Expr| matches!(inner, Expr::Parameter(level) if usize::from(*level) < self.parameters.len());
        if expr.contains(&is_outer) {
            return refuse(span, "this reads other rows, so it cannot read a lambda's parameter");
        } else if expr.columns().iter().any(|column| self.table_of(*column).is_some_and(|at| at >= tables_in_reach)) {
            return refuse(span, "in a subquery, an aggregate of the table's rows stands in the SELECT's column");
        }
        Ok(())
    }

    fn previous(&mut self, call: &Call, span: Span) -> Planned<Typed> {
        let distance = match call.args.get(1) {
            None => 1,
            Some(epl::ast::Expr { kind: ExprKind::Int(distance @ 1..), .. }) => *distance as usize,
            Some(other) => {
                return Err(Diagnostic::error(other.span, "expected a whole number from 1 up")
                    .help("the value comes first: PREV(x, 2)"));
            }
        };
        let nested = Err("PREV cannot stand inside another; PREV(x, 2) looks further back");
        let outer = std::mem::replace(&mut self.previous, nested);
        let mut calls = outer.map_err(|why| Diagnostic::error(span, why))?;
        let aggregates = std::mem::replace(&mut self.aggregates, Err("an aggregate cannot stand inside PREV"));
        let columns = std::mem::take(&mut self.columns);
        let windows = std::mem::replace(&mut self.windows, Err("a window function cannot stand inside PREV"));
        let argument = self.typed(&call.args[0])?;
        self.check_apart(&argument.expr, 0, span)?;
        self.windows = windows;
        let wanted = (argument.expr, distance);
        let number = calls.iter().position(|known| *known == wanted).unwrap_or(calls.len());
        calls.extend((number == calls.len()).then_some(wanted));
        (self.previous, self.aggregates, self.columns) = (Ok(calls), aggregates, columns);
        Ok(Typed { expr: Expr::Aspect(Column::of(0, number), Aspect::Previous), ..argument })
    }

    fn rollup(&mut self, call: &Call) -> Planned<Typed> {
        let target = &call.args[0];
        let path = if let ExprKind::Path(path) = &target.kind { &path[..] } else { &[] };
        let [name, level] = path else {
            return Err(Diagnostic::error(target.span, "expected a hierarchy and a level, such as `location.floor`")
                .help("for SQL's subtotals, write a SELECT for each grouping, with UNION ALL between them"));
        };
        let Some((hierarchy, _)) = self.draft.hierarchy(name).cloned() else {
            return Err(Diagnostic::error(name.span, format!("there is no hierarchy `{}`", name.text))
                .help("declare it with CREATE HIERARCHY"));
        };
        let Some(number) = hierarchy.levels.iter().position(|own| level.is(own)) else {
            let error = Diagnostic::error(level.span, format!("`{}` has no level `{}`", name.text, level.text));
            return Err(error.suggest(&level.text, hierarchy.levels.iter().map(|own| &**own)));
        };
        Ok(Typed::unknown(Expr::Call(Function::Rollup(hierarchy, number), vec![self.expr(&call.args[1])?])))
    }
}

fn applied(function: Function, entry: &BuiltIn, arguments: Vec<Typed>) -> Typed {
    let is_declared = arguments.iter().any(|argument| argument.is_declared) && entry.result.is_some();
    let expr = Expr::Call(function, arguments.into_iter().map(|argument| argument.expr).collect());
    Typed { expr, value_type: entry.result, is_declared }
}
