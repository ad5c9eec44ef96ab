//! Workers die, freeze and join, the broker restarts, and every partition has exactly the rows of one engine.

use std::process::Command;

use rdkafka::producer::BaseRecord;
use serde_json::{Value as Json, json};

use crate::support::{self, Process, wait_for};
use crate::{Kafka, metric};

const PARTITIONS: usize = 12;
const RULES: &str = "
    SELECT k, COUNT(*) AS events, SUM(n) AS total FROM A TUMBLE 2 s GROUP BY k;
    EACH SEQ(A a, B, C c) USE NEXT WHERE [k] WITHIN 20 s DO SELECT k, a.n AS first, c.n AS last;
    EACH SEQ(A a, NOT B) WHERE [k] WITHIN 3 s DO SELECT k, a.n";
/// The small messages make each state several pieces.
const FLAGS: &str = "--group job --input in --output out --key k -X message.max.bytes=2000";

#[derive(Default)]
struct Load {
    sent: [Vec<String>; PARTITIONS],
    count: u64,
}

impl Load {
    fn put(&mut self, kafka: &Kafka, partition: usize, event: &Json) {
        kafka.send(BaseRecord::to("in").partition(partition as i32).payload(&event.to_string()));
        self.sent[partition].push(event.to_string());
    }

    /// Keeps events flowing until the condition holds.
    #[track_caller]
    fn until(&mut self, kafka: &Kafka, what: &str, mut holds: impl FnMut() -> bool) {
        wait_for(what, || {
            for _ in 0..20 {
                self.count += 1;
                let random =
                    self.count.wrapping_mul(0x9e37_79b9_7f4a_7c15).rotate_left(23).wrapping_mul(0xbf58_476d_1ce4_e5b9)
                        >> 33;
                let (key, kind) = (random % 120, ["A", "B", "C"][(random / 120 % 3) as usize]);
                self.put(
                    kafka,
                    key as usize % PARTITIONS,
                    &json!({"_type": kind, "k": key, "n": self.count, "ts": self.count * 10}),
                );
            }

            holds().then_some(())
        });
    }

    /// Until these workers have all partitions between them, and each has committed since.
    #[track_caller]
    fn until_run_by(&mut self, kafka: &Kafka, workers: &[&Process]) {
        let each = (PARTITIONS / workers.len()) as f64;
        self.until(kafka, "an even assignment", || workers.iter().all(|worker| metric(worker, "partitions") == each));
        let before: Vec<f64> = workers.iter().map(|worker| metric(worker, "commits")).collect();
        self.until(kafka, "commits", || {
            workers.iter().zip(&before).all(|(worker, before)| metric(worker, "commits") >= before + 2.0)
        });
    }
}

fn one_engine(events: &[String]) -> Vec<Json> {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, events.join("\n")).unwrap();
    let done = Command::new(support::LISEP).args(["run", "-e", RULES]).arg(file.path()).output().unwrap();
    String::from_utf8(done.stdout).unwrap().lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

#[test]
fn no_row_is_lost_or_repeated() {
    let (mut kafka, mut load) = (Kafka::start(), Load::default());
    kafka.create("in", PARTITIONS as i32);
    let [killed, frozen, steady] = [(); 3].map(|()| kafka.worker(RULES, FLAGS));
    load.until_run_by(&kafka, &[&killed, &frozen, &steady]);

    drop(killed);
    load.until_run_by(&kafka, &[&frozen, &steady]);

    frozen.signal("STOP");
    load.until_run_by(&kafka, &[&steady]);
    frozen.signal("CONT");
    load.until_run_by(&kafka, &[&frozen, &steady]);

    let mut joiner = kafka.worker(RULES, FLAGS);
    load.until_run_by(&kafka, &[&frozen, &steady, &joiner]);

    kafka.restart();
    load.until_run_by(&kafka, &[&frozen, &steady, &joiner]);
    assert_eq!(joiner.terminate(), Some(0));

    (0..PARTITIONS).for_each(|partition| {
        load.put(&kafka, partition, &json!({"_type": "C", "k": -1, "ts": load.count * 10 + 60_000}))
    });
    kafka.flush();
    let expected = load.sent.each_ref().map(|events| one_engine(events));
    let mut output = kafka.reader("out", PARTITIONS as i32);
    output.wait_for(expected.iter().map(Vec::len).sum());
    wait_for("no lag", || (metric(&frozen, "lag") + metric(&steady, "lag") == 0.0).then_some(()));
    assert!(metric(&steady, "rebalances") >= 4.0);
    assert_eq!([frozen, steady].map(|mut worker| worker.terminate()), [Some(0); 2]);
    println!("{} events, {} rows", load.count, output.catch_up());
    for (partition, expected) in expected.iter().enumerate() {
        assert!(["s1", "s2", "s3"].iter().all(|name| expected.iter().any(|row| row["_type"] == *name)));
        assert!(output.rows(partition as i32) == *expected, "partition {partition} differs");
    }
}
