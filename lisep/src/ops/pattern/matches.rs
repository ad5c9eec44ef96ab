//! From an event or a deadline in one partition to the rules' rows.

use std::rc::Rc;

use super::detect::{Pass, Timer};
use super::graph::NodeKind;
use super::group::NodeId;
use super::instance::{Binding, Instance, Occurrence, Surroundings};
use super::pool::{Pool, Rule};
use super::scope::{HeldMatch, Scope};
use super::store::Store;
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

        let mut merged = Vec::new();
        let nodes = match impulse {
            Impulse::Timer(timer) => {
                pass.ring(timer);
                &graph.nodes[timer.node].upward
            }
            Impulse::Event(leaves, event) => {
                let (number, instance) = (event.number, Instance::Event(event));
                for &leaf in leaves {
                    let NodeKind::Leaf(spec) = &graph.nodes[leaf].kind else { continue };
                    let is_short = spec.within.is_none_or(|within| instance.begin().time + within > now.time);
                    if is_short
                        && spec
                            .scoped
                            .as_ref()
                            .is_none_or(|test| test.holds(&Binding::single(&instance, surroundings), pass.eval))
                    {
                        self.seen[leaf] += 1;
                        pass.detector.made[leaf].push((number, instance.clone()));
                    }
                    pass.blame(leaf);
                }
                if let [only] = leaves {
                    &graph.nodes[*only].upward
                } else {
                    merged.extend(leaves.iter().flat_map(|leaf| &graph.nodes[*leaf].upward));
                    merged.sort_unstable();
                    merged.dedup();
                    &merged
                }
            }
        };
        pass.rise(nodes);
        for &node in nodes {
            if self.detector.made[node].is_empty() {
                continue;
            }
            for (number, instance) in &self.detector.made[node] {
                let number = *number;
                for &index in &graph.nodes[node].root_of {
                    let Some(rule) = self.rules[index].as_mut().filter(|_| !partition.done.contains(&index)) else {
                        continue;
                    };
                    let start = out.batch.values.len();
                    if !rule.write_row(&Binding::single(instance, surroundings), out) {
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
            }
            self.detector.made[node].clear();
        }
        if graph.horizon != NEVER {
            partition.idle_at = now.time + graph.horizon;
            self.idle_timers.set(&mut partition.alarm, id, partition.idle_at);
        }
        if !self.detector.faults.is_empty() {
            self.charge(out);
        }
        if !self.detector.exceeded.is_empty()
            || self.scopes[self.partitions[id].scope].held.len() > self.detector.max_instances
        {
            self.report_limits(id, out);
        }
    }
}

impl Rule {
    /// Appends a match's row, unless it fails an `IF` that must be decided here.
    #[inline]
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
