//! Planning a `SELECT`.

use std::sync::Arc;

use epl::ast::{self, ExprKind, Item};
use epl::{Diagnostic, Span};

use super::bind::{Binder, Fetches, Member, is_aggregate, is_grouped};
use super::draft::{Draft, date, date_range, positive};
use super::keys::{Selection, of_select};
use super::notes::{clause_notes, filter_note};
use super::pushdown::{fuse, summarise};
use super::{Planned, join, refuse};
use crate::expr::{Aggregate, AggregateFunction, Aspect, Column, Expr};
use crate::model::Stage;
use crate::plan::{
    Columns, Grouping, JoinPlan, Needs, OutputPlan, Plan, QueryPlan, Range, Source, SourcePlan, WindowKind,
};
use crate::time::NEVER;
use crate::value::Type;

/// Each event is in this many windows at most.
const MOST_HOPS: i64 = 100_000;

pub fn plan(draft: &mut Draft, select: &ast::Select) -> Planned<Plan> {
    let (members, written, joins) = join::resolve(draft, select)?;
    let mut binder = Binder::new(draft, members);
    let sources = written.iter().enumerate().map(|(index, source)| plan_source(&mut binder, index, source));
    let mut sources = sources.collect::<Planned<Vec<_>>>()?;
    join::check_windows(&written, &sources)?;
    let conditions = joins.bind(&mut binder)?;

    binder.has_window_bounds = sources.iter().any(SourcePlan::has_bounds);
    if sources.len() == 1 && sources[0].slides() {
        binder.previous = if select.group_by.is_empty() {
            Ok(Vec::new())
        } else {
            Err("PREV ignores GROUP BY; write `PER key` after the window instead")
        };
    }
    let mut condition = select.condition.as_ref().map(|condition| binder.condition(condition)).transpose()?;
    let mut output = plan_output(&mut binder, select, &written, &sources)?;
    let produces = select.projection.into.as_ref().map(|into| binder.target(into)).transpose()?;
    if let Some(span) = binder.uses_ancestry {
        return refuse(span, "`->>` needs a rule with WITHIN, which says how far back it looks");
    }
    sources[0].previous = std::mem::replace(&mut binder.previous, Err("")).unwrap_or_default();

    let selection = Selection {
        select,
        sources: written.iter().copied().zip(&sources).collect(),
        joins: joins.outer_sides().zip(conditions.iter().map(Vec::as_slice)).collect(),
        condition: condition.as_ref(),
        aggregation: first_aggregation(select),
    };
    let partitioning = of_select(&binder, selection, &output);
    let mut notes: Vec<_> =
        written.iter().zip(&sources).map(|(written, source)| (Stage::From, describe(written, source))).collect();
    let mut join = (sources.len() > 1).then(|| joins.plan(conditions, condition.as_ref(), &sources)).transpose()?;
    let searches = join.iter().flat_map(|join| join::describe_join(join, &binder.members));
    notes.extend(searches.map(|note| (Stage::Join, note)));

    let uses_event_time = output.exprs_mut().chain(&mut condition).any(|expr| expr.contains(&is_event_time));
    let expires = select.expires_on.as_ref().map_or(Ok(NEVER), date)?;
    let split = super::split::of_select(&mut sources, join.as_ref(), (condition.as_ref(), &output), expires);
    let (is_grouped, mut width) = (output.grouping.is_some(), None);
    if let [only] = &mut sources[..] {
        width = summarise(only, &mut condition, &mut output);
        if width.is_none() && expires == NEVER {
            let config = &binder.draft.catalog.config;
            // The reorder buffer may hold events from before the statement, which it would count.
            only.wish =
                condition.clone().filter(|_| only.is_unwindowed() && only.filter.is_none() && !config.reorders());
            if condition.is_none() || produces.is_some() {
                width = fuse(only, &mut condition, &mut output, config);
            }
        }
    }
    let width = width
        .unwrap_or_else(|| lay_out(&mut sources, join.as_mut(), output.exprs_mut().chain(&mut condition).collect()));
    notes.extend(clause_notes(select, is_grouped, condition.is_some(), &output));

    let uses_time = sources.iter().any(SourcePlan::uses_time) || output.once.is_some();
    let mut reads: Vec<_> = sources.iter().map(|source| source.event_type).collect();
    reads.sort_unstable();
    reads.dedup();
    let needs = Needs { time: expires != NEVER || uses_event_time, causes: binder.uses_causes, ancestry: 0 };
    let query = QueryPlan { sources: sources.into_iter().map(Arc::new).collect(), expires };
    let plain = Plan::new(Source::Query(Arc::new(query)), reads, width, output);
    Ok(Plan { produces, join, condition, uses_time, needs, partitioning, split, notes, ..plain })
}

