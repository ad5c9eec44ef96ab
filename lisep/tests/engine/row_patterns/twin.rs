//! A backtracking matcher, which searches from the start again after every event.

use std::cell::Cell;
use std::collections::BTreeSet;

use serde_json::{Value as Json, json};

use super::generate::{Pattern, Statement, VARIABLES};

#[derive(Debug, Clone, Copy)]
pub struct Row {
    pub id: usize,
    pub time: i64,
    pub v: i64,
}

/// What is taken to follow the rows that have come.
#[derive(Clone, Copy, PartialEq)]
enum Future {
    Nothing,
    /// More rows, which meet any condition.
    Rows,
    /// For `$` nothing, but `NEXT` is in doubt.
    MaybeNothing,
}

#[derive(Clone, Default)]
struct Path {
    /// Each with whether it is excluded.
    labels: Vec<(char, bool)>,
    is_excluding: bool,
    is_supposed: bool,
    needs_more_rows: bool,
    has_ended: bool,
}

type Then<'a> = &'a dyn Fn(Path) -> Option<Path>;

struct Search<'a> {
    statement: &'a Statement,
    rows: &'a [Row],
    start: usize,
    number: i64,
    future: Future,
    fuel: &'a Cell<u32>,
}

impl Search<'_> {
    fn best(&self) -> Option<Path> {
        self.follow(&self.statement.pattern, Path::default(), &Some)
    }

    fn follow(&self, pattern: &Pattern, mut path: Path, then: Then) -> Option<Path> {
        self.fuel.set(self.fuel.get().checked_sub(1)?);
        let (at, is_excluding) = (self.start + path.labels.len(), path.is_excluding);
        match pattern {
            Pattern::Variable(_) if at == self.rows.len() => (self.future == Future::Rows && !path.has_ended)
                .then(|| then(Path { needs_more_rows: true, ..path }))?,
            Pattern::Variable(name) => {
                path.labels.push((*name, is_excluding));
                let truth = self.holds(&path.labels);
                (truth != Some(false))
                    .then(|| then(Path { is_supposed: path.is_supposed || truth.is_none(), ..path }))?
            }
            Pattern::Start => (at == 0).then(|| then(path))?,
            Pattern::End => {
                let holds = at == self.rows.len() && (self.future != Future::Rows || path.needs_more_rows);
                holds.then(|| then(Path { has_ended: true, ..path }))?
            }
            Pattern::Sequence(parts) => self.in_order(&Vec::from_iter(parts), path, then),
            Pattern::Choice(parts) => parts.iter().find_map(|part| self.follow(part, path.clone(), then)),
            Pattern::Permute(parts) => {
                let orders = [[0, 1, 2], [0, 2, 1], [1, 0, 2], [1, 2, 0], [2, 0, 1], [2, 1, 0]];
                orders.iter().find_map(|order| {
                    self.in_order(&Vec::from_iter(order.iter().filter_map(|at| parts.get(*at))), path.clone(), then)
                })
            }
            Pattern::Excluded(inner) => {
                self.follow(inner, Path { is_excluding: true, ..path }, &|path| then(Path { is_excluding, ..path }))
            }
            Pattern::Repeated { .. } => self.repeat(pattern, 0, path, then),
        }
    }

    fn in_order(&self, parts: &[&Pattern], path: Path, then: Then) -> Option<Path> {
        let Some((first, rest)) = parts.split_first() else { return then(path) };
        self.follow(first, path, &|path| self.in_order(rest, path, then))
    }

    fn repeat(&self, pattern: &Pattern, count: usize, path: Path, then: Then) -> Option<Path> {
        let Pattern::Repeated { inner, fewest, most, is_greedy } = pattern else { unreachable!() };
        let after = |next: Path| {
            if count >= *fewest && next.labels.len() == path.labels.len() {
                then(next)
            } else {
                self.repeat(pattern, count + 1, next, then)
            }
        };
        let again = || most.is_none_or(|most| count < most).then(|| self.follow(inner, path.clone(), &after))?;
        let stop = || (count >= *fewest).then(|| then(path.clone()))?;
        if *is_greedy { again().or_else(stop) } else { stop().or_else(again) }
    }

    /// For the last of the labels. `None` if only a row that is yet to come can tell.
    fn holds(&self, labels: &[(char, bool)]) -> Option<bool> {
        let (at, rows) = (self.start + labels.len() - 1, &self.rows[self.start..]);
        let values_of = |names: &str| {
            Vec::from_iter(labels.iter().zip(rows).filter(|((name, _), _)| names.contains(*name)).map(|(_, row)| row.v))
        };
        let v = self.rows[at].v;
        let differs = |other: Option<&i64>| other.is_some_and(|other| *other != v);
        let back = |distance| at.checked_sub(distance).map(|at| &self.rows[at].v);
        let ahead = |at: usize, test: &dyn Fn(i64) -> bool| {
            self.rows.get(at).map(|row| test(row.v)).or((self.future == Future::Nothing).then_some(false))
        };
        let variable = VARIABLES.iter().position(|name| *name == labels[labels.len() - 1].0).unwrap();
        Some(match self.statement.conditions[variable] {
            "TRUE" => true,
            "v >= 1" => v >= 1,
            "v = 0" => v == 0,
            "v = 5" => v == 5,
            "v % 2 = 0" => v % 2 == 0,
            "v > PREV(v)" => back(1).is_some_and(|before| v > *before),
            "v <> PREV(v, 2)" => differs(back(2)),
            "NEXT(v) > v" => ahead(at + 1, &|next| next > v)?,
            "NEXT(v, 2) <> v AND v > 1" => v > 1 && ahead(at + 2, &|next| next != v)?,
            "v <> A.v" => differs(values_of("A").last()),
            "v <> LAST(U.v, 1)" => differs(values_of("AB").iter().nth_back(1)),
            "v >= FIRST(v)" => v >= rows[0].v,
            "v <> FIRST(B.v, 1)" => differs(values_of("B").get(1)),
            "NEXT(FIRST(v), 2) > 1" => ahead(self.start + 2, &|third| third > 1)?,
            "SUM(v) < 14" => values_of("ABC").iter().sum::<i64>() < 14,
            "COUNT(A.*) < 3" => values_of("A").len() < 3,
            "COUNT(DISTINCT U.v) = 2" => BTreeSet::from_iter(values_of("AB")).len() == 2,
            "PREV(CLASSIFIER()) <> 'A'" => labels.iter().nth_back(1).is_some_and(|(name, _)| *name != 'A'),
            "PREV(CLASSIFIER(B)) = 'A'" => {
                labels.iter().rposition(|(name, _)| *name == 'B').is_some_and(|at| at > 0 && labels[at - 1].0 == 'A')
            }
            "v + MATCH_NUMBER() > 3" => v + self.number > 3,
            other => panic!("the twin does not know `{other}`"),
        })
    }

    /// `None` while a later row could change it.
    fn outcome(self) -> Option<Option<Path>> {
        let best = self.best();
        if self.future == Future::Nothing {
            return Some(best);
        }
        let at_the_end = Self { future: Future::MaybeNothing, ..self }.best();
        let is_sure = best.iter().all(|best| !best.needs_more_rows && !best.is_supposed);
        (is_sure && at_the_end.map(|own| own.labels) == best.clone().map(|own| own.labels)).then_some(best)
    }
}

