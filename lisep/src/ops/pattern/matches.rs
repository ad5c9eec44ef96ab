//! From an event or a deadline in one partition to the rules' rows.

use std::rc::Rc;

use super::detect::{Detector, Pass, Timer};
use super::graph::NodeKind;
use super::group::NodeId;
use super::instance::{Binding, Instance, Occurrence, Surroundings};
use super::pool::{Pool, Rule};
use super::scope::{HeldMatch, Scope};
use super::store::Store;
use crate::expr::Expr;
use crate::flow::{FrameKind, Outbox};
use crate::plan::Hold;
use crate::time::NEVER;

/// What starts a way up through the graph.
pub enum Impulse<'a> {
    Event(&'a [NodeId], Rc<Occurrence>),
    Timer(Timer),
}

impl Pool {
    pub(super) fn detect(&mut self, id: u32, impulse: Impulse, out: &mut Outbox) {
        let graph = &self.graph;
        let (key, partition) = self.partitions.key_and_mut(id);
        let is_done = |rule: usize| self.rules[rule].is_none() || partition.done.contains(&rule);
        if !partition.done.is_empty() && (0..self.rules.len()).all(is_done) {
            return partition.stores.fill(Store::default());
        }
        let Scope { initiator, held, .. } = &mut self.scopes[partition.scope];
        let surroundings = Surroundings { key, initiator };
        let now = if let Impulse::Event(_, event) = &impulse { event.end } else { out.step.position() };
        let mut pass = Pass {
            graph,
            detector: &mut self.detector,
            partition,
            partition_id: id,
            surroundings,
            now,
            eval: &mut out.eval,
        };

        let mut entered = None;
        match impulse {
            Impulse::Timer(timer) => {
                pass.ring(timer);
                pass.rise(&graph.nodes[timer.node].upward);
            }
            Impulse::Event(leaves, event) => {
                let (number, instance) = (event.number, &*entered.insert(Instance::Event(event)));
                if let &[leaf] = leaves {
                    let way = &graph.nodes[leaf].way;
                    if pass.admits(leaf, instance) {
                        self.seen[leaf] += 1;
                        if way.lists_event {
                            pass.list(leaf, number, instance.clone());
                        }
                        pass.follow(way, number, instance);
                    }
                } else {
                    pass.enter_at_several(leaves, number, instance, &mut self.seen);
                }
            }
        }
        if graph.has_shared_stores {
            pass.fill_shared_stores();
        }
        let Detector { made, makers, recycler, exceeded, .. } = &mut self.detector;
        for node in makers.drain(..) {
            for (number, instance) in made[node].drain(..) {
                let found = Binding::single(&instance, surroundings);
                for &index in &graph.nodes[node].root_of {
                    let Some(rule) = self.rules[index].as_mut().filter(|_| !partition.done.contains(&index)) else {
                        continue;
                    };
                    if !partition.dropped.is_empty() && graph.is_in_doubt(index, &partition.dropped, exceeded, now.time)
                    {
                        rule.dropped += 1;
                        continue;
                    }
                    let start = out.batch.values.len();
                    if !rule.write_row(&found, out) {
                        continue;
                    }
                    if rule.rule.reports_once {
                        partition.done.push(index);
                    }
                    let begin = instance.begin();
                    match rule.rule.hold.until(now.time) {
                        Hold::No => out.frame(rule.plan.slot, FrameKind::Match { begin, ends_early: None }, start, 1),
                        Hold::Until(due) => {
                            held.push(HeldMatch {
                                rule: index,
                                due,
                                begin,
                                number,
                                row: out.batch.values.split_off(start),
                            });
                            self.next_release = self.next_release.min(due);
                        }
                        Hold::Missed => {
                            out.batch.values.truncate(start);
                            rule.dropped += 1;
                        }
                    }
                }
                drop(found);
                recycler.take(instance);
            }
        }
        entered.into_iter().for_each(|event| recycler.take(event));
        if graph.horizon != NEVER {
            // What a node would have made during its rest is missed for as long as it would have been held.
            partition.idle_at =
                partition.dropped.iter().fold(now.time, |last, own| last.max(own.until)) + graph.horizon;
            self.idle_timers.set(&mut partition.alarm, id, partition.idle_at);
        }
        let holds_too_many = held.len() > self.detector.max_instances;
        if !self.detector.faults.is_empty() {
            self.charge(out);
        }
        if !self.detector.exceeded.is_empty() || holds_too_many {
            self.report_limits(id, out);
        }
    }
}

impl Pass<'_> {
    /// Whether an event that has passed the leaf's filter also fits its bound and its partition.
    #[inline(always)]
    fn admits(&mut self, leaf: NodeId, instance: &Instance) -> bool {
        let NodeKind::Leaf(spec) = &self.graph.nodes[leaf].kind else { return false };
        let is_short = spec.within.is_none_or(|within| instance.begin().time + within > self.now.time);
        is_short && spec.scoped.as_ref().is_none_or(|test| self.passes_at(leaf, test, instance))
    }

    #[inline(never)]
    fn passes_at(&mut self, leaf: NodeId, test: &Expr, instance: &Instance) -> bool {
        let passes = test.holds(&Binding::single(instance, self.surroundings), self.eval);
        self.blame(leaf);
        passes
    }

    #[inline(never)]
    fn enter_at_several(&mut self, leaves: &[NodeId], number: u64, instance: &Instance, seen: &mut [u64]) {
        let mut nodes = Vec::new();
        for &leaf in leaves {
            if self.admits(leaf, instance) {
                seen[leaf] += 1;
                self.list(leaf, number, instance.clone());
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
        let passes = self
            .rule
            .condition
            .as_ref()
            .is_none_or(|condition| condition.holds(&out.batch.values[start..], &mut out.eval));
        if !passes {
            out.batch.values.truncate(start);
        }
        out.charge(self.plan.slot);
        passes
    }
}
