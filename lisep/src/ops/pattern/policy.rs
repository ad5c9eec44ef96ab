//! Use, consumption and capacity: which of an arrival's combinations become matches, and what stays held.

use epl::ast::Use;
use smallvec::SmallVec;

use super::detect::{Arrival, Pass, expiry};
use super::group::{Absence, Group, NodeId};
use super::instance::{Binding, Instance};
use super::search::{Candidate, Explosion, Finder};
use super::store::Entry;

impl Pass<'_> {
    pub fn use_and_consume(
        &mut self,
        id: NodeId,
        group: &Group,
        arrival: &Arrival,
    ) -> Result<Vec<Candidate>, Explosion> {
        let spec = &group.spec;
        let mut found = Vec::new();
        if arrival.places.iter().any(|place| group.searches[*place].is_some()) {
            let mut finder = self.finder(id, group);
            arrival
                .places
                .iter()
                .try_for_each(|place| finder.search(*place, arrival.number, arrival.instance, &mut found))?;
        }
        if found.len() > 1 {
            found.sort_by(|a, b| a.numbers.cmp(&b.numbers));
            match spec.using {
                Use::First => found.truncate(1),
                Use::Last => drop(found.drain(..found.len() - 1)),
                _ => {}
            }
        }
        if spec.deletes && !found.is_empty() {
            for candidate in &found {
                let runs = candidate.parts.iter().zip(&spec.parts).filter(|(_, part)| part.at_least.is_some());
                for number in runs
                    .flat_map(|(run, _)| run.events())
                    .map(|event| event.number)
                    .chain(candidate.numbers.iter().copied())
                {
                    group.stores[..spec.positives]
                        .iter()
                        .flatten()
                        .for_each(|store| drop(self.partition.stores[*store].remove(number)));
                }
            }
            return Ok(found);
        }
        for store in arrival.places.iter().filter_map(|place| group.stores[*place]) {
            if !self.graph.stores[store].is_shared {
                self.hold(store, arrival.number, arrival.instance.clone());
            }
        }
        Ok(found)
    }

    /// `USE NEXT`: the arrival joins every run that waits for it, and may start its own.
    pub fn advance_runs(&mut self, id: NodeId, group: &Group, arrival: &Arrival) -> Result<Vec<Candidate>, Explosion> {
        let mut found = Vec::new();
        for &place in arrival.places.iter().rev() {
            let joined = self.runs_joined(id, group, place, arrival.instance)?;
            for number in joined {
                let mut run = match place.checked_sub(1).and_then(|before| group.stores[before]) {
                    Some(waiting) => match self.partition.stores[waiting].remove(number) {
                        Some(run) => run,
                        None => continue,
                    },
                    None => Entry::new(
                        0,
                        arrival.number,
                        expiry(group.spec.within, arrival.instance.begin()),
                        SmallVec::new(),
                    ),
                };
                match group.stores[place] {
                    Some(store) => {
                        run.parts.push(arrival.instance.clone());
                        let number = self.next_number();
                        self.push(store, Entry::new(number, run.first, run.expires, run.parts));
                    }
                    None => {
                        let parts = run.parts.into_iter().chain([arrival.instance.clone()]).collect();
                        found.push(Candidate { numbers: smallvec::smallvec![run.first], parts });
                    }
                }
            }
        }
        found.sort_by_key(|candidate| candidate.numbers[0]);
        Ok(found)
    }

    /// The numbers of the runs that take `instance` in `place`. In the first place, one number for a new run.
    fn runs_joined(
        &mut self,
        id: NodeId,
        group: &Group,
        place: usize,
        instance: &Instance,
    ) -> Result<SmallVec<[u64; 4]>, Explosion> {
        let mut joined = SmallVec::new();
        let Some(search) = &group.searches[place] else { return Ok(joined) };
        let mut finder = self.finder(id, group);
        let mut binding = Binding::new(&[], group.children.len(), finder.surroundings);
        binding.parts[place] = Some(instance);
        let fits = |finder: &mut Finder, binding: &Binding| {
            let is_due = |absence: &Absence| !absence.gap.looks_ahead() && absence.decidable_at == place;
            Ok(finder.passes(&search.checks, binding) && !finder.is_contradicted(binding, is_due)?)
        };
        let Some(waiting) = place.checked_sub(1).and_then(|before| group.stores[before]) else {
            joined.extend(fits(&mut finder, &binding)?.then_some(0));
            return Ok(joined);
        };
        for run in finder.stores[waiting].select(search.probe.as_ref(), &binding, finder.eval).iter() {
            if run.is_usable(finder.now, 0) && run.parts[place - 1].end() < instance.begin() {
                binding.parts.iter_mut().zip(&run.parts).for_each(|(part, held)| *part = Some(held));
                if fits(&mut finder, &binding)? {
                    joined.push(run.number);
                }
            }
        }
        Ok(joined)
    }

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
            store.remove(number);
            counts.evicted += 1;
        }
    }
}
