//! What the journal holds: how many inputs, how many rows of each stream, and how far each subscription has got.

use std::collections::{BTreeMap, BTreeSet};

use crate::codec::{Decoded, Decoder, Encoder, Malformed, Stored, stored};

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Place {
    pub segment: u64,
    pub offset: u64,
}

stored!(Place { segment, offset });

impl Place {
    pub fn start_of(segment: u64) -> Self {
        Self { segment, offset: 0 }
    }
}

/// A run of rows that are numbered from 1.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Stream {
    /// By rank, which a replacement inherits and a later statement of the same name does not.
    Statement(u64),
    /// Its events, sent or derived, by its name in lower case.
    Type(String),
}

impl Stream {
    pub fn of_type(name: &str) -> Self {
        Self::Type(name.to_lowercase())
    }
}

impl Stored for Stream {
    fn put(&self, out: &mut Encoder) {
        match self {
            Self::Statement(rank) => out.number(0).put(rank),
            Self::Type(name) => out.number(1).put(name),
        };
    }

    fn get(input: &mut Decoder) -> Decoded<Self> {
        match input.number()? {
            0 => input.get().map(Self::Statement),
            1 => input.get().map(Self::Type),
            _ => Err(Malformed),
        }
    }
}

#[derive(Debug, Clone, PartialEq)]
pub struct Subscriber {
    pub stream: Stream,
    pub acknowledged: u64,
}

/// What one frame adds.
#[derive(Default)]
pub struct Summary {
    /// By the system's clock.
    pub written_at: i64,
    /// How many came before the frame, and how many it has.
    pub inputs: (u64, u64),
    /// The same per stream. A segment's first frame lists all streams.
    pub streams: BTreeMap<Stream, (u64, u64)>,
    /// The statements that will give no more rows.
    pub closed: BTreeSet<u64>,
    /// `None` forgets one.
    pub subscribers: BTreeMap<String, Option<Subscriber>>,
    /// No event up to its last has a later time, unless the clock has been put back. `None` if it has no inputs.
    pub newest: Option<i64>,
}

#[derive(Clone, Default)]
pub struct Ledger {
    pub end: Place,
    pub inputs: u64,
    pub streams: BTreeMap<Stream, u64>,
    pub closed: BTreeSet<u64>,
    pub subscribers: BTreeMap<String, Subscriber>,
}

stored!(Subscriber { stream, acknowledged });
stored!(Summary { written_at, inputs, streams, closed, subscribers; since 2: newest });
stored!(Ledger { end, inputs, streams, closed, subscribers });

impl Summary {
    pub fn rows_of(&self, stream: &Stream) -> std::ops::Range<u64> {
        self.streams.get(stream).map_or(0..0, |(before, count)| before + 1..before + 1 + count)
    }
}

impl Ledger {
    pub fn count(&self, stream: &Stream) -> u64 {
        self.streams.get(stream).copied().unwrap_or(0)
    }

    pub fn has_closed(&self, stream: &Stream) -> bool {
        matches!(stream, Stream::Statement(rank) if self.closed.contains(rank))
    }

    pub fn add(&mut self, summary: &Summary, end: Place) {
        (self.end, self.inputs) = (end, summary.inputs.0 + summary.inputs.1);
        self.streams.extend(summary.streams.iter().map(|(stream, (before, count))| (stream.clone(), before + count)));
        self.closed.extend(&summary.closed);
        for (name, subscriber) in &summary.subscribers {
            match subscriber {
                Some(subscriber) => self.subscribers.insert(name.clone(), subscriber.clone()),
                None => self.subscribers.remove(name),
            };
        }
    }

    /// Forgets those of these closed statements that no subscription is reading.
    pub fn prune<'a>(&mut self, closed: impl Iterator<Item = &'a u64>) {
        for rank in closed {
            if self.subscribers.values().all(|subscriber| subscriber.stream != Stream::Statement(*rank)) {
                self.closed.remove(rank);
                self.streams.remove(&Stream::Statement(*rank));
            }
        }
    }
}
