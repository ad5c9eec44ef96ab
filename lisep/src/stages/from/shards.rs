//! The statements of one depth in all shards: running them side by side, and merging their frames.
//!
//! Every shard reads the whole chunk, and takes the events of its own keys. Each stops when its batch is full, so the
//! frames are merged as far as the slowest has got, and the others keep the rest.

use std::mem::take;
use std::sync::Arc;

use super::crew::{Crew, Task};
use super::level::{Level, Round};
use super::merge::merge;
use super::node::Node;
use crate::data::{Batch, Events, Step};

/// With fewer items to go, waking a thread would take longer than the work.
const FEWEST_ITEMS_WORTH_A_THREAD: usize = 64;

/// Aligned, so that no two threads write to one cache line.
#[derive(Default)]
#[repr(align(128))]
pub struct Shard {
    pub level: Level,
    /// The frames that are yet to be merged, and the step that it has run up to.
    made: Batch,
    reached: Option<Step>,
}

/// What all shards read in a round. It is lent to the threads whole.
#[derive(Default)]
pub struct Inputs {
    pub chunk: Events,
    /// The number of the chunk's first item.
    pub first_item: u64,
    /// Per depth, the events that its last batch made.
    pub derived: Vec<Events>,
    /// By index.
    pub ranks: Vec<u64>,
    pub max_derived_events: usize,
    pub tables_are_full: bool,
}

impl Inputs {
    #[inline]
    fn round<'a>(&'a self, chunk: &'a Events, depth: usize, until: Step) -> Round<'a> {
        let &Self { first_item, max_derived_events, tables_are_full, .. } = self;
        Round {
            chunk,
            first_item,
            derived: &self.derived[..depth],
            ranks: &self.ranks,
            until,
            max_derived_events,
            tables_are_full,
        }
    }
}

pub struct ShardTask {
    shard: Box<Shard>,
    inputs: Arc<Inputs>,
    depth: usize,
    until: Step,
}

impl Task for ShardTask {
    fn run(&mut self) {
        self.shard.run(&self.inputs.round(&self.inputs.chunk, self.depth, self.until));
    }
}

impl Shard {
    fn can_run(&self, until: Step) -> bool {
        !self.level.nodes.is_empty() && self.reached < Some(until) && !self.level.is_full(&self.made)
    }

    fn run(&mut self, round: &Round) {
        self.reached = Some(self.level.run(round, &mut self.made));
    }
}

pub struct Shards {
    depth: usize,
    /// Each is away only while a thread runs it.
    all: Vec<Option<Box<Shard>>>,
    /// Those that have statements.
    busy: Vec<usize>,
}

impl Shards {
    pub fn new(depth: usize, count: usize) -> Self {
        let shard = |_| Some(Box::new(Shard { level: Level::new(depth), ..Shard::default() }));
        Self { depth, all: (0..count).map(shard).collect(), busy: Vec::new() }
    }

    #[inline]
    pub fn levels(&mut self) -> impl Iterator<Item = &mut Level> {
        self.all.iter_mut().flatten().map(|shard| &mut shard.level)
    }

    /// The parts of the node that serves this statement.
    pub fn serving(&self, index: u32) -> impl Iterator<Item = &Node> {
        self.all.iter().flatten().filter_map(move |shard| shard.level.nodes.serving(index))
    }

    pub fn remove(&mut self, index: u32) -> Vec<Node> {
        self.levels().filter_map(|level| level.nodes.remove(index)).collect()
    }

    /// A node that is not split goes to the shard that `place` comes to, counting round.
    pub fn insert(&mut self, parts: Vec<Node>, place: usize) {
        let first = if parts.len() == 1 { place % self.all.len() } else { 0 };
        self.levels().skip(first).zip(parts).for_each(|(level, part)| level.nodes.insert(part));
    }

    /// Makes them ready to run after nodes have come or gone.
    pub fn settle(&mut self, now: i64) {
        self.busy = self.levels().enumerate().filter(|(_, level)| !level.nodes.is_empty()).map(|(at, _)| at).collect();
        let is_merged = self.busy.len() > 1;
        self.levels().for_each(|level| level.settle(now, is_merged));
    }

    #[inline]
    pub fn begin_chunk(&mut self, serial_offset: u64) {
        for shard in self.all.iter_mut().flatten() {
            shard.level.begin_chunk(serial_offset);
            // Only a panic leaves any.
            if shard.reached.take().is_some() && !shard.made.frames.is_empty() {
                shard.made.clear();
            }
        }
    }

    pub fn next_deadline(&self) -> i64 {
        self.all.iter().flatten().map(|shard| shard.level.next_timer()).fold(i64::MAX, i64::min)
    }

    /// Runs the steps up to `until`, or until the batch is full. Returns the step reached.
    #[inline]
    pub fn run(
        &mut self,
        chunk: &mut Events,
        inputs: &mut Inputs,
        until: Step,
        crew: &mut Crew<ShardTask>,
        batch: &mut Batch,
    ) -> Step {
        match self.busy[..] {
            [] => until,
            [only] => self.all[only]
                .as_mut()
                .map_or(until, |shard| shard.level.run(&inputs.round(chunk, self.depth, until), batch)),
            _ => self.run_and_merge(chunk, inputs, until, crew, batch),
        }
    }

    #[inline(never)]
    fn run_and_merge(
        &mut self,
        chunk: &mut Events,
        inputs: &mut Inputs,
        until: Step,
        crew: &mut Crew<ShardTask>,
        batch: &mut Batch,
    ) -> Step {
        let has_much_to_do =
            |shard: &Shard| shard.can_run(until) && shard.level.items_left(chunk) >= FEWEST_ITEMS_WORTH_A_THREAD;
        if self.all.iter().flatten().filter(|shard| has_much_to_do(shard)).nth(1).is_some() {
            self.run_side_by_side(chunk, inputs, until, crew);
        } else {
            let round = inputs.round(chunk, self.depth, until);
            self.all.iter_mut().flatten().filter(|shard| shard.can_run(until)).for_each(|shard| shard.run(&round));
        }
        let reached = self.all.iter().flatten().filter_map(|shard| shard.reached).fold(until, Step::min);
        let has_news =
            |made: &&mut Batch| !(made.frames.is_empty() && made.troubles.is_empty() && made.notices.is_empty());
        merge(
            self.all.iter_mut().flatten().map(|shard| &mut shard.made).filter(has_news),
            reached,
            &inputs.ranks,
            batch,
        );
        reached
    }

    fn run_side_by_side(&mut self, chunk: &mut Events, inputs: &mut Inputs, until: Step, crew: &mut Crew<ShardTask>) {
        let (lent, depth) = (Arc::new(Inputs { chunk: take(chunk), ..take(inputs) }), self.depth);
        let task = |place: &mut Option<Box<Shard>>| {
            place.take_if(|shard| shard.can_run(until)).map(|shard| ShardTask {
                shard,
                inputs: Arc::clone(&lent),
                depth,
                until,
            })
        };
        crew.run(self.all.iter_mut().map(task).collect(), |done| {
            for (place, task) in self.all.iter_mut().zip(done) {
                *place = place.take().or(task.map(|task| task.shard));
            }
            *inputs = Arc::into_inner(lent).expect("the tasks were its only other holders");
            *chunk = take(&mut inputs.chunk);
        });
    }
}