fn is_event_time(expr: &Expr) -> bool {
    matches!(expr, Expr::Aspect(_, Aspect::Begin | Aspect::End))
}

fn describe(written: &ast::Source, source: &SourcePlan) -> String {
    let table = if source.is_table() { ", a table" } else { "" };
    format!("{written}{table}{}", filter_note(source.filter.as_ref()))
}

fn plan_source(binder: &mut Binder, index: usize, source: &ast::Source) -> Planned<SourcePlan> {
    let others = (0..binder.members.len()).filter(|other| *other != index).collect();
    (binder.own, binder.hidden) =
        (Some(index), Some((others, "a source's FILTER and window read only that source; the rest goes in WHERE")));
    let Member { event_type, .. } = binder.members[index];
    let table_key = binder.draft.layout(event_type).table_key().map(<[_]>::to_vec);
    let table_key = table_key.filter(|_| !binder.draft.reads_tables_as_streams);
    let mut plan = SourcePlan {
        event_type,
        filter: source.filter.as_ref().map(|filter| binder.condition(filter)).transpose()?,
        window: table_key.map_or(WindowKind::Batch { size: 1, closes: NEVER }, WindowKind::Table),
        range: None,
        per: Vec::new(),
        has_implied_per: false,
        tied: Vec::new(),
        idle: None,
        excluding_current: false,
        previous: Vec::new(),
        fetch: Vec::new(),
        condition: None,
        wish: None,
        summary: None,
    };
    if let Some(window) = &source.window {
        if plan.is_table() {
            return refuse(window.span, "a table takes no window: it holds one row per key");
        }
        (plan.window, plan.range) = plan_window(binder, window)?;
        (plan.per, plan.idle) = (binder.exprs(&window.per)?, window.idle.as_ref().map(positive).transpose()?);
        plan.excluding_current = window.excluding_current;
        if plan.excluding_current && (!plan.slides() || binder.members.len() > 1) {
            return refuse(window.span, "EXCLUDING CURRENT needs a LAST window on the only source");
        }
    }
    (binder.own, binder.hidden) = (None, None);
    Ok(plan)
}

fn plan_window(binder: &mut Binder, window: &ast::Window) -> Planned<(WindowKind, Option<Range>)> {
    let size = |size: u64| {
        if size > 0 { Ok(size) } else { refuse(window.span, "a window must hold at least one event") }
    };
    let calendar = binder.draft.catalog.calendar.clone();
    let kind = match &window.kind {
        ast::WindowKind::Batch(count) => WindowKind::Batch { size: size(*count)?, closes: NEVER },
        ast::WindowKind::When { size: count, from, until, using } => {
            let (start, end) = date_range(from.as_ref(), until.as_ref())?;
            let closes = if using.is_some() { NEVER } else { end };
            let instant =
                |field: &ast::Expr| binder.typed(field)?.expecting(&[Type::Timestamp, Type::Text], field.span);
            let using = using.as_ref().map(instant).transpose()?;
            let range =
                Range { instants: start..end, using: using.map(|field| field.expr.cast(Type::Timestamp, &calendar)) };
            return Ok((WindowKind::Batch { size: size(*count)?, closes }, Some(range)));
        }
        ast::WindowKind::LastCount(count) => WindowKind::LastCount(size(*count)?),
        ast::WindowKind::LastTime(length) => WindowKind::LastTime(positive(length)?),
        ast::WindowKind::Tumble(length) => {
            WindowKind::Periodic { calendar, length: positive(length)?, every: length.micros }
        }
        ast::WindowKind::Hop { length, every } if positive(length)? / positive(every)? > MOST_HOPS => {
            let message = format!("each event would be in more windows than the limit of {MOST_HOPS}");
            return Err(Diagnostic::error(window.span, message).help("LAST gives a row per event"));
        }
        ast::WindowKind::Hop { length, every } => {
            WindowKind::Periodic { calendar, length: length.micros, every: every.micros }
        }
        ast::WindowKind::Session(gap) => WindowKind::Session(positive(gap)?),
    };
    Ok((kind, None))
}

