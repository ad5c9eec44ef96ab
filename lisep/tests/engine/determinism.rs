//! Threads, queues and chunks never change the rows, their frames or their order, even across statements. Nor do they
//! change the notices or theirs.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::panic::resume_unwind;
use std::sync::mpsc;
use std::time::Duration;

use lisep::{Config, Engine, Notice, NoticeKind, Row, Stage, Timestamp, Value, listener};
use proptest::prelude::*;
use proptest::sample::subsequence;
use proptest::test_runner::TestRunner;
use serde_json::{Value as Json, json};

use crate::{run, seeded, threadless};

const DECLARATIONS: &str = "CREATE TABLE T (k INT, v INT) KEY k;
    CREATE EVENT Strict (k INT, v INT, ts TIMESTAMP) TIME ts;
    CREATE EVENT Whole (k INT, v INT)";

const STATEMENTS: &[&str] = &[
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
    "SELECT k, SUM(v) FROM Strict TUMBLE 40 ms GROUP BY k EXPIRES_ON '1970-01-01T00:00:00.100Z'",
    // Odd values make events that `Whole` rejects, at two depths.
    "INSERT INTO Whole SELECT k, v / 2 AS v FROM A",
    "INSERT INTO Whole SELECT k, v / 2 AS v FROM X",
    // Warnings, from each stage that evaluates.
    "SELECT 6 / v, CAST(note AS INT), colour FROM A FILTER 1 / (v - 5) < 9 WHERE note < 1 OR v < 4",
    "SELECT v, size, weight FROM X BATCH 3 ORDER BY 1 / v",
    "SELECT a.v FROM A a LAST 3 JOIN Whole w LAST 3 ON a.v / w.v > 1",
    "SELECT fragile(v) FROM B",
    "SELECT v, shade FROM A EXPIRES_ON '1970-01-01T00:00:00.050Z'",
    // These pass the tight limits.
    "INSERT INTO Pair SELECT a.k AS k, b.v AS v FROM A a LAST 25 ms, B b LAST 25 ms",
    "INSERT INTO Echo SELECT p.k AS k, s.v AS v FROM Pair p LAST 2, Strict s LAST 2",
    "SELECT k, COUNT(*) FROM Echo TUMBLE 30 ms PER k",
    "INSERT INTO Echo SELECT k, v FROM Pair",
    "EACH SEQ(A a, A b, B c) WHERE [k] WITHIN 60 ms DO SELECT a.v, b.v, c.v",
];

/// Joins any script with an `EXPIRES_ON`. An expired statement is removed some time later, and if it were the last to
/// need a type's times, that moment would decide which events count as late or are rejected for having no time.
const OUTLASTING: &str = "EACH SEQ(A a, B b, Strict s) USE NEXT WHERE [k] WITHIN 9 ms DO SELECT a.v, b.v, s.v";

const LIMITS: [&str; 5] = ["max_window_events", "max_join_rows", "max_instances", "max_matches", "max_derived_events"];

/// One call of the statements' listener.
#[derive(Debug, PartialEq)]
enum Call {
    /// Each row's sequence number, time and values.
    Frame(String, Vec<(u64, Option<Timestamp>, Json)>),
    Expiry(String),
}

#[derive(Debug, Clone, PartialEq)]
struct Noticed {
    kind: NoticeKind,
    statement: Option<String>,
    message: String,
    event_type: Option<String>,
    event: Json,
    tag: u64,
}

impl Noticed {
    fn of(notice: &Notice) -> Self {
        Self {
            kind: notice.kind(),
            statement: notice.statement().map(ToString::to_string),
            message: notice.message().to_owned(),
            event_type: notice.event_type().map(str::to_owned),
            event: json!(notice.event()),
            tag: notice.tag(),
        }
    }

    fn cause(&self) -> &str {
        match self.kind {
            NoticeKind::Rejected if self.statement.is_some() => "rejected derived event",
            NoticeKind::Rejected => "rejected input",
            NoticeKind::Skewed => "skewed",
            NoticeKind::Late => "late",
            NoticeKind::Limit => LIMITS.into_iter().find(|limit| self.message.contains(limit)).unwrap(),
            NoticeKind::Warning if self.message.contains("has had a field") => "missing field",
            _ => &self.message,
        }
    }
}

struct Outcome {
    /// The tags of the events whose send failed.
    refused: Vec<u64>,
    calls: Vec<Call>,
    notices: Vec<Noticed>,
}

