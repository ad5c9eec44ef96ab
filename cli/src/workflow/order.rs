//! What the net says about the order of its steps.
//!
//! It all rests on *regions*: sets of places that a token can enter, or leave, only by a seen move. A step needs a
//! token from each region behind it, and leaves one in each region beyond it. Every step that cannot happen while a
//! region has a token shows that it has none.

use std::collections::VecDeque;

use super::net::{Move, Net, Set, Sign, reach, without};
use super::overlap::overlaps;

/// Parallel blocks in a row that can all be passed unseen have exponentially many regions. So a search tries no
/// further one after it has looked at this many moves. Those that it has found still hold.
const MOST_LOOKS: usize = 4000;

#[derive(Clone)]
pub struct Region {
    pub places: Set,
    /// The seen moves into a region behind a step, or out of one beyond it.
    pub doors: Set,
    /// The steps that cannot happen while it has a token, other than its doors.
    pub barred: Set,
}

/// What a move does to a region that it touches.
enum Touch {
    Door,
    /// The region must have all the places of one of these. With none, there is no such region.
    Needs(Vec<Vec<usize>>),
}

pub struct Order<'a> {
    pub net: &'a Net,
    pub steps: Set,
    /// By place.
    pub beside: Vec<Set>,
    /// By place, the moves that may take its token away from elsewhere.
    pub cancellers: Vec<Vec<usize>>,
    /// By move, the places that may have a token while a step happens; and the steps inside it.
    busy: Vec<Set>,
    pub inside: Vec<Set>,
    /// By move, the steps that can follow a step; and those that can without going round a loop.
    pub later: Vec<Set>,
    pub ahead: Vec<Set>,
    /// By move, the regions behind a step, and those beyond it.
    pub needs: Vec<Vec<Region>>,
    pub owes: Vec<Vec<Region>>,
}

impl<'a> Order<'a> {
    pub fn of(net: &'a Net) -> Self {
        let (all, beside) = (0..net.moves.len(), overlaps(net));
        let steps = net.some_moves(all.clone().filter(|index| matches!(net.moves[*index].sign, Sign::Step(_))));
        let mut cancellers = vec![Vec::new(); beside.len()];
        for (index, own) in net.moves.iter().enumerate().filter(|(_, own)| own.interrupts) {
            let scope = own.ends.into_iter().map(|scope| &net.scopes[scope].places);
            scope.flat_map(|all| all.intersection(&beside[own.inputs[0]])).for_each(|at| cancellers[at].push(index));
        }
        let per_step = |of: &dyn Fn(usize) -> Set| -> Vec<Set> {
            all.clone().map(|index| if steps[index] { of(index) } else { Set::new() }).collect()
        };
        // A log may have a sub-process's own event among those of its tasks.
        let contents = |step: usize| &net.extents[node_of(net, step)].contents;
        let busy = per_step(&|step| &beside[net.moves[step].inputs[0]] | contents(step));
        let inside =
            per_step(&|step| net.some_moves(steps.ones().filter(|other| contents(step)[net.moves[*other].inputs[0]])));

        let next = |own: &Move| {
            let takers = own.targets().flat_map(|place| net.consumers[place].iter().chain(&cancellers[place]));
            takers.copied().collect::<Vec<_>>()
        };
        let successors: Vec<Vec<usize>> = net.moves.iter().map(next).collect();
        let steps_along = |arcs: &[Vec<usize>]| {
            per_step(&|step| &reach(arcs.len(), arcs[step].clone(), |index| arcs[index].iter().copied()) & &steps)
        };
        let first = net.starts.iter().map(|start| net.consumers[*start][0]);
        let (later, ahead) = (steps_along(&successors), steps_along(&without_loops(&successors, first)));
        let (needs, owes) = Default::default();
        let mut order = Self { net, steps, beside, cancellers, busy, inside, later, ahead, needs, owes };
        let around = |index: usize| order.steps[index].then(|| (order.behind(index), order.beyond(index, |_| false)));
        (order.needs, order.owes) = all.map(|index| around(index).unwrap_or_default()).unzip();
        order
    }

    /// The steps that cannot happen while one of these places has a token.
    pub fn barred_by(&self, places: &Set) -> Set {
        self.net.some_moves(self.steps.ones().filter(|step| self.busy[*step].is_disjoint(places)))
    }

    pub fn later_than(&self, steps: &Set) -> Set {
        steps.ones().fold(self.net.some_moves([]), |all, step| &all | &self.later[step])
    }

