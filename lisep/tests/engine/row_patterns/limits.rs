//! Row patterns that are very large, very long, or explode.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use lisep::{Config, Engine, Value};
use serde_json::{Value as Json, json};

use crate::sql::outcome;
use crate::threadless;

fn counting(clauses: &str) -> String {
    format!("SELECT n FROM A MATCH_RECOGNIZE (PARTITION BY k MEASURES COUNT(*) AS n {clauses})")
}

fn events(values: impl IntoIterator<Item = (&'static str, i64)>) -> Vec<Json> {
    values.into_iter().zip(0..).map(|((k, v), ts)| json!({"k": k, "v": v, "ts": ts})).collect()
}

#[test]
fn a_pattern_that_is_too_large_is_refused() {
    let letters = |count: usize, after: &str| Vec::from_iter((0..count).map(|at| format!("V{at}{after}"))).join(", ");
    let engine = Engine::init(threadless()).unwrap();
    let create = |pattern: &str| engine.create_statement(&counting(&format!("PATTERN ({pattern})")), [], None);
    for pattern in [
        "A{1000000}".to_owned(),
        "A{0,18446744073709551615}".to_owned(),
        "(((){1000000}){1000000}){1000000}".to_owned(),
        "(A?){9000}".to_owned(),
        format!("PERMUTE({})", letters(20, "")),
        format!("PERMUTE({})", letters(12, "+")),
        format!("PERMUTE({})", ["()*"; 16].join(", ")),
        format!("{}A{}", "(".repeat(100_000), ")".repeat(100_000)),
        format!("{}A{}", "(".repeat(40), "){2,}".repeat(40)),
        letters(300, "").replace(',', ""),
    ] {
        let error = create(&pattern).unwrap_err().to_string();
        assert!(error.contains("limit of"), "{error}");
    }
    for pattern in [
        "A{10000}".to_owned(),
        format!("PERMUTE({})", letters(10, "")),
        format!("{}A{}", "(".repeat(50), ")*".repeat(50)),
    ] {
        create(&pattern).unwrap();
    }
}

/// How often conditions are tested, per row of a run of 1s that a 0 ends.
fn tests_per_row(clauses: &str, length: usize) -> (f64, Json) {
    let tests = Arc::new(AtomicUsize::new(0));
    let counter = Arc::clone(&tests);
    let config = threadless().max_instances(10).function("seen", move |values: &[Value]| {
        counter.fetch_add(1, Ordering::Relaxed);
        values[0].clone()
    });
    let (rows, notices) =
        outcome(config, &counting(clauses), &events(std::iter::repeat_n(("a", 1), length).chain([("a", 0)])));
    assert_eq!(notices, [""; 0], "{clauses}");
    (tests.load(Ordering::Relaxed) as f64 / length as f64, rows)
}

#[test]
fn a_long_run_costs_the_same_per_row() {
    for (clauses, matches) in [
        ("PATTERN ((A | B)+ C) DEFINE A AS seen(v) = 1, B AS seen(v) = 1, C AS seen(v) = 0", 1),
        ("PATTERN ((A | B)+ C) DEFINE A AS seen(v) = 1, B AS seen(v) = PREV(v), C AS seen(v) = 2", 0),
        ("PATTERN ((A+)+ (A A)+ C) WITHIN 1 h DEFINE A AS seen(v) = 1, C AS v = 2", 0),
        ("PATTERN (S A+ C) WITHIN 1 s DEFINE A AS seen(v) = 1, C AS v = 2", 0),
        ("PATTERN (A+ C | A) WITHIN 1 s DEFINE A AS seen(v) = 1, C AS v = 2", 20_000),
        ("PATTERN (A+ C | A) DEFINE A AS seen(v) = 1, C AS v = 2", 20_000),
        ("AFTER MATCH SKIP TO NEXT ROW PATTERN (A+ C) DEFINE A AS seen(v) = 1, C AS v = 2", 0),
        ("PATTERN (A+ C) DEFINE A AS seen(v) = 1, C AS v > A.v", 0),
        ("PATTERN ((A | B)+ C) DEFINE A AS seen(v) = 1, B AS v = 2, C AS v = 0 AND SUM(A.v) > 5", 1),
    ] {
        let ((short, _), (long, rows)) = (tests_per_row(clauses, 2000), tests_per_row(clauses, 20_000));
        assert!(long < short * 1.05 + 2.0 && long < 12.0, "{short} and {long} for {clauses}");
        assert_eq!(rows.as_array().unwrap().len(), matches, "{clauses}");
    }
}

/// Key `bad` has so many 1s, among which key `good` has 1, 0 twice.
fn beside_a_good_key(config: Config, clauses: &str, length: usize) -> (Json, Vec<String>) {
    let half = || std::iter::repeat_n(("bad", 1), length / 2).chain([("good", 1), ("good", 0)]);
    outcome(config, &counting(clauses), &events(half().chain(half())))
}

#[test]
fn an_exploding_partition_is_cut_off_and_the_others_go_on() {
    let doubling =
        "PATTERN ((A | B)+ C) DEFINE A AS v = 1, B AS v = 1, C AS v = 0 AND LEN(ARRAY_AGG(CLASSIFIER())) > 1";
    let (rows, notices) = beside_a_good_key(threadless().max_instances(1000), doubling, 20_000);
    assert_eq!(rows, json!([2, 2]));
    assert!(
        notices[0].starts_with("the partition of key `bad` was cut off")
            && notices[0].contains("more than 1000 partial"),
        "{notices:?}"
    );
    assert!((5..15).contains(&notices.len()), "it rests twice as long each time: {notices:?}");

    let square = "PATTERN (A+ C) DEFINE A AS v = 1 AND COUNT(*) > 0, C AS v = 0";
    let (rows, notices) = beside_a_good_key(threadless().max_instances(10), square, 4000);
    assert_eq!((rows, notices.len()), (json!([2, 2]), 1));
    assert!(notices[0].contains("100 times `max_instances` tests"), "{notices:?}");

    let overlapping = "ALL ROWS PER MATCH AFTER MATCH SKIP TO NEXT ROW PATTERN (A+) DEFINE A AS v = 1";
    let (rows, notices) = beside_a_good_key(threadless().max_instances(1000), overlapping, 200);
    assert!(rows.as_array().unwrap().len() < 1500 && notices[0].contains("rows more than it held"), "{notices:?}");
}

#[test]
fn the_rest_of_a_run_that_was_cut_off_is_no_match() {
    let runs = [1, 1, 1, 1, 1, 1, 1, 0, 1, 1, 0].map(|v| ("a", v));
    let (rows, notices) = outcome(
        threadless().max_window_events(4),
        &counting("PATTERN (A+ C) DEFINE A AS v = 1, C AS v = 0"),
        &events(runs),
    );
    assert_eq!((rows, notices.len()), (json!([3]), 1));
    assert!(notices[0].contains("`max_window_events`"), "{notices:?}");
}

#[test]
fn a_key_is_held_only_while_it_could_matter() {
    for (clauses, keys) in [
        ("PATTERN (A B) DEFINE A AS v = 1", 1),
        ("PATTERN (A B) DEFINE A AS v > PREV(v)", 3),
        ("PATTERN (A B) WITHIN 2 ms DEFINE A AS v > PREV(v)", 2),
    ] {
        let engine = Engine::init(threadless()).unwrap();
        engine.create_statements(&counting(clauses), []).unwrap();
        engine.sender("A").unwrap().send_slice(&events([("a", 0), ("b", 0), ("c", 1)])).unwrap();
        assert_eq!(
            engine.stats().statements.iter().map(|own| (own.events, own.keys)).next(),
            Some((3, keys)),
            "{clauses}"
        );
    }
}

#[test]
fn patterns_may_read_patterns_as_deep_as_subqueries_go() {
    let wrap =
        |input: String, _| format!("(SELECT v FROM {input} MATCH_RECOGNIZE (MEASURES A.v + 1 AS v PATTERN (A)))");
    let script = format!("SELECT v FROM {}", (0..60).fold("A".to_owned(), wrap));
    assert_eq!(outcome(threadless(), &script, &events([("a", 1)])), (json!([61]), Vec::new()));
}

#[test]
fn a_key_is_shown_as_its_match_has_it() {
    let events = [json!(1), json!(1), json!(1.0), json!(1)].map(|k| json!({"k": k}));
    let (rows, _) = outcome(threadless(), "SELECT k FROM A MATCH_RECOGNIZE (PARTITION BY k PATTERN (A B))", &events);
    assert_eq!(rows, json!([1, 1.0]));
}
