//! The groups of a sliding or hopping window, kept up to date as events enter and leave.

use std::collections::VecDeque;

use crate::codec::stored;
use crate::expr::{Accumulator, Eval, Expr, Row, key_of};
use crate::keyed::Keyed;
use crate::plan::Grouping;
use crate::value::{Value, clear_values};

#[derive(Default)]
pub struct SlidingGroups {
    /// Keyed by `GROUP BY`, and under `PER` then by the window's bucket.
    groups: Keyed<Group>,
    /// Per bucket.
    queues: Vec<Queue>,
}

/// What a bucket holds, oldest first.
#[derive(Default)]
struct Queue {
    /// Sequence numbers and groups.
    events: VecDeque<(u64, u32)>,
    /// For each event, the arguments of the aggregates that evict by value.
    arguments: VecDeque<Value>,
}

struct Group {
    added: u64,
    evicted: u64,
    accumulators: Box<[Accumulator]>,
    /// For a hopping window, which reports every group at once.
    hopping: Option<Box<Hopping>>,
}

struct Hopping {
    bucket: u32,
    /// A row of the group, to read the grouping fields from.
    sample: Box<[Value]>,
    sequence_numbers: VecDeque<u64>,
}

stored!(SlidingGroups { groups, queues });
stored!(Queue { events, arguments });
stored!(Group { added, evicted, accumulators, hopping });
stored!(Hopping { bucket, sample, sequence_numbers });

impl Group {
    fn new(grouping: &Grouping, bucket: u32, row: &[Value]) -> Self {
        let accumulators = grouping.aggregates.iter().map(|aggregate| Accumulator::new(aggregate.function)).collect();
        let hopping = || Box::new(Hopping { bucket, sample: row.into(), sequence_numbers: VecDeque::new() });
        Self { added: 0, evicted: 0, accumulators, hopping: grouping.hops().then(hopping) }
    }
}

impl SlidingGroups {
    pub fn len(&self) -> usize {
        self.groups.len()
    }

    /// Evicts the bucket's events before number `keep_from`.
    #[inline(always)]
    pub fn evict(&mut self, bucket: u32, keep_from: u64) {
        let Some(queue) = self.queues.get_mut(bucket as usize) else { return };
        while let Some(&(_, id)) = queue.events.front().filter(|(number, _)| *number < keep_from) {
            queue.events.pop_front();
            let group = &mut self.groups[id];
            group.evicted += 1;
            for accumulator in group.accumulators.iter_mut().filter(|accumulator| accumulator.evicts_by_value()) {
                accumulator.evict(&queue.arguments[0]);
                if let Some(oldest) = queue.arguments.pop_front() {
                    oldest.discard();
                }
            }
            if let Some(hopping) = &mut group.hopping {
                hopping.sequence_numbers.pop_front();
            }
            if group.evicted == group.added {
                self.groups.remove(id);
            }
        }
        if keep_from == u64::MAX {
            self.shrink(bucket);
        }
    }

    #[cold]
    fn shrink(&mut self, emptied: u32) {
        self.queues[emptied as usize] = Queue::default();
        if self.groups.len() == 0 {
            self.queues = Vec::new();
        }
    }

    /// Adds the row, and puts its group's results, with it or from before it, where expressions read them.
    #[inline(always)]
    pub fn slide(&mut self, grouping: &Grouping, bucket: u32, row: &[Value], excluding_current: bool, eval: &mut Eval) {
        let id = self.group_of(grouping, bucket, row, eval);
        if excluding_current {
            self.load_results(grouping, id, eval);
        }
        self.add(grouping, bucket, id, row, eval);
        if !excluding_current {
            self.load_results(grouping, id, eval);
        }
    }

    /// The group that a row belongs to. It must then be given the row.
    #[inline(always)]
    pub fn group_of(&mut self, grouping: &Grouping, bucket: u32, row: &[Value], eval: &mut Eval) -> u32 {
        let begin = || Group::new(grouping, bucket, row);
        // Keys of different lengths differ, so the first bucket, which without `PER` is the only one, needs no mark.
        match &grouping.keys[..] {
            [Expr::Column(only)] if bucket == 0 => {
                self.groups.find_or_insert(std::slice::from_ref(Row::get(row, *only)), begin)
            }
            [] => self.groups.find_or_insert(&[Value::Int(bucket.into())], begin),
            _ => self.group_by_longer_key(grouping, bucket, row, eval),
        }
    }

    #[inline(never)]
    fn group_by_longer_key(&mut self, grouping: &Grouping, bucket: u32, row: &[Value], eval: &mut Eval) -> u32 {
        let mut key = key_of(&grouping.keys, row, eval);
        key.extend((bucket > 0).then(|| Value::Int(bucket.into())));
        self.groups.find_or_insert(&key, || Group::new(grouping, bucket, row))
    }

    #[inline(always)]
    pub fn add(&mut self, grouping: &Grouping, bucket: u32, id: u32, row: &[Value], eval: &mut Eval) {
        if self.queues.len() <= bucket as usize {
            self.queues.resize_with(bucket as usize + 1, Queue::default);
        }
        let mut computed = Value::Null;
        let number =
            if let Value::Int(number) = grouping.sequence.lend(row, eval, &mut computed) { *number as u64 } else { 0 };
        let (group, queue) = (&mut self.groups[id], &mut self.queues[bucket as usize]);
        for (accumulator, aggregate) in group.accumulators.iter_mut().zip(&grouping.aggregates) {
            let argument = aggregate.argument.lend(row, eval, &mut computed);
            accumulator.push(aggregate.function, argument, Some(group.added), eval);
            if accumulator.evicts_by_value() {
                queue.arguments.push_back(argument.clone());
            }
        }
        computed.discard();
        group.added += 1;
        if let Some(hopping) = &mut group.hopping {
            hopping.sequence_numbers.push_back(number);
        }
        queue.events.push_back((number, id));
    }

    /// Puts the group's results where expressions read them.
    #[inline(always)]
    pub fn load_results(&mut self, grouping: &Grouping, id: u32, eval: &mut Eval) {
        clear_values(&mut eval.aggregates);
        let group = &mut self.groups[id];
        for (accumulator, aggregate) in group.accumulators.iter_mut().zip(&grouping.aggregates) {
            accumulator.append_result(aggregate.function, Some(group.evicted), eval);
        }
    }

    /// Those of `candidates` that are groups of a hopping window's bucket, in order of first appearance.
    pub fn in_order(&self, bucket: u32, candidates: &mut Vec<u32>) {
        let first_number = |id: u32| {
            let hopping = self.groups.get(id)?.hopping.as_ref()?;
            hopping.sequence_numbers.front().copied().filter(|_| hopping.bucket == bucket)
        };
        candidates.retain(|id| first_number(*id).is_some());
        candidates.sort_unstable_by_key(|id| first_number(*id));
        candidates.dedup();
    }

    pub fn sample(&self, id: u32) -> &[Value] {
        self.groups[id].hopping.as_ref().map_or(&[], |hopping| &hopping.sample)
    }
}
