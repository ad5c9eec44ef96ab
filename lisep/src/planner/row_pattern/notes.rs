//! What `explain` says of a row pattern.

use std::collections::BTreeSet;

use epl::ast::Recognition;

use crate::model::Stage;
use crate::plan::RowPatternPlan;
use crate::plan::row_pattern::What;
use crate::planner::notes::filter_note;

/// The variables of these states, for a sentence.
fn names<'a>(plan: &RowPatternPlan, states: impl Iterator<Item = &'a u16>) -> Option<String> {
    let variables: BTreeSet<u16> = states.map(|own| plan.automaton.states[usize::from(*own)].label.variable).collect();
    let names = Vec::from_iter(variables.iter().map(|own| plan.variables[usize::from(*own)].name.to_string()));
    (!names.is_empty()).then(|| names.join(" or "))
}

fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

pub fn describe(written: &Recognition, plan: &RowPatternPlan) -> Vec<(Stage, String)> {
    let states = &plan.automaton.states;
    let filter = written.input.filter.as_ref().map(|own| format!("FILTER {own}{}", filter_note(plan.filter.as_ref())));
    let mut notes = Vec::from_iter(filter);
    notes.push(format!(
        "PATTERN ({}): an automaton of {}",
        written.pattern,
        counted(plan.automaton.after_rows().len(), "state")
    ));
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
        format!(", and {} before them for PREV", counted(plan.rows_behind, "row"))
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
    let ahead = of_measures.fold(plan.rows_ahead, usize::max);
    let longer = states.iter().filter(|own| own.accepts).flat_map(|own| &own.next);
    let forks = states.iter().filter(|own| !own.accepts).filter_map(|own| own.next.split_last());
    let preferred = forks.flat_map(|(_, earlier)| earlier).filter(|own| !states[usize::from(**own)].next.is_empty());
    let reasons = [
        names(plan, longer).map(|names| format!("the row that rules out a longer one, which would go on with {names}")),
        names(plan, preferred)
            .map(|names| format!("a preferred one to fail, which has taken one of its rows as {names}")),
        states.iter().any(|own| own.accepts_at_the_end).then(|| "the end of the partition, for `$`".to_owned()),
        (ahead > 0).then(|| format!("up to {} after it, for NEXT", counted(ahead, "row"))),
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
