//! Planning `MATCH_RECOGNIZE`.

mod automaton;
mod notes;
mod reads;
mod slips;

use std::sync::Arc;

use epl::Diagnostic;
use epl::ast::{self, Name, Origin, Recognition, RowPatternKind, RowsPerMatch};

use super::bind::{Binder, Fetches, Matching, Member, Navigation, looks_ahead};
use super::draft::{Draft, positive};
use super::keys::{demand, of_operator};
use super::over::{is_the_time, may_be_the_time};
use super::{Planned, refuse, split};
use crate::expr::{Aspect, Column, Expr};
use crate::plan::row_pattern::{Measures, Memory, Scope, Skip};
use crate::plan::{Columns, Needs, OutputPlan, Partitioning, Plan, RowPatternPlan, Source, TypeId, Unsplit};
use crate::time::NEVER;
use crate::value::{Shape, Text, same_name};
use reads::{Reads, column};

pub use slips::of_classifiers;

/// With the subsets. A held row has a byte for its variable.
const MOST_VARIABLES: usize = 256;
/// Of fields, variables and aggregates in `MEASURES` and `DEFINE`.
const MOST_READS: usize = 4096;
const MOST_RECALLED: usize = 20_000;

/// The clauses' expressions, over logical columns.
struct Bound {
    filter: Option<Expr>,
    key: Vec<Expr>,
    order: Option<Expr>,
    matching: Matching,
    /// By variable.
    conditions: Vec<Option<Expr>>,
    /// The output's, but for the fields of an input that has no fixed ones.
    columns: Vec<(Text, Made)>,
    shows_whole_events: bool,
}

/// What a column is made of.
enum Made {
    Key(usize),
    Event(Expr),
    Measure(Expr),
}

pub fn plan(draft: &mut Draft, written: &Recognition, input: TypeId, expires: i64) -> Planned<Plan> {
    check_clauses(draft, written, input)?;
    let (matching, scopes) = name_variables(written)?;
    let skip_target = match &written.skip {
        ast::Skip::ToFirst(name) | ast::Skip::ToLast(name) => Some(member_of(&matching, name, scopes.len())?),
        _ => None,
    };
    let Bound { filter, key, order, matching, conditions, columns, shows_whole_events } =
        bind(draft, written, input, matching, scopes[0].len())?;
    let partitioning = partitioning(draft, written, input, &key, &columns);

    let within = written.within.as_ref().map(positive).transpose()?;
    let fields = Fetches(vec![Expr::NULL; 1 + usize::from(within.is_some())]);
    let (memory, measures) = (Memory::default(), Measures { rows: written.rows, ..Measures::default() });
    let mut reads =
        Reads { matching: &matching, scopes: &scopes, fields, memory, measures, rows_behind: 0, rows_ahead: 0 };
    let variables: Vec<_> =
        conditions.iter().enumerate().map(|(at, own)| reads.variable(at, &matching.names[at], own.as_ref())).collect();
    let output = lay_out_columns(&mut reads, columns, shows_whole_events);
    let skip = match (&written.skip, skip_target) {
        (skip, Some(member)) => {
            let target = Navigation {
                member,
                is_first: matches!(skip, ast::Skip::ToFirst(_)),
                is_final: true,
                ..Navigation::default()
            };
            Skip::To(reads.anchor_of_measures(target), skip.to_string())
        }
        (ast::Skip::ToNextRow, _) => Skip::ToNextRow,
        _ => Skip::PastLastRow,
    };
    let number_of = |name: &Name| matching.member_named(&name.text).map_or(0, |member| member as u16 - 1);
    let automaton =
        automaton::compile(&written.pattern, &number_of, &Vec::from_iter(variables.iter().map(|own| own.recalls)))?;

    let Reads { fields: Fetches(fields), memory, measures, rows_behind, rows_ahead, .. } = reads;
    if memory.cells > MOST_RECALLED {
        return refuse(
            written.span,
            format!("the LASTs in DEFINE together go back further than the limit of {MOST_RECALLED} rows"),
        );
    }
    let counts = |expr: &Expr| expr.columns().iter().any(|own| own.member == RowPatternPlan::MATCH_NUMBER);
    let tests = variables.iter().flat_map(|own| own.plain.iter().chain(&own.recalling));
    let conditions_count_matches =
        tests.chain(memory.totals.iter().map(|(own, _)| &own.aggregate.argument)).any(counts);
    let counts_matches = conditions_count_matches
        || measures.columns.iter().chain(measures.totals.iter().map(|own| &own.aggregate.argument)).any(counts);
    let has_start = written.pattern.all().iter().any(|own| own.kind == RowPatternKind::Start);
    let reads_times = fields
        .iter()
        .chain(&filter)
        .chain(&key)
        .chain(&order)
        .any(|expr| expr.contains(&|inner| matches!(inner, Expr::Aspect(_, Aspect::Begin | Aspect::End))));
    let split = split::of_key(input, &key, None, "it has no PARTITION BY");
    let split =
        Some(split.and_then(|split| if expires == NEVER { Ok(split) } else { Err(Unsplit("it has EXPIRES_ON")) }));
    let pattern = RowPatternPlan {
        event_type: input,
        keeps_idle_keys: rows_behind > 0 || counts_matches || has_start || order.is_some(),
        expires_last: !draft.layout(input).is_public(),
        filter,
        key,
        order,
        fields,
        within,
        expires,
        automaton,
        variables,
        memory,
        measures,
        skip,
        rows_behind,
        rows_ahead,
        conditions_count_matches,
    };
    draft.warnings.extend(slips::of_pattern(written, &pattern));
    let (notes, needs) =
        (notes::describe(written, &pattern), Needs { time: reads_times || expires != NEVER, ..Needs::default() });
    let plain = Plan::new(Source::RowPattern(Arc::new(pattern)), vec![input], output.width(), output);
    Ok(Plan { uses_time: within.is_some(), needs, partitioning, split, notes, ..plain })
}

