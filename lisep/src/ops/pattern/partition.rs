//! A pool's state for one key, and for one context instance.

use std::collections::BTreeSet;
use std::num::NonZeroU32;

use super::arena::Arena;
use super::buffer::Buffer;
use super::graph::Graph;
use super::group::NodeId;
use crate::data::Position;
use crate::keyed::{Keyed, Strided};
use crate::ops::sweeps::Sweeps;
use crate::ops::timers::Alarm;
use crate::time::NEVER;
use crate::value::Value;

/// RTE-CEP's instance partition table. All is by a partition's id, so a quiet key needs no allocation.
#[derive(Default)]
pub struct Partitions {
    /// By the key, followed under a context by the instance's.
    pub table: Keyed<Row>,
    pub buffers: Strided<Buffer>,
    /// As far as the last partition that has any.
    pub marks: Vec<Marks>,
    sweeps: Sweeps,
    /// An id is among the sweeps at most once, however often it is reused.
    is_swept: Vec<bool>,
}

#[derive(Clone, Copy)]
#[repr(Rust, packed(4))]
pub struct Row {
    /// From then on it holds nothing that is of use.
    pub idle_at: i64,
    /// One more than the id, which leaves `Option` a value for its tag.
    scope: NonZeroU32,
}

#[derive(Default)]
pub struct Marks {
    /// The rules without `EACH` that have reported here.
    pub done: Vec<usize>,
    pub dropped: Vec<Dropped>,
}

/// One partition's state.
pub struct Partition<'a> {
    pub buffers: &'a mut [Buffer],
    pub dropped: &'a mut Vec<Dropped>,
}

impl Partitions {
    #[inline(always)]
    pub fn find_or_open(&mut self, key: &[Value], scope: u32) -> u32 {
        let id = self.table.find_or_insert(key, || Row::new(scope, NEVER));
        self.buffers.reach(id);
        id
    }

    #[inline(always)]
    pub fn marks_of(&self, id: u32) -> &Marks {
        static NONE: Marks = Marks { done: Vec::new(), dropped: Vec::new() };
        self.marks.get(id as usize).unwrap_or(&NONE)
    }

    pub fn set_marks(&mut self, id: u32, marks: Marks) {
        if !marks.is_empty() || (id as usize) < self.marks.len() {
            self.marks.resize_with(self.marks.len().max(id as usize + 1), Marks::default);
            self.marks[id as usize] = marks;
        }
    }

    /// Has the partition looked at once it may be idle.
    #[inline(always)]
    pub fn sweep_later(&mut self, id: u32, horizon: i64) {
        if self.is_swept.get(id as usize) != Some(&true) {
            self.is_swept.resize(self.is_swept.len().max(id as usize + 1), false);
            self.is_swept[id as usize] = true;
            self.sweeps.add(id, self.table[id].idle_at, horizon);
        }
    }

    #[inline]
    pub fn next_sweep(&self) -> i64 {
        self.sweeps.next()
    }

    /// Those that are idle by now.
    pub fn sweep(&mut self, now: i64, horizon: i64) -> Vec<u32> {
        let mut due = self.sweeps.take_due(now);
        due.iter().for_each(|id| self.table.prefetch_entry(*id));
        due.retain(|&id| {
            self.is_swept[id as usize] = false;
            let idle_at = self.table.get(id).map_or(NEVER, |row| row.idle_at);
            if (now + 1..NEVER).contains(&idle_at) {
                self.sweep_later(id, if horizon == NEVER { idle_at - now } else { horizon });
            }
            idle_at <= now
        });
        if self.sweeps.next() == NEVER {
            self.is_swept = Vec::new();
        }
        due
    }

    pub fn drop_sweeps_of_removed(&mut self) {
        self.sweeps.retain(|id| {
            self.is_swept[id as usize] = self.table.get(id).is_some();
            self.is_swept[id as usize]
        });
    }

    pub fn clear_buffers(&mut self, id: u32, arena: &mut Arena) {
        self.buffers[id].iter_mut().for_each(|buffer| buffer.clear(arena));
    }

    /// Its buffers must be empty.
    pub fn remove(&mut self, id: u32) -> Row {
        let row = self.table.remove(id);
        self.set_marks(id, Marks::default());
        if self.table.len() == 0 {
            self.buffers.clear();
            self.marks = Vec::new();
        }
        row
    }

    #[inline(always)]
    pub fn prefetch(&self, id: u32) {
        self.table.prefetch(id);
        self.buffers.prefetch(id);
    }

    /// Fetches what its first few buffers point to.
    #[inline(always)]
    pub fn prefetch_held(&self, id: u32, arena: &Arena) {
        self.buffers.get(id).iter().take(4).for_each(|buffer| buffer.prefetch(arena));
    }
}

impl Row {
    pub fn new(scope: u32, idle_at: i64) -> Self {
        Self { scope: NonZeroU32::MIN.saturating_add(scope), idle_at }
    }

    #[inline(always)]
    pub fn scope(self) -> u32 {
        self.scope.get() - 1
    }
}

impl Marks {
    #[inline(always)]
    pub fn is_empty(&self) -> bool {
        self.done.is_empty() && self.dropped.is_empty()
    }
}

/// Empties the buffers that the node shares with no other.
pub fn clear_buffers_of(node: NodeId, buffers: &mut [Buffer], graph: &Graph, arena: &mut Arena) {
    let Some(group) = graph.nodes[node].group() else { return };
    let all = group.buffers.iter().chain([&group.pending, &group.watched]).flatten();
    all.filter(|buffer| !graph.buffers[**buffer].is_shared).for_each(|buffer| buffers[*buffer].clear(arena));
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
    /// The serial number of its initiator.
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
