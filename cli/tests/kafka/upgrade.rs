//! The state that the released command has committed goes on in this one, and its snapshot in the library.

use lisep::{Clock, Config, Engine};
use rdkafka::Message;
use rdkafka::producer::BaseRecord;
use serde_json::Value as Json;

use crate::released::{self, rounded};
use crate::support::{LISEP, wait_for};
use crate::{Kafka, metric};

/// The lines of statements that do not keep to the key.
const UNKEYED: [&str; 8] = ["whole_", "UPPER", " top ", " G ", "(Read)", "(Stay)", "in_context", "Quiet"];

#[test]
#[ignore = "needs the released command"]
fn the_released_state_goes_on() {
    let rules = released::RULES.lines().filter(|line| !UNKEYED.iter().any(|word| line.contains(word)));
    let (rules, events, kafka) = (Vec::from_iter(rules).join("\n"), released::events(), Kafka::start());
    let run = |program: &str, job: &str, events: &[Json]| {
        events.iter().for_each(|event| kafka.send(BaseRecord::to(job).payload(&event.to_string())));
        kafka.flush();
        let flags = format!("--group {job} --key k --input {job} --output {job}-rows --lateness 10ms");
        let mut worker = kafka.worker_of(program, &rules, &flags);
        wait_for("the input", || (metric(&worker, "events") == events.len() as f64).then_some(()));
        assert_eq!(worker.terminate(), Some(0));
    };
    let messages = |topic: &str| {
        kafka.put(topic, 0, "end", "{}");
        let mut reader = kafka.reader(topic, 1);
        let has_ended = |all: &Vec<_>| all.last().and_then(Message::key) == Some(b"end");
        wait_for("the end", || (reader.catch_up() > 0 && has_ended(&reader.messages[&0])).then_some(()));
        reader
    };
    ["unbroken", "upgraded", "old"].iter().for_each(|topic| kafka.create(topic, 1));
    run(LISEP, "unbroken", &events);
    run(&released::command(), "upgraded", &events[..400]);
    run(LISEP, "upgraded", &events[400..]);
    let [expected, got] = ["unbroken-rows", "upgraded-rows"].map(|topic| messages(topic).rows(0));
    assert!(expected.len() > 2000 && got.len() == expected.len(), "{} rows of {}", got.len(), expected.len());
    got.into_iter().zip(expected).for_each(|(got, expected)| assert_eq!(rounded(got), rounded(expected)));

    run(&released::command(), "old", &events[..400]);
    let state = messages("old-state");
    let piece = state.messages[&0].iter().rfind(|own| own.key() == Some(b"piece 0")).unwrap();
    let config = Config::default().clock(Clock::Event).lateness(std::time::Duration::from_millis(10));
    let engine = Engine::restore(config, piece.payload().unwrap(), []).unwrap();
    assert_eq!(engine.stats().events, 400);
    assert!(engine.stats().statements.iter().filter(|own| own.held > 0).count() > 10);
}
