//! One event's or deadline's way up through the nodes, within one partition.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use epl::ast::Use;
use smallvec::SmallVec;

use super::found::{Candidate, Found};
use super::graph::{Graph, NodeKind};
use super::group::{Absence, Group, NodeId, StoreId};
use super::instance::{Binding, Instance, Surroundings};
use super::recycler::Recycler;
use super::search::{Explosion, Finder};
use super::store::{Entry, Store};
use super::way::{StopKind, Way};
use crate::expr::{Eval, Faults};
use crate::flow::Position;
use crate::ops::Alarm;
use crate::plan::{Gap, GroupSpec};
use crate::time::NEVER;

/// How many instances may be tried for each match that `max_matches` allows.
const TRIES_PER_MATCH: usize = 100;

/// A row of RTE-CEP's instance partition table.
#[derive(Clone, Default)]
pub struct Partition {
    pub scope: u32,
    pub stores: Box<[Store]>,
    /// The rules without `EACH` that have reported here.
    pub done: Vec<usize>,
    pub dropped: Vec<Dropped>,
    pub idle_at: i64,
    pub alarm: Alarm,
}

impl Partition {
    pub fn new(scope: u32, stores: usize) -> Self {
        Self { scope, stores: vec![Store::default(); stores].into(), ..Self::default() }
    }

    /// Empties those that the node shares with no other.
    pub fn clear_stores_of(&mut self, node: NodeId, graph: &Graph) {
        let Some(group) = graph.nodes[node].group() else { return };
        let all = group.stores.iter().chain([&group.pending, &group.watched]).flatten();
        all.filter(|store| !graph.stores[**store].is_shared).for_each(|store| self.stores[*store] = Store::default());
    }
}

/// A node's state in a partition was dropped. The node rests for its `WITHIN`, or it would explode again at once.
#[derive(Clone)]
pub struct Dropped {
    pub node: NodeId,
    pub floor: u64,
    pub until: i64,
}

/// Ordered as they fire: an `UNMATCHED` instance gets its last chance from the absences of its instant.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Timer {
    pub time: i64,
    pub is_watch: bool,
    pub number: u64,
    pub node: NodeId,
    pub partition: u32,
}

#[derive(Clone, Copy, Default)]
pub struct StoreCounts {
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
pub struct Detector {
    /// Per node, the instances that it has made on this way up, with their numbers.
    pub made: Vec<Vec<(u64, Instance)>>,
    /// The nodes that have made any.
    pub makers: Vec<NodeId>,
    pub timers: BinaryHeap<Reverse<Timer>>,
    pub last_number: u64,
    pub counts: Vec<StoreCounts>,
    pub exceeded: Vec<(NodeId, Limit)>,
    pub faults: Vec<(NodeId, Faults)>,
    /// Empty, and kept for its allocation.
    pub found: Found,
    pub recycler: Recycler,
    pub max_matches: usize,
    pub max_instances: usize,
}

pub struct Pass<'a> {
    pub graph: &'a Graph,
    pub detector: &'a mut Detector,
    pub partition: &'a mut Partition,
    pub partition_id: u32,
    pub surroundings: Surroundings<'a>,
    pub now: Position,
    pub eval: &'a mut Eval,
}

/// An instance and the parts of one node that it fits.
pub struct Arrival<'a> {
    pub number: u64,
    pub instance: &'a Instance,
    pub places: &'a [usize],
}

pub fn expiry(within: Option<i64>, from: Position) -> i64 {
    within.map_or(NEVER, |within| from.time + within)
}

