//! Binding aggregates. Each is an accumulator's function of one argument, and maybe an expression around its result.

use std::mem::{replace, take};
use std::sync::Arc;

use epl::ast::{self, Call, ExprKind, Operator};
use epl::{Diagnostic, Span};

use super::{Binder, Fetches, Typed, push_sort_key};
use crate::expr::{Aggregate, AggregateFunction, Aggregation, Aspect, BuiltIn, Expr, Function};
use crate::planner::{Planned, refuse};
use crate::value::Type;

/// What becomes of an accumulator's result.
enum Finish {
    AsItIs,
    FirstElement,
    /// Its result is the distinct values.
    SumOfElements,
    MeanOfElements,

    /// Its values are lists: the sort keys, and then the value that is meant.
    Sorted(Arc<[bool]>),
}

/// An aggregate whose result has no place yet.
struct Unplaced {
    aggregate: Aggregate,
    finish: Finish,
    separator: Option<Expr>,
    value_type: Option<Type>,
    is_declared: bool,
}

fn fraction(written: &ast::Expr) -> Planned<f64> {
    match written.kind {
        ExprKind::Int(end @ (0 | 1)) => Ok(end as f64),
        ExprKind::Float(fraction @ 0.0..=1.0) => Ok(fraction),
        _ => Err(Diagnostic::error(written.span, "expected a number from 0 to 1").help("the 95th percentile is 0.95")),
    }
}

impl Binder<'_, '_> {
    pub(super) fn aggregate(&mut self, call: &Call, entry: &BuiltIn, how: Aggregation, span: Span) -> Planned<Typed> {
        if how == Aggregation::OverTime && !(self.tumbles_alone && call.over.is_none() && self.tables.is_empty()) {
            return Err(Diagnostic::error(
                span,
                "TIME_WEIGHTED_AVG needs one source with a TUMBLE window, and takes no OVER",
            )
            .help("write `FROM Type TUMBLE 1 h`; a join goes in a subquery, with the window after it"));
        }
        let (own, result) = if let Some(over) = &call.over {
            let own = self.inside_window(span, |binder| binder.unplaced(call, entry, how, span))?;
            let window = self.window(over, span)?;
            let result = self.place_window(window, own.aggregate.clone())?;
            (own, result)
        } else if self.pattern.is_some() && self.tables.is_empty() {
            self.over_run(call, entry, how, span)?
        } else if self.matching.is_some() && self.tables.is_empty() {
            self.total_of_match(call, |binder, call| {
                binder.unplaced(call, entry, how, span).map(|own| (own.aggregate.clone(), own))
            })?
        } else {
            let outer = replace(&mut self.aggregates, Err("an aggregate cannot stand inside another"));
            let mut aggregates = outer.map_err(|why| Diagnostic::error(span, why))?;
            let windows = replace(
                &mut self.windows,
                Err("a window function cannot stand inside an aggregate; put it in a subquery"),
            );
            let columns = take(&mut self.columns);
            let own = self.unplaced(call, entry, how, span)?;
            self.check_apart(&own.aggregate.argument, self.tables_to_aggregate, span)?;
            let number = aggregates.iter().position(|known| *known == own.aggregate).unwrap_or(aggregates.len());
            aggregates.extend((number == aggregates.len()).then(|| own.aggregate.clone()));
            (self.aggregates, self.windows, self.columns) = (Ok(aggregates), windows, columns);
            (own, Expr::Aggregate(number))
        };
        let mut expr = match own.finish {
            Finish::AsItIs => result,
            Finish::FirstElement => Expr::Call(Function::Index, vec![result, Expr::of(1)]),
            Finish::SumOfElements => self.built_in("LIST_SUM", vec![result]),
            Finish::MeanOfElements => {
                let count = self.built_in("LEN", vec![result.clone()]);
                self.built_in("LIST_SUM", vec![result]).calculate(Operator::Divide, count)
            }
            Finish::Sorted(descending) => Expr::Call(Function::SortedLasts(descending), vec![result]),
        };
        if let Some(separator) = own.separator {
            expr = self.built_in("JOIN_TEXT", vec![expr, separator]);
        }
        Ok(Typed { expr, value_type: own.value_type, is_declared: own.is_declared })
    }

