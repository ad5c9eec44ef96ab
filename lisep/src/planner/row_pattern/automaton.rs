//! From a row pattern to its automaton.
//!
//! The pattern is first written out as a graph, back to front. Each state then gets the list of states that the next row
//! can reach, in the standard's order of preference, so that nothing but rows is followed while it runs.

use ahash::{AHashMap, AHashSet};
use epl::Diagnostic;
use epl::ast::{Name, Quantifier, RowPattern, RowPatternKind};

use crate::plan::row_pattern::{Automaton, Label, Recalled, State};
use crate::planner::Planned;

const MOST_STATES: usize = 10_000;
/// Of building the graph, and of following it from all states together.
const MOST_WORK: usize = 2_000_000;

type NodeId = usize;

enum Node {
    Row(u16),
    /// The preferred first.
    Fork(Vec<NodeId>),
    Start(NodeId),
    End(NodeId),
    /// These two enclose an iteration. If it has matched no row, its loop ends.
    Enter(NodeId),
    Leave {
        if_empty: NodeId,
        otherwise: NodeId,
    },
    Accept,
}

struct TooLarge;

type Built = Result<NodeId, TooLarge>;

struct Graph<'a> {
    number_of: &'a dyn Fn(&Name) -> u16,
    nodes: Vec<Node>,
    /// By state, its label and what follows it.
    rows: Vec<(Label, NodeId)>,
    is_excluded: bool,
    work: usize,
}

/// `recalls` is by variable.
pub fn compile(pattern: &RowPattern, number_of: &dyn Fn(&Name) -> u16, recalls: &[Recalled]) -> Planned<Automaton> {
    let mut graph =
        Graph { number_of, nodes: vec![Node::Accept], rows: vec![Default::default(); 2], is_excluded: false, work: 0 };
    let states = graph.build(pattern, 0).and_then(|first| {
        graph.rows[..2].fill((Label::default(), first));
        (0..graph.rows.len()).map(|state| graph.state(state)).collect()
    });
    let mut states: Vec<State> = states.map_err(|TooLarge| {
        let message = format!("with its repeats and PERMUTEs written out, this pattern is larger than the limit of {MOST_STATES} variables, or has too many ways between them");
        Diagnostic::error(pattern.span, message).help("for a large count, write `A+`, and `COUNT(A.*) <= n` in DEFINE; for many things in any order, a rule with AND")
    })?;
    look_ahead(&mut states, recalls);
    Ok(Automaton { states })
}

/// Drops the ways that lead to no match, and works out what each state must keep.
fn look_ahead(states: &mut [State], recalls: &[Recalled]) {
    let mut before = vec![Vec::new(); states.len()];
    states
        .iter()
        .enumerate()
        .for_each(|(at, own)| own.next.iter().for_each(|next| before[usize::from(*next)].push(at)));
    let mut can_match: Vec<bool> = states.iter().map(|own| own.accepts || own.accepts_at_the_end).collect();
    let mut changed: Vec<usize> = (0..states.len()).filter(|at| can_match[*at]).collect();
    while let Some(at) = changed.pop() {
        let needs = states[at].keeps | recalls.get(usize::from(states[at].label.variable)).unwrap_or(&0);
        for &earlier in &before[at] {
            if !can_match[earlier] || needs & !states[earlier].keeps != 0 {
                (can_match[earlier], states[earlier].keeps) = (true, states[earlier].keeps | needs);
                changed.push(earlier);
            }
        }
    }
    for (own, at) in states.iter_mut().zip(0..) {
        own.next = own.next.iter().copied().filter(|next| can_match[usize::from(*next)]).collect();
        // States are numbered from the pattern's end.
        own.closes_a_loop = own.next.iter().any(|next| *next >= at);
    }
}

