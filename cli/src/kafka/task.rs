//! One assigned partition: its engine, and how far it has read.

use std::collections::BTreeMap;
use std::sync::mpsc;

use anyhow::{Context, Result, bail};
use lisep::{Config, Engine, Error, NoticeKind, Timestamp, TypeInfo, Value};
use lisep_io::{Event, MessageFormat};
use rdkafka::Message;
use rdkafka::error::{KafkaError, RDKafkaErrorCode};

use super::cluster::Topic;
use super::dead_letter::DeadLetter;
use super::decode::Unread;
use super::job::Job;
use super::merge::Merge;
use super::message::{self, Position, TableUpdate};
use super::progress::{Role, Truncation};
use super::state::{self, Manifest, Stored};
use super::status::Counts;
use super::transaction::Transaction;
use super::trouble::Fatal;
use crate::{adapting, stderr};

/// An event's tag is its topic's number from 1, above its offset.
const OFFSET_BITS: u32 = 54;

/// A message's topic by its number, its tag, and when it was sent.
type Origin = (usize, u64, Option<Timestamp>);

/// What a table's message says, or why it says nothing.
pub type Update = Result<(TableUpdate, Option<Position>), String>;

/// By partition.
pub type Tasks<'a> = BTreeMap<i32, Task<'a>>;

enum Output {
    Row { key: Option<String>, json: String },
    Notice(lisep::Notice),
}

pub struct Task<'a> {
    job: &'a Job<'a>,
    partition: i32,
    pub engine: Engine,
    outputs: mpsc::Receiver<Output>,
    /// They wait for the commit, so that loading the tables opens no transaction.
    dead_letters: Vec<DeadLetter>,
    pub manifest: Manifest,
    pub merge: Merge,
    /// Since the last commit.
    pub counts: Counts,
    pub has_changed: bool,
    has_warned: bool,
}

/// The text that another producer would have for it. A whole number is one key, whether it is an INT or a FLOAT.
fn key_text(key: &Value) -> String {
    let whole =
        key.as_f64().filter(|own| matches!(key, Value::Float(_)) && own.fract() == 0.0 && own.abs() < 2f64.powi(63));
    whole.map_or_else(|| key.to_string(), |own| (own as i64).to_string())
}

/// A table's rows are not in step with any partition, so they must not move its clock.
fn untimed(mut row: Event) -> Event {
    row.set("_time", Value::Null);
    row
}

impl<'a> Task<'a> {
    /// The worker's memory budget is divided among its `tasks`.
    pub fn start(job: &'a Job, partition: i32, tasks: usize, state: Option<Stored>) -> Result<Self> {
        let ((rows, outputs), key, shown) =
            (mpsc::channel(), job.args.output_key.as_ref().unwrap_or(&job.args.key).clone(), job.shown.clone());
        let as_text = if job.args.output_key.is_some() { key_text } else { Value::to_string };
        let notices = rows.clone();
        let write = lisep::listener(move |frame| {
            for row in frame.iter().filter(|row| shown.contains(row.statement())) {
                let key = row.get(&key).filter(|key| !key.is_null()).map(as_text);
                drop(rows.send(Output::Row { key, json: lisep_io::row_json(row) }));
            }
        });
        let start = || {
            let budget = job.config.memory_budget().map(|bytes| (bytes / tasks).max(1000));
            let config = budget.into_iter().fold(job.config.clone(), Config::max_memory);
            let engine = match &state {
                Some((_, changes)) => Engine::restore_changes(config, changes, [write.clone()])?,
                None => Engine::init(config)?,
            };
            engine.add_notice_listener(move |notice| drop(notices.send(Output::Notice(notice.clone()))))?;
            let restored: Vec<_> = engine.statements().iter().map(|own| own.id().clone()).collect();
            job.rules
                .apply_to(&engine, false)?
                .others
                .iter()
                .try_for_each(|dropped| engine.remove_statement(dropped.id()))?;
            let mut new = engine.statements().into_iter().filter(|own| !restored.contains(own.id()));
            new.try_for_each(|own| engine.add_statement_listener(own.id(), write.clone())).map(|()| engine)
        };
        let engine = start().context(Fatal("the stored state cannot go on with these rules and settings"))?;
        let (manifest, merge) = (state.map(|(manifest, _)| manifest).unwrap_or_default(), Merge::new(job.inputs.len()));
        let (dead_letters, counts) = Default::default();
        Ok(Self {
            job,
            partition,
            engine,
            outputs,
            dead_letters,
            manifest,
            merge,
            counts,
            has_changed: false,
            has_warned: false,
        })
    }

