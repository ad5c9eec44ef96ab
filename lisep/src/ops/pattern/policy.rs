//! Use, consumption and capacity: which of an arrival's combinations become matches, and what stays held.

use epl::ast::Use;
use smallvec::SmallVec;

use super::detect::{Arrival, Pass, expiry};
use super::found::Candidate;
use super::group::{Absence, Group, NodeId, SearchStep, StoreId};
use super::instance::{Binding, Held, Instance};
use super::search::{Explosion, Finder};
use super::store::{Entry, Store};

impl Pass<'_> {
    /// Leaves the arrival's matches in `found`.
    #[inline]
    pub fn use_and_consume(&mut self, id: NodeId, group: &Group, arrival: &Arrival) -> Result<(), Explosion> {
        if arrival.places.iter().any(|place| self.may_complete(group, *place)) && self.choose(id, group, arrival)? {
            return Ok(());
        }
        for store in arrival.places.iter().filter_map(|place| group.stores[*place]) {
            if !self.graph.stores[store].is_shared {
                self.keep(store, group.keeps_newest, arrival.number, arrival.instance);
            }
        }
        Ok(())
    }

    /// Holds an instance in a node's own store. With `keeps_newest`, nothing there ever expires.
    #[inline(always)]
    pub fn keep(&mut self, store: StoreId, keeps_newest: Option<usize>, number: u64, instance: &Instance) {
        let own = &mut self.partition.stores[store];
        // Making room first keeps a full store from growing.
        if keeps_newest.is_some_and(|capacity| own.len() >= capacity) {
            self.detector.counts[store].evicted += 1;
            if let Some(replaced) = own.replace_sole(number, instance) {
                return self.detector.recycler.take(replaced);
            }
            if let Some(oldest) = own.remove_oldest() {
                oldest.parts.for_each(|part| self.detector.recycler.take(part));
            }
        }
        self.hold(store, number, instance);
    }

    /// Whether every part that an arrival in `place` would search holds something.
    #[inline(always)]
    fn may_complete(&self, group: &Group, place: usize) -> bool {
        let is_held =
            |step: &SearchStep| group.stores[step.part].is_some_and(|store| self.partition.stores[store].len() > 0);
        group.searches[place].as_ref().is_some_and(|search| search.steps.iter().all(is_held))
    }

    /// Returns whether the arrival was consumed.
    #[inline(never)]
    fn choose(&mut self, id: NodeId, group: &Group, arrival: &Arrival) -> Result<bool, Explosion> {
        for &place in arrival.places {
            if !self.try_sole_combination(id, group, place, arrival) && self.may_complete(group, place) {
                let mut found = std::mem::take(&mut self.detector.found);
                self.finder(id, group).search(place, arrival.number, arrival.instance, &mut found)?;
                self.detector.found = found;
            }
        }
        let found = &mut self.detector.found;
        found.choose(group.spec.using);
        let is_consumed = group.spec.deletes && !found.is_empty();
        if is_consumed {
            found.iter().for_each(|candidate| consume(&mut self.partition.stores, group, &candidate, arrival.number));
        }
        Ok(is_consumed)
    }

    /// Where each other part holds one instance, there is nothing to search. Returns whether that is so.
    #[inline(always)]
    fn try_sole_combination(&mut self, id: NodeId, group: &Group, place: usize, arrival: &Arrival) -> bool {
        let (spec, found) = (&*group.spec, &mut self.detector.found);
        let is_within_limits =
            self.partition.dropped.is_empty() && self.detector.made[id].len() + found.len() < self.detector.max_matches;
        let Some(search) = group.searches[place].as_ref().filter(|_| group.is_straightforward && is_within_limits)
        else {
            return false;
        };
        for (part, store) in group.stores[..spec.positives].iter().enumerate() {
            let sole = || {
                store
                    .and_then(|store| self.partition.stores[store].sole())
                    .filter(|entry| entry.is_usable(self.now.time, 0))
            };
            if part == place {
                found.push(arrival.number, arrival.instance.clone());
            } else if let Some(entry) = sole() {
                found.push(entry.number, entry.parts[0].clone());
            } else {
                found.abandon();
                return false;
            }
        }
        let parts = found.open_parts();
        let is_in_order = !group.is_sequence() || parts.windows(2).all(|pair| pair[0].end() < pair[1].begin());
        let mut passes = || {
            let binding = Binding::new(parts, group.children.len(), self.surroundings);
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
    pub fn advance_runs(&mut self, id: NodeId, group: &Group, arrival: &Arrival) -> Result<(), Explosion> {
        let is_unconditional = group.spec.conditions.is_empty() && group.absences.is_empty();
        for &place in arrival.places.iter().rev() {
            let Some(waiting) = place.checked_sub(1).and_then(|before| group.stores[before]) else {
                if is_unconditional || !self.find_runs(id, group, place, arrival.instance)?.is_empty() {
                    self.start_run(group, place, arrival);
                }
                continue;
            };
            if is_unconditional {
                // As a rule it joins them all, and they can then be taken from the front.
                let (now, begin) = (self.now.time, arrival.instance.begins_at());
                let is_next = |run: &Entry| run.expires > now && run.parts[place - 1].end() < *begin;
                self.expire(waiting);
                while let Some(run) = self.partition.stores[waiting].remove_first_if(is_next) {
                    self.extend_run(group, place, run, arrival);
                }
            }
            if self.partition.stores[waiting].len() > 0 {
                self.extend_chosen_runs(id, group, place, waiting, arrival)?;
            }
        }
        self.detector.found.choose(Use::Next);
        Ok(())
    }

    #[inline(never)]
    fn extend_chosen_runs(
        &mut self,
        id: NodeId,
        group: &Group,
        place: usize,
        waiting: StoreId,
        arrival: &Arrival,
    ) -> Result<(), Explosion> {
        for number in self.find_runs(id, group, place, arrival.instance)? {
            if let Some(run) = self.partition.stores[waiting].remove(number) {
                self.extend_run(group, place, run, arrival);
            }
        }
        Ok(())
    }

    #[inline(always)]
    fn start_run(&mut self, group: &Group, place: usize, arrival: &Arrival) {
        let Some(store) = group.stores[place] else {
            self.detector.found.push(arrival.number, arrival.instance.clone());
            return self.detector.found.accept();
        };
        let (number, expires) = (self.next_number(), expiry(group.spec.within, arrival.instance.begin()));
        self.expire(store);
        self.push(store, Entry::new(number, arrival.number, expires, Held::One([arrival.instance.clone()])));
    }

    #[inline(always)]
    fn extend_run(&mut self, group: &Group, place: usize, run: Entry, arrival: &Arrival) {
        let Entry { first, expires, parts, .. } = run;
        if let Some(store) = group.stores[place] {
            let number = self.next_number();
            self.expire(store);
            self.push(store, Entry::new(number, first, expires, parts.followed_by(arrival.instance.clone())));
        } else {
            // Runs are ordered by their first parts alone.
            let found = &mut self.detector.found;
            parts.for_each(|part| found.push(first, part));
            found.push(first, arrival.instance.clone());
            found.accept();
        }
    }

    /// The numbers of the runs that take `instance` in `place`. In the first place, one number for a new run.
    #[inline(never)]
    fn find_runs(
        &mut self,
        id: NodeId,
        group: &Group,
        place: usize,
        instance: &Instance,
    ) -> Result<SmallVec<[u64; 4]>, Explosion> {
        let mut joined = SmallVec::new();
        let Some(search) = &group.searches[place] else { return Ok(joined) };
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
            return Ok(joined);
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
            return Ok(joined);
        };
        for run in finder.stores[waiting].select(search.probe.as_ref(), &binding, finder.eval).iter() {
            if is_next(run, finder.now) {
                binding.parts.iter_mut().zip(run.parts.iter()).for_each(|(part, held)| *part = Some(held));
                if fits(&mut finder, &binding)? {
                    joined.push(run.number);
                }
            }
        }
        Ok(joined)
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

/// Takes a match's instances out of the node's stores. The arrival is in none yet.
#[inline(always)]
fn consume(stores: &mut [Store], group: &Group, candidate: &Candidate, arrival: u64) {
    let own = &group.stores[..group.spec.positives];
    if group.is_straightforward && !group.repeats_a_type {
        for (store, &number) in own.iter().zip(candidate.numbers) {
            if let Some(store) = store.filter(|_| number != arrival) {
                stores[store].discard(number);
            }
        }
        return;
    }
    for (part, (instance, number)) in candidate.parts.iter().zip(candidate.numbers).enumerate() {
        let holders = if group.repeats_a_type { own } else { &own[part..=part] };
        let mut discard = |number| holders.iter().flatten().for_each(|store| _ = stores[*store].remove(number));
        if group.spec.parts[part].at_least.is_some() {
            instance.events().for_each(|event| discard(event.number));
        } else {
            discard(*number);
        }
    }
}
