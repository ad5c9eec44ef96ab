use std::time::Duration;

use lisep::{Clock, Config, Engine, Error, NoticeKind, Timestamp, WhenFull};
use serde_json::json;

use crate::{firsts, recorder, threadless};

const PATIENCE: Duration = Duration::from_secs(30);
const SILENCE: &str = "EACH SEQ(A a, NOT B) WITHIN 20 ms DO SELECT a.n";

#[test]
fn deadlines_fire_on_a_silent_stream() {
    for config in [
        Config::default(),
        Config::default().clock(Clock::Event).idle(Duration::from_millis(5)).lateness(Duration::from_millis(5)),
    ] {
        let (engine, (listener, rows)) = (Engine::init(config).unwrap(), recorder());
        engine.create_statement(SILENCE, [listener], None).unwrap();
        engine.send_event("A", &json!({"n": 1, "ts": 0})).unwrap();
        assert_eq!(rows.recv_timeout(PATIENCE).unwrap().1, [1]);
    }
}

#[test]
fn without_threads_they_fire_on_poll() {
    let (engine, (listener, rows)) = (Engine::init(Config::default().all_threads(0)).unwrap(), recorder());
    engine.create_statement(SILENCE, [listener], None).unwrap();
    engine.send_event("A", &json!({"n": 1})).unwrap();
    let started = std::time::Instant::now();
    while rows.try_recv().is_err() {
        assert!(started.elapsed() < PATIENCE);
        engine.poll().unwrap();
    }
}

#[test]
fn a_statement_expires_on_the_system_clock_with_no_input() {
    let (engine, (expired, expiries)) = (Engine::init(Config::default()).unwrap(), std::sync::mpsc::channel());
    let listener = lisep::listener(|_| {}).on_expire(move |id| expired.send(id.to_string()).unwrap());
    engine.create_statement("SELECT n FROM A EXPIRES_ON '2011/01/01 09:00:00:000 CEST'", [listener], None).unwrap();
    assert_eq!(expiries.recv_timeout(PATIENCE).unwrap(), "s1");
    assert!(engine.stats().statements.is_empty());
}

#[test]
fn declaring_time_needs_the_event_clock() {
    let outcome = Engine::init(Config::default()).unwrap().create_statements("CREATE EVENT A (t TIMESTAMP) TIME t", []);
    assert!(matches!(outcome, Err(Error::Statement(mistake)) if mistake.help().unwrap().contains("`clock`")));
}

#[test]
fn late_and_rejected_events_are_reported_whole() {
    let engine = Engine::init(threadless()).unwrap();
    let notices = engine.subscribe_to_notices(8, WhenFull::Drop).unwrap();
    engine
        .create_statements(
            "INSERT INTO B SELECT n FROM A; SELECT COUNT(*) FROM B TUMBLE 1 s; SELECT n FROM B LAST 1 s",
            [],
        )
        .unwrap();
    engine.advance_time(Timestamp::from_millis(5000).unwrap()).unwrap();
    let sender = engine.sender("A").unwrap();
    sender.send_tagged(&json!({"n": 1, "ts": 4999, "unread": "kept"}), 7).unwrap();
    assert!(matches!(sender.send_tagged(&json!({"n": 2, "unread": "too"}), 8), Err(Error::Rejected(_))));
    engine.clean_up().unwrap();
    let seen: Vec<_> = notices
        .map(|notice| (notice.kind(), notice.tag(), notice.event().unwrap().get("unread").unwrap().to_string()))
        .collect();
    assert_eq!(seen, [(NoticeKind::Late, 7, "kept".to_owned()), (NoticeKind::Rejected, 8, "too".to_owned())]);
    assert_eq!((engine.stats().late, engine.stats().rejected), (1, 1));
}

#[test]
fn waiting_events_go_to_a_replacement_and_not_to_a_newcomer() {
    let engine = Engine::init(threadless().lateness(Duration::from_secs(10))).unwrap();
    let ((listener, replaced), (other, newcomer)) = (recorder(), recorder());
    engine.create_statement("SELECT n FROM A", [listener], Some("kept")).unwrap();
    engine.send_event("A", &json!({"n": 1, "m": 10, "ts": 2000})).unwrap();
    engine.replace_statement("kept", "SELECT m FROM A").unwrap();
    engine.create_statement("SELECT n FROM A", [other], None).unwrap();
    engine.send_event("A", &json!({"n": 2, "m": 20, "ts": 1000})).unwrap();
    engine.clean_up().unwrap();
    assert_eq!((firsts(&replaced), firsts(&newcomer)), (json!([20, 10]), json!([2])));
}
