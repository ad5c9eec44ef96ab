//! Use, consumption and capacity: which of an arrival's combinations become matches, and what stays held.

use epl::ast::Use;
use smallvec::SmallVec;

use super::detect::{Arrival, Pass, expiry};
use super::group::{Absence, Group, NodeId, SearchStep};
use super::instance::{Binding, Instance};
use super::search::{Candidate, Explosion, Finder};
use super::store::Entry;

impl Pass<'_> {
    /// Leaves the arrival's matches in `found`.
    #[inline]
    pub fn use_and_consume(&mut self, id: NodeId, group: &Group, arrival: &Arrival) -> Result<(), Explosion> {
        if arrival.places.iter().any(|place| self.may_complete(group, *place)) && self.choose(id, group, arrival)? {
            return Ok(());
        }
        for store in arrival.places.iter().filter_map(|place| group.stores[*place]) {
            if !self.graph.stores[store].is_shared {
                // Making room first keeps a full store from growing.
                if group.keeps_newest.is_some_and(|capacity| self.partition.stores[store].len() >= capacity) {
                    self.partition.stores[store].discard_oldest();
                    self.detector.counts[store].evicted += 1;
                }
                self.hold(store, arrival.number, arrival.instance);
            }
        }
        Ok(())
    }

    /// Whether every part that an arrival in `place` would search holds something.
    #[inline(always)]
    fn may_complete(&self, group: &Group, place: usize) -> bool {
        let is_held =
            |step: &SearchStep| group.stores[step.part].is_some_and(|store| self.partition.stores[store].len() > 0);
        group.searches[place].as_ref().is_some_and(|search| search.steps.iter().all(is_held))
    }

    /// Returns whether the arrival was consumed.
    fn choose(&mut self, id: NodeId, group: &Group, arrival: &Arrival) -> Result<bool, Explosion> {
        let (spec, mut found) = (&group.spec, std::mem::take(&mut self.detector.found));
        for &place in arrival.places {
            if self.may_complete(group, place) {
                self.finder(id, group).search(place, arrival.number, arrival.instance, &mut found)?;
            }
        }
        if found.len() > 1 {
            found.sort_by(|a, b| a.numbers.cmp(&b.numbers));
            match spec.using {
                Use::First => found.truncate(1),
                Use::Last => drop(found.drain(..found.len() - 1)),
                _ => {}
            }
        }
        let is_consumed = spec.deletes && !found.is_empty();
        if is_consumed {
            found.iter().for_each(|candidate| self.consume(group, candidate));
        }
        self.detector.found = found;
        Ok(is_consumed)
    }

    fn consume(&mut self, group: &Group, candidate: &Candidate) {
        let stores = &group.stores[..group.spec.positives];
        for (part, (instance, number)) in candidate.parts.iter().zip(&candidate.numbers).enumerate() {
            let holders = if group.repeats_a_type { stores } else { &stores[part..=part] };
            let mut discard =
                |number| holders.iter().flatten().for_each(|store| self.partition.stores[*store].discard(number));
            if group.spec.parts[part].at_least.is_some() {
                instance.events().for_each(|event| discard(event.number));
            } else {
                discard(*number);
            }
        }
    }

    /// `USE NEXT`: the arrival joins every run that waits for it, and may start its own.
    pub fn advance_runs(&mut self, id: NodeId, group: &Group, arrival: &Arrival) -> Result<(), Explosion> {
        let mut joined = SmallVec::new();
        for &place in arrival.places.iter().rev() {
            let waiting = place.checked_sub(1).and_then(|before| group.stores[before]);
            if waiting.is_some_and(|waiting| self.partition.stores[waiting].len() == 0) {
                continue;
            }
            joined.clear();
            self.find_runs(id, group, place, arrival.instance, &mut joined)
                .inspect_err(|_| self.detector.found.clear())?;
            for &number in &joined {
                let new_run = || {
                    Some(Entry::new(
                        0,
                        arrival.number,
                        expiry(group.spec.within, arrival.instance.begin()),
                        SmallVec::new(),
                    ))
                };
                let Some(mut run) =
                    waiting.map_or_else(new_run, |waiting| self.partition.stores[waiting].remove(number))
                else {
                    continue;
                };
                if let Some(store) = group.stores[place] {
                    run.parts.push(arrival.instance.clone());
                    let number = self.next_number();
                    self.expire(store);
                    self.push(store, Entry::new(number, run.first, run.expires, run.parts));
                } else {
                    let mut found = Candidate { numbers: SmallVec::from_slice(&[run.first]), parts: SmallVec::new() };
                    while let Some(part) = run.parts.pop() {
                        found.parts.push(part);
                    }
                    found.parts.reverse();
                    found.parts.push(arrival.instance.clone());
                    self.detector.found.push(found);
                }
            }
        }
        if self.detector.found.len() > 1 {
            self.detector.found.sort_by_key(|candidate| candidate.numbers[0]);
        }
        Ok(())
    }

    /// The numbers of the runs that take `instance` in `place`. In the first place, one number for a new run.
    #[inline]
    fn find_runs(
        &mut self,
        id: NodeId,
        group: &Group,
        place: usize,
        instance: &Instance,
        joined: &mut SmallVec<[u64; 4]>,
    ) -> Result<(), Explosion> {
        let Some(search) = &group.searches[place] else { return Ok(()) };
        let is_next = |run: &Entry, now| run.is_usable(now, 0) && run.parts[place - 1].end() < instance.begin();
        let waiting = place.checked_sub(1).and_then(|before| group.stores[before]);
        if search.checks.is_empty() && group.absences.is_empty() {
            match waiting {
                Some(waiting) => {
                    self.expire(waiting);
                    for run in self.partition.stores[waiting].iter() {
                        if is_next(run, self.now.time) {
                            joined.push(run.number);
                        }
                    }
                }
                None => joined.push(0),
            }
            return Ok(());
        }
        let mut finder = self.finder(id, group);
        let mut binding = Binding::new(&[], group.children.len(), finder.surroundings);
        binding.parts[place] = Some(instance);
        let fits = |finder: &mut Finder, binding: &Binding| {
            let is_due = |absence: &Absence| !absence.gap.looks_ahead() && absence.decidable_at == place;
            Ok(finder.passes(&search.checks, binding) && !finder.is_contradicted(binding, is_due)?)
        };
        let Some(waiting) = waiting else {
            joined.extend(fits(&mut finder, &binding)?.then_some(0));
            return Ok(());
        };
        for run in finder.stores[waiting].select(search.probe.as_ref(), &binding, finder.eval).iter() {
            if is_next(run, finder.now) {
                binding.parts.iter_mut().zip(&run.parts).for_each(|(part, held)| *part = Some(held));
                if fits(&mut finder, &binding)? {
                    joined.push(run.number);
                }
            }
        }
        Ok(())
    }

    #[inline]
    pub fn enforce_capacity(&mut self, group: &Group, place: usize, capacity: usize) {
        let Some(id) = group.stores[place].filter(|store| self.partition.stores[*store].len() > capacity) else {
            return;
        };
        let (store, counts) = (&mut self.partition.stores[id], &mut self.detector.counts[id]);
        if group.spec.within.is_some() {
            counts.expired += store.expire_all(self.now.time);
        }
        while store.len() > capacity {
            let least = match &group.spec.parts[place].aging {
                None if group.spec.using == Use::Next => store.iter().min_by_key(|run| run.first),
                None => store.iter().next(),
                Some(aging) => {
                    let age = |entry: &Entry| {
                        aging.value(
                            &Binding::new(&entry.parts[entry.parts.len() - 1..], 1, self.surroundings),
                            self.eval,
                        )
                    };
                    // An instance without the field is the first to go.
                    let order = |a: &crate::Value, b: &crate::Value| {
                        b.is_null().cmp(&a.is_null()).then_with(|| a.sort_order(b))
                    };
                    store.iter().zip(store.iter().map(age)).min_by(|a, b| order(&a.1, &b.1)).map(|(entry, _)| entry)
                }
            };
            let Some(number) = least.map(|entry| entry.number) else { break };
            store.discard(number);
            counts.evicted += 1;
        }
    }
}
