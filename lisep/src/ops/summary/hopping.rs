//! `HOP`, by panes. Time is cut wherever a window starts or ends, and a group's events between two cuts are folded
//! into one pane. Panes enter and leave the group's totals whole, so neither memory nor work grows with the overlap.

use smallvec::SmallVec;

use super::groups::{Groups, Moves, accumulate};
use super::summary_of;
use crate::codec::{Decoded, Decoder, Encoder, Malformed};
use crate::data::{Event, Outbox, Release, Upcoming};
use crate::expr::{Accumulator, Eval, Row};
use crate::keyed::{NONE, Slab, Strided};
use crate::ops::window::{Bucket, Loss, Setting, Shared};
use crate::plan::{SourcePlan, Summary};
use crate::time::NEVER;
use crate::value::Value;

pub struct Panes {
    groups: Groups,
    /// By group.
    chains: Strided<Chain>,
    panes: Slab<Pane>,
    /// By pane.
    totals: Strided<Accumulator>,
}

/// A group's panes.
#[derive(Default)]
struct Chain {
    oldest: u32,
    newest: u32,
    /// The newest one's number.
    number: u64,
}

struct Pane {
    /// Of its first event.
    time: i64,
    number: u64,
    /// `NONE` if that failed `WHERE`, and counts only for when the window began.
    group: u32,
    next_of_group: u32,
    next_of_bucket: u32,
    kept: u32,
}

#[derive(Default)]
pub struct Hopping {
    groups: SmallVec<[u32; 4]>,
    /// All its panes are in the window that ends next.
    panes: u32,
    oldest: u32,
    newest: u32,
    /// The first of those that have not entered their groups' totals.
    unentered: Option<u32>,
    /// The oldest one's number.
    first_number: u64,
    /// Panes from this number on take events until that time.
    open_from: u64,
    open_until: i64,
    /// The window that ends next.
    period: i64,
    bounds: (i64, i64),
    /// The events that have left a value in some aggregate, which is what the limit counts.
    kept: u32,
    /// When the windows that were dropped have ended.
    whole_from: Option<i64>,
}

impl Shared for Panes {
    fn new(source: &SourcePlan) -> Self {
        let totals = Strided::new(summary_of(source).aggregates().len());
        Self { groups: Shared::new(source), chains: Strided::new(1), panes: Slab::default(), totals }
    }

    fn clear(&mut self) {
        self.groups.clear();
        self.chains.clear();
        if self.panes.shrink_if_empty() {
            self.totals.clear();
        }
    }

    #[inline(always)]
    fn prefetch(&self, bucket: u32) {
        self.chains.prefetch(bucket);
    }

    #[inline(always)]
    fn prefetch_for_event(&self, bucket: u32) {
        self.chains.get(bucket).iter().for_each(|chain| self.totals.prefetch(chain.newest));
    }

    fn anticipate(&self, source: &SourcePlan, upcoming: Upcoming) {
        let open_pane = |id| self.totals.prefetch(self.chains[id][0].newest);
        self.groups.anticipate(summary_of(source).keys(), upcoming, |id| self.chains.prefetch(id), open_pane);
    }

    fn groups(&self) -> usize {
        self.groups.by_key.len()
    }
}

impl Hopping {
    pub(super) fn move_to(&mut self, source: &SourcePlan, period: i64) {
        (self.period, self.bounds) = (period, source.timetable().window(period));
    }

    #[inline(always)]
    pub(super) fn fold(
        &mut self,
        shared: &mut Panes,
        (source, summary): (&SourcePlan, &Summary),
        (id, time, number): (u32, i64, u64),
        row: &impl Row,
        eval: &mut Eval,
    ) {
        if self.panes == 0 || time >= self.open_until {
            (self.open_from, self.open_until) = (number, source.timetable().next_start(time));
        }
        if summary.condition.as_ref().is_some_and(|condition| !condition.holds(row, eval)) {
            if self.open_from == number {
                self.add_pane(shared, NONE, time, number);
            }
            return;
        }
        let (group, is_new) = shared.groups.of(summary.keys(), id, self.groups.is_empty(), row, eval);
        if is_new {
            shared.groups.begin(group, &summary.sample, row, eval);
            self.groups.push(group);
            let pane = self.add_pane(shared, group, time, number);
            shared.chains.reach(group)[0] = Chain { oldest: pane, newest: pane, number };
        } else if shared.chains[group][0].number < self.open_from {
            let (pane, chain) = (self.add_pane(shared, group, time, number), &mut shared.chains[group][0]);
            shared.panes[chain.newest].next_of_group = pane;
            (chain.newest, chain.number) = (pane, number);
        }
        let pane = shared.chains[group][0].newest;
        if accumulate(&mut shared.totals[pane], summary.aggregates(), row, eval) {
            shared.panes[pane].kept += 1;
            self.kept += 1;
        }
    }

