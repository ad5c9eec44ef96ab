//! Paths into records, however the record is written.

use std::sync::mpsc;

use lisep::Engine;
use serde_json::{Value as Json, json};

use crate::{firsts, recorder, settings, threadless};

/// The first column of each row, and the notices.
fn outcome(config: lisep::Config, script: &str, events: &[Json]) -> (Json, Vec<String>) {
    let (engine, (listener, rows), (sender, notices)) = (Engine::init(config).unwrap(), recorder(), mpsc::channel());
    engine.add_notice_listener(move |notice| drop(sender.send(notice.to_string()))).unwrap();
    engine.create_statements(script, [listener]).unwrap();
    for mut event in events.iter().cloned() {
        event["ts"] = 0.into();
        drop(engine.send_event("A", &event));
    }
    engine.clean_up().unwrap();
    (firsts(&rows), notices.try_iter().collect())
}

#[test]
fn a_path_finds_its_value_wherever_the_keys_have_dots() {
    let events = [
        json!({"a": {"b": {"c": 1}}}),
        json!({"a": {"b.c": 1}}),
        json!({"a.b": {"c": 1}}),
        json!({"A.B.C": 1}),
        json!({"a": {"b": {"other": 2}, "b.c": 1}}),
        json!({"a": {"b": "text", "b.c": 1}}),
        json!({"a": {"other": 2}, "a.b.c": 1}),
        json!({"a": {"b.c": 2, "b": {"c": 1}}}),
    ];
    let scripts = [
        "SELECT a.b.c FROM A",
        "SELECT x.a.b.c FROM A x FILTER a.b.c = 1",
        "CREATE EVENT A (a RECORD); SELECT a.b.c FROM A",
        "EACH A x DO SELECT x.a.b.c",
    ];
    for (script, config) in scripts.into_iter().zip(settings().into_iter().cycle()) {
        assert_eq!(outcome(config, script, &events), (json!(vec![1; events.len()]), vec![]), "{script}");
    }
    let flat = [json!({"a.b.c": 1, "a.b.d": [2], "a.bc": 3})];
    let first = |script| outcome(threadless(), script, &flat).0;
    assert_eq!(first("SELECT a.b FROM A"), json!([{"c": 1, "d": [2]}]));
    assert_eq!(first("SELECT `a.b.c`, a.b.c FROM A"), json!([1]));
    assert_eq!(first("CREATE EVENT A (`a.b.c` FLOAT); SELECT a.b.c FROM A"), json!([1.0]));
}

#[test]
fn json_in_text_is_read_when_it_is_declared_or_cast() {
    let text = r#" {"id": 123456789012345678901, "n": [1, 2.5, null, true], "k": 1, "k": "\u00e9"} "#;
    let (event, record) =
        ([json!({"log": text})], json!({"id": "123456789012345678901", "n": [1, 2.5, null, true], "k": "é"}));
    for (script, expected) in [
        ("CREATE EVENT A (log RECORD); SELECT log FROM A", &record),
        ("SELECT CAST(log AS RECORD) FROM A", &record),
        ("SELECT CAST(log AS RECORD).n FROM A WHERE CAST(log AS RECORD).k = 'é'", &record["n"]),
        ("SELECT CAST('[1, 2.5, null, true]' AS LIST) FROM A", &record["n"]),
    ] {
        assert_eq!(outcome(threadless(), script, &event), (json!([expected]), vec![]), "{script}");
    }
    let too_deep = format!("{}1{}", r#"{"a":"#.repeat(50_000), "}".repeat(50_000));
    let unfit = ["{\"a\": ", "[1]", "{} {}", "plain", &too_deep].map(|text| json!({"log": text}));
    let (rows, notices) = outcome(threadless(), "CREATE EVENT A (log RECORD); SELECT log FROM A", &unfit);
    assert_eq!((rows, notices.iter().filter(|notice| notice.contains("declared RECORD")).count()), (json!([]), 5));
}

#[test]
fn a_path_that_no_event_has_draws_one_warning() {
    let events = [
        json!({"n": 1, "out": {"pod": null}, "items": [{"sku": 1}, {}], "log": r#"{"level": 1}"#}),
        json!({"n": 2, "out": {}, "none": [], "host": "a", "host.ip": 1}),
    ];
    for (script, warning) in [
        ("SELECT out.pod, items.sku, CAST(log AS RECORD).level FROM A FILTER n = 2", None),
        ("SELECT out.pdo FROM A FILTER n = 3 AND out.pdo = 1", Some("`out.pdo`")),
        ("SELECT items.sk FROM A", Some("`items.sk`")),
        ("SELECT A.out.pod FROM A", None),
        ("SELECT A.uot FROM A", Some("`uot`")),
        ("SELECT uot.pod FROM A", Some("`uot`")),
        ("SELECT n.unit FROM A", Some("`n.unit`")),
        ("SELECT log.level FROM A", Some("declare or CAST it as RECORD")),
        ("SELECT CAST(log AS RECORD).lvel FROM A", Some("`log.lvel`")),
        ("CREATE EVENT A (out RECORD); SELECT out.pod.name FROM A", Some("`out.pod.name`")),
        ("INSERT INTO B SELECT out FROM A; SELECT out.pdo FROM B", Some("no `B` event has had a field `out.pdo`")),
        ("SELECT none.sku FROM A", None),
        ("SELECT host.ip FROM A", Some("write `host.ip` in backticks")),
        ("SELECT `host.ip` FROM A", None),
        ("INSERT INTO B SELECT n AS m FROM A; SELECT out.pod, m FROM A LAST 1, B LAST 1", None),
        ("INSERT INTO B SELECT n AS m FROM A; SELECT out.pdo FROM A LAST 1, B LAST 1", Some("`out.pdo`")),
        ("INSERT INTO B SELECT n AS m FROM A; SELECT uot FROM A LAST 1, B LAST 1", Some("`uot`")),
        ("EACH A x WHERE x.out.pdo = 1", Some("`out.pdo`")),
    ] {
        let (_, notices) = outcome(threadless(), script, &events);
        assert_eq!(notices.len(), usize::from(warning.is_some()), "{script}: {notices:?}");
        assert!(warning.is_none_or(|warning| notices[0].contains(warning)), "{script}: {notices:?}");
    }
}
