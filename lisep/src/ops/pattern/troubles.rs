//! Telling the rules of the faults and limits that their nodes have met.

use super::detect::Limit;
use super::pool::Pool;
use crate::Value;
use crate::expr::Faults;
use crate::flow::Outbox;
use crate::ops::describe_key;

/// A byte for each of a key's first eight parts, with a bit for each kind of value.
#[derive(Clone, Copy, Default)]
pub(super) struct KeyKinds(u64);

impl KeyKinds {
    #[inline(always)]
    pub(super) fn of(key: &[Value]) -> Self {
        if let [only] = key {
            return Self(1 << only.rank());
        }
        Self(key.iter().take(8).rev().fold(0, |bits, part| bits << 8 | 1 << part.rank()))
    }
}

impl Pool {
    /// Keys in different partitions are never compared, yet `'7'` beside `7` deserves its warning.
    #[inline(always)]
    pub(super) fn note_key(&mut self, place: usize, kinds: KeyKinds, out: &mut Outbox) {
        if kinds.0 & !self.key_kinds[place].0 != 0 {
            self.key_kinds[place].0 |= kinds.0;
            self.warn_of_mixed_keys(out);
        }
    }

    #[cold]
    fn warn_of_mixed_keys(&self, out: &mut Outbox) {
        let mut by_rule = vec![self.key_kinds[self.graph.nodes.len()].0; self.rules.len()];
        for (node, kinds) in self.graph.nodes.iter().zip(&self.key_kinds) {
            node.serves.iter().for_each(|rule| by_rule[*rule] |= kinds.0);
        }
        let others = std::mem::take(&mut out.eval.faults);
        for (rule, kinds) in self.rules.iter().zip(by_rule) {
            if let Some(rule) = rule
                && kinds.to_le_bytes().iter().any(|part| part.count_ones() > 1)
            {
                out.eval.fail(Faults::MIXED_KEY);
                out.charge(rule.plan.slot);
            }
        }
        out.eval.faults = others;
    }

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