impl Pass<'_> {
    /// Runs the nodes, which are ascending.
    pub fn rise(&mut self, nodes: &[NodeId]) {
        nodes.iter().for_each(|id| self.visit(*id));
    }

    /// As [`rise`](Self::rise), for an event that has entered at one leaf.
    #[inline(always)]
    pub fn follow(&mut self, way: &Way, number: u64, instance: &Instance) {
        let (begin, has_dropped) = (instance.begin(), !self.partition.dropped.is_empty());
        for stop in &way.stops {
            let places = match &stop.kind {
                StopKind::Above if self.detector.makers.len() <= usize::from(way.lists_event) => continue,
                StopKind::Above | StopKind::Mixed => {
                    self.visit(stop.node);
                    continue;
                }
                _ if expiry(stop.within, begin) <= self.now.time || (has_dropped && self.is_resting(stop.node)) => {
                    continue;
                }
                StopKind::Waiting(waiting) => {
                    let are_held = |needed: &[StoreId]| {
                        needed.iter().fold(true, |all, store| all & (self.partition.stores[*store].len() > 0))
                    };
                    if !waiting.needed.as_deref().is_some_and(are_held) {
                        if let Some(store) = waiting.store {
                            self.keep(store, waiting.keeps_newest, number, instance);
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
    pub fn fill_shared_stores(&mut self) {
        for maker in 0..self.detector.makers.len() {
            let id = self.detector.makers[maker];
            for &store in &self.graph.nodes[id].feeds {
                for index in 0..self.detector.made[id].len() {
                    let (number, instance) = self.detector.made[id][index].clone();
                    self.hold(store, number, &instance);
                }
            }
        }
    }

    /// Notes the trouble met since the last call as this node's.
    #[inline(always)]
    pub fn blame(&mut self, id: NodeId) {
        if !self.eval.faults.is_empty() {
            self.detector.faults.push((id, std::mem::take(&mut self.eval.faults)));
        }
    }

    pub fn next_number(&mut self) -> u64 {
        self.detector.last_number += 1;
        self.detector.last_number
    }

    #[inline(always)]
    fn make(&mut self, id: NodeId, instance: Instance) {
        let number = self.next_number();
        self.list(id, number, instance);
    }

    /// Notes an instance as made by the node. A node makes all of its instances in one go.
    #[inline(always)]
    pub fn list(&mut self, id: NodeId, number: u64, instance: Instance) {
        if self.detector.makers.last() != Some(&id) {
            self.detector.makers.push(id);
        }
        self.detector.made[id].push((number, instance));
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
        self.partition.clear_stores_of(id, self.graph);
        let (floor, until) = (self.next_number(), self.now.time + group.spec.within.unwrap_or(0));
        self.partition.dropped.retain(|dropped| dropped.node != id);
        self.partition.dropped.push(Dropped { node: id, floor, until });
        self.detector.made[id].clear();
        self.detector.exceeded.push((id, limit));
    }

    #[inline(always)]
    pub fn hold(&mut self, store: StoreId, number: u64, instance: &Instance) {
        let plan = &self.graph.stores[store];
        let expires = expiry(plan.within, if plan.is_negated { instance.end() } else { instance.begin() });
        self.expire(store);
        if expires > self.now.time {
            self.push(store, Entry::single(number, expires, instance));
        }
    }

    #[inline(always)]
    pub fn expire(&mut self, store: StoreId) {
        if self.partition.stores[store].starts_with_stale(self.now.time) {
            self.detector.counts[store].expired +=
                self.partition.stores[store].expire(self.now.time, &mut self.detector.recycler);
        }
    }

    #[inline(always)]
    pub fn push(&mut self, store: StoreId, entry: Entry) {
        let own = &mut self.partition.stores[store];
        own.push(entry);
        if own.len() > self.detector.max_instances {
            self.drop_store(store);
        }
    }

    #[cold]
    fn drop_store(&mut self, store: StoreId) {
        self.partition.stores[store] = Store::default();
        self.graph.stores[store].readers.iter().for_each(|reader| self.drop_state(*reader, Limit::Instances));
    }

    fn either(&mut self, id: NodeId, spec: &GroupSpec, children: &[NodeId]) {
        let mut offset = 0;
        for (place, (part, child)) in spec.parts.iter().zip(children).enumerate() {
            for index in 0..self.detector.made[*child].len() {
                let instance = &self.detector.made[*child][index].1;
                let mut binding = Binding::new(&[], children.len(), self.surroundings);
                binding.parts[place] = Some(instance);
                let passes = spec.conditions.iter().all(|condition| condition.holds(&binding, self.eval));
                drop(binding);
                if passes && expiry(spec.within, instance.begin()) > self.now.time {
                    self.make(id, instance.padded(offset, spec.members, instance.end()));
                }
            }
            offset += part.node.members();
        }
    }

    /// A `SEQ` or an `AND` takes what its children have made.
    fn combine(&mut self, id: NodeId, group: &Group) -> Result<(), Explosion> {
        let made = |pass: &Self, part: usize| pass.detector.made[group.children[part]].len();
        for absence in &group.absences {
            for index in 0..made(self, absence.part) {
                let (number, instance) = self.detector.made[group.children[absence.part]][index].clone();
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
                let (number, instance) = self.detector.made[group.children[part]][index].clone();
                if expiry(group.spec.within, instance.begin()) > self.now.time {
                    self.take_positive(id, group, &Arrival { number, instance: &instance, places })?;
                }
            }
        }
        Ok(())
    }

    /// Gets the node's stores ready to be read.
    #[inline]
    pub fn finder<'a>(&'a mut self, id: NodeId, group: &'a Group) -> Finder<'a> {
        let mut held = 0;
        for &store in group.stores.iter().flatten() {
            self.expire(store);
            self.partition.stores[store].refresh(&self.graph.stores[store].indexes, self.surroundings, self.eval);
            held += self.partition.stores[store].len();
        }
        held += group.pending.map_or(0, |store| self.partition.stores[store].len());
        // Matches in proportion to what is held are no explosion.
        let most = self.detector.max_matches.saturating_add(held);
        Finder {
            group,
            floor: self.dropped(id).map_or(0, |dropped| dropped.floor),
            stores: &self.partition.stores,
            surroundings: self.surroundings,
            now: self.now.time,
            eval: self.eval,
            tries: most.saturating_mul(TRIES_PER_MATCH),
            most_candidates: most.saturating_sub(self.detector.made[id].len()),
        }
    }

    fn take_negated(&mut self, id: NodeId, group: &Group, absence: &Absence, number: u64, instance: Instance) {
        if let Some(pending) =
            group.pending.filter(|pending| absence.gap.looks_ahead() && self.partition.stores[*pending].len() > 0)
        {
            let cancelled = match group
                .opposite
                .filter(|_| self.partition.dropped.is_empty() && instance.begin() == instance.end())
            {
                Some(opposite) => {
                    self.detector.made[opposite].iter().map(|(_, found)| found.member(0).0[0].number).collect()
                }
                None => self.contradicted_by(id, group, absence, pending, &instance),
            };
            cancelled.into_iter().for_each(|number| drop(self.partition.stores[pending].remove(number)));
        }
        if let Some(store) = group.stores[absence.part].filter(|store| !self.graph.stores[*store].is_shared) {
            self.hold(store, number, &instance);
        }
    }

    fn contradicted_by(
        &mut self,
        id: NodeId,
        group: &Group,
        absence: &Absence,
        pending: StoreId,
        instance: &Instance,
    ) -> Vec<u64> {
        self.partition.stores[pending].refresh(&self.graph.stores[pending].indexes, self.surroundings, self.eval);
        let mut finder = self.finder(id, group);
        let (parts, surroundings) = (group.children.len(), finder.surroundings);
        let mut alone = Binding::new(&[], parts, surroundings);
        alone.parts[absence.part] = Some(instance);
        let waiting = finder.stores[pending].select(absence.pending_probe.as_ref(), &alone, finder.eval).iter();
        let is_contradicted = |entry: &&Entry| {
            let is_in_time = absence.gap == Gap::Around || entry.parts.iter().all(|part| part.end() < instance.end());
            entry.is_usable(finder.now, 0)
                && is_in_time
                && finder.counts_against(absence, instance, &Binding::new(&entry.parts, parts, surroundings))
        };
        waiting.filter(is_contradicted).map(|entry| entry.number).collect()
    }

    #[inline(never)]
    fn take_positive(&mut self, id: NodeId, group: &Group, arrival: &Arrival) -> Result<(), Explosion> {
        let spec = &group.spec;
        if let Some(watched) = group.watched.filter(|_| arrival.places[0] == 0) {
            let time = expiry(spec.within, arrival.instance.begin());
            self.push(watched, Entry::single(arrival.number, time, arrival.instance));
            self.set_timer(time, true, arrival.number, id);
        }
        if spec.using == Use::Next {
            self.advance_runs(id, group, arrival).inspect_err(|_| self.detector.found.clear())?;
        } else {
            self.use_and_consume(id, group, arrival).inspect_err(|_| self.detector.found.clear())?;
        }
        if let Some(capacity) = spec.capacity.filter(|_| group.keeps_newest.is_none()) {
            for place in arrival.places {
                self.enforce_capacity(group, *place, capacity);
            }
        }
        if self.detector.found.is_empty() { Ok(()) } else { self.conclude_all(id, group, arrival) }
    }

    #[inline(never)]
    fn conclude_all(&mut self, id: NodeId, group: &Group, arrival: &Arrival) -> Result<(), Explosion> {
        let mut found = std::mem::take(&mut self.detector.found);
        for candidate in found.iter() {
            match group.pending {
                Some(pending) => self.await_absence(id, group, pending, &candidate, arrival)?,
                None => self.matched(id, group, candidate.numbers[0], candidate.parts, arrival.instance.end()),
            }
        }
        found.clear();
        self.detector.found = found;
        Ok(())
    }

    /// The positive parts are complete, and the match starts to wait for its absence.
    #[inline(never)]
    fn await_absence(
        &mut self,
        id: NodeId,
        group: &Group,
        pending: StoreId,
        candidate: &Candidate,
        arrival: &Arrival,
    ) -> Result<(), Explosion> {
        let binding = Binding::new(candidate.parts, group.children.len(), self.surroundings);
        if self.finder(id, group).is_contradicted(&binding, |absence| absence.gap == Gap::Around)? {
            return Ok(());
        }
        drop(binding);
        let begin = candidate.parts.iter().map(Instance::begin).min().unwrap_or(self.now);
        // A lone event's absence goes by the event's number, by which the opposite node's matches find it.
        let is_lone = group.spec.positives == 1 && matches!(arrival.instance, Instance::Event(_));
        let (number, time) =
            (if is_lone { arrival.number } else { self.next_number() }, expiry(group.spec.within, begin));
        self.push(pending, Entry::new(number, candidate.numbers[0], time, candidate.parts.into()));
        self.set_timer(time, false, number, id);
        Ok(())
    }

    fn set_timer(&mut self, time: i64, is_watch: bool, number: u64, node: NodeId) {
        if time != NEVER {
            self.detector.timers.push(Reverse(Timer { time, is_watch, number, node, partition: self.partition_id }));
        }
    }

    #[inline(always)]
    fn matched(&mut self, id: NodeId, group: &Group, first: u64, parts: &[Instance], end: Position) {
        match group.watched {
            Some(watched) => drop(self.partition.stores[watched].remove(first)),
            None => {
                let joined = self.detector.recycler.joined(parts, end);
                self.make(id, joined);
            }
        }
    }

    /// The deadline of an absence or of an `UNMATCHED` instance has come, unless it was cancelled.
    pub fn ring(&mut self, timer: Timer) {
        let Some(group) = self.graph.nodes[timer.node].group() else { return };
        let store = if timer.is_watch { group.watched } else { group.pending };
        match store.and_then(|store| self.partition.stores[store].remove(timer.number)) {
            Some(entry) if timer.is_watch => {
                self.make(timer.node, entry.parts[0].padded(0, group.spec.members, self.now))
            }
            Some(entry) => self.matched(timer.node, group, entry.first, &entry.parts, self.now),
            None => {}
        }
    }
}
