//! A table is as its topic has it, after a long stop, a new topic, a truncate and a slow load.

use std::cell::Cell;

use rdkafka::Message;
use rdkafka::admin::{AdminOptions, NewPartitions};
use rdkafka::producer::BaseRecord;
use serde_json::{Value as Json, json};

use crate::support::{Process, wait_for};
use crate::{Kafka, finish, metric};

const RULES: &str = "CREATE TABLE T (id INT, name TEXT) KEY id; INSERT INTO T VALUES (100, 'own');
    SELECT k, (SELECT SUM(t.id) FROM T t) AS ids FROM Ask";

/// A job whose table is filled from the topic of its name.
struct Job {
    name: &'static str,
    asked: Cell<usize>,
}

impl Job {
    fn new(kafka: &Kafka, name: &'static str) -> Self {
        ["in", "out"].iter().for_each(|end| kafka.create(&format!("{name}-{end}"), 2));
        Self { name, asked: Cell::new(0) }
    }

    fn start(&self, kafka: &Kafka, more: &str) -> Process {
        let name = self.name;
        let worker = kafka.worker(
            RULES,
            &format!("--group {name} --key k --table T={name} --input {name}-in --output {name}-out{more}"),
        );
        worker.wait_to_say("running partitions");
        worker
    }

    /// The sum of the table's keys in each partition, without that of the rules' own row.
    fn ids(&self, kafka: &Kafka) -> [i64; 2] {
        (0..2).for_each(|partition| kafka.put(&format!("{}-in", self.name), partition, "", r#"{"k": 1}"#));
        self.asked.set(self.asked.get() + 2);
        let mut output = kafka.reader(&format!("{}-out", self.name), 2);
        output.wait_for(self.asked.get());
        [0, 1].map(|partition| output.rows(partition).last().unwrap()["ids"].as_i64().unwrap() - 100)
    }

    #[track_caller]
    fn wait_for(&self, kafka: &Kafka, ids: i64) {
        wait_for(&format!("ids of {ids}"), || (self.ids(kafka) == [ids; 2]).then_some(()));
    }

    fn put(&self, kafka: &Kafka, partition: i32, id: i64) {
        // As text, so that it is not as the table stores it.
        kafka.put(self.name, partition, id.to_string(), json!({"id": id.to_string()}).to_string());
    }
}

#[test]
fn tables_follow_their_topics() {
    let mut kafka = Kafka::start();
    expired_tombstones(&kafka);
    new_topic(&mut kafka);
    truncate_in_one_of_several_partitions(&kafka);
    slow_load(&kafka);
}

fn expired_tombstones(kafka: &Kafka) {
    let hasty = [
        ("cleanup.policy", "compact"),
        ("segment.ms", "50"),
        ("delete.retention.ms", "1"),
        ("min.cleanable.dirty.ratio", "0"),
    ];
    kafka.create_with("expired", 1, &hasty);
    let job = Job::new(kafka, "expired");
    [1, 2, 4].iter().for_each(|id| job.put(kafka, 0, *id));
    let mut worker = job.start(kafka, "");
    assert_eq!(job.ids(kafka), [7; 2]);
    worker.terminate();
    kafka.put("expired", 0, "2", "");
    wait_for("the tombstone to expire", || {
        job.put(kafka, 0, 8);
        let mut topic = kafka.reader("expired", 1);
        let mut has = |key: &[u8]| topic.wait_for(3).messages[&0].iter().any(|own| own.key() == Some(key));
        (has(b"8") && !has(b"2")).then_some(())
    });
    let worker = job.start(kafka, "");
    assert_eq!(job.ids(kafka), [13; 2]);
    worker.wait_to_say("deleted 1 row from the table `T`");
}

fn new_topic(kafka: &mut Kafka) {
    let job = Job::new(kafka, "new");
    let refill = |kafka: &mut Kafka, ids: &[i64]| {
        kafka.delete("new");
        kafka.create("new", 1);
        ids.iter().for_each(|id| job.put(kafka, 0, *id));
    };
    kafka.create("new", 1);
    [1, 2].iter().for_each(|id| job.put(kafka, 0, *id));
    let mut worker = job.start(kafka, "");
    assert_eq!(job.ids(kafka), [3; 2]);
    worker.terminate();
    refill(kafka, &[2, 4, 8]);
    let worker = job.start(kafka, "");
    assert_eq!(job.ids(kafka), [14; 2]);
    worker.wait_to_say("the topic `new` has been deleted and created again");

    worker.signal("STOP");
    refill(kafka, &[16, 32, 64, 128]);
    worker.signal("CONT");
    job.wait_for(kafka, 240);
    // As long as the last, and quiet.
    worker.signal("STOP");
    refill(kafka, &[16, 32, 64, 256]);
    worker.signal("CONT");
    job.wait_for(kafka, 368);

    finish(kafka.admin().create_partitions(&[NewPartitions::new("new", 2)], &AdminOptions::new()))
        .unwrap()
        .remove(0)
        .unwrap();
    kafka.producer = crate::producer(kafka.ports[0]);
    job.put(kafka, 1, 1);
    job.wait_for(kafka, 369);
}

fn truncate_in_one_of_several_partitions(kafka: &Kafka) {
    kafka.create("cut", 2);
    let job = Job::new(kafka, "cut");
    let change = |partition, operation: &str, id: Json, lsn: i64| {
        let source = json!({"connector": "postgresql", "table": "t", "ts_ms": 5000, "lsn": lsn});
        kafka.put(
            "cut",
            partition,
            "",
            json!({"op": operation, "after": (!id.is_null()).then(|| json!({"id": id})), "source": source}).to_string(),
        );
    };
    change(0, "c", json!(1), 10);
    change(1, "c", json!(2), 11);
    change(1, "c", json!(4), 21);
    let mut worker = job.start(kafka, "");
    assert_eq!(job.ids(kafka), [7; 2]);
    change(0, "t", Json::Null, 20);
    change(0, "c", json!(8), 22);
    job.wait_for(kafka, 12);
    worker.terminate();
    // From before the truncate, and slow to come.
    change(1, "c", json!(16), 12);
    let _worker = job.start(kafka, "");
    assert_eq!(job.ids(kafka), [12; 2]);
}

fn slow_load(kafka: &Kafka) {
    // Each partition's fetch waits for bytes that do not come.
    kafka.create("slow", 8);
    let job = Job::new(kafka, "slow");
    (0..8).for_each(|id| kafka.send(BaseRecord::to("slow").partition(id).payload(&json!({"id": id}).to_string())));
    kafka.flush();
    let worker = job.start(kafka, " -X max.poll.interval.ms=6000 -X fetch.min.bytes=100000 -X fetch.wait.max.ms=500");
    assert_eq!((job.ids(kafka), metric(&worker, "rebalances")), ([28; 2], 1.0));
}
