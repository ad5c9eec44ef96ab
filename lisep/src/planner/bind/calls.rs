//! Binding calls: functions, aggregates, and the few that read more than their arguments.

use std::sync::Arc;

use epl::ast::{AGGREGATES, Call, ExprKind};
use epl::{Diagnostic, Span};

use super::{Binder, Fetches, Typed, compiled};
use crate::expr::{Aggregate, AggregateFunction, Aspect, BUILT_IN, Column, Expr, Function, TextPattern};
use crate::planner::{Planned, refuse};

use crate::value::{Type, Value, same_name};

/// Those that are not in [`BUILT_IN`], since they read more than their arguments or take any number.
const SPECIAL: &str = "LEAST GREATEST COALESCE PREV ROLLUP WINDOW_START WINDOW_END TB TE";

pub fn is_aggregate(call: &Call) -> bool {
    AGGREGATES.into_iter().any(|name| call.name.is(name))
}

fn check_arity(call: &Call, fewest: usize, most: usize, span: Span) -> Planned<()> {
    if (fewest..=most).contains(&call.args.len()) {
        return Ok(());
    }
    let wanted = match most {
        usize::MAX => format!("at least {fewest}"),
        _ if most == fewest => most.to_string(),
        _ => format!("{fewest} or {most}"),
    };
    let noun = if wanted.ends_with('1') { "argument" } else { "arguments" };
    refuse(span, format!("{} takes {wanted} {noun}, not {}", call.name.text, call.args.len()))
}

impl Binder<'_, '_> {
    pub(super) fn call(&mut self, call: &Call, span: Span) -> Planned<Typed> {
        let name = call.name.text.to_uppercase();
        if (call.star && name != "COUNT") || (call.distinct && name != "COUNT" && name != "COLLECT") {
            return refuse(span, "`*` is for COUNT only, and DISTINCT for COUNT and COLLECT");
        }
        let arity = |fewest, most| check_arity(call, fewest, most, span);
        match name.as_str() {
            _ if is_aggregate(call) => self.aggregate(call, &name, span),
            "COALESCE" => {
                arity(1, usize::MAX).and_then(|()| Ok(Typed::unknown(Expr::Coalesce(self.exprs(&call.args)?))))
            }
            "LEAST" | "GREATEST" => {
                arity(1, usize::MAX)?;
                let function = if name == "LEAST" { Function::Least } else { Function::Greatest };
                Ok(Typed::unknown(Expr::Call(function, self.exprs(&call.args)?)))
            }
            "T" | "TE" | "TB" => {
                arity(1, 1)?;
                let aspect = if name == "TB" { Aspect::Begin } else { Aspect::End };
                Ok(Typed::of(self.event(&call.args[0], aspect)?, Type::Timestamp))
            }
            "WINDOW_START" | "WINDOW_END" if self.has_window_bounds => arity(0, 0).map(|()| {
                Typed::of(if name == "WINDOW_START" { Expr::WindowStart } else { Expr::WindowEnd }, Type::Timestamp)
            }),
            "WINDOW_START" | "WINDOW_END" => {
                refuse(span, format!("{name} needs a TUMBLE, HOP or SESSION window, and stands after it"))
            }
            "PREV" => arity(1, 2).and_then(|()| self.previous(call, span)),
            "ROLLUP" => arity(2, 2).and_then(|()| self.rollup(call)),
            _ => self.function(call, &name, span),
        }
    }

    fn function(&mut self, call: &Call, name: &str, span: Span) -> Planned<Typed> {
        let catalog = self.draft.catalog;
        // The host's come first, so that a built-in function of a later release cannot take the place of one.
        if let Some(host) = catalog.config.functions.iter().rev().find(|host| same_name(&host.name, name)) {
            return Ok(Typed::unknown(Expr::Call(Function::Host(Arc::clone(host)), self.exprs(&call.args)?)));
        }
        let Some(entry) = BUILT_IN.iter().find(|entry| entry.name == name) else {
            let hosts = catalog.config.functions.iter().map(|host| &*host.name);
            let known = AGGREGATES.into_iter().chain(BUILT_IN.iter().map(|entry| entry.name)).chain(SPECIAL.split(' '));
            let error = Diagnostic::error(call.name.span, format!("there is no function `{}`", call.name.text));
            return Err(error.suggest(name, known.chain(hosts)));
        };
        check_arity(call, entry.required, entry.parameters.len(), span)?;
        let arguments = call.args.iter().zip(entry.parameters);
        let arguments = arguments.map(|(argument, allowed)| self.typed(argument)?.expecting(allowed, argument.span));
        let arguments = arguments.collect::<Planned<Vec<_>>>()?;
        let mut function = Function::BuiltIn(entry, catalog.calendar.clone());
        if name == "REGEXP_EXTRACT" {
            let pattern = compiled(&call.args[1], TextPattern::regex)?;
            if let (Some(pattern), Some(group)) = (&pattern, call.args.get(2))
                && matches!(group.kind, ExprKind::Int(number) if !(0..pattern.groups() as i64).contains(&number))
            {
                return refuse(group.span, "the pattern has no group of this number");
            }
            function = Function::RegexpExtract(pattern);
        }
        let is_declared = arguments.iter().any(|argument| argument.is_declared);
        let expr = Expr::Call(function, arguments.into_iter().map(|argument| argument.expr).collect());
        Ok(Typed { expr, value_type: Some(entry.result), is_declared })
    }

