//! Deadlines for the entries of a [`Keyed`].

use std::cmp::Reverse;
use std::collections::{BinaryHeap, VecDeque};

use crate::keyed::{FEWEST_WORTH_PREFETCHING, Keyed};
use crate::time::NEVER;

/// The least first. Deadlines of one duration come in order, so most never enter the heap.
#[derive(Clone)]
pub struct Agenda<T> {
    in_order: VecDeque<T>,
    others: BinaryHeap<Reverse<T>>,
}

impl<T: Ord> Default for Agenda<T> {
    fn default() -> Self {
        Self { in_order: VecDeque::new(), others: BinaryHeap::new() }
    }
}

impl<T: Ord + Copy> Agenda<T> {
    pub fn len(&self) -> usize {
        self.in_order.len() + self.others.len()
    }

    #[inline(always)]
    pub fn push(&mut self, item: T) {
        if self.in_order.back().is_some_and(|last| item < *last) {
            return self.others.push(Reverse(item));
        }
        if self.in_order.len() == self.in_order.capacity() {
            self.in_order.reserve_exact((self.in_order.len() / 4).max(4));
        }
        self.in_order.push_back(item);
    }

    #[inline(always)]
    pub fn first(&self) -> Option<&T> {
        match (self.in_order.front(), self.others.peek()) {
            (Some(own), Some(Reverse(other))) => Some(own.min(other)),
            (own, other) => own.or(other.map(|Reverse(other)| other)),
        }
    }

    #[inline(always)]
    pub fn pop_if(&mut self, is_due: impl FnOnce(&T) -> bool) -> Option<T> {
        let first = *self.first().filter(|first| is_due(first))?;
        if self.in_order.front() == Some(&first) {
            self.in_order.pop_front();
        } else {
            self.others.pop();
        }
        if self.len() == 0 {
            self.in_order.shrink_to(64);
            self.others.shrink_to(64);
        }
        Some(first)
    }

    /// Two that are soon to come, the later first, if there are so many that their entries are not in the cache.
    #[inline(always)]
    pub fn coming(&self) -> Option<(&T, &T)> {
        (self.in_order.len() > FEWEST_WORTH_PREFETCHING).then(|| (&self.in_order[8], &self.in_order[4]))
    }

    pub fn retain(&mut self, keep: impl Fn(&T) -> bool) {
        self.in_order.retain(&keep);
        self.others.retain(|Reverse(item)| keep(item));
    }

    pub fn sorted(&self) -> Vec<T> {
        let mut all: Vec<T> =
            self.in_order.iter().chain(self.others.iter().map(|Reverse(item)| item)).copied().collect();
        all.sort();
        all
    }
}

impl<T: Ord> FromIterator<T> for Agenda<T> {
    fn from_iter<I: IntoIterator<Item = T>>(items: I) -> Self {
        let mut all = Vec::from_iter(items);
        all.sort();
        Self { in_order: all.into(), others: BinaryHeap::new() }
    }
}

/// An entry's id, ordered by its time alone.
#[derive(Clone, Copy)]
#[repr(Rust, packed(4))]
pub struct Due {
    pub time: i64,
    pub id: u32,
}

impl Ord for Due {
    #[inline(always)]
    fn cmp(&self, other: &Self) -> std::cmp::Ordering {
        { self.time }.cmp(&{ other.time })
    }
}

impl PartialOrd for Due {
    #[inline(always)]
    fn partial_cmp(&self, other: &Self) -> Option<std::cmp::Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Due {
    #[inline(always)]
    fn eq(&self, other: &Self) -> bool {
        self.time == other.time
    }
}

impl Eq for Due {}

impl Agenda<Due> {
    #[inline(always)]
    pub fn next(&self) -> i64 {
        self.first().map_or(NEVER, |first| first.time)
    }

    /// The next that is due by `now`. It also fetches the entries of those that follow.
    #[inline(always)]
    pub fn pop_due<T>(&mut self, now: i64, entries: &Keyed<T>) -> Option<Due> {
        let due = self.pop_if(|first| first.time <= now)?;
        if let Some((later, sooner)) = self.coming() {
            entries.prefetch(later.id);
            entries.prefetch_removal(sooner.id);
        }
        Some(due)
    }
}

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
pub struct Timers(Agenda<Due>);

impl Timers {
    /// No entry is due before this.
    #[inline]
    pub fn next(&self) -> i64 {
        self.0.next()
    }

    #[inline]
    pub fn set(&mut self, alarm: &mut Alarm, id: u32, time: i64) {
        if time < alarm.0 {
            alarm.0 = time;
            self.0.push(Due { time, id });
        }
    }

    /// For entries that were removed all together.
    pub fn drop_removed<T>(&mut self, entries: &Keyed<T>) {
        self.0.retain(|due| entries.get(due.id).is_some());
    }

    /// The ids of three entries that are soon due, the latest first.
    #[inline(always)]
    pub fn coming(&self) -> Option<[u32; 3]> {
        self.0.coming().map(|(later, sooner)| [self.0.in_order[12].id, later.id, sooner.id])
    }

    /// Drops the alarms of entries that have gone, once they outnumber the rest.
    #[inline]
    pub fn tidy<T>(&mut self, entries: &Keyed<T>, alarm: impl Fn(&T) -> Alarm) {
        if self.0.len() > 2 * entries.len() + 64 {
            let mut live = self.0.sorted();
            live.retain(|due| entries.get(due.id).is_some_and(|entry| alarm(entry).0 == due.time));
            // An id that is reused within one instant has the same alarm twice.
            live.sort_unstable_by_key(|due| (due.time, due.id));
            live.dedup_by_key(|due| due.id);
            self.0 = live.into_iter().collect();
        }
    }

    /// The entries that are due by `now`, by time and id. `deadline` gives an entry's alarm and its true time.
    pub fn due<T>(
        &mut self,
        now: i64,
        entries: &mut Keyed<T>,
        deadline: impl Fn(&mut T) -> (i64, &mut Alarm),
    ) -> DueIds {
        let mut due = smallvec::SmallVec::<[(i64, u32); 4]>::new();
        while let Some(Due { time, id }) = self.0.pop_due(now, entries) {
            let Some((true_time, alarm)) = entries.get_mut(id).map(&deadline).filter(|(_, alarm)| alarm.0 == time)
            else {
                continue;
            };
            *alarm = Alarm::default();
            if true_time <= now { due.push((time, id)) } else { self.set(alarm, id, true_time) }
        }
        if due.len() > 1 {
            due.sort_unstable();
        }
        due.iter().map(|(_, id)| *id).collect()
    }
}

/// What version 1 of the stored format has for [`Timers`]. They are set again from the entries.
pub type OldTimers = Vec<(i64, u32)>;

pub type DueIds = smallvec::SmallVec<[u32; 4]>;
