//! Planning window functions on a stream with no window, which From runs as events arrive.

use epl::ast::{self, ExprKind, FrameUnit};
use epl::{Diagnostic, Span};

use super::bind::{Binder, Fetches};
use super::{Planned, refuse};
use crate::expr::{Aggregate, AggregateFunction, Aspect, Column, Expr};
use crate::plan::{Extent, OutputPlan, OverPlan, PartitionPlan, Reach, RunningFrame, SourcePlan, WindowCall};
use crate::value::{Value, same_name};

/// Tells the binder what the statement's window functions will run over.
pub fn prepare(binder: &mut Binder, select: &ast::Select, sources: &[SourcePlan]) -> Planned<()> {
    binder.is_on_a_stream = select.sources.iter().all(|source| source.window.is_none());
    for (name, over) in &select.windows {
        if binder.named_windows.iter().any(|(known, _)| known.is(&name.text)) {
            return refuse(name.span, format!("two windows are named `{}`", name.text));
        }
        binder.named_windows.push((name.clone(), binder.window_with_base(over)?));
    }
    let is_windowed = |inner: &ast::Expr| matches!(&inner.kind, ExprKind::Call(call) if call.over.is_some());
    let Some(call) = select
        .output_exprs()
        .find(|expr| expr.contains(&is_windowed))
        .filter(|_| sources.iter().any(SourcePlan::slides))
    else {
        return Ok(());
    };
    let help = if sources.iter().filter(|source| source.is_stream()).count() > 1 {
        "put the join in a subquery, and the function outside it".to_owned()
    } else {
        let mut without = select.clone();
        without.sources.iter_mut().for_each(|source| source.window = None);
        format!(
            "a frame such as `ROWS 9 PRECEDING` or `RANGE 1 h PRECEDING` says how far back a function looks, and \
             PARTITION BY for which key, so put those in OVER, and write: {without}"
        )
    };
    Err(Diagnostic::error(call.span, "OVER does not go with a LAST window").help(help))
}

fn running_frame(Extent { unit, start, end, exclude }: &Extent) -> (Reach, usize) {
    let back = |offset: &Value| -offset.as_f64().unwrap_or_default();
    let reach = match start {
        None => Reach::Unbounded,
        Some(millis) if *unit == FrameUnit::Range => Reach::Time((back(millis) * 1000.0).round() as i64),
        Some(rows) => Reach::Rows(back(rows) as usize),
    };
    (reach, (end.as_ref().map_or(0.0, back) as usize).max(exclude.is_some().into()))
}

/// Takes the window functions out of the output, with the clauses that come before and right after them.
pub fn on_a_stream(
    binder: &mut Binder,
    condition: &mut Option<Expr>,
    output: &mut OutputPlan,
) -> Planned<Option<OverPlan>> {
    if output.windows.is_empty() || !binder.is_on_a_stream {
        return Ok(None);
    }
    let mut calls = std::mem::take(&mut output.windows);
    check_frames(binder, &calls)?;
    add_checks_of_order(binder, &mut calls);
    let first_alike = |call: &WindowCall| calls.iter().position(|other| is_one_key(&other.partition, &call.partition));
    let mut order: Vec<usize> = (0..calls.len()).collect();
    order.sort_by_cached_key(|at| (first_alike(&calls[*at]), running_frame(&calls[*at].extent)));

    let mut plan = OverPlan::default();
    for of_one_key in order.chunk_by(|a, b| is_one_key(&calls[*a].partition, &calls[*b].partition)) {
        let mut partition =
            PartitionPlan { key: calls[of_one_key[0]].partition.clone(), frames: Vec::new(), aggregates: Vec::new() };
        for together in of_one_key.chunk_by(|a, b| running_frame(&calls[*a].extent) == running_frame(&calls[*b].extent))
        {
            let ((reach, lag), first) = (running_frame(&calls[together[0]].extent), partition.aggregates.len());
            partition.aggregates.extend(together.iter().map(|at| calls[*at].aggregate.clone()));
            partition.frames.push(RunningFrame { reach, lag, aggregates: first..partition.aggregates.len() });
        }
        plan.partitions.push(partition);
    }
    let renumbered = |inner: &Expr| {
        if let Expr::Over(old) = inner { order.iter().position(|at| at == old).map(Expr::Over) } else { None }
    };
    output.exprs_mut().for_each(|expr| expr.rewrite(&mut &renumbered));
    plan.condition = Expr::all(condition.take().into_iter().chain(output.having.take()).collect());
    plan.qualify = output.qualify.take();
    Ok(Some(plan))
}

fn is_one_key(own: &[Expr], other: &[Expr]) -> bool {
    own.iter().all(|part| other.contains(part)) && other.iter().all(|part| own.contains(part))
}

