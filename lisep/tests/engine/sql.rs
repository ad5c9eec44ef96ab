//! What SQL's forms do beyond their rows: their life with their statement, their limits, and their names.

use std::sync::mpsc;

use lisep::{Config, DeclarationKind, Engine, Value, WhenFull, listener};
use serde_json::{Value as Json, json};

use crate::{firsts, recorder, run, settings, threadless};

/// The first column of each row, and the notices.
pub fn outcome(config: Config, script: &str, events: &[Json]) -> (Json, Vec<String>) {
    let (engine, (listener, rows)) = (Engine::init(config).unwrap(), recorder());
    let notices = engine.subscribe_to_notices(100, WhenFull::Block).unwrap();
    engine.create_statements(script, [listener]).unwrap();
    events.iter().for_each(|event| engine.send_event(event["_type"].as_str().unwrap_or("A"), event).unwrap());
    engine.clean_up().unwrap();
    (firsts(&rows), notices.map(|notice| notice.message().to_owned()).collect())
}

#[test]
fn subqueries_come_and_go_with_their_statement() {
    for config in settings() {
        let (engine, (listener, rows)) = (Engine::init(config).unwrap(), recorder());
        let text = |size: u32| format!("WITH w AS (SELECT SUM(v) AS v FROM A BATCH {size}) SELECT v FROM w");
        let send = |event_type, v: i64| engine.send_event(event_type, &json!({"v": v})).unwrap();
        engine.create_statement(&text(2), [listener], Some("sums")).unwrap();
        [("A", 1), ("w", 50), ("A", 2), ("A", 4)].into_iter().for_each(|(event_type, v)| send(event_type, v));
        engine.replace_statement("sums", &format!("-- the same\n{}", text(2))).and_then(|_| engine.flush()).unwrap();
        let (info, stats) = (engine.statement("sums").unwrap(), engine.stats().statements);
        assert_eq!((info.reads().collect::<Vec<_>>(), engine.input_types()), (vec!["A"], vec!["A".to_owned()]));
        assert_eq!(stats.iter().map(|own| (own.events, own.rows, own.keys > 0)).collect::<Vec<_>>(), [(3, 1, true)]);

        engine.replace_statement("sums", &text(3)).unwrap();
        [8, 16, 32, 64].into_iter().for_each(|v| send("A", v));
        engine.remove_statement("sums").unwrap();
        assert_eq!(&*engine.create_statement("SELECT v FROM w", [], None).unwrap(), "s4");
        assert_eq!(engine.statements().len(), 1);
        engine.clean_up().unwrap();
        assert_eq!(firsts(&rows), json!([3, 4, 56]));
    }
}

#[test]
fn subqueries_that_have_gone_use_up_no_names_of_types() {
    let engine = Engine::init(threadless()).unwrap();
    let text = format!("SELECT v FROM A{}", " UNION ALL SELECT v FROM (SELECT v FROM A)".repeat(120));
    for _ in 0..600 {
        engine.remove_statement(&engine.create_statement(&text, [], None).unwrap()).unwrap();
    }
    assert!(engine.sender("Another").is_ok());
    let error = engine.create_statement(&format!("{text} UNION ALL {text}"), [], None).unwrap_err();
    assert!(error.to_string().contains("limit of 256"), "{error}");
}

#[test]
fn an_expiry_releases_what_the_subqueries_hold() {
    let script = "WITH w AS (SELECT SUM(v) AS v FROM A TUMBLE 1 h), x AS (SELECT v FROM w BATCH 5)
        SELECT SUM(v) OVER () FROM x EXPIRES_ON '1970-01-01T00:00:05Z'";
    let events = [1000, 2000, 9000].map(|ts| json!({"ts": ts, "v": ts}));
    settings().into_iter().for_each(|config| assert_eq!(outcome(config, script, &events).0, json!([3000])));
}

