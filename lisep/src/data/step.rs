//! The order of the sequential model.

use std::cmp::Ordering;

use crate::codec::stored;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Phase {
    /// The end of `TUMBLE` and `HOP` periods, which comes first at its instant.
    PeriodEnd,
    /// The other deadlines of an instant.
    Deadline,
    /// An input item.
    #[default]
    Input,
}

/// Names a step so that every depth, each with timers of its own, puts it in the same place.
///
/// ```text
/// item 7: Input | item 8: PeriodEnd@t, Deadline@t, …, Deadline@u, Input | item 9: …
/// ```
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Step {
    /// The number of the input item that this step takes or comes before.
    pub item: u64,
    pub time: i64,
    pub phase: Phase,
    pub is_late: bool,
}

impl Step {
    pub const LAST: Self = Self { item: u64::MAX, time: i64::MAX, phase: Phase::Input, is_late: false };

    /// Ahead of all steps that go by this item.
    pub fn before(item: u64) -> Self {
        Self { item, time: i64::MIN, phase: Phase::PeriodEnd, is_late: false }
    }

    /// The time of the events derived in this step. A period's are just inside it, so that minutes roll up into the
    /// right hour.
    pub fn stamp(self) -> i64 {
        self.time - i64::from(self.phase == Phase::PeriodEnd)
    }

    /// The position of this step's input event or deadline.
    pub fn position(self) -> Position {
        Position { time: self.time, item: self.item, within: (self.phase as u64) << 60 | 2 }
    }

    /// The position of an event derived in this step. Odd numbers stay free for [`Position::just_before`].
    pub fn derived_position(self, depth: usize, number: usize) -> Position {
        let own = self.position();
        Position { time: self.stamp(), within: own.within + ((depth as u64 + 1) << 40) + 2 * number as u64, ..own }
    }
}

impl Ord for Step {
    #[inline(always)]
    fn cmp(&self, other: &Self) -> Ordering {
        if self.item != other.item {
            return self.item.cmp(&other.item);
        }
        // A late event's time is before the deadlines that precede it.
        let rank = |step: &Self| (step.phase == Phase::Input, step.time, step.phase);
        rank(self).cmp(&rank(other))
    }
}

impl PartialOrd for Step {
    #[inline]
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

/// Where an event starts or ends: by time, and at equal times by processing order.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Position {
    pub time: i64,
    item: u64,
    within: u64,
}

stored!(Position { time, item, within });

impl Position {
    pub fn just_before(self) -> Self {
        Self { within: self.within - 1, ..self }
    }

    /// Within one step, positions differ only in this.
    pub fn within_step(self) -> u64 {
        self.within
    }

    pub fn moved_within_step(self, within: u64) -> Self {
        Self { within, ..self }
    }
}
