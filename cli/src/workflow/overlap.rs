//! Which places can have tokens at the same time. It is worked out pair by pair, and so without visiting every
//! state of a case, as Kovalyov and Esparza do. It may name a pair too many, and never one too few.

use std::collections::VecDeque;

use super::net::{Move, Net, Set, reach};

struct Pairs<'a> {
    net: &'a Net,
    beside: Vec<Set>,
    /// The moves whose inputs have new neighbours.
    due: VecDeque<usize>,
    is_due: Set,
}

/// For each place, those that can have a token beside its own: itself too, if it can have two.
pub fn overlaps(net: &Net) -> Vec<Set> {
    let (beside, all) = (vec![net.places([]); net.producers.len()], 0..net.moves.len());
    let mut pairs = Pairs { net, beside, due: all.clone().collect(), is_due: net.some_moves(all) };
    let reached: Vec<Set> = net.starts.iter().map(|start| net.beyond([*start], |_| true)).collect();
    for (start, own) in net.starts.iter().zip(&reached) {
        let unrelated = net.starts.iter().zip(&reached).filter(|(_, other)| other.is_disjoint(own));
        pairs.add(*start, &net.places(unrelated.map(|(other, _)| *other)));
    }
    let upstream: Vec<Vec<Set>> = (0..net.moves.len()).map(|join| upstream(net, join)).collect();
    while let Some(index) = pairs.due.pop_front() {
        pairs.is_due.remove(index);
        let own = &net.moves[index];
        let (left, targets) = (pairs.left_by(own, &upstream[index]), own.targets().collect::<Vec<_>>());
        for (at, target) in targets.iter().enumerate() {
            pairs.add(*target, &(&left | &net.places(targets[..at].iter().copied())));
        }
    }
    pairs.beside
}

/// For each input of an inclusive join, the places that a token can come to it from.
fn upstream(net: &Net, join: usize) -> Vec<Set> {
    let sources = |place: usize| {
        let others = net.producers[place].iter().filter(|index| **index != join);
        others.flat_map(|index| net.telling(&net.moves[*index].inputs)).collect::<Vec<_>>()
    };
    let inputs = net.moves[join].inputs.iter().filter(|_| net.moves[join].needs_any);
    inputs.map(|input| reach(net.producers.len(), [*input], sources)).collect()
}

impl Pairs<'_> {
    /// The places that may keep a token while this move is made.
    fn left_by(&self, own: &Move, upstream: &[Set]) -> Set {
        let rows = own.inputs.iter().map(|input| &self.beside[*input]);
        let mut left = self.net.places([]);
        if own.needs_any {
            // It waits for a token that can come only to an input that has none.
            let awaited = upstream.iter().fold(left.clone(), |all, one| &all | one);
            for (row, own) in rows.zip(upstream) {
                left.extend(row.ones().filter(|place| !awaited[*place] || own[*place]));
            }
        } else {
            left.insert_range(..);
            rows.for_each(|row| left &= row);
        }
        let ended = own.ends.map(|scope| &self.net.scopes[scope]);
        if let Some(scope) = ended.filter(|scope| !self.beside[scope.running][scope.running]) {
            left.difference_with(&scope.own_places);
        }
        left
    }

    fn add(&mut self, place: usize, others: &Set) {
        let net = self.net;
        for other in others.difference(&self.beside[place]).collect::<Vec<_>>() {
            self.beside[place].insert(other);
            self.beside[other].insert(place);
            // A scope that runs twice at once no longer ends with no tokens.
            let endings = (0..net.moves.len() * usize::from(other == place && net.running[place]))
                .filter(|index| net.moves[*index].ends.is_some());
            for index in net.consumers[place].iter().chain(&net.consumers[other]).copied().chain(endings) {
                self.due.extend((!self.is_due.put(index)).then_some(index));
            }
        }
    }
}
