//! The model as a Petri net. A case is tokens on places, and each thing that it can do is a move.

use fixedbitset::FixedBitSet;

use super::model::Wait;

/// Of places or of moves.
pub type Set = FixedBitSet;

#[derive(Clone, Copy, Default, PartialEq)]
pub enum Sign {
    /// Cases make the move unseen.
    #[default]
    None,
    /// An event of this activity.
    Step(usize),
    /// Any event that is no step of the model: perhaps a task that the file does not have.
    Foreign,
    /// Unseen, and this parallel gateway's.
    Gateway(usize),
}

#[derive(Clone, Default)]
pub struct Move {
    pub inputs: Vec<usize>,
    /// An inclusive join needs only the inputs that tokens can still come to.
    pub needs_any: bool,
    pub outputs: Vec<usize>,
    /// Outputs that get a token on a condition. With no others, one at least does.
    pub options: Vec<usize>,
    pub sign: Sign,
    pub wait: Wait,
    /// The scope that has no tokens afterwards.
    pub ends: Option<usize>,
    /// It takes them away, rather than wait for them to finish.
    pub interrupts: bool,
}

impl Move {
    pub fn targets(&self) -> impl Iterator<Item = usize> {
        self.outputs.iter().chain(&self.options).copied()
    }
}

/// A part of the net that starts and ends as one: a process, a sub-process, or an activity with boundary events.
pub struct Scope {
    /// Has a token while the scope runs.
    pub running: usize,
    /// With those of the processes that it calls.
    pub places: Set,
    /// Those that nothing outside it uses.
    pub own_places: Set,
}

/// Where an activity lies in the net.
#[derive(Clone, Default)]
pub struct Extent {
    pub entry: usize,
    /// Gets a token when the activity has finished.
    pub exit: usize,
    /// The places of the tasks inside it.
    pub contents: Set,
}

#[derive(Default)]
pub struct Net {
    pub moves: Vec<Move>,
    pub scopes: Vec<Scope>,
    /// By node.
    pub extents: Vec<Extent>,
    /// A place for each process, where a case may begin.
    pub starts: Vec<usize>,
    /// By place.
    pub producers: Vec<Vec<usize>>,
    pub consumers: Vec<Vec<usize>>,
    /// The `running` places of the scopes.
    pub running: Set,
}

impl Net {
    pub fn places(&self, places: impl IntoIterator<Item = usize>) -> Set {
        set(self.producers.len(), places)
    }

    pub fn some_moves(&self, moves: impl IntoIterator<Item = usize>) -> Set {
        set(self.moves.len(), moves)
    }

    pub fn is_seen(&self, index: usize) -> bool {
        matches!(self.moves[index].sign, Sign::Step(_) | Sign::Foreign)
    }

    /// These places, less any that only says that a scope runs. The others tell more.
    pub fn telling(&self, places: &[usize]) -> Vec<usize> {
        places.iter().copied().filter(|place| places.len() == 1 || !self.running[*place]).collect()
    }

    /// The moves that lead to these places, going back through those that `passes`.
    pub fn behind(&self, places: impl IntoIterator<Item = usize>, passes: impl Fn(usize) -> bool) -> Set {
        let producers = |place: usize| self.producers[place].iter().copied();
        reach(self.moves.len(), places.into_iter().flat_map(producers), |index| {
            let inputs = if passes(index) { self.telling(&self.moves[index].inputs) } else { Vec::new() };
            inputs.into_iter().flat_map(producers)
        })
    }

    /// The moves that follow these places, going on through those that `passes`.
    pub fn beyond(&self, places: impl IntoIterator<Item = usize>, passes: impl Fn(usize) -> bool) -> Set {
        let takers = |place: usize| {
            let is_telling = move |index: &usize| !self.running[place] || self.moves[*index].inputs.len() == 1;
            self.consumers[place].iter().copied().filter(is_telling)
        };
        reach(self.moves.len(), places.into_iter().flat_map(takers), |index| {
            passes(index).then(|| self.moves[index].targets()).into_iter().flatten().flat_map(takers)
        })
    }

    /// The moves that a case can come to without making this one.
    pub fn possible_without(&self, avoided: usize) -> Set {
        let (mut possible, mut marked, mut fresh) = (self.some_moves([]), self.places([]), self.starts.clone());
        while let Some(place) = fresh.pop() {
            marked.insert(place);
            for &index in self.consumers[place].iter().filter(|index| **index != avoided) {
                let own = &self.moves[index];
                if (own.needs_any || own.inputs.iter().all(|input| marked[*input])) && !possible.put(index) {
                    fresh.extend(own.targets());
                }
            }
        }
        possible
    }

    /// The seen moves just before these places.
    pub fn seen_before(&self, places: impl IntoIterator<Item = usize>) -> Set {
        self.some_moves(self.behind(places, |index| !self.is_seen(index)).ones().filter(|index| self.is_seen(*index)))
    }

    pub fn seen_after(&self, places: impl IntoIterator<Item = usize>) -> Set {
        self.some_moves(self.beyond(places, |index| !self.is_seen(index)).ones().filter(|index| self.is_seen(*index)))
    }

    pub fn inputs_of(&self, moves: impl IntoIterator<Item = usize>) -> Set {
        self.places(moves.into_iter().flat_map(|index| self.telling(&self.moves[index].inputs)))
    }

    pub fn has_start(&self, places: &Set) -> bool {
        self.starts.iter().any(|start| places[*start])
    }
}

pub fn set(size: usize, members: impl IntoIterator<Item = usize>) -> Set {
    let mut set = Set::with_capacity(size);
    set.extend(members);
    set
}

pub fn without(set: &Set, others: &Set) -> Set {
    let mut rest = set.clone();
    rest.difference_with(others);
    rest
}

pub fn reach<I: IntoIterator<Item = usize>>(
    size: usize,
    starts: impl IntoIterator<Item = usize>,
    next: impl Fn(usize) -> I,
) -> Set {
    let (mut reached, mut unvisited) = (Set::with_capacity(size), Vec::from_iter(starts));
    while let Some(member) = unvisited.pop() {
        if !reached.put(member) {
            unvisited.extend(next(member));
        }
    }
    reached
}
