//! The short ways that most events take, each beside the long way that it stands for.

use std::sync::mpsc;

use lisep::{Config, Engine, NoticeKind, Timestamp};
use proptest::prelude::*;
use serde::Serialize;
use serde_json::{Value as Json, json};

use crate::{recorder, run, seeded, threadless};

type Rows = Vec<(String, Vec<Json>)>;
type Notices = Vec<(NoticeKind, String, Json)>;

/// Sends the events as one slice of type `A`, which without threads fills whole chunks.
fn outcome<T: Serialize>(config: Config, script: &str, events: &[T]) -> (Rows, Notices) {
    let (engine, (listener, rows), (sender, notices)) = (Engine::init(config).unwrap(), recorder(), mpsc::channel());
    engine
        .add_notice_listener(move |notice| {
            drop(sender.send((notice.kind(), notice.to_string(), json!(notice.event()))))
        })
        .unwrap();
    engine.create_statements(script, [listener]).unwrap();
    let sent = engine.sender("A").unwrap().send_slice(events);
    engine.clean_up().unwrap();
    let mut notices: Notices = notices.try_iter().collect();
    assert_eq!(sent.is_err(), notices.iter().any(|(kind, ..)| *kind == NoticeKind::Rejected));
    // Each kind has its own way to the listener.
    notices.sort_by_key(|(kind, ..)| format!("{kind:?}"));
    (rows.try_iter().collect(), notices)
}

/// Long runs of like events, broken by ones that are late, unfit or of another shape.
fn mostly_alike() -> impl Strategy<Value = Vec<Json>> {
    prop::collection::vec((0..80, 0..3, 0..9), 0..400).prop_map(|drawn| {
        let event = |((oddity, k, v), ts): ((i32, i32, i32), i64)| match oddity {
            0 => json!({"k": k, "v": v, "ts": ts - 7}),
            1 => json!({"k": k, "v": v}),
            2 => json!({"k": k, "v": v, "ts": "noon"}),
            3 => json!({"k": k, "v": "a text too long to be kept in place", "ts": ts}),
            4 => json!({"v": v, "k": k, "ts": ts}),
            5 => json!({"k": k, "v": v, "ts": ts, "more": [v]}),
            6 => json!({"k": null, "v": f64::from(v) + 0.5, "ts": ts}),
            7 => json!(v),
            _ => json!({"k": k, "v": v, "ts": ts}),
        };
        drawn.into_iter().zip(100..).map(event).collect()
    })
}

const SCRIPTS: [&str; 6] = [
    "SELECT k, v FROM A FILTER v > 4",
    "SELECT * FROM A FILTER v < 3",
    "SELECT k, COUNT(v), ts FROM A LAST 20 ms GROUP BY k",
    "SELECT * FROM A; SELECT COUNT(*) FROM A TUMBLE 30 ms FILTER v > 6",
    "CREATE EVENT A (k INT, v INT, ts TIMESTAMP); SELECT * FROM A LAST 5 ms",
    "EACH SEQ(A(v > 5) a, A(v > 6) b) USE NEXT WHERE [k] WITHIN 15 ms DO SELECT a.ts, b.v",
];

/// A comparison of `k` or `v` with a constant.
fn conjunct() -> impl Strategy<Value = String> {
    let test = prop::sample::select(vec!["=", "<", "<=", ">", ">=", "!="]);
    prop_oneof![
        4 => (test, 0..8).prop_map(|(test, halves)| format!("v {test} {}", f64::from(halves) / 2.0)),
        2 => (0..3).prop_map(|k| format!("k = {k}")),
        1 => (0..3).prop_map(|k| format!("k IN ({k}, 2)")),
        1 => (0..3).prop_map(|k| format!("{k} < k")),
    ]
}

fn field() -> impl Strategy<Value = Json> {
    prop_oneof![
        6 => (0..5).prop_map(|whole| json!(whole)),
        3 => (0..8).prop_map(|halves| json!(f64::from(halves) / 2.0)),
        1 => prop::sample::select(vec![json!(null), json!("2"), json!(true)]),
    ]
}