    pub fn next_offset(&self, topic: &Topic) -> Option<i64> {
        self.manifest.progress.next(Role::Input, &topic.name, self.partition)
    }

    pub fn start_at(&mut self, topic: &Topic, offset: i64) {
        self.manifest.progress.start_at(Role::Input, &topic.name, self.partition, offset);
    }

    pub fn take(&mut self, topic: usize, message: &impl Message, transaction: &mut Transaction) -> Result<()> {
        if !self.manifest.progress.advance(Role::Input, message) {
            bail!("the topic `{}` has gone back to offset {}", message.topic(), message.offset());
        }
        (self.has_changed, self.counts.events) = (true, self.counts.events + 1);
        let (job, sent_at) = (self.job, message.timestamp().to_millis().and_then(Timestamp::from_millis));
        let origin = (topic, (topic as u64 + 1) << OFFSET_BITS | message.offset() as u64, sent_at);
        let outcome = match &job.format {
            Some(format) => {
                job.reader.unframed(message).map(|payload| payload.map(|own| self.send_all(format, own, origin)))
            }
            None => job
                .reader
                .event(message, sent_at, &|named| job.type_of(topic, named).into())
                .map(|event| event.map(|(name, event)| self.send(&name, event, origin))),
        };
        let outcome = Unread::sort(outcome)?.map_err(Error::Rejected).and_then(|sent| sent.unwrap_or(Ok(())));
        self.settle(outcome, message).and_then(|()| self.pass_on(transaction))
    }

    /// A record that is rejected costs only itself, and makes a dead letter of its message.
    fn send_all(&mut self, format: &MessageFormat, payload: Vec<u8>, origin: Origin) -> Result<(), Error> {
        let unreadable = |error: std::io::Error| Error::Rejected(error.to_string());
        let given = self.job.inputs[origin.0].event_type.as_deref();
        let mut records = format.read(payload, &self.engine, given).map_err(unreadable)?;
        let (mut first, mut taken) = (None, 0);
        while let Some(record) = records.next_event().map_err(unreadable)? {
            let (line, named) = (record.line(), record.get("_type").cloned().unwrap_or_default());
            let flaw = record.flaw().map(|reason| Err(Error::Rejected(reason.to_owned())));
            match flaw.unwrap_or_else(|| self.send(self.job.type_of(origin.0, &named), std::mem::take(record), origin))
            {
                Err(Error::Rejected(reason) | Error::Invalid(reason)) => drop(first.get_or_insert((line, reason))),
                other => other.map(|()| taken += 1)?,
            }
        }
        if let Some(warning) = records.warnings().first().filter(|_| !self.has_warned) {
            self.has_warned = true;
            stderr::warning(&format!("partition {}: {warning}; later messages draw no such warning", self.partition));
        }
        let others = stderr::count(taken, "other record");
        first.map_or(Ok(()), |(line, reason)| Err(Error::Rejected(format!("line {line}: {reason} ({others} taken)"))))
    }

    fn send(&self, name: &str, mut event: Event, (_, tag, sent_at): Origin) -> Result<(), Error> {
        let job = self.job;
        let time = |name: &str, event: &mut Event| {
            let timed = message::give_time(event, job.time_field.as_deref(), &job.usual_time_fields, sent_at);
            timed
                .or_else(|reason| if job.is_only_adapted(name) == Some(true) { Ok(()) } else { Err(reason) })
                .map(|()| true)
        };
        if !job.tables.is_empty() && job.is_table(name) {
            return Err(Error::Rejected(format!("`{name}` is a table, whose rows come from its --table topic")));
        }
        match job.is_only_adapted(name) {
            Some(_) => adapting::send(&self.engine, name, event, tag, &time),
            None => time(name, &mut event)
                .map_err(Error::Rejected)
                .and_then(|_| self.engine.sender(name)?.send_tagged(&event, tag)),
        }
    }

