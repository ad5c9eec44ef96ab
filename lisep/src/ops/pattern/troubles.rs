//! Telling the rules of the faults and limits that their nodes have met.

use super::detect::Limit;
use super::pool::Pool;
use crate::flow::Outbox;
use crate::ops::describe_key;

impl Pool {
    /// Charges the trouble met at each node to the rules above it.
    #[cold]
    pub(super) fn charge(&mut self, out: &mut Outbox) {
        for (node, faults) in self.detector.faults.drain(..) {
            for rule in self.graph.nodes[node].serves.iter().filter_map(|rule| self.rules[*rule].as_ref()) {
                out.eval.faults = faults;
                out.charge(rule.plan.slot);
            }
        }
    }

    #[cold]
    pub(super) fn report_limits(&mut self, id: u32, out: &mut Outbox) {
        let key = describe_key(&self.partitions.key(id)[..self.scoping.key.len()]);
        let (matches, instances) = (self.detector.max_matches, self.detector.max_instances);
        for (node, limit) in self.detector.exceeded.drain(..) {
            let reason = match limit {
                Limit::Matches => format!(
                    "one event gave it too many combinations (`max_matches` is {matches}); USE NEXT or a repetition such as X{{5,}} gives fewer"
                ),
                Limit::Instances => {
                    format!("it held more than {instances} instances (`max_instances`); WITHIN or CAPACITY bounds them")
                }
            };
            for &index in &self.graph.nodes[node].serves {
                let Some(rule) = &mut self.rules[index] else { continue };
                rule.dropped += 1;
                out.report_limit(
                    &rule.plan.id,
                    format!("the partition{key} was dropped, and rests for its WITHIN: {reason}"),
                );
            }
        }
        let held = &mut self.scopes[self.partitions[id].scope].held;
        for (index, rule) in self.rules.iter_mut().enumerate() {
            let (Some(rule), own) = (rule, held.iter().filter(|held| held.rule == index).count()) else { continue };
            if own > instances {
                held.retain(|held| held.rule != index);
                rule.dropped += own as u64;
                out.report_limit(
                    &rule.plan.id,
                    format!("its held matches were dropped: there were more than {instances} (`max_instances`)"),
                );
            }
        }
    }
}
