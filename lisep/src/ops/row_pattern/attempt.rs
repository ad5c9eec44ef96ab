//! The search for the best match from one row. All ways through the automaton are followed side by side, in the order
//! of preference, and one that completes a match ends those after it.

use std::mem::{swap, take};

use ahash::{AHashMap, AHashSet};
use smallvec::SmallVec;

use super::history::{History, Labels, Run};
use super::memory::Memories;
use super::view::{Scene, View};
use crate::codec::{Decoded, Decoder, Encoder, Stored, stored};
use crate::expr::{Accumulator, Eval, Expr};
use crate::keyed::NONE;
use crate::plan::RowPatternPlan;
use crate::plan::row_pattern::State;
use crate::value::{Value, list_of};

/// What telling two partial matches apart costs, where testing a row costs 1.
const COMPARISON: u64 = 8;
/// A partial match that remembers more than this counts as several.
const BYTES_OF_AN_INSTANCE: usize = 256;
/// Dead ends are looked out for if so many rows are being searched again.
const FEWEST_ROWS_AGAIN: u32 = 4;
/// Where they have a memory, only at one row in so many.
const STRIDE: usize = 16;

/// A partial match.
#[derive(Clone, Copy)]
struct Way {
    state: u16,
    /// It has passed a condition that reads a row yet to come.
    is_supposed: bool,
    last_run: u32,
}

#[derive(Clone, Copy)]
pub struct Found {
    pub last_run: u32,
    pub length: u32,
    is_supposed: bool,
}

stored!(Way { state, is_supposed, last_run });
stored!(Found { last_run, length, is_supposed });

#[derive(Default)]
pub struct Attempt {
    /// All are preferred to the best match so far.
    ways: SmallVec<[Way; 2]>,
    pub memories: Memories,
    pub history: History,
    /// How many rows the ways have taken.
    length: u32,
    pub best: Option<Found>,
}

pub enum Limit {
    Instances,
    Work,
    Rows,
    Output,
}

#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Truth {
    No,
    Supposed,
    Yes,
}

type Signature = SmallVec<[u8; 16]>;

/// What the attempts of all partitions work with. Nothing in it outlasts a step.
#[derive(Default)]
pub struct Workspace {
    pub max_instances: usize,
    /// Of the partition at hand.
    pub work: u64,
    pub most_work: u64,
    /// The number of the row that is being tested. What is noted below holds only under the same.
    turn: u64,
    /// By variable, whether the plain part of its condition holds.
    plain: Vec<(u64, Truth)>,
    /// By state, the first way that has reached it, until that is among the `reached`.
    first_in: Vec<(u64, Option<usize>)>,
    reached: AHashSet<Signature>,
    ways: Vec<Way>,
    memories: Memories,
    results: Vec<Value>,
    encoder: Encoder,
    /// By row and state, the memory of a way that has gone on from there in vain. It spares the attempts from later rows
    /// the same search, which would make a run that fails take the square of its length.
    dead_ends: AHashMap<(usize, u16), Signature>,
    /// Where the attempt at hand has been.
    visited: Vec<((usize, u16), Signature)>,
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

    /// Gives back what an explosion has taken.
    #[cold]
    pub fn shrink(&mut self) {
        (self.reached, self.ways, self.memories, self.visited, self.dead_ends) = Default::default();
    }

