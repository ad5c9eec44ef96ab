//! `lisep kafka` against a real broker, which `./broker` runs. It needs Java and Maven, and one test PostgreSQL.
#![cfg(unix)]

mod debezium;
mod failures;
mod features;
#[path = "../support/mix.rs"]
mod mix;
mod mixes;
mod partitions;
mod registry;
#[path = "../support/released.rs"]
mod released;
mod state;
#[path = "../support/mod.rs"]
mod support;
mod tables;
mod troubles;
mod upgrade;

use std::collections::BTreeMap;
use std::process::Command;
use std::time::Duration;

use rdkafka::admin::{AdminClient, AdminOptions, NewTopic, TopicReplication};
use rdkafka::client::DefaultClientContext;
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::message::{Headers, OwnedMessage};
use rdkafka::producer::{BaseRecord, DefaultProducerContext, Producer, ThreadedProducer};
use rdkafka::{ClientConfig, Message, Offset, TopicPartitionList};
use serde_json::{Value as Json, json};
use support::{Process, free_port, wait_for};

struct Kafka {
    broker: Process,
    producer: ThreadedProducer<DefaultProducerContext>,
    folder: tempfile::TempDir,
    ports: [u16; 3],
}

/// What is committed to a topic, by partition, as far as it has been read.
struct Reader {
    consumer: BaseConsumer,
    messages: BTreeMap<i32, Vec<OwnedMessage>>,
}

fn client(port: u16) -> ClientConfig {
    ClientConfig::from_iter([("bootstrap.servers".to_owned(), format!("127.0.0.1:{port}"))])
}

fn producer(port: u16) -> ThreadedProducer<DefaultProducerContext> {
    client(port).set("enable.idempotence", "true").create().unwrap()
}

fn finish<T>(work: impl Future<Output = T>) -> T {
    tokio::runtime::Builder::new_current_thread().build().unwrap().block_on(work)
}

fn peer(args: &[&str]) -> Command {
    let mut command = Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/kafka/peers/run"));
    command.args(args);
    command
}

fn output_of(command: &mut Command) -> String {
    let done = command.output().unwrap();
    assert!(done.status.success(), "{}", String::from_utf8_lossy(&done.stderr));
    String::from_utf8(done.stdout).unwrap()
}

fn broker(folder: &tempfile::TempDir, ports: [u16; 3]) -> Process {
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/kafka/broker");
    let process =
        Process::start(Command::new(script).arg(folder.path().join("broker")).args(ports.map(|port| port.to_string())));
    let probe: BaseConsumer = client(ports[0]).create().unwrap();
    wait_for("the broker", || {
        probe.fetch_metadata(None, Duration::from_secs(1)).ok().filter(|found| !found.brokers().is_empty())
    });
    process
}

impl Kafka {
    fn start() -> Self {
        let (folder, ports) = (tempfile::tempdir().unwrap(), [(); 3].map(|()| free_port()));
        let broker = broker(&folder, ports);
        Self { broker, producer: producer(ports[0]), folder, ports }
    }

    fn restart(&mut self) {
        self.broker.terminate();
        self.broker = broker(&self.folder, self.ports);
    }

    fn address(&self) -> String {
        format!("127.0.0.1:{}", self.ports[0])
    }

    fn create(&self, topic: &str, partitions: i32) {
        self.create_with(topic, partitions, &[]);
    }

    fn create_with(&self, topic: &str, partitions: i32, settings: &[(&str, &str)]) {
        let topic = NewTopic::new(topic, partitions, TopicReplication::Fixed(1));
        let topic = settings.iter().fold(topic, |topic, (key, value)| topic.set(key, value));
        finish(self.admin().create_topics([&topic], &AdminOptions::new())).unwrap().remove(0).unwrap();
    }

    fn delete(&mut self, topic: &str) {
        finish(self.admin().delete_topics(&[topic], &AdminOptions::new())).unwrap().remove(0).unwrap();
        // The old one would go on with that topic's sequence numbers.
        self.producer = producer(self.ports[0]);
    }

    fn admin(&self) -> AdminClient<DefaultClientContext> {
        client(self.ports[0]).create().unwrap()
    }

