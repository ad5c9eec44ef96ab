//! A pool's state for one key, and for one context instance.

use std::collections::BTreeSet;

use super::arena::Arena;
use super::buffer::Buffer;
use super::graph::Graph;
use super::group::NodeId;
use crate::data::Position;
use crate::ops::timers::Alarm;
use crate::value::Value;

/// A row of RTE-CEP's instance partition table.
#[derive(Default)]
pub struct Partition {
    pub scope: u32,
    pub buffers: Box<[Buffer]>,
    /// The rules without `EACH` that have reported here.
    pub done: Vec<usize>,
    pub dropped: Vec<Dropped>,
    pub idle_at: i64,
    pub alarm: Alarm,
}

impl Partition {
    pub fn new(scope: u32, buffers: usize) -> Self {
        Self { scope, buffers: (0..buffers).map(|_| Buffer::default()).collect(), ..Self::default() }
    }

    pub fn clear_buffers(&mut self, arena: &mut Arena) {
        self.buffers.iter_mut().for_each(|buffer| buffer.clear(arena));
    }

    /// Empties those that the node shares with no other.
    pub fn clear_buffers_of(&mut self, node: NodeId, graph: &Graph, arena: &mut Arena) {
        let Some(group) = graph.nodes[node].group() else { return };
        let all = group.buffers.iter().chain([&group.pending, &group.watched]).flatten();
        all.filter(|buffer| !graph.buffers[**buffer].is_shared).for_each(|buffer| self.buffers[*buffer].clear(arena));
    }
}

/// A node's state in a partition was dropped. The node rests for its `WITHIN`, or it would explode again at once.
pub struct Dropped {
    pub node: NodeId,
    pub floor: u64,
    pub until: i64,
}

/// An open context instance. Rules without a context have one that never closes.
#[derive(Default)]
pub struct Scope {
    pub opened: u64,
    pub initiator: Vec<Value>,
    pub closes: i64,
    pub alarm: Alarm,
    /// Listed only under a context, which closes them.
    pub partitions: BTreeSet<u32>,
    pub deferred: Vec<DeferredRow>,
}

/// A row that waits for `AT` or for the terminator.
pub struct DeferredRow {
    pub rule: usize,
    pub due: i64,
    pub begin: Position,
    pub number: u64,
    pub row: Vec<Value>,
}

/// A byte for each of a key's first eight parts, with a bit for each kind of value.
#[derive(Clone, Copy, Default)]
pub struct KeyKinds(pub u64);

impl KeyKinds {
    #[inline(always)]
    pub fn of(key: &[Value]) -> Self {
        if let [only] = key {
            return Self(1 << only.rank());
        }
        Self(key.iter().take(8).rev().fold(0, |bits, part| bits << 8 | 1 << part.rank()))
    }
}
