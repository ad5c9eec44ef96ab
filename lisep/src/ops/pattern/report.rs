//! What a pool says of itself, to `stats` and to `explain`.

use super::Pool;
use super::graph::NodeKind;
use super::group::{BufferId, NodeId};
use super::pool::Rule;
use crate::model::{OperandStats, StatementStats};
use crate::plan::Outline;

/// Takes a node, its outline, the buffer that its instances are held in, and its depth.
type Visitor<'a> = &'a mut dyn FnMut(NodeId, &Outline, Option<BufferId>, usize);

impl Pool {
    pub(super) fn add_figures(&mut self, now: i64, stats: &mut [StatementStats]) {
        debug_assert!(self.counts_its_holders());
        let (mut held, mut counts, mut keys) = (vec![0; self.graph.buffers.len()], self.workspace.counts.clone(), 0);
        for (partition, row) in self.partitions.table.iter() {
            let (buffers, done) = (&self.partitions.buffers[partition], &self.partitions.marks_of(partition).done);
            keys += u64::from(!done.is_empty() || (row.idle_at > now && buffers.iter().any(|buffer| buffer.len() > 0)));
            for (id, buffer) in buffers.iter().enumerate() {
                held[id] += buffer.iter().filter(|entry| entry.expires > now).count() as u64;
                counts[id].expired += buffer.len() as u64;
            }
        }
        for (index, rule) in self.rules.iter().enumerate() {
            let Some(rule) = rule else { continue };
            let own = &mut stats[rule.plan.index as usize];
            own.keys += keys;
            own.dropped += rule.dropped;
            let deferred = self.scopes.iter().flat_map(|(_, scope)| &scope.deferred);
            own.held += deferred.filter(|held| held.rule == index).count() as u64;
            let is_own = |node: &NodeId| self.graph.nodes[*node].serves.contains(&index);
            let read = self.graph.buffers.iter().zip(&held).filter(|(buffer, _)| buffer.readers.iter().any(is_own));
            own.held += read.map(|(_, held)| held).sum::<u64>();
            let groups = (0..self.graph.nodes.len()).filter(is_own).filter_map(|node| self.graph.nodes[node].group());
            own.pending +=
                groups.filter_map(|group| group.watched.or(group.pending)).map(|buffer| held[buffer]).sum::<u64>();
            let mut operands = 0;
            self.visit(rule.root, &rule.rule.outline, None, 0, &mut |node, outline, buffer, _| {
                if outline.parts.is_empty() {
                    let (held, counts) = buffer.map_or_else(Default::default, |buffer| (held[buffer], counts[buffer]));
                    let (name, seen) = (outline.name.clone(), self.seen[node]);
                    own.events += seen;
                    // Another shard may have begun the list.
                    let blank = || OperandStats { name, seen: 0, held: 0, expired: 0, evicted: 0 };
                    own.operands.extend((own.operands.len() == operands).then(blank));
                    let sums = &mut own.operands[operands];
                    (sums.seen, sums.held) = (sums.seen + seen, sums.held + held);
                    (sums.expired, sums.evicted) =
                        (sums.expired + counts.expired - held, sums.evicted + counts.evicted);
                    operands += 1;
                }
            });
        }
    }

    /// Visits a rule's nodes as they are written.
    fn visit(&self, id: NodeId, outline: &Outline, buffer: Option<BufferId>, depth: usize, each: Visitor) {
        each(id, outline, buffer, depth);
        let node = &self.graph.nodes[id];
        for (part, outline) in &outline.parts {
            let lone_waiting = |group: &super::group::Group| group.pending.filter(|_| *part < group.spec.positives);
            let own_buffer = node.group().map_or(buffer, |group| group.buffers[*part].or(lone_waiting(group)));
            self.visit(node.children()[*part], outline, own_buffer, depth + 1, each);
        }
    }

    /// The lines of `explain` that show a rule's tree.
    pub fn explain(&self, statement: u32) -> Vec<String> {
        let is_it = |rule: &Option<Rule>| rule.as_ref().is_some_and(|rule| rule.plan.index == statement);
        let Some(own) = self.rules.iter().position(is_it) else { return Vec::new() };
        let Some(Rule { root, rule, .. }) = &self.rules[own] else { return Vec::new() };
        let others = |rules: &mut dyn Iterator<Item = usize>| {
            let mut rules: Vec<usize> = rules.filter(|rule| *rule != own).collect();
            rules.sort_unstable();
            rules.dedup();
            let names: Vec<_> =
                rules.iter().take(5).flat_map(|rule| &self.rules[*rule]).map(|rule| rule.plan.id.to_string()).collect();
            let more = if rules.len() > 5 { format!(" and {} more", rules.len() - 5) } else { String::new() };
            (!names.is_empty()).then(|| names.join(", ") + &more)
        };
        let mut lines = Vec::new();
        self.visit(*root, &rule.outline, None, 0, &mut |id, outline, buffer, depth| {
            let node = &self.graph.nodes[id];
            let mut notes = outline.notes.clone();
            if !matches!(node.kind, NodeKind::Leaf(_)) {
                notes.extend(others(&mut node.serves.iter().copied()).map(|rules| format!("shared with {rules}")));
            }
            if let Some(buffer) = buffer.map(|buffer| &self.graph.buffers[buffer]) {
                let mut readers =
                    buffer.readers.iter().flat_map(|reader| self.graph.nodes[*reader].serves.iter().copied());
                let others = others(&mut readers).filter(|_| buffer.readers.len() > 1);
                notes.extend(others.map(|rules| format!("its instances also serve {rules}")));
                notes.extend((!buffer.indexes.is_empty()).then(|| "indexed by equality".to_owned()));
            }
            if let Some(opposite) = node.group().and_then(|group| group.opposite) {
                let others = others(&mut self.graph.nodes[opposite].serves.iter().copied());
                notes.extend(others.map(|rules| format!("cancelled by the matches of {rules}")));
            }
            let notes = if notes.is_empty() { String::new() } else { format!("  [{}]", notes.join("; ")) };
            lines.push(format!("{}{}{notes}", "  ".repeat(depth), outline.label));
        });
        lines
    }
}
