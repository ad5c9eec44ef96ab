//! The clients' settings, and the job's topics.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use rdkafka::ClientConfig;
use rdkafka::admin::{AdminClient, AdminOptions, NewTopic, ResourceSpecifier, TopicReplication};
use rdkafka::client::DefaultClientContext;
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::RDKafkaErrorCode;

use super::trouble::Troubles;
use crate::args::Kafka;
use crate::setup::read_text;
use crate::stderr;

pub const PATIENCE: Duration = Duration::from_secs(20);
const GLANCE: Duration = Duration::from_millis(500);
const LARGEST_PIECE: usize = 512 << 10;

/// The guarantees rest on these, so they cannot be set.
const FIXED_FOR_CONSUMERS: [(&str, &str); 5] = [
    ("enable.auto.commit", "false"),
    ("enable.auto.offset.store", "false"),
    ("isolation.level", "read_committed"),
    // The one assignor that keeps the same-numbered partitions of several topics together.
    ("partition.assignment.strategy", "range"),
    ("group.protocol", "classic"),
];

pub struct Cluster {
    properties: BTreeMap<String, String>,
    group: String,
    pub state_topic: String,
    pub dead_letters: String,
    /// By topic.
    pub partitions: BTreeMap<String, i32>,
    /// The most bytes of state in a message.
    pub piece: usize,
    pub transaction_timeout: Duration,
    pub troubles: Troubles,
}

fn finish<T>(request: impl Future<Output = T>) -> std::io::Result<T> {
    Ok(tokio::runtime::Builder::new_current_thread().build()?.block_on(request))
}

/// Those of `--properties` and `-X`.
pub fn properties(args: &Kafka) -> Result<BTreeMap<String, String>> {
    let file = args.properties.as_deref().map(read_text).transpose()?.unwrap_or_default();
    let lines = file.lines().map(str::trim).filter(|line| !line.is_empty() && !line.starts_with('#'));
    let mut properties = BTreeMap::from([("bootstrap.servers".to_owned(), args.brokers.clone())]);
    for line in lines.chain(args.property.iter().map(String::as_str)) {
        let (key, value) = line.split_once('=').context("a Kafka setting must be KEY=VALUE")?;
        let mut fixed = FIXED_FOR_CONSUMERS.iter().map(|fixed| fixed.0).chain(["group.id", "transactional.id"]);
        if fixed.any(|fixed| fixed == key.trim()) {
            bail!("`{}` cannot be set: exactly-once results rest on it", key.trim());
        }
        properties.insert(key.trim().to_owned(), value.trim().to_owned());
    }
    Ok(properties)
}

impl Cluster {
    /// Checks the topics that are read, and makes those that are written if they are missing.
    pub fn connect(
        args: &Kafka,
        mut properties: BTreeMap<String, String>,
        inputs: &[Topic],
        tables: &[Topic],
    ) -> Result<Self> {
        let largest_message = properties.get("message.max.bytes").and_then(|size| size.parse::<usize>().ok());
        let timeout = properties.entry("transaction.timeout.ms".to_owned()).or_insert("30000".to_owned());
        let transaction_timeout =
            Duration::from_millis(timeout.parse().context("transaction.timeout.ms must be a number")?);
        if args.commit_every > transaction_timeout / 2 {
            bail!("--commit-every may be at most half of transaction.timeout.ms, which is {timeout}; -X sets that");
        }
        let mut cluster = Self {
            transaction_timeout,
            piece: largest_message.map_or(LARGEST_PIECE, |size| (size / 2).clamp(256, LARGEST_PIECE)),
            properties,
            group: args.group.clone(),
            state_topic: args.state_topic.clone().unwrap_or_else(|| format!("{}-state", args.group)),
            dead_letters: args.dead_letters.clone().unwrap_or_else(|| format!("{}-dead-letters", args.group)),
            partitions: BTreeMap::new(),
            troubles: Troubles::default(),
        };
        let (written, mut names) =
            ([args.output.clone(), cluster.state_topic.clone(), cluster.dead_letters.clone()], BTreeSet::new());
        if let Some(twice) =
            inputs.iter().chain(tables).map(|topic| &topic.name).chain(&written).find(|name| !names.insert(*name))
        {
            bail!("the topic `{twice}` is given two jobs");
        }
        cluster.count_partitions()?;
        let admin: AdminClient<DefaultClientContext> = cluster.config(&[]).create()?;
        if let Some(missing) = inputs.iter().chain(tables).find(|topic| !cluster.partitions.contains_key(&topic.name)) {
            bail!("there is no topic `{}`, or this user may not see it", missing.name);
        }
        cluster.refuse_unequal(inputs.iter().map(|topic| &topic.name))?;
        let count = cluster.partitions[&inputs[0].name];
        for name in written.iter().filter(|name| !cluster.partitions.contains_key(*name)).collect::<Vec<_>>() {
            cluster.create(&admin, name, if *name == cluster.dead_letters { 1 } else { count })?;
        }
        cluster.refuse_unequal([&inputs[0].name, &cluster.state_topic].into_iter())?;
        Ok(cluster)
    }