    /// The regions that a move needs a token from.
    pub fn behind(&self, index: usize) -> Vec<Region> {
        let needs = |own: &Move| match own.needs_any {
            true => vec![own.inputs.clone()],
            false => self.net.telling(&own.inputs).into_iter().map(|input| vec![input]).collect(),
        };
        let touch = |index: usize| match self.net.is_seen(index) {
            true => Touch::Door,
            false => Touch::Needs(needs(&self.net.moves[index])),
        };
        let mut found = self.regions(needs(&self.net.moves[index]), |place| self.net.producers[place].clone(), touch);
        found.retain(|region| !region.doors.is_clear() || self.net.has_start(&region.places));
        found.iter_mut().for_each(|region| region.barred.difference_with(&self.inside[index]));
        strongest(found, |region| self.net.has_start(&region.places))
    }

    /// The regions that a move leaves a token in, which only a seen move or an `extra_door` takes out.
    pub fn beyond(&self, index: usize, extra_door: impl Fn(usize) -> bool) -> Vec<Region> {
        let gives = |own: &Move| match own.outputs.is_empty() && !own.options.is_empty() {
            true => vec![own.options.clone()],
            false => self.net.telling(&own.outputs).into_iter().map(|output| vec![output]).collect(),
        };
        let touch = |index: usize| match self.net.is_seen(index) || extra_door(index) {
            true => Touch::Door,
            false => Touch::Needs(gives(&self.net.moves[index])),
        };
        let takers = |place: usize| [&self.net.consumers[place][..], &self.cancellers[place]].concat();
        let mut found = self.regions(gives(&self.net.moves[index]), takers, touch);
        found.retain(|region| !region.doors.is_clear());
        strongest(found, |_| false)
    }

    fn regions(
        &self,
        seeds: Vec<Vec<usize>>,
        touching: impl Fn(usize) -> Vec<usize>,
        touch: impl Fn(usize) -> Touch,
    ) -> Vec<Region> {
        let empty = Region { places: self.net.places([]), doors: self.net.some_moves([]), barred: Set::new() };
        let mut tries: VecDeque<_> = seeds.into_iter().map(|seed| (empty.clone(), seed, Vec::new())).collect();
        let (mut found, mut looks) = (Vec::new(), 0);
        while let Some((mut region, mut added, mut unsettled)) = tries.pop_front().filter(|_| looks < MOST_LOOKS) {
            loop {
                unsettled.extend(added.drain(..).filter(|place| !region.places.put(*place)).flat_map(&touching));
                let Some(index) = unsettled.pop() else {
                    region.barred = without(&self.barred_by(&region.places), &region.doors);
                    break found.push(region);
                };
                looks += 1;
                match touch(index) {
                    Touch::Door => region.doors.insert(index),
                    Touch::Needs(ways) if ways.iter().any(|way| way.iter().all(|place| region.places[*place])) => {}
                    Touch::Needs(ways) => {
                        let mut ways = ways.into_iter();
                        let Some(first) = ways.next() else { break };
                        tries.extend(ways.map(|way| (region.clone(), way, unsettled.clone())));
                        added = first;
                    }
                }
            }
        }
        found
    }
}

/// The activity of a step.
pub fn node_of(net: &Net, step: usize) -> usize {
    match net.moves[step].sign {
        Sign::Step(node) | Sign::Gateway(node) => node,
        Sign::None | Sign::Foreign => unreachable!("only steps and gateways are asked for their nodes"),
    }
}

/// Drops each region that says no more than another.
fn strongest(regions: Vec<Region>, is_excused: impl Fn(&Region) -> bool) -> Vec<Region> {
    let implies = |one: &Region, other: &Region| {
        one.doors.is_subset(&other.doors)
            && other.barred.is_subset(&one.barred)
            && (is_excused(other) || !is_excused(one))
    };
    let mut kept: Vec<Region> = Vec::new();
    for region in regions {
        if !kept.iter().any(|other| implies(other, &region)) {
            kept.retain(|other| !implies(&region, other));
            kept.push(region);
        }
    }
    kept.sort_by_key(|region| region.doors.ones().collect::<Vec<_>>());
    kept
}

/// The arcs that do not close a loop, found depth first.
fn without_loops(arcs: &[Vec<usize>], first: impl Iterator<Item = usize>) -> Vec<Vec<usize>> {
    let mut kept = vec![Vec::new(); arcs.len()];
    let (mut visited, mut on_path) = (Set::with_capacity(arcs.len()), Set::with_capacity(arcs.len()));
    for start in first.chain(0..arcs.len()) {
        let mut path = Vec::from_iter((!visited.put(start)).then(|| (start, arcs[start].iter())));
        while let Some((from, next)) = path.last_mut().map(|(index, rest)| (*index, rest.next())) {
            on_path.set(from, next.is_some());
            match next.copied() {
                None => drop(path.pop()),
                Some(to) if on_path[to] => {}
                Some(to) => {
                    kept[from].push(to);
                    path.extend((!visited.put(to)).then(|| (to, arcs[to].iter())));
                }
            }
        }
    }
    kept
}
