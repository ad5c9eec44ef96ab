//! Reading the tables' topics, for all of a worker's tasks.
//!
//! A stored table is brought up to date by the messages that it has not had. Those do not tell of all deletions if
//! tombstones have expired, the topic is a new one, or the database's table was truncated. Then the topic is read once
//! more, for its keys alone, and the rows of all other keys are deleted.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::ops::Range;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use lisep::{Record, TypeInfo};
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::KafkaError;
use rdkafka::message::BorrowedMessage;
use rdkafka::{Message, Offset, TopicPartitionList};

use super::cluster::PATIENCE;
use super::decode::Unread;
use super::job::Job;
use super::message::{self, TableUpdate};
use super::probe::Probe;
use super::progress::Role;
use super::task::{Task, Tasks, Update};
use super::trouble::Troubles;
use crate::stderr;

const MOST_AT_A_TIME: usize = 1000;

/// A partition of a table's topic, and its offsets when the load began.
struct Part<'a> {
    topic: &'a str,
    partition: i32,
    span: Range<i64>,
}

pub struct Tables<'a> {
    job: &'a Job<'a>,
    consumer: BaseConsumer<Troubles>,
    /// By topic.
    declared: BTreeMap<&'a str, TypeInfo>,
    parts: Vec<Part<'a>>,
}

impl<'a> Tables<'a> {
    /// Brings every task's tables up to the end of their topics, of which some are `new`. `None` if there are no tables.
    pub fn load(
        job: &'a Job,
        probe: &Probe,
        tasks: &mut Tasks,
        new: &BTreeSet<String>,
        is_over: &dyn Fn() -> bool,
    ) -> Result<Option<Self>> {
        if job.tables.is_empty() {
            return Ok(None);
        }
        let (mut declared, mut parts) = (BTreeMap::new(), Vec::new());
        for topic in &job.tables {
            declared.extend(
                topic
                    .event_type
                    .as_ref()
                    .and_then(|own| job.rules.engine.declared_type(own))
                    .map(|own| (&*topic.name, own)),
            );
            parts.extend((0..).zip(probe.spans(&topic.name, PATIENCE)?).map(|(partition, span)| Part {
                topic: &topic.name,
                partition,
                span,
            }));
        }
        let tables = Self { job, consumer: job.cluster.reader(&[])?, declared, parts };
        for name in BTreeSet::from_iter(tables.declared.values().map(TypeInfo::name)) {
            let parts = Vec::from_iter(tables.parts.iter().filter(|part| tables.declared[part.topic].name() == name));
            tables.catch_up(&parts, tasks, parts.iter().any(|part| new.contains(part.topic)), is_over)?;
        }
        let mut all = TopicPartitionList::new();
        tables
            .parts
            .iter()
            .try_for_each(|part| all.add_partition_offset(part.topic, part.partition, oldest_unread(tasks, part)))?;
        tables.consumer.assign(&all)?;
        Ok(Some(tables))
    }

    /// `parts` are all of one table.
    fn catch_up(&self, parts: &[&Part], tasks: &mut Tasks, is_new: bool, is_over: &dyn Fn() -> bool) -> Result<()> {
        let (mut has_gaps, mut is_truncated) = (false, false);
        for part in parts {
            let stored = tasks.values().filter_map(|task| next_of(task, part)).min();
            let (unread, mut count) = (stored.unwrap_or(part.span.end)..part.span.end, 0);
            self.read(part, oldest_unread(tasks, part), is_over, |message| {
                count += i64::from(unread.contains(&message.offset()));
                let (table, update) = self.update_of(message)?;
                for task in tasks.values_mut() {
                    is_truncated |=
                        task.update_table(table, &update, message)? && matches!(update, Ok((TableUpdate::Truncate, _)));
                }
                Ok(())
            })?;
            // The ends of transactions take offsets too, so a gap may be harmless.
            has_gaps |= count < unread.end - unread.start
                && (part.span.start > unread.start || self.job.cluster.may_be_compacted(part.topic));
        }
        let table = &self.declared[parts[0].topic];
        let has_other_rows = self.job.rules.statements.iter().any(|own| own.produces() == Some(table.name()));
        // A key that retention has taken is missing too, and was not deleted.
        let has_all_keys = !has_other_rows && parts.iter().all(|part| part.span.start == 0);
        if is_truncated || (has_all_keys && (has_gaps || is_new)) {
            self.prune(table, parts, tasks, is_over)?;
        } else if has_gaps || is_new {
            let reason = if has_other_rows { "statements fill it too" } else { "retention has cut its topic" };
            stderr::warning(&format!(
                "the table `{}` may have missed deletions, and since {reason}, they cannot be worked out; a new --group loads it afresh",
                table.name()
            ));
        }
        Ok(())
    }

