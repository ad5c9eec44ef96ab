//! After a limit, rows may be missing and that is reported, but none is made from part of a window, run or summary.

use lisep::{Config, Engine, NoticeKind, WhenFull};
use proptest::prelude::*;
use serde_json::{Value as Json, json};

use crate::{recorder, seeded, settings, threadless};

type Rows = Vec<(String, Vec<Json>)>;

/// The rows and the messages of limits. The engine is restored from a snapshot before event number `restart`.
fn outcome(config: &Config, script: &str, events: &[Json], restart: Option<usize>) -> (Rows, Vec<String>) {
    let (mut engine, (listener, rows)) = (Engine::init(config.clone()).unwrap(), recorder());
    let watch = |engine: &Engine| engine.subscribe_to_notices(10_000, WhenFull::Block).unwrap();
    let mut notices = vec![watch(&engine)];
    engine.create_statements(script, [listener.clone()]).unwrap();
    for (number, event) in events.iter().enumerate() {
        if restart == Some(number) {
            engine = Engine::restore(config.clone(), &engine.suspend().unwrap(), [listener.clone()]).unwrap();
            notices.push(watch(&engine));
        }
        engine.send_event(event["_type"].as_str().unwrap(), event).unwrap();
    }
    engine.clean_up().unwrap();
    let limits = notices.into_iter().flatten().filter(|notice| notice.kind() == NoticeKind::Limit);
    (rows.try_iter().collect(), limits.map(|notice| notice.message().to_owned()).collect())
}

fn values(rows: Rows) -> Json {
    rows.into_iter().map(|(_, values)| Json::from(values)).collect()
}

fn at(times: impl IntoIterator<Item = i64>) -> Vec<Json> {
    times.into_iter().map(|ts| json!({"_type": "A", "ts": ts, "k": 1, "v": ts})).collect()
}

#[test]
fn an_oversized_window_gives_no_row_and_the_next_one_is_whole() {
    let events = at((0..9).chain([100, 101, 300]));
    let expected = [
        ("SELECT LENGTH(COLLECT(v)) FROM A TUMBLE 100 ms", json!([[2], [1]])),
        ("SELECT COUNT(DISTINCT v) FROM A TUMBLE 100 ms PER k", json!([[2], [1]])),
        ("SELECT LENGTH(COLLECT(v)) FROM A SESSION 50 ms PER k", json!([[2], [1]])),
        ("SELECT FIRST(v), MEDIAN(v) FROM A BATCH 10", json!([[101, 200.5]])),
        ("SELECT COUNT(*) FROM A LAST 50 ms", json!([[1], [2], [3], [4], [5], [1], [2], [1]])),
        ("SELECT COUNT(*) FROM A LAST 6", json!([[1], [2], [3], [4], [5]])),
    ];
    for (statement, expected) in expected {
        let (rows, limits) = outcome(&threadless().max_window_events(5), statement, &events, None);
        assert_eq!(values(rows), expected, "{statement}");
        assert!(matches!(&limits[..], [only] if only.contains("max_window_events")), "{statement}: {limits:?}");
    }
}

#[test]
fn a_window_of_exactly_the_limit_is_whole() {
    for window in ["LAST 5", "LAST 5 EXCLUDING CURRENT", "LAST 5 ms", "BATCH 5", "TUMBLE 5 ms", "HOP 5 ms EVERY 1 ms"] {
        let statement = format!("SELECT MEDIAN(v) FROM A {window}");
        let run = |config: Config| outcome(&config, &statement, &at(0..20), None);
        assert_eq!(run(threadless().max_window_events(5)), run(threadless()), "{window}");
    }
}

#[test]
fn aggregates_that_keep_no_values_never_meet_the_limit() {
    for window in ["BATCH 30", "TUMBLE 30 ms", "HOP 30 ms EVERY 2 ms", "SESSION 5 ms PER k"] {
        let statement =
            format!("SELECT COUNT(*), COUNT(DISTINCT k), AVG(v), MAX(v), STDDEV(v), LAST(v) FROM A {window}");
        let run = |config: Config| outcome(&config, &statement, &at(0..70), None);
        let limited = run(threadless().max_window_events(if window.starts_with("HOP") { 15 } else { 2 }));
        assert!(!limited.0.is_empty() && limited.1.is_empty(), "{window}: {limited:?}");
        assert_eq!(limited, run(threadless()), "{window}");
    }
}