/// Where the statement first needs groups, if it does.
fn first_aggregation(select: &ast::Select) -> Option<Span> {
    let items = select.projection.items.iter();
    let items = items.filter_map(|item| if let Item::Expr(expr, _) = item { Some(expr) } else { None });
    let once = select.once.iter().flat_map(|once| &once.per);
    let mut exprs = items.chain(&select.having).chain(once).chain(select.order_by.iter().map(|sort| &sort.key));
    let aggregate =
        exprs.find(|expr| expr.contains(&|inner| matches!(&inner.kind, ExprKind::Call(call) if is_aggregate(call))));
    aggregate.or(select.group_by.first()).map(|expr| expr.span)
}

fn check_grouping(span: Span, written: &[&ast::Source], sources: &[SourcePlan]) -> Planned<()> {
    if written.iter().zip(sources).any(|(written, source)| written.window.is_none() && !source.is_table()) {
        let help = "add one after the source: `LAST 10 min` gives a running figure per event, `TUMBLE 1 h` one per hour, `BATCH 100` one per batch";
        return Err(Diagnostic::error(span, "aggregates and GROUP BY need a window").help(help));
    }
    if sources.len() > 1 && sources.iter().any(SourcePlan::slides) {
        return Err(Diagnostic::error(span, "an aggregate over a LAST window takes one source")
            .help("INSERT the join INTO a type, and aggregate that"));
    }
    Ok(())
}

fn plan_output(
    binder: &mut Binder,
    select: &ast::Select,
    written: &[&ast::Source],
    sources: &[SourcePlan],
) -> Planned<OutputPlan> {
    let aggregation = first_aggregation(select);
    let group_keys = select.group_by.iter().map(|key| binder.expr(labelled(binder.draft, key, select)));
    let group_keys = group_keys.collect::<Planned<Vec<_>>>()?;
    binder.aggregates = Ok(Vec::new());
    let everything = |binder: &mut Binder, span| {
        (0..binder.members.len()).flat_map(|member| binder.all_fields(member, span)).collect()
    };
    let selected = binder.select(&select.projection, everything)?;
    let mut spans: Vec<Span> = selected.iter().map(|one| one.span).collect();
    let mut output = binder.output(selected)?;
    output.having = select.having.as_ref().map(|having| binder.condition(having)).transpose()?;
    output.once = binder.once(select.once.as_ref())?;
    output.sort_keys =
        select.order_by.iter().map(|sort| sort_key(binder, &sort.key, &output)).collect::<Planned<_>>()?;
    output.descending = select.order_by.iter().map(|sort| sort.descending).collect();
    (output.distinct, output.limit) = (select.projection.distinct, select.limit.map(|limit| limit as usize));
    output.causes = binder.traces(0..sources.len(), select.projection.into.is_some());

    let mut aggregates = std::mem::replace(&mut binder.aggregates, Err("")).unwrap_or_default();
    let Some(span) = aggregation else { return Ok(output) };
    check_grouping(span, written, sources)?;
    if !sources[0].slides() {
        let keys: Vec<&Expr> = group_keys.iter().chain(sources.iter().flat_map(|source| &source.per)).collect();
        let once = select.once.iter().flat_map(|once| &once.per);
        spans.extend(
            select.having.iter().chain(once).chain(select.order_by.iter().map(|sort| &sort.key)).map(|expr| expr.span),
        );
        let once_keys = output.once.iter().flat_map(|(keys, _)| keys);
        let exprs = output.items.iter().chain(&output.having).chain(once_keys).chain(&output.sort_keys);
        if let Some((_, span)) = exprs.zip(spans).find(|(expr, _)| !is_grouped(expr, &keys)) {
            return Err(Diagnostic::error(span, "this can differ within a group")
                .help("add it to GROUP BY, or put it in an aggregate such as LAST(…)"));
        }
        for cause in &mut output.causes {
            let argument = std::mem::replace(cause, Expr::Aggregate(aggregates.len()));
            aggregates.push(Aggregate { function: AggregateFunction::Collect, argument });
        }
    }

    output.grouping = Some(Grouping { keys: group_keys, aggregates });
    Ok(output)
}

