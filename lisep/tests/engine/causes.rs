use lisep::{Cause, Engine, WhenFull};
use serde_json::json;

use crate::{run, threadless};

#[test]
fn a_row_leads_down_to_its_input_events() {
    let engine = Engine::init(threadless().track_causes(true)).unwrap();
    let script =
        "INSERT INTO Sum SELECT SUM(n) AS n FROM A BATCH 2; Pair = SEQ(Sum s, B b) WITHIN 1 h; SELECT s.n FROM Pair";
    let last = engine.create_statements(script, []).unwrap().pop().unwrap();
    let rows = engine.subscribe(last.id(), 8, WhenFull::Block).unwrap();
    for (event_type, n) in [("A", 1), ("C", 2), ("A", 3), ("B", 4)] {
        engine.sender(event_type).unwrap().send_tagged(&json!({"n": n, "ts": n}), n).unwrap();
    }
    let row = rows.try_recv().unwrap();
    let pair = row.as_row().causes().next().unwrap();
    assert_eq!(pair.causes().map(|cause| cause.event_type()).collect::<Vec<_>>(), ["Sum", "B"]);
    assert_eq!(row.as_row().input_causes().iter().map(Cause::tag).collect::<Vec<_>>(), [1, 3, 4]);
}

#[test]
fn named_causes_chain_through_events_that_no_rule_reads() {
    let events = [
        json!({"_type": "A", "_id": "a", "n": 1, "ts": 0}),
        json!({"_type": "M", "_id": "m", "_causes": ["a"], "ts": 1}),
        json!({"_type": "B", "_causes": ["a"], "n": 2, "ts": 2}),
        json!({"_type": "B", "_causes": ["m"], "n": 3, "ts": 3}),
    ];
    let rows = run(threadless(), "EACH SEQ(A a, B b) WHERE a ->> b WITHIN 1 s DO SELECT b.n", &events);
    assert_eq!(rows, [("s1".to_owned(), vec![json!(3)])]);
}

#[test]
fn stats_say_what_became_of_each_operand() {
    let engine = Engine::init(threadless()).unwrap();
    engine.create_statement("EACH SEQ(A(n > 0) a, B) CAPACITY 2 WITHIN 10 ms", [], None).unwrap();
    for (n, ts) in [(0, 0), (1, 0), (2, 1), (3, 5), (4, 12)] {
        engine.send_event("A", &json!({"n": n, "ts": ts})).unwrap();
    }
    let operands = &engine.stats().statements[0].operands;
    let figures: Vec<_> =
        operands.iter().map(|one| (one.name.as_str(), one.seen, one.held, one.expired, one.evicted)).collect();
    assert_eq!(figures, [("a", 4, 2, 1, 1), ("B", 0, 0, 0, 0)]);
}
