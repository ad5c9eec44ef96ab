//! An attempt that has run out of time, by which the next is spared its rows.
//!
//! In a run that outlasts `WITHIN`, each row's attempt ends at its deadline, and the next would go through all the rows
//! within the bound again. But once the two have had the same ways at one row, with nothing to remember, they have the
//! same at every later row. So the next takes over the ways that its forerunner had last. Their history is not its own,
//! so if one of them completes a match, the attempt is made again in full.

use std::cell::Cell;

use smallvec::SmallVec;

use super::attempt::{Attempt, FEWEST_ROWS_AGAIN};
use super::view::Scene;
use super::workspace::{Limit, Workspace};
use crate::expr::Eval;

type States = SmallVec<[u16; 4]>;

pub struct Forerunner {
    /// Rows of the partition: its first, the one after its best match, and the one after the last that it took.
    start: usize,
    matched_until: usize,
    end: usize,
    last_states: States,
    /// It is made again only as far as is asked, and these are its states after each of those rows.
    again: Attempt,
    states: Vec<Option<States>>,
}

impl Forerunner {
    /// Of an attempt that has begun in this state, and is about to be ended.
    pub fn of(attempt: &Attempt, first_state: u16, scene: &Scene) -> Option<Self> {
        let is_worth_it =
            attempt.length() >= FEWEST_ROWS_AGAIN && attempt.ways() > 0 && !scene.plan.conditions_count_matches;
        let last_states = attempt.states_with_no_memory(scene.plan).filter(|_| is_worth_it)?;
        let (start, mut again) = (scene.start, Attempt::default());
        again.begin(scene.plan, first_state);
        let (matched_until, end) =
            (start + attempt.best.map_or(0, |best| best.length as usize), start + attempt.length() as usize);
        Some(Self { start, matched_until, end, last_states, again, states: Vec::new() })
    }

    /// Takes a new attempt through its first rows, until it can take over.
    pub fn hand_over(
        &mut self,
        next: &mut Attempt,
        scene: &Scene,
        space: &mut Workspace,
        eval: &mut Eval,
    ) -> Result<(), Limit> {
        /// Two that have not met by then, beyond a row for each state, are taken not to.
        const PATIENCE: usize = 16;
        // There must be a row to be spared, or a match of the ways taken over could not be told from its own.
        let end = (self.end - 1).min(scene.start + PATIENCE + scene.plan.automaton.states.len());
        if self.matched_until >= end {
            return Ok(());
        }
        let available = scene.available + (scene.start - self.start) as u32;
        let own = Scene {
            start: self.start,
            available,
            match_number: scene.match_number.clone(),
            lacks_a_row: Cell::new(false),
            ..*scene
        };
        for row in scene.start..end {
            next.take_row(scene, space, eval)?;
            if next.ways() == 0 {
                break;
            }
            let Some(states) = next.states_with_no_memory(scene.plan).filter(|_| row + 1 >= self.matched_until) else {
                continue;
            };
            while self.start + self.states.len() <= row {
                self.again.take_row(&own, space, eval)?;
                self.states.push(self.again.states_with_no_memory(scene.plan));
            }
            if self.states[row - self.start].as_ref() == Some(&states) {
                next.take_over(scene.plan, &self.last_states, (self.end - scene.start) as u32);
                break;
            }
        }
        Ok(())
    }
}