    /// Returns whether the message is new to it. All tasks get a table's messages, so only partition 0 reports a bad one.
    ///
    /// A truncate is only noted, since rows from after it may have come in other partitions.
    pub fn update_table(&mut self, table: &TypeInfo, update: &Update, message: &impl Message) -> Result<bool> {
        if !self.manifest.progress.advance(Role::Table, message) {
            return Ok(false);
        }
        self.has_changed = true;
        let (name, truncations) = (table.name(), &mut self.manifest.progress.truncations);
        let outcome = match update {
            Ok((_, position))
                if truncations.get(message.topic()).is_some_and(|own| own.comes_after(message, *position)) =>
            {
                Ok(())
            }
            Ok((TableUpdate::Put(row), _)) => {
                let stored = || self.engine.latest_table_row(name, message::key_part(row, table)).ok()?;
                let row = self.job.reader.complete(name, row, stored);
                self.engine.send_event(name, &untimed(row))
            }
            Ok((TableUpdate::Delete(row), _)) => {
                self.engine.delete_row(name, &untimed(message::without_placeholders(row)))
            }
            Ok((TableUpdate::Truncate, position)) => {
                let own = Truncation { partition: message.partition(), offset: message.offset(), position: *position };
                truncations.insert(message.topic().to_owned(), own);
                Ok(())
            }
            Err(reason) => Err(Error::Rejected(reason.clone())),
        };
        self.settle(if self.partition == 0 { outcome } else { Ok(()) }, message).map(|()| true)
    }

    fn settle(&mut self, outcome: Result<(), Error>, message: &impl Message) -> Result<()> {
        match outcome {
            Err(Error::Rejected(reason) | Error::Invalid(reason)) => {
                self.dead_letters.push(DeadLetter::of(message, reason))
            }
            other => other?,
        }
        Ok(())
    }

    /// Fires the deadlines that `--idle` or the system clock has brought.
    pub fn let_time_pass(&mut self, transaction: &mut Transaction) -> Result<()> {
        self.engine.poll()?;
        self.pass_on(transaction)
    }

    fn pass_on(&mut self, transaction: &mut Transaction) -> Result<()> {
        while let Ok(next) = self.outputs.try_recv() {
            match next {
                Output::Row { key, json } => self.write(key.map(String::into_bytes), json.into_bytes(), transaction)?,
                Output::Notice(notice) => self.report(&notice)?,
            }
        }
        self.has_changed |= !self.dead_letters.is_empty();
        Ok(())
    }

    fn write(&mut self, key: Option<Vec<u8>>, row: Vec<u8>, transaction: &mut Transaction) -> Result<()> {
        (self.has_changed, self.counts.rows) = (true, self.counts.rows + 1);
        let output = &self.job.args.output;
        let partition =
            self.job.args.output_key.is_none().then(|| self.partition % self.job.cluster.partitions[output]);
        let Err(error) = transaction.send(output, partition, key.as_deref(), Some(&row), None) else { return Ok(()) };
        if !matches!(error.downcast_ref(), Some(KafkaError::MessageProduction(RDKafkaErrorCode::MessageSizeTooLarge))) {
            return Err(error);
        }
        let reason = "the row is larger than message.max.bytes".to_owned();
        self.dead_letters.push(DeadLetter {
            reason,
            origin: (output.clone(), partition.unwrap_or(self.partition), -1),
            key,
            payload: Some(row),
        });
        Ok(())
    }

    fn report(&mut self, notice: &lisep::Notice) -> Result<()> {
        match notice.kind() {
            // The send has failed too, and the message itself is the dead letter.
            NoticeKind::Rejected if notice.statement().is_none() => {}
            NoticeKind::Late | NoticeKind::Skewed | NoticeKind::Rejected => {
                let topic = (notice.tag() >> OFFSET_BITS)
                    .checked_sub(1)
                    .and_then(|number| self.job.inputs.get(number as usize));
                let offset = (notice.tag() & ((1 << OFFSET_BITS) - 1)) as i64;
                let origin = topic
                    .map_or((String::new(), self.partition, -1), |topic| (topic.name.clone(), self.partition, offset));
                let payload = Some(serde_json::to_vec(&notice.event())?);
                self.dead_letters.push(DeadLetter { reason: notice.to_string(), origin, key: None, payload });
            }
            _ => stderr::warning(&format!("partition {}: {notice}", self.partition)),
        }
        Ok(())
    }

    /// Adds its rows so far and the changes of its state to the transaction, and returns their size.
    pub fn save(&mut self, transaction: &mut Transaction) -> Result<usize> {
        let changes = self.engine.snapshot_changes()?;
        self.pass_on(transaction)?;
        self.counts.dead_letters += self.dead_letters.len() as u64;
        self.dead_letters.drain(..).try_for_each(|letter| letter.send(&self.job.cluster, transaction))?;
        state::write(self.job, transaction, self.partition, &mut self.manifest, &changes).map(|()| changes.bytes.len())
    }
}

impl Drop for Task<'_> {
    /// The input has not ended, so its open windows must not be released.
    fn drop(&mut self) {
        self.engine.statements().iter().for_each(|own| drop(self.engine.remove_statement(own.id())));
    }
}
