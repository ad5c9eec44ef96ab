//! Scripts that mix all kinds of statement give each partition the rows of one engine, as workers stop and are killed.

use rdkafka::producer::BaseRecord;
use serde_json::Value as Json;

use crate::mix::{Mix, seeds};
use crate::support::wait_for;
use crate::{Kafka, metric};

const PARTITIONS: i32 = 2;

fn partition_of(event: &Json) -> i32 {
    event["k"].as_str().unwrap()[1..].parse::<i32>().unwrap() % PARTITIONS
}

#[test]
fn a_change_of_workers_changes_no_row() {
    let kafka = Kafka::start();
    for mix in seeds(2).map(Mix::new) {
        let (input, output) = (format!("in{}", mix.seed), format!("out{}", mix.seed));
        kafka.create(&input, PARTITIONS);
        let names = mix.rules.split(' ').filter(|word| word.starts_with("makes"));
        let shown = String::from_iter(names.map(|name| format!(" --show {name}")));
        let settings = kafka.file(&mix.settings);
        let flags =
            format!("--group job{} --key k --input {input} --output {output} --config {settings}{shown}", mix.seed);

        let mut worker = None;
        for (index, events) in mix.events.chunks(65).enumerate() {
            let running = worker.insert(kafka.worker(&mix.rules, &flags));
            for event in events {
                kafka.send(BaseRecord::to(&input).partition(partition_of(event)).payload(&event.to_string()));
            }
            kafka.flush();
            wait_for("some input", || (metric(running, "events") > 0.0).then_some(()));
            match index {
                0 | 2 => assert_eq!(running.terminate(), Some(0)),
                1 => worker = None,
                _ => {}
            }
        }

        let expected = Vec::from_iter((0..PARTITIONS).map(|partition| {
            let mut rows = mix.rows_so_far(mix.events.iter().filter(|event| partition_of(event) == partition));
            rows.retain_mut(|row| {
                row.as_object_mut().unwrap().remove("_statement").unwrap().as_str().unwrap().starts_with("makes")
            });
            rows
        }));
        let mut reader = kafka.reader(&output, PARTITIONS);
        wait_for("no lag", || (metric(worker.as_ref().unwrap(), "lag") == 0.0).then_some(()));
        reader.wait_for(expected.iter().map(Vec::len).sum());
        for (partition, expected) in (0..).zip(&expected) {
            mix.expect_equal(&reader.rows(partition), expected, &format!("in partition {partition}"));
        }
    }
}
