//! The deadline of an absence, or of an `UNMATCHED` instance.

use super::graph::Graph;
use super::group::{BufferId, NodeId};
use super::partition::Partitions;

/// Ordered as they fire: an `UNMATCHED` instance gets its last chance from the absences of its instant.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Timer {
    pub time: i64,
    /// Whether it is for `UNMATCHED` in the top bit, and the entry's number in the others.
    rank: u64,
    node: u32,
    pub partition: u32,
}

impl Timer {
    #[inline]
    pub fn new(time: i64, is_watch: bool, number: u64, node: NodeId, partition: u32) -> Self {
        Self { time, rank: u64::from(is_watch) << 63 | number, node: node as u32, partition }
    }

    pub fn is_watch(&self) -> bool {
        self.rank >> 63 == 1
    }

    pub fn number(&self) -> u64 {
        self.rank << 1 >> 1
    }

    pub fn node(&self) -> NodeId {
        self.node as NodeId
    }

    pub fn buffer(&self, graph: &Graph) -> Option<BufferId> {
        graph.nodes[self.node()].group().and_then(|group| if self.is_watch() { group.watched } else { group.pending })
    }

    /// Whether its entry still waits.
    #[inline]
    pub fn is_live(&self, graph: &Graph, partitions: &Partitions) -> bool {
        let buffer = self.buffer(graph).and_then(|buffer| partitions.buffers.get(self.partition).get(buffer));
        buffer.is_some_and(|buffer| buffer.find(self.number()).is_some())
    }
}

/// What a pool does at one instant, in order.
#[derive(Clone, Copy)]
pub enum Turn {
    /// The absences, and then the `UNMATCHED` instances.
    Timers = 0,
    PeriodEnd = 2,
    Scopes = 3,
}
