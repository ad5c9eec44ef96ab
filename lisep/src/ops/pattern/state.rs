//! A pool's part of a snapshot.
//!
//! Node and buffer ids depend on rules that have since gone, so they are numbered anew for it: in the order in which
//! a walk down the remaining rules first meets them.

use std::sync::Arc;

use ahash::{AHashMap, AHashSet};

use super::Pool;
use super::arena::{Arena, Instance, Match, Member, Occurrence, Parts, Rare};
use super::buffer::Buffer;
use super::detect::BufferCounts;
use super::group::{BufferId, NodeId};
use super::partition::{DeferredRow, Dropped, Marks, Row, Scope};
use super::timer::Timer;
use crate::codec::{Decoded, Decoder, Encoder, Malformed, Stored, stored};
use crate::keyed::Keyed;
use crate::model::Config;
use crate::ops::timers::Timers;
use crate::time::NEVER;
use crate::value::Value;

stored!(BufferCounts { expired, evicted });

#[derive(Default)]
struct Numbering {
    rules: Vec<usize>,
    nodes: Vec<NodeId>,
    buffers: Vec<BufferId>,
}

fn number_in(order: &[usize], id: usize) -> Option<usize> {
    order.iter().position(|own| *own == id)
}

fn id_in(order: &[usize], input: &mut Decoder) -> Decoded<usize> {
    order.get(input.get::<usize>()?).copied().ok_or(Malformed)
}

impl Pool {
    /// A pool of the same rules and state, which shares no instance with this one.
    pub fn copy(&self, config: &Config) -> Self {
        let rules: Vec<_> =
            self.rules.iter().flatten().map(|own| (Arc::clone(&own.plan), Arc::clone(&own.rule))).collect();
        let (mut copy, mut state) = (Self::new(&rules, config), Encoder::lending_traces());
        self.save_state(&mut state);
        copy.load_state(&mut state.read_back()).expect("a pool reads what it has written");
        copy
    }

    pub(super) fn counts_its_holders(&self) -> bool {
        let buffers = self.partitions.table.iter().flat_map(|(id, _)| &self.partitions.buffers[id]);
        self.workspace.arena.is_held_by(buffers.flat_map(Buffer::instances))
    }

    fn numbering(&self) -> Numbering {
        let mut order = Numbering::default();
        let (mut nodes, mut buffers) = (AHashSet::new(), AHashSet::new());
        for (index, rule) in self.rules.iter().enumerate() {
            let mut unvisited: Vec<NodeId> = rule.iter().map(|rule| rule.root).collect();
            order.rules.extend(rule.as_ref().map(|_| index));
            while let Some(id) = unvisited.pop() {
                if nodes.insert(id) {
                    let node = &self.graph.nodes[id];
                    let own = node
                        .group()
                        .into_iter()
                        .flat_map(|group| group.buffers.iter().chain([&group.pending, &group.watched]));
                    order.buffers.extend(own.flatten().filter(|buffer| buffers.insert(**buffer)));
                    order.nodes.push(id);
                    unvisited.extend(node.children().iter().rev());
                }
            }
        }
        order
    }

    pub(super) fn save_state(&self, out: &mut Encoder) {
        debug_assert!(self.counts_its_holders());
        let (order, mut written) = (self.numbering(), AHashSet::new());
        out.list(self.rules.iter().flatten(), |rule, out| _ = out.put(&rule.dropped));
        out.list(&order.nodes, |node, out| _ = out.put(&self.seen[*node]));
        out.list(&order.buffers, |buffer, out| _ = out.put(&self.workspace.counts[*buffer]));
        out.put(&(self.workspace.last_number, self.period, self.next_release)).put(&self.scope_timers);
        let node_numbers: AHashMap<NodeId, usize> = order.nodes.iter().copied().zip(0..).collect();
        let timers =
            self.workspace.timers.sorted().into_iter().filter(|timer| timer.is_live(&self.graph, &self.partitions));
        out.list(timers.filter_map(|timer| Some((timer, node_numbers.get(&timer.node())?))), |(timer, node), out| {
            _ = out.put(&(timer.time, timer.is_watch(), timer.number())).put(node).put(&timer.partition)
        });
        self.scopes.save_with(out, |_, scope, out| {
            out.put(&(scope.opened, scope.closes, scope.alarm)).put(&scope.initiator).put(&scope.partitions);
            let deferred = scope.deferred.iter().filter_map(|held| Some((number_in(&order.rules, held.rule)?, held)));
            out.list(deferred, |(rule, held), out| {
                out.put(&rule).put(&(held.due, held.begin, held.number)).put(&held.row);
            });
        });
        self.partitions.table.save_with(out, |id, row, out| {
            let partition = self.partitions.marks_of(id);
            out.put(&(row.scope(), row.idle_at));
            out.list(partition.done.iter().filter_map(|rule| number_in(&order.rules, *rule)), |rule, out| {
                rule.put(out)
            });
            let dropped =
                partition.dropped.iter().filter_map(|own| Some((*node_numbers.get(&own.node)?, own.floor, own.until)));
            out.list(dropped, |dropped, out| dropped.put(out));
            for buffer in order.buffers.iter().map(|buffer| &self.partitions.buffers[id][*buffer]) {
                out.put(&buffer.len());
                for entry in buffer.iter() {
                    out.put(&(entry.number, entry.first, entry.expires)).put(&entry.parts.len());
                    entry.parts.iter().for_each(|part| save_instance(*part, &self.workspace.arena, &mut written, out));
                }
            }
        });
    }