fn check_clauses(draft: &Draft, written: &Recognition, input: TypeId) -> Planned<()> {
    let excluded = written.pattern.all().into_iter().find(|own| matches!(own.kind, RowPatternKind::Excluded(_)));
    if let Some(window) = &written.input.window {
        return Err(Diagnostic::error(window.span, "the input of MATCH_RECOGNIZE takes no window")
            .help("write `WITHIN 5 min` after the PATTERN, and PARTITION BY for the key"));
    } else if matches!(written.input.origin, Origin::Unnest { .. }) || draft.layout(input).table_key().is_some() {
        return Err(Diagnostic::error(
            written.input.event_type.span,
            "MATCH_RECOGNIZE reads an event type or a subquery",
        )
        .help("put a join or an UNNEST in a subquery"));
    } else if let Some(sort) = written.order_by.iter().find(|sort| sort.descending) {
        return Err(looks_ahead(sort.key.span, "DESC")
            .help("rows are matched in the order in which they come, so turn the pattern round"));
    } else if let Some(excluded) = excluded.filter(|_| written.rows == RowsPerMatch::AllWithUnmatched) {
        return Err(Diagnostic::error(excluded.span, "WITH UNMATCHED ROWS gives every row, so none can be excluded")
            .help("select CLASSIFIER(), and test it in WHERE"));
    } else if written.rows == RowsPerMatch::One && written.measures.is_empty() && written.partition_by.is_empty() {
        return Err(Diagnostic::error(written.span, "these matches have no columns")
            .help("write MEASURES, such as `COUNT(*) AS n`, or ALL ROWS PER MATCH"));
    }
    Ok(())
}

/// One of the first `members`.
fn member_of(matching: &Matching, name: &Name, members: usize) -> Planned<usize> {
    matching.member_named(&name.text).filter(|member| *member < members).ok_or_else(|| {
        let names = matching.names[..members - 1].iter().map(String::as_str);
        Diagnostic::error(name.span, format!("the pattern has no variable `{}`", name.text)).suggest(&name.text, names)
    })
}