fn check_frames(binder: &mut Binder, calls: &[WindowCall]) -> Planned<()> {
    let (limit, mut doubted) = (binder.draft.catalog.config.max_window_events, None::<Span>);
    for call in calls {
        match running_frame(&call.extent) {
            (Reach::Rows(rows), _) | (_, rows) if rows >= limit => {
                return refuse(
                    call.span,
                    format!("this would hold more rows than the limit of {limit} (`max_window_events`)"),
                );
            }
            (Reach::Time(_), _) if !call.order.is_empty() && !may_be_the_time(binder, &call.order) => {
                _ = doubted.get_or_insert(call.span)
            }
            _ => {}
        }
    }
    let help = if binder.members.iter().any(|own| binder.draft.delayed_types.contains(&own.event_type)) {
        "these rows have the time at which a subquery's window or a row pattern releases them, so put the function before that, or leave ORDER BY out"
    } else {
        "make it the time, with `TIME field` in CREATE EVENT or the setting `time_field`; or leave ORDER BY out"
    };
    binder.draft.warnings.extend(doubted.map(|span| {
        Diagnostic::warning(span, "on a stream, RANGE goes by the event's time, and this ORDER BY names something else")
            .help(help)
    }));
    Ok(())
}

/// A subquery's column is given the benefit of the doubt, unless its rows come later than their events.
pub fn may_be_the_time(binder: &Binder, order: &[Expr]) -> bool {
    let is_private = |column: Column| {
        let own = binder.members[usize::from(column.member)].event_type;
        !binder.draft.layout(own).is_public() && !binder.draft.delayed_types.contains(&own)
    };
    let is_named = |column: Column| {
        let field =
            &binder.draft.layout(binder.members[usize::from(column.member)].event_type).fields[column.slot as usize];
        binder.draft.catalog.config.senders_time_field.as_ref().is_some_and(|own| same_name(own, &field.name))
    };
    is_the_time(binder, &order[..1])
        || matches!(order[0], Expr::Column(column) if is_named(column))
        || order[0].columns().into_iter().any(is_private)
}

pub fn is_the_time(binder: &Binder, order: &[Expr]) -> bool {
    let [Expr::Column(column)] = order else { return matches!(order, [Expr::Aspect(_, Aspect::End) | Expr::Now]) };
    let layout = binder.draft.layout(binder.members[usize::from(column.member)].event_type);
    match layout.declared.as_ref().and_then(|declared| declared.time.as_ref()) {
        Some(time) => *time == Expr::slot(column.slot as usize),
        None => {
            let (name, fields) = (&layout.fields[column.slot as usize].name, binder.draft.catalog.config.time_fields());
            layout.is_public() && fields.iter().any(|field| same_name(field, name))
        }
    }
}

/// One for each `ORDER BY` of each key. Where late events are skipped, time needs none.
fn add_checks_of_order(binder: &Binder, calls: &mut Vec<WindowCall>) {
    let skips_late = calls.iter().any(|call| matches!(running_frame(&call.extent), (Reach::Time(_), _)));
    let mut checks: Vec<WindowCall> = Vec::new();
    let needs_none = |call: &WindowCall| call.order.is_empty() || skips_late && is_the_time(binder, &call.order);
    for call in calls.iter().filter(|call| !needs_none(call)) {
        if !checks.iter().any(|known| known.partition == call.partition && known.order == call.order) {
            let argument = if let [only] = &call.order[..] { only.clone() } else { Expr::List(call.order.clone()) };
            let extent = match running_frame(&call.extent) {
                (Reach::Time(_), _) => call.extent.clone(),
                _ => Extent::rows(None, Some(0)),
            };
            checks.push(WindowCall {
                aggregate: Aggregate { function: AggregateFunction::InOrder, argument },
                extent,
                ..call.clone()
            });
        }
    }
    calls.extend(checks);
}

/// Has the plan make the row that the output reads. Returns its width.
pub fn take_row(plan: &mut OverPlan, output: &mut OutputPlan) -> usize {
    let mut row = Fetches::default();
    let mut fetched = |inner: &Expr| {
        (inner.column().is_some() || matches!(inner, Expr::Over(_))).then(|| Expr::slot(row.place(inner)))
    };
    output.exprs_mut().for_each(|expr| expr.rewrite(&mut fetched));
    plan.row = row.0;
    plan.row.len()
}

pub fn describe(plan: &OverPlan) -> Vec<String> {
    let frame = |own: &RunningFrame| match own.reach {
        Reach::Time(micros) => ast::Duration { micros, span: Span::default() }.to_string(),
        Reach::Rows(rows) => format!("{rows} rows"),
        Reach::Unbounded => "all rows".to_owned(),
    };
    let partition = |own: &PartitionPlan| {
        let holds = if own.frames.iter().all(|own| own.reach == Reach::Unbounded && own.lag < 2) {
            "no events"
        } else {
            "one list of events"
        };
        let mut frames = Vec::from_iter(own.frames.iter().map(frame));
        frames.dedup();
        format!("OVER: one look-up and {holds} per key, for frames of {}", frames.join(", "))
    };
    plan.partitions.iter().map(partition).collect()
}
