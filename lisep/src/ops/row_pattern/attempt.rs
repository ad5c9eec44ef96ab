//! The search for the best match from one row. All ways through the automaton are followed side by side, in the order
//! of preference, and one that completes a match ends those after it.

use smallvec::SmallVec;

use super::history::{History, Labels};
use super::memory::{Memories, spilled_bytes};
use super::view::{Scene, View};
use super::workspace::{Limit, Truth, Way, Workspace, test};
use crate::codec::{Decoded, Decoder, Encoder, Stored, stored};
use crate::expr::Eval;
use crate::keyed::NONE;
use crate::plan::RowPatternPlan;
use crate::plan::row_pattern::{Label, State};
use crate::prefetch::prefetch;
use crate::value::Value;

/// Dead ends are looked out for if so many rows are being searched again.
pub const FEWEST_ROWS_AGAIN: u32 = 4;
/// Where they have a memory, only at one row in so many.
const STRIDE: usize = 16;

#[derive(Clone, Copy)]
pub struct Found {
    pub last_run: u32,
    pub length: u32,
    is_supposed: bool,
}

stored!(Found { last_run, length, is_supposed });

#[derive(Default)]
pub struct Attempt {
    /// All are preferred to the best match so far.
    ways: SmallVec<[Way; 2]>,
    memories: Memories,
    pub history: History,
    /// How many rows the ways have taken.
    length: u32,
    pub best: Option<Found>,
    /// The length at which it has taken over a forerunner's ways, or 0.
    taken_over_at: u32,
}

/// A way takes the row in this place to a state, for which the plain part of the condition has this truth.
struct Step {
    from: Way,
    to: u16,
    place: u32,
    truth: Truth,
}

impl Step {
    /// `None` if the rest of the condition fails. Either way the row is then in the history, and in the memory of that number.
    #[inline(always)]
    fn take(
        self,
        scene: &Scene,
        history: &mut History,
        (memories, at): (&mut Memories, usize),
        results: &mut Vec<Value>,
        eval: &mut Eval,
    ) -> Option<Way> {
        let (Self { from, to, place, truth }, plan) = (self, scene.plan);
        let &State { label, keeps, .. } = &plan.automaton.states[usize::from(to)];
        let (variable, row) =
            (&plan.variables[usize::from(label.variable)], View::of_row(scene, place, label.variable));
        let goes_on = place > 0 && plan.automaton.states[usize::from(from.state)].label == label;
        let last_run = if goes_on { from.last_run } else { history.extend(from.last_run, place, label) };
        if keeps | variable.recalls != 0 {
            memories.remember(at, keeps | variable.recalls, &row, eval);
        }
        let mut rest = Truth::Yes;
        if variable.recalls != 0 {
            let anchors = memories.recall(&plan.memory, at, variable.recalls, results, eval);
            let labels = Labels::Shared { history, last: last_run, length: place + 1 };
            rest = test(&variable.recalling, &View { anchors, totals: results, labels, ..row }, eval);
        }
        let is_supposed = from.is_supposed || truth == Truth::Supposed || rest == Truth::Supposed;
        (rest != Truth::No).then_some(Way { state: to, is_supposed, last_run })
    }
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
    pub fn prefetch(&self) {
        self.memories.prefetch();
        if self.history.runs.spilled() {
            prefetch(self.history.runs.as_ptr_range().end);
        }
    }

    #[inline(always)]
    pub fn clear(&mut self) {
        if self.ways.spilled() {
            self.ways = SmallVec::new();
        }
        self.ways.clear();
        self.memories.clear();
        self.history.clear();
        (self.length, self.best, self.taken_over_at) = (0, None, 0);
    }

    #[inline(always)]
    pub fn begin(&mut self, plan: &RowPatternPlan, state: u16) {
        self.ways.push(Way { state, is_supposed: false, last_run: NONE });
        self.memories.push_empty(&plan.memory);
        if plan.automaton.states[usize::from(state)].accepts {
            self.best = Some(Found { last_run: NONE, length: 0, is_supposed: false });
        }
    }

    pub fn length(&self) -> u32 {
        self.length
    }

    /// Those of its ways, if they alone decide what becomes of it.
    pub fn states_with_no_memory(&self, plan: &RowPatternPlan) -> Option<SmallVec<[u16; 4]>> {
        self.ways
            .iter()
            .map(|way| (plan.automaton.states[usize::from(way.state)].keeps == 0).then_some(way.state))
            .collect()
    }

    /// Goes on from ways in these states, as if it had taken so many rows.
    pub fn take_over(&mut self, plan: &RowPatternPlan, states: &[u16], length: u32) {
        self.ways = states.iter().map(|&state| Way { state, is_supposed: false, last_run: NONE }).collect();
        self.memories.clear();
        states.iter().for_each(|_| self.memories.push_empty(&plan.memory));
        (self.taken_over_at, self.length) = (self.length, length);
    }

