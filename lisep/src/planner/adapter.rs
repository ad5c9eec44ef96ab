//! Planning `ON INPUT`.

use std::sync::Arc;

use epl::ast::{self, ExprKind, Origin};
use epl::{Diagnostic, Span};

use super::bind::Binder;
use super::compose::elements_type;
use super::draft::Draft;
use super::keys::{Selection, of_select};
use super::output::{first_aggregation, plan_output};
use super::select::plan_source;
use super::{Planned, join, refuse};
use crate::expr::Expr;
use crate::model::{Clock, Stage};
use crate::plan::{AdapterPlan, Columns, Label, OutputPlan, Plan, Source, TypeId, Unnest};

pub fn plan(draft: &mut Draft, select: &ast::Select) -> Planned<Plan> {
    let (first, into) = (&select.sources[0], select.projection.into.as_ref().expect("the grammar asks for it"));
    let keeps_no_state = |(what, span): (&str, Span)| {
        Err(Diagnostic::error(span, format!("an adapter takes each event alone, so it has no {what}"))
            .help(format!("put that in a statement which reads `{}`", into.text)))
    };
    refused_clause(draft, select).map_or(Ok(()), keeps_no_state)?;
    let type_of = |(index, source): (usize, &ast::Source)| match source.origin {
        Origin::Unnest { has_ordinality, .. } => elements_type(draft, source, has_ordinality),
        Origin::Type if index == 0 => draft.type_id(&source.event_type),
        _ => Err(Diagnostic::error(source.event_type.span, "an adapter reads one type of event, and its lists")
            .help("write an adapter for each type, and join in a statement that reads their rows")),
    };
    let types = select.sources.iter().enumerate().map(type_of).collect::<Planned<Vec<_>>>()?;
    if draft.layout(types[0]).table_key().is_some() {
        return refuse(first.event_type.span, "an adapter reads events, and this is a table");
    }

    let (members, written, joins) = join::resolve(draft, select, &types)?;
    let mut binder = Binder::new(draft, members);
    let lists = join::bind_lists(&mut binder, &written)?;
    let sources = written.iter().enumerate().map(|(index, source)| plan_source(&mut binder, index, source));
    let mut sources = sources.collect::<Planned<Vec<_>>>()?;
    let conditions = joins.bind(&mut binder)?;
    let condition = select.condition.as_ref().map(|condition| binder.condition(condition)).transpose()?;
    let output = plan_output(&mut binder, select, &written, &sources, false)?;
    let target = binder.target(into)?;
    if let Some(lookup) = binder.draft.lookups.first() {
        keeps_no_state(("table to read", lookup.span))?;
    } else if let Some((_, span)) = binder.draft.fired.first() {
        keeps_no_state(("FIRED", *span))?;
    } else if binder.uses_causes {
        keeps_no_state(("causes to test", into.span))?;
    } else if binder.draft.reads_the_clock {
        return Err(Diagnostic::error(into.span, "an adapter runs before the clock, so it cannot read NOW()")
            .help("for the time of arrival, use the system clock"));
    }
    let selection = Selection {
        select,
        sources: written.iter().copied().zip(&sources).collect(),
        joins: joins.outer_sides().zip(conditions.iter().map(Vec::as_slice)).collect(),
        condition: condition.as_ref(),
        aggregation: None,
    };
    let partitioning = of_select(&binder, selection, &output);

    let mut lists: Vec<_> = lists.into_iter().flatten().map(|list| Unnest { list, outer: None }).collect();
    let mut checks = Vec::new();
    for (outer, on) in joins.outer_sides().zip(conditions) {
        match outer {
            Some(source) if on.iter().flat_map(Expr::columns).any(|own| usize::from(own.member) > source) => {
                return refuse(written[source].event_type.span, "its ON reads a later source");
            }
            Some(source) => lists[source - 1].outer = Some(on),
            None => checks.extend(on),
        }
    }
    checks.extend(condition);
    let shape = draft.layout(target.0).known_fields().or(output.shape()).cloned();
    let rows = rows_of(output.causes.len());
    let (filter, reads) = (sources[0].filter.take(), vec![target.0]);
    let OutputPlan { items, columns, .. } = output;
    let adapter = AdapterPlan { from: types[0], into: target, filter, lists, checks, items, columns, shape };
    let notes =
        vec![(Stage::From, format!("gives the rows that it has made of `{}` on arrival", first.event_type.text))];
    let plan = Plan::new(Source::Adapter(Arc::new(adapter)), reads, rows.width(), rows);
    Ok(Plan { partitioning, notes, private_types: std::mem::take(&mut draft.private_types), ..plan })
}