impl Graph<'_> {
    fn spend(&mut self) -> Result<(), TooLarge> {
        self.work += 1;
        if self.work > MOST_WORK || self.rows.len() > MOST_STATES + 2 { Err(TooLarge) } else { Ok(()) }
    }

    fn add(&mut self, node: Node) -> Built {
        self.nodes.push(node);
        self.spend().map(|()| self.nodes.len() - 1)
    }

    /// The node at which the pattern starts, if `then` is to follow it.
    fn build(&mut self, pattern: &RowPattern, then: NodeId) -> Built {
        self.spend()?;
        match &pattern.kind {
            RowPatternKind::Variable(name) => {
                self.rows.push((Label { variable: (self.number_of)(name), is_excluded: self.is_excluded }, then));
                self.add(Node::Row(self.rows.len() as u16 - 1))
            }
            RowPatternKind::Start => self.add(Node::Start(then)),
            RowPatternKind::End => self.add(Node::End(then)),
            RowPatternKind::Sequence(parts) => parts.iter().try_rfold(then, |then, part| self.build(part, then)),
            RowPatternKind::Choice(parts) => {
                let ways = parts.iter().map(|part| self.build(part, then)).collect::<Result<_, _>>()?;
                self.add(Node::Fork(ways))
            }
            RowPatternKind::Excluded(inner) => {
                let outer = std::mem::replace(&mut self.is_excluded, true);
                self.build(inner, then).inspect(|_| self.is_excluded = outer)
            }
            RowPatternKind::Repeated(inner, quantifier) => self.repeat(inner, *quantifier, then),
            RowPatternKind::Permute(parts) if parts.len() > 16 => Err(TooLarge),
            RowPatternKind::Permute(parts) if parts.iter().all(has_one_way) => {
                self.any_order(parts, (1 << parts.len()) - 1, &mut [(0, then)].into())
            }
            RowPatternKind::Permute(parts) => self.each_order(&mut Vec::new(), parts, then),
        }
    }

    fn repeat(
        &mut self,
        inner: &RowPattern,
        Quantifier { fewest, most, is_greedy }: Quantifier,
        then: NodeId,
    ) -> Built {
        let fork = |again| Node::Fork(if is_greedy { vec![again, then] } else { vec![then, again] });
        let iteration = |graph: &mut Self, otherwise| {
            let leave = graph.add(Node::Leave { if_empty: then, otherwise })?;
            graph.build(inner, leave).and_then(|first| graph.add(Node::Enter(first)))
        };
        let (first, copies) = match most {
            Some(most) => {
                let optional = |rest, _| iteration(self, rest).and_then(|again| self.add(fork(again)));
                ((fewest..most).try_fold(then, optional)?, fewest)
            }
            None => {
                let head = self.add(Node::Accept)?;
                let again = iteration(self, head)?;
                self.nodes[head] = fork(again);
                // The loop's own rows serve as the last that are required, unless an empty iteration would end it.
                if fewest > 0 && !can_be_empty(inner) { (again, fewest - 1) } else { (head, fewest) }
            }
        };
        (0..copies).try_fold(first, |then, _| self.build(inner, then))
    }

    /// Orders that have the same parts `left`, a bit for each, share their ends.
    fn any_order(&mut self, parts: &[RowPattern], left: u32, known: &mut AHashMap<u32, NodeId>) -> Built {
        if let Some(node) = known.get(&left) {
            return Ok(*node);
        }
        let way =
            |at: usize| self.any_order(parts, left ^ 1 << at, known).and_then(|then| self.build(&parts[at], then));
        let ways = (0..parts.len()).filter(|at| left & 1 << at != 0).map(way).collect::<Result<_, _>>()?;
        self.add(Node::Fork(ways)).inspect(|node| _ = known.insert(left, *node))
    }

    /// An earlier order is preferred to any choice within a part, so each order is written out whole.
    fn each_order(&mut self, chosen: &mut Vec<usize>, parts: &[RowPattern], then: NodeId) -> Built {
        if chosen.len() == parts.len() {
            return chosen.iter().try_rfold(then, |then, at| self.build(&parts[*at], then));
        }
        let mut ways = Vec::new();
        for at in 0..parts.len() {
            if !chosen.contains(&at) {
                chosen.push(at);
                ways.push(self.each_order(chosen, parts, then)?);
                chosen.pop();
            }
        }
        self.add(Node::Fork(ways))
    }

    fn state(&mut self, number: usize) -> Result<State, TooLarge> {
        let (label, first) = self.rows[number];
        let (mut state, mut next, mut seen) = (State { label, ..State::default() }, Vec::new(), AHashSet::new());
        // With each node: how many of the iterations around it have no row yet, and whether a `$` has been passed.
        let mut unvisited = vec![(first, 0, false)];
        while let Some((node, empty, is_at_the_end)) = unvisited.pop() {
            self.spend()?;
            let is_row = matches!(self.nodes[node], Node::Row(_));
            if !seen.insert((node, if is_row { 0 } else { empty }, is_at_the_end)) {
                continue;
            }
            match self.nodes[node] {
                Node::Row(row) => next.extend((!is_at_the_end).then_some(row)),
                Node::Fork(ref ways) => unvisited.extend(ways.iter().rev().map(|way| (*way, empty, is_at_the_end))),
                Node::Start(then) if number == usize::from(Automaton::AT_THE_START) => {
                    unvisited.push((then, empty, is_at_the_end))
                }
                // A match is sought only from a row that is there.
                Node::End(then) if number > usize::from(Automaton::ELSEWHERE) => unvisited.push((then, empty, true)),
                Node::Start(_) | Node::End(_) => {}
                Node::Enter(then) => unvisited.push((then, empty + 1, is_at_the_end)),
                Node::Leave { otherwise, .. } if empty == 0 => unvisited.push((otherwise, 0, is_at_the_end)),
                Node::Leave { if_empty, .. } => unvisited.push((if_empty, empty - 1, is_at_the_end)),
                Node::Accept if is_at_the_end => state.accepts_at_the_end = true,
                Node::Accept => {
                    (state.accepts, state.accepts_at_the_end) = (true, false);
                    break;
                }
            }
        }
        Ok(State { next: next.into(), ..state })
    }
}

fn has_one_way(pattern: &RowPattern) -> bool {
    let has_choice = match &pattern.kind {
        RowPatternKind::Choice(_) | RowPatternKind::Permute(_) => true,
        RowPatternKind::Repeated(_, quantifier) => quantifier.most != Some(quantifier.fewest),
        _ => false,
    };
    !has_choice && pattern.parts().iter().all(has_one_way)
}

fn can_be_empty(pattern: &RowPattern) -> bool {
    match &pattern.kind {
        RowPatternKind::Variable(_) => false,
        RowPatternKind::Choice(parts) => parts.iter().any(can_be_empty),
        RowPatternKind::Repeated(_, Quantifier { fewest: 0, .. }) => true,
        _ => pattern.parts().iter().all(can_be_empty),
    }
}
