//! With queues of one, nothing hangs and no event is lost.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Barrier};
use std::thread;

use lisep::{Config, Engine, Error, Listener, Stage, listener};
use serde_json::json;

use crate::recorder;

fn cramped() -> impl Iterator<Item = Config> {
    let none = Config::default().all_threads(0);
    let threads = [
        Config::default(),
        Config::default().all_threads(3),
        none.clone().threads(Stage::Listeners, 1),
        none.clone().threads(Stage::Join, 2),
        none,
    ];
    threads.into_iter().map(|config| config.all_queues(1).chunk(3))
}

fn counter() -> (Listener, Arc<AtomicU64>) {
    let count = Arc::new(AtomicU64::new(0));
    let own = Arc::clone(&count);
    (listener(move |rows| _ = own.fetch_add(rows.len() as u64, Relaxed)), count)
}

#[test]
fn several_senders_keep_their_order_past_slow_and_panicking_listeners() {
    for config in cramped() {
        let (engine, (record, rows)) = (Engine::init(config).unwrap(), recorder());
        let slow = listener(|_| thread::yield_now());
        let panicking = listener(|rows| {
            if rows.iter().any(|row| row["n"].as_i64() == Some(7)) {
                std::panic::resume_unwind(Box::new("seven"));
            }
        });
        engine
            .create_statement("SELECT sender, n FROM A WHERE n >= 0 ORDER BY n", [slow, panicking, record], None)
            .unwrap();
        thread::scope(|scope| {
            for sender in 0..4 {
                let events = engine.sender("A").unwrap();
                scope.spawn(move || (0..500).for_each(|n| events.send(&json!({"sender": sender, "n": n})).unwrap()));
            }
        });
        engine.clean_up().unwrap();
        let rows: Vec<_> = rows.try_iter().collect();
        for sender in 0..4 {
            assert!(rows.iter().filter(|row| row.1[0] == sender).map(|row| row.1[1].as_i64().unwrap()).eq(0..500));
        }
        assert_eq!(engine.stats().panics, 4);
    }
}

#[test]
fn what_listeners_send_is_processed_before_the_end() {
    for config in cramped() {
        let (engine, (count_rows, count)) = (Engine::init(config).unwrap(), counter());
        let handle = engine.handle();
        let count_down = listener(move |rows| {
            let remaining = rows.iter().filter_map(|row| row["n"].as_i64()).filter(|n| *n > 0);
            remaining.for_each(|n| handle.send_event("A", &json!({"n": n - 1})).unwrap());
        });
        engine.create_statement("SELECT n FROM A", [count_down, count_rows], None).unwrap();
        (0..200).for_each(|_| engine.send_event("A", &json!({"n": 9})).unwrap());
        engine.clean_up().unwrap();
        assert_eq!(count.load(Relaxed), 2000);
    }
}

#[test]
fn statements_come_and_go_under_load() {
    for config in cramped() {
        let (engine, (count_rows, count)) = (Engine::init(config).unwrap(), counter());
        let handle = engine.handle();
        let churn = listener(move |rows| {
            if rows.iter().any(|row| row["n"].as_i64().is_some_and(|n| n % 100 == 0)) {
                handle
                    .create_statement("EACH SEQ(A a, A b) USE NEXT WITHIN 1 s", [], None)
                    .and_then(|id| handle.remove_statement(&id))
                    .unwrap();
            }
        });
        engine.create_statement("SELECT n FROM A", [count_rows, churn], Some("steady")).unwrap();
        thread::scope(|scope| {
            scope.spawn(|| (0..3000).for_each(|n| engine.send_event("A", &json!({"n": n})).unwrap()));
            for round in 0..60 {
                let script =
                    "INSERT INTO B SELECT a.n FROM A a BATCH 2, A b LAST 2 ORDER BY a.n; SELECT SUM(n) FROM B LAST 3";
                let created = engine.create_statements(script, []).unwrap();
                engine.replace_statement("steady", &format!("SELECT n FROM A WHERE n > -1 - {round}")).unwrap();
                created.iter().for_each(|statement| engine.remove_statement(statement.id()).unwrap());
                assert!(!engine.stats().statements.is_empty());
            }
        });
        engine.clean_up().unwrap();
        assert_eq!((count.load(Relaxed), engine.stats().panics), (3000, 0));
    }
}

#[test]
fn a_chain_of_five_multiplying_statements_finishes() {
    for config in cramped() {
        let (engine, (count_rows, count)) = (Engine::init(config).unwrap(), counter());
        let links: String = (0..5)
            .map(|depth| format!("INSERT INTO E{} SELECT e.n FROM E{depth} e CROSS JOIN T t;", depth + 1))
            .collect();
        engine.create_statements(&format!("CREATE TABLE T (n INT) KEY n; {links}"), []).unwrap();
        engine.create_statement("SELECT n FROM E5", [count_rows], None).unwrap();
        (0..6).for_each(|n| engine.send_event("T", &json!({"n": n})).unwrap());
        (0..20).for_each(|n| engine.send_event("E0", &json!({"n": n})).unwrap());
        engine.clean_up().unwrap();
        assert_eq!(count.load(Relaxed), 20 * 6_u64.pow(5));
    }
}

#[test]
fn a_stalled_listener_fills_the_queue_and_no_more() {
    let (engine, (count_rows, count)) = (Engine::init(Config::default().all_queues(1).chunk(4)).unwrap(), counter());
    let gate = Arc::new(Barrier::new(2));
    let mut stall = Some(Arc::clone(&gate));
    let stalling = listener(move |_| _ = stall.take().map(|gate| [gate.wait(), gate.wait()]));
    engine.create_statement("SELECT n FROM A", [stalling, count_rows], None).unwrap();
    engine.send_event("A", &json!({"n": 0})).unwrap();
    gate.wait();
    let refused =
        (0..1000).filter(|n| matches!(engine.try_send_event("A", &json!({"n": n})), Err(Error::Full))).count() as u64;
    assert!(refused > 900 && engine.stats().events == 1001 - refused);
    gate.wait();
    engine.clean_up().unwrap();
    assert_eq!(count.load(Relaxed), 1001 - refused);
}
