//! The work on one assignment, from its committed state until it is taken away or something fails.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use rdkafka::consumer::{BaseConsumer, Consumer, ConsumerGroupMetadata};
use rdkafka::error::{KafkaError, RDKafkaErrorCode};
use rdkafka::{Message, Offset, TopicPartitionList};

use super::cluster::{PATIENCE, Topic};
use super::job::Job;
use super::membership::{self, Assignment, Membership};
use super::probe::Probe;
use super::recreation;
use super::state::{self, Pointer};
use super::tables::Tables;
use super::task::{Task, Tasks};
use super::transaction::Transaction;
use super::trouble::{Fatal, describe};
use crate::stderr;

const GLANCE: Duration = Duration::from_millis(20);
const MESSAGES_AT_A_TIME: usize = 1000;
/// At whether the topics are still the same ones.
const BETWEEN_LOOKS: Duration = Duration::from_secs(10);
/// No event is read meanwhile.
const LONGEST_LOOK: Duration = Duration::from_secs(2);

pub struct Shift<'a> {
    job: &'a Job<'a>,
    consumer: &'a BaseConsumer<Membership>,
    probe: &'a Probe<'a>,
    generation: &'a Arc<ConsumerGroupMetadata>,
    changes: u64,
    transaction: Transaction,
    tasks: Tasks<'a>,
    tables: Option<Tables<'a>>,
}

/// The tasks of these partitions, as they were at their last commit, and each with the offsets to go on from.
fn restore<'a>(
    job: &'a Job,
    probe: &Probe,
    committed: &TopicPartitionList,
    is_over: &dyn Fn() -> bool,
) -> Result<Tasks<'a>> {
    let mut pointers = BTreeMap::<i32, Option<Pointer>>::new();
    for place in committed.elements() {
        place.error()?;
        let known = pointers.entry(place.partition()).or_default();
        if let Offset::Offset(_) = place.offset() {
            *known = serde_json::from_str(place.metadata()).ok().or(*known);
        }
    }
    recreation::refuse_for_state(job, probe, &pointers)?;
    let mut states = state::read(job, &pointers, is_over)?;
    let start = |own: &i32| Ok((*own, Task::start(job, *own, pointers.len(), states.remove(own))?));
    let mut tasks: Tasks = pointers.keys().map(start).collect::<Result<_>>()?;
    for topic in &job.inputs {
        let spans = probe.spans(&topic.name, PATIENCE)?;
        for (partition, task) in tasks.iter_mut().filter(|(_, task)| task.next_offset(topic).is_none()) {
            let offset = match committed.find_partition(&topic.name, *partition).map(|place| place.offset()) {
                Some(Offset::Offset(offset)) => offset,
                _ => spans.get(*partition as usize).context("an unknown partition was assigned")?.start,
            };
            task.start_at(topic, offset);
        }
    }
    Ok(tasks)
}

impl<'a> Shift<'a> {
    pub fn begin(
        job: &'a Job,
        consumer: &'a BaseConsumer<Membership>,
        probe: &'a Probe<'a>,
        (places, generation): &'a Assignment,
    ) -> Result<Self> {
        let (changes, partitions) =
            (consumer.context().changes(), BTreeSet::from_iter(places.iter().map(|place| place.1)));
        let count = job.cluster.partitions[&job.cluster.state_topic];
        if places.len() != partitions.len() * job.inputs.len() || partitions.last().is_some_and(|last| *last >= count) {
            bail!(Fatal(
                "the input's partitions have changed in number, or the group's workers have different --input topics"
            ));
        }
        let (is_over, mut starts) =
            (|| job.is_stopping() || consumer.context().changes() != changes, TopicPartitionList::new());
        places.iter().for_each(|(topic, partition)| _ = starts.add_partition(topic, *partition));
        consumer.pause(&starts)?;
        let (transaction, mut tasks, tables) = membership::kept_through(consumer, || {
            let transaction = Transaction::new(job)?;
            // This waits for the earlier owner's last transaction to end, one way or the other.
            let mut tasks = restore(job, probe, &consumer.committed_offsets(starts.clone(), PATIENCE)?, &is_over)?;
            let new_topics = recreation::start_over(job, probe, &mut tasks)?;
            let tables = Tables::load(job, probe, &mut tasks, &new_topics, &is_over)?;
            anyhow::Ok((transaction, tasks, tables))
        })?;
        if is_over() {
            bail!("the partitions were taken away while they were loaded");
        }
        for (topic, (partition, task)) in job.inputs.iter().flat_map(|topic| tasks.iter().map(move |own| (topic, own)))
        {
            let offset = task.next_offset(topic).context("a partition has no offset")?;
            starts.set_partition_offset(&topic.name, *partition, Offset::Offset(offset))?;
        }
        consumer.resume(&starts).and_then(|()| consumer.assign(&starts))?;
        tasks.values_mut().for_each(|task| task.merge.start_listening());
        let mut status = consumer.context().status.lock();
        (status.partitions, status.lag) = (tasks.len(), BTreeMap::new());
        drop(status);
        stderr::lines(&format!("running partitions {partitions:?}"));
        Ok(Self { job, consumer, probe, generation, changes, transaction, tasks, tables })
    }

    fn is_over(&self) -> bool {
        self.consumer.context().changes() != self.changes
    }