const STATEMENTS: [&str; 49] = [
    "SELECT k, MEDIAN(v) FROM A TUMBLE 10 ms GROUP BY k",
    "SELECT COLLECT(v), WINDOW_END() FROM A HOP 12 ms EVERY 3 ms",
    "SELECT k, MEDIAN(v), WINDOW_END() FROM A HOP 12 ms EVERY 5 ms WHERE v % 4 > 0 GROUP BY k",
    "SELECT k, COUNT(DISTINCT v), WINDOW_END() FROM A HOP 8 ms EVERY 12 ms PER k",
    "SELECT k, COUNT(DISTINCT v) FROM A SESSION 3 ms PER k",
    "SELECT COUNT(*), MIN(v) FROM A TUMBLE 10 ms",
    "SELECT k, COUNT(*), SUM(v) FROM A TUMBLE 20 ms PER k",
    "SELECT v FROM A TUMBLE 10 ms ORDER BY v DESC LIMIT 1",
    "SELECT COUNT(*), FIRST(v), WINDOW_END() FROM A HOP 12 ms EVERY 3 ms",
    "SELECT k, COUNT(*), MAX(v), WINDOW_END() FROM A HOP 12 ms EVERY 4 ms GROUP BY k",
    "SELECT v, WINDOW_END() FROM A HOP 24 ms EVERY 8 ms PER k ORDER BY v LIMIT 1",
    "SELECT COUNT(*), WINDOW_END() FROM A HOP 8 ms EVERY 12 ms",
    "SELECT COUNT(*), FIRST(v) FROM A SESSION 3 ms",
    "SELECT k, COLLECT(v) FROM A BATCH 6 PER k IDLE 8 ms",
    "SELECT v, COUNT(*), MIN(v) FROM A LAST 8 ms",
    "SELECT v, SUM(v) FROM A LAST 16 ms PER k EXCLUDING CURRENT",
    "SELECT v, k, COUNT(*) FROM A LAST 6 GROUP BY k",
    "SELECT v, PREV(v, 5) FROM A LAST 10 ms",
    "SELECT a.v, b.v FROM A a LAST 10 ms JOIN B b TUMBLE 10 ms ON a.k = b.k",
    "SELECT a.v, b.v FROM A a LAST 10 ms LEFT JOIN B b LAST 10 ms ON a.k = b.k",
    "SELECT a.v, b.v FROM A a BATCH 1 LEFT JOIN B b TUMBLE 10 ms ON a.k = b.k",
    "SELECT a.v, b.v FROM A a BATCH 2 LEFT JOIN B b SESSION 4 ms PER k ON a.k = b.k",
    "SELECT COUNT(*), MAX(a.v) FROM A a TUMBLE 8 ms, B b TUMBLE 8 ms",
    "SELECT COUNT(*), MAX(a.v) FROM A a BATCH 2, B b HOP 12 ms EVERY 4 ms",
    "SELECT COUNT(*) FROM A a HOP 10 ms EVERY 5 ms JOIN B b HOP 10 ms EVERY 5 ms ON a.k = b.k",
    "SELECT a.v, b.v FROM A a HOP 10 ms EVERY 5 ms LEFT JOIN B b HOP 10 ms EVERY 5 ms ON a.k = b.k",
    "SELECT b.v, a.v FROM B b TUMBLE 20 ms PER k IDLE 4 ms LEFT JOIN A a TUMBLE 20 ms PER k IDLE 4 ms ON a.k = b.k",
    "SELECT b.v, a.v FROM B b BATCH 9 PER k IDLE 4 ms LEFT JOIN A a BATCH 9 PER k IDLE 4 ms ON a.k = b.k",
    "EACH SEQ(A a, B b) USE FIRST DO SELECT a.v, b.v",
    "EACH SEQ(A a, B b) USE FIRST WITHIN 10 ms DO SELECT a.v, b.v",
    "EACH SEQ(C c, A a, B b) USE LAST WHERE a.k = b.k WITHIN 10 ms DO SELECT c.v, a.v, b.v",
    "EACH SEQ(C c, A a, B b) USE NEXT WITHIN 10 ms DO SELECT c.v, a.v, b.v",
    "EACH SEQ(SEQ(A a, B b), C c) USE FIRST WITHIN 10 ms DO SELECT a.v, b.v, c.v",
    "P = PCMPR(A, k, v) GAP 6 ms",
    "G = GCMPR(A, v, k) WITHIN 20 ms",
    "EACH SEQ(A{2,} a, B b) WITHIN 10 ms DO SELECT a.v, b.v",
    "EACH SEQ(C c, A{2,} a, B b) WITHIN 10 ms DO SELECT c.v, a.v, b.v",
    "EACH SEQ(A{2,} a, B b) WHERE [k] DO SELECT a.v, b.v",
    "EACH SEQ(C c, A{1,} a, B b) DO SELECT c.v, a.v, b.v",
    "EACH SEQ(C c, NOT A a, B b) WHERE a.k = c.k WITHIN 10 ms DO SELECT c.v, b.v",
    "EACH SEQ(NOT A a, B b) WHERE a.k = b.k WITHIN 10 ms DO SELECT b.v",
    "EACH AND(B b, NOT A a) WHERE a.k = b.k WITHIN 10 ms DO SELECT b.v",
    "EACH SEQ(A a, NOT C) WITHIN 10 ms DO SELECT a.v",
    "EACH SEQ(C c, NOT SEQ(A, B)) WITHIN 10 ms DO SELECT c.v",
    "EACH SEQ(NOT SEQ(A, B), C c) WITHIN 10 ms DO SELECT c.v",
    "EACH SEQ(SEQ(A{2,} a, B b), C c) WITHIN 12 ms DO SELECT a.v, b.v, c.v",
    "UNMATCHED SEQ(A a, B b) WHERE [k] WITHIN 10 ms DO SELECT a.v",
    "UNMATCHED AND(B b, A a) WHERE a.k = b.k WITHIN 10 ms DO SELECT b.v",
    "UNMATCHED SEQ(C c, AND(A a, B b)) WITHIN 10 ms DO SELECT c.v",
];

