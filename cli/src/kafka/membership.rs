//! Membership of the group.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, mpsc};
use std::time::Duration;

use parking_lot::Mutex;
use rdkafka::consumer::{BaseConsumer, Consumer, ConsumerContext, ConsumerGroupMetadata};
use rdkafka::error::KafkaError;
use rdkafka::types::RDKafkaRespErr;
use rdkafka::{ClientContext, Offset, Statistics, TopicPartitionList};

use super::status;
use super::trouble::Troubles;
use crate::stderr;

const BETWEEN_POLLS: Duration = Duration::from_millis(100);

/// Topics and partitions, and the generation of the group that gave them.
pub type Assignment = (Vec<(String, i32)>, Arc<ConsumerGroupMetadata>);

#[derive(Default)]
pub struct Membership {
    /// Counts assignments and revocations.
    changes: AtomicU64,
    pub assignment: Mutex<Option<Assignment>>,
    /// librdkafka gives them every second.
    pub statistics: Mutex<Option<Statistics>>,
    pub status: status::Shared,
    troubles: Troubles,
}

impl Membership {
    pub fn new(status: status::Shared, troubles: Troubles) -> Self {
        Self { status, troubles, ..Self::default() }
    }

    pub fn changes(&self) -> u64 {
        self.changes.load(Ordering::Relaxed)
    }
}

impl ClientContext for Membership {
    fn error(&self, error: KafkaError, reason: &str) {
        self.troubles.error(error, reason);
    }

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

/// Keeps the membership through work that may outlast `max.poll.interval.ms`. Messages that come meanwhile are dropped.
pub fn kept_through<T>(consumer: &BaseConsumer<Membership>, work: impl FnOnce() -> T) -> T {
    std::thread::scope(|scope| {
        let (_working, ended) = mpsc::channel::<()>();
        scope.spawn(move || {
            while ended.recv_timeout(BETWEEN_POLLS) == Err(mpsc::RecvTimeoutError::Timeout) {
                consumer.poll(Duration::from_millis(1));
            }
        });
        work()
    })
}
