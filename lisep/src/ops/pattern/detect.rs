//! One event's or deadline's way up through the nodes, within one partition.

use epl::ast::Use;
use smallvec::SmallVec;

use super::arena::{Arena, Instance};
use super::binding::{Surroundings, alone_in};
use super::buffer::Buffer;
use super::entry::Entry;
use super::found::{Candidate, Found};
use super::graph::{Graph, NodeKind};
use super::group::{Absence, BufferId, Group, NodeId};
use super::partition::{Dropped, Partition, clear_buffers_of};
use super::search::{Finder, Searched};
use super::timer::Timer;
use super::way::{StopKind, Way};
use crate::data::Position;
use crate::expr::{Eval, Faults};
use crate::ops::timers::Agenda;
use crate::plan::{Gap, GroupSpec};
use crate::time::NEVER;

/// How many instances may be tried for each match that `max_matches` allows.
const TRIES_PER_MATCH: usize = 100;

#[derive(Clone, Copy, Default)]
pub struct BufferCounts {
    pub expired: u64,
    pub evicted: u64,
}

#[derive(Clone, Copy)]
pub enum Limit {
    Matches,
    Instances,
}

/// What all partitions of a pool share.
#[derive(Default)]
pub struct Workspace {
    /// Per node, the instances that it has made on this way up, with their numbers.
    pub made: Vec<Vec<(u64, Instance)>>,
    /// The nodes that have made any.
    pub makers: Vec<NodeId>,
    pub timers: Agenda<Timer>,
    /// At so many timers, those that have been cancelled are dropped.
    pub most_timers: usize,
    pub last_number: u64,
    pub counts: Vec<BufferCounts>,
    pub exceeded: Vec<(NodeId, Limit)>,
    pub faults: Vec<(NodeId, Faults)>,
    /// Empty, and kept for its allocation.
    pub found: Found,
    pub arena: Arena,
    pub max_matches: usize,
    pub max_instances: usize,
}

pub struct Pass<'a> {
    pub graph: &'a Graph,
    pub workspace: &'a mut Workspace,
    pub partition: Partition<'a>,
    pub partition_id: u32,
    pub surroundings: Surroundings<'a>,
    pub now: Position,
    pub eval: &'a mut Eval,
}

/// What starts a way up through the graph.
pub enum Impulse<'a> {
    Event(&'a [NodeId], u64, Instance),
    Timer(Timer),
}

/// An instance and the parts of one node that it fits.
pub struct Arrival<'a> {
    pub number: u64,
    pub instance: Instance,
    pub places: &'a [usize],
}

pub fn expiry(within: Option<i64>, from: Position) -> i64 {
    within.map_or(NEVER, |within| from.time + within)
}

