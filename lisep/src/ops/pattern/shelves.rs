//! A pool's state by key: its partitions, and its context instances.

use smallvec::SmallVec;

use super::Pool;
use super::arena::{Instance, Match, Member};
use super::entry::{Entry, HeldParts};
use super::partition::{DeferredRow, Marks, Scope};
use super::queue::{MOST_SCANNED, Queue};
use super::timer::Timer;
use crate::codec::{Decoded, Decoder, Encoder, Malformed};
use crate::keyed::Register;
use crate::ops::Shelves;
use crate::ops::timers::Due;
use crate::plan::Holding;
use crate::time::NEVER;
use crate::value::{Value, allocation, heap_bytes, list_of};

/// The other shelf has the context instances. Each is used whenever one of its partitions is, so it is forgotten last.
const PARTITIONS: usize = 0;

/// For one entry in one index: two hash tables' entries.
const INDEXED: usize = 130;

impl Pool {
    /// The buffers whose entries have timers: each with its node, and whether it is for `UNMATCHED`.
    fn timed_buffers(&self) -> impl Iterator<Item = (usize, usize, bool)> {
        let groups = self.numbering.nodes.iter().filter_map(|node| Some((*node, self.graph.nodes[*node].group()?)));
        groups.flat_map(|(node, group)| {
            [(group.pending, false), (group.watched, true)]
                .into_iter()
                .filter_map(move |(buffer, is_watch)| Some((buffer?, node, is_watch)))
        })
    }

    /// An idle one counts as if it had been emptied already.
    fn bytes_of_partition(&self, id: u32, is_idle: bool) -> usize {
        let (buffers, marks, arena) =
            (&self.partitions.buffers[id], self.partitions.marks_of(id), &self.workspace.arena);
        // Under a context, the end of its key is the instance's own text.
        let borrowed = heap_bytes(&self.partitions.table.key(id)[self.scoping.key.len()..]);
        let mut bytes = self.partitions.table.bytes_of(id) - borrowed + size_of::<u32>() + size_of_val(buffers);
        bytes += if marks.is_empty() { 0 } else { size_of::<Marks>() + list_of::<usize>(marks.done.len()) };
        if is_idle {
            return if marks.done.is_empty() { 0 } else { bytes };
        }
        bytes += self.timed_buffers().map(|(buffer, ..)| buffers[buffer].len() * size_of::<Timer>()).sum::<usize>();
        let (mut events, mut matches) = (SmallVec::<[u32; 8]>::new(), SmallVec::<[u32; 8]>::new());
        for (buffer, plan) in buffers.iter().zip(&self.graph.buffers) {
            let entries = buffer.len();
            bytes += if entries > 1 { allocation(size_of::<Queue>()) + list_of::<Entry>(entries) } else { 0 };
            bytes += if entries > MOST_SCANNED { entries * plan.indexes.len() * INDEXED } else { 0 };
            for entry in buffer.iter() {
                bytes += if matches!(entry.parts, HeldParts::More(_)) {
                    32 + list_of::<Instance>(entry.parts.len())
                } else {
                    0
                };
                for part in entry.parts.iter() {
                    events.extend(arena.events_of(*part));
                    matches.extend(if let Instance::Match(found) = part { Some(*found) } else { None });
                }
            }
        }
        // A match is counted for each holder, since a load makes one for each.
        let runs = matches
            .iter()
            .flat_map(|found| &arena.found(*found).members)
            .filter(|member| matches!(member, Member::Run(_)));
        bytes +=
            matches.len() * size_of::<Match>() + runs.map(|run| 48 + list_of::<u32>(run.events().len())).sum::<usize>();
        events.sort_unstable();
        events.dedup();
        bytes + events.iter().map(|event| arena.bytes_of_event(*event)).sum::<usize>()
    }

