//! A partition's state in the compacted topic: a chain of changes, each in pieces, and a manifest.
//!
//! The keys are `piece N` and `manifest`, in the partition of the same number. A commit adds the pieces of what has changed,
//! and deletes those of changes that are needed no more, for the broker to compact. Version 1 has one whole snapshot.

use std::collections::{BTreeMap, VecDeque};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use lisep::Changes;
use rdkafka::consumer::Consumer;
use rdkafka::error::KafkaError;
use rdkafka::{Message, Offset, TopicPartitionList};
use serde::{Deserialize, Serialize};

use super::job::Job;
use super::progress::Progress;
use super::transaction::Transaction;
use super::trouble::Fatal;

const VERSION: u32 = 2;
const MANIFEST: &[u8] = b"manifest";
/// Longer than a dead worker's open transaction can keep the topic from being read.
const LONGEST_STALL: Duration = Duration::from_secs(120);

#[derive(Default, Clone, Serialize, Deserialize)]
pub struct Manifest {
    version: u32,
    /// Counts the partition's commits.
    pub commit: u64,
    /// The number of the next piece.
    pieces: usize,
    /// How many pieces each of the changes has, oldest first. They end where the next begins.
    #[serde(default)]
    changes: VecDeque<usize>,
    /// Where in the topic each of them starts.
    #[serde(skip)]
    offsets: VecDeque<i64>,
    #[serde(flatten)]
    pub progress: Progress,
}

/// Kept with the group's offsets, so that a restore need not read the states that compaction has yet to remove.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Pointer {
    pub commit: u64,
    pub offset: i64,
}

/// With its changes, newest first.
pub type Stored = (Manifest, Vec<Vec<u8>>);

impl Manifest {
    fn first_piece(&self) -> usize {
        self.pieces.saturating_sub(self.changes.iter().sum())
    }

    /// Takes the offset at which the last changes were written.
    pub fn pointer(&mut self, offset: i64) -> Pointer {
        self.offsets.push_back(offset);
        self.offsets.drain(..self.offsets.len() - self.changes.len());
        Pointer { commit: self.commit, offset: self.offsets[0] }
    }
}

fn piece_key(index: usize) -> Vec<u8> {
    format!("piece {index}").into_bytes()
}

pub fn write(
    job: &Job,
    transaction: &mut Transaction,
    partition: i32,
    manifest: &mut Manifest,
    changes: &Changes,
) -> Result<()> {
    let (topic, pieces) = (&job.cluster.state_topic, changes.bytes.chunks(job.cluster.piece));
    let (oldest, next) = (manifest.first_piece(), manifest.pieces);
    manifest.changes.drain(..manifest.changes.len().saturating_sub(changes.builds_on));
    manifest.changes.push_back(pieces.len());
    (manifest.version, manifest.commit, manifest.pieces) = (VERSION, manifest.commit + 1, next + pieces.len());
    let mut values = (next..).zip(pieces.map(Some)).chain((oldest..manifest.first_piece()).map(|index| (index, None)));
    values.try_for_each(|(index, piece)| {
        transaction.send(topic, Some(partition), Some(&piece_key(index)), piece, None)
    })?;
    transaction.send(topic, Some(partition), Some(MANIFEST), Some(&serde_json::to_vec(manifest)?), None)
}

#[derive(Default)]
struct Reading {
    /// By key, with their offsets.
    pieces: BTreeMap<Vec<u8>, (i64, Vec<u8>)>,
    manifest: Option<Manifest>,
}

/// The last committed state of those partitions that have one.
pub fn read(
    job: &Job,
    pointers: &BTreeMap<i32, Option<Pointer>>,
    is_over: &dyn Fn() -> bool,
) -> Result<BTreeMap<i32, Stored>> {
    let (consumer, mut places) = (job.cluster.reader(&[])?, TopicPartitionList::new());
    for (partition, pointer) in pointers {
        let offset = pointer.map_or(Offset::Beginning, |own| Offset::Offset(own.offset));
        places.add_partition_offset(&job.cluster.state_topic, *partition, offset)?;
    }
    consumer.assign(&places)?;
    let mut unfinished: BTreeMap<i32, Reading> =
        pointers.keys().map(|partition| (*partition, Reading::default())).collect();
    let (mut states, mut last_heard) = (BTreeMap::new(), Instant::now());
    while !unfinished.is_empty() {
        if is_over() || last_heard.elapsed() > LONGEST_STALL {
            bail!("the state topic could not be read");
        }
        match consumer.poll(Duration::from_millis(100)) {
            Some(Ok(message)) => {
                last_heard = Instant::now();
                let Some((reading, key)) = unfinished.get_mut(&message.partition()).zip(message.key()) else {
                    continue;
                };
                match message.payload() {
                    Some(text) if key == MANIFEST => {
                        reading.manifest = Some(
                            serde_json::from_slice(text).context(Fatal("a manifest in the state topic is damaged"))?,
                        )
                    }
                    Some(piece) => _ = reading.pieces.insert(key.to_vec(), (message.offset(), piece.to_vec())),
                    None => _ = reading.pieces.remove(key),
                }
            }
            // An open transaction further up also looks like the end, so the end counts only once the commit is there.
            Some(Err(KafkaError::PartitionEOF(partition))) => {
                let commit = unfinished
                    .get(&partition)
                    .and_then(|reading| reading.manifest.as_ref())
                    .map_or(0, |manifest| manifest.commit);
                if pointers[&partition].is_none_or(|pointer| commit >= pointer.commit) {
                    let state = unfinished.remove(&partition).map(assemble).transpose()?.flatten();
                    states.extend(state.map(|state| (partition, state)));
                }
            }
            Some(Err(error)) => job.cluster.troubles.weigh(error)?,
            None => {}
        }
    }
    Ok(states)
}

fn assemble(Reading { mut pieces, manifest }: Reading) -> Result<Option<Stored>> {
    let Some(mut manifest) = manifest else { return Ok(None) };
    if manifest.version > VERSION {
        bail!(Fatal("the state topic was written by a newer LiSEP"));
    }
    if manifest.version == 1 {
        manifest.changes = [manifest.pieces].into();
    }
    let (mut numbers, mut all) = (manifest.first_piece().., Vec::new());
    for count in &manifest.changes {
        let own: Option<Vec<_>> = numbers.by_ref().take(*count).map(|index| pieces.remove(&piece_key(index))).collect();
        let missing = Fatal("a piece is missing from the state topic; is it compacted, with no retention by time?");
        let (offsets, bytes): (Vec<_>, Vec<_>) = own.context(missing)?.into_iter().unzip();
        manifest.offsets.push_back(offsets.into_iter().min().unwrap_or_default());
        all.push(bytes.concat());
    }
    all.reverse();
    Ok(Some((manifest, all)))
}