    fn signature(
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
    fn is_repeat(&mut self, plan: &RowPatternPlan, way: Way, length: u32) -> bool {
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
fn test(conditions: &[Expr], view: &View, eval: &mut Eval) -> Truth {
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

impl Attempt {
    #[inline(always)]
    pub fn has_begun(&self) -> bool {
        !self.ways.is_empty() || self.best.is_some()
    }

    pub fn ways(&self) -> usize {
        self.ways.len()
    }

    #[inline(always)]
    pub fn clear(&mut self) {
        if self.ways.spilled() {
            self.ways = SmallVec::new();
        }
        self.ways.clear();
        self.memories.clear();
        self.history.clear();
        (self.length, self.best) = (0, None);
    }

    #[inline(always)]
    pub fn begin(&mut self, plan: &RowPatternPlan, state: u16) {
        self.ways.push(Way { state, is_supposed: false, last_run: NONE });
        self.memories.push_empty(&plan.memory);
        if plan.automaton.states[usize::from(state)].accepts {
            self.best = Some(Found { last_run: NONE, length: 0, is_supposed: false });
        }
    }

    /// Takes the rows that it has not seen, and tells whether no later one could change its `best`.
    #[inline]
    pub fn settle(&mut self, scene: &Scene, space: &mut Workspace, eval: &mut Eval) -> Result<bool, Limit> {
        let plan = scene.plan;
        let sure =
            if scene.is_final { scene.available } else { scene.available.saturating_sub(plan.rows_ahead as u32) };
        let is_again = sure.saturating_sub(self.length) >= FEWEST_ROWS_AGAIN && plan.memory.labels == 0;
        while self.length < sure && !self.ways.is_empty() {
            self.take_row(scene, space, eval)?;
            if is_again && self.length < scene.available {
                self.leave_dead_ends(scene, space);
            }
            if self.history.is_worth_tidying() {
                let lasts = self
                    .ways
                    .iter_mut()
                    .map(|way| &mut way.last_run)
                    .chain(self.best.as_mut().map(|best| &mut best.last_run));
                self.history.tidy(lasts.collect());
            }
        }
        let is_settled = match self.ways.is_empty() {
            true => true,
            false if self.length < scene.available => self.settle_whatever_comes(scene, space, eval)?,
            false => self.settle_at_the_last_row(scene),
        };
        if is_again {
            // Up to the end of a match, a way may have been ended by a better one.
            let end = scene.start + self.best.map_or(0, |best| best.length as usize);
            space.dead_ends.extend(space.visited.drain(..).filter(|((row, _), _)| is_settled && *row >= end));
        }
        Ok(is_settled)
    }

    #[inline(always)]
    fn settle_at_the_last_row(&mut self, scene: &Scene) -> bool {
        let state = |way: &Way| &scene.plan.automaton.states[usize::from(way.state)];
        if !scene.is_final && self.ways.iter().any(|way| !state(way).next.is_empty()) {
            return false;
        }
        if let Some(&Way { last_run, is_supposed, .. }) = self.ways.iter().find(|way| state(way).accepts_at_the_end) {
            let is_it = |best: Found| best.length == self.length && self.history.are_alike(best.last_run, last_run);
            if scene.is_final {
                self.best = Some(Found { last_run, length: self.length, is_supposed });
            } else if !self.best.is_some_and(is_it) {
                return false;
            }
        }
        self.ways.clear();
        true
    }

    /// Tries the rows for which `NEXT` may lack its own, supposing that every such condition holds. Unless that settles
    /// it, they are taken again when more have come.
    #[inline(never)]
    fn settle_whatever_comes(&mut self, scene: &Scene, space: &mut Workspace, eval: &mut Eval) -> Result<bool, Limit> {
        let (before, runs) =
            ((self.ways.clone(), self.memories.clone(), self.length, self.best), self.history.runs.len());
        while self.length < scene.available && !self.ways.is_empty() {
            self.take_row(scene, space, eval)?;
        }
        let is_settled = self.settle_at_the_last_row(scene) && self.best.is_none_or(|best| !best.is_supposed);
        if !is_settled {
            (self.ways, self.memories, self.length, self.best) = before;
            self.history.runs.truncate(runs);
        }
        Ok(is_settled)
    }

    #[inline]
    fn take_row(&mut self, scene: &Scene, space: &mut Workspace, eval: &mut Eval) -> Result<(), Limit> {
        let (plan, place) = (scene.plan, self.length);
        let (states, has_memory) = (&plan.automaton.states, plan.memory.cells + plan.memory.totals.len() > 0);
        (self.length, space.turn) = (place + 1, space.turn + 1);
        'ways: for (at, from) in self.ways.iter().enumerate() {
            let before = &states[usize::from(from.state)];
            space.work += before.next.len() as u64;
            for &number in &before.next {
                let state @ &State { label, keeps, .. } = &states[usize::from(number)];
                let is_reached = space.first_in[usize::from(number)].0 == space.turn;
                if is_reached && keeps == 0 {
                    continue;
                }
                let (variable, row) =
                    (&plan.variables[usize::from(label.variable)], View::of_row(scene, place, label.variable));
                let plain = &mut space.plain[usize::from(label.variable)];
                if plain.0 != space.turn {
                    *plain = (space.turn, test(&variable.plain, &row, eval));
                }
                let mut truth = plain.1;
                if truth == Truth::No {
                    continue;
                }
                let (goes_on, count) = (place > 0 && before.label == label, space.ways.len());
                let last_run = if goes_on { from.last_run } else { self.history.extend(from.last_run, place, label) };
                if has_memory {
                    space.memories.push(&self.memories, at, keeps | variable.recalls, &row, eval);
                }
                if variable.recalls != 0 {
                    let anchors =
                        space.memories.recall(&plan.memory, count, variable.recalls, &mut space.results, eval);
                    let labels = Labels::Shared { history: &self.history, last: last_run, length: place + 1 };
                    let own = test(&variable.recalling, &View { anchors, totals: &space.results, labels, ..row }, eval);
                    truth = if own < truth { own } else { truth };
                }
                let way = Way { state: number, is_supposed: from.is_supposed || truth == Truth::Supposed, last_run };
                if truth == Truth::No || (is_reached && space.is_repeat(plan, way, place + 1)) {
                    space.memories.truncate(&plan.memory, count);
                    self.history.runs.truncate(self.history.runs.len() - usize::from(!goes_on));
                    continue;
                }
                if !state.next.is_empty() || state.accepts_at_the_end {
                    space.ways.push(way);
                }
                if state.accepts {
                    self.best = Some(Found { last_run, length: place + 1, is_supposed: way.is_supposed });
                    break 'ways;
                } else if !is_reached {
                    space.first_in[usize::from(number)] = (space.turn, Some(count));
                }
            }
            if space.ways.len() > 1 && self.is_too_large(space) {
                return Err(Limit::Instances);
            }
        }
        self.ways.clear();
        self.ways.extend_from_slice(&space.ways);
        if has_memory {
            space.memories.truncate(&plan.memory, space.ways.len());
            swap(&mut self.memories, &mut space.memories);
            space.memories.clear();
        }
        space.ways.clear();
        if !space.reached.is_empty() {
            space.reached = Some(take(&mut space.reached)).filter(|own| own.capacity() < 256).unwrap_or_default();
            space.reached.clear();
        }
        if space.work > space.most_work { Err(Limit::Work) } else { Ok(()) }
    }

    /// The newest way stands for all, since they have taken the same rows.
    #[inline]
    fn is_too_large(&self, space: &Workspace) -> bool {
        let (count, Memories { cells, totals }) = (space.ways.len(), &space.memories);
        if count < 16 {
            return count > space.max_instances;
        }
        let newest = &totals[totals.len() - totals.len() / count..];
        let bytes = size_of_val(&cells[..]) / count + size_of_val(newest) + Accumulator::heap_bytes(newest, false);
        count * (1 + bytes / BYTES_OF_AN_INSTANCE) > space.max_instances
    }

    #[inline(never)]
    fn leave_dead_ends(&mut self, scene: &Scene, space: &mut Workspace) {
        let (plan, row) = (scene.plan, scene.start + self.length as usize);
        let mut stays = SmallVec::<[bool; 16]>::new();
        for (at, way) in self.ways.iter().enumerate() {
            let state = &plan.automaton.states[usize::from(way.state)];
            let is_watched = state.closes_a_loop && (state.keeps == 0 || row % STRIDE == 0);
            let signature = is_watched.then(|| space.signature(plan, *way, Some(&self.memories), at, self.length));
            stays.push(signature.is_none() || space.dead_ends.get(&(row, way.state)) != signature.as_ref());
            space.visited.extend(signature.filter(|_| stays[at]).map(|own| ((row, way.state), own)));
        }
        if stays.contains(&false) {
            self.memories.retain(&plan.memory, &stays);
            let mut stays = stays.into_iter();
            self.ways.retain(|_| stays.next() == Some(true));
        }
    }

    pub fn heap_bytes(&self) -> usize {
        let spilled = |count: usize, inline: usize| if count > inline { count } else { 0 };
        list_of::<Way>(spilled(self.ways.len(), self.ways.inline_size()))
            + list_of::<Run>(spilled(self.history.runs.len(), self.history.runs.inline_size()))
            + self.memories.heap_bytes()
    }
}

impl Stored for Attempt {
    fn put(&self, out: &mut Encoder) {
        out.all(self.ways.iter()).put(&self.memories).put(&self.history).put(&self.length).put(&self.best);
    }

    fn get(input: &mut Decoder) -> Decoded<Self> {
        Ok(Self {
            ways: input.list(Decoder::get)?,
            memories: input.get()?,
            history: input.get()?,
            length: input.get()?,
            best: input.get()?,
        })
    }
}
