//! Use, consumption and capacity: which of an arrival's combinations become matches, and what stays held.

use epl::ast::Use;
use smallvec::SmallVec;

use super::arena::{Arena, Instance};
use super::binding::alone_in;
use super::buffer::Buffer;
use super::detect::{Arrival, Pass, Workspace, expiry};
use super::entry::Entry;
use super::found::Candidate;
use super::group::{Absence, BufferId, Group, NodeId, SearchStep};
use super::search::{Finder, Searched};
use crate::value::Value;

type Numbers = SmallVec<[u64; 4]>;

impl Pass<'_> {
    /// Leaves the arrival's matches in `found`.
    #[inline]
    pub fn use_and_consume(&mut self, id: NodeId, group: &Group, arrival: &Arrival) -> Searched<()> {
        if arrival.places.iter().any(|place| self.may_complete(group, *place)) && self.choose(id, group, arrival)? {
            return Ok(());
        }
        for buffer in arrival.places.iter().filter_map(|place| group.buffers[*place]) {
            if !self.graph.buffers[buffer].is_shared {
                self.keep(buffer, group.keeps_newest, arrival.number, arrival.instance);
            }
        }
        Ok(())
    }

    /// Holds an instance in a node's own buffer. With `keeps_newest`, nothing there ever expires.
    #[inline(always)]
    pub fn keep(&mut self, buffer: BufferId, keeps_newest: Option<usize>, number: u64, instance: Instance) {
        let (own, arena) = (&mut self.partition.buffers[buffer], &mut self.workspace.arena);
        // Making room first keeps a full buffer from growing.
        if keeps_newest.is_some_and(|capacity| own.len() >= capacity) {
            self.workspace.counts[buffer].evicted += 1;
            if own.replace_sole(number, instance, arena) {
                return;
            }
            let oldest = own.iter().next().map(|oldest| oldest.number);
            oldest.into_iter().for_each(|oldest| own.discard(oldest, arena));
        }
        self.hold(buffer, number, instance);
    }

    /// Whether every part that an arrival in `place` would search holds something.
    #[inline(always)]
    fn may_complete(&self, group: &Group, place: usize) -> bool {
        let is_held =
            |step: &SearchStep| group.buffers[step.part].is_some_and(|buffer| self.partition.buffers[buffer].len() > 0);
        group.searches[place].as_ref().is_some_and(|search| search.steps.iter().all(is_held))
    }

    /// Returns whether the arrival was consumed.
    #[inline(never)]
    fn choose(&mut self, id: NodeId, group: &Group, arrival: &Arrival) -> Searched<bool> {
        for &place in arrival.places {
            if !self.try_sole_combination(id, group, place, arrival) && self.may_complete(group, place) {
                let mut found = std::mem::take(&mut self.workspace.found);
                self.finder(id, group).search(place, arrival.number, arrival.instance, &mut found)?;
                self.workspace.found = found;
            }
        }
        let Workspace { found, arena, .. } = &mut *self.workspace;
        found.choose(group.spec.using);
        let is_consumed = group.spec.deletes && !found.is_empty();
        if is_consumed {
            found
                .iter()
                .for_each(|candidate| consume(self.partition.buffers, group, &candidate, arrival.number, arena));
        }
        Ok(is_consumed)
    }

    /// Where each other part holds one instance, there is nothing to search. Returns whether that is so.
    #[inline(always)]
    fn try_sole_combination(&mut self, id: NodeId, group: &Group, place: usize, arrival: &Arrival) -> bool {
        let (spec, found, arena) = (&*group.spec, &mut self.workspace.found, &self.workspace.arena);
        let is_within_limits = self.partition.dropped.is_empty()
            && self.workspace.made[id].len() + found.len() < self.workspace.max_matches;
        let Some(search) = group.searches[place].as_ref().filter(|_| group.is_straightforward && is_within_limits)
        else {
            return false;
        };
        for (part, buffer) in group.buffers[..spec.positives].iter().enumerate() {
            let sole = || {
                buffer
                    .and_then(|buffer| self.partition.buffers[buffer].sole())
                    .filter(|entry| entry.is_usable(self.now.time, 0))
            };
            if part == place {
                found.push(arrival.number, arrival.instance);
            } else if let Some(entry) = sole() {
                found.push(entry.number, entry.parts[0]);
            } else {
                found.abandon();
                return false;
            }
        }
        let parts = found.open_parts();
        let is_in_order =
            !group.is_sequence() || parts.windows(2).all(|pair| arena.end(pair[0]) < arena.begin(pair[1]));
        let mut passes = || {
            let binding = self.surroundings.bind(parts, arena);
            let checks = search.checks.iter().chain(search.steps.iter().flat_map(|step| &step.checks));
            checks.chain(&search.final_checks).all(|condition| condition.holds(&binding, self.eval))
        };
        if is_in_order && (spec.conditions.is_empty() || passes()) {
            found.accept()
        } else {
            found.abandon()
        }
        true
    }

    /// `USE NEXT`: the arrival joins every run that waits for it, and may start its own.
    #[inline(always)]
    pub fn advance_runs(&mut self, id: NodeId, group: &Group, arrival: &Arrival) -> Searched<()> {
        let is_unconditional =
            group.is_straightforward && group.spec.conditions.is_empty() && group.absences.is_empty();
        for &place in arrival.places.iter().rev() {
            let Some(waiting) = place.checked_sub(1).and_then(|before| group.buffers[before]) else {
                if is_unconditional || !self.find_runs(id, group, place, arrival.instance)?.is_empty() {
                    self.start_run(group, place, arrival);
                }
                continue;
            };
            if is_unconditional {
                // As a rule it joins them all, and they can then be taken from the front.
                let (now, begin) = (self.now.time, self.begin(arrival.instance));
                let is_next = |run: &Entry, arena: &Arena| run.expires > now && arena.end(run.parts[place - 1]) < begin;
                self.expire(waiting);
                while let Some(run) =
                    self.partition.buffers[waiting].remove_first_if(&mut self.workspace.arena, is_next)
                {
                    self.extend_run(group, place, run, arrival);
                }
            }
            if self.partition.buffers[waiting].len() > 0 {
                for number in self.find_runs(id, group, place, arrival.instance)? {
                    if let Some(run) = self.partition.buffers[waiting].remove(number, &mut self.workspace.arena) {
                        self.extend_run(group, place, run, arrival);
                    }
                }
            }
        }
        self.workspace.found.choose(Use::Next);
        Ok(())
    }

    #[inline(always)]
    fn start_run(&mut self, group: &Group, place: usize, arrival: &Arrival) {
        let Some(buffer) = group.buffers[place] else {
            self.workspace.found.push(arrival.number, arrival.instance);
            return self.workspace.found.accept();
        };
        let (number, expires) = (self.next_number(), expiry(group.spec.within, self.begin(arrival.instance)));
        self.expire(buffer);
        self.push(buffer, [number, arrival.number], expires, &[arrival.instance]);
    }

    #[inline(always)]
    fn extend_run(&mut self, group: &Group, place: usize, mut run: Entry, arrival: &Arrival) {
        let first = run.first;
        if let Some(buffer) = group.buffers[place] {
            let number = self.next_number();
            self.expire(buffer);
            run.parts.push(arrival.instance);
            self.push(buffer, [number, first], run.expires, &run.parts);
        } else {
            // Runs are ordered by their first parts alone.
            let found = &mut self.workspace.found;
            run.parts.iter().for_each(|part| found.push(first, *part));
            found.push(first, arrival.instance);
            found.accept();
        }
    }

    /// The numbers of the runs that take `instance` in `place`. In the first place, one number for a new run.
    #[inline(never)]
    fn find_runs(&mut self, id: NodeId, group: &Group, place: usize, instance: Instance) -> Searched<Numbers> {
        let mut joined = SmallVec::new();
        let Some(search) = &group.searches[place] else { return Ok(joined) };

        let waiting = place.checked_sub(1).and_then(|before| group.buffers[before]);

        let mut finder = self.finder(id, group);
        let mut parts = alone_in(place, group.children.len(), instance);
        let fits = |finder: &mut Finder, parts: &[Instance]| {
            let is_due = |absence: &Absence| !absence.gap.looks_ahead() && absence.decidable_at == place;
            Ok(finder.passes(&search.checks, parts) && !finder.is_contradicted(parts, is_due)?)
        };
        let Some(waiting) = waiting else {
            joined.extend(fits(&mut finder, &parts)?.then_some(0));
            return Ok(joined);
        };
        for run in finder.select(waiting, search.probe.as_ref(), &parts).iter() {
            if run.is_usable(finder.now, 0) && finder.arena.end(run.parts[place - 1]) < finder.arena.begin(instance) {
                parts[..place].copy_from_slice(&run.parts);
                if fits(&mut finder, &parts)? {
                    joined.push(run.number);
                }
            }
        }
        Ok(joined)
    }

    #[inline]
    pub fn enforce_capacity(&mut self, group: &Group, place: usize, capacity: usize) {
        let Some(id) = group.buffers[place].filter(|buffer| self.partition.buffers[*buffer].len() > capacity) else {
            return;
        };
        let (buffer, counts, arena) =
            (&mut self.partition.buffers[id], &mut self.workspace.counts[id], &mut self.workspace.arena);
        if group.spec.within.is_some() {
            counts.expired += buffer.expire_all(self.now.time, arena);
        }
        while buffer.len() > capacity {
            let least = match &group.spec.parts[place].aging {
                None if group.spec.using == Use::Next => buffer.iter().min_by_key(|run| run.first),
                None => buffer.iter().next(),
                Some(aging) => {
                    let age = |entry: &Entry| {
                        aging.value(&self.surroundings.bind(&entry.parts[entry.parts.len() - 1..], arena), self.eval)
                    };
                    // An instance without the field is the first to go.
                    let order = |a: &Value, b: &Value| b.is_null().cmp(&a.is_null()).then_with(|| a.sort_order(b));
                    buffer.iter().zip(buffer.iter().map(age)).min_by(|a, b| order(&a.1, &b.1)).map(|(entry, _)| entry)
                }
            };
            let Some(number) = least.map(|entry| entry.number) else { break };
            buffer.discard(number, arena);
            counts.evicted += 1;
        }
    }
}

/// Takes a match's instances out of the node's buffers. The arrival is in none yet.
#[inline(always)]
fn consume(buffers: &mut [Buffer], group: &Group, candidate: &Candidate, arrival: u64, arena: &mut Arena) {
    let own = &group.buffers[..group.spec.positives];
    if group.is_straightforward && !group.repeats_a_type {
        for (buffer, &number) in own.iter().zip(candidate.numbers) {
            if let Some(buffer) = buffer.filter(|_| number != arrival) {
                buffers[buffer].discard(number, arena);
            }
        }
        return;
    }
    for (part, (instance, number)) in candidate.parts.iter().zip(candidate.numbers).enumerate() {
        let holders = if group.repeats_a_type { own } else { &own[part..=part] };
        let numbers: Numbers = match group.spec.parts[part].at_least {
            Some(_) => arena.events_of(*instance).map(|event| arena.event(event).number).collect(),
            None => smallvec::smallvec![*number],
        };
        for number in numbers {
            holders.iter().flatten().for_each(|buffer| buffers[*buffer].discard(number, arena));
        }
    }
}
