//! Threads, queues and chunks never change the rows or their order, even across statements.

use lisep::Stage;
use proptest::prelude::*;
use proptest::sample::subsequence;
use serde_json::json;

use crate::{run, seeded, threadless};

const STATEMENTS: [&str; 14] = [
    "SELECT DISTINCT k, v FROM A BATCH 4 FILTER v > 1 ORDER BY v DESC LIMIT 3",
    "SELECT a.v, b.v FROM A a BATCH 9, B b BATCH 8 INNER_JOIN a, b ON a.v < b.v WHERE a.k != 1",
    "SELECT a.v, b.v FROM A a LAST 30 ms LEFT JOIN B b LAST 20 ms ON a.k = b.k",
    "INSERT INTO X SELECT k, SUM(v) AS v FROM A TUMBLE 25 ms GROUP BY k",
    "INSERT INTO X SELECT k, v FROM B ONCE PER k WITHIN 15 ms",
    "INSERT INTO Y SELECT k, MAX(v) AS v FROM X HOP 60 ms EVERY 20 ms GROUP BY k",
    "SELECT k, COUNT(*), AVG(v) FROM Y SESSION 30 ms PER k",
    "SELECT k, v - PREV(v), MEDIAN(v) FROM X LAST 4 PER k IDLE 40 ms",
    "INSERT INTO T SELECT k, v FROM X",
    "SELECT a.v, t.v FROM A a JOIN T t ON a.k = t.k",
    "P = SEQ(A a, NOT B) WHERE [k] WITHIN 12 ms",
    "EACH AND(P p, X x) USE LAST WHERE [k] WITHIN 50 ms DO SELECT p.a.v, x.v AS w",
    "Hot = A(v > 2) FOR 10 ms PER k",
    "SELECT v FROM B BATCH 7 EXPIRES_ON '1970-01-01T00:00:00.300Z'",
];

proptest! {
    #![proptest_config(seeded(150))]

    #[test]
    fn results_equal_the_threadless_engines(
        statements in subsequence(STATEMENTS.to_vec(), 1..=STATEMENTS.len()).prop_shuffle(),
        events in prop::collection::vec((0..2_usize, 0..3, 0..6, -3..9_i64), 0..200),
        threads in prop::array::uniform8(0..4_usize),
        (queue, chunk, lateness) in (1..5_usize, prop_oneof![1..8_usize, Just(1000)], 0..2_u64),
    ) {
        let script = format!("CREATE TABLE T (k INT, v INT) KEY k; {}", statements.join(";"));
        let times = events.iter().scan(0, |ts, event| { *ts += event.3; Some(*ts) });
        let events: Vec<_> = events.iter().zip(times).map(|(e, ts)| json!({"_type": (["A", "B"][e.0]), "k": e.1, "v": e.2, "ts": ts})).collect();
        let model = threadless().lateness(std::time::Duration::from_millis(4 * lateness));
        let config = Stage::ALL.into_iter().zip(threads).fold(model.clone(), |config, (stage, threads)| config.threads(stage, threads));
        prop_assert_eq!(run(config.all_queues(queue).chunk(chunk), &script, &events), run(model, &script, &events));
    }
}

#[test]
fn a_join_that_leaves_in_pieces_keeps_its_order() {
    let events: Vec<_> = (0..1600).map(|n| json!({"_type": (["A", "B"][n % 2]), "n": n})).collect();
    let script = "INSERT INTO X SELECT a.n AS a, b.n AS b FROM A a BATCH 200 JOIN B b BATCH 200 ON a.n != b.n;
        SELECT n FROM A; SELECT SUM(a * b) FROM X BATCH 1000";
    let model = run(threadless(), script, &events);
    assert_eq!(model.len(), 7 * 200 * 200 + 800 + 280);
    assert!(run(threadless().all_threads(3), script, &events) == model);
}
