use lisep::{Config, Engine, Error, NoticeKind, Stage, Timestamp, Value, WhenFull, listener};
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::{firsts, recorder, run, settings, threadless};

fn send(engine: &Engine, event_type: &str, numbers: impl IntoIterator<Item = i64>) {
    numbers.into_iter().for_each(|n| engine.send_event(event_type, &json!({"n": n, "ts": n})).unwrap());
}

#[test]
fn changes_fall_between_events() {
    for config in settings() {
        let (engine, (first, all), (second, some)) = (Engine::init(config).unwrap(), recorder(), recorder());
        send(&engine, "A", [1]);
        let id = engine.create_statement("SELECT n FROM A", [first], None).unwrap();
        send(&engine, "A", [2]);
        engine.add_statement_listener(&id, second.clone()).unwrap();
        send(&engine, "A", [3]);
        engine.remove_statement_listener(&id, &second).unwrap();
        send(&engine, "A", [4]);
        engine.remove_statement(&id).unwrap();
        send(&engine, "A", [5]);
        assert!(matches!(engine.remove_statement(&id), Err(Error::UnknownStatement(_))));
        engine.clean_up().unwrap();
        assert_eq!((firsts(&all), firsts(&some)), (json!([2, 3, 4]), json!([3])));
        assert!(matches!(engine.send_event("A", &json!({})), Err(Error::Closed)));
        assert!(matches!(engine.flush(), Err(Error::Closed)));
    }
}

#[test]
fn a_bad_script_leaves_the_engine_as_it_was() {
    let engine = Engine::init(threadless()).unwrap();
    let outcome = engine.create_statements("CREATE EVENT A (n INT);\nSELECT n FROM A;\nSELECT m FROM A", []);
    let Err(Error::Statement(mistake)) = outcome else { panic!("{outcome:?}") };
    assert_eq!((mistake.position(), mistake.message()), ((3, 8), "`A` has no field `m`"));
    assert!(engine.declared_type("A").is_none() && engine.stats().statements.is_empty());
    assert_eq!(&*engine.create_statement("SELECT m FROM A", [], None).unwrap(), "s1");
}

#[test]
fn a_replacement_misses_no_event_and_disturbs_no_other_statement() {
    for config in settings() {
        let (engine, (listener, rows), (other, sums)) = (Engine::init(config).unwrap(), recorder(), recorder());
        engine.create_statement("SELECT SUM(n) FROM A BATCH 3", [listener], Some("sum")).unwrap();
        engine.create_statement("SELECT SUM(n) FROM A BATCH 6", [other], None).unwrap();
        send(&engine, "A", [1]);
        engine.replace_statement("sum", "SELECT SUM(n)  FROM A /* the same */ BATCH 3").unwrap();
        send(&engine, "A", [2]);
        assert!(matches!(engine.replace_statement("sum", "INSERT INTO A SELECT n FROM A"), Err(Error::Statement(_))));
        send(&engine, "A", [3, 4]);
        engine.replace_statement("sum", "SELECT -n FROM A WHERE n > 0 ORDER BY n").unwrap();
        send(&engine, "A", [5, 6]);
        engine.flush().unwrap();
        assert_eq!((firsts(&rows), firsts(&sums)), (json!([6, 4, -5, -6]), json!([21])));
    }
}

#[test]
fn a_statement_with_no_join_sends_no_message_to_join() {
    let engine = Engine::init(threadless()).unwrap();
    let messages = |stage: Stage| engine.stats().stages[stage as usize].messages;
    engine.create_statement("SELECT n FROM A WHERE n > 0", [], None).unwrap();
    send(&engine, "A", 0..10);
    assert_eq!([Stage::Join, Stage::Where, Stage::Order].map(messages), [0, 11, 0]);
    engine.create_statement("SELECT b.n FROM B b LAST 1, C c LAST 1", [], None).unwrap();
    send(&engine, "A", 10..20);
    assert_eq!(messages(Stage::Join), 1, "only the join's own STORE");
}

