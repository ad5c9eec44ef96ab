//! Queries, conditions, exchanges, and swapping a table's rows.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use lisep::{Engine, Error, Late, NoticeKind, Record, WhenFull};
use serde_json::{Value as Json, json};

use crate::{firsts, recorder, settings, threadless};

const PATIENT: Duration = Duration::from_secs(600);
const STOCK: &str = "CREATE TABLE Stock (item TEXT, site TEXT, n INT, tags LIST) KEY item;
    INSERT INTO Stock VALUES ('a', 'x', 2, ['p', 'q']), ('b', 'y', 3, []), ('c', 'x', 5, ['q']), ('d', 'z', NULL, NULL);
    CREATE TABLE Site (site TEXT, city TEXT, ts TIMESTAMP) KEY site TIME ts;
    INSERT INTO Site VALUES ('x', 'Oslo', '1970-01-01'), ('y', 'Rome', '1970-01-01'), ('y', 'Pisa', '2020-01-01');
    CREATE TABLE Empty (site TEXT) KEY site;
    SELECT 1 FROM Event LAST 1 s";

fn with(config: lisep::Config, script: &str) -> Engine {
    let engine = Engine::init(config).unwrap();
    engine.create_statements(script, []).unwrap();
    engine
}

#[test]
fn a_query_gives_what_sql_would() {
    let cases = [
        ("SELECT item FROM Stock WHERE n > 2", json!([["b"], ["c"]])),
        ("SELECT site, SUM(n) total FROM Stock GROUP BY site ORDER BY total DESC LIMIT 2", json!([["x", 7], ["y", 3]])),
        ("SELECT DISTINCT site FROM Stock ORDER BY 1 DESC", json!([["z"], ["y"], ["x"]])),
        ("SELECT COUNT(*), SUM(n) FROM Stock WHERE n > 9", json!([[0, null]])),
        ("SELECT COUNT(*) FROM Empty", json!([[0]])),
        ("SELECT COUNT(*) FROM Empty HAVING COUNT(*) > 0", json!([])),
        ("SELECT site, COUNT(*) FROM Empty GROUP BY site", json!([])),
        ("SELECT COUNT(*) FROM Stock s JOIN Empty e ON s.site = e.site", json!([[0]])),
        (
            "SELECT item, city FROM Stock s LEFT JOIN Site p ON s.site = p.site WHERE item > 'a'",
            json!([["b", "Rome"], ["c", "Oslo"], ["d", null]]),
        ),
        (
            "SELECT a.item, b.item AS other FROM Stock a JOIN Stock b ON a.site = b.site AND a.n < b.n",
            json!([["a", "c"]]),
        ),
        ("SELECT item FROM Stock WHERE n > (SELECT AVG(n) FROM Stock)", json!([["c"]])),
        ("SELECT item FROM Stock FILTER n = (SELECT MAX(n) FROM Stock)", json!([["c"]])),
        ("SELECT item FROM Stock s WHERE NOT EXISTS (SELECT 1 FROM Site p WHERE p.site = s.site)", json!([["d"]])),
        ("SELECT item FROM Stock QUALIFY RANK() OVER (PARTITION BY site ORDER BY n DESC) = 2", json!([["a"]])),
        ("SELECT tag, COUNT(*) FROM Stock, UNNEST(tags) tag GROUP BY tag", json!([["p", 1], ["q", 2]])),
        ("WITH t AS (SELECT site, SUM(n) n FROM Stock GROUP BY site) SELECT MAX(n), COUNT(*) FROM t", json!([[7, 3]])),
        (
            "SELECT city, t.n FROM Site p LEFT JOIN (SELECT site, n FROM Stock WHERE n > 3) t ON p.site = t.site",
            json!([["Oslo", 5], ["Rome", null]]),
        ),
        (
            "SELECT item, t.site FROM Stock s LEFT JOIN (SELECT site FROM Empty) t ON s.site = t.site LIMIT 1",
            json!([["a", null]]),
        ),
        ("SELECT COUNT(*) AS n FROM Stock UNION ALL SELECT COUNT(*) FROM Empty ORDER BY n", json!([[0], [4]])),
        ("SELECT city FROM Site WHERE NOW() - ts < 1 min", json!([["Oslo"], ["Rome"]])),
    ];
    for config in settings() {
        let engine = with(config.track_causes(true), STOCK);
        engine.send_event("Event", &json!({"ts": "1970-01-01T00:00:05Z"})).unwrap();
        for (select, expected) in &cases {
            let answer = engine.query(select, PATIENT).expect(select);
            let rows: Json = answer.rows.iter().map(|row| json!(row.as_row().values())).collect();
            assert_eq!((&rows, answer.warnings), (expected, Vec::new()), "{select}");
        }
    }
}