impl Pass<'_> {
    #[inline(always)]
    pub fn begin(&self, instance: Instance) -> Position {
        self.workspace.arena.begin(instance)
    }

    #[inline(always)]
    pub fn end(&self, instance: Instance) -> Position {
        self.workspace.arena.end(instance)
    }

    /// Runs the nodes, which are ascending.
    pub fn rise(&mut self, nodes: &[NodeId]) {
        nodes.iter().for_each(|id| self.visit(*id));
    }

    /// As [`rise`](Self::rise), for an event that has entered at one leaf.
    #[inline(always)]
    pub fn follow(&mut self, way: &Way, number: u64, instance: Instance) {
        let (begin, has_dropped) = (self.begin(instance), !self.partition.dropped.is_empty());
        for stop in &way.stops {
            let places = match &stop.kind {
                StopKind::Above if self.workspace.makers.len() <= usize::from(way.lists_event) => continue,
                StopKind::Above | StopKind::Mixed => {
                    self.visit(stop.node);
                    continue;
                }
                _ if expiry(stop.within, begin) <= self.now.time || (has_dropped && self.is_resting(stop.node)) => {
                    continue;
                }
                StopKind::Waiting(waiting) => {
                    let are_held = |needed: &[BufferId]| {
                        let buffers = || needed.iter().map(|buffer| &self.partition.buffers[*buffer]);
                        buffers().fold(true, |all, buffer| all & !matches!(buffer, Buffer::Empty))
                            && buffers().all(|buffer| buffer.len() > 0)
                    };
                    if !waiting.needed.as_deref().is_some_and(are_held) {
                        if let Some(buffer) = waiting.buffer {
                            self.keep(buffer, waiting.keeps_newest, number, instance);
                        }
                        continue;
                    }
                    std::slice::from_ref(&waiting.place)
                }
                StopKind::Direct(places) => places,
            };
            let Some(group) = self.graph.nodes[stop.node].group() else { continue };
            if self.take_positive(stop.node, group, &Arrival { number, instance, places }).is_err() {
                self.drop_state(stop.node, Limit::Matches);
            }
            self.blame(stop.node);
        }
    }

    #[inline(never)]
    fn visit(&mut self, id: NodeId) {
        match &self.graph.nodes[id].kind {
            NodeKind::Leaf(_) => {}
            NodeKind::Or(spec, children) => self.either(id, spec, children),
            NodeKind::Group(_) if self.is_resting(id) => {}
            NodeKind::Group(group) => {
                if self.combine(id, group).is_err() {
                    self.drop_state(id, Limit::Matches);
                }
            }
        }
        self.blame(id);
    }

    /// Comes last, when all readers have seen the arrival.
    #[inline(never)]
    pub fn fill_shared_buffers(&mut self) {
        for maker in 0..self.workspace.makers.len() {
            let id = self.workspace.makers[maker];
            for &buffer in &self.graph.nodes[id].feeds {
                for index in 0..self.workspace.made[id].len() {
                    let (number, instance) = self.workspace.made[id][index];
                    self.hold(buffer, number, instance);
                }
            }
        }
    }

    /// Notes the trouble met since the last call as this node's.
    #[inline(always)]
    pub fn blame(&mut self, id: NodeId) {
        if !self.eval.faults.is_empty() {
            self.workspace.faults.push((id, std::mem::take(&mut self.eval.faults)));
        }
    }

    pub fn next_number(&mut self) -> u64 {
        self.workspace.last_number += 1;
        self.workspace.last_number
    }

    #[inline(always)]
    fn make(&mut self, id: NodeId, instance: Instance) {
        let number = self.next_number();
        self.list(id, number, instance);
    }

    /// Notes an instance as made by the node. A node makes all of its instances in one go.
    #[inline(always)]
    pub fn list(&mut self, id: NodeId, number: u64, instance: Instance) {
        if self.workspace.makers.last() != Some(&id) {
            self.workspace.makers.push(id);
        }
        self.workspace.made[id].push((number, instance));
    }

    fn is_resting(&self, id: NodeId) -> bool {
        self.dropped(id).is_some_and(|dropped| dropped.until > self.now.time)
    }

    fn dropped(&self, id: NodeId) -> Option<&Dropped> {
        self.partition.dropped.iter().find(|dropped| dropped.node == id)
    }

    #[cold]
    fn drop_state(&mut self, id: NodeId, limit: Limit) {
        let Some(group) = self.graph.nodes[id].group() else { return };
        clear_buffers_of(id, self.partition.buffers, self.graph, &mut self.workspace.arena);
        let (floor, until) = (self.next_number(), self.now.time + group.spec.within.unwrap_or(0));
        self.partition.dropped.retain(|dropped| dropped.node != id);
        self.partition.dropped.push(Dropped { node: id, floor, until });
        self.workspace.made[id].clear();
        self.workspace.exceeded.push((id, limit));
    }

    #[inline(always)]
    pub fn hold(&mut self, buffer: BufferId, number: u64, instance: Instance) {
        let plan = &self.graph.buffers[buffer];
        let expires = expiry(plan.within, if plan.is_negated { self.end(instance) } else { self.begin(instance) });
        self.expire(buffer);
        if expires > self.now.time {
            self.push(buffer, [number; 2], expires, &[instance]);
        }
    }

    #[inline(always)]
    pub fn expire(&mut self, buffer: BufferId) {
        if self.partition.buffers[buffer].starts_with_stale(self.now.time) {
            self.workspace.counts[buffer].expired +=
                self.partition.buffers[buffer].expire(self.now.time, &mut self.workspace.arena);
        }
    }

    #[inline(always)]
    pub fn push(&mut self, buffer: BufferId, numbers: [u64; 2], expires: i64, parts: &[Instance]) {
        let own = &mut self.partition.buffers[buffer];
        own.push(numbers, expires, parts, &mut self.workspace.arena);
        if own.len() > self.workspace.max_instances {
            self.drop_buffer(buffer);
        }
    }

    #[cold]
    fn drop_buffer(&mut self, buffer: BufferId) {
        self.partition.buffers[buffer].clear(&mut self.workspace.arena);
        self.graph.buffers[buffer].readers.iter().for_each(|reader| self.drop_state(*reader, Limit::Instances));
    }

    fn either(&mut self, id: NodeId, spec: &GroupSpec, children: &[NodeId]) {
        let mut offset = 0;
        for (place, (part, child)) in spec.parts.iter().zip(children).enumerate() {
            for index in 0..self.workspace.made[*child].len() {
                let instance = self.workspace.made[*child][index].1;
                let parts = alone_in(place, children.len(), instance);
                let binding = self.surroundings.bind(&parts, &self.workspace.arena);
                let passes = spec.conditions.iter().all(|condition| condition.holds(&binding, self.eval));
                if passes && expiry(spec.within, self.begin(instance)) > self.now.time {
                    let padded = self.workspace.arena.pad(instance, offset, spec.members, self.end(instance));
                    self.make(id, padded);
                }
            }
            offset += part.node.members();
        }
    }

    /// A `SEQ` or an `AND` takes what its children have made.
    fn combine(&mut self, id: NodeId, group: &Group) -> Searched<()> {
        let made = |pass: &Self, part: usize| pass.workspace.made[group.children[part]].len();
        for absence in &group.absences {
            for index in 0..made(self, absence.part) {
                let (number, instance) = self.workspace.made[group.children[absence.part]][index];
                self.take_negated(id, group, absence, number, instance);
            }
        }
        // The event itself arrives once, in all the parts that name it.
        let is_event = |part: &usize| matches!(self.graph.nodes[group.children[*part]].kind, NodeKind::Leaf(_));
        let mut active = (0..group.spec.positives).filter(|part| made(self, *part) > 0);
        let Some(first) = active.next() else { return Ok(()) };
        let (last, mut event_places) = (active.next_back().unwrap_or(first), SmallVec::<[usize; 6]>::new());
        if last > first {
            event_places.extend((first..=last).filter(|part| made(self, *part) > 0).filter(is_event));
        }
        for part in first..=last {
            let places = match event_places.iter().position(|place| *place == part) {
                Some(0) => &event_places[..],
                Some(_) => continue,
                None => std::slice::from_ref(&part),
            };
            for index in 0..made(self, part) {
                let (number, instance) = self.workspace.made[group.children[part]][index];
                if expiry(group.spec.within, self.begin(instance)) > self.now.time {
                    self.take_positive(id, group, &Arrival { number, instance, places })?;
                }
            }
        }
        Ok(())
    }

    #[inline(always)]
    fn refresh(&mut self, buffer: BufferId) {
        let keys = &self.graph.buffers[buffer].indexes;
        self.partition.buffers[buffer].refresh(keys, self.surroundings, &self.workspace.arena, self.eval);
    }

    /// Gets the node's buffers ready to be read.
    #[inline]
    pub fn finder<'a>(&'a mut self, id: NodeId, group: &'a Group) -> Finder<'a> {
        let mut held = 0;
        for &buffer in group.buffers.iter().flatten() {
            self.expire(buffer);
            self.refresh(buffer);
            held += self.partition.buffers[buffer].len();
        }
        held += group.pending.map_or(0, |buffer| self.partition.buffers[buffer].len());
        // Matches in proportion to what is held are no explosion.
        let most = self.workspace.max_matches.saturating_add(held);
        Finder {
            group,
            floor: self.dropped(id).map_or(0, |dropped| dropped.floor),
            buffers: self.partition.buffers,
            surroundings: self.surroundings,
            arena: &mut self.workspace.arena,
            now: self.now.time,
            eval: self.eval,
            tries: most.saturating_mul(TRIES_PER_MATCH),
            most_candidates: most.saturating_sub(self.workspace.made[id].len()),
        }
    }

    fn take_negated(&mut self, id: NodeId, group: &Group, absence: &Absence, number: u64, instance: Instance) {
        if let Some(pending) =
            group.pending.filter(|pending| absence.gap.looks_ahead() && self.partition.buffers[*pending].len() > 0)
        {
            let cancelled = match group
                .opposite
                .filter(|_| self.partition.dropped.is_empty() && self.begin(instance) == self.end(instance))
            {
                Some(opposite) => {
                    let Workspace { made, arena, .. } = &*self.workspace;
                    let firsts = made[opposite].iter().flat_map(|(_, found)| arena.events_of(*found).next());
                    firsts.map(|first| arena.event(first).number).collect()
                }
                None => self.contradicted_by(id, group, absence, instance),
            };
            cancelled
                .into_iter()
                .for_each(|number| self.partition.buffers[pending].discard(number, &mut self.workspace.arena));
        }
        if let Some(buffer) = group.buffers[absence.part].filter(|buffer| !self.graph.buffers[*buffer].is_shared) {
            self.hold(buffer, number, instance);
        }
    }

    fn contradicted_by(
        &mut self,
        id: NodeId,
        group: &Group,
        absence: &Absence,
        instance: Instance,
    ) -> SmallVec<[u64; 4]> {
        let Some(pending) = group.pending else { return SmallVec::new() };
        self.refresh(pending);
        let mut finder = self.finder(id, group);
        let alone = alone_in(absence.part, group.children.len(), instance);
        let waiting = finder.select(pending, absence.pending_probe.as_ref(), &alone).iter();
        let is_contradicted = |entry: &&Entry| {
            let is_in_time = absence.gap == Gap::Around
                || entry.parts.iter().all(|part| finder.arena.end(*part) < finder.arena.end(instance));
            entry.is_usable(finder.now, 0) && is_in_time && finder.counts_against(absence, instance, &entry.parts)
        };
        waiting.filter(is_contradicted).map(|entry| entry.number).collect()
    }

    #[inline(never)]
    fn take_positive(&mut self, id: NodeId, group: &Group, arrival: &Arrival) -> Searched<()> {
        let spec = &group.spec;
        if let Some(watched) = group.watched.filter(|_| arrival.places[0] == 0) {
            let time = expiry(spec.within, self.begin(arrival.instance));
            self.push(watched, [arrival.number; 2], time, &[arrival.instance]);
            self.set_timer(time, true, arrival.number, id);
        }
        if spec.using == Use::Next {
            self.advance_runs(id, group, arrival).inspect_err(|_| self.workspace.found.clear())?;
        } else {
            self.use_and_consume(id, group, arrival).inspect_err(|_| self.workspace.found.clear())?;
        }
        if let Some(capacity) = spec.capacity.filter(|_| group.keeps_newest.is_none()) {
            for place in arrival.places {
                self.enforce_capacity(group, *place, capacity);
            }
        }
        if self.workspace.found.is_empty() { Ok(()) } else { self.conclude_all(id, group, arrival) }
    }

    #[inline(never)]
    fn conclude_all(&mut self, id: NodeId, group: &Group, arrival: &Arrival) -> Searched<()> {
        let mut found = std::mem::take(&mut self.workspace.found);
        for candidate in found.iter() {
            match group.pending {
                Some(_) => self.await_absence(id, group, &candidate, arrival)?,
                None => self.matched(id, group, candidate.numbers[0], candidate.parts, self.end(arrival.instance)),
            }
        }
        found.clear();
        self.workspace.found = found;
        Ok(())
    }

    /// The positive parts are complete, and the match starts to wait for its absence.
    #[inline(never)]
    fn await_absence(&mut self, id: NodeId, group: &Group, found: &Candidate, arrival: &Arrival) -> Searched<()> {
        let Some(pending) = group.pending else { return Ok(()) };
        if self.finder(id, group).is_contradicted(found.parts, |absence| absence.gap == Gap::Around)? {
            return Ok(());
        }

        let start = match group.spec.absent_for {
            Some(_) => self.end(arrival.instance),
            None => found.parts.iter().map(|part| self.begin(*part)).min().unwrap_or(self.now),
        };
        // A lone event's absence goes by the event's number, by which the opposite node's matches find it.
        let is_lone = group.spec.positives == 1 && matches!(arrival.instance, Instance::Event(_));
        let (number, time) =
            (if is_lone { arrival.number } else { self.next_number() }, expiry(group.spec.longest_wait(), start));
        self.push(pending, [number, found.numbers[0]], time, found.parts);
        self.set_timer(time, false, number, id);
        Ok(())
    }

    fn set_timer(&mut self, time: i64, is_watch: bool, number: u64, node: NodeId) {
        if time != NEVER {
            self.workspace.timers.push(Timer::new(time, is_watch, number, node, self.partition_id));
        }
    }

    #[inline(always)]
    fn matched(&mut self, id: NodeId, group: &Group, first: u64, parts: &[Instance], end: Position) {
        match group.watched {
            Some(watched) => self.partition.buffers[watched].discard(first, &mut self.workspace.arena),
            None => {
                let joined = self.workspace.arena.join(parts, end);
                self.make(id, joined);
            }
        }
    }

    /// The deadline of an absence or of an `UNMATCHED` instance has come, unless it was cancelled.
    pub fn ring(&mut self, timer: Timer) {
        let Some(group) = self.graph.nodes[timer.node()].group() else { return };
        match timer
            .buffer(self.graph)
            .and_then(|buffer| self.partition.buffers[buffer].remove(timer.number(), &mut self.workspace.arena))
        {
            Some(entry) if timer.is_watch() => {
                let padded = self.workspace.arena.pad(entry.parts[0], 0, group.spec.members, self.now);
                self.make(timer.node(), padded);
            }
            Some(entry) => self.matched(timer.node(), group, entry.first, &entry.parts, self.now),
            None => {}
        }
    }
}