/// The variables in the order in which they first stand, then the subsets, and each member's scope.
fn name_variables(written: &Recognition) -> Planned<(Matching, Vec<Scope>)> {
    let mut matching = Matching::default();
    let add = |matching: &mut Matching, name: &Name| {
        matching.names.push(name.text.clone());
        match matching.names.len() {
            ..=MOST_VARIABLES => Ok(()),
            _ => refuse(
                name.span,
                format!("this pattern has more variables and subsets than the limit of {MOST_VARIABLES}"),
            ),
        }
    };
    for part in written.pattern.all() {
        if let RowPatternKind::Variable(name) = &part.kind
            && !matching.names.contains(&name.text)
        {
            slips::check_name(name, written)?;
            add(&mut matching, name)?;
        }
    }
    let count = matching.names.len();
    let scope = |members: &[usize]| (1..=count).map(|member| members.contains(&member)).collect();
    let mut scopes: Vec<Scope> = [vec![true; count]].into_iter().chain((1..=count).map(|own| scope(&[own]))).collect();
    for (name, members) in &written.subsets {
        if matching.names.contains(&name.text) {
            return refuse(name.span, format!("there is already a variable or a subset `{}`", name.text));
        }
        scopes
            .push(scope(&members.iter().map(|own| member_of(&matching, own, count + 1)).collect::<Planned<Vec<_>>>()?));
        add(&mut matching, name)?;
    }
    Ok((matching, scopes))
}

fn bind(
    draft: &mut Draft,
    written: &Recognition,
    input: TypeId,
    matching: Matching,
    variables: usize,
) -> Planned<Bound> {
    let source = &written.input;
    let member = Member::new(source.alias.iter().cloned().collect(), source.event_type.clone(), input);
    let mut binder = Binder::new(draft, vec![member.clone()]);
    binder.own = Some(0);
    let filter = source.filter.as_ref().map(|filter| binder.condition(filter)).transpose()?;
    let sort_keys: Vec<_> = written.order_by.iter().map(|sort| sort.key.clone()).collect();
    written.partition_by.iter().chain(&sort_keys).for_each(|key| binder.warn_of_quoted_field(key));
    let (key, order) = (binder.exprs(&written.partition_by)?, binder.exprs(&sort_keys)?);
    let is_timed = written.within.is_some() && !order.is_empty();
    let first_of_its_own =
        order.iter().position(|own| !key.contains(own)).filter(|_| binder.draft.layout(input).is_public());
    if let Some(at) = first_of_its_own.filter(|at| is_timed && !may_be_the_time(&binder, &order[*at..])) {
        binder.draft.warnings.push(
            Diagnostic::warning(sort_keys[at].span, "WITHIN goes by the event's time, and this ORDER BY names something else")
                .help("make it the time, with `TIME field` in CREATE EVENT or the setting `time_field`; or leave ORDER BY out"),
        );
    }
    let name_of = |binder: &Binder, key| binder.label_of(key).name.unwrap_or_else(|| "".into());
    let mut columns: Vec<_> =
        written.partition_by.iter().enumerate().map(|(at, own)| (name_of(&binder, own), Made::Key(at))).collect();
    let shows_rows = written.rows != RowsPerMatch::One;
    let sorted =
        sort_keys.iter().zip(&order).filter(|(own, _)| shows_rows && matches!(own.kind, ast::ExprKind::Path(_)));
    columns.extend(sorted.map(|(own, bound)| (name_of(&binder, own), Made::Event(bound.clone()))));
    // Where late events are skipped, time needs no check.
    let order = match &order[..] {
        _ if order.is_empty() || (is_timed && is_the_time(&binder, &order)) => None,
        [only] => Some(only.clone()),
        _ => Some(Expr::List(order)),
    };

    let aliased =
        |name: &String| Member { aliases: vec![Name { text: name.clone(), span: written.span }], ..member.clone() };
    binder.members.extend(matching.names.iter().map(aliased));
    let members: Vec<_> = written
        .definitions
        .iter()
        .map(|(name, _)| member_of(&matching, name, variables + 1))
        .collect::<Planned<_>>()?;
    binder.matching = Some(matching);
    for (at, (measure, name)) in written.measures.iter().enumerate().take(MOST_READS + 1) {
        if written.measures[..at].iter().any(|(_, other)| other.is(&name.text))
            || ["_type", "_time"].contains(&&*name.text)
        {
            return refuse(name.span, format!("`{}` already names a column", name.text));
        }
        columns.retain(|(own, _)| !name.is(own));
        columns.push((name.text.as_str().into(), Made::Measure(binder.expr(measure)?)));
    }
    binder.matching.iter_mut().for_each(|own| own.is_in_define = true);
    let mut conditions = vec![None; variables];
    for ((name, condition), member) in written.definitions.iter().zip(members) {
        if conditions[member - 1].replace(binder.condition(condition)?).is_some() {
            return Err(Diagnostic::error(name.span, format!("`{}` is defined twice", name.text))
                .help("join the conditions with AND"));
        }
    }
    let matching = binder.matching.take().unwrap_or_default();
    binder.draft.warnings.extend(slips::of_conditions(written, &matching, &conditions));
    if matching.reads.len() + matching.totals.len() + written.measures.len() > MOST_READS {
        return refuse(
            written.span,
            format!("this has more measures, navigations and aggregates than the limit of {MOST_READS}"),
        );
    } else if binder.uses_causes {
        return Err(Diagnostic::error(written.span, "a row pattern cannot test causes")
            .help("write a rule, in which `a -> b` does"));
    }

    let mut shows_whole_events = false;
    for field in if shows_rows { binder.all_fields(0, written.span) } else { Vec::new() } {
        shows_whole_events |= field.label.name.is_none();
        columns.extend(field.label.name.map(|name| (name, Made::Event(field.value.expr))));
    }
    let mut seen = ahash::AHashSet::new();
    columns.retain(|(name, _)| seen.insert(name.to_lowercase()));
    Ok(Bound { filter, key, order, matching, conditions, columns, shows_whole_events })
}

