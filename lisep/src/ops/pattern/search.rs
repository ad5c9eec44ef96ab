//! Finding the valid combinations that an arriving instance completes.

use std::rc::Rc;

use epl::ast::Use;
use smallvec::SmallVec;

use super::found::Found;
use super::group::{Absence, Group, Search, SearchStep};
use super::instance::{Binding, Instance, Surroundings};
use super::store::Store;
use crate::expr::{Eval, Expr};
use crate::flow::Position;
use crate::plan::Gap;

/// An event gave rise to more work than the limit allows.
pub struct Explosion;

/// A node's view of one partition.
pub struct Finder<'a> {
    pub group: &'a Group,
    pub stores: &'a [Store],
    pub surroundings: Surroundings<'a>,
    pub now: i64,
    /// Entries before this number belong to a partition that was dropped.
    pub floor: u64,
    pub eval: &'a mut Eval,
    /// How many more instances may be tried.
    pub tries: usize,
    pub most_candidates: usize,
}

/// In a sequence, what each part must end after and before, whatever the other parts turn out to be.
type Bounds = SmallVec<[(Option<Position>, Option<Position>); 6]>;

struct Progress<'a> {
    search: &'a Search,
    place: usize,
    binding: Binding<'a>,
    numbers: SmallVec<[u64; 6]>,
    bounds: Bounds,
    found: &'a mut Found,
}

#[derive(PartialEq)]
enum Flow {
    GoOn,
    Done,
}

