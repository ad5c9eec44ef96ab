//! Membership of the group, and the work of one assignment.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use parking_lot::Mutex;
use rdkafka::consumer::{BaseConsumer, Consumer, ConsumerContext, ConsumerGroupMetadata};
use rdkafka::error::{KafkaError, RDKafkaErrorCode};
use rdkafka::types::RDKafkaRespErr;
use rdkafka::{ClientContext, Message, Offset, Statistics, TopicPartitionList};

use super::cluster::{PATIENCE, Topic};
use super::job::{Fatal, Job};
use super::state::{self, Pointer};
use super::status;
use super::tables::Tables;
use super::task::Task;
use super::transaction::Transaction;
use crate::stderr;

const GLANCE: Duration = Duration::from_millis(20);
const MESSAGES_AT_A_TIME: usize = 1000;

/// Topics and partitions, and the generation of the group that gave them.
type Assignment = (Vec<(String, i32)>, Arc<ConsumerGroupMetadata>);

struct Membership {
    /// Counts assignments and revocations.
    changes: AtomicU64,
    assignment: Mutex<Option<Assignment>>,
    /// librdkafka gives them every second.
    statistics: Mutex<Option<Statistics>>,
    status: status::Shared,
}

impl ClientContext for Membership {
    fn stats(&self, statistics: Statistics) {
        *self.statistics.lock() = Some(statistics);
    }
}

impl ConsumerContext for Membership {
    fn rebalance(&self, consumer: &BaseConsumer<Self>, change: RDKafkaRespErr, places: &mut TopicPartitionList) {
        self.changes.fetch_add(1, Ordering::Relaxed);
        let is_assigned = change == RDKafkaRespErr::RD_KAFKA_RESP_ERR__ASSIGN_PARTITIONS;
        // Parked at the end, until the restored state says where to read from.
        let outcome = if is_assigned {
            places.set_all_offsets(Offset::End).and_then(|()| consumer.assign(places))
        } else {
            consumer.unassign()
        };
        outcome.unwrap_or_else(|error| stderr::warning(&format!("in a rebalance: {error}")));
        self.status.lock().rebalances += u64::from(is_assigned);
        let places = places.elements().iter().map(|place| (place.topic().to_owned(), place.partition())).collect();
        *self.assignment.lock() =
            consumer.group_metadata().filter(|_| is_assigned).map(|generation| (places, generation.into()));
    }
}

pub fn work(job: &Job, status: &status::Shared) -> Result<()> {
    let (changes, assignment, statistics) = Default::default();
    let membership = Membership { changes, assignment, statistics, status: status.clone() };
    let consumer: BaseConsumer<Membership> = job.cluster.member().create_with_context(membership)?;
    consumer.subscribe(&job.inputs.iter().map(|topic| &*topic.name).collect::<Vec<_>>())?;
    let mut resume_at = Instant::now();
    while !job.is_stopping() {
        // What comes here is read again, from the offsets of the restored state.
        consumer.poll(GLANCE);
        let assignment = consumer.context().assignment.lock().clone();
        let Some((places, generation)) =
            assignment.filter(|(places, _)| !places.is_empty() && Instant::now() >= resume_at)
        else {
            continue;
        };
        let outcome = Shift::begin(job, &consumer, &places, &generation).and_then(Shift::run);
        status.lock().partitions = 0;
        match outcome {
            Err(error) if error.is::<Fatal>() => return Err(error),
            Err(error) if !job.is_stopping() => {
                stderr::warning(&format!("going back to the last commit: {error:#}"));
                status.lock().failures += 1;
                resume_at = Instant::now() + Duration::from_secs(1);
            }
            _ => {}
        }
    }
    Ok(())
}

/// The work on one assignment, from its committed state until it is taken away or something fails.
struct Shift<'a> {
    job: &'a Job<'a>,
    consumer: &'a BaseConsumer<Membership>,
    generation: &'a Arc<ConsumerGroupMetadata>,
    changes: u64,
    transaction: Transaction,
    tasks: BTreeMap<i32, Task<'a>>,
    tables: Option<Tables<'a>>,
    last_complaint: Option<Instant>,
}