    /// Deletes the rows whose keys the topics do not have, or have only from before a truncate.
    fn prune(&self, table: &TypeInfo, parts: &[&Part], tasks: &mut Tasks, is_over: &dyn Fn() -> bool) -> Result<()> {
        let name = table.name();
        let fields = Vec::from_iter(table.key().map(str::to_owned));
        let key_of = move |row: &Record| {
            serde_json::to_string(&Vec::from_iter(fields.iter().map(|field| row.get(field)))).unwrap_or_default()
        };
        // Those of the rules' own VALUES.
        let mut kept: HashSet<_> = self.job.rules.engine.settled_table_rows(name)?.iter().map(&key_of).collect();
        for part in parts {
            let truncation =
                tasks.values().find_map(|task| task.manifest.progress.truncations.get(part.topic).copied());
            let start = truncation
                .filter(|own| own.partition == part.partition)
                .map_or(Offset::Beginning, |own| Offset::Offset(own.offset));
            self.read(part, start, is_over, |message| {
                if let (_, Ok((TableUpdate::Put(row), position))) = self.update_of(message)?
                    && !truncation.is_some_and(|own| own.comes_after(message, position))
                {
                    kept.extend(
                        self.job.rules.engine.as_table_row(name, message::key_part(&row, table))?.as_ref().map(&key_of),
                    );
                }
                Ok(())
            })?;
        }
        let (keeps, mut most) = (Arc::new(move |row: &Record| kept.contains(&key_of(row))), 0);
        for task in tasks.values_mut() {
            let shared = Arc::clone(&keeps);
            task.engine.retain_waiting_rows(name, move |row| shared(row))?;
            let gone = Vec::from_iter(task.engine.settled_table_rows(name)?.into_iter().filter(|row| !keeps(row)));
            gone.iter().try_for_each(|row| task.engine.delete_row(name, row))?;
            (task.has_changed, most) = (true, most.max(gone.len() as u64));
        }
        if most > 0 {
            stderr::note(&format!(
                "deleted {} from the table `{name}`, as its topic has it",
                stderr::count(most, "row")
            ));
        }
        Ok(())
    }

    /// To its end. One at a time, since word of a partition's end does not name its topic.
    fn read(
        &self,
        part: &Part,
        start: Offset,
        is_over: &dyn Fn() -> bool,
        mut take: impl FnMut(&BorrowedMessage) -> Result<()>,
    ) -> Result<()> {
        let mut one = TopicPartitionList::new();
        one.add_partition_offset(part.topic, part.partition, start)?;
        self.consumer.assign(&one)?;
        let mut last_heard = Instant::now();
        while !is_over() && last_heard.elapsed() < PATIENCE {
            match self.consumer.poll(Duration::from_millis(100)) {
                Some(Ok(message)) => take(&message).map(|()| last_heard = Instant::now())?,
                Some(Err(KafkaError::PartitionEOF(_))) => return Ok(()),
                Some(Err(error)) => self.job.cluster.troubles.weigh(error)?,
                None => {}
            }
        }
        bail!("the table topic `{}` could not be read", part.topic)
    }

    /// Returns whether a truncate has come, for which the tables must be loaded again.
    pub fn follow(&self, tasks: &mut Tasks) -> Result<bool> {
        for next in std::iter::from_fn(|| self.consumer.poll(Duration::ZERO)).take(MOST_AT_A_TIME) {
            let message = match next {
                Ok(message) => message,
                Err(KafkaError::PartitionEOF(_)) => continue,
                Err(error) => return self.job.cluster.troubles.weigh(error).map(|()| false),
            };
            let (table, update) = self.update_of(&message)?;
            if let Ok((TableUpdate::Truncate, _)) = update {
                return Ok(true);
            }
            for task in tasks.values_mut() {
                if !task.update_table(table, &update, &message)? {
                    bail!("the topic `{}` has gone back to offset {}", message.topic(), message.offset());
                }
            }
        }
        Ok(false)
    }

    pub fn have_new_partitions(&self, probe: &Probe, patience: Duration) -> Result<bool> {
        for topic in self.declared.keys() {
            if probe.partitions(topic, patience)?
                > Some(self.parts.iter().filter(|part| part.topic == *topic).count() as i32)
            {
                return Ok(true);
            }
        }
        Ok(false)
    }

    fn update_of(&self, message: &impl Message) -> Result<(&TypeInfo, Update)> {
        let table = &self.declared[message.topic()];
        Ok((table, Unread::sort(self.job.reader.table_update(message, table))?))
    }
}

fn next_of(task: &Task, part: &Part) -> Option<i64> {
    task.manifest.progress.next(Role::Table, part.topic, part.partition)
}

fn oldest_unread(tasks: &Tasks, part: &Part) -> Offset {
    tasks.values().map(|task| next_of(task, part)).min().flatten().map_or(Offset::Beginning, Offset::Offset)
}
