//! From an event or a deadline in one partition to the rules' rows.

use super::Pool;
use super::arena::Instance;
use super::binding::{Binding, Surroundings};
use super::detect::{Impulse, Pass, Workspace};
use super::graph::NodeKind;
use super::group::NodeId;
use super::partition::{DeferredRow, Marks, Partition, Scope};
use super::pool::Rule;
use crate::data::{FrameKind, Outbox};
use crate::expr::Expr;
use crate::plan::Hold;
use crate::time::NEVER;

impl Pool {
    pub(super) fn detect(&mut self, id: u32, impulse: Impulse, out: &mut Outbox) {
        let graph = &self.graph;
        let ((key, row), mut unmarked) = (self.partitions.table.key_and_mut(id), Marks::default());
        let Marks { done, dropped } = self.partitions.marks.get_mut(id as usize).unwrap_or(&mut unmarked);
        if !done.is_empty() && (0..self.rules.len()).all(|rule| self.rules[rule].is_none() || done.contains(&rule)) {
            return self.partitions.clear_buffers(id, &mut self.workspace.arena);
        }
        let partition = Partition { buffers: &mut self.partitions.buffers[id], dropped };
        let (scope, mut has_deferred) = (row.scope(), false);
        let Scope { initiator, deferred, .. } = &mut self.scopes[scope];
        let surroundings = Surroundings { key, initiator };
        let now =
            if let Impulse::Event(.., event) = impulse { self.workspace.arena.end(event) } else { out.step.position() };
        let (workspace, eval) = (&mut self.workspace, &mut out.eval);
        let mut pass = Pass { graph, workspace, partition, partition_id: id, surroundings, now, eval };

        match impulse {
            Impulse::Timer(timer) => {
                pass.ring(timer);
                pass.rise(&graph.nodes[timer.node()].upward);
            }
            Impulse::Event(&[leaf], number, instance) if !self.ways.is_empty() => {
                let way = &self.ways[leaf];
                if pass.admits(leaf, instance) {
                    self.seen[leaf] += 1;
                    if way.lists_event {
                        pass.list(leaf, number, instance);
                    }
                    pass.follow(way, number, instance);
                }
            }
            Impulse::Event(leaves, number, instance) => pass.enter(leaves, number, instance, &mut self.seen),
        }
        if graph.has_shared_buffers {
            pass.fill_shared_buffers();
        }
        let Workspace { made, makers, arena, exceeded, .. } = &mut self.workspace;
        for node in makers.drain(..) {
            for (number, instance) in made[node].drain(..) {
                let found = surroundings.bind(std::slice::from_ref(&instance), arena);
                for &index in &graph.nodes[node].root_of {
                    let Some(rule) = self.rules[index].as_mut().filter(|_| !done.contains(&index)) else {
                        continue;
                    };
                    if !dropped.is_empty() && graph.is_in_doubt(index, dropped, exceeded, now.time) {
                        rule.dropped += 1;
                        continue;
                    }
                    let start = out.batch.values.len();
                    if !rule.write_row(&found, out) {
                        continue;
                    }
                    if rule.rule.reports_once {
                        done.push(index);
                    }
                    let begin = arena.begin(instance);
                    match rule.rule.hold.until(now.time) {
                        Hold::No => out.frame(rule.plan.index, FrameKind::Match { begin, ends_early: None }, start, 1),
                        Hold::Until(due) => {
                            let row = out.batch.values.split_off(start);
                            deferred.push(DeferredRow { rule: index, due, begin, number, row });
                            (self.next_release, has_deferred) = (self.next_release.min(due), true);
                        }
                        Hold::Missed => {
                            out.batch.values.truncate(start);
                            rule.dropped += 1;
                        }
                    }
                }
            }
        }

        if graph.horizon != NEVER {
            // What a node would have made during its rest is missed for as long as it would have been held.
            row.idle_at = dropped.iter().fold(now.time, |last, own| last.max(own.until)) + graph.horizon;
            self.partitions.sweep_later(id, graph.horizon);
        }
        if !unmarked.is_empty() {
            self.partitions.set_marks(id, unmarked);
        }
        let holds_too_many = deferred.len() > self.workspace.max_instances;
        if has_deferred {
            self.scopes.touch(scope, out.serial);
        }
        if !self.workspace.faults.is_empty() {
            self.charge(out);
        }
        if !self.workspace.exceeded.is_empty() || holds_too_many {
            self.report_limits(id, out);
        }
    }
}

impl Pass<'_> {
    /// Whether an event that has passed the leaf's filter also fits its bound and its partition.
    #[inline(always)]
    fn admits(&mut self, leaf: NodeId, instance: Instance) -> bool {
        let NodeKind::Leaf(spec) = &self.graph.nodes[leaf].kind else { return false };
        let is_short = spec.within.is_none_or(|within| self.begin(instance).time + within > self.now.time);
        is_short && spec.scoped.as_ref().is_none_or(|test| self.passes_at(leaf, test, instance))
    }

    #[inline(never)]
    fn passes_at(&mut self, leaf: NodeId, test: &Expr, instance: Instance) -> bool {
        let passes = test.holds(&self.surroundings.bind(&[instance], &self.workspace.arena), self.eval);
        self.blame(leaf);
        passes
    }

    #[inline(never)]
    fn enter(&mut self, leaves: &[NodeId], number: u64, instance: Instance, seen: &mut [u64]) {
        let mut nodes = Vec::new();
        for &leaf in leaves {
            if self.admits(leaf, instance) {
                seen[leaf] += 1;
                self.list(leaf, number, instance);
                nodes.extend(&self.graph.nodes[leaf].upward);
            }
        }
        nodes.sort_unstable();
        nodes.dedup();
        self.rise(&nodes);
    }
}

impl Rule {
    /// Appends a match's row, unless it fails an `IF` that must be decided here.
    #[inline(always)]
    fn write_row(&self, found: &Binding, out: &mut Outbox) -> bool {
        let start = out.batch.values.len();
        for expr in &self.rule.fetch {
            expr.append(found, &mut out.eval, &mut out.batch.values);
        }
        let row = &out.batch.values[start..];
        let passes = self.rule.condition.as_ref().is_none_or(|condition| condition.holds(row, &mut out.eval));
        if !passes {
            out.batch.values.truncate(start);
        }
        out.charge(self.plan.index);
        passes
    }
}
