//! A brute-force matcher, written from the language's rules alone: no index, no sharing, no timers.
//!
//! It leaves out a nested node's own `WITHIN`, negated groups, `INTERVAL`, `AT` and `ONCE`. `CAPACITY` meets `USE NEXT`
//! only in nodes of up to two positive parts.

mod generate;
mod partition;
mod reports;
mod rule;

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::sync::mpsc;

use lisep::{Engine, listener};
use proptest::prelude::*;
use proptest::test_runner::TestRunner;
use serde_json::{Value as Json, json};

use self::generate::{Mix, streams};
use self::rule::Case;
use crate::{run, seeded, threadless};

/// Its rule, its time in milliseconds, and its values.
type Row = (String, i64, Vec<Json>);

/// How often the model met each situation, which shows that a comparison was not an empty one.
#[derive(Debug, Default)]
struct Tally(RefCell<BTreeMap<String, usize>>);

impl Tally {
    fn count(&self, situation: &str, is_met: bool) {
        *self.0.borrow_mut().entry(situation.to_owned()).or_default() += usize::from(is_met);
    }

    #[track_caller]
    fn assert_at_least(&self, least: usize, situations: &[&str]) {
        for situation in situations {
            assert!(self.0.borrow().get(*situation) >= Some(&least), "too few {situation}: {self:#?}");
        }
    }
}

fn engine_rows(case: &Case, optimise: bool) -> Vec<Row> {
    let engine = Engine::init(threadless().optimise_patterns(optimise).max_matches(1 << 30)).unwrap();
    let (sender, rows) = mpsc::channel();
    let listener = listener(move |rows| {
        for row in rows {
            let values = row.values().iter().map(|value| json!(value)).collect();
            sender.send((row.statement().to_string(), row.time().unwrap().as_micros() / 1000, values)).unwrap();
        }
    });
    engine.create_statements(&case.script(), [listener]).unwrap_or_else(|error| panic!("{error}\n{}", case.script()));
    case.input().iter().for_each(|event| engine.send_event(event["_type"].as_str().unwrap(), event).unwrap());
    engine.clean_up().unwrap();
    rows.try_iter().collect()
}

fn compare_with_the_engine(cases: u32, mix: &Mix) -> Tally {
    let tally = Tally::default();
    let outcome = TestRunner::new(seeded(cases)).run(&mix.cases(), |case| {
        let expected = reports::rows(&case, &tally);
        for optimise in [true, false] {
            let rows = engine_rows(&case, optimise);
            let same = rows.iter().zip(&expected).take_while(|(row, expected)| row == expected).count();
            let (row, expected) = (rows.get(same), expected.get(same));
            prop_assert_eq!(row, expected, "row {}, optimise {}:\n{}", same, optimise, case.script());
        }
        Ok(())
    });
    outcome.unwrap_or_else(|failure| panic!("{failure}"));
    tally
}

const PLAIN: Mix = Mix {
    nesting: 0.25,
    negation: 0.3,
    repetition: 0.0,
    capacity: 0.0,
    most: 1..4,
    context: 0.0,
    no_within: 0.0,
    within: 2..12,
    events: 18..40,
};

#[test]
fn nested_patterns_with_a_common_part() {
    let tally = compare_with_the_engine(700, &Mix { nesting: 0.4, within: 2..9, ..PLAIN });
    tally.assert_at_least(100, &["rows", "absences at their own deadline"]);
}

#[test]
fn flat_patterns_that_hold_enough_to_be_indexed() {
    let mix = Mix { nesting: 0.0, within: 60..61, events: 65..130, ..PLAIN };
    compare_with_the_engine(40, &mix).assert_at_least(1000, &["rows"]);
}

#[test]
fn long_runs_and_large_capacities() {
    let mix =
        Mix { nesting: 0.0, repetition: 0.3, capacity: 0.6, most: 6..14, within: 70..100, events: 80..130, ..PLAIN };
    let situations = ["rows with a run of several", "evictions with WITHIN", "evictions by AGING"];
    compare_with_the_engine(60, &mix).assert_at_least(50, &situations);
}

#[test]
fn rules_in_contexts() {
    let mix =
        Mix { nesting: 0.15, negation: 0.5, repetition: 0.1, capacity: 0.15, context: 0.9, no_within: 0.5, ..PLAIN };
    let situations = [
        "rows in a context",
        "rows deferred to a terminator",
        "rows deferred to the end of input",
        "discarded matches",
        "absences at their own deadline",
        "absences settled by an event",
        "absences settled by a duration",
    ];
    compare_with_the_engine(2000, &mix).assert_at_least(50, &situations);
}

#[test]
fn repetitions() {
    let mix = Mix { repetition: 0.6, capacity: 0.25, context: 0.2, no_within: 0.15, within: 5..16, ..PLAIN };
    compare_with_the_engine(1200, &mix)
        .assert_at_least(100, &["rows with a run of several", "evictions from a repetition"]);
}

#[test]
fn capacities() {
    let mix = Mix { repetition: 0.1, capacity: 0.85, context: 0.2, no_within: 0.4, within: 4..16, ..PLAIN };
    let situations = [
        "rows",
        "evictions with WITHIN",
        "evictions without WITHIN",
        "evictions by AGING",
        "evictions under USE Each",
        "evictions under USE First",
        "evictions under USE Last",
        "evictions under USE Next",
        "evictions under CONSUME DELETE",
    ];
    compare_with_the_engine(1200, &mix).assert_at_least(100, &situations);
}

proptest! {
    #![proptest_config(seeded(25))]

    #[test]
    fn runs_and_absences(events in streams(200..400), within in 5..150_i64) {
        let next = |from: usize, kind| (from + 1..events.len()).find(|n| events[*n].kind == kind && events[*n].v == events[from].v && events[*n].ts - events[from].ts < within);
        let starts = || (0..events.len()).filter(|n| events[*n].kind == 0);
        let mut runs: Vec<_> = starts().filter_map(|a| Some((next(a, 1)?, a))).collect();
        runs.sort_unstable();
        let script = format!("EACH SEQ(A a, B b) USE NEXT WHERE a.v = b.v WITHIN {within} ms DO SELECT a.n;
            EACH SEQ(A a, NOT B b) WHERE a.v = b.v WITHIN {within} ms DO SELECT a.n;
            UNMATCHED SEQ(A a, B b) WHERE a.v = b.v WITHIN {within} ms DO SELECT a.n;
            EACH SEQ(A a, B b) WHERE a.v = b.v WITHIN {within} ms DO SELECT a.n");
        let input = Case { context: None, rules: Vec::new(), events: events.clone(), silence: 1_000_000 }.input();
        for optimise in [true, false] {
            let rows = run(threadless().optimise_patterns(optimise), &script, &input);
            let of = |rule: &'static str| rows.iter().filter(move |row| row.0 == rule).map(|row| row.1[0].as_u64().unwrap() as usize);
            prop_assert!(of("s1").eq(runs.iter().map(|(_, a)| *a)));
            prop_assert!(of("s2").eq(starts().filter(|a| next(*a, 1).is_none())) && of("s3").eq(of("s2")));
        }
    }
}