    fn unplaced(&mut self, call: &Call, entry: &BuiltIn, how: Aggregation, span: Span) -> Planned<Unplaced> {
        use AggregateFunction::*;
        let mut arguments = self.arguments(entry, &call.args)?.into_iter();
        let first = arguments.next().unwrap_or_else(|| Typed::constant(true.into()));
        let (value, second) = (first.expr, arguments.next().map(|own| own.expr));
        let pair = |value| Expr::Call(Function::Pair, [value].into_iter().chain(second.clone()).collect());
        let (mut function, mut argument, mut finish) = match how {
            Aggregation::Plain(function) => (function, value, Finish::AsItIs),
            Aggregation::Quantile { is_exact: true } => (Percentile(fraction(&call.args[1])?), value, Finish::AsItIs),
            Aggregation::Quantile { .. } => (RoughQuantile(fraction(&call.args[1])?), value, Finish::AsItIs),
            Aggregation::OfPairs(function) => (function, pair(value), Finish::AsItIs),
            Aggregation::By(function) => (function, pair(value), Finish::FirstElement),
            Aggregation::OfTruths(function) => (function, Expr::And(vec![value]), Finish::AsItIs),
            Aggregation::OverTime => {
                (TimeWeightedAvg, Expr::Call(Function::Pair, vec![value, Expr::aspect(0, Aspect::End)]), Finish::AsItIs)
            }
            Aggregation::CountIf => {
                (Sum, Expr::And(vec![value]).cast(Type::Int, &self.draft.catalog.calendar), Finish::AsItIs)
            }
            Aggregation::Text | Aggregation::Array => (Collect, value, Finish::AsItIs),
        };
        let separator = (how == Aggregation::Text).then(|| second.unwrap_or(Expr::of(",")));
        if separator.as_ref().is_some_and(|own| !matches!(own, Expr::Constant(_))) {
            return refuse(call.args[1].span, "expected a separator in quotes");
        } else if call.ignores_nulls && function.takes_nulls() | (how == Aggregation::Array) {
            return Err(Diagnostic::error(span, "IGNORE NULLS is for FIRST_VALUE and LAST_VALUE")
                .help("write FILTER (WHERE x IS NOT NULL)"));
        }
        // In a list, a NULL is not skipped.
        if function == Collect && (how == Aggregation::Array || !call.order_by.is_empty()) {
            let (mut keys, mut descending) = (Vec::new(), Vec::new());
            for sort in &call.order_by {
                push_sort_key(self.expr(&sort.key)?, sort, &mut keys, &mut descending);
                if call.distinct && keys.last() != Some(&argument) {
                    return refuse(sort.key.span, "with DISTINCT, only the argument itself can be sorted by");
                }
            }
            let skipped = (how != Aggregation::Array).then(|| argument.clone().tested_for_null());
            let entry = Expr::List(keys.into_iter().chain([argument]).collect());
            argument = skipped.map_or(entry.clone(), |skipped| Expr::choice(skipped, Expr::NULL, entry));
            finish = Finish::Sorted(descending.into());
        } else if let Some(sort) = call.order_by.first() {
            return Err(Diagnostic::error(sort.key.span, "ORDER BY is for ARRAY_AGG, COLLECT and STRING_AGG")
                .help("MIN_BY(x, key) and MAX_BY(x, key) give the first and the last by a key"));
        } else if function.takes_nulls() && call.filter.is_some() {
            (function, argument, finish) = (First, Expr::List(vec![argument]), Finish::FirstElement);
        }
        if let Some(filter) = &call.filter {
            argument = Expr::choice(self.condition(filter)?, argument, Expr::NULL);
        }
        let function = match function {
            Count if call.distinct => CountDistinct,
            Collect if call.distinct => CollectDistinct,
            Sum | Avg if call.distinct && how != Aggregation::CountIf => {
                finish = if function == Sum { Finish::SumOfElements } else { Finish::MeanOfElements };
                CollectDistinct
            }
            _ if !call.distinct || function.picks_one() => function,
            _ => {
                return Err(Diagnostic::error(
                    span,
                    "DISTINCT is for COUNT, SUM, AVG, COLLECT, ARRAY_AGG and STRING_AGG",
                )
                .help("group by the value in a subquery, and aggregate its rows"));
            }
        };
        let value_type = entry.result.or(first.value_type);
        Ok(Unplaced {
            aggregate: Aggregate { function, argument },
            finish,
            separator,
            value_type,
            is_declared: first.is_declared,
        })
    }

    /// In a rule, an aggregate reads a repetition, or a list in an event.
    fn over_run(&mut self, call: &Call, entry: &BuiltIn, how: Aggregation, span: Span) -> Planned<(Unplaced, Expr)> {
        if call.args.is_empty() || call.args.iter().chain(&call.filter).any(|own| self.draft.aggregates(own)) {
            return Err(Diagnostic::error(span, "in a rule, an aggregate reads one repetition")
                .help("write it as COUNT(alias) or AVG(alias.field)"));
        }
        let outer = self.pattern.as_mut().map(|pattern| replace(&mut pattern.picks_run_members, true));
        let columns = take(&mut self.columns);
        // A field may be a list, whose elements are of no known type.
        let any = BuiltIn { parameters: &[&[]], ..*entry };
        let own = Unplaced { value_type: None, is_declared: false, ..self.unplaced(call, &any, how, span)? };
        self.columns = columns;
        self.pattern.iter_mut().zip(outer).for_each(|(pattern, outer)| pattern.picks_run_members = outer);
        let (mut aggregate, mut lists) = (own.aggregate.clone(), Fetches::default());
        aggregate.argument.rewrite_leaves(&mut |leaf| {
            if let Expr::Column(column) = *leaf
                && self.members.get(usize::from(column.member)).is_some_and(|member| member.is_run)
            {
                *leaf = Expr::Aspect(column, Aspect::Run);
            }
            *leaf = Expr::Element(lists.place(leaf));
        });
        Ok((own, Expr::OverRun { aggregate: Arc::new(aggregate), lists: lists.0 }))
    }
}
