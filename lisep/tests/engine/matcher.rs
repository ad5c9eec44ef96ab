//! A brute-force matcher, written from the language's rules alone: no index, no sharing, nothing ever expired.

use proptest::prelude::*;
use serde_json::json;

use crate::{run, seeded, threadless};

const TYPES: [&str; 4] = ["A", "B", "C", "D"];

#[derive(Debug, Clone, Copy)]
struct Event {
    kind: usize,
    k: i64,
    v: i64,
    ts: i64,
}

#[derive(Debug, Clone)]
enum Pattern {
    Operand(usize),
    Or(Vec<Pattern>),
    /// `negated` is a type, and the number of positive parts before it. `test` compares the first operand's `v` with
    /// the last's, or if there is a negated one, with that.
    Group {
        is_sequence: bool,
        parts: Vec<Pattern>,
        using: usize,
        deletes: bool,
        negated: Option<(usize, usize)>,
        test: Option<&'static str>,
    },
}

/// Per positive operand, the number of its event.
type Instance = Vec<Option<usize>>;

fn group(part: impl Strategy<Value = Pattern>) -> impl Strategy<Value = Pattern> {
    let test = prop::option::of(prop_oneof![3 => Just("="), 1 => Just("<")]);
    let drawn = (
        any::<bool>(),
        prop::collection::vec(part, 2..4),
        0..3_usize,
        prop::bool::weighted(0.3),
        prop::option::weighted(0.3, (0..4_usize, 0..2_usize)),
        test,
    );
    drawn.prop_map(|(is_sequence, parts, using, deletes, negated, test)| Pattern::Group {
        negated: negated.filter(|_| is_sequence),
        is_sequence,
        parts,
        using,
        deletes,
        test,
    })
}

fn patterns() -> impl Strategy<Value = Pattern> {
    (0..4_usize).prop_map(Pattern::Operand).prop_recursive(
        2,
        4,
        2,
        |inner| prop_oneof![3 => group(inner.clone()), 1 => prop::collection::vec(inner, 2).prop_map(Pattern::Or)],
    )
}

impl Pattern {
    fn parts(&self) -> &[Pattern] {
        if let Self::Or(parts) | Self::Group { parts, .. } = self { parts } else { &[] }
    }

    fn width(&self) -> usize {
        self.parts().iter().map(Self::width).sum::<usize>().max(1)
    }

    /// Operands are called e0, e1 and so on from `first`.
    fn text(&self, first: usize, conditions: &mut Vec<String>) -> String {
        let offsets = self.parts().iter().scan(first, |next, part| Some(std::mem::replace(next, *next + part.width())));
        let mut parts: Vec<String> =
            self.parts().iter().zip(offsets).map(|(part, first)| part.text(first, conditions)).collect();
        let last = first + self.width() - 1;
        match self {
            Self::Operand(kind) => format!("{} e{first}", TYPES[*kind]),
            Self::Or(_) => format!("OR({})", parts.join(", ")),
            Self::Group { is_sequence, using, deletes, negated, test, .. } => {
                negated
                    .iter()
                    .for_each(|(kind, place)| parts.insert(*place, format!("NOT {} x{first}_{last}", TYPES[*kind])));
                let other = if negated.is_some() { format!("x{first}_{last}") } else { format!("e{last}") };
                conditions.extend(test.map(|test| format!("e{first}.v {test} {other}.v")));
                let consume = if *deletes { "CONSUME DELETE" } else { "" };
                format!(
                    "{}({}) USE {} {consume}",
                    if *is_sequence { "SEQ" } else { "AND" },
                    parts.join(", "),
                    ["EACH", "FIRST", "LAST"][*using]
                )
            }
        }
    }

