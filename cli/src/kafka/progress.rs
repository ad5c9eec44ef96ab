//! How far a task has read each partition, and by what it can tell that the partition is still the same one.

use std::collections::BTreeMap;

use rdkafka::Message;
use serde::{Deserialize, Serialize};

use super::message::Position;

/// By topic and partition.
#[derive(Clone, Serialize, Deserialize)]
#[serde(transparent)]
pub struct ByPartition<T>(BTreeMap<String, BTreeMap<Number, T>>);

/// Within a flattened struct, serde gives a map's keys only as text.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "String")]
struct Number(i32);

/// A message that was read. The clients' safe interface has no id for a topic, so this stands in for one.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Mark {
    pub offset: i64,
    sent_at: Option<i64>,
    bytes: usize,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Place {
    pub topic: String,
    pub partition: i32,
    pub next: i64,
    pub mark: Option<Mark>,
}

/// Where a table's topic has its latest truncate.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Truncation {
    pub partition: i32,
    pub offset: i64,
    pub position: Option<Position>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    Input,
    Table,
}

#[derive(Default, Clone, Serialize, Deserialize)]
pub struct Progress {
    /// The next offsets to read.
    inputs: ByPartition<i64>,
    tables: ByPartition<i64>,
    /// One moves on only once it has been found again, so none can come from a topic that has taken the old one's name.
    #[serde(default)]
    marks: ByPartition<Mark>,
    #[serde(skip)]
    latest: ByPartition<Mark>,
    #[serde(default)]
    pub truncations: BTreeMap<String, Truncation>,
}

impl TryFrom<String> for Number {
    type Error = std::num::ParseIntError;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        text.parse().map(Self)
    }
}

impl<T> Default for ByPartition<T> {
    fn default() -> Self {
        Self(BTreeMap::new())
    }
}

impl<T: Copy> ByPartition<T> {
    fn get(&self, topic: &str, partition: i32) -> Option<T> {
        self.0.get(topic)?.get(&Number(partition)).copied()
    }

    /// Returns what it had.
    fn set(&mut self, topic: &str, partition: i32, value: T) -> Option<T> {
        match self.0.get_mut(topic) {
            Some(own) => own.insert(Number(partition), value),
            None => self.0.entry(topic.to_owned()).or_default().insert(Number(partition), value),
        }
    }

    fn remove(&mut self, topic: &str, partition: i32) {
        self.0.get_mut(topic).and_then(|own| own.remove(&Number(partition)));
    }

    fn iter(&self) -> impl Iterator<Item = (&str, i32, T)> {
        self.0.iter().flat_map(|(topic, own)| own.iter().map(move |(partition, value)| (&**topic, partition.0, *value)))
    }
}

impl Mark {
    pub fn of(message: &impl Message) -> Self {
        let bytes = [message.key(), message.payload()].into_iter().flatten().map(<[u8]>::len).sum();
        Self { offset: message.offset(), sent_at: message.timestamp().to_millis(), bytes }
    }
}

impl Truncation {
    pub fn comes_after(&self, message: &impl Message, position: Option<Position>) -> bool {
        match position.zip(self.position) {
            _ if message.partition() == self.partition => message.offset() < self.offset,
            both => both.is_some_and(|(own, truncated)| own < truncated),
        }
    }
}

impl Progress {
    fn offsets(&self, role: Role) -> &ByPartition<i64> {
        if role == Role::Input { &self.inputs } else { &self.tables }
    }

    pub fn next(&self, role: Role, topic: &str, partition: i32) -> Option<i64> {
        self.offsets(role).get(topic, partition)
    }

    pub fn start_at(&mut self, role: Role, topic: &str, partition: i32, offset: i64) {
        if role == Role::Input { &mut self.inputs } else { &mut self.tables }.set(topic, partition, offset);
    }

    /// Returns whether the message is new.
    pub fn advance(&mut self, role: Role, message: &impl Message) -> bool {
        let (topic, partition, mark) = (message.topic(), message.partition(), Mark::of(message));
        let offsets = if role == Role::Input { &mut self.inputs } else { &mut self.tables };
        if let Some(next) = offsets.set(topic, partition, mark.offset + 1).filter(|next| mark.offset < *next) {
            offsets.set(topic, partition, next);
            return false;
        }
        if self.latest.set(topic, partition, mark).is_none() && self.marks.get(topic, partition).is_none() {
            self.marks.set(topic, partition, mark);
        }
        true
    }

    pub fn places(&self, role: Role) -> impl Iterator<Item = Place> {
        let place = |(topic, partition, next): (&str, _, _)| Place {
            topic: topic.to_owned(),
            partition,
            next,
            mark: self.marks.get(topic, partition),
        };
        self.offsets(role).iter().map(place)
    }

    /// All marks have been found again.
    pub fn move_marks_on(&mut self) {
        std::mem::take(&mut self.latest)
            .iter()
            .for_each(|(topic, partition, mark)| _ = self.marks.set(topic, partition, mark));
    }

    pub fn start_anew(&mut self, role: Role, Place { topic, partition, .. }: &Place) {
        match role {
            Role::Input => self.start_at(role, topic, *partition, 0),
            Role::Table => self.tables.remove(topic, *partition),
        }
        self.marks.remove(topic, *partition);
        self.truncations.remove(topic);
    }
}
