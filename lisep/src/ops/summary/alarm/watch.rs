//! One key's way from quiet to active, and back.

use super::latest::Place;
use super::windows::Windows;
use crate::data::Position;
use crate::expr::{Eval, Row};
use crate::keyed::NONE;
use crate::ops::timers::Alarm;
use crate::plan::EpisodePlan;
use crate::time::NEVER;

#[derive(Clone, Copy, PartialEq)]
pub enum State {
    Quiet,
    /// The episode has started, and waits out its `FOR`.
    Pending,
    Active,
}

impl State {
    /// Whether the row starts an episode, or lets it go on.
    #[inline(always)]
    pub fn is_upheld_by(self, plan: &EpisodePlan, row: &impl Row, eval: &mut Eval) -> bool {
        match (self, &plan.until) {
            (Self::Active, Some(until)) => !until.holds(row, eval),
            _ => plan.condition.as_ref().is_none_or(|condition| condition.holds(row, eval)),
        }
    }
}

pub struct Watch {
    pub state: State,
    /// These two are the last episode's, and order it among others. The second is the serial number of the last event
    /// that came while the key was quiet.
    pub began: Position,
    pub serial: u64,
    /// When it becomes active, or repeats.
    pub next: i64,
    pub repeats: u32,
    pub latest: Place,
    pub newest: i64,
    /// Its id among the [`Windows`]. Where those are not needed, 0 stands for a window that is not empty.
    pub window: u32,
    /// The [sweeps](crate::ops::sweeps) will look at it before it can have gone silent, so that needs no timer yet.
    pub is_swept: bool,
    pub alarm: Alarm,
}

const _: () = assert!(size_of::<Option<Watch>>() <= 72, "a silence alarm has one for each device");

impl Default for Watch {
    fn default() -> Self {
        let (began, serial, repeats, latest, newest, is_swept, alarm) = Default::default();
        Self { state: State::Quiet, began, serial, next: NEVER, repeats, latest, newest, window: NONE, is_swept, alarm }
    }
}

impl Watch {
    /// Takes the outcome of a test. Tells whether that has ended an active episode.
    #[inline]
    pub fn follow(&mut self, is_upheld: bool, at: impl FnOnce() -> Position, plan: &EpisodePlan) -> bool {
        let was_active = self.state == State::Active;
        if !is_upheld {
            (self.state, self.next) = (State::Quiet, NEVER);
        } else if self.state == State::Quiet {
            (self.state, self.began, self.repeats) = (State::Pending, at(), 0);
            self.next = self.began.time + plan.lasting;
        }
        was_active && !is_upheld
    }

    /// Tells whether it becomes active now, or repeats.
    #[inline]
    pub fn raise_if_due(&mut self, now: i64, plan: &EpisodePlan) -> bool {
        let is_due = self.next <= now;
        if is_due {
            self.repeats = self.repeats.saturating_add(u32::from(self.state == State::Active));
            (self.state, self.next) = (State::Active, plan.repeat.map_or(NEVER, |every| now + every));
        }
        is_due
    }

    #[inline]
    pub fn idle_at(&self, plan: &EpisodePlan) -> i64 {
        plan.idle.map_or(NEVER, |idle| self.newest + idle)
    }

    #[inline]
    pub fn held(&self, windows: Option<&Windows>) -> usize {
        if self.window == NONE { 0 } else { windows.map_or(1, |windows| windows.len(self.window)) }
    }

    /// When its window will be empty, unless it is.
    #[inline]
    pub fn empty_at(&self, plan: &EpisodePlan, windows: Option<&Windows>) -> i64 {
        plan.window.as_ref().filter(|_| self.held(windows) > 0).map_or(NEVER, |window| self.newest + window.length)
    }

    #[inline]
    pub fn deadline(&self, plan: &EpisodePlan, windows: Option<&Windows>) -> i64 {
        if self.is_swept {
            return self.next;
        }
        let departure = windows.map_or_else(|| self.empty_at(plan, None), |own| own.next_departure(self.window));
        departure.min(self.idle_at(plan)).min(self.next)
    }
}
