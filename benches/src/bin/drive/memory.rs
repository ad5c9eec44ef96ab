//! How much the process grows for so many events, each case in a process of its own.

use lisep::Engine;
use lisep_benches::{event_clock, memory};
use serde::Serialize;

/// Each with the number of keys, or 0 for one per event.
const CASES: [(&str, u64); 10] = [
    ("SELECT AVG(v) FROM A LAST 1 d PER k", 0),
    ("SELECT COUNT(*), AVG(v), MAX(v) FROM A LAST 1 d PER k", 0),
    ("EACH SEQ(A a, B) WHERE [k] WITHIN 1 d DO SELECT a.v", 0),
    ("EACH SEQ(A a, NOT B) WHERE [k] WITHIN 1 d DO SELECT a.v", 0),
    ("Silent = A LAST 1 d HAVING COUNT(*) = 0 PER k", 0),
    ("EACH SEQ(A a, NOT A) WHERE [k] WITHIN 1 d DO SELECT a.v", 10),
    ("SELECT COUNT(*), AVG(v) FROM A TUMBLE 1 d GROUP BY k", 10),
    ("SELECT COUNT(*), AVG(v) FROM A HOP 1 d EVERY 1 h GROUP BY k", 10),
    ("SELECT COUNT(*), AVG(v) FROM A SESSION 1 h PER k", 10),
    ("SELECT COUNT(*), AVG(v) FROM A BATCH 100000000 PER k", 10),
];

#[derive(Serialize)]
struct Event {
    k: String,
    v: f64,
    ts: u64,
}

/// Prints no figures if there is no such case.
pub fn measure(case: usize, events: u64) {
    let Some(&(rule, keys)) = CASES.get(case) else { return println!("{{}}") };
    let engine = Engine::init(event_clock().all_threads(0)).expect("the settings are valid");
    engine.create_statement(rule, [], None).expect("the rule is valid");
    let (before, keys) = (memory("VmRSS"), if keys == 0 { events } else { keys });
    let event = |ts| Event { k: format!("device-{:013}", ts % keys), v: 1.5, ts };
    lisep_benches::workloads::send_each(&engine, "A", (0..events).map(event));
    println!(r#"{{"rule": "{rule}", "keys": {keys}, "bytes": {}}}"#, memory("VmRSS").saturating_sub(before));
}
