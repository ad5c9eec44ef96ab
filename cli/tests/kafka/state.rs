//! The state topic: version 1 opens, and a commit writes only what has changed.

use rdkafka::producer::BaseRecord;
use serde_json::{Value as Json, json};

use crate::support::wait_for;
use crate::{Kafka, metric};

const RULES: &str = "CREATE STATEMENT sums AS SELECT k, SUM(n) AS total FROM A LAST 1 d GROUP BY k";
const FLAGS: &str = "--group job --input in --output out --key k";
/// Version 1 wrote it of `RULES`, after one event of each key up to 99, with the key for its `n`.
const SNAPSHOT: &[u8] = include_bytes!("version-1.snapshot");
const KEYS: usize = 30_000;

#[test]
fn version_1_goes_on_in_small_commits_through_kills() {
    let kafka = Kafka::start();
    ["in", "job-state"].iter().for_each(|topic| kafka.create(topic, 1));
    let store = |key: &str, value: &[u8]| {
        kafka.producer.send(BaseRecord::to("job-state").key(key).payload(value)).map_err(|(error, _)| error).unwrap()
    };
    SNAPSHOT.chunks(2500).enumerate().for_each(|(index, piece)| store(&format!("piece {index}"), piece));
    store("manifest", br#"{"version":1,"commit":4,"pieces":3,"inputs":{"in":{"0":0}},"tables":{}}"#);

    let (mut output, mut rows) = (kafka.reader("out", 1), 0);
    let mut totals = |keys: &mut dyn Iterator<Item = usize>| -> Json {
        let before = rows;
        for k in keys {
            kafka.send(BaseRecord::to("in").payload(&json!({"k": k, "n": 1000, "ts": 1_700_000_200}).to_string()));
            rows += 1;
        }
        kafka.flush();
        output.wait_for(rows).rows(0)[before..].iter().map(|row| row["total"].clone()).collect()
    };
    let killed_at_once = kafka.worker(RULES, FLAGS);
    killed_at_once.wait_to_say("running partitions");
    drop(killed_at_once);

    let worker = kafka.worker(RULES, FLAGS);
    assert_eq!(totals(&mut [7, 99].into_iter()), json!([1007, 1099]));
    totals(&mut (100..KEYS));
    for round in 1..=3 {
        assert_eq!(totals(&mut [7].into_iter()), json!([1007 + round * 1000]));
    }
    wait_for("the last commit", || (metric(&worker, "events") == (KEYS - 95) as f64).then_some(()));
    // A key takes over 40 bytes.
    assert!(metric(&worker, "last_state_bytes") < (KEYS * 40 / 100) as f64);
    drop(worker);

    let _worker = kafka.worker(RULES, FLAGS);
    assert_eq!(totals(&mut [7, 8, 99, 100, KEYS - 1].into_iter()), json!([5007, 1008, 2099, 2000, 2000]));
}
