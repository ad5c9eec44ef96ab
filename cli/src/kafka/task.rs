//! One assigned partition: its engine, and how far it has read.

use std::sync::mpsc;

use anyhow::{Context, Result};
use lisep::{Engine, Error, NoticeKind, Timestamp, Value};
use rdkafka::Message;
use rdkafka::error::{KafkaError, RDKafkaErrorCode};
use rdkafka::message::{Header, OwnedHeaders};

use super::merge::Merge;
use super::message::{self, TableUpdate};
use super::state::{self, Manifest, Offsets};
use super::status::Counts;
use super::transaction::Transaction;
use super::worker::Fatal;
use super::{Job, Topic};
use crate::output::JsonRow;
use crate::stderr;

/// An event's tag is its topic's number from 1, above its offset.
const OFFSET_BITS: u32 = 54;

enum Output {
    Row { key: Option<String>, json: String },
    Notice(lisep::Notice),
}

pub struct Task<'a> {
    job: &'a Job<'a>,
    partition: i32,
    engine: Engine,
    outputs: mpsc::Receiver<Output>,
    pub manifest: Manifest,
    pub merge: Merge,
    /// Since the last commit.
    pub counts: Counts,
    pub has_changed: bool,
}

fn advance(offsets: &mut Offsets, message: &impl Message) -> bool {
    if !offsets.contains_key(message.topic()) {
        offsets.insert(message.topic().to_owned(), Default::default());
    }
    let next =
        offsets.get_mut(message.topic()).expect("it has just been added").entry(message.partition()).or_default();
    let is_new = message.offset() >= *next;
    *next = (message.offset() + 1).max(*next);
    is_new
}

impl<'a> Task<'a> {
    pub fn start(job: &'a Job, partition: i32, state: Option<(Manifest, Vec<u8>)>) -> Result<Self> {
        let ((rows, outputs), key, shown) = (mpsc::channel(), job.args.key.clone(), job.shown.clone());
        let notices = rows.clone();
        let write = lisep::listener(move |frame| {
            for row in frame.iter().filter(|row| shown.contains(row.statement())) {
                let key = row.get(&key).filter(|key| !key.is_null()).map(Value::to_string);
                drop(rows.send(Output::Row {
                    key,
                    json: JsonRow::<()> { row, has_sequence: false, why: None }.to_string(),
                }));
            }
        });
        let start = || {
            let engine = match &state {
                Some((_, snapshot)) => Engine::restore(job.config.clone(), snapshot, [write.clone()])?,
                None => Engine::init(job.config.clone())?,
            };
            engine.add_notice_listener(move |notice| drop(notices.send(Output::Notice(notice.clone()))))?;
            let restored: Vec<_> = engine.statements().iter().map(|own| own.id().clone()).collect();
            job.rules.apply_to(&engine)?.iter().try_for_each(|dropped| engine.remove_statement(dropped.id()))?;
            let mut new = engine.statements().into_iter().filter(|own| !restored.contains(own.id()));
            new.try_for_each(|own| engine.add_statement_listener(own.id(), write.clone())).map(|()| engine)
        };
        let engine = start().context(Fatal("the stored state cannot go on with these rules and settings"))?;
        let (manifest, merge) = (state.map(|(manifest, _)| manifest).unwrap_or_default(), Merge::new(job.inputs.len()));
        Ok(Self { job, partition, engine, outputs, manifest, merge, counts: Counts::default(), has_changed: false })
    }

    pub fn next_offset(&self, topic: &Topic) -> Option<i64> {
        self.manifest.inputs.get(&topic.name)?.get(&self.partition).copied()
    }

    pub fn start_at(&mut self, topic: &Topic, offset: i64) {
        self.manifest.inputs.entry(topic.name.clone()).or_default().insert(self.partition, offset);
    }

    pub fn take(&mut self, topic: usize, message: &impl Message, transaction: &mut Transaction) -> Result<()> {
        if !advance(&mut self.manifest.inputs, message) {
            return Ok(());
        }
        (self.has_changed, self.counts.events) = (true, self.counts.events + 1);
        // A tombstone follows each of Debezium's deletions, and says nothing more.
        let Some(payload) = message.payload() else { return Ok(()) };
        let sent_at = message.timestamp().to_millis().and_then(Timestamp::from_millis);
        let outcome = message::event(payload, self.job.time_field.as_deref(), sent_at)
            .map_err(Error::Rejected)
            .and_then(|(named, event)| {
                let name =
                    self.job.inputs[topic].event_type.as_deref().or(named.as_str()).or(self.job.only_type.as_deref());
                let name = name.unwrap_or(message.topic());
                if !self.job.tables.is_empty() && self.job.is_table(name) {
                    return Err(Error::Rejected(format!(
                        "`{name}` is a table, whose rows come from its --table topic"
                    )));
                }
                self.engine
                    .sender(name)?
                    .send_tagged(&event, (topic as u64 + 1) << OFFSET_BITS | message.offset() as u64)
            });
        self.settle(outcome, message, transaction)
    }

