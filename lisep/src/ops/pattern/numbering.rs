//! Node and buffer ids depend on rules that have since gone, so what is stored numbers them anew: in the order in which a
//! walk down the remaining rules first meets them.

use ahash::AHashSet;

use super::graph::Graph;
use super::group::{BufferId, NodeId};

#[derive(Default)]
pub struct Numbering {
    pub rules: Vec<usize>,
    pub nodes: Vec<NodeId>,
    pub buffers: Vec<BufferId>,
}

impl Numbering {
    /// A rule that has been removed has no root.
    pub fn of(graph: &Graph, roots: impl Iterator<Item = Option<NodeId>>) -> Self {
        let (mut order, mut nodes, mut buffers) = (Self::default(), AHashSet::new(), AHashSet::new());
        for (index, root) in roots.enumerate() {
            let mut unvisited = Vec::from_iter(root);
            order.rules.extend(root.map(|_| index));
            while let Some(id) = unvisited.pop() {
                if nodes.insert(id) {
                    let node = &graph.nodes[id];
                    let own = node
                        .group()
                        .into_iter()
                        .flat_map(|group| group.buffers.iter().chain([&group.pending, &group.watched]));
                    order.buffers.extend(own.flatten().filter(|buffer| buffers.insert(**buffer)));
                    order.nodes.push(id);
                    unvisited.extend(node.children().iter().rev());
                }
            }
        }
        order
    }
}
