//! Which matches become rows, when, and in what order: contexts, deadlines, `IF` and `EACH`.

use serde_json::{Value as Json, json};

use super::partition::{Instance, Partition, begin, end};
use super::rule::{Case, Context, Event, Pattern, Rule, Terminator, Trigger};
use super::{Row, Tally};

/// A time, and a step at that time.
type Moment = (i64, Step);

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Step {
    Deadlines,
    Event(usize),
    EndOfInput,
}

/// An instance of a context, or all of the input for a rule that has none.
struct Scope {
    initiator: Option<usize>,
    seen: Vec<usize>,
    closes: Moment,
}

/// A match, and the moment at which it is certain.
struct Match {
    made: Moment,
    instance: Instance,
}

pub fn rows(case: &Case, tally: &Tally) -> Vec<Row> {
    let mut rows = Vec::new();
    for (number, rule) in case.rules.iter().enumerate() {
        let context = case.context.filter(|_| rule.is_in_context);
        for scope in scopes(case, context) {
            let is_terminated = scope.closes.1 != Step::EndOfInput;
            for Match { made, instance } in matches(case, rule, &scope, tally) {
                // With a `WITHIN`, an absence has a deadline of its own, even one that falls on the instance's end.
                let is_settled_by_end = rule.within.is_none() && made == scope.closes;
                let waits = rule.is_deferred || is_settled_by_end;
                if waits && is_terminated && context.is_some_and(|context| context.discards) {
                    tally.count("discarded matches", true);
                    continue;
                }
                tally.count("rows", true);
                tally.count("rows in a context", rule.is_in_context);
                tally.count("rows with a run of several", instance.iter().any(|events| events.len() > 1));
                tally.count("absences at their own deadline", made.1 == Step::Deadlines && !is_settled_by_end);
                tally.count("absences settled by an event", is_settled_by_end && made.1 != Step::Deadlines);
                tally.count("absences settled by a duration", is_settled_by_end && made.1 == Step::Deadlines);
                tally.count("rows deferred to a terminator", rule.is_deferred && is_terminated);
                tally.count("rows deferred to the end of input", rule.is_deferred && !is_terminated);
                // What ends at one moment in one rule goes in the order it began.
                let (moment, began) =
                    if waits { (scope.closes, scope.initiator.unwrap()) } else { (made, end(&instance)) };
                let values = values(&case.events, rule, &scope, &instance);
                rows.push(((moment, number, began), (format!("s{}", number + 1), moment.0, values)));
            }
        }
    }
    rows.sort_by_key(|(order, _)| *order);
    rows.into_iter().map(|(_, row)| row).collect()
}

/// In the order they open.
fn scopes(case: &Case, context: Option<Context>) -> Vec<Scope> {
    let (events, end_of_input) = (&case.events, (case.end(), Step::EndOfInput));
    let Some(context) = context else {
        return vec![Scope { initiator: None, seen: (0..events.len()).collect(), closes: end_of_input }];
    };
    let moment = |n: usize| (events[n].ts, Step::Event(n));
    let is = |Trigger(kind, v), n: usize| events[n].kind == kind && v.is_none_or(|v| events[n].v == v);
    let mut scopes = Vec::<Scope>::new();
    for initiator in (0..events.len()).filter(|n| is(context.initiator, *n)) {
        if scopes.iter().any(|open| open.seen.contains(&initiator)) {
            continue;
        }
        let of_its_key = (initiator..events.len()).filter(|n| !context.is_keyed || events[*n].g == events[initiator].g);
        let closes = match context.terminator {
            Terminator::Event(trigger) => {
                of_its_key.clone().skip(1).find(|n| is(trigger, *n)).map_or(end_of_input, moment)
            }
            Terminator::After(duration) => (events[initiator].ts + duration, Step::Deadlines).min(end_of_input),
        };
        scopes.push(Scope {
            initiator: Some(initiator),
            seen: of_its_key.filter(|n| moment(*n) < closes).collect(),
            closes,
        });
    }
    scopes
}

/// A rule's matches in one scope, in the order they are made.
fn matches(case: &Case, rule: &Rule, scope: &Scope, tally: &Tally) -> Vec<Match> {
    let events = &case.events[..];
    let key = |n: &usize| if rule.is_partitioned { events[*n].k } else { 0 };
    let order = |found: &Match| (found.made, end(&found.instance));
    let mut all = Vec::new();
    for own in 0..2 {
        let seen = scope.seen.iter().copied().filter(|n| key(n) == own).collect();
        let partition = Partition { events, seen, initiator: scope.initiator, within: rule.within, tally };
        let settle = |instance: Instance| {
            let made = match &rule.pattern {
                Pattern::Group(group) if group.looks_ahead() => {
                    let deadline = rule
                        .within
                        .map_or(scope.closes, |within| (events[begin(&instance)].ts + within, Step::Deadlines));
                    let comes = deadline <= scope.closes && deadline.1 != Step::EndOfInput;
                    (comes && !partition.is_spoilt(group, &instance)).then_some(deadline)?
                }
                _ => (events[end(&instance)].ts, Step::Event(end(&instance))),
            };
            Some(Match { made, instance })
        };
        let mut matches: Vec<_> = partition.instances(&rule.pattern).into_iter().filter_map(settle).collect();
        matches.retain(|found| !rule.has_if || found.instance[0].iter().map(|n| events[*n].v).sum::<i64>() > 0);
        matches.sort_by_key(order);
        all.extend(matches.into_iter().take(if rule.reports_each { usize::MAX } else { 1 }));
    }
    all.sort_by_key(order);
    all
}

/// The columns that the rule's text selects.
fn values(events: &[Event], rule: &Rule, scope: &Scope, instance: &Instance) -> Vec<Json> {
    let mut values = Vec::new();
    for (operand, own) in rule.pattern.operands().iter().zip(instance) {
        let vs = || own.iter().map(|n| events[*n].v);
        values.extend(match operand.repetition {
            None => vec![json!(own.first())],
            Some(_) if own.is_empty() => vec![Json::Null, json!(0), Json::Null, Json::Null, Json::Null],
            Some(_) => {
                vec![json!(own), json!(own.len()), json!(vs().sum::<i64>()), json!(vs().max()), json!(vs().next_back())]
            }
        });
    }
    values.extend(scope.initiator.map(Json::from));
    values
}