#[derive(Default)]
pub struct Partition {
    pub rows: Vec<Row>,
    start: usize,
    matched_until: usize,
    matches: i64,
    /// Of `AFTER MATCH SKIP`.
    pub faults: usize,
}

impl Partition {
    /// The rows that are settled now. `fuel` bounds the search, and is 0 if it was not enough.
    pub fn settle(
        &mut self,
        statement: &Statement,
        key: usize,
        is_final: impl Fn(Row) -> bool,
        fuel: &Cell<u32>,
    ) -> Vec<Json> {
        let mut out = Vec::new();
        while let Some(first) = self.rows.get(self.start) {
            let future = if is_final(*first) { Future::Nothing } else { Future::Rows };
            let search =
                Search { statement, rows: &self.rows, start: self.start, number: self.matches + 1, future, fuel };
            let Some(outcome) = search.outcome() else { break };
            let Some(Path { labels, .. }) = outcome else {
                if statement.rows.ends_with("UNMATCHED ROWS") && self.start >= self.matched_until {
                    out.push(json!([key, first.id, null, null, null, null, null, null, null]));
                }
                self.start += 1;
                continue;
            };
            let Some(rows) = self.rows_of(statement, key, &labels, future) else { break };
            out.extend(rows);
            (self.matches, self.matched_until) = (self.matches + 1, self.matched_until.max(self.start + labels.len()));
            let target = match statement.skip {
                _ if labels.is_empty() => Some(1),
                "PAST LAST ROW" => Some(labels.len()),
                "TO NEXT ROW" => Some(1),
                "TO FIRST B" => labels.iter().position(|(name, _)| *name == 'B').filter(|at| *at > 0),
                _ => labels.iter().rposition(|(name, _)| *name != 'C').filter(|at| *at > 0),
            };
            (self.start, self.faults) =
                (self.start + target.unwrap_or(labels.len()), self.faults + usize::from(target.is_none()));
        }
        out
    }

    /// `None` if a measure needs a row that may yet come.
    fn rows_of(&self, statement: &Statement, key: usize, labels: &[(char, bool)], future: Future) -> Option<Vec<Json>> {
        let places = |names: &str, seen: usize| {
            Vec::from_iter((0..seen).filter(|at| names.contains(labels[*at].0)).map(|at| self.start + at))
        };
        let id = |at: &usize| self.rows.get(*at).map(|row| row.id);
        let row = |seen: usize| {
            let of_a = places("A", seen);
            let neighbour =
                of_a.last().and_then(|at| at.checked_add_signed(if statement.measures_next { 2 } else { -2 }));
            let own = (!statement.rows.starts_with("ONE")).then(|| id(&(self.start + seen.max(1) - 1)));
            let sum = of_a.iter().map(|at| self.rows[*at].v).reduce(|sum, v| sum + v);
            let (first, last) =
                (places("B", labels.len()).first().map(id), places("AB", seen).iter().nth_back(1).map(id));
            let name = labels[..seen].last().map(|(name, _)| name);
            (future == Future::Nothing || neighbour < Some(self.rows.len())).then(|| {
                json!([key, own, self.matches + 1, name, first, last, sum, labels.len(), neighbour.as_ref().map(id)])
            })
        };
        match labels {
            [] if statement.rows.ends_with("EMPTY MATCHES") => Some(Vec::new()),
            _ if labels.is_empty() || statement.rows.starts_with("ONE") => Some(vec![row(labels.len())?]),
            _ => (1..=labels.len()).filter(|seen| !labels[seen - 1].1).map(row).collect(),
        }
    }
}