/// What listeners get: each event that it made, whole.
fn rows_of(causes: usize) -> OutputPlan {
    let all = OutputPlan::new(vec![Expr::slot(0)], Columns::Varying(vec![Label { name: None, qualifier: None }]));
    OutputPlan { causes: vec![Expr::slot(1); causes.min(1)], is_made_by_from: true, ..all }
}

fn refused_clause(draft: &Draft, select: &ast::Select) -> Option<(&'static str, Span)> {
    let source = select.sources[0].event_type.span;
    let has_over = |expr: &ast::Expr| matches!(&expr.kind, ExprKind::Call(call) if call.over.is_some());
    let clauses = [
        ("window", select.sources.iter().find_map(|own| own.window.as_ref()).map(|window| window.span)),
        ("aggregate", first_aggregation(draft, select)),
        ("OVER", select.output_exprs().find(|expr| expr.contains(&has_over)).map(|expr| expr.span)),
        ("HAVING or QUALIFY", select.having.as_ref().or(select.qualify.as_ref()).map(|expr| expr.span)),
        ("ONCE", select.once.as_ref().map(|once| once.within.span)),
        ("ORDER BY", select.order_by.first().map(|sort| sort.key.span)),
        ("LIMIT", select.limit.map(|_| source)),
        ("DISTINCT", select.projection.distinct.then_some(source)),
        ("WITH", select.with.first().map(|common| common.name.span)),
        ("UNION ALL", select.union.first().map(|branch| branch.sources[0].event_type.span)),
        ("join", select.joins.first().map(|join| join.right.source.span)),
        ("EXPIRES_ON", select.expires_on.as_ref().map(|date| date.span)),
    ];
    clauses.into_iter().find_map(|(what, span)| Some((what, span?)))
}

/// Those that show only beside the other statements, each with what to write.
pub fn slips(draft: &Draft, adapter: &AdapterPlan, uses_time: bool) -> impl Iterator<Item = (String, &'static str)> {
    let loses_time = loses_time(draft, adapter).filter(|_| uses_time);
    [reads_derived_events(draft, adapter.from), loses_time, makes_an_id(adapter)].into_iter().flatten()
}

fn makes_an_id(adapter: &AdapterPlan) -> Option<(String, &'static str)> {
    let Columns::Fixed(shape) = &adapter.columns else { return None };
    shape.position("_id").map(|_| {
        (
            "only the `_id` that an event arrives with keeps its repeats out, and not one that an adapter selects"
                .to_owned(),
            "to drop repeats, add `INSERT INTO Fresh SELECT * FROM Type ONCE PER fields WITHIN 1 h`, and read that",
        )
    })
}

fn reads_derived_events(draft: &Draft, from: TypeId) -> Option<(String, &'static str)> {
    let mut plans = draft.change.plans.iter().chain(draft.catalog.writers(from).map(|plan| &**plan));
    let writer = plans.find(|plan| plan.produces.as_ref().is_some_and(|(made, _)| *made == from))?;
    let message = format!("an adapter sees only input, and not the events that `{}` derives", writer.id);
    Some((message, "write ON INPUT before both statements, or before neither"))
}

fn loses_time(draft: &Draft, adapter: &AdapterPlan) -> Option<(String, &'static str)> {
    let (config, target) = (&draft.catalog.config, draft.layout(adapter.into.0));
    let fields = config.senders_time_fields();
    let has_time = target.declared.as_ref().is_some_and(|declared| declared.time.is_some())
        || adapter.shape.as_ref().is_none_or(|shape| fields.iter().any(|field| shape.position(field).is_some()));
    match config.clock {
        Clock::Event if !has_time && target.table_key().is_some() && config.reorders() => Some((
            "these rows have no time, so they overtake the events that wait for `lateness`".to_owned(),
            "give the table a time field, and select it",
        )),
        _ if !target.is_read_as_stream() => None,
        Clock::Event if !has_time => Some((
            format!("the rules use time, and these rows have no `{}`", fields[fields.len() - 1]),
            "select their time under that name, or declare their type with TIME",
        )),
        Clock::System if has_time && !adapter.lists.is_empty() => Some((
            "under the system clock, all rows of an event get the time of its arrival".to_owned(),
            "with the event clock (--clock event), each has its own",
        )),
        _ => None,
    }
}
