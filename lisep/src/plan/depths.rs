//! How far down a chain of statements each one is.

use std::sync::Arc;

use ahash::AHashMap;

use super::{Plan, TypeId};
use crate::value::Text;

/// Each statement's depth: the length of the longest chain of statements that feeds it. There must be no cycle.
pub fn depths(plans: &[Arc<Plan>]) -> Vec<usize> {
    depths_by(plans, |plan| &plan.reads, |plan| plan.produces.as_ref())
}

/// The same, with adapters in the chains.
pub fn depths_from_input(plans: &[Arc<Plan>]) -> Vec<usize> {
    depths_by(plans, Plan::takes, Plan::gives)
}

fn depths_by(
    plans: &[Arc<Plan>],
    reads: fn(&Plan) -> &[TypeId],
    makes: fn(&Plan) -> Option<&(TypeId, Text)>,
) -> Vec<usize> {
    let mut writers_left = AHashMap::<TypeId, usize>::new();
    plans.iter().flat_map(|plan| makes(plan)).for_each(|(made, _)| *writers_left.entry(*made).or_default() += 1);
    let mut readers = AHashMap::<TypeId, Vec<usize>>::new();
    let mut inputs_left = vec![0; plans.len()];
    for (index, plan) in plans.iter().enumerate() {
        for read in reads(plan).iter().filter(|read| writers_left.contains_key(read)) {
            readers.entry(*read).or_default().push(index);
            inputs_left[index] += 1;
        }
    }
    // Breadth first, so a type is complete when its deepest writer is reached.
    let mut depths = vec![0; plans.len()];
    let mut ready: std::collections::VecDeque<usize> =
        (0..plans.len()).filter(|index| inputs_left[*index] == 0).collect();
    while let Some(index) = ready.pop_front() {
        let Some((made, _)) = makes(&plans[index]) else { continue };
        let left = writers_left.entry(*made).or_default();
        *left -= 1;
        for &reader in readers.get(made).filter(|_| *left == 0).into_iter().flatten() {
            depths[reader] = depths[index] + 1;
            inputs_left[reader] -= 1;
            ready.extend((inputs_left[reader] == 0).then_some(reader));
        }
    }
    depths
}