proptest! {
    #![proptest_config(seeded(150))]

    #[test]
    fn events_in_long_chunks_fare_as_they_do_alone(
        script in prop::sample::select(SCRIPTS.to_vec()),
        events in mostly_alike(),
        chunk in 2..300_usize,
    ) {
        prop_assert_eq!(outcome(threadless().chunk(chunk), script, &events), outcome(threadless().chunk(1), script, &events));
    }

    #[test]
    fn bounds_and_indexes_pass_what_the_filters_would(
        common in prop::collection::vec(conjunct(), 0..2),
        filters in prop::collection::vec(prop::collection::vec(conjunct(), 1..4), 1..16),
        fields in prop::collection::vec((field(), field()), 0..60),
    ) {
        let script = |wrap: fn(String) -> String| -> String {
            let filters = filters.iter().map(|own| wrap([&own[..], &common].concat().join(" AND ")));
            filters.map(|filter| format!("SELECT n FROM A FILTER {filter};")).collect()
        };
        let events: Vec<_> = fields.iter().zip(0..).map(|((k, v), n)| json!({"n": n, "k": k, "v": v})).collect();
        let evaluated = outcome(threadless(), &script(|filter| format!("COALESCE({filter}, FALSE)")), &events);
        prop_assert_eq!(outcome(threadless(), &script(|filter| filter), &events).0, evaluated.0);
    }
}

#[test]
fn integers_that_round_to_a_bound_are_compared_exactly() {
    let bound = 1_i64 << 53;
    let events: Vec<_> = (-1..3).map(|step| json!({"_type": "A", "v": bound + step})).collect();
    let passed = |test: &str| -> Vec<i64> {
        let rows = run(threadless(), &format!("SELECT v FROM A FILTER v {test} {}", bound + 1), &events);
        rows.iter().map(|(_, row)| row[0].as_i64().unwrap() - bound).collect()
    };
    assert_eq!(["<", ">", ">=", "="].map(passed), [vec![-1, 0], vec![2], vec![1, 2], vec![1]]);
}

#[test]
fn a_filters_warning_does_not_depend_on_where_chunks_end() {
    let script = "SELECT v FROM A FILTER 1 / k > 0 AND v > 5";
    for (v, warnings) in [(1, 0), (9, 1)] {
        let events = [json!({"k": 1, "v": 1}), json!({"k": 0, "v": v}), json!({"k": 1, "v": 1})];
        for chunk in 1..4 {
            assert_eq!(outcome(threadless().chunk(chunk), script, &events).1.len(), warnings, "chunks of {chunk}");
        }
    }
}

#[test]
fn a_types_first_event_and_its_later_ones_have_the_same_values() {
    #[derive(Serialize, Clone)]
    struct Metres(u16);
    #[derive(Serialize, Clone)]
    enum Door {
        Open,
        Ajar(u8),
    }
    #[derive(Serialize)]
    struct Event<T> {
        v: T,
    }
    #[track_caller]
    fn check<T: Serialize + Clone>(v: T, expected: Json) {
        let (rows, _) = outcome(threadless(), "SELECT v FROM A", &[(); 5].map(|()| Event { v: v.clone() }));
        assert_eq!(rows.into_iter().flat_map(|(_, row)| row).collect::<Vec<_>>(), vec![expected; 5]);
    }
    check(i8::MIN, json!(-128));
    check(u64::MAX, json!("18446744073709551615"));
    check(-5_i128, json!(-5));
    check(0.1_f32, json!(0.1));
    check(f64::NAN, json!(null));
    check(f64::NEG_INFINITY, json!(null));
    check(true, json!(true));
    check('é', json!("é"));
    check("a text too long to be kept in place", json!("a text too long to be kept in place"));
    check(Some(Metres(7)), json!(7));
    check(None::<u8>, json!(null));
    check((), json!(null));
    check(Door::Open, json!("Open"));
    check(Door::Ajar(3), json!({"Ajar": 3}));
    check((1, "b"), json!([1, "b"]));
    check(Timestamp::from_micros(1_000_000), json!("1970-01-01T00:00:01Z"));
}

#[test]
fn instances_behind_a_negated_event_are_not_tried() {
    let (sender, tried) = mpsc::channel();
    let config = threadless().function("try_both", move |values| sender.send(values[0].as_i64()).is_ok().into());
    let events: Vec<_> = "AAABAAC".chars().zip(0..).map(|(kind, n)| json!({"_type": kind, "n": n, "ts": n})).collect();
    let rows = run(config, "EACH SEQ(A a, NOT B, C c) WHERE try_both(a.n, c.n) WITHIN 1 s DO SELECT a.n", &events);
    assert_eq!(rows.into_iter().flat_map(|(_, row)| row).collect::<Vec<_>>(), [4, 5]);
    assert_eq!(tried.try_iter().flatten().collect::<Vec<_>>(), [4, 5]);
}