#[test]
fn running_values_again_applies_only_the_rows_that_the_script_has_changed() {
    let script = |rows: &str| format!("CREATE TABLE T (k INT, v INT) KEY k; INSERT INTO T VALUES {rows}");
    let rows_after = |engine: &Engine, rows: &str| {
        engine.create_statements(&script(rows), []).and_then(|_| engine.flush()).unwrap();
        json!(engine.table_rows("T").unwrap().iter().map(|row| json!([row.get("k"), row.get("v")])).collect::<Json>())
    };
    let engine = Engine::init(threadless()).unwrap();
    assert_eq!(rows_after(&engine, "(1, 0), (1, 1), (2, '2'), (3, 3)"), json!([[1, 1], [2, 2], [3, 3]]));
    engine.send_event("T", &json!({"k": 1, "v": 10})).and_then(|()| engine.delete_row("T", &json!({"k": 2}))).unwrap();
    let engine = Engine::restore(threadless(), &engine.suspend().unwrap(), []).unwrap();
    assert_eq!(rows_after(&engine, "(1, 0), (1, 1), (2, 2), (3, 3)"), json!([[3, 3], [1, 10]]));
    assert_eq!(rows_after(&engine, "(1, 1), (2, 2), (3, 30), (4, 4)"), json!([[1, 10], [3, 30], [4, 4]]));
    engine.remove_declaration(DeclarationKind::Table, "T").unwrap();
    assert_eq!(rows_after(&engine, "(1, 1)"), json!([[1, 1]]));
    assert_eq!(engine.stats().events, 2);
}

#[test]
fn a_hosts_function_wins_over_every_later_name() {
    for name in ["CONCAT", "NOW", "IF", "RANK", "MAX_BY", "TRY_CAST", "EXTRACT", "EXISTS", "LAG", "UNNEST", "CASE"] {
        let config = threadless().function(name, |args| Value::Int(args.len() as i64));
        assert_eq!(outcome(config, &format!("SELECT {name}(v, v) FROM A"), &[json!({"v": 1})]).0, json!([2]), "{name}");
    }
    let config = threadless().function("LOWER", |_| Value::Null).function("DATE_PART", |_| Value::Null);
    let script = "SELECT k ILIKE 'A%' AND EXTRACT(year FROM ts) = 1970 FROM A";
    assert_eq!(outcome(config, script, &[json!({"k": "ab", "ts": 1})]).0, json!([true]));
}

#[test]
fn what_would_be_too_large_is_reported() {
    let (event, kilobyte) = (json!({"xs": Vec::from_iter(0..1000), "t": "x".repeat(1000)}), "LPAD('', 1000000, t)");
    for expr in [
        "LPAD(t, 1e12, 'x')",
        "PRINTF('%2000000000d', 1)",
        "PRINTF('%.2000000000f', 1.5)",
        &format!("REPLACE({kilobyte}, 'x', t)"),
        &format!("REGEXP_REPLACE({kilobyte}, 'x', t, 'g')"),
        &format!("CONCAT_WS({kilobyte}, xs)"),
        "LPAD('', 9e6, t) || LPAD('', 9e6, t)",
        "STRING_SPLIT(LPAD('', 2e6, t), '')",
        "LIST_TRANSFORM(xs, lambda a: LIST_TRANSFORM(xs, lambda b: xs))",
        "LIST_FILTER(xs, lambda a: LIST_FILTER(xs, lambda b: LIST_FILTER(xs, lambda c: FALSE) = xs) = xs)",
    ] {
        let (rows, notices) = outcome(threadless(), &format!("SELECT {expr} FROM A"), std::slice::from_ref(&event));
        assert!(rows == json!([null]) && notices[0].contains("limit of 16 MiB"), "{expr}: {notices:?}");
    }
    let nested = "SELECT c FROM (SELECT xs FROM A, UNNEST(xs) a, UNNEST([1, 2]) b), UNNEST(xs) c WHERE c < 0";
    let (_, notices) = outcome(threadless(), nested, &[event.clone(), json!({"xs": [1]})]);
    assert!(notices.len() == 1 && notices[0].contains("its UNNEST gave more than 1000000 rows"), "{notices:?}");
    for on in ["TRUE", "d < 0"] {
        let script = format!("SELECT d FROM A, UNNEST(xs) a, UNNEST(xs) b, UNNEST(xs) c JOIN UNNEST(xs) d ON {on}");
        let (rows, notices) = outcome(threadless(), &script, std::slice::from_ref(&event));
        assert!(rows == json!([]) && notices[0].contains("its UNNEST gave more than 1000000 rows"), "{notices:?}");
    }
}

