//! The nodes of a pool's rules, each distinct one once, and the buffers that hold their instances.

use std::sync::Arc;

use ahash::AHashMap;
use epl::ast::{Combinator, Use};

use super::group::{BufferId, Group, NodeId};
use crate::expr::Expr;
use crate::plan::{Gap, GroupSpec, LeafSpec, NodeSpec};
use crate::time::NEVER;

#[derive(Clone, Default)]
pub struct Graph {
    /// Children come before their parents.
    pub nodes: Vec<Node>,
    pub buffers: Vec<BufferPlan>,
    /// After this long without an event, a partition holds nothing.
    pub horizon: i64,
    pub has_shared_buffers: bool,
    /// Nodes and buffers are shared and indexed, and events take short ways. Results are the same without.
    pub is_optimised: bool,
}

#[derive(Clone)]
pub struct Node {
    pub kind: NodeKind,
    /// The shared buffers that its instances go to.
    pub feeds: Vec<BufferId>,
    /// The rules that it is the root of, and all that depend on it. With none of those it is unused.
    pub root_of: Vec<usize>,
    pub serves: Vec<usize>,
    /// Itself and all nodes in use above it, ascending.
    pub upward: Vec<NodeId>,
}

#[derive(Clone)]
pub enum NodeKind {
    Leaf(Arc<LeafSpec>),
    Or(Arc<GroupSpec>, Vec<NodeId>),
    Group(Box<Group>),
}

#[derive(Clone)]
pub struct BufferPlan {
    pub within: Option<i64>,
    /// A negated part's instances count from their end; all others from their start.
    pub is_negated: bool,
    /// It is filled after all its readers have seen an arrival, and none of them removes from it.
    pub is_shared: bool,
    pub readers: Vec<NodeId>,
    pub indexes: Vec<Vec<Expr>>,
}

impl Node {
    #[inline]
    pub fn leaf(&self) -> Option<&LeafSpec> {
        if let NodeKind::Leaf(leaf) = &self.kind { Some(leaf) } else { None }
    }

    pub fn children(&self) -> &[NodeId] {
        match &self.kind {
            NodeKind::Leaf(_) => &[],
            NodeKind::Or(_, children) => children,
            NodeKind::Group(group) => &group.children,
        }
    }

    pub fn group(&self) -> Option<&Group> {
        if let NodeKind::Group(group) = &self.kind { Some(group) } else { None }
    }
}

impl Graph {
    /// The graph, and each root's node.
    pub fn build(roots: &[&NodeSpec], optimise: bool) -> (Self, Vec<NodeId>) {
        let mut builder = Builder { graph: Self { is_optimised: optimise, ..Self::default() }, ..Builder::default() };
        // An absence must come after the node whose matches cancel it.
        let mut order: Vec<usize> = (0..roots.len()).collect();
        order.sort_by_key(|rule| roots[*rule].waits());
        let mut ids = vec![0; roots.len()];
        order.into_iter().for_each(|rule| ids[rule] = builder.node(roots[rule]));
        (builder.graph, ids)
    }

    /// Works out which nodes are in use, given each rule's root, or `None` for a rule that has gone.
    pub fn link(&mut self, roots: impl Iterator<Item = Option<NodeId>>) {
        for node in &mut self.nodes {
            (node.root_of, node.serves, node.upward) = Default::default();
        }
        for (rule, root) in roots.enumerate() {
            root.into_iter().for_each(|root| self.nodes[root].root_of.push(rule));
        }
        for id in (0..self.nodes.len()).rev() {
            let node = &mut self.nodes[id];
            node.serves.extend(&node.root_of);
            if node.serves.is_empty() {
                continue;
            }
            node.upward.push(id);
            for list in [&mut node.serves, &mut node.upward] {
                list.sort_unstable();
                list.dedup();
            }
            let (serves, upward) = (node.serves.clone(), node.upward.clone());
            for child in node.children().to_vec() {
                self.nodes[child].serves.extend(&serves);
                self.nodes[child].upward.extend(&upward);
            }
        }
        let in_use: Vec<bool> = self.nodes.iter().map(|node| !node.serves.is_empty()).collect();
        self.buffers.iter_mut().for_each(|buffer| buffer.readers.retain(|reader| in_use[*reader]));
        for node in &mut self.nodes {
            node.feeds.retain(|buffer| !self.buffers[*buffer].readers.is_empty());
            if let NodeKind::Group(group) = &mut node.kind {
                group.opposite = group.opposite.filter(|opposite| in_use[*opposite]);
            }
        }
        let buffers = self.buffers.iter().filter(|buffer| !buffer.readers.is_empty());
        self.horizon = buffers.map(|buffer| buffer.within.unwrap_or(NEVER)).max().unwrap_or(NEVER);
    }
}

#[derive(Default)]
struct Builder {
    graph: Graph,
    nodes: AHashMap<String, NodeId>,
    buffers: AHashMap<(NodeId, Option<i64>, bool), BufferId>,
}

