//! Finding the valid combinations that an arriving instance completes.

use epl::ast::Use;
use smallvec::SmallVec;

use super::arena::{Arena, Instance, Parts};
use super::binding::{Surroundings, alone_in};
use super::buffer::{Buffer, Probe, Selection};
use super::found::Found;
use super::group::{Absence, BufferId, Group, Search, SearchStep};
use crate::data::Position;
use crate::expr::{Eval, Expr};
use crate::plan::Gap;

/// An event gave rise to more work than the limit allows.
pub struct Explosion;

pub type Searched<T> = Result<T, Explosion>;

/// A node's view of one partition.
pub struct Finder<'a> {
    pub group: &'a Group,
    pub buffers: &'a [Buffer],
    pub surroundings: Surroundings<'a>,
    pub arena: &'a mut Arena,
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
    parts: Parts,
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
    #[inline(always)]
    pub fn select(&mut self, buffer: BufferId, probe: Option<&Probe>, parts: &[Instance]) -> Selection<'a> {
        self.buffers[buffer].select(probe, &self.surroundings.bind(parts, self.arena), self.eval)
    }

    /// The end of a part's instance, if it has one.
    #[inline(always)]
    fn end_of(&self, part: Option<&Instance>) -> Option<Position> {
        part.filter(|own| **own != Instance::Unbound).map(|own| self.arena.end(*own))
    }

    #[inline(always)]
    fn begin_of(&self, part: Option<&Instance>) -> Option<Position> {
        part.filter(|own| **own != Instance::Unbound).map(|own| self.arena.begin(*own))
    }

    #[inline]
    pub fn spend(&mut self, tries: usize) -> Searched<()> {
        self.tries = self.tries.checked_sub(tries).ok_or(Explosion)?;
        Ok(())
    }

    #[inline]
    pub fn passes(&mut self, conditions: &[Expr], parts: &[Instance]) -> bool {
        conditions.iter().all(|condition| condition.holds(&self.surroundings.bind(parts, self.arena), self.eval))
    }

    /// Appends the candidates that have `arrival` in `place`. Under `USE FIRST` and `LAST` it may stop at that one.
    pub fn search(&mut self, place: usize, number: u64, arrival: Instance, found: &mut Found) -> Searched<()> {
        let group = self.group;
        let Some(search) = &group.searches[place] else { return Ok(()) };

        let parts = alone_in(place, group.children.len(), arrival);
        // With one instance in each part there is only one combination to try.
        let has_choices =
            search.steps.iter().any(|step| group.buffers[step.part].is_some_and(|own| self.buffers[own].len() > 1));
        let Some(bounds) = (if has_choices || group.is_sequence() {
            self.bounds(search, &parts, arrival)
        } else {
            Some(Bounds::new())
        }) else {
            return Ok(());
        };
        if self.passes(&search.checks, &parts) {
            let (numbers, unswept) = (SmallVec::from_elem(number, group.spec.positives), self.arena.unswept());
            self.extend(&search.steps, &mut Progress { search, place, parts, numbers, bounds, found })?;
            debug_assert!(self.arena.unswept() <= unswept + found.len() * group.spec.positives);
        }
        Ok(())
    }

    /// Works backward from the arrival, so that a hopeless search costs a few look-ups. `None` if it is hopeless.
    fn bounds(&mut self, search: &Search, parts: &[Instance], arrival: Instance) -> Option<Bounds> {
        let mut bounds = Bounds::from_elem((None, None), self.group.spec.positives);
        if let Some((left, buffer)) = self.group.barrier {
            let before =
                self.select(buffer, None, parts).ending_between(None, Some(self.arena.begin(arrival)), self.arena);
            let newest = before.iter().next_back().filter(|entry| entry.is_usable(self.now, self.floor));
            bounds[left].0 = newest.map(|entry| self.arena.end(entry.parts[0]).just_before());
        }
        let mut before = self.group.is_sequence().then(|| self.arena.begin(arrival));
        for step in search.steps.iter().rev() {
            bounds[step.part].1 = before;
            let possible = self.select(self.group.buffers[step.part]?, step.arrival_probe.as_ref(), parts);
            let newest = possible.ending_between(bounds[step.part].0, before, self.arena).iter().next_back()?;
            before = before.map(|_| self.arena.end(newest.parts[0]));
        }
        Some(bounds)
    }

    fn extend(&mut self, steps: &[SearchStep], progress: &mut Progress) -> Searched<Flow> {
        let Some((step, rest)) = steps.split_first() else {
            let (unswept, candidates) = (self.arena.unswept(), progress.found.len());
            let flow = self.complete(progress);
            // A search may try millions of repetitions, so those that fail are freed at once.
            if progress.found.len() == candidates {
                self.arena.sweep_down_to(unswept);
            }
            return flow;
        };
        let (group, part) = (self.group, step.part);
        let Some(buffer) = group.buffers[part] else { return Ok(Flow::GoOn) };
        let after =
            self.end_of(progress.parts[..part].iter().rfind(|own| group.is_sequence() && **own != Instance::Unbound));
        let (floor, ceiling) = progress.bounds.get(part).copied().unwrap_or_default();
        let possible = self.select(buffer, step.probe.as_ref(), &progress.parts);
        let mut entries = possible.ending_between(after.max(floor), ceiling, self.arena).iter();
        while let Some(entry) = if group.spec.using == Use::Last { entries.next_back() } else { entries.next() } {
            self.spend(1)?;
            let instance = entry.parts[0];
            progress.parts[part] = Instance::Unbound;
            if !entry.is_usable(self.now, self.floor)
                || after.is_some_and(|after| self.arena.begin(instance) <= after)
                || (group.may_overlap && self.is_in_any(instance, &progress.parts))
            {
                continue;
            }
            (progress.parts[part], progress.numbers[part]) = (instance, entry.number);
            if self.passes(&step.checks, &progress.parts) && self.extend(rest, progress)? == Flow::Done {
                return Ok(Flow::Done);
            }
        }
        progress.parts[part] = Instance::Unbound;
        Ok(Flow::GoOn)
    }

    /// All single parts are bound: gathers the repetitions, and checks what is left.
    fn complete(&mut self, progress: &mut Progress) -> Searched<Flow> {
        let spec = &self.group.spec;
        let mut parts = Parts::from_slice(&progress.parts);
        for (part, own) in spec.parts[..spec.positives].iter().enumerate() {
            let Some(at_least) = own.at_least else { continue };
            let Some(run) = self.gather(part, at_least, progress)? else { return Ok(Flow::GoOn) };
            progress.numbers[part] = self.arena.events_of(run).next().map_or(0, |event| self.arena.event(event).number);
            parts[part] = run;
        }

        if !self.passes(&progress.search.final_checks, &parts)
            || self.is_contradicted(&parts, |absence| !absence.gap.looks_ahead())?
        {
            return Ok(Flow::GoOn);
        }
        if progress.found.len() >= self.most_candidates {
            return Err(Explosion);
        }
        parts.iter().zip(&progress.numbers).for_each(|(part, number)| progress.found.push(*number, *part));
        progress.found.accept();
        Ok(if spec.using == Use::Each || spec.has_repetition() { Flow::GoOn } else { Flow::Done })
    }

    fn gather(&mut self, part: usize, at_least: usize, progress: &Progress) -> Searched<Option<Instance>> {
        let spec = &self.group.spec;
        let mut parts = Parts::from_slice(&progress.parts);
        let after = self.end_of(parts[..part].last());
        let before = self.begin_of(parts[..spec.positives].get(part + 1));
        let arrival = (part == progress.place).then_some(parts[part]);
        let Some(buffer) = self.group.buffers[part] else { return Ok(None) };
        let held = self.select(buffer, None, &parts).ending_between(after, before, self.arena).iter();
        if held.len() + usize::from(arrival.is_some()) < at_least {
            return Ok(None);
        }
        self.spend(held.len())?;
        let (now, floor) = (self.now, self.floor);
        let mut events = Vec::new();
        for instance in held.filter(|entry| entry.is_usable(now, floor)).map(|entry| entry.parts[0]).chain(arrival) {
            parts[part] = instance;
            if after.is_none_or(|after| self.arena.begin(instance) > after)
                && self.passes(&spec.parts[part].conditions, &parts)
            {
                events.extend(self.arena.events_of(instance));
            } else if arrival == Some(instance) {
                return Ok(None);
            }
        }
        Ok(if events.len() >= at_least { self.arena.add_run(events) } else { None })
    }

    /// Whether a held instance of one of the chosen negated parts counts against the match.
    #[inline]
    pub fn is_contradicted(&mut self, parts: &[Instance], is_chosen: impl Fn(&Absence) -> bool) -> Searched<bool> {
        for absence in self.group.absences.iter().filter(|absence| is_chosen(absence)) {
            let Some(buffer) = self.group.buffers[absence.part] else { continue };
            let (after, before) = match absence.gap {
                Gap::Between(left) => (self.end_of(parts.get(left)), self.begin_of(parts.get(left + 1))),
                Gap::Before => (None, self.begin_of(parts.first())),
                Gap::After | Gap::Around => (None, None),
            };
            let possible = self.select(buffer, absence.probe.as_ref(), parts);
            for entry in possible.ending_between(after, before, self.arena).iter().rev() {
                self.spend(1)?;
                if entry.is_usable(self.now, self.floor) && self.counts_against(absence, entry.parts[0], parts) {
                    return Ok(true);
                }
            }
        }
        Ok(false)
    }

    pub fn counts_against(&mut self, absence: &Absence, instance: Instance, positives: &[Instance]) -> bool {
        let mut parts = alone_in(absence.part, self.group.children.len(), instance);
        let known = positives.len().min(self.group.spec.positives);
        parts[..known].copy_from_slice(&positives[..known]);
        self.passes(&self.group.spec.parts[absence.part].conditions, &parts) && !self.is_in_any(instance, positives)
    }

    fn is_in_any(&self, instance: Instance, parts: &[Instance]) -> bool {
        parts.iter().any(|part| self.arena.have_a_common_event(*part, instance))
    }
}