fn partitioning(
    draft: &mut Draft,
    written: &Recognition,
    input: TypeId,
    key: &[Expr],
    columns: &[(Text, Made)],
) -> Partitioning {
    // The rows of all variables are of one partition.
    let ties = draft.lookups.iter_mut().flat_map(|own| own.ties.iter_mut().flatten());
    ties.for_each(|(field, _)| field.members = 0..1);
    let field_of = |part: &Expr| match part {
        Expr::Column(Column { slot, .. }) => Some(&*draft.layout(input).fields[*slot as usize].name),
        _ => None,
    };
    let fields: Vec<_> = key.iter().filter_map(field_of).map(|field| (field, field)).collect();
    let mut partitioning =
        of_operator(input, demand("this MATCH_RECOGNIZE", written.span, "add KEY_FIELD to its PARTITION BY"), &fields);
    let is_shown = |name: &Text| columns.iter().any(|(own, made)| matches!(made, Made::Key(_)) && same_name(own, name));
    partitioning.columns.retain(|(label, _)| label.name.as_ref().is_some_and(is_shown));
    partitioning
}

fn lay_out_columns(reads: &mut Reads, columns: Vec<(Text, Made)>, shows_whole_events: bool) -> OutputPlan {
    let is_measure = |(_, made): &(Text, Made)| matches!(made, Made::Measure(_));
    let first = columns.iter().position(is_measure).unwrap_or(0);
    reads.measures.measured = first..first + columns.iter().filter(|own| is_measure(own)).count();
    let (names, made): (Vec<_>, Vec<_>) = columns.into_iter().unzip();
    for made in made.into_iter().chain(shows_whole_events.then(|| Made::Event(Expr::aspect(0, Aspect::Whole)))) {
        let own = match made {
            Made::Key(at) => column(RowPatternPlan::KEY, at),
            Made::Event(of_event) => reads.near(&of_event, 0),
            Made::Measure(measure) => reads.measure(measure),
        };
        reads.measures.columns.push(own);
    }
    reads.measures.names = shows_whole_events.then(|| names.clone());
    let mut output = OutputPlan { is_made_by_from: true, ..OutputPlan::passing(Shape::of(names)) };
    if shows_whole_events {
        (output.items, output.columns, output.causes) =
            (vec![Expr::slot(0)], Columns::Varying(Vec::new()), vec![Expr::slot(1)]);
    }
    output
}
