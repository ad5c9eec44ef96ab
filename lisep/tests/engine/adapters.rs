//! `ON INPUT` at the entrance, where files do not take it.

use std::time::Duration;

use lisep::{Config, Engine, Error, NoticeKind, WhenFull};
use serde_json::{Value as Json, json};

use crate::{firsts, recorder, run, settings, threadless};

const ADAPTER: &str = "ON INPUT INSERT INTO R SELECT m.id, r.ts, r.v FROM M m, UNNEST(m.rs) r";
const TOTALS: &str = "SELECT SUM(v) AS total FROM R LAST 50 ms PER id";

fn message(id: u64, readings: impl IntoIterator<Item = u64>) -> Json {
    json!({"_type": "M", "id": id, "ts": 1_000_000, "rs": Json::from_iter(readings.into_iter().map(|ts| json!({"ts": ts, "v": ts})))})
}

#[test]
fn rows_are_as_if_they_had_been_sent_with_any_threads_and_across_restores() {
    let readings = |n: u64| (0..n % 7 * n % 40).map(move |at| n * 10 + at * 7 % 30);
    let messages: Vec<_> = (0..60).map(|n| message(n % 3, readings(n))).collect();
    let flat = (0..60).flat_map(|n| readings(n).map(move |ts| json!({"_type": "R", "id": n % 3, "ts": ts, "v": ts})));
    let waiting = |config: Config| config.lateness(Duration::from_millis(12));
    let plain = format!("CREATE STATEMENT s1 AS SELECT id, ts, v FROM R; CREATE STATEMENT s2 AS {TOTALS}");
    let (expected, script) =
        (run(waiting(threadless()), &plain, &flat.collect::<Vec<_>>()), format!("{ADAPTER}; {TOTALS}"));
    assert!(expected.len() > 1000);
    for config in settings() {
        assert_eq!(run(waiting(config), &script, &messages), expected);
    }

    let (mut engine, (listener, rows)) = (Engine::init(waiting(threadless())).unwrap(), recorder());
    engine.create_statements(&script, [listener.clone()]).unwrap();
    for message in &messages {
        engine.send_event("M", message).unwrap();
        let state = engine.snapshot().unwrap();
        ["s1", "s2"].iter().for_each(|id| engine.remove_statement(id).unwrap());
        engine = Engine::restore(waiting(threadless()), &state, [listener.clone()]).unwrap();
    }
    engine.clean_up().unwrap();
    assert_eq!(Vec::from_iter(rows.try_iter()), expected);
}

#[test]
fn a_rejected_or_late_row_is_blamed_on_its_event_and_costs_only_itself() {
    let (engine, (listener, rows)) = (Engine::init(threadless().max_join_rows(3)).unwrap(), recorder());
    engine.create_statement(ADAPTER, [], None).unwrap();
    engine.create_statement(TOTALS, [listener], None).unwrap();
    let (notices, sender) = (engine.subscribe_to_notices(9, WhenFull::Block).unwrap(), engine.sender("M").unwrap());
    // Watching the messages does not make their time count.
    let watched = engine.subscribe_to_type("M", 9, WhenFull::Block).unwrap();
    let outcome = sender.send_tagged(&json!({"rs": [{"ts": 5, "v": 1}, {"v": 2}, {"ts": 6, "v": 4}]}), 7);
    assert!(matches!(outcome, Err(Error::Rejected(reason)) if reason.starts_with("a row for `R`: it has no time")));
    sender.send_tagged(&message(0, [1, 8]), 8).unwrap();
    assert!(
        matches!(sender.send_tagged(&message(0, 10..14), 9), Err(Error::Rejected(reason)) if reason.contains("max_join_rows"))
    );
    engine.clean_up().unwrap();
    assert_eq!((firsts(&rows), watched.count()), (json!([1, 5, 8]), 2));
    let told: Vec<_> = notices.map(|notice| (notice.kind(), notice.tag())).collect();
    assert_eq!(told, [(NoticeKind::Rejected, 7), (NoticeKind::Late, 8), (NoticeKind::Rejected, 9)]);
}

#[test]
fn an_adapter_is_replaced_and_removed_between_two_events() {
    for config in settings() {
        let (engine, (listener, rows)) = (Engine::init(config).unwrap(), recorder());
        engine.create_statement("SELECT v FROM R", [listener], None).unwrap();
        let send = || (1..3).for_each(|v| engine.send_event("M", &json!({"v": v})).unwrap());
        send();
        for factor in [10, 100] {
            engine.put_statement("a", &format!("ON INPUT INSERT INTO R SELECT v * {factor} AS v FROM M")).unwrap();
            assert_eq!(engine.input_types(), ["M"]);
            send();
        }
        engine.remove_statement("a").unwrap();
        send();
        engine.clean_up().unwrap();
        assert_eq!(firsts(&rows), json!([10, 20, 100, 200]));
    }
}

#[test]
fn rules_that_would_mislead_draw_warnings() {
    for (config, script, words) in [
        (Config::default(), format!("{ADAPTER}; {TOTALS}"), "the time of its arrival"),
        (threadless(), format!("{ADAPTER}; INSERT INTO M SELECT * FROM Raw"), "sees only input"),
    ] {
        let statements = Engine::init(config).unwrap().create_statements(&script, []).unwrap();
        assert!(statements[0].warnings()[0].to_string().contains(words), "{script}");
    }
}