#[test]
fn structs_go_in_and_come_out() {
    #[derive(Debug, PartialEq, Serialize, Deserialize)]
    enum Level {
        High,
    }
    #[derive(Debug, PartialEq, Serialize, Deserialize)]
    struct Event {
        id: u64,
        ratio: f32,
        note: Option<String>,
        level: Level,
        tags: Vec<String>,
        at: std::time::SystemTime,
    }
    let at = std::time::UNIX_EPOCH + std::time::Duration::from_millis(1_700_000_000_123);
    let event = || Event {
        id: u64::MAX,
        ratio: 0.1,
        note: None,
        level: Level::High,
        tags: vec!["longer than fourteen bytes".into()],
        at,
    };
    let engine = Engine::init(Config::default()).unwrap();
    let id = engine
        .create_statement("SELECT * FROM E WHERE ratio = 0.1 AND LEVEL = 'High' AND HOUR(at) = 22", [], None)
        .unwrap();
    let rows = engine.subscribe(&id, 8, WhenFull::Block).unwrap();
    engine.sender("e").unwrap().send_slice(&[event(), event()]).unwrap();
    assert!(matches!(engine.send_event("E", &7), Err(Error::Rejected(_))));
    engine.clean_up().unwrap();
    assert_eq!(rows.map(|row| row.deserialize().unwrap()).collect::<Vec<Event>>(), [event(), event()]);
}

#[test]
fn of_fields_that_differ_in_case_the_exact_one_wins() {
    let events = [json!({"_type": "A", "id": null, "ID": 2}), json!({"_type": "A", "Id": 3})];
    let rows = run(threadless(), "SELECT id AS a, ID AS b FROM A", &events);
    assert_eq!(json!([rows[0].1, rows[1].1]), json!([[null, 2], [3, 3]]));
}

#[test]
fn subscriptions_drop_and_count_and_follow_types() {
    let engine = Engine::init(threadless()).unwrap();
    let id = engine.create_statement("INSERT INTO B SELECT n * 2 AS n FROM A", [], None).unwrap();
    let (small, derived) =
        (engine.subscribe(&id, 2, WhenFull::Drop).unwrap(), engine.subscribe_to_type("B", 8, WhenFull::Block).unwrap());
    drop(engine.subscribe_to_type("A", 1, WhenFull::Block).unwrap());
    send(&engine, "A", 1..=3);
    send(&engine, "B", [9]);
    engine.clean_up().unwrap();
    assert_eq!((small.dropped(), small.count()), (1, 2));
    assert_eq!(derived.map(|row| row["n"].as_i64().unwrap()).collect::<Vec<_>>(), [2, 4, 6, 9]);
}

#[test]
fn a_table_serves_later_readers_and_forgets_deleted_rows() {
    for config in settings() {
        let (engine, (listener, rows)) = (Engine::init(config).unwrap(), recorder());
        engine.create_statements("CREATE TABLE T (n INT, top INT) KEY n", []).unwrap();
        [(1, 10), (2, 20), (1, 11)]
            .into_iter()
            .for_each(|(n, top)| engine.send_event("T", &json!({"n": n, "top": top})).unwrap());
        engine.create_statement("SELECT t.top FROM A a LEFT JOIN T t ON a.n = t.n", [listener], None).unwrap();
        send(&engine, "A", [1, 2]);
        engine.delete_row("T", &json!({"n": 2})).unwrap();
        send(&engine, "A", [2]);
        engine.flush().unwrap();
        assert_eq!(firsts(&rows), json!([11, 20, null]));
    }
}