    pub(super) fn load_state(&mut self, input: &mut Decoder) -> Decoded<()> {
        let (order, mut events) = (self.numbering(), AHashMap::new());
        input.expect(order.rules.len())?;
        self.rules.iter_mut().flatten().try_for_each(|rule| input.get().map(|dropped| rule.dropped = dropped))?;
        input.expect(order.nodes.len())?;
        order.nodes.iter().try_for_each(|node| input.get().map(|seen| self.seen[*node] = seen))?;
        input.expect(order.buffers.len())?;
        order
            .buffers
            .iter()
            .try_for_each(|buffer| input.get().map(|counts| self.workspace.counts[*buffer] = counts))?;
        ((self.workspace.last_number, self.period, self.next_release), self.scope_timers) = input.get()?;
        // That version has timers for idle partitions, and an alarm in each.
        let has_alarms = input.version() == 1;
        has_alarms.then(|| input.get::<Timers>()).transpose()?;
        self.workspace.timers = input.list(|input| {
            let (time, is_watch, number) = input.get()?;
            Ok(Timer::new(time, is_watch, number, id_in(&order.nodes, input)?, input.get()?))
        })?;
        self.scopes = Keyed::load_with(input, |_, input| {
            let ((opened, closes, alarm), initiator, partitions) = input.get()?;
            let deferred = input.list(|input| {
                let (rule, (due, begin, number)) = (id_in(&order.rules, input)?, input.get()?);
                Ok(DeferredRow { rule, due, begin, number, row: input.get()? })
            })?;
            Ok(Scope { opened, initiator, closes, alarm, partitions, deferred })
        })?;
        self.partitions.table = Keyed::load_with(input, |id, input| {
            let (scope, idle_at) = input.get()?;
            let idle_at = if has_alarms && input.get::<i64>()? == NEVER { NEVER } else { idle_at };
            let done = input.list(|input| id_in(&order.rules, input))?;
            let dropped = input.list(|input| {
                Ok(Dropped { node: id_in(&order.nodes, input)?, floor: input.get()?, until: input.get()? })
            })?;
            self.partitions.set_marks(id, Marks { done, dropped });
            let (buffers, arena) = (self.partitions.buffers.reach(id), &mut self.workspace.arena);
            for buffer in &order.buffers {
                for _ in 0..input.number()? {
                    let (number, first, expires) = input.get()?;
                    let parts: Parts = input.list(|input| load_instance(arena, &mut events, input))?;
                    buffers[*buffer].push([number, first], expires, &parts, arena);
                }
            }
            Ok(Row::new(scope, idle_at))
        })?;
        for id in self.partitions.table.ids_by(|_| ()) {
            if self.partitions.table[id].idle_at != NEVER && self.graph.horizon != NEVER {
                self.partitions.sweep_later(id, self.graph.horizon);
            }
        }
        self.workspace.arena.sweep();
        Ok(())
    }
}

/// An event is written in full the first time, and after that as its number.
fn save_event(index: u32, arena: &Arena, written: &mut AHashSet<u64>, out: &mut Encoder) {
    let (event, Rare { begin, whole, trace }) = (arena.event(index), arena.rare(index));
    out.put(&event.number);
    if written.insert(event.number) {
        out.put(&(begin.unwrap_or(event.end), event.end)).all(arena.values(index)).put(whole).put(trace);
    }
}

/// Indices by number.
type Loaded = AHashMap<u64, u32>;

fn load_event(arena: &mut Arena, events: &mut Loaded, input: &mut Decoder) -> Decoded<u32> {
    let number = input.get()?;
    if let Some(known) = events.get(&number) {
        return Ok(*known);
    }
    let (begin, end) = input.get()?;
    let values: Vec<Value> = input.get()?;
    let rare = Rare { begin: (begin != end).then_some(begin), whole: input.get()?, trace: input.get()? };
    let index = arena.restore_event(Occurrence { number, end }, &values, rare);
    events.insert(number, index);
    Ok(index)
}

fn save_instance(instance: Instance, arena: &Arena, written: &mut AHashSet<u64>, out: &mut Encoder) {
    match instance {
        Instance::Unbound => unreachable!("a buffer holds only bound parts"),
        Instance::Event(event) => save_event(event, arena, written, out.put(&false)),
        Instance::Match(found) => {
            let found = arena.found(found);
            out.put(&true).put(&(found.begin, found.end)).list(&found.members, |member, out| match member {
                Member::Absent => _ = out.number(0),
                Member::One(event) => save_event(*event, arena, written, out.number(1)),
                Member::Run(run) => {
                    _ = out.number(2).list(run.iter(), |event, out| save_event(*event, arena, written, out))
                }
            });
        }
    }
}

fn load_instance(arena: &mut Arena, events: &mut Loaded, input: &mut Decoder) -> Decoded<Instance> {
    if !input.get::<bool>()? {
        return load_event(arena, events, input).map(Instance::Event);
    }
    let (begin, end) = input.get()?;
    let members = input.list(|input| match input.number()? {
        0 => Ok(Member::Absent),
        1 => load_event(arena, events, input).map(Member::One),
        2 => input.list(|input| load_event(arena, events, input)).map(|run| Member::Run(Arc::new(run))),
        _ => Err(Malformed),
    })?;
    Ok(arena.add_match(Match { begin, end, members }))
}