    fn count_partitions(&mut self) -> Result<()> {
        let (client, started, mut wait) = (self.reader(&[])?, Instant::now(), GLANCE);
        let metadata = loop {
            let outcome = client.fetch_metadata(None, wait);
            // Only so does it say why.
            while client.poll(Duration::from_millis(10)).is_some() {}
            self.troubles.check_login()?;
            match outcome {
                Ok(metadata) => break metadata,
                Err(error) if started.elapsed() > PATIENCE => {
                    bail!(self.troubles.latest().unwrap_or(error.to_string()))
                }
                Err(_) => wait = (wait * 2).min(PATIENCE / 2),
            }
        };
        let topics = metadata.topics().iter().filter(|topic| !topic.partitions().is_empty());
        self.partitions = topics.map(|topic| (topic.name().to_owned(), topic.partitions().len() as i32)).collect();
        Ok(())
    }

    /// Unless the brokers say otherwise, which takes the right to describe its settings.
    pub fn may_be_compacted(&self, topic: &str) -> bool {
        let policy = || {
            let admin: AdminClient<DefaultClientContext> = self.config(&[]).create().ok()?;
            let (topic, options) =
                ([ResourceSpecifier::Topic(topic)], AdminOptions::new().request_timeout(Some(4 * GLANCE)));
            let found = finish(admin.describe_configs(&topic, &options)).ok()?.ok()?.pop()?.ok()?;
            found.get("cleanup.policy")?.value.clone()
        };
        policy().is_none_or(|own| own.contains("compact"))
    }

    fn refuse_unequal<'a>(&self, topics: impl Iterator<Item = &'a String>) -> Result<()> {
        let counts: Vec<_> = topics.map(|name| (name, self.partitions[name])).collect();
        match counts.iter().find(|(_, count)| *count != counts[0].1) {
            Some((other, count)) => bail!(
                "`{}` has {} partitions and `{other}` has {count}, so a key's events and state would not stay together; give them the same number",
                counts[0].0,
                counts[0].1
            ),
            None => Ok(()),
        }
    }

    fn create(&mut self, admin: &AdminClient<DefaultClientContext>, name: &str, partitions: i32) -> Result<()> {
        let mut topic = NewTopic::new(name, partitions, TopicReplication::Fixed(-1));
        if name == self.state_topic {
            // Only closed segments are compacted.
            topic = topic.set("cleanup.policy", "compact").set("segment.bytes", "67108864");
        }
        let options = AdminOptions::new().operation_timeout(Some(PATIENCE));
        match finish(admin.create_topics([&topic], &options))??.pop() {
            // Another worker has just made it.
            Some(Err((_, RDKafkaErrorCode::TopicAlreadyExists))) => {}
            Some(Err((_, code))) => bail!("cannot create the topic `{name}`: {code}"),
            _ => stderr::note(&format!("created the topic `{name}`")),
        }
        self.partitions.insert(name.to_owned(), partitions);
        Ok(())
    }

    fn config(&self, defaults: &[(&str, &str)]) -> ClientConfig {
        let mut config = ClientConfig::new();
        defaults.iter().for_each(|(key, value)| _ = config.set(*key, *value));
        self.properties.iter().for_each(|(key, value)| _ = config.set(key, value));
        config
    }

    /// A member of the group. Events that retention took before they were read are an error, and not a silent gap.
    pub fn member(&self) -> ClientConfig {
        let defaults = [
            ("auto.offset.reset", "error"),
            ("statistics.interval.ms", "1000"),
            ("fetch.queue.backoff.ms", "10"),
            ("fetch.wait.max.ms", "100"),
        ];
        let mut config = self.config(&defaults);
        FIXED_FOR_CONSUMERS
            .into_iter()
            .chain([("group.id", &*self.group)])
            .for_each(|(key, value)| _ = config.set(key, value));
        config
    }

    /// Whether `-X auto.offset.reset` allows going on past input that is gone.
    pub fn may_miss_input(&self) -> bool {
        self.properties.get("auto.offset.reset").is_some_and(|own| own != "error")
    }

    /// It joins no group. `overruled` holds whatever the user has set.
    pub fn reader(&self, overruled: &[(&str, &str)]) -> Result<BaseConsumer<Troubles>> {
        let mut config = self.member();
        config.set("enable.partition.eof", "true").set("auto.offset.reset", "earliest");
        config.set("statistics.interval.ms", "0").remove("group.instance.id");
        overruled.iter().for_each(|(key, value)| _ = config.set(*key, *value));
        Ok(config.create_with_context(self.troubles.clone())?)
    }

    pub fn producer(&self, transactional_id: &str) -> ClientConfig {
        let defaults = [
            ("compression.type", "lz4"),
            // Bootstrapping again leaves a producer waiting for ever on its old connection to the group's coordinator.
            ("metadata.recovery.strategy", "none"),
            // Java's. librdkafka's own would put a key in another partition than most topics have it in.
            ("partitioner", "murmur2"),
        ];
        let mut config = self.config(&defaults);
        config.set("transactional.id", transactional_id);
        config
    }
}

pub struct Topic {
    pub name: String,
    pub event_type: Option<String>,
}

impl Topic {
    pub fn parse(argument: &str) -> Self {
        let (event_type, name) =
            argument.split_once('=').map_or((None, argument), |(event_type, name)| (Some(event_type), name));
        Self { name: name.to_owned(), event_type: event_type.map(str::to_owned) }
    }
}