#[test]
fn host_functions_and_actions_run_and_their_panics_harm_nothing_else() {
    let (called, calls) = std::sync::mpsc::channel();
    let invert = |arguments: &[Value]| (6 / arguments[0].as_i64().unwrap()).into();
    let config = threadless()
        .function("invert", invert)
        .action("alert", move |arguments| called.send(arguments.to_vec()).unwrap());
    let (engine, (listener, rows)) = (Engine::init(config).unwrap(), recorder());
    let notices = engine.subscribe_to_notices(8, WhenFull::Drop).unwrap();
    engine.create_statement("SELECT INVERT(n) FROM A", [listener], None).unwrap();
    engine.create_statement("EACH A(n = 2) DO alert('two', n)", [], None).unwrap();
    assert!(matches!(engine.create_statement("EACH A DO alarm()", [], None), Err(Error::Statement(_))));
    send(&engine, "A", 0..3);
    assert_eq!(firsts(&rows), json!([null, 6, 3]));
    assert_eq!(calls.try_iter().collect::<Vec<_>>(), [[Value::from("two"), Value::Int(2)]]);
    assert_eq!(notices.try_recv().map(|notice| notice.kind()), Some(NoticeKind::Panic));
}

#[test]
fn a_statement_warns_once_of_each_kind_of_trouble() {
    let engine = Engine::init(threadless()).unwrap();
    let notices = engine.subscribe_to_notices(8, WhenFull::Drop).unwrap();
    engine.create_statement("SELECT n / 0, temprature FROM A", [], None).unwrap();
    send(&engine, "A", 0..5);
    engine.clean_up().unwrap();
    let messages: Vec<_> = notices.map(|notice| notice.to_string()).collect();
    assert_eq!(messages, ["s1: a division by zero gave NULL", "s1: no `A` event has had a field `temprature`"]);
}

#[test]
fn an_expiry_listener_creates_the_next_statement() {
    for config in settings() {
        let (engine, (next, rows)) = (Engine::init(config).unwrap(), recorder());
        let handle = engine.handle();
        let renew = listener(|_| {}).on_expire(move |id| {
            assert!(matches!(handle.flush(), Err(Error::WouldDeadlock)));
            handle.create_statement("SELECT n FROM A", [next.clone()], Some(id)).unwrap();
        });
        engine.create_statement("SELECT n FROM A EXPIRES_ON '1970-01-01T00:00:01Z'", [renew], Some("shift")).unwrap();
        engine.advance_time(Timestamp::from_millis(1000).unwrap()).unwrap();
        engine.flush().unwrap();
        send(&engine, "A", [2000]);
        engine.clean_up().unwrap();
        assert_eq!((firsts(&rows), engine.stats().panics), (json!([2000]), 0));
    }
}

#[test]
fn rules_that_share_a_node_survive_each_others_changes() {
    let (engine, (listener, rows)) = (Engine::init(threadless()).unwrap(), recorder());
    let rule = |name: &str, last: &str| {
        format!("CREATE STATEMENT {name} AS EACH SEQ(AND(A a, B), {last}) WITHIN 1 h DO SELECT a.n;")
    };
    engine
        .create_statements(&[rule("c", "C"), rule("d", "D"), rule("gone", "C")].concat(), [listener.clone()])
        .unwrap();
    assert!(engine.explain().contains("shared with d, gone"));
    send(&engine, "A", [1]);
    send(&engine, "B", [2]);
    engine.remove_statement("gone").unwrap();
    engine.create_statements(&rule("newcomer", "C"), [listener]).unwrap();
    engine.create_statement("INSERT INTO D SELECT n FROM C", [], None).unwrap();
    send(&engine, "C", [3]);
    assert_eq!(rows.try_iter().map(|(name, _)| name).collect::<Vec<_>>(), ["c", "d"]);
}

#[test]
fn settings_deserialize_and_are_checked() {
    let config: Config =
        serde_json::from_value(json!({"threads": {"join": 2}, "queue": 1, "clock": "event", "lateness": "2 s"}))
            .unwrap();
    assert_eq!(Engine::init(config).unwrap().stats().stages[Stage::Join as usize].threads, 2);
    assert!(serde_json::from_value::<Config>(json!({"thread": 1})).is_err());
    for config in [
        Config::default().chunk(0),
        Config::default().zone("Mars/Olympus"),
        Config::default().lateness(std::time::Duration::from_secs(1)),
    ] {
        assert!(matches!(Engine::init(config), Err(Error::Invalid(_))));
    }
}
