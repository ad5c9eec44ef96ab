//! How a pool's figures, partitions and context instances are stored.

use std::sync::Arc;

use ahash::{AHashMap, AHashSet};

use super::Pool;
use super::arena::{Arena, Instance, Match, Member, Occurrence, Parts, Rare};
use super::buffer::Buffer;

use super::partition::{DeferredRow, Dropped, Marks};
use crate::codec::{Decoded, Decoder, Encoder, Malformed};
use crate::ops::load_counts;
use crate::value::Value;

fn number_in(order: &[usize], id: usize) -> Option<usize> {
    order.iter().position(|own| *own == id)
}

fn id_in(order: &[usize], input: &mut Decoder) -> Decoded<usize> {
    order.get(input.get::<usize>()?).copied().ok_or(Malformed)
}

impl Pool {
    pub(super) fn counts_its_holders(&self) -> bool {
        let buffers = self.partitions.table.iter().flat_map(|(id, _)| &self.partitions.buffers[id]);
        self.workspace.arena.is_held_by(buffers.flat_map(Buffer::instances))
    }

    pub(super) fn save_figures(&self, out: &mut Encoder) {
        debug_assert!(self.counts_its_holders());
        let (order, counts) = (&self.numbering, &self.workspace.counts);
        out.list(self.rules.iter().flatten(), |rule, out| _ = out.put(&rule.dropped));
        out.list(&order.nodes, |node, out| _ = out.put(&self.seen[*node]));
        out.list(&order.buffers, |buffer, out| _ = out.put(&(counts[*buffer].expired, counts[*buffer].evicted)));
        out.put(&(self.workspace.last_number, self.period, self.next_release));
    }

    pub(super) fn load_figures(&mut self, input: &mut Decoder, adds_counts: bool) -> Decoded<()> {
        let order = &self.numbering;
        input.expect(order.rules.len())?;
        load_counts(self.rules.iter_mut().flatten().map(|rule| &mut rule.dropped), input, adds_counts)?;
        input.expect(order.nodes.len())?;
        order.nodes.iter().try_for_each(|node| load_counts([&mut self.seen[*node]], input, adds_counts))?;
        input.expect(order.buffers.len())?;
        for buffer in &order.buffers {
            let counts = &mut self.workspace.counts[*buffer];
            load_counts([&mut counts.expired, &mut counts.evicted], input, adds_counts)?;
        }
        let (last_number, period, next_release) = input.get()?;
        self.workspace.last_number = self.workspace.last_number.max(last_number);
        (self.period, self.next_release) = (self.period.or(period), self.next_release.min(next_release));
        Ok(())
    }

    pub(super) fn save_deferred(&self, deferred: &[DeferredRow], out: &mut Encoder) {
        let deferred = deferred.iter().filter_map(|held| Some((number_in(&self.numbering.rules, held.rule)?, held)));
        out.list(deferred, |(rule, held), out| {
            _ = out.put(&rule).put(&(held.due, held.begin, held.number)).put(&held.row)
        });
    }

    pub(super) fn load_deferred(&self, input: &mut Decoder) -> Decoded<Vec<DeferredRow>> {
        input.list(|input| {
            let (rule, (due, begin, number)) = (id_in(&self.numbering.rules, input)?, input.get()?);
            Ok(DeferredRow { rule, due, begin, number, row: input.get()? })
        })
    }

    /// Its marks and its buffers.
    pub(super) fn save_partition(&self, id: u32, out: &mut Encoder) {
        let (order, marks, mut written) = (&self.numbering, self.partitions.marks_of(id), AHashSet::new());
        out.list(marks.done.iter().filter_map(|rule| number_in(&order.rules, *rule)), |rule, out| _ = out.put(&rule));
        let dropped =
            marks.dropped.iter().filter_map(|own| Some((number_in(&order.nodes, own.node)?, own.floor, own.until)));
        out.list(dropped, |dropped, out| _ = out.put(&dropped));
        for buffer in order.buffers.iter().map(|buffer| &self.partitions.buffers[id][*buffer]) {
            out.put(&buffer.len());
            for entry in buffer.iter() {
                out.put(&(entry.number, entry.first, entry.expires)).put(&entry.parts.len());
                entry.parts.iter().for_each(|part| save_instance(*part, &self.workspace.arena, &mut written, out));
            }
        }
    }

    pub(super) fn load_partition(&mut self, id: u32, input: &mut Decoder) -> Decoded<()> {
        let (order, mut events) = (&self.numbering, Loaded::new());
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
        arena.sweep();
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
