//! Statements that share a window or an index give what each gives alone.

use lisep::Engine;
use proptest::prelude::*;
use proptest::sample::select;
use serde_json::{Value as Json, json};

use crate::{recorder, run, seeded, settings, threadless};

fn events() -> impl Strategy<Value = Vec<Json>> {
    let text = prop_oneof![8 => "[abAé/]{0,5}".prop_map(Json::from), 2 => "[ab]{14,18}".prop_map(Json::from), 1 => select(vec![Json::Null, json!(3)])];
    let number = prop_oneof![8 => (0..16).prop_map(|halves| json!(f64::from(halves) / 2.0)), 1 => select(vec![Json::Null, json!("a")])];
    prop::collection::vec((0..3, text, number, 0..8), 10..60).prop_map(|drawn| {
        let event = |((k, t, v, n), ts)| json!({"_type": "A", "k": k, "t": t, "v": v, "n": n, "ts": ts * 2});
        drawn.into_iter().zip(0..).map(event).collect()
    })
}

fn conditions() -> impl Strategy<Value = String> {
    let test = prop_oneof![
        (select(&["v", "n"]), select(&["=", "<", "<=", ">", ">=", "<>"]), 0..8)
            .prop_map(|(field, test, bound)| format!("{field} {test} {bound}")),
        (0..8, 0..3).prop_map(|(low, width)| format!("v BETWEEN {low} AND {}", low + width)),
        (0..8, 0..8).prop_map(|(one, two)| format!("n IN ({one}, {two})")),
        ("[ab]{0,2}", "[ab]{0,2}").prop_map(|(one, two)| format!("t IN ('{one}', '{two}')")),
        "[abé%%_]{0,4}".prop_map(|pattern| format!("t LIKE '{pattern}'")),
        r"(\(\?i\))?\^?([ab/é.][*+?]?|\(a\|b/\)|\(a\|\)){1,3}\$?".prop_map(|pattern| format!("t REGEXP '{pattern}'")),
    ];
    test.prop_recursive(2, 6, 3, |part| {
        let joined = (prop::collection::vec(part.clone(), 2..4), select(&[" AND ", " OR "]));
        prop_oneof![6 => joined.prop_map(|(parts, with)| format!("({})", parts.join(with))), 1 => part.prop_map(|part| format!("NOT ({part})"))]
    })
}

fn rows_of(all: &[(String, Vec<Json>)], name: &str) -> Vec<Vec<Json>> {
    all.iter().filter(|(own, _)| own == name).map(|(_, row)| row.clone()).collect()
}