    #[inline(never)]
    fn add_pane(&mut self, shared: &mut Panes, group: u32, time: i64, number: u64) -> u32 {
        let pane =
            shared.panes.insert(Pane { time, number, group, next_of_group: NONE, next_of_bucket: NONE, kept: 0 });
        shared.totals.reach(pane);
        if self.panes == 0 {
            (self.oldest, self.first_number) = (pane, number);
        } else {
            shared.panes[self.newest].next_of_bucket = pane;
        }
        (self.newest, self.panes, self.unentered) = (pane, self.panes + 1, self.unentered.or(Some(pane)));
        pane
    }

    /// Closes the open panes, and brings the totals up to date.
    fn enter_panes(&mut self, shared: &mut Panes, summary: &Summary, eval: &mut Eval) {
        self.open_until = i64::MIN;
        while let Some(id) = self.unentered {
            let Pane { group, next_of_bucket, .. } = shared.panes[id];
            if group != NONE {
                let pairs = shared.groups.totals[group].iter_mut().zip(&shared.totals[id]);
                pairs
                    .zip(summary.aggregates())
                    .for_each(|((total, pane), own)| total.enter(own.function, pane, id, &mut eval.faults));
            }
            self.unentered = Some(next_of_bucket).filter(|next| *next != NONE);
        }
    }

    /// Lets the panes before `start` go, which must have entered.
    fn leave_before(&mut self, shared: &mut Panes, start: i64) {
        while self.panes > 0 && shared.panes[self.oldest].time < start {
            let (id, Pane { group, next_of_group, next_of_bucket, kept, .. }) =
                (self.oldest, &shared.panes[self.oldest]);
            if *group != NONE {
                for (total, pane) in shared.groups.totals[*group].iter_mut().zip(&mut shared.totals[id]) {
                    total.leave(&mut std::mem::take(pane), id);
                }
                shared.chains[*group][0].oldest = *next_of_group;
            }
            (self.oldest, self.panes, self.kept) = (*next_of_bucket, self.panes - 1, self.kept - kept);
            shared.panes.free(id);
        }
        if self.panes > 0 {
            self.first_number = shared.panes[self.oldest].number;
        }
        self.groups.retain(|group| {
            let stays = shared.chains[*group][0].oldest != NONE;
            if !stays {
                shared.groups.end(*group);
            }
            stays
        });
        if shared.panes.len() == 0 && shared.panes.shrink_if_empty() {
            shared.totals.clear();
        }
    }

    /// Oldest first.
    fn pane_ids<'a>(&self, shared: &'a Panes) -> impl Iterator<Item = u32> + use<'a> {
        let oldest = (self.panes > 0).then_some(self.oldest);
        std::iter::successors(oldest, |id| Some(shared.panes[*id].next_of_bucket).filter(|next| *next != NONE))
    }

    fn move_on(&mut self, setting: &mut Setting<Panes>) {
        self.move_to(&setting.source, self.period + 1);
        self.leave_before(&mut setting.shared, self.bounds.0);
    }

    /// Passes over the windows that are too large.
    #[cold]
    fn shed(&mut self, setting: &mut Setting<Panes>, eval: &mut Eval) -> Loss {
        let before = self.kept;
        self.enter_panes(&mut setting.shared, summary_of(&setting.source), eval);
        while self.kept as usize > setting.max_events {
            self.whole_from = Some(self.bounds.1);
            self.move_on(setting);
        }
        Loss { events: (before - self.kept) as usize, is_news: true }
    }
}

impl Bucket for Hopping {
    type Shared = Panes;

    #[inline(always)]
    fn take(
        &mut self,
        setting: &mut Setting<Panes>,
        id: u32,
        event: &Event,
        number: u64,
        out: &mut Outbox,
    ) -> Option<Loss> {
        let (time, source) = (event.item.time, &*setting.source);
        if self.panes == 0 && self.is_whole(time) {
            self.move_to(source, source.timetable().first_after(time));
        }
        // Windows that are shorter than their hop leave gaps, and so do those that were dropped.
        if time < self.bounds.0 {
            return (!self.is_whole(time)).then_some(Loss { events: 1, is_news: false });
        }
        self.fold(&mut setting.shared, (source, summary_of(source)), (id, time, number), event, &mut out.eval);
        (self.kept as usize > setting.max_events).then(|| self.shed(setting, &mut out.eval))
    }

