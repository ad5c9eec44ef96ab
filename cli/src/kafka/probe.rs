//! Asking the brokers about topics: their partitions, their ends, and whether they are the ones that were read before.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::KafkaError;
use rdkafka::types::RDKafkaRespErr;
use rdkafka::{Message, Offset, TopicPartitionList};

use super::cluster::Cluster;
use super::progress::{Mark, Place};
use super::trouble::Troubles;

const GLANCE: Duration = Duration::from_millis(10);
/// It reads single messages, whatever the user has tuned the others for.
const SETTINGS: [(&str, &str); 5] = [
    ("isolation.level", "read_uncommitted"),
    ("fetch.wait.max.ms", "10"),
    ("fetch.min.bytes", "1"),
    ("queued.min.messages", "1"),
    ("fetch.message.max.bytes", "65536"),
];

/// What a partition has at a place's mark.
#[derive(PartialEq)]
enum Finding {
    Same,
    /// Another message, or the partition ends before the place.
    Other,
    /// No message: compaction has removed it, or a transaction ends there.
    Missing,
    /// There is no mark, or retention has passed it.
    Unknown,
}

pub struct Probe<'a> {
    cluster: &'a Cluster,
    consumer: BaseConsumer<Troubles>,
}

impl<'a> Probe<'a> {
    pub fn new(cluster: &'a Cluster) -> Result<Self> {
        Ok(Self { cluster, consumer: cluster.reader(&SETTINGS)? })
    }

    /// `None` if there is no such topic.
    pub fn partitions(&self, topic: &str, patience: Duration) -> Result<Option<i32>> {
        // Its reports would pile up.
        while self.consumer.poll(Duration::ZERO).is_some() {}
        let metadata = self.consumer.fetch_metadata(Some(topic), patience)?;
        let own = metadata.topics().first().context("the brokers gave no topic")?;
        match own.error() {
            None => Ok(Some(own.partitions().len() as i32)),
            Some(RDKafkaRespErr::RD_KAFKA_RESP_ERR_UNKNOWN_TOPIC_OR_PART) => Ok(None),
            Some(error) => Err(KafkaError::MetadataFetch(error.into())).with_context(|| format!("the topic `{topic}`")),
        }
    }

    /// The offsets that each of its partitions spans.
    pub fn spans(&self, topic: &str, patience: Duration) -> Result<Vec<Range<i64>>> {
        let count =
            self.partitions(topic, patience)?.with_context(|| format!("the topic `{topic}` has been deleted"))?;
        let offsets = |end| {
            let mut all = TopicPartitionList::new();
            all.add_partition_range(topic, 0, count - 1);
            all.set_all_offsets(end)?;
            let found = self.consumer.offsets_for_times(all, patience)?;
            let offset = |partition| {
                let place = found.find_partition(topic, partition).context("a partition is missing")?;
                place.error()?;
                place.offset().to_raw().filter(|own| *own >= 0).context("a partition has no offset")
            };
            (0..count).map(offset).collect::<Result<Vec<_>>>()
        };
        Ok(offsets(Offset::Beginning)?.into_iter().zip(offsets(Offset::End)?).map(|(start, end)| start..end).collect())
    }

    /// Those of the places that are in a topic other than the one they were taken from.
    pub fn replaced(&self, places: &BTreeSet<Place>, patience: Duration) -> Result<BTreeSet<Place>> {
        let mut replaced = BTreeSet::new();
        for topic in BTreeSet::from_iter(places.iter().map(|place| &*place.topic)) {
            let mut findings = self.search(topic, places.iter().filter(|place| place.topic == topic), patience)?;
            let is_missing = |(_, finding): &(_, Finding)| *finding == Finding::Missing;
            if findings.iter().any(is_missing) && !self.cluster.may_be_compacted(topic) {
                // Retention may have taken it just now.
                let spans = self.spans(topic, patience)?;
                for (place, finding) in findings.iter_mut().filter(|own| is_missing(own)) {
                    let span = spans.get(place.partition as usize);
                    if span.zip(place.mark).is_some_and(|(span, mark)| span.contains(&mark.offset)) {
                        *finding = Finding::Other;
                    }
                }
            }
            // One partition tells for all, except those in which a task has begun the new topic already.
            if findings.iter().any(|(_, finding)| *finding == Finding::Other) {
                replaced.extend(
                    findings
                        .into_iter()
                        .filter(|(place, finding)| *finding != Finding::Same && place.next > 0)
                        .map(|(place, _)| place.clone()),
                );
            }
        }
        Ok(replaced)
    }

    fn search<'p>(
        &self,
        topic: &str,
        places: impl Iterator<Item = &'p Place>,
        patience: Duration,
    ) -> Result<Vec<(&'p Place, Finding)>> {
        let (spans, mut findings, mut marked) = (self.spans(topic, patience)?, Vec::new(), Vec::new());
        for place in places {
            match (spans.get(place.partition as usize).filter(|span| place.next <= span.end), place.mark) {
                (Some(span), Some(mark)) if span.contains(&mark.offset) => marked.push((place, mark)),
                (Some(_), _) => findings.push((place, Finding::Unknown)),
                (None, _) => findings.push((place, Finding::Other)),
            }
        }
        // A consumer has one offset in a partition, and tasks may have their marks at several.
        while !marked.is_empty() {
            let offsets = BTreeMap::from_iter(marked.iter().map(|(place, mark)| (place.partition, mark.offset)));
            let found = self.first_messages(topic, &offsets, patience)?;
            for (place, mark) in marked.extract_if(.., |(place, mark)| offsets[&place.partition] == mark.offset) {
                let finding = match found[&place.partition].filter(|found| found.offset == mark.offset) {
                    Some(found) if found == mark => Finding::Same,
                    Some(_) => Finding::Other,
                    None => Finding::Missing,
                };
                findings.push((place, finding));
            }
        }
        Ok(findings)
    }

    fn first_messages(
        &self,
        topic: &str,
        offsets: &BTreeMap<i32, i64>,
        patience: Duration,
    ) -> Result<BTreeMap<i32, Option<Mark>>> {
        let (mut places, mut found, started) = (TopicPartitionList::new(), BTreeMap::new(), Instant::now());
        offsets.iter().try_for_each(|(partition, offset)| {
            places.add_partition_offset(topic, *partition, Offset::Offset(*offset))
        })?;
        self.consumer.assign(&places)?;
        while found.len() < offsets.len() && started.elapsed() < patience {
            let (partition, mark) = match self.consumer.poll(GLANCE) {
                Some(Ok(message)) => (message.partition(), Some(Mark::of(&message))),
                Some(Err(KafkaError::PartitionEOF(partition))) => (partition, None),
                _ => continue,
            };
            if offsets.contains_key(&partition) && !found.contains_key(&partition) {
                found.insert(partition, mark);
                let mut done = TopicPartitionList::new();
                done.add_partition(topic, partition);
                self.consumer.incremental_unassign(&done)?;
            }
        }
        self.consumer.unassign()?;
        if found.len() < offsets.len() {
            bail!("the topic `{topic}` could not be read");
        }
        Ok(found)
    }
}