/// `GROUP BY` may count to a column, or name one that does not read a field of the same name.
fn labelled<'a>(draft: &Draft, key: &'a ast::Expr, select: &'a ast::Select) -> &'a ast::Expr {
    if let ExprKind::Int(number) = key.kind
        && let Some(Item::Expr(column, _)) = select.projection.items.get((number as usize).wrapping_sub(1))
    {
        return column;
    }
    let ExprKind::Path(path) = &key.kind else { return key };
    let rules_it_out = |inner: &ast::Expr| match &inner.kind {
        ExprKind::Path(own) => {
            draft.hierarchy(&own[0]).is_none() && own.last().is_some_and(|last| last.is(&path[0].text))
        }
        ExprKind::Call(call) => is_aggregate(call),
        _ => false,
    };
    let column = select.projection.items.iter().find_map(|item| match item {
        Item::Expr(expr, Some(label)) if path.len() == 1 && label.is(&path[0].text) => {
            Some(expr).filter(|expr| !expr.contains(&rules_it_out))
        }
        _ => None,
    });
    column.unwrap_or(key)
}

/// In `ORDER BY`, text names a column, and a number counts them.
fn sort_key(binder: &mut Binder, key: &ast::Expr, output: &OutputPlan) -> Planned<Expr> {
    let is_fixed = matches!(output.columns, Columns::Fixed(_));
    let column = match &key.kind {
        ExprKind::Text(name) if !is_fixed && binder.column_named(name).is_none() => {
            let path = vec![ast::Name { text: name.clone(), span: key.span }];
            return binder.expr(&ast::Expr { kind: ExprKind::Path(path), span: key.span });
        }
        ExprKind::Text(name) => binder.column_named(name),
        ExprKind::Int(number) => {
            binder.columns.get((*number as usize).wrapping_sub(1)).filter(|_| is_fixed).map(|(_, column)| column)
        }
        _ => return binder.expr(key),
    };
    column.map(|column| column.expr.clone()).ok_or_else(|| {
        let names = binder.columns.iter().map(|(name, _)| name.as_str());
        Diagnostic::error(key.span, format!("there is no column {key}"))
            .suggest(key.to_string().trim_matches('\''), names)
    })
}

/// Decides each source's row, and makes the expressions read it. Returns the width of a row after the join.
fn lay_out(sources: &mut [SourcePlan], join: Option<&mut JoinPlan>, mut after_join: Vec<&mut Expr>) -> usize {
    // A joined source's row starts with its sequence number, which the join then drops.
    let hidden = usize::from(join.is_some());
    let mut rows: Vec<_> = sources.iter().map(|_| Fetches(vec![Expr::aspect(0, Aspect::Sequence); hidden])).collect();
    let mut place = |expr: &mut Expr| {
        expr.rewrite_leaves(&mut |leaf| {
            let member = leaf.column().map_or(0, |column| usize::from(column.member));
            *leaf = Expr::Column(Column::of(member, rows[member].place(leaf)));
        });
    };
    after_join.iter_mut().for_each(|expr| place(expr));
    if let Some(join) = join {
        join.exprs_mut().for_each(place);
        join.sources.iter_mut().zip(&rows).for_each(|(source, row)| source.width = row.0.len());
    }
    let offset = |member: usize| rows[..member].iter().map(|row| row.0.len() - hidden).sum::<usize>();
    for expr in after_join {
        expr.rewrite_leaves(&mut |leaf| {
            if let Expr::Column(column) = leaf {
                *column = Column::of(0, offset(column.member.into()) + column.slot as usize - hidden);
            }
        });
    }
    let width = offset(rows.len());
    sources.iter_mut().zip(rows).for_each(|(source, row)| source.fetch = row.0);
    width
}
