//! A clock that has been put back, beside one that never went wrong.

use std::sync::mpsc;
use std::time::Duration;

use lisep::{Config, Engine, Feed, Storage, listener};
use serde_json::json;

use crate::{RULES, config, copy_of, load_config, send_load, totals};

const HOUR: Duration = Duration::from_secs(3600);
const WRONG: &str = "2099-01-01T00:00:00Z";

fn rewound(settings: Config, folder: &std::path::Path) -> Engine {
    let engine = Engine::open(settings.max_ahead(HOUR), Storage::directory(folder)).unwrap();
    assert!(engine.rewind().unwrap().is_some() && engine.rewind().unwrap().is_none());
    engine.flush().and_then(|()| engine.sync()).unwrap();
    engine
}

fn later_rows(engine: &Engine) -> Vec<String> {
    let (sender, rows) = mpsc::channel();
    let record = listener(move |rows| {
        rows.iter().for_each(|row| drop(sender.send(format!("{} {:?} {row}", row.statement(), row.time()))))
    });
    let timed = engine.statements().into_iter().filter(|own| own.uses_time());
    timed.for_each(|own| engine.add_statement_listener(own.id(), record.clone()).unwrap());
    (310..500).for_each(|index| send_load(engine, index));
    engine.flush().unwrap();
    rows.try_iter().collect()
}

#[test]
fn every_kind_of_state_goes_on_as_if_the_event_had_never_come() {
    let (folder, twin) = (tempfile::tempdir().unwrap(), Engine::init(load_config()).unwrap());
    let engine = Engine::open(load_config(), Storage::directory(folder.path())).unwrap();
    [&twin, &engine].iter().for_each(|own| drop(own.create_statements(RULES, []).unwrap()));
    for index in 0..300 {
        [&twin, &engine].iter().for_each(|own| send_load(own, index));
        if index == 200 {
            engine.send_event("A", &json!({"ts": WRONG, "k": "k0", "n": 50})).unwrap();
        }
    }
    drop(engine);
    let engine = rewound(load_config(), folder.path());
    twin.advance_time(engine.stats().clock.unwrap()).unwrap();
    let (expected, killed) = (later_rows(&twin), copy_of(folder.path()));
    assert!(expected.len() > 300);
    assert_eq!(later_rows(&engine), expected);
    assert_eq!(later_rows(&Engine::open(load_config(), Storage::directory(killed.path())).unwrap()), expected);
}

#[test]
fn false_alarms_close_and_future_rows_wait_again() {
    let folder = tempfile::tempdir().unwrap();
    let engine = Engine::open(config().idle(HOUR), Storage::directory(folder.path())).unwrap();
    let rules = "CREATE TABLE Price (k INT, p INT, ts TIMESTAMP) KEY k TIME ts;
        CREATE STATEMENT total AS SELECT p FROM A JOIN Price ON A.k = Price.k;
        CREATE STATEMENT count AS SELECT COUNT(*) OVER () AS n FROM A;
        Silent = A LAST 10 s HAVING COUNT(*) = 0 PER k";
    engine.create_statements(rules, []).unwrap();
    [(1, 0), (2, 50_000)]
        .into_iter()
        .for_each(|(p, ts)| engine.send_event("Price", &json!({"k": 1, "p": p, "ts": ts})).unwrap());
    let send = |engine: &Engine, k, ts: serde_json::Value| engine.send_event("A", &json!({"k": k, "ts": ts})).unwrap();
    [(2, json!(1000)), (1, json!(20_000)), (3, json!(WRONG)), (1, json!(21_000))]
        .into_iter()
        .for_each(|(k, ts)| send(&engine, k, ts));
    drop(engine);

    let engine = rewound(config().idle(HOUR), folder.path());
    assert_eq!(engine.stats().clock.unwrap().as_micros(), 21_000_000);
    [25_000, 50_000].into_iter().for_each(|ts| send(&engine, 1, json!(ts)));
    assert_eq!(totals(&engine), [1, 1, 2]);
    let column = |id, name: &str| {
        let mut cursor = engine.read(Feed::Statement(id), None).unwrap();
        json!(Vec::from_iter(std::iter::from_fn(|| Some(cursor.recv_timeout(Duration::ZERO).unwrap()?[name].clone()))))
    };
    assert_eq!(column("Silent", "k"), json!([2, 1, 1, 1, 1]));
    assert_eq!(column("Silent", "active"), json!([true, true, false, true, false]));
    assert_eq!(column("count", "n"), json!([1, 2, 3, 4, 5, 6]));

    engine.put_statement_warm("total", "SELECT COUNT(*) AS n FROM A LAST 1 d").unwrap();
    send(&engine, 1, json!(51_000));
    assert_eq!(totals(&engine), [1, 1, 2, 6]);
}

#[test]
fn a_timed_table_keeps_the_rows_that_the_journal_cannot_give() {
    let folder = tempfile::tempdir().unwrap();
    let engine = Engine::open(config(), Storage::directory(folder.path())).unwrap();
    let table = |more: &str| format!("CREATE TABLE T (k INT, ts TIMESTAMP{more}) KEY k TIME ts");
    engine
        .create_statements(&format!("{}; CREATE STATEMENT feeder AS INSERT INTO T SELECT k, ts FROM A", table("")), [])
        .unwrap();
    engine.send_event("A", &json!({"k": 1, "ts": 5})).and_then(|()| engine.remove_statement("feeder")).unwrap();
    engine.send_event("T", &json!({"k": 2, "ts": 1, "z": "n/a"})).unwrap();
    engine
        .create_statements(&table(", z INT"), [])
        .and_then(|_| engine.send_event("A", &json!({"ts": WRONG})))
        .unwrap();
    drop(engine);
    let rows = rewound(config(), folder.path()).table_rows("T").unwrap();
    assert_eq!(json!(Vec::from_iter(rows.iter().map(|row| row.get("k")))), json!([1, 2]));
}

#[test]
fn a_clock_that_only_ever_was_wrong_starts_anew() {
    let folder = tempfile::tempdir().unwrap();
    let engine = Engine::open(config(), Storage::directory(folder.path())).unwrap();
    engine.create_statements("CREATE STATEMENT total AS SELECT COUNT(*) AS n FROM A LAST 1 d", []).unwrap();
    engine.send_event("A", &json!({"ts": WRONG})).unwrap();
    drop(engine);
    let engine = rewound(config(), folder.path());
    assert_eq!(engine.stats().clock, None);
    [1000, 2000].into_iter().for_each(|ts| engine.send_event("A", &json!({"ts": ts})).unwrap());
    assert_eq!(totals(&engine), [1, 1, 2]);
}
