//! Moving the clauses of a statement with one source into From, where they need no frame for each event.

use super::bind::Fetches;
use crate::expr::{Aspect, Column, Expr};
use crate::model::{Config, Stage};
use crate::plan::{Columns, Grouping, OutputPlan, SourcePlan, Summary};

fn is_bound(expr: &Expr) -> bool {
    matches!(expr, Expr::WindowStart | Expr::WindowEnd)
}

/// The keys of a `GROUP BY` whose groups could each have a window of their own, since time alone moves it.
pub fn has_independent_groups(source: &SourcePlan, condition: Option<&Expr>, output: &OutputPlan) -> Option<Vec<Expr>> {
    let Grouping { keys, aggregates, .. } = output.grouping.as_ref()?;
    let keys: Vec<_> =
        keys.iter().filter(|key| !key.contains(&is_bound) || !key.columns().is_empty()).cloned().collect();

    let arguments = aggregates.iter().map(|aggregate| &aggregate.argument).filter(|_| !source.tumbles());
    let goes_by_time = (source.is_periodic() || source.ages_events()) && source.idle.is_none();
    let reads_bounds = keys.iter().chain(condition).chain(arguments).any(|expr| expr.contains(&is_bound));
    (goes_by_time && source.per.is_empty() && !keys.is_empty() && !reads_bounds).then_some(keys)
}

/// Gives the source a [`Summary`], if it slides, or its groups can be known as events arrive. Returns the width of
/// its rows then.
pub fn summarise(source: &mut SourcePlan, condition: &mut Option<Expr>, output: &mut OutputPlan) -> Option<usize> {
    let reads_bounds = |expr: &Expr| expr.contains(&is_bound);
    let mut was_kept_by_select = output.grouping.is_some();
    if !source.slides() {
        let grouping = output.grouping.as_ref().filter(|_| !source.is_unwindowed())?;
        let arguments = || grouping.aggregates.iter().map(|aggregate| &aggregate.argument).chain(&*condition);
        let keys = grouping.keys.iter().filter(|key| !key.columns().is_empty());
        if source.is_table() || (!source.tumbles() && arguments().chain(keys).any(reads_bounds)) {
            return None;
        }
        was_kept_by_select = source.has_overlaps() && !arguments().chain(&grouping.keys).any(reads_bounds);
    }
    source.fetch = row_of_version_1(output, condition, was_kept_by_select);
    if let Some(keys) = has_independent_groups(source, condition.as_ref(), output) {
        (source.per, source.has_implied_per, source.condition) = (keys, true, condition.take());
        output.grouping.iter_mut().for_each(|grouping| grouping.keys.clear());
    }

    let read_as_columns = |expr: &mut Expr| {
        expr.rewrite(&mut |inner| {
            match *inner {
                Expr::Aggregate(number) => Some(Column::of(Summary::RESULTS.into(), number)),
                Expr::Aspect(column, Aspect::Previous) => Some(Column { member: Summary::PREVIOUS, ..column }),
                _ => None,
            }
            .map(Expr::Column)
        });
    };
    output.exprs_mut().chain(&mut *condition).for_each(read_as_columns);
    let mut grouping = output.grouping.take();
    // The bounds are the same for a whole frame.
    grouping
        .iter_mut()
        .for_each(|grouping| grouping.keys.retain(|key| !reads_bounds(key) || !key.columns().is_empty()));
    let mut having = output.having.take_if(|_| grouping.is_some());
    let (mut sample, mut row) = (Fetches::default(), Fetches::default());
    for expr in output.exprs_mut().chain(&mut having).filter(|_| !source.slides()) {
        expr.rewrite_leaves(&mut |leaf| {
            if leaf.column().is_some_and(|column| column.member != Summary::RESULTS) {
                *leaf = Expr::slot(sample.place(leaf));
            }
        });
    }
    output.exprs_mut().for_each(|expr| row.flatten(expr));
    let (width, condition, sample, row) = (row.0.len(), condition.take(), sample.0, row.0);
    source.summary = Some(Summary { condition, grouping, sample, having, row, was_kept_by_select }.into());
    Some(width)
}

/// The stored rows of that version have what the clauses read, in this order.
fn row_of_version_1(output: &OutputPlan, condition: &Option<Expr>, is_numbered: bool) -> Vec<Expr> {
    let number = is_numbered.then(|| Expr::aspect(0, Aspect::Sequence));
    let grouping = output.grouping.iter().flat_map(|grouping| {
        grouping.keys.iter().chain(grouping.aggregates.iter().map(|aggregate| &aggregate.argument))
    });
    let once = output.once.iter().flat_map(|(keys, _)| keys);
    let later = output.having.iter().chain(once).chain(&output.sort_keys).chain(&output.causes).chain(condition);
    let mut row = Fetches::default();
    output.items.iter().chain(grouping).chain(&number).chain(later).for_each(|expr| row.flatten(&mut expr.clone()));
    row.0
}

/// Has From make the finished rows of a statement with no window and no state, unless that would take the work from
/// threads that Where or Select may have. Returns their width then.
pub fn fuse(
    source: &mut SourcePlan,
    condition: &mut Option<Expr>,
    output: &mut OutputPlan,
    config: &Config,
) -> Option<usize> {
    let may_have_threads =
        config.tunes_itself() || config.threads_of(Stage::Where) + config.threads_of(Stage::Select) > 0;

    let is_fixed = matches!(output.columns, Columns::Fixed(_));
    if !source.is_unwindowed() || may_have_threads || condition.iter().chain(&output.items).any(Expr::calls_the_host) {
        return None;
    }
    source.condition = condition.take();
    if !(is_fixed && output.keeps_all() && output.sort_keys.is_empty() && output.grouping.is_none()) {
        return None;
    }
    let (width, slots) = (output.width(), (0..output.visible()).map(Expr::slot).collect());
    source.fetch = std::mem::replace(&mut output.items, slots);
    for cause in &mut output.causes {
        *cause = Expr::slot(source.fetch.len());
        source.fetch.push(Expr::aspect(0, Aspect::Causes));
    }
    output.is_made_by_from = true;
    Some(width)
}
