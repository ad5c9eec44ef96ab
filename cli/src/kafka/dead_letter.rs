//! What could not be used, with the reason and the place that it came from.

use anyhow::Result;
use rdkafka::message::{Header, OwnedHeaders};

use super::cluster::Cluster;
use super::transaction::Transaction;

pub struct DeadLetter {
    pub reason: String,
    /// The topic, the partition and the offset.
    pub origin: (String, i32, i64),
    pub key: Option<Vec<u8>>,
    pub payload: Option<Vec<u8>>,
}

impl DeadLetter {
    pub fn of(message: &impl rdkafka::Message, reason: String) -> Self {
        let origin = (message.topic().to_owned(), message.partition(), message.offset());
        Self { reason, origin, key: message.key().map(<[u8]>::to_vec), payload: message.payload().map(<[u8]>::to_vec) }
    }

    /// Each part is cut to its share of a message, since a letter that is refused would stop the job.
    pub fn send(self, cluster: &Cluster, transaction: &mut Transaction) -> Result<()> {
        let (topic, partition, offset) = self.origin;
        let reason: String = self.reason.chars().take((cluster.piece / 16).min(1000)).collect();
        let headers = [
            ("lisep-reason", reason),
            ("lisep-topic", topic),
            ("lisep-partition", partition.to_string()),
            ("lisep-offset", offset.to_string()),
        ];
        let headers = headers
            .iter()
            .fold(OwnedHeaders::new(), |all, (key, value)| all.insert(Header { key, value: Some(value) }));
        let key = self.key.as_deref().filter(|key| key.len() <= cluster.piece / 4);
        let payload = self.payload.as_deref().map(|whole| &whole[..whole.len().min(cluster.piece)]);
        let topic = &cluster.dead_letters;
        transaction.send(topic, Some(partition % cluster.partitions[topic]), key, payload, Some(headers))
    }
}
