//! Deadlines for the entries of a [`Keyed`].

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use crate::codec::stored;
use crate::keyed::Keyed;
use crate::time::NEVER;

/// The time for which an entry is in its [`Timers`].
#[derive(Clone, Copy)]
pub struct Alarm(i64);

impl Default for Alarm {
    fn default() -> Self {
        Self(NEVER)
    }
}

/// Putting a deadline off costs nothing: the old alarm rings early, and is then set again.
#[derive(Clone, Default)]
pub struct Timers(BinaryHeap<Reverse<(i64, u32)>>);

stored!(Alarm { 0 });
stored!(Timers { 0 });

impl Timers {
    /// No entry is due before this.
    #[inline]
    pub fn next(&self) -> i64 {
        self.0.peek().map_or(NEVER, |Reverse((time, _))| *time)
    }

    #[inline]
    pub fn set(&mut self, alarm: &mut Alarm, id: u32, due: i64) {
        if due < alarm.0 {
            alarm.0 = due;
            self.0.push(Reverse((due, id)));
        }
    }

    /// The entries that are due by `now`, in no meaningful order. `deadline` gives an entry's alarm and its true time.
    pub fn due<T>(
        &mut self,
        now: i64,
        entries: &mut Keyed<T>,
        deadline: impl Fn(&mut T) -> (i64, &mut Alarm),
    ) -> Vec<u32> {
        let mut due = Vec::new();
        while let Some(&Reverse((time, id))) = self.0.peek().filter(|Reverse((time, _))| *time <= now) {
            self.0.pop();
            let Some((true_time, alarm)) = entries.get_mut(id).map(&deadline).filter(|(_, alarm)| alarm.0 == time)
            else {
                continue;
            };
            *alarm = Alarm::default();
            if true_time <= now { due.push(id) } else { self.set(alarm, id, true_time) }
        }
        if self.0.is_empty() {
            self.0.shrink_to(64);
        }
        due
    }
}