    /// Lets `set` give the rows their labels, if they can have no others.
    #[inline(always)]
    pub fn shorten_history(&mut self, set: impl FnMut(u32, Label)) {
        if let [only] = &mut self.ways[..]
            && self.history.is_full()
            && self.best.is_none_or(|best| best.last_run == only.last_run)
        {
            only.last_run = self.history.move_into_rows(only.last_run, set);
            self.best.iter_mut().for_each(|best| best.last_run = only.last_run);
        }
    }

    /// Its best match has come of a way that it has taken over.
    #[inline(always)]
    pub fn lacks_its_history(&self) -> bool {
        self.taken_over_at > 0 && self.best.is_some_and(|best| best.length > self.taken_over_at)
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
    pub fn take_row(&mut self, scene: &Scene, space: &mut Workspace, eval: &mut Eval) -> Result<(), Limit> {
        let (states, place) = (&scene.plan.automaton.states, self.length);
        (self.length, space.turn) = (place + 1, space.turn + 1);
        // Mostly there is one way, and one state for it to go to. It then needs no copy, and has none to be compared with.
        let [from] = self.ways[..] else { return self.branch(scene, space, eval) };
        let (next, mut chosen) = (&states[usize::from(from.state)].next, None);
        for &number in next {
            let truth = space.plain_truth(scene, place, states[usize::from(number)].label.variable, eval);
            if truth != Truth::No && chosen.replace((number, truth)).is_some() {
                return self.branch(scene, space, eval);
            }
        }
        let step = |(to, truth)| {
            Step { from, to, place, truth }.take(
                scene,
                &mut self.history,
                (&mut self.memories, 0),
                &mut space.results,
                eval,
            )
        };
        match chosen.and_then(step) {
            Some(way) if self.arrive(scene, way) => self.ways[0] = way,
            _ => self.ways.clear(),
        }
        space.spend(next.len())
    }

    /// Notes the match that a way has completed, and tells whether it can go on.
    #[inline(always)]
    fn arrive(&mut self, scene: &Scene, Way { state, is_supposed, last_run }: Way) -> bool {
        let state = &scene.plan.automaton.states[usize::from(state)];
        if state.accepts {
            self.best = Some(Found { last_run, length: self.length, is_supposed });
        }
        !state.next.is_empty() || state.accepts_at_the_end
    }

    #[inline(never)]
    fn branch(&mut self, scene: &Scene, space: &mut Workspace, eval: &mut Eval) -> Result<(), Limit> {
        let (plan, states, place) = (scene.plan, &scene.plan.automaton.states, self.length - 1);
        'ways: for at in 0..self.ways.len() {
            let (from, next) = (self.ways[at], &states[usize::from(self.ways[at].state)].next);
            space.spend(next.len())?;
            for &to in next {
                let (state, is_reached) = (&states[usize::from(to)], space.first_in[usize::from(to)].0 == space.turn);
                let truth = if is_reached && state.keeps == 0 {
                    Truth::No
                } else {
                    space.plain_truth(scene, place, state.label.variable, eval)
                };
                if truth == Truth::No {
                    continue;
                }
                let (count, runs) = (space.ways.len(), self.history.runs.len());
                let needed = state.keeps | plan.variables[usize::from(state.label.variable)].recalls;
                space.memories.push_copy(&plan.memory, &self.memories, at, needed);
                let way = Step { from, to, place, truth }.take(
                    scene,
                    &mut self.history,
                    (&mut space.memories, count),
                    &mut space.results,
                    eval,
                );
                let Some(way) = way.filter(|way| !is_reached || !space.is_repeat(plan, *way, place + 1)) else {
                    space.memories.truncate(&plan.memory, count);
                    self.history.runs.truncate(runs);
                    continue;
                };
                if self.arrive(scene, way) {
                    space.ways.push(way);
                }
                if state.accepts {
                    break 'ways;
                } else if !is_reached {
                    space.first_in[usize::from(to)] = (space.turn, Some(count));
                }
            }
            if space.is_too_large() {
                return Err(Limit::Instances);
            }
        }
        space.hand_over(plan, &mut self.ways, &mut self.memories);
        Ok(())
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
        spilled_bytes(&self.ways) + spilled_bytes(&self.history.runs) + self.memories.heap_bytes()
    }
}

impl Stored for Attempt {
    fn put(&self, out: &mut Encoder) {
        out.all(self.ways.iter())
            .put(&self.memories)
            .put(&self.history)
            .put(&self.length)
            .put(&self.best)
            .put(&self.taken_over_at);
    }

    fn get(input: &mut Decoder) -> Decoded<Self> {
        Ok(Self {
            ways: input.list(Decoder::get)?,
            memories: input.get()?,
            history: input.get()?,
            length: input.get()?,
            best: input.get()?,
            taken_over_at: input.get()?,
        })
    }
}