    #[inline]
    fn deadline(&self, _: &Setting<Panes>) -> i64 {
        if self.panes == 0 { self.whole_from.unwrap_or(NEVER) } else { self.bounds.1 }
    }

    fn fire(&mut self, setting: &mut Setting<Panes>, id: u32, out: &mut Outbox) {
        self.whole_from = None;
        if self.panes > 0 {
            self.release_partial(setting, id, out);
        }
    }

    fn unreleased_since(&self) -> Option<u64> {
        (self.panes > 0).then_some(self.first_number)
    }

    fn release_partial(&mut self, setting: &mut Setting<Panes>, _: u32, out: &mut Outbox) {
        let (shared, summary, start) = (&mut setting.shared, summary_of(&setting.source), out.batch.values.len());
        self.enter_panes(shared, summary, &mut out.eval);
        self.groups.sort_by_cached_key(|group| shared.panes[shared.chains[*group][0].oldest].number);
        out.eval.bounds = self.bounds;
        let rows = shared.groups.write(summary, &self.groups, true, out);
        if rows > 0 {
            setting.release(Release { bounds: self.bounds, ..Release::default() }, start, rows, out);
        }
        self.whole_from = None;
        self.move_on(setting);
    }

    fn discard(&mut self, shared: &mut Panes) {
        self.leave_before(shared, NEVER);
    }

    #[inline]
    fn held(&self) -> usize {
        self.panes as usize
    }

    #[inline]
    fn is_whole(&self, now: i64) -> bool {
        self.whole_from <= Some(now)
    }

    fn bytes(&self, shared: &Panes, key: &[Value]) -> usize {
        let groups = self.groups.iter().map(|group| size_of::<Chain>() + shared.groups.bytes_of(*group, key, false));
        let held = |id: u32| Accumulator::heap_bytes(&shared.totals[id], false);
        let panes = self.pane_ids(shared).map(|id| size_of::<Pane>() + size_of_val(&shared.totals[id]) + held(id));
        groups.chain(panes).sum()
    }

    fn save(&self, shared: &Panes, out: &mut Encoder) {
        out.put(&(self.open_from, self.open_until, self.period)).put(&(self.bounds, self.whole_from, self.unentered));
        out.list(&self.groups, |group, out| shared.groups.save(*group, out.put(group))).put(&self.panes);
        for id in self.pane_ids(shared) {
            let Pane { time, number, group, kept, .. } = shared.panes[id];
            out.put(&(id, group, kept)).put(&(time, number)).all(shared.totals[id].iter());
        }
    }

    fn load(shared: &mut Panes, id: u32, input: &mut Decoder) -> Decoded<Self> {
        let ((open_from, open_until, period), (bounds, whole_from, unentered)) =
            input.get::<(_, (_, _, Option<u32>))>()?;
        let mut own = Self { open_from, open_until, period, bounds, whole_from, ..Self::default() };
        let (mut groups, mut panes) = (Moves::default(), Moves::default());
        for _ in 0..input.number()? {
            let (saved, group) = (input.get()?, shared.groups.load(id, input)?);
            shared.chains.reach(group)[0].oldest = NONE;
            groups.add(saved, group);
            own.groups.push(group);
        }
        let group_now = groups.finish();
        for _ in 0..input.number()? {
            let ((saved, group, kept), (time, number)) = input.get()?;
            let (group, pane) = (group_now(group), own.add_pane(shared, group_now(group), time, number));
            (shared.panes[pane].kept, own.kept) = (kept, own.kept.checked_add(kept).ok_or(Malformed)?);
            input.fill(&mut shared.totals[pane])?;
            panes.add(saved, pane);
            if let [chain] = shared.chains.get_mut(group) {
                let before = if chain.oldest == NONE {
                    &mut chain.oldest
                } else {
                    &mut shared.panes[chain.newest].next_of_group
                };
                (*before, chain.newest, chain.number) = (pane, pane, number);
            }
        }
        let pane_now = panes.finish();
        for group in &own.groups {
            shared.groups.totals[*group].iter_mut().for_each(|total| total.move_places(&pane_now));
        }
        Ok(Self { unentered: unentered.map(pane_now), ..own })
    }
}
