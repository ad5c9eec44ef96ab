//! `max_memory`, and saving only what has changed.

use std::time::Duration;

use lisep::{Config, Engine, Error, Notice, NoticeKind, Subscription, WhenFull};
use serde_json::json;

use crate::{recorder, threadless};

const BUDGET: usize = 400_000;
const KEYS: u64 = 10_000;

fn bounded(config: Config) -> (Engine, Subscription<Notice>) {
    let engine = Engine::init(config.max_memory(BUDGET)).unwrap();
    let notices = engine.subscribe_to_notices(100_000, WhenFull::Block).unwrap();
    (engine, notices)
}

fn bytes(engine: &Engine) -> usize {
    engine.stats().statements.iter().map(|own| own.bytes as usize).sum()
}

/// Key 0 is busy, and each other comes once. Key 1 comes again at the end, and then a `B` for both.
fn flood(engine: &Engine) {
    for k in 1..=KEYS {
        for k in [k].into_iter().chain((k % 10 == 0).then_some(0)) {
            engine.send_event("A", &json!({"k": k, "v": 1, "ts": 1})).unwrap();
        }
        assert!(k % 100 > 0 || bytes(engine) < BUDGET / 10 * 11, "{} after {k}", bytes(engine));
    }
    for (event_type, k) in [("A", 0), ("A", 1), ("B", 0), ("B", 1)] {
        engine.send_event(event_type, &json!({"k": k, "v": 1, "ts": 2})).unwrap();
    }
}

#[test]
fn quiet_keys_start_afresh_while_busy_keys_and_small_statements_go_on() {
    // With the last row of the busy key and of the quiet one, and how many rows each has had.
    let cases = [
        ("SELECT k, COUNT(*) FROM A LAST 1 d PER k", [(1001, 1001), (1, 2)]),
        ("SELECT k, COUNT(*) FROM A LAST 1 d GROUP BY k", [(1001, 1001), (1, 2)]),
        ("SELECT k, COUNT(*) FROM A TUMBLE 1 d GROUP BY k", [(1001, 1), (1, 1)]),
        ("SELECT k, COUNT(*) FROM A HOP 2 d EVERY 1 d GROUP BY k", [(1001, 2), (1, 2)]),
        ("SELECT k, COUNT(*) FROM A SESSION 1 d PER k", [(1001, 1), (1, 1)]),
        ("SELECT k, v FROM A ONCE PER k WITHIN 1 d", [(1, 1), (1, 2)]),
        ("SELECT a.k, b.v FROM A a LAST 1 d JOIN B b LAST 1 d ON a.k = b.k", [(1, 1001), (1, 1)]),
        ("EACH SEQ(A a, B b) WHERE [k] WITHIN 1 d DO SELECT k, b.v", [(1, 1001), (1, 1)]),
    ];
    for (statement, expected) in cases {
        let ((engine, notices), (listener, rows)) = (bounded(threadless()), recorder());
        engine.create_statement(statement, [listener.clone()], Some("large")).unwrap();
        engine.create_statement("SELECT -1 AS k, COUNT(*) FROM A TUMBLE 1 d", [listener], Some("small")).unwrap();
        flood(&engine);
        let stats = engine.stats().statements;
        assert!(stats[0].forgotten > 1000 && stats[0].keys > 500 && stats[1].forgotten == 0, "{stats:?}");
        engine.clean_up().unwrap();

        let rows: Vec<_> = rows.try_iter().map(|(_, values)| values).collect();
        let of_key = |k: i64| rows.iter().filter(move |row| row[0] == k).map(|row| row[1].as_u64().unwrap());
        assert_eq!([0, 1].map(|k| (of_key(k).next_back().unwrap(), of_key(k).count())), expected, "{statement}");
        assert_eq!(Vec::from_iter(of_key(-1)), [KEYS + 1002]);

        let notices: Vec<_> = notices.collect();
        assert!(notices[0].kind() == NoticeKind::Warning && notices[0].message().contains("80% of `max_memory`"));
        assert!(notices.iter().all(|own| own.statement().is_some_and(|id| &**id == "large")), "{notices:?}");
        let told = notices[1..].iter().map(|own| {
            assert!(own.kind() == NoticeKind::Limit && own.message().contains("starts afresh"), "{own}");
            own.message().split(" its ").nth(1).unwrap().split(' ').next().unwrap().parse::<u64>().unwrap()
        });
        assert_eq!(told.sum::<u64>(), stats[0].forgotten);
    }
}

