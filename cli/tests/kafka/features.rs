//! Several topics, tables, dead letters, `--idle`, Debezium and the refusals, on one broker.

use rdkafka::Message;
use rdkafka::message::Headers;
use rdkafka::producer::BaseRecord;
use serde_json::json;

use crate::Kafka;

#[test]
fn jobs_do_what_the_manual_says() {
    let kafka = Kafka::start();
    for (topic, partitions) in
        [("starts", 2), ("ends", 2), ("odd", 3), ("limits", 2), ("orders", 1), ("customers", 1), ("batches", 1)]
    {
        kafka.create(topic, partitions);
    }
    refusals(&kafka);
    topics_tables_and_dead_letters(&kafka);
    debezium(&kafka);
    logs_and_adapters(&kafka);
}

fn refusals(kafka: &Kafka) {
    for (rules, inputs, words) in [
        ("SELECT k FROM A", "starts odd", "`starts` has 2 partitions and `odd` has 3"),
        ("SELECT k FROM A", "nowhere", "no topic `nowhere`"),
        ("SELECT COUNT(*) FROM A TUMBLE 1 s", "starts", "two jobs"),
    ] {
        let mut worker = kafka.worker(rules, &format!("--group refused --output unused --key k --input {inputs}"));
        assert_eq!(worker.wait(), Some(2));
        worker.wait_to_say(words);
    }
}

fn topics_tables_and_dead_letters(kafka: &Kafka) {
    let rules = "CREATE TABLE Limits (k TEXT, top INT) KEY k;
        CREATE STATEMENT unfinished AS EACH SEQ(Start s, NOT Finish) WHERE [k] WITHIN 5 s DO SELECT k;
        CREATE STATEMENT over AS SELECT s.k, l.top FROM Start s JOIN Limits l ON s.k = l.k WHERE s.n > l.top";
    let flags = "--group two --output alerts --key k --table Limits=limits --input Start=starts Finish=ends";
    let base = lisep::Timestamp::now().as_micros() / 1000;
    let event = |topic, millis: i64, text: &str| {
        kafka.send(BaseRecord::to(topic).partition(1).timestamp(base + millis).payload(text))
    };
    kafka.send(BaseRecord::to("limits").key("a").payload(r#"{"k": "a", "top": 1}"#));
    kafka.send(BaseRecord::to("limits").key("b").payload(r#"{"k": "b", "top": 1}"#));
    kafka.send(BaseRecord::to("limits").key("b"));
    event("starts", 0, r#"{"k": "a", "n": 5}"#);
    event("starts", 100, r#"{"k": "#);
    event("starts", 2000, r#"{"k": "b", "n": 5}"#);
    event("ends", 1000, r#"{"k": "a"}"#);
    kafka.flush();

    let mut worker = kafka.worker(rules, flags);
    worker.wait_to_say("running partitions");
    let mut alerts = kafka.reader("alerts", 2);
    crate::support::wait_for("the input", || (crate::metric(&worker, "events") == 4.0).then_some(()));
    assert_eq!(worker.terminate(), Some(0));
    // The half-finished absence moves to the next worker, whose clock runs on.
    let _worker = kafka.worker(rules, &format!("--idle 100ms {flags}"));
    assert_eq!(alerts.wait_for(2).values(1), json!([["over", "a", 1], ["unfinished", "b"]]));

    let mut dead = kafka.reader("two-dead-letters", 1);
    let letter = &dead.wait_for(1).messages[&0][0];
    let headers: Vec<_> = letter
        .headers()
        .unwrap()
        .iter()
        .map(|header| String::from_utf8_lossy(header.value.unwrap()).into_owned())
        .collect();
    assert_eq!(
        (letter.payload().unwrap(), &headers[..]),
        (&br#"{"k": "#[..], &["the JSON is cut off", "starts", "1", "1"].map(String::from)[..])
    );
}

fn debezium(kafka: &Kafka) {
    let read = |name: &str| {
        std::fs::read_to_string(format!("{}/../examples/debezium/{name}", env!("CARGO_MANIFEST_DIR"))).unwrap()
    };
    for topic in ["customers", "orders"] {
        read(&format!("{topic}.jsonl")).lines().for_each(|line| kafka.send(BaseRecord::to(topic).payload(line)));
    }
    kafka.send(BaseRecord::to("orders").key(r#"{"id": 11}"#));
    kafka.flush();
    let worker = kafka
        .worker(&read("rules.epl"), "--group shop --key id --output shop --table customers=customers --input orders");
    worker.wait_to_say("running partitions");
    let expected = json!([["over_credit", 11, "Harbour Ltd", 80], ["raised", 10, 300, 900], ["withdrawn", 11]]);
    assert_eq!(kafka.reader("shop", 1).wait_for(3).values(0), expected);
    assert_eq!(crate::metric(&worker, "dead_letters"), 0.0);
}

fn logs_and_adapters(kafka: &Kafka) {
    let rules = "CREATE TABLE Known (k TEXT) KEY k; INSERT INTO Known VALUES ('a');
        ON INPUT INSERT INTO R SELECT k, CAST(at AS INT) AS at FROM M m, UNNEST(SPLIT(m.times, ' ')) at;
        CREATE STATEMENT recent AS SELECT k, COUNT(*) AS n FROM R LAST 10 ms PER k FILTER k IN (SELECT k FROM Known)";
    kafka.send(BaseRecord::to("batches").payload("k=a times=\"1 5 20\"\nbroken\nk=a times=\"21 22\""));
    kafka.flush();
    let worker =
        kafka.worker(rules, "--group logs --key k --output counts --input batches --input-format logfmt --time at");
    worker.wait_to_say("running partitions");
    let expected = [1, 2, 1, 2, 3].map(|n| json!(["recent", "a", n]));
    assert_eq!(kafka.reader("counts", 1).wait_for(5).values(0), json!(expected));
    assert_eq!(kafka.reader("logs-dead-letters", 1).wait_for(1).messages[&0].len(), 1);
}
