//! The groups of a sliding or hopping window, kept up to date as events enter and leave.

use std::collections::VecDeque;

use super::{Accumulator, Aggregate};
use crate::Value;
use crate::expr::Eval;
use crate::ops::{Key, Keyed};
use crate::plan::Grouping;

#[derive(Default)]
pub struct SlidingGroups {
    /// Keyed by the window's bucket, then by `GROUP BY`.
    groups: Keyed<Group>,
    /// Per bucket, its events' sequence numbers and groups, oldest first.
    queues: Vec<VecDeque<(u64, u32)>>,
}

struct Group {
    events: usize,
    accumulators: Box<[Accumulator]>,
    /// For a hopping window, which reports every group at once.
    hopping: Option<Box<Hopping>>,
}

struct Hopping {
    /// A row of the group, to read the grouping fields from.
    sample: Box<[Value]>,
    sequence_numbers: VecDeque<u64>,
}

impl SlidingGroups {
    pub fn len(&self) -> usize {
        self.groups.len()
    }

    /// Evicts the bucket's events before number `keep_from`.
    #[inline]
    pub fn retire(&mut self, bucket: u32, keep_from: u64) {
        let Some(queue) = self.queues.get_mut(bucket as usize) else { return };
        while let Some(&(_, id)) = queue.front().filter(|(number, _)| *number < keep_from) {
            queue.pop_front();
            let group = &mut self.groups[id];
            group.events -= 1;
            group.accumulators.iter_mut().for_each(Accumulator::evict);
            if let Some(hopping) = &mut group.hopping {
                hopping.sequence_numbers.pop_front();
            }
            if group.events == 0 {
                self.groups.remove(id);
            }
        }
        if keep_from == u64::MAX {
            *queue = VecDeque::new();
            if self.groups.len() == 0 {
                self.queues = Vec::new();
            }
        }
    }

    /// The group that a row belongs to. It must then be given the row.
    #[inline]
    pub fn group_of(&mut self, grouping: &Grouping, bucket: u32, row: &[Value], eval: &mut Eval) -> u32 {
        let mut key = Key::new();
        key.push(Value::Int(bucket.into()));
        grouping.keys.iter().for_each(|expr| key.push(expr.value(row, eval)));
        self.groups.find_or_insert(&key, || Group {
            events: 0,
            accumulators: grouping
                .aggregates
                .iter()
                .map(|aggregate| Accumulator::new(aggregate.function, true))
                .collect(),
            hopping: grouping
                .hops()
                .then(|| Box::new(Hopping { sample: row.into(), sequence_numbers: VecDeque::new() })),
        })
    }

    #[inline]
    pub fn add(&mut self, grouping: &Grouping, bucket: u32, id: u32, row: &[Value], eval: &mut Eval) {
        let number = grouping.sequence.value(row, eval).as_i64().unwrap_or(0) as u64;
        let group = &mut self.groups[id];
        group.events += 1;
        for (accumulator, Aggregate { argument, .. }) in group.accumulators.iter_mut().zip(&grouping.aggregates) {
            accumulator.push(argument.value(row, eval), eval);
        }
        if let Some(hopping) = &mut group.hopping {
            hopping.sequence_numbers.push_back(number);
        }
        if self.queues.len() <= bucket as usize {
            self.queues.resize_with(bucket as usize + 1, VecDeque::new);
        }
        self.queues[bucket as usize].push_back((number, id));
    }

    /// Puts the group's results where expressions read them.
    #[inline]
    pub fn load_results(&mut self, id: u32, eval: &mut Eval) {
        eval.aggregates.clear();
        for accumulator in &mut self.groups[id].accumulators {
            let result = accumulator.result(eval);
            eval.aggregates.push(result);
        }
    }

    /// Those of `candidates` that are groups of a hopping window's bucket, in order of first appearance.
    pub fn in_order(&self, bucket: u32, candidates: &mut Vec<u32>) {
        let first_number = |id: u32| {
            let hopping = self.groups.get(id)?.hopping.as_ref()?;
            hopping.sequence_numbers.front().copied().filter(|_| self.groups.key(id)[0] == Value::Int(bucket.into()))
        };
        candidates.retain(|id| first_number(*id).is_some());
        candidates.sort_unstable_by_key(|id| first_number(*id));
        candidates.dedup();
    }

    pub fn sample(&self, id: u32) -> &[Value] {
        self.groups[id].hopping.as_ref().map_or(&[], |hopping| &hopping.sample)
    }
}
