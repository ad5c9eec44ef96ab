//! Planning the clauses of a `SELECT` that follow `WHERE`.

use std::sync::Arc;

use epl::ast::{self, ExprKind, Item};
use epl::{Diagnostic, Span};

use super::bind::{Binder, instead_of_word, is_grouped, push_sort_key};
use super::draft::Draft;
use super::{Planned, refuse};
use crate::expr::{Aggregate, AggregateFunction, Expr};
use crate::plan::{Columns, Grouping, OutputPlan, SourcePlan};
use crate::value::Shape;

/// Where the statement first needs groups, if it does.
pub fn first_aggregation(draft: &Draft, select: &ast::Select) -> Option<Span> {
    select.output_exprs().find(|expr| draft.aggregates(expr)).or(select.group_by.first()).map(|expr| expr.span)
}

fn check_grouping(span: Span, written: &[&ast::Source], sources: &[SourcePlan]) -> Planned<()> {
    if written.iter().zip(sources).any(|(written, source)| written.window.is_none() && source.is_stream()) {
        let help = "add one after the source: `LAST 10 min` gives a running figure per event, `TUMBLE 1 h` one per hour, `BATCH 100` one per batch; or write `COUNT(*) OVER (PARTITION BY key)` for the total so far with each event";
        return Err(Diagnostic::error(span, "aggregates and GROUP BY need a window").help(help));
    }
    if sources.len() > 1 && sources.iter().any(SourcePlan::slides) {
        return Err(Diagnostic::error(span, "an aggregate over a LAST window takes one source")
            .help("put the join in a subquery, and the window after it: `FROM (SELECT …) LAST 10 min`"));
    }
    Ok(())
}

pub fn plan_output(
    binder: &mut Binder,
    select: &ast::Select,
    written: &[&ast::Source],
    sources: &[SourcePlan],
    produces_events: bool,
) -> Planned<OutputPlan> {
    let aggregation = first_aggregation(binder.draft, select);
    select.group_by.iter().for_each(|key| binder.warn_of_quoted_field(key));
    let group_keys = select.group_by.iter().map(|key| binder.expr(labelled(binder.draft, key, select)));
    let group_keys = group_keys.collect::<Planned<Vec<_>>>()?;
    (binder.aggregates, binder.windows) = (Ok(Vec::new()), Ok(Vec::new()));
    let everything = |binder: &mut Binder, span| {
        (0..binder.members.len()).flat_map(|member| binder.all_fields(member, span)).collect()
    };
    let selected = binder.select(&select.projection, everything)?;
    let mut spans: Vec<Span> = selected.iter().map(|one| one.span).collect();
    let mut output = binder.output(selected)?;
    output.having = select.having.as_ref().map(|having| binder.condition(having)).transpose()?;
    if let Some((_, having)) = output.having.iter().zip(&select.having).find(|(own, _)| own.has_window_function()) {
        return Err(Diagnostic::error(having.span, "HAVING acts before the window functions").help("write QUALIFY"));
    }
    output.qualify = select.qualify.as_ref().map(|qualify| binder.condition(qualify)).transpose()?;
    output.once = binder.once(select.once.as_ref())?;
    let mut sort_spans = Vec::new();
    for sort in &select.order_by {
        push_sort_key(sort_key(binder, &sort.key, &output)?, sort, &mut output.sort_keys, &mut output.descending);
        sort_spans.resize(output.sort_keys.len(), sort.key.span);
    }
    (output.distinct, output.limit) = (select.projection.distinct, select.limit.map(|limit| limit as usize));
    output.causes = binder.traces((0..sources.len()).filter(|at| !binder.is_elements(*at)), produces_events);
    output.windows = std::mem::replace(&mut binder.windows, Err("")).unwrap_or_default();

    let mut aggregates = std::mem::replace(&mut binder.aggregates, Err("")).unwrap_or_default();
    let Some(span) = aggregation else { return Ok(without_idle_qualify(output)) };
    check_grouping(span, written, sources)?;
    if !sources[0].slides() {
        let keys: Vec<&Expr> = group_keys.iter().chain(sources.iter().flat_map(|source| &source.per)).collect();
        let once = select.once.iter().flat_map(|once| &once.per);
        spans.extend(select.having.iter().chain(&select.qualify).chain(once).map(|expr| expr.span).chain(sort_spans));
        let once_keys = output.once.iter().flat_map(|(keys, _)| keys);
        let exprs =
            output.items.iter().chain(&output.having).chain(&output.qualify).chain(once_keys).chain(&output.sort_keys);
        let of_windows = output.windows.iter().flat_map(|call| call.exprs().map(|expr| (expr, call.span)));
        if let Some((_, span)) = exprs.zip(spans).chain(of_windows).find(|(expr, _)| !is_grouped(expr, &keys)) {
            let help = match instead_of_word(&binder.draft.source[span.start..span.end]) {
                Some(meant) => format!("write {meant}"),
                None if select.group_by.iter().any(|key| key.to_string().eq_ignore_ascii_case("ALL")) => {
                    "there is no GROUP BY ALL, so list the columns".to_owned()
                }
                None => "add it to GROUP BY, or put it in an aggregate such as LAST(…)".to_owned(),
            };
            return Err(Diagnostic::error(span, "this can differ within a group").help(help));
        }
        for cause in &mut output.causes {
            let argument = std::mem::replace(cause, Expr::Aggregate(aggregates.len()));
            aggregates.push(Aggregate { function: AggregateFunction::Collect, argument });
        }
    }

    // A join makes one frame of what all keys release together, so a key that the row shows must divide its groups.
    let is_shown = |key: &&Expr| {
        output.items.iter().any(|item| item.contains(&|inner| inner == *key)) && !group_keys.contains(key)
    };
    let per: Vec<_> =
        sources.iter().flat_map(|source| &source.per).filter(|_| sources.len() > 1).filter(is_shown).cloned().collect();
    let has_row_for_none = binder.draft.is_question && group_keys.is_empty();
    output.grouping = Some(Grouping { keys: [group_keys, per].concat(), aggregates, has_row_for_none });
    Ok(without_idle_qualify(output))
}

/// With no window function, it is one more `HAVING`.
fn without_idle_qualify(mut output: OutputPlan) -> OutputPlan {
    if output.windows.is_empty() {
        output.having = Expr::all(output.having.take().into_iter().chain(output.qualify.take()).collect());
    }
    output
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
        _ => false,
    };
    let column = select.projection.items.iter().find_map(|item| match item {
        Item::Expr(expr, Some(label)) if path.len() == 1 && label.is(&path[0].text) => {
            Some(expr).filter(|expr| !expr.contains(&rules_it_out) && !draft.aggregates(expr))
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

/// Gives the columns the names that the subquery or the first branch has for them.
pub fn rename(output: &mut OutputPlan, names: &Arc<Shape>, span: Span) -> Planned<()> {
    match output.shape().map(|own| own.names.len()) {
        Some(count) if count != names.names.len() => refuse(
            span,
            format!(
                "this has {count} columns, and {} are needed: {}",
                names.names.len(),
                Vec::from_iter(names.names.iter().map(|name| &**name)).join(", ")
            ),
        ),
        Some(_) => {
            output.columns = Columns::Fixed(Arc::clone(names));
            Ok(())
        }
        None => Err(Diagnostic::error(span, "`*` of an undeclared type has no fixed columns to go under other names")
            .help("list the columns")),
    }
}