impl<'a> Finder<'a> {
    fn store(&self, part: usize) -> Option<&'a Store> {
        self.group.stores[part].map(|store| &self.stores[store])
    }

    #[inline]
    pub fn spend(&mut self, tries: usize) -> Result<(), Explosion> {
        self.tries = self.tries.checked_sub(tries).ok_or(Explosion)?;
        Ok(())
    }

    #[inline]
    pub fn passes(&mut self, conditions: &[Expr], binding: &Binding) -> bool {
        conditions.iter().all(|condition| condition.holds(binding, self.eval))
    }

    /// Appends the candidates that have `arrival` in `place`. Under `USE FIRST` and `LAST` it may stop at that one.
    pub fn search(
        &mut self,
        place: usize,
        number: u64,
        arrival: &Instance,
        found: &mut Found,
    ) -> Result<(), Explosion> {
        let group = self.group;
        let Some(search) = &group.searches[place] else { return Ok(()) };

        let mut binding = Binding::new(&[], group.children.len(), self.surroundings);
        binding.parts[place] = Some(arrival);
        // With one instance in each part there is only one combination to try.
        let has_choices = search.steps.iter().any(|step| self.store(step.part).is_some_and(|store| store.len() > 1));
        let Some(bounds) = (if has_choices || group.is_sequence() {
            self.bounds(search, &binding, arrival)
        } else {
            Some(Bounds::new())
        }) else {
            return Ok(());
        };
        if self.passes(&search.checks, &binding) {
            let numbers = SmallVec::from_elem(number, group.spec.positives);
            self.extend(&search.steps, &mut Progress { search, place, binding, numbers, bounds, found })?;
        }
        Ok(())
    }

    /// Works backward from the arrival, so that a hopeless search costs a few look-ups. `None` if it is hopeless.
    fn bounds(&mut self, search: &Search, binding: &Binding, arrival: &Instance) -> Option<Bounds> {
        let mut bounds = Bounds::from_elem((None, None), self.group.spec.positives);
        if let Some((left, store)) = self.group.barrier {
            let before =
                self.stores[store].select(None, binding, self.eval).ending_between(None, Some(arrival.begin()));
            let newest = before.iter().next_back().filter(|entry| entry.is_usable(self.now, self.floor));
            bounds[left].0 = newest.map(|entry| entry.parts[0].end().just_before());
        }
        let mut before = self.group.is_sequence().then(|| arrival.begin());
        for step in search.steps.iter().rev() {
            bounds[step.part].1 = before;
            let probe = step.arrival_probe.as_ref();
            let possible =
                self.store(step.part)?.select(probe, binding, self.eval).ending_between(bounds[step.part].0, before);
            let newest = possible.iter().next_back()?;
            before = before.map(|_| newest.parts[0].end());
        }
        Some(bounds)
    }

    fn extend<'b>(&mut self, steps: &[SearchStep], progress: &mut Progress<'b>) -> Result<Flow, Explosion>
    where
        'a: 'b,
    {
        let Some((step, rest)) = steps.split_first() else { return self.complete(progress) };
        let (group, part) = (self.group, step.part);
        let Some(store) = self.store(part) else { return Ok(Flow::GoOn) };
        let previous = progress.binding.parts[..part].iter().flatten().next_back().filter(|_| group.is_sequence());
        let after = previous.map(|previous| previous.end());
        let (floor, ceiling) = progress.bounds.get(part).copied().unwrap_or_default();
        let mut entries = store
            .select(step.probe.as_ref(), &progress.binding, self.eval)
            .ending_between(after.max(floor), ceiling)
            .iter();
        while let Some(entry) = if group.spec.using == Use::Last { entries.next_back() } else { entries.next() } {
            self.spend(1)?;
            let instance = &entry.parts[0];
            progress.binding.parts[part] = None;
            if !entry.is_usable(self.now, self.floor)
                || after.is_some_and(|after| instance.begin() <= after)
                || (group.may_overlap && progress.binding.bound().any(|other| other.shares_an_event_with(instance)))
            {
                continue;
            }
            (progress.binding.parts[part], progress.numbers[part]) = (Some(instance), entry.number);
            if self.passes(&step.checks, &progress.binding) && self.extend(rest, progress)? == Flow::Done {
                return Ok(Flow::Done);
            }
        }
        progress.binding.parts[part] = None;
        Ok(Flow::GoOn)
    }

    /// All single parts are bound: gathers the repetitions, and checks what is left.
    fn complete(&mut self, progress: &mut Progress) -> Result<Flow, Explosion> {
        let spec = &self.group.spec;
        let mut runs: Vec<(usize, Instance)> = Vec::new();
        for (part, own) in spec.parts[..spec.positives].iter().enumerate() {
            let Some(at_least) = own.at_least else { continue };
            let Some(run) = self.gather(part, at_least, progress)? else { return Ok(Flow::GoOn) };
            progress.numbers[part] = run.events().next().map_or(0, |event| event.number);
            runs.push((part, run));
        }
        let mut binding = progress.binding.clone();
        runs.iter().for_each(|(part, run)| binding.parts[*part] = Some(run));
        if !self.passes(&progress.search.final_checks, &binding)
            || self.is_contradicted(&binding, |absence| !absence.gap.looks_ahead())?
        {
            return Ok(Flow::GoOn);
        }
        if progress.found.len() >= self.most_candidates {
            return Err(Explosion);
        }
        binding.bound().zip(&progress.numbers).for_each(|(part, number)| progress.found.push(*number, part.clone()));
        progress.found.accept();
        Ok(if spec.using == Use::Each || !runs.is_empty() { Flow::GoOn } else { Flow::Done })
    }

    fn gather(&mut self, part: usize, at_least: usize, progress: &Progress) -> Result<Option<Instance>, Explosion> {
        let spec = &self.group.spec;
        let mut binding = progress.binding.clone();
        let after = part.checked_sub(1).and_then(|left| binding.parts[left]).map(Instance::end);
        let before = binding.parts[..spec.positives].get(part + 1).copied().flatten().map(Instance::begin);
        let arrival = binding.parts[part].filter(|_| part == progress.place);
        let Some(store) = self.store(part) else { return Ok(None) };
        let held = store.select(None, &binding, self.eval).ending_between(after, before).iter();
        if held.len() + usize::from(arrival.is_some()) < at_least {
            return Ok(None);
        }
        self.spend(held.len())?;
        let (now, floor) = (self.now, self.floor);
        let mut events = Vec::new();
        for instance in held.filter(|entry| entry.is_usable(now, floor)).map(|entry| &entry.parts[0]).chain(arrival) {
            binding.parts[part] = Some(instance);
            if after.is_none_or(|after| instance.begin() > after) && self.passes(&spec.parts[part].conditions, &binding)
            {
                events.extend(instance.events().map(Rc::clone));
            } else if arrival.is_some_and(|arrival| std::ptr::eq(arrival, instance)) {
                return Ok(None);
            }
        }
        Ok(if events.len() >= at_least { Instance::run(events) } else { None })
    }

    /// Whether a held instance of one of the chosen negated parts counts against the match.
    #[inline]
    pub fn is_contradicted(
        &mut self,
        binding: &Binding,
        is_chosen: impl Fn(&Absence) -> bool,
    ) -> Result<bool, Explosion> {
        for absence in self.group.absences.iter().filter(|absence| is_chosen(absence)) {
            let Some(store) = self.store(absence.part) else { continue };
            let (after, before) = match absence.gap {
                Gap::Between(left) => {
                    (binding.parts[left].map(Instance::end), binding.parts[left + 1].map(Instance::begin))
                }
                Gap::Before => (None, binding.parts[0].map(Instance::begin)),
                Gap::After | Gap::Around => (None, None),
            };
            for entry in
                store.select(absence.probe.as_ref(), binding, self.eval).ending_between(after, before).iter().rev()
            {
                self.spend(1)?;
                if entry.is_usable(self.now, self.floor) && self.counts_against(absence, &entry.parts[0], binding) {
                    return Ok(true);
                }
            }
        }
        Ok(false)
    }

    pub fn counts_against(&mut self, absence: &Absence, instance: &Instance, positives: &Binding) -> bool {
        let mut binding = positives.clone();
        binding.parts[absence.part] = Some(instance);
        self.passes(&self.group.spec.parts[absence.part].conditions, &binding)
            && !positives.bound().any(|own| own.shares_an_event_with(instance))
    }
}