/// Bursts and lulls, so that limits are passed and windows then recover.
fn streams() -> impl Strategy<Value = Vec<Json>> {
    let (gap, kind) = (
        prop_oneof![6 => 0..2_i64, 2 => 2..6_i64, 1 => 6..40_i64],
        prop::sample::select(&["A", "A", "A", "B", "B", "C"]),
    );
    prop::collection::vec((gap, kind, 0..2), 20..90).prop_map(|steps| {
        let mut ts = 0;
        let event = |(v, (gap, kind, k))| {
            ts += gap;
            json!({"_type": kind, "ts": ts, "k": k, "v": v})
        };
        steps.into_iter().enumerate().map(event).collect()
    })
}

proptest! {
    #![proptest_config(seeded(60))]

    #[test]
    fn a_limit_only_takes_rows_away(events in streams(), limit in 2..6_usize, restart in 0..60_usize) {
        for statement in STATEMENTS {
            let (all, _) = outcome(&threadless(), statement, &events, None);
            let config = threadless().max_window_events(limit).max_instances(limit).max_join_rows(2 * limit);
            let (rows, limits) = outcome(&config, statement, &events, None);
            let mut rest = all.iter();
            for row in &rows {
                prop_assert!(rest.any(|whole| whole == row), "{}: {:?} is not among {:?}", statement, row, all);
            }
            prop_assert!(rows == all || !limits.is_empty(), "{}: rows went in silence", statement);
            prop_assert_eq!(outcome(&config, statement, &events, Some(restart)), (rows, limits), "{}", statement);
        }
    }
}

/// A table of ten rows, and then two events.
fn table_and_events() -> Vec<Json> {
    (0..10).map(|n| json!({"_type": "T", "n": n})).chain(at([1, 2])).collect()
}

const CHAIN: &str = "CREATE TABLE T (n INT) KEY n;
    INSERT INTO B SELECT a.v FROM A a CROSS JOIN T t;
    INSERT INTO C SELECT b.v FROM B b CROSS JOIN T t;
    SELECT c.v FROM C c CROSS JOIN T t";

#[test]
fn what_one_event_gives_rise_to_is_bounded_and_the_next_event_starts_afresh() {
    for config in settings() {
        let per_statement = |limit| {
            let (rows, limits) = outcome(&config.clone().max_derived_events(limit), CHAIN, &table_and_events(), None);
            assert!(limits.iter().all(|message| message.contains("max_derived_events")));
            (["s1", "s2", "s3"].map(|name| rows.iter().filter(|row| row.0 == name).count()), limits.len())
        };
        assert_eq!(per_statement(1110), ([20, 200, 2000], 0));
        assert_eq!(per_statement(1109), ([20, 200, 1980], 2));
        assert_eq!(per_statement(150), ([20, 200, 80], 2));
    }
}

#[test]
fn a_chain_that_multiplies_without_joins_is_bounded_too() {
    let doubling =
        (0..40).flat_map(|depth| [0, 1].map(|_| format!("INSERT INTO T{} SELECT v FROM T{depth};", depth + 1)));
    let events = [json!({"_type": "T0", "v": 1})];
    let (rows, limits) = outcome(&threadless().max_derived_events(1000), &doubling.collect::<String>(), &events, None);
    assert!((1000..3000).contains(&rows.len()) && !limits.is_empty(), "{} rows, {limits:?}", rows.len());
}

#[test]
fn deadlines_and_the_end_of_input_may_derive_any_number_of_events() {
    let script = "INSERT INTO B SELECT v FROM A TUMBLE 20 ms; SELECT COUNT(*) FROM B TUMBLE 20 ms";
    let (rows, limits) = outcome(&threadless().max_derived_events(3), script, &at(0..30), None);
    let counts = rows.into_iter().filter(|row| row.0 == "s2").collect();
    assert_eq!((values(counts), limits), (json!([[20], [10]]), vec![]));
}