    /// The node's instances in one partition, in the order they are made.
    fn instances(&self, events: &[Event], key: i64, within: i64) -> Vec<Instance> {
        let made: Vec<_> = self.parts().iter().map(|part| part.instances(events, key, within)).collect();
        let (begin, end) = (
            |one: &Instance| *one.iter().flatten().min().unwrap(),
            |one: &Instance| *one.iter().flatten().max().unwrap(),
        );
        let mut all: Vec<(usize, &Instance)> =
            made.iter().enumerate().flat_map(|(part, own)| own.iter().map(move |one| (part, one))).collect();
        all.sort_by_key(|(_, one)| end(one));
        let (is_sequence, parts, using, deletes, negated, test) = match self {
            Self::Operand(kind) => {
                return (0..events.len())
                    .filter(|n| events[*n].kind == *kind && events[*n].k == key)
                    .map(|n| vec![Some(n)])
                    .collect();
            }
            Self::Or(parts) => {
                let padded = |(taken, one): (usize, &Instance)| {
                    parts
                        .iter()
                        .enumerate()
                        .flat_map(|(part, own)| if part == taken { one.clone() } else { vec![None; own.width()] })
                        .collect()
                };
                return all.into_iter().map(padded).collect();
            }
            Self::Group { is_sequence, parts, using, deletes, negated, test } => {
                (*is_sequence, parts, *using, *deletes, *negated, *test)
            }
        };
        let compares = |a: Option<usize>, b: Option<usize>| {
            test.is_none_or(|test| {
                a.zip(b).is_some_and(
                    |(a, b)| if test == "=" { events[a].v == events[b].v } else { events[a].v < events[b].v },
                )
            })
        };
        let is_valid = |chosen: &Vec<usize>| {
            let whole: Instance = chosen.iter().flat_map(|arrival| all[*arrival].1.clone()).collect();
            let is_against = |x: usize, kind, place: usize| {
                let is_after = if place == 0 {
                    events[end(&whole)].ts - events[x].ts < within
                } else {
                    x > end(all[chosen[place - 1]].1)
                };
                events[x].kind == kind
                    && events[x].k == key
                    && is_after
                    && x < begin(all[chosen[place]].1)
                    && compares(whole[0], Some(x))
            };
            whole.iter().flatten().all(|n| whole.iter().filter(|other| **other == Some(*n)).count() == 1)
                && events[end(&whole)].ts - events[begin(&whole)].ts < within
                && (!is_sequence || chosen.windows(2).all(|pair| end(all[pair[0]].1) < begin(all[pair[1]].1)))
                && negated.map_or(compares(whole[0], whole[whole.len() - 1]), |(kind, place)| {
                    !(0..events.len()).any(|x| is_against(x, kind, place))
                })
        };

        // An event that several operands name is one arrival, known by the first of them.
        let is_operand = |arrival: usize| matches!(parts[all[arrival].0], Self::Operand(_));
        let identity = |arrival: usize| {
            (0..=arrival)
                .find(|other| {
                    *other == arrival || (is_operand(arrival) && is_operand(*other) && all[*other].1 == all[arrival].1)
                })
                .unwrap()
        };
        let identities: Vec<usize> = (0..all.len()).map(identity).collect();
        let (mut held, mut found) = (Vec::<usize>::new(), Vec::new());
        for arrival in (0..all.len()).filter(|arrival| identities[*arrival] == *arrival) {
            held.extend((0..all.len()).filter(|other| identities[*other] == arrival));
            let is_recent = |one: &&usize| events[end(all[arrival].1)].ts - events[begin(all[**one].1)].ts < within;
            let extend = |sofar: Vec<Vec<usize>>, part| {
                sofar
                    .iter()
                    .flat_map(|head| {
                        held.iter()
                            .filter(is_recent)
                            .filter(|one| all[**one].0 == part)
                            .map(move |one| [&head[..], &[*one]].concat())
                    })
                    .collect()
            };
            let mut candidates: Vec<Vec<usize>> = (0..parts.len()).fold(vec![vec![]], extend);
            candidates.retain(|chosen| chosen.iter().any(|one| identities[*one] == arrival) && is_valid(chosen));
            let taken = match using {
                0 => &candidates[..],
                1 => &candidates[..candidates.len().min(1)],
                _ => &candidates[candidates.len().saturating_sub(1)..],
            };
            held.retain(|one| !deletes || taken.iter().flatten().all(|used| identities[*used] != identities[*one]));
            found.extend(taken.iter().map(|chosen| chosen.iter().flat_map(|one| all[*one].1.clone()).collect()));
        }
        found
    }
}

