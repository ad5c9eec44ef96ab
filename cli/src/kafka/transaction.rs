//! The worker's producer, and its open transaction.

use std::collections::BTreeMap;
use std::hash::{BuildHasher, RandomState};
use std::sync::{Arc, LazyLock, mpsc};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use parking_lot::Mutex;
use rdkafka::consumer::ConsumerGroupMetadata;
use rdkafka::error::{KafkaError, RDKafkaErrorCode};
use rdkafka::message::OwnedHeaders;
use rdkafka::producer::{BaseProducer, BaseRecord, DeliveryResult, Producer, ProducerContext};
use rdkafka::{ClientContext, Message, TopicPartitionList};

use super::cluster::PATIENCE;
use super::job::Job;
use super::trouble::{Fatal, Troubles, judge};

const GLANCE: Duration = Duration::from_millis(1);
/// For the reasons of a failure to come in.
const FAILURES_TIME: Duration = Duration::from_millis(100);

#[derive(Default)]
struct Deliveries {
    state_topic: String,
    /// Per partition, where this transaction's state begins.
    state_offsets: Mutex<BTreeMap<i32, i64>>,
    failure: Mutex<Option<anyhow::Error>>,
    troubles: Troubles,
}

impl ClientContext for Deliveries {
    fn error(&self, error: KafkaError, reason: &str) {
        self.troubles.error(error, reason);
    }
}

impl ProducerContext for Deliveries {
    type DeliveryOpaque = ();

    fn delivery(&self, outcome: &DeliveryResult<'_>, (): ()) {
        match outcome {
            Ok(message) if message.topic() == self.state_topic => {
                _ = self.state_offsets.lock().entry(message.partition()).or_insert(message.offset())
            }
            Ok(_) => {}
            Err((error, message)) => {
                let failure =
                    judge(anyhow::Error::from(error.clone()).context(format!("cannot write to `{}`", message.topic())));
                // One failure brings others after it, in any order.
                let mut known = self.failure.lock();
                if known.is_none() || failure.is::<Fatal>() {
                    *known = Some(failure);
                }
            }
        }
    }
}

pub struct Transaction {
    producer: Arc<BaseProducer<Deliveries>>,
    timeout: Duration,
    opened_at: Option<Instant>,
}

impl Transaction {
    /// A process keeps its id, so a new producer also aborts what the one before it left open.
    pub fn new(job: &Job) -> Result<Self> {
        static PROCESS: LazyLock<u64> = LazyLock::new(|| RandomState::new().hash_one(std::process::id()));
        let (state_topic, troubles) = (job.cluster.state_topic.clone(), job.cluster.troubles.clone());
        let deliveries = Deliveries { state_topic, troubles, ..Deliveries::default() };
        let producer: BaseProducer<_> =
            job.cluster.producer(&format!("{}-{:016x}", job.args.group, *PROCESS)).create_with_context(deliveries)?;
        // Only a poll tells of a failed login.
        producer.init_transactions(PATIENCE).inspect_err(|_| producer.poll(FAILURES_TIME))?;
        Ok(Self { producer: producer.into(), timeout: job.cluster.transaction_timeout, opened_at: None })
    }

    fn open(&mut self) -> Result<()> {
        if self.opened_at.is_none() {
            self.producer.begin_transaction()?;
            self.opened_at = Some(Instant::now());
        }
        Ok(())
    }

    /// When the brokers refuse a transaction, its messages are only said to be purged. Asking to begin gives the refusal.
    fn cause_of(&self, failure: anyhow::Error) -> anyhow::Error {
        let refusal = (!failure.is::<Fatal>()).then(|| self.producer.begin_transaction().err()).flatten();
        refusal.map(|own| judge(own.into())).filter(anyhow::Error::is::<Fatal>).unwrap_or(failure)
    }

    fn wait_a_moment(&self) -> Result<()> {
        if self.opened_at.is_some_and(|opened_at| opened_at.elapsed() > self.timeout) {
            bail!("the brokers did not take the transaction within transaction.timeout.ms");
        }
        self.producer.poll(GLANCE);
        Ok(())
    }

    /// With no partition, the key chooses it.
    pub fn send(
        &mut self,
        topic: &str,
        partition: Option<i32>,
        key: Option<&[u8]>,
        payload: Option<&[u8]>,
        headers: Option<OwnedHeaders>,
    ) -> Result<()> {
        self.open()?;
        let mut record = BaseRecord { partition, key, payload, headers, ..BaseRecord::<[u8], [u8]>::to(topic) };
        loop {
            match self.producer.send(record) {
                Ok(()) => return Ok(()),
                Err((KafkaError::MessageProduction(RDKafkaErrorCode::QueueFull), refused)) => record = refused,
                Err((error @ KafkaError::MessageProduction(RDKafkaErrorCode::MessageSizeTooLarge), _)) => {
                    return Err(error.into());
                }
                Err((error, _)) => {
                    // It may only say that an earlier message has failed.
                    self.producer.poll(FAILURES_TIME);
                    return Err(self.cause_of(self.producer.context().failure.lock().take().unwrap_or(error.into())));
                }
            }
            self.wait_a_moment()?;
        }
    }

    /// Waits until the brokers have all that was sent, and returns where each partition's state begins.
    pub fn flush(&self) -> Result<BTreeMap<i32, i64>> {
        let deliveries = self.producer.context();
        while self.opened_at.is_some() && self.producer.in_flight_count() > 0 {
            self.wait_a_moment()?;
        }
        match deliveries.failure.lock().take() {
            Some(failure) => Err(self.cause_of(failure)),
            None => Ok(std::mem::take(&mut deliveries.state_offsets.lock())),
        }
    }

    /// `generation` is the group's when these partitions were assigned. The broker refuses it once it has passed.
    pub fn commit(&mut self, offsets: TopicPartitionList, generation: &Arc<ConsumerGroupMetadata>) -> Result<()> {
        self.open()?;
        // librdkafka ignores the timeout while it looks for the group's coordinator, so the wait is on another thread.
        let ((reply, answer), producer, generation) =
            (mpsc::channel(), Arc::clone(&self.producer), Arc::clone(generation));
        std::thread::Builder::new()
            .spawn(move || reply.send(producer.send_offsets_to_transaction(&offsets, &generation, PATIENCE)).is_ok())?;
        answer.recv_timeout(self.timeout).context("the group's coordinator did not take the offsets")??;
        self.producer.commit_transaction(PATIENCE)?;
        self.opened_at = None;
        Ok(())
    }
}

impl Drop for Transaction {
    /// An open transaction holds up every reader of the output until it times out.
    fn drop(&mut self) {
        if self.opened_at.is_some() {
            self.producer.purge(rdkafka::producer::PurgeConfig::default().queue().inflight());
            let _ = self.producer.flush(Duration::from_secs(1));
            self.producer
                .abort_transaction(Duration::from_secs(5))
                .unwrap_or_else(|error| log::debug!("aborting: {error}"));
        }
    }
}
