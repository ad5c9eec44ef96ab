//! State goes when its time is up, and what would grow without bound is dropped and reported.

use lisep::{Engine, NoticeKind, Record, Timestamp, WhenFull};
use serde_json::json;

use crate::{firsts, recorder, threadless};

#[test]
fn a_million_one_off_keys_leave_no_state() {
    let engine = Engine::init(threadless().threads(lisep::Stage::From, 1)).unwrap();
    let script = "SELECT COUNT(*) FROM A LAST 1 s GROUP BY k;  SELECT SUM(k) FROM A LAST 5 PER k IDLE 1 s;
        SELECT COUNT(*) FROM B SESSION 1 s PER k;  SELECT k, COUNT(*) FROM B HOP 2 s EVERY 1 s GROUP BY k;
        SELECT k FROM C ONCE PER k WITHIN 1 s;  SELECT c.k FROM C c LAST 1 s JOIN D d TUMBLE 1 s ON c.k = d.k;
        EACH SEQ(D, A) WHERE [k] WITHIN 1 s;  EACH SEQ(D, NOT B) WHERE [k] WITHIN 1 s DO SELECT k";
    engine.create_statements(script, []).unwrap();
    let senders = ["A", "B", "C", "D"].map(|name| engine.sender(name).unwrap());
    (0..1_000_000).for_each(|k| senders[k as usize % 4].send(&Record::from_iter([("k", k), ("ts", k)])).unwrap());
    engine.flush().unwrap();
    assert!(engine.stats().statements.iter().all(|own| (1..3000).contains(&own.keys)), "{:#?}", engine.stats());
    engine.advance_time(Timestamp::from_millis(2_000_000).unwrap()).unwrap();
    engine.flush().unwrap();
    let stats = engine.stats();
    assert!(
        stats.next_deadline.is_none() && stats.statements.iter().all(|own| own.keys + own.held + own.pending == 0),
        "{stats:#?}"
    );
}

#[test]
fn an_exploding_partition_is_dropped_and_other_keys_and_rules_go_on() {
    let counts = [true, false].map(|optimise| {
        let (engine, (listener, rows)) = (Engine::init(threadless().optimise_patterns(optimise)).unwrap(), recorder());
        let notices = engine.subscribe_to_notices(8, WhenFull::Drop).unwrap();
        let script = "EACH SEQ(F a, F b, F c, F d, F e) WHERE [user] WITHIN 1 h DO SELECT user;
            EACH SEQ(F a, F b, F c, F d, F e) USE LAST WHERE [user] WITHIN 1 h DO SELECT user";
        engine.create_statements(script, [listener]).unwrap();
        (0..2005).for_each(|ts| engine.send_event("F", &json!({"user": if ts < 2000 { "root" } else { "ann" }, "ts": ts})).unwrap());
        engine.clean_up().unwrap();
        let notices: Vec<_> = notices.collect();
        assert!(matches!(&notices[..], [only] if only.kind() == NoticeKind::Limit && only.message().contains("`root`") && only.message().contains("max_matches")));
        let rows: Vec<_> = rows.try_iter().collect();
        [("s1", "root"), ("s1", "ann"), ("s2", "root")].map(|(rule, user)| rows.iter().filter(|row| row.0 == rule && row.1[0] == user).count())
    });
    assert_eq!(counts, [[42_504, 1, 1996]; 2]);
}

#[test]
fn each_limit_names_its_setting() {
    let limited = [
        ("SELECT MEDIAN(k) FROM A TUMBLE 1 h PER k", "max_window_events"),
        ("SELECT a.k FROM A a BATCH 4 PER k, A b BATCH 4 PER k", "max_join_rows"),
        ("EACH SEQ(A, B) WHERE [k] WITHIN 1 h", "max_instances"),
    ];
    for (statement, setting) in limited {
        let engine = Engine::init(threadless().max_window_events(8).max_join_rows(8).max_instances(8)).unwrap();
        let notices = engine.subscribe_to_notices(8, WhenFull::Drop).unwrap();
        engine.create_statement(statement, [], None).unwrap();
        (0..9).for_each(|ts| engine.send_event("A", &json!({"k": 1, "ts": ts})).unwrap());
        assert!(
            notices
                .try_recv()
                .is_some_and(|notice| notice.kind() == NoticeKind::Limit && notice.message().contains(setting)),
            "{statement}"
        );
    }
}

#[test]
fn a_clock_jump_over_a_great_many_windows_gives_them_all() {
    let (engine, (listener, rows)) = (Engine::init(threadless()).unwrap(), recorder());
    engine.create_statement("INSERT INTO B SELECT COUNT(*) AS n FROM A HOP 50 s EVERY 1 ms", [], None).unwrap();
    engine.create_statement("SELECT SUM(n) FROM B TUMBLE 1 d", [listener], None).unwrap();
    engine.send_event("A", &json!({"ts": 0})).unwrap();
    engine.advance_time(Timestamp::from_millis(1 << 40).unwrap()).unwrap();
    assert_eq!(firsts(&rows), json!([50_000]));
}
