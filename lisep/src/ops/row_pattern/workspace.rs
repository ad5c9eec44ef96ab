//! What the attempts of all partitions work with while they take a row.

use ahash::{AHashMap, AHashSet};
use smallvec::SmallVec;

use super::memory::Memories;
use super::view::{Scene, View};
use crate::codec::{Encoder, stored};
use crate::expr::{Accumulator, Eval, Expr};
use crate::plan::RowPatternPlan;
use crate::value::Value;

/// What telling two partial matches apart costs, where testing a row costs 1.
const COMPARISON: u64 = 20;

/// A partial match that remembers more than this counts as several.
const BYTES_OF_AN_INSTANCE: usize = 256;

/// A partial match.
#[derive(Clone, Copy)]
pub struct Way {
    pub state: u16,
    /// It has passed a condition that reads a row yet to come.
    pub is_supposed: bool,
    pub last_run: u32,
}

stored!(Way { state, is_supposed, last_run });

pub enum Limit {
    Instances,
    Work,
    Rows,
    Output,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Truth {
    No,
    Supposed,
    Yes,
}

pub type Signature = SmallVec<[u8; 16]>;

/// Nothing in it outlasts a step.
#[derive(Default)]
pub struct Workspace {
    pub max_instances: usize,
    /// Of the partition at hand.
    pub work: u64,
    pub most_work: u64,
    /// The number of the row that is being tested. What is noted below holds only under the same.
    pub turn: u64,
    /// By variable, whether the plain part of its condition holds.
    plain: Vec<(u64, Truth)>,
    /// By state, the first way that has reached it, until that is among the `reached`.
    pub first_in: Vec<(u64, Option<usize>)>,
    reached: AHashSet<Signature>,
    pub ways: Vec<Way>,
    pub memories: Memories,
    pub results: Vec<Value>,
    encoder: Encoder,
    /// By row and state, the memory of a way that has gone on from there in vain. It spares the attempts from later rows
    /// the same search, which would make a run that fails take the square of its length.
    pub dead_ends: AHashMap<(usize, u16), Signature>,
    /// Where the attempt at hand has been.
    pub visited: Vec<((usize, u16), Signature)>,
}

impl Workspace {
    pub fn new(plan: &RowPatternPlan, max_instances: usize) -> Self {
        let (plain, first_in) =
            (vec![(0, Truth::No); plan.variables.len()], vec![(0, None); plan.automaton.states.len()]);
        Self { max_instances, plain, first_in, ..Self::default() }
    }

    #[inline(always)]
    pub fn forget_dead_ends(&mut self) {
        if !self.dead_ends.is_empty() {
            self.dead_ends = AHashMap::new();
        }
    }

    /// The newest way stands for all, since they have taken the same rows.
    #[inline]
    pub fn is_too_large(&self) -> bool {
        let (count, Memories { cells, totals }) = (self.ways.len(), &self.memories);
        if count < 16 {
            return count > self.max_instances;
        }
        let newest = &totals[totals.len() - totals.len() / count..];
        let bytes = size_of_val(&cells[..]) / count + size_of_val(newest) + Accumulator::heap_bytes(newest, false);
        count * (1 + bytes / BYTES_OF_AN_INSTANCE) > self.max_instances
    }

    /// Hands the next ways over, and is ready for another row.
    pub fn hand_over(&mut self, plan: &RowPatternPlan, ways: &mut SmallVec<[Way; 2]>, memories: &mut Memories) {
        self.memories.truncate(&plan.memory, self.ways.len());
        memories.take_all(&mut self.memories);
        ways.clear();
        ways.extend(self.ways.drain(..));
        if self.reached.capacity() > 256 {
            self.reached = AHashSet::new();
        }
        self.reached.clear();
    }

    #[inline(always)]
    pub fn spend(&mut self, tests: usize) -> Result<(), Limit> {
        self.work += tests as u64;
        if self.work > self.most_work { Err(Limit::Work) } else { Ok(()) }
    }

    /// Gives back what an explosion has taken.
    #[cold]
    pub fn shrink(&mut self) {
        (self.reached, self.ways, self.memories, self.visited, self.dead_ends) = Default::default();
    }

    #[inline(always)]
    pub fn plain_truth(&mut self, scene: &Scene, place: u32, variable: u16, eval: &mut Eval) -> Truth {
        let (known, conditions) =
            (&mut self.plain[usize::from(variable)], &scene.plan.variables[usize::from(variable)].plain);
        if known.0 != self.turn {
            *known = (self.turn, test(conditions, &View::of_row(scene, place, variable), eval));
        }
        known.1
    }

    pub fn signature(
        &mut self,
        plan: &RowPatternPlan,
        way: Way,
        memories: Option<&Memories>,
        at: usize,
        length: u32,
    ) -> Signature {
        let keeps = plan.automaton.states[usize::from(way.state)].keeps;
        let out = self.encoder.clear().put(&way.state);
        if keeps & plan.memory.labels != 0 {
            out.put(&way.last_run);
        }
        memories.unwrap_or(&self.memories).sign(&plan.memory, at, keeps, length, out);
        Signature::from_slice(&self.encoder.bytes)
    }

    /// Whether a preferred way has the same future as this one, whose memory is the last.
    #[inline(never)]
    pub fn is_repeat(&mut self, plan: &RowPatternPlan, way: Way, length: u32) -> bool {
        if let Some(first) = self.first_in[usize::from(way.state)].1.take() {
            let signature = self.signature(plan, self.ways[first], None, first, length);
            self.reached.insert(signature);
        }
        let signature = self.signature(plan, way, None, self.ways.len(), length);
        self.work += COMPARISON + signature.len() as u64 / 16;
        !self.reached.insert(signature)
    }
}

#[inline(always)]
pub fn test(conditions: &[Expr], view: &View, eval: &mut Eval) -> Truth {
    let mut truth = Truth::Yes;
    for condition in conditions {
        let holds = condition.holds(view, eval);
        if view.scene.lacks_a_row.take() {
            truth = Truth::Supposed;
        } else if !holds {
            return Truth::No;
        }
    }
    truth
}
