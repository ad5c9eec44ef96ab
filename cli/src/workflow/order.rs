//! What the model says about the order of its steps. Where it leaves doubt, a case is lawful.

use std::collections::BTreeSet;

use super::bpmn::{Kind, Model, Node};

pub type Set = BTreeSet<usize>;

/// Alternatives are multiplied out over the parallel joins behind them, up to this many conditions.
const MOST_CONDITIONS: usize = 32;
/// The search for a step's prerequisites gives up after this many nodes, and then asks for none.
const MOST_VISITS: usize = 500;

pub struct Order<'a> {
    nodes: &'a [Node],
    /// Per node, the nodes that can follow it; and those that can without going round a loop.
    later: Vec<Set>,
    ahead: Vec<Set>,
    /// Groups of branches that run at the same time.
    forks: Vec<Vec<Set>>,
    /// Nodes that a case can be at more than once at a time.
    crowded: Set,
}

fn successors(node: &Node) -> impl Iterator<Item = usize> {
    node.outgoing.iter().chain(&node.escapes).copied()
}

fn reach<I: IntoIterator<Item = usize>>(starts: impl IntoIterator<Item = usize>, next: impl Fn(usize) -> I) -> Set {
    let (mut reached, mut unvisited) = (Set::new(), Vec::from_iter(starts));
    while let Some(node) = unvisited.pop() {
        if reached.insert(node) {
            unvisited.extend(next(node));
        }
    }
    reached
}

/// The flows that close a loop, found depth first from the starts.
fn loop_flows(nodes: &[Node]) -> BTreeSet<(usize, usize)> {
    let (mut closing, mut visited) = (BTreeSet::new(), Set::new());
    for start in (0..nodes.len()).filter(|node| nodes[*node].incoming.is_empty()).chain(0..nodes.len()) {
        let mut path = Vec::from_iter(visited.insert(start).then(|| (start, successors(&nodes[start]))));
        while let Some((from, next)) = path.last_mut().map(|(node, rest)| (*node, rest.next())) {
            match next {
                None => drop(path.pop()),
                Some(to) if visited.insert(to) => path.push((to, successors(&nodes[to]))),
                Some(to) => closing.extend(path.iter().any(|(node, _)| *node == to).then_some((from, to))),
            }
        }
    }
    closing
}

impl<'a> Order<'a> {
    pub fn of(model: &'a Model) -> Self {
        let nodes = &model.nodes[..];
        let closing = loop_flows(nodes);
        let forward =
            |from: usize| successors(&nodes[from]).filter(|to| !closing.contains(&(from, *to))).collect::<Vec<_>>();
        let later = nodes.iter().map(|node| reach(successors(node), |next| successors(&nodes[next]))).collect();
        let ahead = (0..nodes.len()).map(|node| reach(forward(node), forward)).collect();
        let mut order = Self { nodes, later, ahead, forks: Vec::new(), crowded: Set::new() };

        let is_join = |node: usize| {
            matches!(nodes[node].kind, Kind::Parallel | Kind::Inclusive) && nodes[node].incoming.len() > 1
        };
        for (index, node) in nodes.iter().enumerate() {
            // Several flows out of anything but an exclusive gateway may all be taken.
            if node.outgoing.len() > 1 && !(node.is_gateway && node.kind == Kind::Passage) {
                order.forks.push(node.outgoing.iter().map(|first| reach([*first], forward)).collect());
                let unjoined: Vec<Set> = node
                    .outgoing
                    .iter()
                    .map(|first| reach([*first], |at| if is_join(at) { Vec::new() } else { forward(at) }))
                    .collect();
                let met_twice = unjoined
                    .iter()
                    .flatten()
                    .filter(|at| !is_join(**at) && unjoined.iter().filter(|branch| branch.contains(at)).count() > 1);
                order.crowded.extend(reach(met_twice.copied(), forward));
            }
            if node.runs_beside.is_some() {
                order.crowded.extend(reach([index], forward));
            }
        }
        order
    }

