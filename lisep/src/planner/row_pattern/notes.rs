//! What `explain` says of a row pattern, and what creating one warns of.

use std::collections::BTreeSet;

use epl::Diagnostic;
use epl::ast::{Quantifier, Recognition, RowPattern, RowPatternKind, RowsPerMatch};

use crate::model::Stage;
use crate::plan::RowPatternPlan;
use crate::plan::row_pattern::{Automaton, State, What};
use crate::planner::notes::filter_note;

fn after_rows(plan: &RowPatternPlan) -> &[State] {
    &plan.automaton.states[usize::from(Automaton::ELSEWHERE) + 1..]
}

fn has_a_loop(plan: &RowPatternPlan) -> bool {
    after_rows(plan).iter().any(|state| state.closes_a_loop)
}

/// The variables whose rows could take a match that has been found further, or another way.
fn rivals(plan: &RowPatternPlan) -> Vec<String> {
    let states = &plan.automaton.states;
    let of_state = |state: &State| {
        let preferred =
            if state.accepts { &state.next[..] } else { state.next.split_last().map_or(&[][..], |(_, rest)| rest) };
        let preferred = preferred.iter().map(|next| &states[usize::from(*next)]);
        Vec::from_iter(preferred.filter(|next| state.accepts || !next.accepts).map(|next| next.label.variable))
    };
    let variables: BTreeSet<u16> = states.iter().flat_map(of_state).collect();
    variables.iter().map(|own| plan.variables[usize::from(*own)].name.to_string()).collect()
}

fn rows(count: usize) -> String {
    if count == 1 { "1 row".to_owned() } else { format!("{count} rows") }
}

pub fn describe(written: &Recognition, plan: &RowPatternPlan) -> Vec<(Stage, String)> {
    let states = &plan.automaton.states;
    let filter = written.input.filter.as_ref().map(|own| format!("FILTER {own}{}", filter_note(plan.filter.as_ref())));
    let mut notes = Vec::from_iter(filter);
    notes.push(format!("PATTERN ({}): an automaton of {} states", written.pattern, after_rows(plan).len()));
    let recalling =
        Vec::from_iter(plan.variables.iter().filter(|own| own.recalls != 0).map(|own| own.name.to_string()));
    notes.push(match &recalling[..] {
        [] => "partial matches in one state are kept once".to_owned(),
        _ => format!(
            "partial matches are kept apart by what the conditions of {} recall (`max_instances`)",
            recalling.join(", ")
        ),
    });
    let behind = if plan.rows_behind > 0 {
        format!(", and {} before them for PREV", rows(plan.rows_behind))
    } else {
        String::new()
    };
    notes.push(format!("a partition holds the rows of the earliest match that is open{behind}"));

    let of_measures = plan
        .measures
        .reads
        .iter()
        .filter(|read| read.what != What::Classifier)
        .map(|read| read.shift.max(0).unsigned_abs());
    let (ahead, rivals) = (of_measures.fold(plan.rows_ahead, usize::max), rivals(plan));
    let reasons = [
        (!rivals.is_empty())
            .then(|| format!("the row that rules out a preferred one, which goes on with {}", rivals.join(" or "))),
        states.iter().any(|own| own.accepts_at_the_end).then(|| "the end of the partition, for `$`".to_owned()),
        (ahead > 0).then(|| format!("up to {} more, for NEXT", rows(ahead))),
        states
            .iter()
            .any(|own| own.next.len() + usize::from(own.accepts) > 1)
            .then(|| "one that began earlier and is still open".to_owned()),
    ];
    let waits = Vec::from_iter(reasons.into_iter().flatten().map(|reason| format!("a match waits for {reason}")));
    let end = match written.within {
        _ if waits.is_empty() => "a match is reported at its last row".to_owned(),
        Some(within) => format!("{within} after its first row, it waits no more"),
        None => "with no WITHIN, only the end of input cuts a wait short".to_owned(),
    };
    notes.into_iter().chain(waits).chain([end]).map(|note| (Stage::From, note)).collect()
}

/// The variable, if the part repeats one with no condition as often as it can.
fn takes_every_row<'a>(part: &'a RowPattern, plan: &RowPatternPlan) -> Option<&'a str> {
    let RowPatternKind::Repeated(inner, Quantifier { most: None, is_greedy: true, .. }) = &part.kind else {
        return None;
    };
    let inner = if let RowPatternKind::Excluded(shown) = &inner.kind { shown } else { inner };
    let RowPatternKind::Variable(name) = &inner.kind else { return None };
    let variable = plan.variables.iter().find(|own| own.name.as_str() == Some(&name.text))?;
    (variable.recalling.is_empty() && variable.plain.iter().all(|own| *own == crate::expr::Expr::of(true)))
        .then_some(&name.text)
}

pub fn warnings(written: &Recognition, plan: &RowPatternPlan) -> Vec<Diagnostic> {
    let (states, span, parts) = (&plan.automaton.states, written.pattern.span, written.pattern.all());
    let (first, is_bounded) = (&states[usize::from(Automaton::AT_THE_START)], plan.within.is_some());
    let mut warnings = Vec::new();
    if first.next.is_empty() && !first.accepts {
        warnings.push(
            Diagnostic::warning(span, "this pattern can never match")
                .help("`^` stands before a partition's first row, and `$` after its last"),
        );
    } else if states[usize::from(Automaton::ELSEWHERE)].accepts && written.rows == RowsPerMatch::One {
        warnings.push(
            Diagnostic::warning(
                span,
                "this pattern can match no rows, so a row that starts no match gives an empty one",
            )
            .help("write `+` for `*`, so that it needs a row"),
        );
    }
    // To take all rows that are within the bound is a sound end for a pattern.
    let is_followed = |part: &RowPattern| {
        parts.iter().any(|other| other.span.start >= part.span.end && other.kind != RowPatternKind::End)
    };
    if let Some((part, name)) = parts
        .iter()
        .filter(|part| !is_bounded || is_followed(part))
        .find_map(|part| Some((part, takes_every_row(part, plan)?)))
    {
        let until = if is_bounded { "its WITHIN has run out" } else { "the input ends" };
        warnings.push(
            Diagnostic::warning(part.span, format!("`{name}` takes every row, so a match waits until {until}")).help(
                format!(
                    "write `{part}?` to stop as soon as the rest can match, or give `{name}` a condition in DEFINE"
                ),
            ),
        );
    } else if !is_bounded && !states.iter().any(|own| own.accepts) && !first.next.is_empty() {
        warnings.push(
            Diagnostic::warning(span, "with no WITHIN, `$` holds only when the input ends")
                .help("add `WITHIN 10 min` after the PATTERN"),
        );
    } else if !is_bounded
        && (has_a_loop(plan)
            || (!plan.key.is_empty()
                && (plan.keeps_idle_keys || after_rows(plan).iter().any(|own| !own.next.is_empty()))))
    {
        let held = if has_a_loop(plan) {
            "a match can hold any number of rows"
        } else {
            "a quiet partition is never forgotten"
        };
        warnings.push(
            Diagnostic::warning(span, format!("with no WITHIN, {held}, so its state can grow without bound"))
                .help("add `WITHIN 1 h` after the PATTERN"),
        );
    }
    warnings
}