    fn bytes_of_scope(&self, id: u32) -> usize {
        let Scope { initiator, deferred, .. } = &self.scopes[id];
        let values = |values: &[Value]| allocation(size_of_val(values)) + heap_bytes(values);
        let held =
            list_of::<DeferredRow>(deferred.len()) + deferred.iter().map(|held| values(&held.row)).sum::<usize>();
        // For its timer, and the first node of its set of partitions.
        let listed = if self.scoping.context.is_some() { 64 + size_of::<Due>() } else { 0 };
        self.scopes.bytes_of(id) + values(initiator).saturating_sub(heap_bytes(self.scopes.key(id))) + held + listed
    }

    fn load_scope(&mut self, key: &[Value], input: &mut Decoder) -> Decoded<u32> {
        let ((opened, closes, initiator), deferred) = (input.get()?, self.load_deferred(input)?);
        let id = self.scopes.find_or_insert(key, Scope::default);
        let scope = &mut self.scopes[id];
        (scope.opened, scope.closes, scope.initiator, scope.deferred) = (opened, closes, initiator, deferred);
        if self.scoping.context.is_some() {
            self.scope_timers.set(&mut scope.alarm, id, closes);
        }
        Ok(id)
    }
}

impl Shelves for Pool {
    fn shelves(&self) -> usize {
        2
    }

    fn keys(&mut self, shelf: usize) -> Option<&mut dyn Register> {
        let holds_matches = || self.rules.iter().flatten().any(|own| !matches!(own.rule.hold, Holding::None));
        match shelf {
            PARTITIONS => Some(&mut self.partitions.table),
            _ if self.scoping.context.is_some() || holds_matches() => Some(&mut self.scopes),
            _ => None,
        }
    }

    fn weigh(&self, shelf: usize, id: u32, now: i64) -> usize {
        match shelf {
            PARTITIONS => {
                self.partitions.table.get(id).map_or(0, |row| self.bytes_of_partition(id, row.idle_at <= now))
            }
            _ => match self.scopes.get(id) {
                Some(scope) if self.scoping.context.is_some() || !scope.deferred.is_empty() => self.bytes_of_scope(id),
                _ => 0,
            },
        }
    }

    fn save_key(&self, shelf: usize, id: u32, out: &mut Encoder) {
        if shelf == PARTITIONS {
            return self.save_partition(id, out.put(&{ self.partitions.table[id].idle_at }));
        }
        let Scope { opened, closes, initiator, deferred, .. } = &self.scopes[id];
        self.save_deferred(deferred, out.put(opened).put(closes).put(initiator));
    }

    fn load_key(&mut self, shelf: usize, key: &[Value], input: &mut Decoder) -> Decoded<u32> {
        if shelf != PARTITIONS {
            return self.load_scope(key, input);
        }
        let scope = self.scopes.find_or_insert(key.get(self.scoping.key.len()..).ok_or(Malformed)?, Scope::default);
        let id = self.partitions.find_or_open(key, scope);
        self.scopes[scope].partitions.extend(self.scoping.context.is_some().then_some(id));
        self.partitions.table[id].idle_at = input.get()?;
        self.load_partition(id, input)?;
        if self.partitions.table[id].idle_at != NEVER && self.graph.horizon != NEVER {
            self.partitions.sweep_later(id, self.graph.horizon);
        }
        let timers = self.timed_buffers().flat_map(|(buffer, node, is_watch)| {
            let timed = self.partitions.buffers[id][buffer].iter().filter(|entry| entry.expires != NEVER);
            timed.map(move |entry| Timer::new(entry.expires, is_watch, entry.number, node, id))
        });
        timers.collect::<SmallVec<[_; 2]>>().into_iter().for_each(|timer| self.workspace.timers.push(timer));
        Ok(id)
    }

    fn forget(&mut self, shelf: usize, ids: &[u32]) {
        for &id in ids {
            if shelf == PARTITIONS {
                self.remove_partition(id);
            } else if self.scoping.context.is_some() {
                self.scopes[id].partitions.clone().into_iter().for_each(|partition| self.remove_partition(partition));
                self.scopes.remove(id);
            } else {
                self.scopes[id].deferred = Vec::new();
                self.scopes.note_change(id);
            }
            self.workspace.arena.sweep();
        }
        self.tidy_timers();
        self.scope_timers.drop_removed(&self.scopes);
        self.partitions.drop_sweeps_of_removed();
    }
}