fn streams(longest: usize) -> impl Strategy<Value = Vec<Event>> {
    prop::collection::vec((0..4_usize, prop::bool::weighted(0.2), 0..3_i64, 0..3_i64), longest / 2..longest).prop_map(
        |drawn| {
            drawn
                .into_iter()
                .scan(0, |ts, (kind, k, v, gap)| {
                    Some(Event { kind, k: k.into(), v, ts: std::mem::replace(ts, *ts + gap) })
                })
                .collect()
        },
    )
}

fn sent(events: &[Event]) -> Vec<serde_json::Value> {
    let all =
        events.iter().enumerate().map(|(n, e)| json!({"_type": TYPES[e.kind], "n": n, "k": e.k, "v": e.v, "ts": e.ts}));
    all.chain([json!({"_type": "Later", "ts": 1_000_000})]).collect()
}

fn check(rules: &[Pattern], events: &[Event], within: i64) {
    let text = |rule: &Pattern| {
        let mut conditions = vec!["[k]".to_owned()];
        let (pattern, columns) = (
            rule.text(0, &mut conditions),
            (0..rule.width()).map(|operand| format!("e{operand}.n")).collect::<Vec<_>>(),
        );
        format!("EACH {pattern} WHERE {} WITHIN {within} ms DO SELECT {};\n", conditions.join(", "), columns.join(", "))
    };
    let script: String = rules.iter().map(text).collect();
    let mut expected = Vec::new();
    for (number, rule) in rules.iter().enumerate() {
        expected.extend((0..2).flat_map(|key| rule.instances(events, key, within)).map(|found| (number + 1, found)));
    }
    expected.sort_by_key(|(_, found)| found.iter().flatten().max().copied());
    let expected: Vec<_> = expected
        .into_iter()
        .map(|(rule, found)| (format!("s{rule}"), found.iter().map(|n| json!(n)).collect::<Vec<_>>()))
        .collect();
    for optimise in [true, false] {
        assert!(
            run(threadless().optimise_patterns(optimise).max_matches(1 << 30), &script, &sent(events)) == expected,
            "optimise {optimise}:\n{script}"
        );
    }
}

proptest! {
    #![proptest_config(seeded(250))]

    #[test]
    fn nested_patterns_with_a_common_part(common in patterns(), others in prop::collection::vec(group(patterns()), 1..4), events in streams(36), within in 2..9_i64) {
        let with_common = |mut rule: Pattern| {
            if let Pattern::Group { parts, .. } = &mut rule {
                parts[0] = common.clone();
            }
            rule
        };
        check(&others.into_iter().map(with_common).collect::<Vec<_>>(), &events, within);
    }
}

proptest! {
    #![proptest_config(seeded(25))]

    #[test]
    fn flat_patterns_that_hold_enough_to_be_indexed(rules in prop::collection::vec(group((0..4_usize).prop_map(Pattern::Operand)), 1..3), events in streams(130)) {
        check(&rules, &events, 60);
    }

    #[test]
    fn runs_and_absences(events in streams(400), within in 5..150_i64) {
        let next = |from: usize, kind| (from + 1..events.len()).find(|n| events[*n].kind == kind && events[*n].v == events[from].v && events[*n].ts - events[from].ts < within);
        let starts = || (0..events.len()).filter(|n| events[*n].kind == 0);
        let mut runs: Vec<_> = starts().filter_map(|a| Some((next(a, 1)?, a))).collect();
        runs.sort_unstable();
        let script = format!("EACH SEQ(A a, B b) USE NEXT WHERE a.v = b.v WITHIN {within} ms DO SELECT a.n;
            EACH SEQ(A a, NOT B b) WHERE a.v = b.v WITHIN {within} ms DO SELECT a.n;
            UNMATCHED SEQ(A a, B b) WHERE a.v = b.v WITHIN {within} ms DO SELECT a.n;
            EACH SEQ(A a, B b) WHERE a.v = b.v WITHIN {within} ms DO SELECT a.n");
        for optimise in [true, false] {
            let rows = run(threadless().optimise_patterns(optimise), &script, &sent(&events));
            let of = |rule: &'static str| rows.iter().filter(move |row| row.0 == rule).map(|row| row.1[0].as_u64().unwrap() as usize);
            prop_assert!(of("s1").eq(runs.iter().map(|(_, a)| *a)));
            prop_assert!(of("s2").eq(starts().filter(|a| next(*a, 1).is_none())) && of("s3").eq(of("s2")));
        }
    }
}