    /// Sends a key and a value, of which an empty one is none, and waits for the broker.
    fn put(&self, topic: &str, partition: i32, key: impl AsRef<[u8]>, value: impl AsRef<[u8]>) {
        let [key, payload] = [key.as_ref(), value.as_ref()].map(|own| Some(own).filter(|own| !own.is_empty()));
        let record = BaseRecord { key, payload, ..BaseRecord::to(topic).partition(partition) };
        self.producer.send(record).map_err(|(error, _)| error).unwrap();
        self.flush();
    }

    fn file(&self, text: &str) -> String {
        let file = tempfile::NamedTempFile::new_in(&self.folder).unwrap().keep().unwrap().1;
        std::fs::write(&file, text).unwrap();
        file.to_str().unwrap().to_owned()
    }

    fn send(&self, record: BaseRecord<str, str>) {
        self.producer.send(record).map_err(|(error, _)| error).unwrap();
    }

    fn flush(&self) {
        self.producer.flush(Duration::from_secs(60)).unwrap();
    }

    fn worker(&self, rules: &str, flags: &str) -> Process {
        self.worker_of(support::LISEP, rules, flags)
    }

    fn worker_of(&self, program: &str, rules: &str, flags: &str) -> Process {
        let quick = "--commit-every 200ms -X session.timeout.ms=6000 -X heartbeat.interval.ms=500 -X transaction.timeout.ms=10000";
        let flags = format!("--brokers 127.0.0.1:{} --listen 127.0.0.1:0 {quick} {flags}", self.ports[0]);
        Process::start(Command::new(program).arg("kafka").arg(self.file(rules)).args(flags.split(' ')))
    }

    fn reader(&self, topic: &str, partitions: i32) -> Reader {
        let consumer: BaseConsumer =
            client(self.ports[0]).set("group.id", "reader").set("isolation.level", "read_committed").create().unwrap();
        let mut places = TopicPartitionList::new();
        (0..partitions).for_each(|partition| places.add_partition_offset(topic, partition, Offset::Beginning).unwrap());
        consumer.assign(&places).unwrap();
        Reader { consumer, messages: BTreeMap::new() }
    }
}

impl Reader {
    /// Returns how many messages there are by now.
    fn catch_up(&mut self) -> usize {
        for message in std::iter::from_fn(|| self.consumer.poll(Duration::from_millis(10))).flatten() {
            self.messages.entry(message.partition()).or_default().push(message.detach());
        }
        self.messages.values().map(Vec::len).sum()
    }

    #[track_caller]
    fn wait_for(&mut self, count: usize) -> &mut Self {
        wait_for(&format!("{count} messages"), || (self.catch_up() >= count).then_some(()));
        self
    }

    /// Each row's values without its time.
    fn values(&self, partition: i32) -> Json {
        let own = |row: Json| {
            Vec::from_iter(
                row.as_object().unwrap().iter().filter(|(name, _)| *name != "_time").map(|(_, value)| value.clone()),
            )
        };
        json!(Vec::from_iter(self.rows(partition).into_iter().map(own)))
    }

    /// Of dead letters.
    fn reasons(&self) -> Vec<String> {
        let reason = |letter: &OwnedMessage| {
            String::from_utf8_lossy(letter.headers().unwrap().get(0).value.unwrap()).into_owned()
        };
        self.messages.values().flatten().map(reason).collect()
    }

    fn rows(&self, partition: i32) -> Vec<Json> {
        self.messages
            .get(&partition)
            .into_iter()
            .flatten()
            .map(|message| serde_json::from_slice(message.payload().unwrap()).unwrap())
            .collect()
    }
}

/// The sum of a metric's values.
fn metric(worker: &Process, name: &str) -> f64 {
    let agent = ureq::Agent::config_builder().proxy(None).build().new_agent();
    let text = agent.get(worker.wait_to_say("metrics at ")).call().unwrap().body_mut().read_to_string().unwrap();
    text.lines()
        .filter(|line| line.starts_with(&format!("lisep_kafka_{name}")))
        .map(|line| line.rsplit(' ').next().unwrap().parse::<f64>().unwrap())
        .sum()
}