#[test]
fn a_query_that_cannot_be_answered_says_why() {
    let engine = with(threadless().max_join_rows(10), STOCK);
    for (select, reason) in [
        ("", "a query is one SELECT"),
        ("INSERT INTO Empty SELECT site FROM Stock", "changes nothing"),
        ("SELECT 1 FROM Stock; CREATE TABLE T (k INT) KEY k", "a query is one SELECT"),
        ("SELECT * FROM Event", "`Event` is not a table"),
        ("SELECT * FROM Stok", "`Stock`"),
        ("SELECT * FROM Stock LAST 5", "no window"),
        ("SELECT item, COUNT(*) FROM Stock", "can differ within a group"),
        ("SELECT a.n FROM Stock a, Stock b", "max_join_rows"),
    ] {
        let refusal = engine.query(select, PATIENT).unwrap_err().to_string();
        assert!(refusal.contains(reason), "{select}: {refusal}");
    }
    assert!(engine.query("SELECT n / 0 FROM Stock", PATIENT).unwrap().warnings[0].contains("zero"));
}

/// Each of these would take many minutes.
#[test]
fn a_query_ends_at_its_limit_on_time() {
    let engine = with(threadless(), "CREATE TABLE T (k INT) KEY k");
    engine.replace_rows("T", (0..5000).map(|k| json!({"k": k}))).unwrap();
    for select in [
        "SELECT MEDIAN(k) OVER (ORDER BY k ROWS BETWEEN 200000 PRECEDING AND 200000 FOLLOWING EXCLUDE CURRENT ROW) FROM (SELECT a.k FROM T a, UNNEST(SPLIT(LPAD('', 99, ','), ',')) n)",
        "SELECT a.k FROM T a JOIN T b ON a.k != b.k JOIN T c ON a.k + b.k + c.k < 0",
        "SELECT a.k FROM T a WHERE EXISTS (SELECT 1 FROM T b WHERE (SELECT COUNT(*) FROM T c WHERE c.k + b.k + a.k < 0) > 0)",
    ] {
        let refusal = engine.query(select, Duration::from_millis(300)).unwrap_err().to_string();
        assert!(refusal.contains("longer than its limit"), "{refusal}");
    }
}

#[test]
fn a_condition_reads_only_its_record() {
    let engine = Engine::init(threadless()).unwrap();
    let record: Record = [("Temp", 9), ("_seq", 2)].into_iter().collect();
    let holds = |text| engine.condition(text).map(|mut own| (own.holds(&record), own.warnings().len()));
    assert_eq!(
        ["temp > 8 AND _seq = 2", "other = 1", "temp / 0 > 1"].map(|text| holds(text).unwrap()),
        [(true, 0), (false, 0), (false, 1)]
    );
    for text in
        ["", "temp > 8; SELECT 1 FROM A", "temp > 8 LIMIT 1", "COUNT(*) > 1", "FIRED(A)", "temp IN (SELECT k FROM T)"]
    {
        assert!(matches!(holds(text), Err(Error::Statement(_))), "{text}");
    }
}

#[test]
fn each_caller_gets_the_rows_of_its_own_steps() {
    let script = "INSERT INTO B SELECT caller, n FROM A, UNNEST([1, 2]) n;
        CREATE STATEMENT verdict AS SELECT caller, n FROM (SELECT caller, n FROM B) WHERE n > 0";
    for config in settings() {
        let engine = with(config, script);
        let call = |caller: i64| {
            for _ in 0..100 {
                let mut exchange = engine.exchange().returning("verdict", 3).unwrap();
                (0..2).for_each(|_| exchange.send("A", &json!({"caller": caller})).unwrap());
                let answer = exchange.finish().unwrap();
                assert_eq!(json!(answer.rows), json!([1, 2, 1].map(|n| json!({"caller": caller, "n": n}))));
                assert_eq!((answer.rows_left_out, answer.waiting), (1, 0));
            }
        };
        std::thread::scope(|scope| (0..4).for_each(|caller| drop(scope.spawn(move || call(caller)))));
    }
}

