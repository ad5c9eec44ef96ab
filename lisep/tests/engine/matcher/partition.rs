//! What a pattern matches among the events of one partition, found by trying every combination.

use super::Tally;
use super::rule::{Capacity, Comparison, Event, FLOOR, Filter, Group, Negated, Operand, Pattern, Repetition, Use};

/// Per positive operand, its events: one, a repetition's run, or none for an `OR` branch not taken.
pub type Instance = Vec<Vec<usize>>;

pub fn begin(instance: &Instance) -> usize {
    *instance.iter().flatten().min().unwrap()
}

pub fn end(instance: &Instance) -> usize {
    *instance.iter().flatten().max().unwrap()
}

/// An instance as it comes to a group. An event that several operands name arrives once, for all their parts.
struct Arrival {
    instance: Instance,
    parts: Vec<usize>,
}

/// Per part of a group, from the first, the numbers of the arrivals that fill it. Only a repetition has several.
type Combination = Vec<Vec<usize>>;

pub struct Partition<'a> {
    pub events: &'a [Event],
    /// Those of its key that came while its context instance was open.
    pub seen: Vec<usize>,
    pub initiator: Option<usize>,
    pub within: Option<i64>,
    pub tally: &'a Tally,
}

impl Partition<'_> {
    /// In the order they are made. A `NOT` that looks ahead is left to [`Self::is_spoilt`].
    pub fn instances(&self, pattern: &Pattern) -> Vec<Instance> {
        match pattern {
            Pattern::Operand(operand) => {
                self.seen.iter().filter(|n| self.fits(operand, **n)).map(|n| vec![vec![*n]]).collect()
            }
            Pattern::Or(parts) => {
                let padded = |(taken, instance): (usize, Instance)| {
                    let mut all: Vec<Instance> = parts.iter().map(|part| vec![vec![]; part.operands().len()]).collect();
                    all[taken] = instance;
                    all.concat()
                };
                self.instances_of_parts(parts).into_iter().map(padded).collect()
            }
            Pattern::Group(group) => {
                let node = Node { partition: self, group, arrivals: self.arrivals(&group.parts) };
                let matches = if group.using == Use::Next { node.follow_runs() } else { node.use_and_consume() };
                matches.iter().map(|combination| node.filled(combination).concat()).collect()
            }
        }
    }

    /// Whether an event counts against a match of a group whose `NOT` looks ahead.
    pub fn is_spoilt(&self, group: &Group, whole: &Instance) -> bool {
        self.counting_against(group, whole).any(|x| {
            self.is_within(begin(whole), x)
                && if group.is_sequence { x > end(whole) } else { self.is_within(x, end(whole)) }
        })
    }

    fn fits(&self, operand: &Operand, n: usize) -> bool {
        let Event { kind, v, .. } = self.events[n];
        kind == operand.kind
            && operand.filter.is_none_or(|filter| match filter {
                Filter::BelowTwo => v < 2,
                Filter::ReachesFloor => v >= FLOOR,
                Filter::UnlikeInitiator => v != self.events[self.initiator.unwrap()].v,
            })
    }

    /// Each with the number of its part. Those that one event completes come in the order of their parts.
    fn instances_of_parts(&self, parts: &[Pattern]) -> Vec<(usize, Instance)> {
        let of_part = |part: usize| self.instances(&parts[part]).into_iter().map(move |instance| (part, instance));
        let mut all: Vec<_> = (0..parts.len()).flat_map(of_part).collect();
        all.sort_by_key(|(_, instance)| end(instance));
        all
    }

    fn arrivals(&self, parts: &[Pattern]) -> Vec<Arrival> {
        let is_operand = |part: usize| matches!(parts[part], Pattern::Operand(_));
        let mut arrivals = Vec::<Arrival>::new();
        for (part, instance) in self.instances_of_parts(parts) {
            let is_same =
                |other: &&mut Arrival| is_operand(part) && is_operand(other.parts[0]) && other.instance == instance;
            match arrivals.iter_mut().find(is_same) {
                Some(same) => same.parts.push(part),
                None => arrivals.push(Arrival { instance, parts: vec![part] }),
            }
        }
        arrivals
    }

    fn is_within(&self, earlier: usize, later: usize) -> bool {
        self.within.is_none_or(|within| self.events[later].ts - self.events[earlier].ts < within)
    }

    /// An operand with no event is `NULL`, and passes no comparison.
    fn compares(&self, test: Comparison, left: &[usize], right: &[usize]) -> bool {
        let ([left], [right]) = (left, right) else { return false };
        match test {
            Comparison::Equal => self.events[*left].v == self.events[*right].v,
            Comparison::Less => self.events[*left].v < self.events[*right].v,
        }
    }

    /// The events that fit the group's negated operand, whenever they came.
    fn counting_against(&self, group: &Group, whole: &Instance) -> impl Iterator<Item = usize> {
        self.seen.iter().copied().filter(move |x| {
            group.negated.is_some_and(|negated| self.events[*x].kind == negated.kind)
                && group.test.is_none_or(|test| self.compares(test, &whole[0], &[*x]))
                && !whole.iter().flatten().any(|own| own == x)
        })
    }
}