#[test]
fn every_kind_of_state_stays_within_the_budget() {
    for script in [
        "Hot = A(v > 0) FOR 1 d PER k",
        "Stay = DCMPR(A, k, v) GAP 1 d",
        "CREATE CONTEXT Open INITIATOR A TERMINATOR C KEY k; EACH SEQ(A, B) CONTEXT Open",
        "EACH A AT '2030-01-01T00:00:00Z'",
        "EVENT A WHERE [k]",
        "SELECT COLLECT(k), MEDIAN(k), COUNT(DISTINCT k) FROM A TUMBLE 1 d",
        "SELECT * FROM A BATCH 1000000",
        "SELECT a.k FROM A a LAST 1 d JOIN B b LAST 1 d ON a.k < b.k",
        "EACH SEQ(A a, B b) WHERE a.k = b.k WITHIN 1 d",
        "SELECT SUM(v) FROM A LAST 1 d PER k; SELECT MAX(k) FROM A LAST 2 d PER k; SELECT k FROM A ONCE PER k WITHIN 1 d",
    ] {
        let (engine, _notices) = bounded(threadless());
        engine.create_statements(script, []).unwrap();
        flood(&engine);
        assert!(engine.stats().statements.iter().all(|own| own.forgotten > 0), "{script}");
    }
}

#[test]
fn a_table_is_never_evicted_and_a_row_that_does_not_fit_is_rejected() {
    for config in crate::settings() {
        let ((engine, notices), (listener, rows)) = (bounded(config), recorder());
        let script = "CREATE TABLE T (k INT, note TEXT) KEY k; SELECT a.k, t.note FROM A a JOIN T t FILTER t.note != 'out' ON a.k = t.k";
        engine.create_statements(script, [listener]).unwrap();
        let put = |k: u64, note: &str| engine.send_event("T", &json!({"k": k, "note": note})).unwrap();
        (0..KEYS).for_each(|k| put(k, if k == 1 { "out" } else { "first" }));
        put(1, "again");
        put(2, "a note that is too long for a full table");
        engine.flush().unwrap();
        let kept = engine.table_rows("T").unwrap().len() as u64;
        assert!((BUDGET / 10 * 8..BUDGET).contains(&bytes(&engine)));
        (0..KEYS).for_each(|k| engine.send_event("A", &json!({"k": k})).unwrap());
        engine.flush().unwrap();
        let note = |k| json!(if k == 1 { "again" } else { "first" });
        assert!(rows.try_iter().map(|(_, values)| values).eq((0..kept).map(|k| vec![json!(k), note(k)])));

        (0..KEYS).for_each(|k| engine.delete_row("T", &json!({"k": k})).unwrap());
        put(KEYS, "there is room again");
        engine.flush().unwrap();
        assert_eq!(engine.table_rows("T").unwrap().len(), 1);
        engine.clean_up().unwrap();
        let rejected = notices.filter(|own| own.kind() == NoticeKind::Rejected && own.message().contains("max_memory"));
        assert!(
            rejected
                .map(|own| own.event().unwrap().get("k").unwrap().as_i64().unwrap() as u64)
                .eq((kept..KEYS).chain([2]))
        );
    }
}

