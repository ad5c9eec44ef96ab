//! Reading the tables' topics, for all of a worker's tasks.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::KafkaError;
use rdkafka::{Message, Offset, TopicPartitionList};

use super::cluster::PATIENCE;
use super::job::Job;
use super::message;
use super::task::Task;

const MOST_AT_A_TIME: usize = 1000;

pub struct Tables<'a> {
    job: &'a Job<'a>,
    consumer: BaseConsumer,
}

impl<'a> Tables<'a> {
    /// Brings every task's tables up to the end of their topics. `None` if there are no tables.
    pub fn load(job: &'a Job, tasks: &mut BTreeMap<i32, Task>) -> Result<Option<Self>> {
        if job.tables.is_empty() {
            return Ok(None);
        }
        let tables = Self { job, consumer: job.cluster.reader().create()? };
        let mut all = TopicPartitionList::new();
        for (topic, partition) in
            job.tables.iter().flat_map(|topic| (0..job.cluster.partitions[&topic.name]).map(|own| (&topic.name, own)))
        {
            all.add_partition_offset(topic, partition, oldest_unread(tasks, topic, partition))?;
        }
        // One at a time, since word of a partition's end does not name its topic.
        for place in all.elements() {
            let mut one = TopicPartitionList::new();
            one.add_partition_offset(place.topic(), place.partition(), place.offset())?;
            tables.consumer.assign(&one)?;
            let mut last_heard = Instant::now();
            loop {
                match tables.consumer.poll(Duration::from_millis(100)) {
                    Some(Ok(message)) => tables.apply(&message, tasks).map(|()| last_heard = Instant::now())?,
                    Some(Err(KafkaError::PartitionEOF(_))) => break,
                    _ if job.is_stopping() || last_heard.elapsed() > PATIENCE => {
                        bail!("the table topic `{}` could not be read", place.topic())
                    }
                    _ => {}
                }
            }
        }
        for mut place in all.elements() {
            place.set_offset(oldest_unread(tasks, place.topic(), place.partition()))?;
        }
        tables.consumer.assign(&all)?;
        Ok(Some(tables))
    }

    pub fn follow(&self, tasks: &mut BTreeMap<i32, Task>) -> Result<()> {
        let arrived = std::iter::from_fn(|| self.consumer.poll(Duration::ZERO)).take(MOST_AT_A_TIME);
        arrived.flatten().try_for_each(|message| self.apply(&message, tasks))
    }

    fn apply(&self, message: &impl Message, tasks: &mut BTreeMap<i32, Task>) -> Result<()> {
        let topic = self.job.tables.iter().find(|topic| topic.name == message.topic());
        let table = topic.and_then(|topic| topic.event_type.as_deref());
        let Some(table) = table.and_then(|name| self.job.rules.engine.declared_type(name)) else { return Ok(()) };
        let update = message::table_update(message.key(), message.payload(), &table.key().collect::<Vec<_>>());
        tasks.values_mut().try_for_each(|task| task.update_table(table.name(), &update, message))
    }
}

fn oldest_unread(tasks: &BTreeMap<i32, Task>, topic: &str, partition: i32) -> Offset {
    let offsets = tasks.values().map(|task| task.manifest.tables.get(topic)?.get(&partition).copied());
    offsets.min().flatten().map_or(Offset::Beginning, Offset::Offset)
}