proptest! {
    #![proptest_config(seeded(40))]

    #[test]
    fn indexed_conditions_pass_what_evaluating_them_does(events in events(), conditions in prop::collection::vec(conditions(), 20..60)) {
        let script = |form: fn(&str) -> String| conditions.iter().map(|own| form(own)).collect::<String>();
        let evaluated = run(threadless(), &script(|own| format!("SELECT ts FROM A FILTER COALESCE({own}, FALSE);")), &events);
        prop_assert_eq!(&run(threadless(), &script(|own| format!("SELECT ts FROM A FILTER {own};")), &events), &evaluated);
        prop_assert_eq!(&run(threadless(), &script(|own| format!("SELECT ts FROM A WHERE {own};")), &events), &evaluated);
    }

    #[test]
    fn like_is_its_regular_expression(events in events(), pattern in "[abé%%]{0,5}") {
        let rows = |test: String| run(threadless(), &format!("SELECT t {test} AS is_like FROM A"), &events);
        prop_assert_eq!(rows(format!("LIKE '{pattern}'")), rows(format!("REGEXP '^{}$'", pattern.replace('%', ".*"))));
    }

    #[test]
    fn statements_over_one_window_come_and_go_alone(
        events in events(),
        window in select(&["LAST 4 PER k", "LAST 15 ms GROUP BY k", "LAST 9 ms PER k EXCLUDING CURRENT WHERE n > 1"]),
        tests in prop::collection::vec((select(&["COUNT(*)", "SUM(n)", "MAX(v)", "COUNT(DISTINCT t)", "STDDEV(n)", "MIN(n)"]), 0..6), 8),
        (first_gone, next_gone) in (0..4_usize, 4..7_usize),
    ) {
        let statement = |at: usize| {
            let ((test, bound), (shown, _)) = (tests[at], tests[7 - at]);
            format!("CREATE STATEMENT own{at} AS SELECT n, {shown} FROM A {window} HAVING {test} > {bound};")
        };
        let (early, late) = (events.len() / 3, 2 * events.len() / 3);
        for config in settings() {
            let config = config.time_unit(lisep::TimeUnit::Milliseconds);
            let (mut engine, (listener, rows)) = (Engine::init(config.clone()).unwrap(), recorder());
            engine.create_statements(&(0..7).map(statement).collect::<String>(), [listener.clone()]).unwrap();
            for (at, event) in events.iter().enumerate() {
                if at == early {
                    engine.remove_statement(&format!("own{first_gone}")).unwrap();
                    engine.create_statements(&statement(7), [listener.clone()]).unwrap();
                } else if at == late {
                    engine.remove_statement(&format!("own{next_gone}")).unwrap();
                    engine = Engine::restore(config.clone(), &engine.snapshot().unwrap(), [listener.clone()]).unwrap();
                }
                engine.send_event("A", event).unwrap();
            }
            engine.clean_up().unwrap();
            let all: Vec<_> = rows.try_iter().collect();
            for at in 0..8 {
                let seen = match at {
                    7 => early..events.len(),
                    _ if at == first_gone => 0..early,
                    _ if at == next_gone => 0..late,
                    _ => 0..events.len(),
                };
                let (name, alone) = (format!("own{at}"), run(threadless(), &statement(at), &events[seen]));
                prop_assert_eq!(rows_of(&all, &name), rows_of(&alone, &name), "{}", statement(at));
            }
        }
    }
}

#[test]
fn a_statement_counts_the_events_that_its_indexed_where_leaves_out() {
    let engine = Engine::init(threadless()).unwrap();
    let send = |engine: &Engine| (0..10).for_each(|n| engine.send_event("A", &json!({"n": n})).unwrap());
    engine
        .create_statements(&(0..8).map(|n| format!("SELECT n FROM A WHERE n = {n};")).collect::<String>(), [])
        .unwrap();
    send(&engine);
    engine.create_statement("SELECT n FROM A WHERE n = 9", [], None).unwrap();
    send(&engine);
    let engine = Engine::restore(threadless(), &engine.snapshot().unwrap(), []).unwrap();
    send(&engine);
    let counts: Vec<_> = engine.stats().statements.iter().map(|own| (own.events, own.rows)).collect();
    assert_eq!(counts, [vec![(30, 3); 8], vec![(20, 2)]].concat());
}

#[test]
fn a_sliding_statement_has_its_expiry_before_any_event() {
    let engine = Engine::init(threadless()).unwrap();
    engine.create_statement("SELECT COUNT(*) FROM A LAST 5 EXPIRES_ON '2030-01-01T00:00:00Z'", [], None).unwrap();
    assert!(engine.stats().next_deadline.is_some());
}

#[test]
fn state_follows_the_keys_and_not_the_events() {
    let statements = [
        "SELECT k, COUNT(*), AVG(v), MAX(v), STDDEV(v) FROM A TUMBLE 1 d GROUP BY k",
        "SELECT COUNT(*), LAST(v) FROM A HOP 1 d EVERY 1 h PER k",
        "SELECT COUNT(DISTINCT v) FROM A SESSION 1 h PER k",
        "SELECT SUM(v) FROM A BATCH 1000000 PER k",
        "EACH SEQ(A a, NOT A) WHERE [k] WITHIN 1 d DO SELECT a.v",
        "High = A(v > 0) FOR 1 d PER k",
    ];
    for statement in statements {
        let engine = Engine::init(threadless()).unwrap();
        engine.create_statement(statement, [], None).unwrap();
        (0..5000).for_each(|ts| engine.send_event("A", &json!({"k": ts % 5, "v": ts % 3, "ts": ts})).unwrap());
        let bytes = engine.snapshot().unwrap().len();
        assert!(bytes < 2000, "{statement}: {bytes} bytes");
    }
}