impl Builder {
    fn node(&mut self, spec: &NodeSpec) -> NodeId {
        let signature = self.graph.is_optimised.then(|| spec.signature());
        if let Some(known) = signature.as_ref().and_then(|signature| self.nodes.get(signature)) {
            return *known;
        }
        let kind = match spec {
            NodeSpec::Leaf(leaf) => NodeKind::Leaf(Arc::clone(leaf)),
            NodeSpec::Group(spec) => {
                let children = spec.parts.iter().map(|part| self.node(&part.node)).collect();
                match spec.combinator {
                    Combinator::Or => NodeKind::Or(Arc::clone(spec), children),
                    _ => NodeKind::Group(Box::new(self.group(spec, children))),
                }
            }
        };
        let (feeds, root_of, serves, upward) = Default::default();
        self.graph.nodes.push(Node { kind, feeds, root_of, serves, upward });
        let id = self.graph.nodes.len() - 1;
        self.nodes.extend(signature.map(|signature| (signature, id)));
        id
    }

    /// For the node that is being built.
    fn own_buffer(&mut self, within: Option<i64>, is_negated: bool) -> BufferId {
        let readers = vec![self.graph.nodes.len()];
        self.graph.buffers.push(BufferPlan { within, is_negated, is_shared: false, readers, indexes: Vec::new() });
        self.graph.buffers.len() - 1
    }

    fn shared_buffer(&mut self, child: NodeId, within: Option<i64>, is_negated: bool) -> BufferId {
        if let Some(&buffer) = self.buffers.get(&(child, within, is_negated)) {
            self.graph.buffers[buffer].readers.push(self.graph.nodes.len());
            return buffer;
        }
        let buffer = self.own_buffer(within, is_negated);
        self.graph.buffers[buffer].is_shared = true;
        self.graph.has_shared_buffers = true;
        self.graph.nodes[child].feeds.push(buffer);
        self.buffers.insert((child, within, is_negated), buffer);
        buffer
    }

    fn group(&mut self, spec: &Arc<GroupSpec>, children: Vec<NodeId>) -> Group {
        let buffers = spec.parts.iter().zip(&children).enumerate().map(|(place, (part, child))| {
            let is_last_of_sequence = spec.combinator == Combinator::Seq && place + 1 == spec.positives;
            let is_alone = spec.positives == 1 && place == 0;
            if ((is_last_of_sequence || is_alone) && part.at_least.is_none()) || part.gap == Some(Gap::After) {
                return None;
            }
            // Instances that one event completes all hold that event, so they cannot meet, and may be stored late.
            // Those that one deadline completes can.
            let can_share = self.graph.is_optimised && !part.node.waits() && (part.gap.is_some() || spec.only_reads());
            Some(match can_share {
                true => self.shared_buffer(*child, spec.within, part.gap.is_some()),
                false => self.own_buffer(spec.within, part.gap.is_some()),
            })
        });
        let buffers = buffers.collect();
        let mut group = Group {
            spec: Arc::clone(spec),
            opposite: self.opposite(spec, &children),
            children,
            buffers,
            searches: Vec::new(),
            absences: Vec::new(),
            pending: spec.waits().then(|| self.own_buffer(spec.longest_wait(), false)),
            watched: spec.reports_unmatched.then(|| self.own_buffer(spec.within, false)),
            may_overlap: false,
            repeats_a_type: false,
            barrier: None,
            keeps_newest: None,
            is_straightforward: false,
        };
        group.plan(self.graph.is_optimised, &mut |buffer, key| {
            let indexes = self.graph.is_optimised.then_some(&mut self.graph.buffers[buffer].indexes)?;
            if !indexes.contains(&key) {
                indexes.push(key.clone());
            }
            indexes.iter().position(|known| *known == key)
        });
        group
    }

    /// RTE-CEP's theorem 2. Without conditions there is no work to save.
    fn opposite(&self, absence: &GroupSpec, children: &[NodeId]) -> Option<NodeId> {
        let is_plain_pair = |spec: &GroupSpec| {
            let are_events =
                spec.parts.iter().all(|part| matches!(part.node, NodeSpec::Leaf(_)) && part.at_least.is_none());
            let takes_all = spec.using == Use::Each && spec.only_reads() && !spec.reports_unmatched;
            spec.combinator == Combinator::Seq && spec.parts.len() == 2 && are_events && takes_all
        };
        let conditions =
            &absence.parts.get(1).filter(|part| part.gap == Some(Gap::After) && is_plain_pair(absence))?.conditions;
        self.graph.nodes.iter().position(|node| {
            node.group().is_some_and(|Group { spec, children: own, .. }| {
                let is_same_test =
                    spec.conditions == *conditions && !conditions.is_empty() && absence.conditions.is_empty();
                let is_same_pair = is_plain_pair(spec) && spec.positives == 2 && own == children;
                is_same_pair && spec.within == absence.within && absence.absent_for.is_none() && is_same_test
            })
        })
    }
}
