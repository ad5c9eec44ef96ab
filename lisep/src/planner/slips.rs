//! SQL that runs, and likely means something else than it was meant to.

use epl::ast::{self, JoinKind, Origin};
use epl::{Diagnostic, Span};

use super::draft::Draft;
use crate::expr::Column;
use crate::plan::{OutputPlan, SourcePlan, TypeId, WindowKind};
use crate::value::Text;

pub fn check(draft: &mut Draft, select: &ast::Select, sources: &[SourcePlan], output: &OutputPlan) {
    let joins = select.sources.windows(2).filter_map(|pair| alias_meant_as_join(draft.source, &pair[0], &pair[1]));
    let slips: Vec<_> = joins.chain(clauses_on_lone_rows(select, sources, output)).collect();
    draft.warnings.extend(slips);
}

/// A window that holds events whole runs the later clauses at its release, when the step and the tables have moved on.
pub fn check_held_events(draft: &mut Draft, written: &[&ast::Source], sources: &[SourcePlan]) {
    if !sources.iter().any(|own| own.is_stream() && !own.is_unwindowed() && !own.slides() && own.summary.is_none()) {
        return;
    }
    let windows = written.iter().flat_map(|own| &own.window).flat_map(|window| &window.per);
    let on_arrival: Vec<_> = written.iter().flat_map(|own| &own.filter).chain(windows).map(|own| own.span).collect();
    let is_at_release = |span: &Span| !on_arrival.iter().any(|own| (own.start..own.end).contains(&span.start));
    let joined = written.iter().zip(sources).filter(|(_, own)| own.is_table());
    let joined = joined.map(|(written, own)| (own.event_type, written.event_type.span));
    let looked_up = draft.lookups.iter().map(|read| (TypeId(read.lookup.table), read.span));
    let tables = joined.chain(looked_up).filter(|(table, _)| draft.layout(*table).is_timed_table());
    let tables = tables.map(|(_, span)| (span, "this reads the table as it stands"));
    let found = tables.chain(draft.fired.iter().map(|(_, span)| (*span, "this asks what has fired")));
    let warn = |(span, what)| {
        Diagnostic::warning(span, format!("{what} when the window is released, and not when each event came"))
            .help("for each event's own, put it in a subquery, and the window after it: `FROM (SELECT …) TUMBLE 1 d`")
    };
    let slips: Vec<_> = found.filter(|(span, _)| is_at_release(span)).map(warn).collect();
    draft.warnings.extend(slips);
}

/// It must be asked while the output's columns still name their sources.
pub fn time_from_elements(draft: &Draft, written: &[&ast::Source], output: &OutputPlan) -> Option<Text> {
    let is_a_list = |own: &Column| {
        written.get(usize::from(own.member)).is_some_and(|own| matches!(own.origin, Origin::Unnest { .. }))
    };
    let reads_elements = |place: usize| output.items[place].columns().iter().any(is_a_list);
    let shape = output.shape().filter(|_| output.grouping.is_none())?;
    draft
        .catalog
        .config
        .senders_time_fields()
        .into_iter()
        .find(|field| shape.position(field).is_some_and(reads_elements))
        .map(Text::from)
}

/// In SQL these clauses would sort and cut the whole union.
pub fn clauses_after_a_union(text: &str, select: &ast::Select) -> Option<Diagnostic> {
    let last = select.union.last().filter(|last| !last.order_by.is_empty() || last.limit.is_some())?;
    let (first, at) = (select.sources[0].event_type.span, last.sources[0].event_type.span);
    let between = text.get(first.end..at.start)?.to_ascii_uppercase();
    let (_, after) = between.rsplit_once("UNION")?;
    let is_bare = after.trim_start().strip_prefix("ALL").is_some_and(|rest| !rest.trim_start().starts_with('('));
    is_bare.then(|| {
        Diagnostic::warning(last.order_by.first().map_or(at, |sort| sort.key.span), "ORDER BY and LIMIT act on the last branch alone")
            .help("for all rows, write `SELECT * FROM (… UNION ALL …) TUMBLE 1 min ORDER BY …`; if the branch is meant, put it in parentheses")
    })
}

fn alias_meant_as_join(text: &str, left: &ast::Source, right: &ast::Source) -> Option<Diagnostic> {
    const KINDS: [(&[&str], &str); 3] = [
        (&["RIGHT", "FULL", "OUTER"], "there is no RIGHT or FULL JOIN: swap the sources and write LEFT JOIN"),
        (&["ANTI", "SEMI"], "write `WHERE [NOT] EXISTS (SELECT … FROM Table …)`"),
        (&["ASOF"], "join a table that is declared with `KEY key TIME ts`"),
    ];
    let alias = left.alias.as_ref()?;
    let (_, instead) = KINDS.iter().find(|(words, _)| words.iter().any(|word| alias.is(word)))?;
    let is_bare = text[left.event_type.span.end..alias.span.end].trim() == alias.text;
    let is_before_join =
        text[alias.span.end..].trim_start().get(..4).is_some_and(|word| word.eq_ignore_ascii_case("JOIN"));
    (is_bare && is_before_join && matches!(right.join, Some((JoinKind::Inner, _)))).then(|| {
        let message = format!("`{}` is read as an alias, so this is an inner join", alias.text);
        Diagnostic::warning(alias.span, message).help(format!("{instead}; if it is an alias, write AS before it"))
    })
}

fn clauses_on_lone_rows(select: &ast::Select, sources: &[SourcePlan], output: &OutputPlan) -> Vec<Diagnostic> {
    let [source] = sources else { return Vec::new() };
    let is_one_group =
        output.grouping.as_ref().is_some_and(|grouping| grouping.keys.iter().all(|key| source.per.contains(key)));
    if !(source.slides() || is_one_group || matches!(source.window, WindowKind::Batch { size: 1, .. })) {
        return Vec::new();
    }
    let (at_source, is_per_key) =
        (select.sources[0].event_type.span, is_one_group && !source.slides() && !source.per.is_empty());
    let frames = if is_per_key {
        "write GROUP BY in the place of PER, which gives each key a frame of its own"
    } else {
        "to act on many rows, give the source a window such as `TUMBLE 1 min`, with GROUP BY if it aggregates"
    };
    let distinct = "to drop repeats, write `ONCE PER columns WITHIN 1 h`, or `QUALIFY ROW_NUMBER() OVER (PARTITION BY columns) = 1`";
    let limit = format!("for the first n rows, write `QUALIFY ROW_NUMBER() OVER () <= n` with no window; {frames}");
    let clauses = [
        output.distinct.then_some(("DISTINCT", at_source, distinct)),
        select.order_by.first().map(|sort| ("ORDER BY", sort.key.span, frames)),
        select.limit.filter(|limit| *limit > 0).map(|_| ("LIMIT", at_source, &*limit)),
    ];
    let warn = |(clause, span, help): (&str, _, &str)| {
        Diagnostic::warning(
            span,
            format!("{clause} acts within a frame, and each frame here has one row, so it does nothing"),
        )
        .help(help)
    };
    clauses.into_iter().flatten().map(warn).collect()
}