    fn aggregate(&mut self, call: &Call, name: &str, span: Span) -> Planned<Typed> {
        use AggregateFunction::*;
        let arguments = if name == "PERCENTILE" { 2 } else { usize::from(!call.star) };
        check_arity(call, arguments, arguments, span)?;
        let function = match name {
            "COUNT" if call.distinct => CountDistinct,
            "COUNT" => Count,
            "COLLECT" if call.distinct => CollectDistinct,
            "COLLECT" => Collect,
            "SUM" => Sum,
            "AVG" => Avg,
            "MIN" => Min,
            "MAX" => Max,
            "STDDEV" => Stddev,
            "FIRST" => First,
            "LAST" => Last,
            "MEDIAN" => Percentile(0.5),
            "PERCENTILE" => match call.args[1].kind {
                ExprKind::Int(end @ (0 | 1)) => Percentile(end as f64),
                ExprKind::Float(fraction @ 0.0..=1.0) => Percentile(fraction),
                _ => {
                    return Err(Diagnostic::error(call.args[1].span, "expected a number from 0 to 1")
                        .help("the 95th percentile is 0.95"));
                }
            },
            _ => return refuse(span, format!("there is no aggregate `{name}`")),
        };
        if self.pattern.is_some() {
            return self.over_run(call, function, span);
        }
        let outer = std::mem::replace(&mut self.aggregates, Err("an aggregate cannot stand inside another"));
        let mut aggregates = outer.map_err(|why| Diagnostic::error(span, why))?;
        let columns = std::mem::take(&mut self.columns);
        let allowed: &[Type] =
            if matches!(function, Sum | Avg | Stddev | Percentile(_)) { &[Type::Float] } else { &[] };
        let argument = match call.args.first() {
            Some(argument) => self.typed(argument)?.expecting(allowed, argument.span)?,
            None => Typed::constant(Value::Bool(true)),
        };
        let aggregate = Aggregate { function, argument: argument.expr };
        let number = aggregates.iter().position(|known| *known == aggregate).unwrap_or(aggregates.len());
        aggregates.extend((number == aggregates.len()).then_some(aggregate));
        (self.aggregates, self.columns) = (Ok(aggregates), columns);
        let value_type = match function {
            Min | Max | First | Last => argument.value_type,
            Collect | CollectDistinct => Some(Type::List),
            _ => Some(Type::Float),
        };
        Ok(Typed { expr: Expr::Aggregate(number), value_type, is_declared: argument.is_declared })
    }

    /// In a rule, an aggregate reads a repetition, or a list in an event.
    fn over_run(&mut self, call: &Call, function: AggregateFunction, span: Span) -> Planned<Typed> {
        let Some(argument) = call.args.first().filter(|argument| {
            !argument.contains(&|inner| matches!(&inner.kind, ExprKind::Call(call) if is_aggregate(call)))
        }) else {
            return Err(Diagnostic::error(span, "in a rule, an aggregate reads one repetition")
                .help("write it as COUNT(alias) or AVG(alias.field)"));
        };
        let outer = self.pattern.as_mut().map(|pattern| std::mem::replace(&mut pattern.picks_run_members, true));
        let columns = std::mem::take(&mut self.columns);
        let mut argument = self.expr(argument)?;
        self.columns = columns;
        self.pattern.iter_mut().zip(outer).for_each(|(pattern, outer)| pattern.picks_run_members = outer);
        let mut lists = Fetches::default();
        argument.rewrite_leaves(&mut |leaf| {
            if let Expr::Column(column) = *leaf
                && self.members.get(usize::from(column.member)).is_some_and(|member| member.is_run)
            {
                *leaf = Expr::Aspect(column, Aspect::Run);
            }
            *leaf = Expr::Element(lists.place(leaf));
        });
        Ok(Typed::unknown(Expr::OverRun { aggregate: Arc::new(Aggregate { function, argument }), lists: lists.0 }))
    }

    fn previous(&mut self, call: &Call, span: Span) -> Planned<Typed> {
        let distance = match call.args.get(1) {
            None => 1,
            Some(epl::ast::Expr { kind: ExprKind::Int(distance @ 1..), .. }) => *distance as usize,
            Some(other) => return refuse(other.span, "expected a whole number from 1 up"),
        };
        let nested = Err("PREV cannot stand inside another; PREV(x, 2) looks further back");
        let outer = std::mem::replace(&mut self.previous, nested);
        let mut calls = outer.map_err(|why| Diagnostic::error(span, why))?;
        let aggregates = std::mem::replace(&mut self.aggregates, Err("an aggregate cannot stand inside PREV"));
        let columns = std::mem::take(&mut self.columns);
        let argument = self.typed(&call.args[0])?;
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
            return refuse(target.span, "expected a hierarchy and a level, such as `location.floor`");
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