impl Outcome {
    fn of(config: Config, script: &str, events: &[Json]) -> Self {
        let engine = Engine::init(config).unwrap();
        let ((on_rows, calls), (on_notice, notices)) = (mpsc::channel(), mpsc::channel());
        let on_expire = on_rows.clone();
        let listener = listener(move |rows| {
            let whole = |row: Row| (row.sequence(), row.time(), json!(row));
            on_rows.send(Call::Frame(rows.statement().to_string(), rows.iter().map(whole).collect())).unwrap();
        });
        let listener = listener.on_expire(move |id| on_expire.send(Call::Expiry(id.to_string())).unwrap());
        engine.add_notice_listener(move |notice| on_notice.send(Noticed::of(notice)).unwrap()).unwrap();
        engine.create_statements(script, [listener]).unwrap();
        let send = |event: &Json, tag| engine.sender(event["_type"].as_str().unwrap()).unwrap().send_tagged(event, tag);
        let refused = events.iter().zip(1..).filter_map(|(event, tag)| send(event, tag).err().map(|_| tag)).collect();
        engine.clean_up().unwrap();
        Self { refused, calls: calls.try_iter().collect(), notices: notices.try_iter().collect() }
    }

    /// What it has that is worth comparing, once for each time.
    fn situations(&self) -> impl Iterator<Item = &str> {
        let calls = self.calls.iter().filter_map(|call| match call {
            Call::Frame(_, rows) => (rows.len() > 1).then_some("frame of several rows"),
            Call::Expiry(_) => Some("expiry"),
        });
        calls.chain(self.notices.iter().map(Noticed::cause))
    }
}

/// Times go back now and then, and a few events have a flaw.
fn events() -> impl Strategy<Value = Vec<Json>> {
    let types = prop_oneof![4 => Just("A"), 4 => Just("B"), 1 => Just("Strict")];
    prop::collection::vec((types, 0..3, 0..6, -3..9_i64, 0..60), 0..200).prop_map(|drawn| {
        let event = |ts: &mut i64, (event_type, k, v, gap, flaw)| {
            *ts += gap;
            let mut event = json!({"_type": event_type, "k": k, "v": v, "ts": *ts});
            match flaw {
                0 => event["ts"] = json!(*ts + 150),
                1 => event["ts"] = json!("never"),
                2 => event["k"] = Json::Null,
                3 => event["v"] = json!("much"),
                4 | 5 => event["note"] = json!("text"),
                _ => {}
            }
            Some(event)
        };
        drawn.into_iter().scan(0, event).collect()
    })
}

/// The settings that may change results, for a threadless engine.
fn models() -> impl Strategy<Value = Config> {
    (0..2_u64, prop::bool::weighted(0.8), any::<bool>()).prop_map(|(lateness, bounds_skew, is_tight)| {
        // `resume_unwind` panics without printing.
        let fragile = |args: &[Value]| if json!(args[0]) == 5 { resume_unwind(Box::new(())) } else { args[0].clone() };
        let mut config = threadless().lateness(Duration::from_millis(4 * lateness)).function("fragile", fragile);
        if bounds_skew {
            config = config.max_skew(Duration::from_millis(100));
        }
        if is_tight {
            config = config.max_window_events(9).max_join_rows(6).max_instances(6).max_matches(2).max_derived_events(8);
        }
        config
    })
}

#[test]
fn results_and_notices_equal_the_threadless_engines() {
    let scripts = subsequence(STATEMENTS, 1..=STATEMENTS.len()).prop_shuffle();
    let sizes = (prop::array::uniform8(0..4_usize), 1..5_usize, prop_oneof![1..8_usize, Just(1000)]);
    let met = RefCell::new(BTreeMap::<String, usize>::new());
    let outcome = TestRunner::new(seeded(200)).run(&(scripts, events(), models(), sizes), |drawn| {
        let (mut statements, events, model, (threads, queue, chunk)) = drawn;
        if statements.iter().any(|statement| statement.contains("EXPIRES_ON")) {
            statements.push(OUTLASTING);
        }
        let script = format!("{DECLARATIONS}; {}", statements.join(";\n"));
        let config =
            Stage::ALL.into_iter().zip(threads).fold(model.clone(), |config, (stage, n)| config.threads(stage, n));
        let expected = Outcome::of(model, &script, &events);
        let actual = Outcome::of(config.all_queues(queue).chunk(chunk), &script, &events);
        expected.situations().for_each(|situation| *met.borrow_mut().entry(situation.to_owned()).or_default() += 1);
        prop_assert_eq!(&actual.refused, &expected.refused);
        prop_assert_eq!(&actual.calls, &expected.calls);
        prop_assert_eq!(&actual.notices, &expected.notices);
        Ok(())
    });
    outcome.unwrap_or_else(|failure| panic!("{failure}"));

    let met = met.into_inner();
    let calls = ["frame of several rows", "expiry"];
    let bad_events = ["late", "skewed", "rejected input", "rejected derived event"];
    let faults =
        ["missing field", "division by zero", "not be converted", "mismatched types", "key is NULL", "panicked"];
    for situation in [&calls[..], &bad_events, &LIMITS, &faults].concat() {
        assert!(
            met.iter().any(|(own, times)| own.contains(situation) && *times >= 10),
            "too few of {situation}: {met:#?}"
        );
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