#[test]
fn rows_that_wait_for_their_times_count_as_tables_and_never_move_the_clock() {
    for config in crate::settings().into_iter().flat_map(|own| [own.clone(), own.lateness(Duration::from_millis(1))]) {
        let ((engine, notices), (listener, rows)) = (bounded(config), recorder());
        let script = "CREATE TABLE T (k INT, ts TIMESTAMP) KEY k TIME ts; SELECT a.k FROM A a LEFT JOIN T t ON a.k = t.k WHERE t.k IS NULL";
        engine.create_statements(script, [listener]).unwrap();
        (0..KEYS).for_each(|k| engine.send_event("T", &json!({"k": k, "ts": 1000 + k})).unwrap());
        engine.send_event("A", &json!({"k": 0, "ts": 5})).unwrap();
        engine.clean_up().unwrap();
        assert_eq!(Vec::from_iter(rows.try_iter().map(|(_, values)| values)), [[json!(0)]]);
        let faults: Vec<_> = notices.filter(|own| own.kind() != NoticeKind::Warning).collect();
        assert!(faults.iter().all(|own| own.kind() == NoticeKind::Rejected && own.message().contains("max_memory")));
        assert!((KEYS / 2..KEYS - 500).contains(&(faults.len() as u64)), "{}", faults.len());
    }
}

#[test]
fn events_that_wait_for_lateness_go_early_and_none_is_lost() {
    let ((engine, notices), (listener, rows)) = (bounded(threadless().lateness(Duration::from_secs(3600))), recorder());
    engine.create_statement("SELECT COUNT(*) FROM A TUMBLE 1 d", [listener], None).unwrap();
    (0..KEYS).for_each(|ts| engine.send_event("A", &json!({"ts": ts})).unwrap());
    assert!((500..2000).contains(&engine.stats().waiting));
    engine.clean_up().unwrap();
    assert_eq!(crate::firsts(&rows), json!([KEYS]));
    assert!(notices.skip(1).all(|own| own.message().contains("wait no longer for `lateness`")));
}

#[test]
fn changes_are_small_and_old_ones_are_needed_no_more() {
    const MANY: u64 = 50_000;
    let engine = Engine::init(threadless()).unwrap();
    engine.create_statement("SELECT k, SUM(v) FROM A LAST 2 PER k", [], Some("sums")).unwrap();
    let send = |k: u64| engine.send_event("A", &json!({"k": k, "v": k})).unwrap();
    (0..MANY).for_each(send);
    let mut stored = vec![engine.snapshot_changes().unwrap().bytes];
    let whole = stored[0].len();
    for round in 0..600 {
        (0..MANY / 1000).for_each(|own| send((round * 50 + own) * 7919 % MANY));
        let changes = engine.snapshot_changes().unwrap();
        assert!(changes.bytes.len() * 100 < whole && changes.builds_on < 520);
        stored.truncate(changes.builds_on);
        stored.insert(0, changes.bytes);
    }
    assert!(stored.iter().all(|own| own.len() < whole));
    let held = |engine: &Engine| engine.stats().statements.iter().map(|own| (own.keys, own.held)).collect::<Vec<_>>();
    assert_eq!(held(&Engine::restore_changes(threadless(), &stored, []).unwrap()), held(&engine));

    assert!(matches!(Engine::restore(threadless(), &stored[0], []), Err(Error::Invalid(_))));
    stored.remove(5);
    assert!(matches!(Engine::restore_changes(threadless(), &stored, []), Err(Error::Damaged(_))));
}

#[test]
fn the_bytes_of_a_large_statement_follow_its_keys_and_its_events() {
    const MANY: u64 = 40_000;
    let engine = Engine::init(threadless()).unwrap();
    engine.create_statement("SELECT SUM(v) FROM A LAST 1 s PER k", [], None).unwrap();
    for n in 0..MANY * 3 {
        engine.send_event("A", &json!({"k": n % MANY, "v": 1, "ts": 1})).unwrap();
        if n >= MANY && n % 4000 == 0 {
            let restored = Engine::restore(threadless(), &engine.snapshot().unwrap(), []).unwrap();
            assert!(bytes(&engine) <= bytes(&restored) && bytes(&engine) > bytes(&restored) / 10 * 9);
        }
    }
    engine.advance_time(lisep::Timestamp::from_micros(60_000_000).unwrap()).unwrap();
    assert_eq!(bytes(&engine), 0);
}