    /// Fails if a topic is not the one that it was. Returns whether a table's topic has gained partitions.
    fn look_at_topics(&mut self) -> Result<bool> {
        let started = Instant::now();
        let outcome = recreation::look(self.job, self.probe, &mut self.tasks, LONGEST_LOOK).and_then(|finding| {
            let grown =
                self.tables.as_ref().map(|own| own.have_new_partitions(self.probe, LONGEST_LOOK)).transpose()?;
            Ok((finding, grown == Some(true)))
        });
        self.tasks.values_mut().for_each(|task| task.merge.discount(started.elapsed()));
        match outcome {
            Ok((Some(finding), _)) => bail!(finding),
            Ok((None, has_grown)) => return Ok(has_grown),
            Err(error) => self.job.cluster.troubles.warn(&format!("while checking the topics: {}", describe(&error))),
        }
        Ok(false)
    }

    pub fn run(mut self) -> Result<()> {
        let (mut due, mut last_look) = (Instant::now() + self.job.args.commit_every, Instant::now());
        while !self.job.is_stopping() {
            self.read_some()?;
            if self.is_over() {
                return Ok(());
            }
            self.measure_lag();
            let mut needs_load = self.tables.as_ref().map(|own| own.follow(&mut self.tasks)).transpose()? == Some(true);
            if last_look.elapsed() > BETWEEN_LOOKS {
                needs_load |= self.look_at_topics()?;
                last_look = Instant::now();
            }
            // The next shift loads them.
            if needs_load {
                break;
            }
            for (partition, task) in &mut self.tasks {
                while let Some((topic, message)) = task.merge.pop() {
                    task.take(topic, &message, &mut self.transaction)?;
                }
                while let Some((topic, should_pause)) = task.merge.next_change() {
                    let mut place = TopicPartitionList::new();
                    place.add_partition(&self.job.inputs[topic].name, *partition);
                    if should_pause { self.consumer.pause(&place) } else { self.consumer.resume(&place) }?;
                }
                // A partition that is only waiting for its turn to be read is not quiet.
                if task.merge.is_empty() && self.consumer.context().status.lock().lag.get(partition) == Some(&0) {
                    task.let_time_pass(&mut self.transaction)?;
                }
            }
            if Instant::now() >= due {
                // However large the state, at least two thirds of the time goes to events.
                let spell = self.job.args.commit_every.max(self.commit()? * 2);
                due = Instant::now() + spell.min(self.job.cluster.transaction_timeout / 2);
            }
        }
        self.commit().map(drop)
    }

    fn measure_lag(&self) {
        let Some(statistics) = self.consumer.context().statistics.lock().take() else { return };
        let of_topic = |partition: &i32, task: &Task, topic: &Topic| {
            let own = statistics.topics.get(&topic.name)?.partitions.get(partition).filter(|own| own.ls_offset >= 0)?;
            // The client's position also counts transactions' markers, but is known only once something has come.
            Some((own.ls_offset - task.next_offset(topic)?.max(own.next_offset - own.fetchq_cnt)).max(0))
        };
        let lag = self.tasks.iter().filter_map(|(partition, task)| {
            Some((
                *partition,
                self.job.inputs.iter().map(|topic| of_topic(partition, task, topic)).sum::<Option<i64>>()?,
            ))
        });
        self.consumer.context().status.lock().lag = lag.collect();
    }

    fn read_some(&mut self) -> Result<()> {
        let consumer = self.consumer;
        for count in 0..MESSAGES_AT_A_TIME {
            let message = match consumer.poll(if count == 0 { GLANCE } else { Duration::ZERO }) {
                _ if self.is_over() => break,
                None => break,
                Some(Ok(message)) => message,
                Some(Err(error @ KafkaError::MessageConsumption(RDKafkaErrorCode::AutoOffsetReset))) => {
                    self.look_at_topics()?;
                    return Err(error).context(Fatal("retention has removed input that was not yet read, or its topic is a new one; -X auto.offset.reset=earliest goes on without it"));
                }
                Some(Err(error)) => return self.job.cluster.troubles.weigh(error),
            };
            let topic = self.job.inputs.iter().position(|topic| topic.name == message.topic());
            match topic.zip(self.tasks.get_mut(&message.partition())) {
                Some((topic, task)) if self.job.inputs.len() > 1 => task.merge.push(topic, message.detach()),
                Some((topic, task)) => task.take(topic, &message, &mut self.transaction)?,
                None => {}
            }
        }
        Ok(())
    }

    /// Returns how long it took.
    fn commit(&mut self) -> Result<Duration> {
        let (started, mut state_bytes, mut offsets) = (Instant::now(), 0, TopicPartitionList::new());
        let mut changed: Vec<_> = self.tasks.iter_mut().filter(|(_, task)| task.has_changed).collect();
        if changed.is_empty() {
            return Ok(Duration::ZERO);
        }
        changed
            .iter_mut()
            .try_for_each(|(_, task)| task.save(&mut self.transaction).map(|bytes| state_bytes += bytes))?;
        let state_offsets = self.transaction.flush()?;
        for (partition, task) in &mut changed {
            let pointer = task.manifest.pointer(*state_offsets.get(partition).context("the state was not written")?);
            for topic in &self.job.inputs {
                let Some(offset) = task.next_offset(topic) else { continue };
                let mut place = offsets.add_partition(&topic.name, **partition);
                place.set_offset(Offset::Offset(offset))?;
                place.set_metadata(serde_json::to_string(&pointer)?);
            }
        }
        self.transaction.commit(offsets, self.generation)?;
        let (took, mut status) = (started.elapsed(), self.consumer.context().status.lock());
        for (_, task) in changed {
            task.has_changed = false;
            status.add(std::mem::take(&mut task.counts));
        }
        (status.commits, status.last_commit, status.last_state_bytes) = (status.commits + 1, took, state_bytes);
        self.tasks.values_mut().for_each(|task| task.merge.discount(took));
        Ok(took)
    }
}
