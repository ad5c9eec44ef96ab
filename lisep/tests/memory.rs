//! The bytes that `stats` gives, beside those that the allocator sees. It is a program of its own, with one test, so
//! that nothing else allocates meanwhile.

use lisep::{Clock, Config, Engine, Stage, TimeUnit};
use peak_alloc::PeakAlloc;
use serde::Serialize;

#[global_allocator]
static ALLOCATOR: PeakAlloc = PeakAlloc;

const KEYS: u64 = 40_000;

const SCRIPTS: [&str; 32] = [
    "SELECT n FROM A MATCH_RECOGNIZE (PARTITION BY k MEASURES FIRST(note) AS n PATTERN (S U+ E) WITHIN 1 d DEFINE U AS v <> PREV(v), E AS v < 0)",
    "SELECT n FROM A MATCH_RECOGNIZE (PARTITION BY n PATTERN ((X | Y)+ Z) DEFINE X AS v > 0, Z AS SUM(X.v) < LAST(Y.v) - 10)",
    "SELECT COUNT(*) OVER (PARTITION BY k RANGE 1 h PRECEDING), SUM(v) OVER (PARTITION BY k RANGE 1 d PRECEDING) FROM A",
    "SELECT LAG(note) OVER (PARTITION BY n), RANK() OVER (PARTITION BY k ORDER BY ts) FROM A",
    "SELECT k, CORR(v, n), APPROX_QUANTILE(v, 0.5) FROM (SELECT k, v, n FROM A) TUMBLE 1 d GROUP BY k",
    "CREATE TABLE A (k TEXT, note TEXT, v FLOAT) KEY k; SELECT (SELECT note FROM A a WHERE a.k = b.k) FROM B b",
    "SELECT AVG(v) FROM A LAST 1 d PER k",
    "SELECT MAX(v), STDDEV(v), COUNT(DISTINCT note) FROM A LAST 1 d GROUP BY k",
    "SELECT PREV(note) FROM A LAST 2 PER n",
    "SELECT MEDIAN(v) FROM A LAST 1 d",
    "SELECT n, COUNT(*) FROM A LAST 1000000 GROUP BY n",
    "SELECT k, SUM(v) FROM A TUMBLE 1 d GROUP BY k",
    "SELECT COUNT(DISTINCT k), COLLECT(note) FROM A TUMBLE 1 d",
    "SELECT k, COUNT(*), MIN(v) FROM A HOP 1 d EVERY 1 h GROUP BY k",
    "SELECT k, FIRST(note), LAST(note) FROM A SESSION 1 d PER k",
    "SELECT * FROM A BATCH 10 PER k",
    "SELECT k FROM A ONCE PER k, n WITHIN 1 d",
    "SELECT a.v, b.v FROM A a LAST 1 d JOIN B b LAST 1 d ON a.k = b.k",
    "CREATE TABLE A (k TEXT, note TEXT, v FLOAT) KEY k",
    "CREATE TABLE A (k TEXT, note TEXT, v FLOAT) KEY k; SELECT a.note FROM B b JOIN A a ON a.k = b.k",
    "EACH SEQ(A a, B) WHERE [k] WITHIN 1 d DO SELECT a.v",
    "EACH SEQ(A a, NOT B) WHERE [k] WITHIN 1 d",
    "EACH SEQ(A a, A b, B c) USE NEXT WHERE [n] WITHIN 1 d DO SELECT a.note",
    "EACH SEQ(A a, B b) WHERE a.k = b.k WITHIN 1 d DO SELECT a.v",
    "CREATE CONTEXT Open INITIATOR A TERMINATOR C KEY k; EACH SEQ(A a, B) CONTEXT Open DO SELECT a.v",
    "Hot = A(v > 0) FOR 1 d PER k",
    "Silent = A LAST 1 d HAVING COUNT(*) = 0 PER k",
    "Busy = A LAST 1 d HAVING COUNT(*) > 9 AND AVG(v) > v PER n WITH most = MAX(note)",
    "SELECT k, TIME_WEIGHTED_AVG(v) FROM A TUMBLE 1 d PER k INCLUDING EMPTY",
    "EACH SEQ(A a, NOT B FOR 1 d) WHERE [k] DO SELECT a.v",
    "Stay = DCMPR(A, k, note) GAP 1 d",
    "Together = GCMPR(A, note, k) WITHIN 1 d",
];

#[derive(Serialize)]
struct Event {
    k: String,
    n: u64,
    note: String,
    v: f64,
    ts: u64,
}

#[test]
fn stats_are_within_a_quarter_of_the_allocators_figure() {
    let mut misses = Vec::new();
    for (script, number) in SCRIPTS.iter().flat_map(|script| [(script, 0), (script, 1), (script, 2)]) {
        let (events_a_key, threads, causes) = [(1, 0, false), (3, 4, false), (1, 0, true)][number];
        // A subquery's index counts once, however many threads have one.
        let threads = if script.contains("(SELECT note") { 0 } else { threads };
        let config = Config::default().clock(Clock::Event).time_unit(TimeUnit::Milliseconds).track_causes(causes);
        let engine =
            Engine::init(config.all_threads(0).threads(Stage::From, threads).chunk(64).max_memory(1 << 40)).unwrap();
        engine.create_statements(script, []).unwrap();
        let before = ALLOCATOR.current_usage();
        for ts in 0..KEYS * events_a_key {
            let (n, note) = (ts % KEYS, format!("a note that is somewhat longer, number {ts}"));
            engine
                .send_event("A", &Event { k: format!("device-{n:013}"), n, note, v: 1.0 + (ts % 7) as f64, ts })
                .unwrap();
        }
        // A pattern builds an index when it is first asked.
        engine
            .send_event("B", &Event { k: String::new(), n: KEYS, note: String::new(), v: 0.0, ts: KEYS * 3 })
            .unwrap();
        engine.flush().unwrap();
        let seen = (ALLOCATOR.current_usage() - before) as f64;
        let ratio = engine.stats().statements.iter().map(|own| own.bytes as f64).sum::<f64>() / seen;
        println!("{ratio:.2} of {:4.0} bytes a key, run {number}: {script}", seen / KEYS as f64);
        misses.extend((!(0.75..=1.25).contains(&ratio)).then(|| format!("{ratio:.2} in run {number}: {script}")));
        engine.statements().iter().for_each(|own| engine.remove_statement(own.id()).unwrap());
    }
    assert!(misses.is_empty(), "{misses:#?}");
}