    /// All tasks get a table's messages, so only partition 0 reports a bad one.
    pub fn update_table(
        &mut self,
        table: &str,
        update: &Result<TableUpdate, String>,
        message: &impl Message,
        transaction: &mut Transaction,
    ) -> Result<()> {
        if !advance(&mut self.manifest.tables, message) {
            return Ok(());
        }
        let outcome = match update {
            Ok(TableUpdate::Put(row)) => self.engine.send_event(table, row),
            Ok(TableUpdate::Delete(key)) => self.engine.delete_row(table, key),
            Err(reason) => Err(Error::Rejected(reason.clone())),
        };
        self.settle(if self.partition == 0 { outcome } else { Ok(()) }, message, transaction)
    }

    fn settle(
        &mut self,
        outcome: Result<(), Error>,
        message: &impl Message,
        transaction: &mut Transaction,
    ) -> Result<()> {
        match outcome {
            Ok(()) => {}
            Err(Error::Rejected(reason) | Error::Invalid(reason)) => {
                self.dead_letter(
                    &reason,
                    (message.topic(), message.partition(), message.offset()),
                    message.key(),
                    message.payload(),
                    transaction,
                )?;
            }
            Err(error) => return Err(error.into()),
        }
        self.pass_on(transaction)
    }

    /// Fires the deadlines that `--idle` or the system clock has brought.
    pub fn let_time_pass(&mut self, transaction: &mut Transaction) -> Result<()> {
        self.engine.poll()?;
        self.pass_on(transaction)
    }

    fn pass_on(&mut self, transaction: &mut Transaction) -> Result<()> {
        let output = &self.job.args.output;
        while let Ok(next) = self.outputs.try_recv() {
            match next {
                Output::Row { key, json } => {
                    (self.has_changed, self.counts.rows) = (true, self.counts.rows + 1);
                    let (partition, key) =
                        (self.partition % self.job.cluster.partitions[output], key.as_ref().map(String::as_bytes));
                    match transaction.send(output, partition, key, Some(json.as_bytes()), None) {
                        Err(error)
                            if matches!(
                                error.downcast_ref(),
                                Some(KafkaError::MessageProduction(RDKafkaErrorCode::MessageSizeTooLarge))
                            ) =>
                        {
                            self.dead_letter(
                                "the row is larger than message.max.bytes",
                                (output, partition, -1),
                                key,
                                Some(json.as_bytes()),
                                transaction,
                            )?;
                        }
                        outcome => outcome?,
                    }
                }
                Output::Notice(notice) => self.report(&notice, transaction)?,
            }
        }
        Ok(())
    }

    fn report(&mut self, notice: &lisep::Notice, transaction: &mut Transaction) -> Result<()> {
        let topic =
            (notice.tag() >> OFFSET_BITS).checked_sub(1).and_then(|number| self.job.inputs.get(number as usize));
        match (notice.kind(), topic) {
            // The send has failed too, and the message itself is the dead letter.
            (NoticeKind::Rejected, _) if notice.statement().is_none() => Ok(()),
            (NoticeKind::Late | NoticeKind::Skewed | NoticeKind::Rejected, _) => {
                let offset = if topic.is_some() { (notice.tag() & ((1 << OFFSET_BITS) - 1)) as i64 } else { -1 };
                let place = (topic.map_or("", |topic| &topic.name), self.partition, offset);
                self.dead_letter(
                    &notice.to_string(),
                    place,
                    None,
                    Some(&serde_json::to_vec(&notice.event())?),
                    transaction,
                )
            }
            _ => {
                stderr::warning(&format!("partition {}: {notice}", self.partition));
                Ok(())
            }
        }
    }

    fn dead_letter(
        &mut self,
        reason: &str,
        (topic, partition, offset): (&str, i32, i64),
        key: Option<&[u8]>,
        payload: Option<&[u8]>,
        transaction: &mut Transaction,
    ) -> Result<()> {
        (self.has_changed, self.counts.dead_letters) = (true, self.counts.dead_letters + 1);
        let (cluster, [partition, offset]) =
            (&self.job.cluster, [partition.into(), offset].map(|number: i64| number.to_string()));
        let headers = [
            ("lisep-reason", reason),
            ("lisep-topic", topic),
            ("lisep-partition", &partition),
            ("lisep-offset", &offset),
        ];
        let headers = headers
            .into_iter()
            .fold(OwnedHeaders::new(), |all, (key, value)| all.insert(Header { key, value: Some(value) }));
        let (key, payload) = (
            key.filter(|key| key.len() <= cluster.piece / 2),
            payload.map(|whole| &whole[..whole.len().min(cluster.piece)]),
        );
        transaction.send(
            &cluster.dead_letters,
            self.partition % cluster.partitions[&cluster.dead_letters],
            key,
            payload,
            Some(headers),
        )
    }

    /// Adds its rows so far and its state to the transaction, and returns the state's size.
    pub fn save(&mut self, transaction: &mut Transaction) -> Result<usize> {
        let snapshot = self.engine.snapshot()?;
        self.pass_on(transaction)?;
        state::write(self.job, transaction, self.partition, &mut self.manifest, &snapshot).map(|()| snapshot.len())
    }
}

impl Drop for Task<'_> {
    /// The input has not ended, so its open windows must not be released.
    fn drop(&mut self) {
        drop(self.engine.suspend());
    }
}