#[test]
fn late_and_waiting_events_are_counted_and_deadlines_are_no_answer() {
    for late in [Late::Skip, Late::Now] {
        let script =
            "CREATE STATEMENT x AS SELECT COUNT(*) AS n FROM A LAST 1 s UNION ALL SELECT COUNT(*) FROM A TUMBLE 10 ms";
        let engine = with(threadless().late(late).lateness(Duration::from_millis(10)), script);
        let ask = |times: &[i64]| {
            let mut exchange = engine.exchange().returning("x", 9).unwrap();
            times.iter().for_each(|ts| exchange.send("A", &json!({"ts": ts})).unwrap());
            let answer = exchange.finish().unwrap();
            (json!(answer.rows), answer.late, answer.waiting)
        };
        assert_eq!(ask(&[100]), (json!([]), 0, 1));
        assert_eq!(ask(&[115, 130]), (json!([{"n": 2}]), 0, 1));
        assert_eq!(ask(&[1]), (if late == Late::Now { json!([{"n": 3}]) } else { json!([]) }, 1, 0));
    }
}

#[test]
fn no_event_and_no_query_sees_half_of_a_replacement() {
    let (listener, totals) = recorder();
    let engine = with(settings()[2].clone().chunk(7), "CREATE TABLE T (k INT, v INT) KEY k");
    let replace = |round: i64| engine.replace_rows("T", (round..round + 20).map(|k| json!({"k": k, "v": 1}))).unwrap();
    replace(0);
    engine
        .create_statements(
            "SELECT (SELECT SUM(v) FROM T) FROM A; SELECT COUNT(*) FROM A BATCH 2, T HAVING COUNT(*) != 40",
            [listener],
        )
        .unwrap();
    let is_done = AtomicBool::new(false);
    std::thread::scope(|scope| {
        scope.spawn(|| (1..).take_while(|_| !is_done.load(Relaxed)).for_each(|round| drop(replace(round))));
        let counts = Vec::from_iter((0..100).map(|_| {
            engine.send_event("A", &json!({})).unwrap();
            json!(engine.query("SELECT COUNT(*) n FROM T", PATIENT).unwrap().rows)
        }));
        is_done.store(true, Relaxed);
        assert_eq!(counts, vec![json!([{"n": 20}]); 100]);
    });
    engine.flush().unwrap();
    assert_eq!(firsts(&totals), json!(vec![20; 100]));
}

#[test]
fn a_replacement_rejects_rows_with_no_key_and_drops_future_ones() {
    let engine = with(threadless(), STOCK);
    let notices = engine.subscribe_to_notices(9, WhenFull::Drop).unwrap();
    let cities = || json!(engine.query("SELECT city FROM Site", PATIENT).unwrap().rows);
    engine.send_event("Event", &json!({"ts": 1})).unwrap();
    let row = |site: Json, city| json!({"site": site, "city": city, "ts": 0});
    assert_eq!(engine.replace_rows("Site", [row(json!(""), "Bern"), json!(1)]).unwrap().len(), 2);
    assert_eq!(cities(), json!([{"city": "Oslo"}, {"city": "Rome"}]));
    let rejected = engine.replace_rows("Site", [row(json!("w"), "Graz"), row(json!(null), "Bern")]).unwrap();
    assert_eq!(rejected, [(1, "it has no `site`, which is in the table's KEY".to_owned())]);
    engine.send_event("Event", &json!({"ts": "2021-01-01"})).unwrap();
    assert_eq!(cities(), json!([{"city": "Graz"}]));

    engine.send_event("Empty", &json!({"other": 1})).unwrap();
    let kinds = Vec::from_iter(std::iter::from_fn(|| notices.try_recv()).map(|own| own.kind()));
    assert_eq!(kinds, [NoticeKind::Rejected, NoticeKind::Rejected, NoticeKind::Rejected, NoticeKind::Warning]);
}
