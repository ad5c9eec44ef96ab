//! Trouble that stays ends the worker with its cause, and a topic that is a new one is noticed.

use std::process::Command;
use std::time::Duration;

use rdkafka::admin::AdminOptions;
use rdkafka::producer::{BaseProducer, BaseRecord, Producer};
use rdkafka::{Message, Offset, TopicPartitionList};
use serde_json::{Value as Json, json};

use crate::support::{Process, free_port, wait_for};
use crate::{Kafka, client, finish, metric, output_of, peer};

const PATIENCE: Duration = Duration::from_secs(60);
const RULES: &str = "SELECT k, SUM(n) AS total FROM A LAST 1000 PER k";

#[track_caller]
fn assert_ends(mut worker: Process, words: &str) {
    worker.wait_to_say(words);
    assert_eq!(worker.wait(), Some(2), "{words}");
}

#[test]
fn what_cannot_be_mended_is_not_tried_for_ever() {
    let kafka = Kafka::start();
    ["in", "unreadable"].iter().for_each(|topic| kafka.create(topic, 1));
    kafka.create_with("small", 1, &[("max.message.bytes", "100")]);
    kafka.create_with("compacted", 1, &[("cleanup.policy", "compact")]);
    kafka.create("unwritable", 1);
    kafka.put("in", 0, "", json!({"k": String::from_iter((0..100).map(|n| (n * n).to_string())), "n": 1}).to_string());
    let rights =
        ["GROUP:closed:READ", "TRANSACTIONAL_ID:plain:WRITE", "TOPIC:unwritable:WRITE", "TOPIC:unreadable:READ"];
    output_of(peer(&["deny", &kafka.address()]).args(rights));
    let login = format!(
        "-X bootstrap.servers=127.0.0.1:{} -X security.protocol=SASL_PLAINTEXT -X sasl.mechanism=PLAIN -X sasl.username=guest -X sasl.password=secret",
        kafka.ports[2]
    );
    let start = |rules, group: &str, flags: &str| {
        kafka.worker(rules, &format!("--key k --group {group} {login} --input in {flags}"))
    };
    for (group, flags, words) in [
        ("a", "--output out -X sasl.password=wrong", "the login has failed"),
        ("b", "--output out -X sasl.mechanism=SCRAM-SHA-256", "the login has failed"),
        ("closed", "--output out", "this user may not join the group"),
        ("plain", "--output out", "this user may not write with a transactional id"),
        ("c", "--output unwritable", "this user may not read or write one of the topics"),
        ("d", "unreadable --output out", "this user may not read or write one of the topics"),
        ("e", "--output out -X transaction.timeout.ms=1000000", "beyond the brokers' transaction.max.timeout.ms"),
        ("f", "--output out -X session.timeout.ms=1000", "session.timeout.ms is outside"),
        ("g", "--output small", "give it as -X message.max.bytes"),
    ] {
        assert_ends(start(RULES, group, flags), words);
    }
    assert_ends(start("SELECT n FROM A", "h", "--output compacted"), "every row needs a key");
    let (key, port) = (kafka.file(""), free_port());
    let certificate = ["req", "-x509", "-newkey", "ed25519", "-nodes", "-subj", "/CN=localhost", "-keyout", &key];
    let certificate = kafka.file(&output_of(Command::new("openssl").args(certificate)));
    let address = format!("127.0.0.1:{port}");
    let _stranger = Process::start(Command::new("openssl").args([
        "s_server",
        "-www",
        "-accept",
        &address,
        "-cert",
        &certificate,
        "-key",
        &key,
    ]));
    assert_ends(
        start(RULES, "i", &format!("--output out -X security.protocol=SSL -X bootstrap.servers={address}")),
        "certificate verify failed",
    );
    let _worker = start(RULES, "good", "--output good");
    kafka.reader("good", 1).wait_for(1);
}

fn refill(kafka: &mut Kafka, count: usize) {
    kafka.delete("in");
    kafka.create("in", 1);
    (0..count).for_each(|_| kafka.send(BaseRecord::to("in").payload(r#"{"k": 1, "n": 10}"#)));
    kafka.flush();
}

#[test]
fn a_recreated_topic_is_never_skipped_in_silence() {
    const FLAGS: &str = "--group job --key k --input in --output out";
    const RECREATED: &str = "the topic `in` has been deleted and created again";
    let mut kafka = Kafka::start();
    ["in", "out"].iter().for_each(|topic| kafka.create(topic, 1));
    (0..4).for_each(|_| kafka.put("in", 0, "", r#"{"k": 1, "n": 1}"#));
    // So that the first message read, which is remembered, is not at offset 0.
    let mut first = TopicPartitionList::new();
    first.add_partition_offset("in", 0, Offset::Offset(1)).unwrap();
    finish(kafka.admin().delete_records(&first, &AdminOptions::new())).unwrap();
    let (mut worker, mut output) = (kafka.worker(RULES, FLAGS), kafka.reader("out", 1));
    output.wait_for(3);
    worker.terminate();
    let manifest = kafka.reader("job-state", 1).wait_for(2).messages[&0]
        .iter()
        .rev()
        .find_map(|own| serde_json::from_slice::<Json>(own.payload()?).ok());
    let marked = manifest.unwrap()["marks"]["in"]["0"]["offset"].as_u64().unwrap();

    // Shorter than the stored offset, and longer.
    for count in [2, 5] {
        refill(&mut kafka, count);
        assert_ends(kafka.worker(RULES, FLAGS), RECREATED);
    }
    // With the end of a transaction where the old one had the message that is remembered.
    refill(&mut kafka, 0);
    let producer: BaseProducer = client(kafka.ports[0]).set("transactional.id", "test").create().unwrap();
    producer.init_transactions(PATIENCE).unwrap();
    for count in [marked, 5 - marked] {
        producer.begin_transaction().unwrap();
        (0..count).for_each(|_| producer.send(BaseRecord::<(), _>::to("in").payload(r#"{"k": 1, "n": 10}"#)).unwrap());
        producer.commit_transaction(PATIENCE).unwrap();
    }
    assert_ends(kafka.worker(RULES, FLAGS), RECREATED);
    let mut worker = kafka.worker(RULES, &format!("{FLAGS} -X auto.offset.reset=earliest"));
    worker.wait_to_say(RECREATED);
    assert_eq!(output.wait_for(8).rows(0)[7]["total"], 53);

    // While it runs, and too quickly for the group to notice.
    wait_for("the commit", || (metric(&worker, "events") == 5.0).then_some(()));
    worker.signal("STOP");
    refill(&mut kafka, 2);
    worker.signal("CONT");
    assert_eq!(output.wait_for(10).rows(0)[9]["total"], 73);
    worker.terminate();

    let worker = kafka.worker(RULES, FLAGS);
    worker.wait_to_say("running partitions");
    worker.signal("STOP");
    refill(&mut kafka, 4);
    worker.signal("CONT");
    assert_ends(worker, "the stored offsets do not fit the input");

    let flags = "--group other --key k --input in --output out";
    let mut worker = kafka.worker(RULES, flags);
    wait_for("the commit", || (metric(&worker, "events") == 4.0).then_some(()));
    worker.terminate();
    kafka.delete("other-state");
    assert_ends(kafka.worker(RULES, flags), "the state is gone");
}
