//! Planning a `SELECT`.

use std::sync::Arc;

use epl::Diagnostic;
use epl::ast::{self, Origin};

use super::bind::{Binder, Fetches, Member};
use super::draft::{Draft, date_range, positive};
use super::keys::{Selection, of_select};
use super::notes::{clause_notes, filter_note};
use super::output::{first_aggregation, plan_output, rename};
use super::pushdown::{fuse, summarise};
use super::{Planned, join, over, periods, refuse, slips, split};
use crate::expr::{Aspect, Column, Expr};
use crate::model::Stage;
use crate::plan::{JoinPlan, Needs, Plan, QueryPlan, Range, Source, SourcePlan, TypeId, Visibility, WindowKind};
use crate::time::NEVER;
use crate::value::{Shape, Type};

#[derive(Clone, Copy)]
pub enum Destination<'a> {
    /// And the type of its `INSERT INTO`, if it has one.
    Listeners,
    /// A private type, whose columns may have their names already.
    Subquery(TypeId, Option<&'a Arc<Shape>>),
}

/// One branch, whose sources have these `types`.
pub fn plan(
    draft: &mut Draft,
    select: &ast::Select,
    types: &[TypeId],
    destination: Destination,
    expires: i64,
) -> Planned<Plan> {
    let (members, written, joins) = join::resolve(draft, select, types)?;
    let mut binder = Binder::new(draft, members);
    let lists = join::bind_lists(&mut binder, &written)?;
    let sources = written.iter().enumerate().map(|(index, source)| plan_source(&mut binder, index, source));
    let mut sources = sources.collect::<Planned<Vec<_>>>()?;
    join::check_windows(&written, &sources)?;
    let conditions = joins.bind(&mut binder)?;

    binder.has_window_bounds = sources.iter().any(SourcePlan::has_bounds);
    binder.tumbles_alone = sources.len() == 1 && sources[0].tumbles();
    if sources.len() == 1 && sources[0].slides() {
        binder.previous = if select.group_by.is_empty() {
            Ok(Vec::new())
        } else {
            Err("PREV ignores GROUP BY; write `PER key` after the window instead")
        };
    }
    let mut condition = select.condition.as_ref().map(|condition| binder.condition(condition)).transpose()?;
    over::prepare(&mut binder, select, &sources)?;
    binder.names_are_ignored = matches!(destination, Destination::Subquery(_, Some(_)));
    let produces_events = select.projection.into.is_some() || matches!(destination, Destination::Subquery(..));
    let mut output = plan_output(&mut binder, select, &written, &sources, produces_events)?;
    let produces = match destination {
        Destination::Listeners => select.projection.into.as_ref().map(|into| binder.derived_type(into)).transpose()?,
        Destination::Subquery(id, names) => {
            names.into_iter().try_for_each(|names| rename(&mut output, names, written[0].event_type.span))?;
            Some((id, binder.draft.layout(id).name.clone()))
        }
    };
    if let Some(span) = binder.uses_ancestry {
        return refuse(span, "`->>` needs a rule with WITHIN, which says how far back it looks");
    }
    sources[0].previous = std::mem::replace(&mut binder.previous, Err("")).unwrap_or_default();
    periods::settle_empty_periods(binder.draft, select, &mut sources, &output)?;
    slips::check(binder.draft, select, &sources, &output);
    let time_from_elements = slips::time_from_elements(binder.draft, &written, &output);

    let selection = Selection {
        select,
        sources: written.iter().copied().zip(&sources).collect(),
        joins: joins.outer_sides().zip(conditions.iter().map(Vec::as_slice)).collect(),
        condition: condition.as_ref(),
        aggregation: first_aggregation(binder.draft, select),
    };
    let partitioning = of_select(&binder, selection, &output);
    let mut notes: Vec<_> =
        written.iter().zip(&sources).map(|(written, source)| (Stage::From, describe(written, source))).collect();
    let mut join =
        (sources.len() > 1).then(|| joins.plan(conditions, condition.as_ref(), &sources, lists)).transpose()?;
    let searches = join.iter().flat_map(|join| join::describe_join(join, &binder.members));
    notes.extend(searches.map(|note| (Stage::Join, note)));

    let uses_event_time = output.exprs_mut().chain(&mut condition).any(|expr| expr.contains(&is_event_time));
    let mut running = over::on_a_stream(&mut binder, &mut condition, &mut output)?;
    notes.extend(running.iter().flat_map(over::describe).map(|note| (Stage::From, note)));
    let rest = split::Rest {
        condition: condition.as_ref(),
        output: &output,
        over: running.as_ref(),
        needs_from: !(binder.draft.lookups.is_empty() && binder.draft.fired.is_empty()),
    };
    let split = split::of_select(&mut sources, join.as_ref(), rest, expires);
    let (is_grouped, mut width) = (output.grouping.is_some(), None);
    if let Some(running) = &mut running {
        width = Some(over::take_row(running, &mut output));
        if join.is_some() || expires != NEVER {
            running.input_width = Some(lay_out(&mut sources, join.as_mut(), running.exprs_mut().collect()));
        }
    } else if let [only] = &mut sources[..]
        && !binder.draft.is_question
    {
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
    slips::check_held_events(binder.draft, &written, &sources);
    let width = width
        .unwrap_or_else(|| lay_out(&mut sources, join.as_mut(), output.exprs_mut().chain(&mut condition).collect()));
    notes.extend(clause_notes(select, is_grouped, condition.is_some(), &output));

    let uses_time =
        sources.iter().any(SourcePlan::uses_time) || output.once.is_some() || running.iter().any(|own| own.uses_time());
    let visibility = |id: &TypeId| binder.draft.layout(*id).visibility;
    let reads: Vec<_> =
        sources.iter().map(|source| source.event_type).filter(|id| visibility(id) != Visibility::Elements).collect();
    let expires_last = reads.iter().any(|id| visibility(id) == Visibility::Private);
    let needs = Needs { time: expires != NEVER || uses_event_time, causes: binder.uses_causes, ancestry: 0 };
    let query = QueryPlan {
        sources: sources.into_iter().map(Arc::new).collect(),
        expires,
        expires_last,
        over: running.map(Arc::new),
    };
    let plain = Plan::new(Source::Query(Arc::new(query)), reads, width, output);
    Ok(Plan { produces, join, condition, uses_time, needs, partitioning, split, notes, time_from_elements, ..plain })
}

fn is_event_time(expr: &Expr) -> bool {
    matches!(expr, Expr::Aspect(_, Aspect::Begin | Aspect::End))
}

fn describe(written: &ast::Source, source: &SourcePlan) -> String {
    let table = if source.is_table() { ", a table" } else { "" };
    let written = match written.origin {
        Origin::Matches(_) => {
            let event_type = ast::Name { text: "MATCH_RECOGNIZE".to_owned(), ..written.event_type.clone() };
            ast::Source { event_type, origin: Origin::Type, columns: Vec::new(), ..written.clone() }.to_string()
        }
        Origin::Subquery(_) => ast::Source { origin: Origin::Type, columns: Vec::new(), ..written.clone() }.to_string(),
        _ => written.to_string(),
    };
    format!("{written}{table}{}", filter_note(source.filter.as_ref()))
}

pub fn plan_source(binder: &mut Binder, index: usize, source: &ast::Source) -> Planned<SourcePlan> {
    let others = (0..binder.members.len()).filter(|other| *other != index).collect();
    (binder.own, binder.hidden) =
        (Some(index), Some((others, "a source's FILTER and window read only that source; the rest goes in WHERE")));
    let Member { event_type, .. } = binder.members[index];
    let table_key = binder.draft.layout(event_type).table_key().map(<[_]>::to_vec);
    let table_key = table_key
        .filter(|_| !(binder.draft.reads_tables_as_streams || (binder.draft.is_question && source.window.is_some())));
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
        including_empty: false,
        previous: Vec::new(),
        fetch: Vec::new(),
        condition: None,
        wish: None,
        summary: None,
    };
    if binder.is_elements(index) {
        plan.window = WindowKind::Elements;
        if let Some(span) = source.window.as_ref().map(|own| own.span).or(source.filter.as_ref().map(|own| own.span)) {
            return Err(Diagnostic::error(span, "UNNEST takes no window and no FILTER")
   .help("put the window after the event's type, or after a subquery that has the UNNEST; a condition goes in WHERE"));
        }
    } else if let Some(filter) =
        source.filter.as_ref().filter(|_| plan.is_table() && plan.filter.iter().any(Expr::changes_with_time))
    {
        return Err(Diagnostic::error(
            filter.span,
            "a table's FILTER is tested once for each row, so it cannot read NOW(), FIRED or a subquery",
        )
        .help("put this in ON or WHERE"));
    }
    if let Some(window) = &source.window {
        if plan.is_table() {
            return refuse(window.span, "a table takes no window: it holds one row per key");
        }
        (plan.window, plan.range) = plan_window(binder, window)?;
        (plan.per, plan.idle) = (binder.exprs(&window.per)?, window.idle.as_ref().map(positive).transpose()?);
        plan.excluding_current = window.excluding_current;
        if plan.excluding_current && (!plan.slides() || binder.members.len() > 1) {
            return refuse(window.span, "EXCLUDING CURRENT needs a LAST window on the only source");
        } else if window.including_empty && !plan.is_periodic() {
            return refuse(window.span, "INCLUDING EMPTY is for TUMBLE");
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
            WindowKind::Periodic(periods::timetable(binder.draft, window, *length, *length)?)
        }
        ast::WindowKind::Hop { length, every } => {
            WindowKind::Periodic(periods::timetable(binder.draft, window, *length, *every)?)
        }
        ast::WindowKind::Session(gap) => WindowKind::Session(positive(gap)?),
    };
    Ok((kind, None))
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
        for (source, row) in join.sources.iter_mut().zip(&rows) {
            source.width = row.0.len();
            source.elements.iter_mut().for_each(|elements| elements.fetch = row.0.clone());
        }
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
