//! The operators of one depth, with their inputs and their timers. A change costs the same however many there are.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, BinaryHeap};
use std::mem::take;
use std::sync::Arc;

use ahash::AHashMap;

use super::node::Node;
use super::readers::{NewReader, NodeKey, Readers};
use crate::ops::{Deadline, NO_DEADLINE};
use crate::plan::{Plan, TypeId};
use crate::time::NEVER;

/// A node's entry counts only while the node is armed with that deadline.
pub type Timers = BinaryHeap<Reverse<(Deadline, usize)>>;

#[derive(Default)]
pub struct Nodes {
    pub by_number: Vec<Option<Node>>,
    /// By type.
    pub readers: Vec<Readers>,
    pub timers: Timers,
    /// How many types' readers have a guard.
    pub guards: usize,
    free_numbers: Vec<usize>,
    number_of_index: AHashMap<u32, usize>,
    /// The nodes that are not yet among the readers, and the types that have lost some.
    unconnected: BTreeSet<usize>,
    thinned: BTreeSet<TypeId>,
}

impl Nodes {
    pub fn is_empty(&self) -> bool {
        self.number_of_index.is_empty()
    }

    pub fn iter_mut(&mut self) -> impl Iterator<Item = &mut Node> {
        self.by_number.iter_mut().flatten()
    }

    /// Brings the operators' counts up to date, before they are read.
    pub fn count_events(&mut self) {
        self.by_number.iter_mut().flatten().for_each(|node| node.count_events(&self.readers));
    }

    pub fn serving(&self, index: u32) -> Option<&Node> {
        self.by_number[*self.number_of_index.get(&index)?].as_ref()
    }

    pub fn serving_mut(&mut self, index: u32) -> Option<&mut Node> {
        self.by_number[*self.number_of_index.get(&index)?].as_mut()
    }

    /// It gets events after the next [`connect`](Self::connect).
    pub fn insert(&mut self, mut node: Node) {
        let number = self.free_numbers.pop().unwrap_or_else(|| {
            self.by_number.push(None);
            self.by_number.len() - 1
        });
        self.number_of_index.extend(node.statements.iter().map(|plan| (plan.index, number)));
        self.unconnected.insert(number);
        node.armed = NO_DEADLINE;
        arm(&mut self.timers, number, &mut node);
        self.by_number[number] = Some(node);
    }

    /// The node gets no more events.
    pub fn disconnect(&mut self, number: usize) {
        let Some(node) = &mut self.by_number[number] else { return };
        node.count_events(&self.readers);
        node.counted = None;
        if !self.unconnected.remove(&number) {
            let types: BTreeSet<TypeId> = node.operator.interests().iter().map(|input| input.event_type).collect();
            types.iter().for_each(|id| self.readers[id.index()].remove((node.rank(), number as u32)));
            self.thinned.extend(types);
        }
    }

    pub fn disconnect_statement(&mut self, index: u32) {
        self.number_of_index.get(&index).copied().into_iter().for_each(|number| self.disconnect(number));
    }

    /// Takes out the node that serves this statement, with all that it serves.
    pub fn remove(&mut self, index: u32) -> Option<Node> {
        let number = *self.number_of_index.get(&index)?;
        self.disconnect(number);
        let node = self.by_number[number].take()?;
        self.free_numbers.push(number);
        node.statements.iter().for_each(|plan| _ = self.number_of_index.remove(&plan.index));

        // An empty level is not run, so its timers would stay due for ever.
        if self.number_of_index.is_empty() {
            self.timers.clear();
        } else if self.timers.len() > self.by_number.len() * 2 {
            let armed = self.by_number.iter().enumerate().filter_map(|(at, node)| Some((node.as_ref()?.armed, at)));
            self.timers = armed.filter(|(deadline, _)| *deadline != NO_DEADLINE).map(Reverse).collect();
        }
        Some(node)
    }

    /// Brings the readers up to date. Returns the statements of the nodes that are new among them.
    pub fn connect(&mut self) -> Vec<Arc<Plan>> {
        let mut by_type: BTreeMap<_, _> = take(&mut self.thinned).into_iter().map(|id| (id, Vec::new())).collect();
        let mut statements = Vec::new();
        for number in take(&mut self.unconnected) {
            let Some(node) = &mut self.by_number[number] else { continue };
            let key: NodeKey = (node.rank(), number as u32);
            for (input, port) in node.operator.interests().into_iter().zip(0..) {
                let (wish, offered) =
                    (node.operator.wish(), self.readers.get(input.event_type.index()).map_or(0, |own| own.offered));
                node.counted = wish.is_some().then_some((input.event_type, offered));
                let share = node.split.as_ref().map(|(split, share)| (split.key_of(input.event_type).into(), *share));
                by_type.entry(input.event_type).or_default().push(NewReader { node: key, port, input, wish, share });
            }
            statements.extend_from_slice(&node.statements);
        }
        for (id, new) in by_type {
            self.readers.resize_with(self.readers.len().max(id.index() + 1), Readers::default);
            let readers = &mut self.readers[id.index()];
            self.guards -= usize::from(readers.guard.is_some());
            readers.update(new);
            self.guards += usize::from(readers.guard.is_some());
        }
        statements
    }
}

#[inline]
pub fn arm(timers: &mut Timers, number: usize, node: &mut Node) {
    if let Some(deadline) = node
        .has_deadlines
        .then(|| node.next_deadline())
        .filter(|deadline| deadline.0 != NEVER && *deadline < node.armed)
    {
        node.armed = deadline;
        timers.push(Reverse((deadline, number)));
    }
}