/// A `SEQ` or an `AND`, with all that ever arrives at it.
struct Node<'a> {
    partition: &'a Partition<'a>,
    group: &'a Group,
    arrivals: Vec<Arrival>,
}

impl Node<'_> {
    /// The matches under `USE EACH`, `FIRST` and `LAST`.
    fn use_and_consume(&self) -> Vec<Combination> {
        let (mut held, mut matches) = (vec![Vec::new(); self.group.parts.len()], Vec::new());
        for (now, arrival) in self.arrivals.iter().enumerate() {
            arrival.parts.iter().for_each(|part| held[*part].push(now));
            held.iter_mut().for_each(|own| own.retain(|one| self.is_live(*one, now)));
            let mut candidates = self.combinations(&held);
            candidates.retain(|one| one.iter().any(|part| part.contains(&now)) && self.holds_so_far(one));
            let taken: Vec<_> = match self.group.using {
                Use::First => candidates.into_iter().take(1).collect(),
                Use::Last => candidates.pop().into_iter().collect(),
                _ => candidates,
            };
            let used = taken.concat().concat();
            for (part, own) in held.iter_mut().enumerate() {
                own.retain(|one| !(self.group.deletes && used.contains(one)));
                let evicted = self.evicted(part, own);
                own.retain(|one| Some(*one) != evicted);
            }
            matches.extend(taken);
        }
        matches
    }

    /// The matches under `USE NEXT`.
    fn follow_runs(&self) -> Vec<Combination> {
        let (mut runs, mut matches) = (Vec::<Combination>::new(), Vec::new());
        for (now, arrival) in self.arrivals.iter().enumerate() {
            runs.push(Vec::new());
            for run in runs.iter_mut().filter(|run| arrival.parts.contains(&run.len())) {
                run.push(vec![now]);
                if !self.holds_so_far(run) {
                    run.pop();
                }
            }
            matches.extend(runs.extract_if(.., |run| run.len() == self.group.parts.len()));
            runs.retain(|run| run.first().is_some_and(|first| self.is_live(first[0], now)));
            for part in 0..self.group.parts.len() {
                let mut held: Vec<usize> = runs.iter().filter_map(|run| Some(run.get(part)?[0])).collect();
                held.sort_unstable();
                held.dedup();
                let evicted = self.evicted(part, &held);
                runs.retain(|run| run.get(part).is_none_or(|own| Some(own[0]) != evicted));
            }
        }
        matches
    }

    fn is_live(&self, one: usize, now: usize) -> bool {
        self.partition.is_within(begin(&self.arrivals[one].instance), end(&self.arrivals[now].instance))
    }

    /// The one too many among a part's live instances, which are in the order of their arrival.
    fn evicted(&self, part: usize, held: &[usize]) -> Option<usize> {
        let Capacity { ages_by_v, .. } = self.group.capacity.filter(|capacity| held.len() > capacity.most)?;
        let Group { is_sequence, parts, using, deletes, .. } = self.group;
        // Nothing ever looks back at the last part of a `SEQ`, unless it is a run.
        if !is_sequence || part + 1 < parts.len() || parts[part].repetition().is_some() {
            let Partition { tally, within, .. } = self.partition;
            tally.count(&format!("evictions under USE {using:?}"), true);
            tally.count("evictions under CONSUME DELETE", *deletes);
            tally.count("evictions by AGING", ages_by_v);
            tally.count("evictions from a repetition", parts[part].repetition().is_some());
            tally.count(if within.is_some() { "evictions with WITHIN" } else { "evictions without WITHIN" }, true);
        }
        let v = |one: usize| self.partition.events[end(&self.arrivals[one].instance)].v;
        held.iter().copied().min_by_key(|one| (ages_by_v.then(|| v(*one)), *one))
    }

    /// Every choice of one held instance for each plain part, in order, with the runs that follow from it.
    fn combinations(&self, held: &[Vec<usize>]) -> Vec<Combination> {
        let mut all = vec![Combination::new()];
        for (part, own) in self.group.parts.iter().zip(held) {
            let choices: Vec<Vec<usize>> =
                if part.repetition().is_some() { vec![vec![]] } else { own.iter().map(|one| vec![*one]).collect() };
            let longer = |head: &Combination, choice: &Vec<usize>| head.iter().chain([choice]).cloned().collect();
            all = all.iter().flat_map(|head| choices.iter().map(move |choice| longer(head, choice))).collect();
        }
        for (part, pattern) in self.group.parts.iter().enumerate() {
            let Some(repetition) = pattern.repetition() else { continue };
            all.retain_mut(|combination| {
                self.run(repetition, part, &held[part], combination).map(|run| combination[part] = run).is_some()
            });
        }
        all
    }

    /// All of `held` that lie between the part's neighbours and are chosen as members, if they are enough.
    fn run(&self, repetition: Repetition, part: usize, held: &[usize], others: &Combination) -> Option<Vec<usize>> {
        let (filled, event) = (self.filled(others), |one: &usize| end(&self.arrivals[*one].instance));
        let whole = filled.concat();
        let is_member = |n: usize| {
            filled[..part].last().is_none_or(|before| end(before) < n)
                && filled.get(part + 1).is_none_or(|after| n < begin(after))
                && repetition.members.is_none_or(|(test, other)| {
                    self.partition.compares(test, &[n], other.of(&whole[0], &whole[whole.len() - 1]))
                })
        };
        let run: Vec<usize> = held.iter().copied().filter(|one| is_member(event(one))).collect();
        let sum: i64 = run.iter().map(|one| self.partition.events[event(one)].v).sum();
        (run.len() >= repetition.at_least && repetition.least_sum.is_none_or(|least| sum >= least)).then_some(run)
    }

    /// One instance for each part of the combination.
    fn filled(&self, combination: &Combination) -> Vec<Instance> {
        let fill = |(part, own): (&Pattern, &Vec<usize>)| match part.repetition() {
            Some(_) => vec![own.iter().map(|one| end(&self.arrivals[*one].instance)).collect()],
            None => self.arrivals[own[0]].instance.clone(),
        };
        self.group.parts.iter().zip(combination).map(fill).collect()
    }

    /// Whether all holds that can be decided from the parts that the combination has.
    fn holds_so_far(&self, combination: &Combination) -> bool {
        let (Self { partition, group, .. }, parts) = (self, self.filled(combination));
        let (whole, is_complete) = (parts.concat(), parts.len() == group.parts.len());
        let events = whole.concat();
        let mut against = partition.counting_against(group, &whole);
        events.iter().enumerate().all(|(place, n)| !events[..place].contains(n))
            && partition.is_within(begin(&whole), end(&whole))
            && (!group.is_sequence || parts.windows(2).all(|pair| end(&pair[0]) < begin(&pair[1])))
            && match group.negated {
                None => group
                    .test
                    .is_none_or(|test| !is_complete || partition.compares(test, &whole[0], &whole[whole.len() - 1])),
                Some(_) if group.looks_ahead() => true,
                Some(Negated { place: 0, .. }) => {
                    !is_complete || !against.any(|x| x < begin(&whole) && partition.is_within(x, end(&whole)))
                }
                Some(Negated { place, .. }) => {
                    place >= parts.len() || !against.any(|x| end(&parts[place - 1]) < x && x < begin(&parts[place]))
                }
            }
    }
}