    pub fn steps(&self) -> impl Iterator<Item = usize> {
        (0..self.nodes.len()).filter(|node| self.nodes[*node].is_step)
    }

    pub fn is_ahead(&self, from: usize, to: usize) -> bool {
        self.ahead[from].contains(&to)
    }

    pub fn later_steps(&self, step: usize) -> Set {
        self.steps().filter(|other| self.later[step].contains(other)).collect()
    }

    /// Whether the model lets `other` come just before `step` without leading to it.
    pub fn may_interleave(&self, other: usize, step: usize) -> bool {
        let is_unordered = other != step && !self.is_ahead(other, step) && !self.is_ahead(step, other);
        let splits = |branches: &Vec<Set>| {
            branches.iter().enumerate().any(|(at, one)| {
                one.contains(&other) && branches.iter().enumerate().any(|(to, two)| to != at && two.contains(&step))
            })
        };
        self.nodes[other].process != self.nodes[step].process
            || (other == step && self.nodes[step].repeats)
            || self.crowded.contains(&step)
            || self.nodes[step]
                .escapes
                .iter()
                .any(|event| self.nodes[*event].runs_beside.is_some() && self.is_ahead(*event, other))
            || (self.crowded.contains(&other) && !self.is_ahead(step, other))
            || (is_unordered && self.forks.iter().any(splits))
    }

    /// The nearest steps from these nodes on, themselves included, going along `next`.
    fn nearest<I: Iterator<Item = usize>>(
        &self,
        starts: impl IntoIterator<Item = usize>,
        next: impl Fn(&'a Node) -> I,
    ) -> Set {
        reach(starts, |node| next(&self.nodes[node]).filter(move |_| !self.nodes[node].is_step))
    }

    pub fn steps_at_or_before(&self, nodes: &[usize]) -> Set {
        self.nearest(nodes.iter().copied(), |node| node.incoming.iter().copied())
            .into_iter()
            .filter(|node| self.nodes[*node].is_step)
            .collect()
    }

    pub fn steps_at_or_after(&self, node: usize) -> Set {
        self.nearest([node], successors).into_iter().filter(|node| self.nodes[*node].is_step).collect()
    }

    /// Whether a case can end with no further step.
    pub fn can_end_after(&self, step: usize) -> bool {
        let onward = |node: &'a Node| successors(node).filter(|next| self.nodes[*next].runs_beside.is_none());
        let passed = self.nearest(onward(&self.nodes[step]), onward);
        self.nodes[step].outgoing.is_empty()
            || passed.iter().any(|node| !self.nodes[*node].is_step && self.nodes[*node].outgoing.is_empty())
    }

    /// What must have happened before a node: one step of each set.
    pub fn prerequisites(&self, node: usize) -> Vec<Set> {
        self.before(node, &mut vec![node], &mut 0).unwrap_or_default()
    }

    /// `None` if the node is reached only round a loop of unseen nodes.
    fn before(&self, node: usize, path: &mut Vec<usize>, visits: &mut usize) -> Option<Vec<Set>> {
        *visits += 1;
        if self.nodes[node].incoming.is_empty() || *visits > MOST_VISITS {
            return Some(Vec::new());
        }
        let mut ways = Vec::new();
        for &source in &self.nodes[node].incoming {
            if self.nodes[source].is_step {
                ways.push(vec![Set::from([source])]);
            } else if !path.contains(&source) {
                path.push(source);
                ways.extend(self.before(source, path, visits));
                path.pop();
            }
        }
        let either = |a: Vec<Set>, b: Vec<Set>| {
            a.iter().flat_map(|a| b.iter().map(move |b| a | b)).take(MOST_CONDITIONS).collect()
        };
        let both = |a: Vec<Set>, b: Vec<Set>| [a, b].concat();
        let mut conditions: Vec<Set> = if self.nodes[node].kind == Kind::Parallel {
            ways.into_iter().reduce(both)?
        } else {
            ways.into_iter().reduce(either)?
        };
        conditions.sort_unstable();
        conditions.dedup();
        Some(conditions)
    }
}