impl<'a> Shift<'a> {
    fn begin(
        job: &'a Job,
        consumer: &'a BaseConsumer<Membership>,
        places: &[(String, i32)],
        generation: &'a Arc<ConsumerGroupMetadata>,
    ) -> Result<Self> {
        let (changes, partitions) = (
            consumer.context().changes.load(Ordering::Relaxed),
            BTreeSet::from_iter(places.iter().map(|place| place.1)),
        );
        let count = job.cluster.partitions[&job.cluster.state_topic];
        if places.len() != partitions.len() * job.inputs.len() || partitions.last().is_some_and(|last| *last >= count) {
            bail!(Fatal(
                "the input's partitions have changed in number, or the group's workers have different --input topics"
            ));
        }
        let (transaction, mut starts) = (Transaction::new(job)?, TopicPartitionList::new());
        places.iter().for_each(|(topic, partition)| _ = starts.add_partition(topic, *partition));
        // This waits for the earlier owner's last transaction to end, one way or the other.
        let starts = consumer.committed_offsets(starts, PATIENCE)?;
        let mut pointers: BTreeMap<i32, Option<Pointer>> =
            partitions.iter().map(|partition| (*partition, None)).collect();
        for start in starts.elements() {
            start.error()?;
            if let Offset::Offset(_) = start.offset() {
                pointers.extend(
                    serde_json::from_str(start.metadata()).ok().map(|pointer| (start.partition(), Some(pointer))),
                );
            }
        }
        let mut states = state::read(job, &pointers)?;
        let mut tasks: BTreeMap<_, _> = partitions
            .iter()
            .map(|own| Ok((*own, Task::start(job, *own, partitions.len(), states.remove(own))?)))
            .collect::<Result<_>>()?;
        let tables = Tables::load(job, &mut tasks)?;
        for mut start in starts.elements() {
            let topic =
                job.inputs.iter().find(|topic| topic.name == start.topic()).context("an unknown topic was assigned")?;
            let offset = match (tasks[&start.partition()].next_offset(topic), start.offset()) {
                (Some(offset), _) | (None, Offset::Offset(offset)) => offset,
                _ => consumer.fetch_watermarks(start.topic(), start.partition(), PATIENCE)?.0,
            };
            start.set_offset(Offset::Offset(offset))?;
            tasks.entry(start.partition()).and_modify(|task| task.start_at(topic, offset));
        }
        consumer.resume(&starts).and_then(|()| consumer.assign(&starts))?;
        tasks.values_mut().for_each(|task| task.merge.start_listening());
        let mut status = consumer.context().status.lock();
        (status.partitions, status.lag) = (tasks.len(), BTreeMap::new());
        drop(status);
        stderr::lines(&format!("running partitions {partitions:?}"));
        Ok(Self { job, consumer, generation, changes, transaction, tasks, tables, last_complaint: None })
    }

    fn is_over(&self) -> bool {
        self.consumer.context().changes.load(Ordering::Relaxed) != self.changes
    }

    fn run(mut self) -> Result<()> {
        let mut due = Instant::now() + self.job.args.commit_every;
        while !self.job.is_stopping() {
            self.read_some()?;
            if self.is_over() {
                return Ok(());
            }
            self.measure_lag();
            self.tables.iter().try_for_each(|tables| tables.follow(&mut self.tasks))?;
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
        for count in 0..MESSAGES_AT_A_TIME {
            let message = match self.consumer.poll(if count == 0 { GLANCE } else { Duration::ZERO }) {
                _ if self.is_over() => break,
                None => break,
                Some(Ok(message)) => message,
                Some(Err(error @ KafkaError::MessageConsumption(RDKafkaErrorCode::AutoOffsetReset))) => {
                    return Err(error).context(Fatal("retention has removed input that was not yet read; -X auto.offset.reset=earliest goes on without it"));
                }
                Some(Err(error @ KafkaError::MessageConsumptionFatal(_))) => {
                    return Err(error).context(Fatal("the consumer has failed"));
                }
                // librdkafka mends these itself.
                Some(Err(error)) => {
                    if self.last_complaint.is_none_or(|last| last.elapsed() > PATIENCE) {
                        self.last_complaint = Some(Instant::now());
                        stderr::warning(&error.to_string());
                    }
                    break;
                }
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
