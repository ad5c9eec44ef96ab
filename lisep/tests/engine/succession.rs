//! What a change does to active alarms, to the statements that others read, and to types that are in use.

use std::time::Duration;

use lisep::{Engine, StateChange, Timestamp, WhenFull};
use serde_json::json;

use crate::{firsts, recorder, settings, threadless};

#[test]
fn active_episodes_close_in_order_when_their_statement_goes() {
    for (config, is_removed) in settings().into_iter().flat_map(|own| [(own.clone(), false), (own, true)]) {
        let (engine, (listener, rows)) =
            (Engine::init(config.time_unit(lisep::TimeUnit::Milliseconds)).unwrap(), recorder());
        let notices = engine.subscribe_to_notices(9, WhenFull::Drop).unwrap();
        engine.create_statements("Hot = A(v > 1) FOR 10 ms PER k", []).unwrap();
        engine.create_statement("SELECT [k, active] FROM Hot", [listener], Some("pager")).unwrap();
        [(5, 0), (3, 1), (9, 2), (4, 20)]
            .into_iter()
            .for_each(|(k, ts)| engine.send_event("A", &json!({"k": k, "v": 2, "ts": ts})).unwrap());
        assert_eq!(engine.active("hot").unwrap().iter().map(|row| json!(row.get("k"))).collect::<Vec<_>>(), [5, 3, 9]);
        assert_eq!(
            engine.put_statement("Hot", "Hot = A(v>1) FOR 10 ms PER k").unwrap().state_change(),
            Some(StateChange::Kept)
        );
        if is_removed {
            engine.remove_statement("Hot").unwrap();
        } else {
            let info = engine.put_statement_warm("Hot", "Hot = A(v > 0) FOR 10 ms PER k").unwrap();
            assert_eq!(info.state_change().unwrap().to_string(), "starts empty, and its old state is dropped");
        }
        engine.clean_up().unwrap();
        assert_eq!(firsts(&rows), json!([[5, true], [3, true], [9, true], [5, false], [3, false], [9, false]]));
        let told = Vec::from_iter(notices.map(|own| own.to_string()));
        assert_eq!(
            told,
            &["Hot: it has been removed, and the `Hot` that it made is read by `pager`"][..is_removed.into()]
        );
    }
}

#[test]
fn a_type_and_a_table_gain_fields_and_the_state_stays() {
    const BEFORE: &str =
        "CREATE EVENT A (k INT, v INT); CREATE TABLE T (k INT, most INT) KEY k; INSERT INTO T VALUES (1, 7)";
    const AFTER: &str =
        "CREATE EVENT A (k INT, most INT, v INT); CREATE TABLE T (note TEXT, k INT, most INT, v INT) KEY k;
        INSERT INTO T VALUES (NULL, 1, 7, NULL), ('new', 2, 9, 0)";
    let statements = "CREATE STATEMENT star AS SELECT * FROM A;
        CREATE STATEMENT held AS SELECT * FROM A BATCH 2;
        CREATE STATEMENT joined AS SELECT most FROM A JOIN T ON A.k = T.k;
        CREATE STATEMENT rule AS EACH SEQ(A a, A b) WITHIN 1 s DO SELECT a.v, b.v AS w;
        CREATE STATEMENT sub AS SELECT (SELECT T.most FROM T WHERE T.k = A.k AND v > 0) FROM A";
    for restores in [false, true] {
        let ((listener, rows), mut engine) = (recorder(), Engine::init(threadless()).unwrap());
        let notices = engine.subscribe_to_notices(9, WhenFull::Drop).unwrap();
        engine.create_statements(&format!("{BEFORE}; {statements}"), [listener.clone()]).unwrap();
        engine.send_event("T", &json!({"k": 1, "most": 8})).unwrap();
        engine.send_event("A", &json!({"k": 1, "v": 10, "ts": 0})).unwrap();
        rows.try_iter().for_each(drop);
        engine.create_statements(AFTER, []).unwrap();
        let told =
            Vec::from_iter(std::iter::from_fn(|| notices.try_recv()).map(|own| own.statement().unwrap().to_string()));
        assert_eq!(told, ["held", "joined", "sub"]);
        if restores {
            engine = Engine::restore(threadless(), &engine.suspend().unwrap(), [listener.clone()]).unwrap();
        }
        engine
            .create_statements(&format!("{AFTER}; SELECT (SELECT COLLECT([most, note]) FROM T) FROM A"), [listener])
            .unwrap();
        engine.send_event("A", &json!({"k": 1, "v": 20, "most": 3, "ts": 1})).unwrap();
        let values = Vec::from_iter(rows.try_iter().map(|(_, values)| values));
        assert_eq!(json!(values), json!([[1, 20, 3], [1, 10], [1, 20], [8], [10, 20], [8], [[[8, null], [9, "new"]]]]));
    }
}

#[test]
fn a_declaration_can_change_in_no_other_way() {
    let engine = Engine::init(threadless()).unwrap();
    engine.create_statements("CREATE TABLE T (k INT, ts TIMESTAMP) KEY k", []).unwrap();
    for other in [
        "TABLE T (k INT) KEY k",
        "TABLE T (k TEXT, ts TIMESTAMP, v INT) KEY k",
        "EVENT T (k INT, ts TIMESTAMP)",
        "TABLE T (k INT, ts TIMESTAMP) KEY k TIME ts",
    ] {
        let refusal = engine.create_statements(&format!("CREATE {other}"), []).unwrap_err().to_string();
        assert!(refusal.contains("it can only gain fields"), "{refusal}");
    }
}

#[test]
fn an_event_from_the_future_is_told_of_once_it_moves_the_clock() {
    let hours_ahead = |hours: i64| json!({"ts": Timestamp::now().as_micros() / 1000 + hours * 3_600_000});
    for (config, expected) in [(threadless(), vec![2, 4]), (threadless().max_skew(Duration::from_secs(1)), vec![3, 4])]
    {
        let engine = Engine::init(config).unwrap();
        let notices = engine.subscribe_to_notices(9, WhenFull::Drop).unwrap();
        engine.create_statements("SELECT COUNT(*) FROM A LAST 1 s", []).unwrap();
        for (hours, tag) in [23, 30, 31, 9000].into_iter().zip(1..) {
            engine.sender("A").unwrap().send_tagged(&hours_ahead(hours), tag).unwrap();
        }
        let told = std::iter::from_fn(|| notices.try_recv()).filter(|own| own.message().contains("--max-ahead"));
        assert_eq!(Vec::from_iter(told.map(|own| own.tag())), expected);
    }
}
