//! Deciding which rules go into one pool.

use std::collections::BTreeMap;
use std::sync::Arc;

use ahash::AHashMap;

use crate::model::Config;
use crate::plan::{NodeSpec, Plan, RulePlan, Source};

/// Every partition has room for all the buffers of its pool, so a larger pool would waste memory on each key.
const MOST_RULES: usize = 128;

pub(super) fn rules_among(plans: &[Arc<Plan>]) -> Vec<(Arc<Plan>, Arc<RulePlan>)> {
    let with_rule = |plan: &Arc<Plan>| {
        if let Source::Rule(rule) = &plan.source { Some((Arc::clone(plan), Arc::clone(rule))) } else { None }
    };
    plans.iter().filter_map(with_rule).collect()
}

/// The rules of each pool, for rules that run at one depth and start with the same event. Rules go together if they have equal
/// scoping and some operator over the same operands, since they can then share that node or its instances.
pub fn pools_of(plans: &[Arc<Plan>], config: &Config) -> Vec<Vec<Arc<Plan>>> {
    let rules = rules_among(plans);
    let mut leaders: Vec<usize> = (0..rules.len()).collect();
    let mut first_with = AHashMap::new();
    for (index, (_, rule)) in rules.iter().enumerate().filter(|_| config.optimise_patterns) {
        let mut operand_sets = Vec::new();
        // With one partition, a larger pool costs no memory, and an event is kept once for all that name it.
        let has_one_partition = rule.scoping.key.is_empty() && rule.scoping.context.is_none();
        if matches!(rule.root, NodeSpec::Group(_)) {
            collect_operand_sets(&rule.root, has_one_partition, &mut operand_sets);
        }
        for operands in operand_sets {
            let other = *first_with.entry((&rule.scoping.signature, operands)).or_insert(index);
            let (a, b) = (leader(&mut leaders, index), leader(&mut leaders, other));
            leaders[a.max(b)] = a.min(b);
        }
    }
    let mut together = BTreeMap::<_, Vec<_>>::new();
    for (index, rule) in rules.iter().enumerate() {
        together.entry(leader(&mut leaders, index)).or_default().push(Arc::clone(&rule.0));
    }
    together.values().flat_map(|rules| rules.chunks(MOST_RULES)).map(<[_]>::to_vec).collect()
}

fn leader(leaders: &mut [usize], mut rule: usize) -> usize {
    while leaders[rule] != rule {
        leaders[rule] = leaders[leaders[rule]];
        rule = leaders[rule];
    }
    rule
}

fn collect_operand_sets(node: &NodeSpec, with_single_operands: bool, sets: &mut Vec<Vec<String>>) {
    match node {
        NodeSpec::Leaf(_) => sets.extend(with_single_operands.then(|| vec![node.signature()])),
        NodeSpec::Group(group) => {
            let mut operands: Vec<_> = group.parts.iter().map(|part| part.node.signature()).collect();
            operands.sort_unstable();
            sets.push(operands);
            group.parts.iter().for_each(|part| collect_operand_sets(&part.node, with_single_operands, sets));
        }
    }
}