#[test]
fn the_deepest_statements_fit_the_stack() {
    let nest = |form: &str, start: &str| (0..30).fold(start.to_owned(), |inner, _| form.replace('#', &inner));
    let sums = " + 1".repeat(4);
    let scripts = [
        nest("SELECT v FROM (SELECT v FROM (#))", "SELECT v + 120 AS v FROM A"),
        format!("SELECT {} FROM A a", nest(&format!("(SELECT #{sums} FROM T)"), "a.v")),
    ];
    for (script, config) in scripts.iter().zip([threadless(), Config::default()]) {
        let script = format!("CREATE TABLE T (k INT) KEY k; INSERT INTO T VALUES (1); {script}");
        assert_eq!(outcome(config, &script, &[json!({"v": 1})]).0, json!([121]));
    }
}

#[test]
fn a_frame_that_has_lost_events_is_silent_until_they_would_have_left() {
    let events = [0, 1, 2, 3, 10, 11, 12].map(|ts| json!({"ts": ts}));
    let (rows, notices) =
        outcome(threadless().max_window_events(3), "SELECT COUNT(*) OVER (RANGE 8 ms PRECEDING) FROM A", &events);
    assert_eq!((rows, notices.len()), (json!([1, 2, 3, 3, 3, 3]), 1));
}

#[test]
fn a_quiet_key_keeps_only_what_its_frames_need() {
    let engine = Engine::init(threadless()).unwrap();
    let script = "SELECT COUNT(*) OVER (PARTITION BY k RANGE 1 s PRECEDING), SUM(v) OVER (PARTITION BY k RANGE 2 s PRECEDING) FROM A;
        SELECT COUNT(*) OVER (PARTITION BY k RANGE 1 s PRECEDING), LAG(v, 2) OVER (PARTITION BY k) FROM A;
        SELECT SUM(v) OVER (PARTITION BY k), LAG(v) OVER (PARTITION BY k) FROM A";
    engine.create_statements(script, []).unwrap();
    (0..100).for_each(|ts| engine.send_event("A", &json!({"ts": ts, "k": ts % 10, "v": 1})).unwrap());
    let held = || engine.stats().statements.iter().map(|own| (own.keys, own.held)).collect::<Vec<_>>();
    assert_eq!(held(), [(10, 100), (10, 100), (10, 0)]);
    engine.advance_time("1970-01-01T00:01:00Z".parse().unwrap()).unwrap();
    assert_eq!(held(), [(0, 0), (10, 20), (10, 0)]);
}

#[test]
fn sketches_are_close_and_small() {
    let events: Vec<_> =
        (0..100_000).map(|n| json!({"_type": "A", "ts": n, "v": 1.00014_f64.powi(n * 7919 % 100_000)})).collect();
    let columns = "APPROX_COUNT_DISTINCT(v) / COUNT(*), APPROX_QUANTILE(v, 0.95) / PERCENTILE(v, 0.95)";
    for window in ["TUMBLE 1 h", "HOP 40 s EVERY 10 s"] {
        for (_, ratios) in run(threadless(), &format!("SELECT {columns} FROM A {window}"), &events) {
            let errors: Vec<f64> = ratios.iter().map(|ratio| (ratio.as_f64().unwrap() - 1.0).abs()).collect();
            assert!(errors[0] < 0.05 && errors[1] < 0.01, "{window}: {errors:?}");
        }
    }
    let engine = Engine::init(threadless()).unwrap();
    engine.create_statements("SELECT APPROX_COUNT_DISTINCT(v), APPROX_QUANTILE(v, 0.5) FROM A TUMBLE 1 h", []).unwrap();
    engine.sender("A").unwrap().send_slice(&events).unwrap();
    assert!(engine.stats().statements[0].bytes < 150_000);
}

#[test]
fn causes_lead_through_subqueries_to_the_input() {
    let (engine, (sender, causes)) = (Engine::init(threadless().track_causes(true)).unwrap(), mpsc::channel());
    let count = listener(move |rows| rows.iter().for_each(|row| sender.send(row.input_causes().len()).unwrap()));
    let script = "WITH pairs AS (SELECT SUM(x) AS total FROM (SELECT x FROM A, UNNEST(xs) x) BATCH 2)
        SELECT SUM(total) OVER () FROM pairs UNION ALL SELECT RANK() OVER (ORDER BY COUNT(*)) FROM A BATCH 3";
    engine.create_statements(script, [count]).unwrap();
    [json!([1]), json!([2]), json!([3, 4])].iter().for_each(|xs| engine.send_event("A", &json!({"xs": xs})).unwrap());
    assert_eq!(causes.try_iter().collect::<Vec<_>>(), [2, 1, 3]);
}
