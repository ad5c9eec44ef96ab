//! `TUMBLE` with `INCLUDING EMPTY` or `TIME_WEIGHTED_AVG`, where a group outlives its period.

use smallvec::SmallVec;

use super::groups::{Groups, accumulate};
use super::summary_of;
use crate::codec::{Decoded, Decoder, Encoder};
use crate::data::{Event, Outbox, Release};
use crate::expr::{Accumulator, AggregateFunction, Eval};
use crate::ops::jumps::is_cut_off;
use crate::ops::window::{Bucket, Loss, Setting};
use crate::plan::SourcePlan;
use crate::time::NEVER;
use crate::value::{Value, list_of};

pub fn is_needed(source: &SourcePlan) -> bool {
    let mut aggregates = summary_of(source).aggregates().iter();
    source.including_empty || aggregates.any(|own| own.function == AggregateFunction::TimeWeightedAvg)
}

#[derive(Default)]
pub struct Continued {
    /// Those that this period's events have had, in order of first appearance.
    groups: SmallVec<[u32; 4]>,
    /// Those that the period before has left. With `GROUP BY`, each is marked there until it has an event.
    carried: SmallVec<[u32; 4]>,
    events: u64,
    /// Of the period's first event; with `INCLUDING EMPTY`, of the key's.
    first_number: u64,
    newest: i64,
    bounds: (i64, i64),
    /// The events that have left a value in some aggregate, which is what the limit counts.
    kept: u32,
    is_dropped: bool,
}

const UNSEEN: u32 = 1;

/// Leaves only the last values of the means over time, and tells whether there are any.
fn start_over(totals: &mut [Accumulator], time: i64) -> bool {
    let start_one = |total: &mut Accumulator| match total.weighted() {
        Some(mean) => (mean.start_at(time), true).1,
        None => (*total = Accumulator::default(), false).1,
    };
    totals.iter_mut().map(start_one).filter(|is_kept| *is_kept).count() > 0
}

impl Continued {
    fn fold(
        &mut self,
        Setting { source, shared: groups, .. }: &mut Setting<Groups>,
        id: u32,
        event: &Event,
        eval: &mut Eval,
    ) {
        let summary = summary_of(source);
        eval.bounds = self.bounds;
        let passes = summary.condition.as_ref().is_none_or(|condition| condition.holds(event, eval));
        if !passes && !source.including_empty {
            return;
        }
        let (group, is_new) = groups.of(summary.keys(), id, self.groups.is_empty(), event, eval);
        if is_new || groups.by_key.get_mut(group).is_some_and(|mark| std::mem::take(mark) == UNSEEN) {
            groups.begin(group, &summary.sample, event, eval);
            start_over(&mut groups.totals[group], self.bounds.0);
            self.groups.push(group);
        }
        if passes {
            self.kept += u32::from(accumulate(&mut groups.totals[group], summary.aggregates(), event, eval));
        }
    }

    /// The carried groups that have had no event since.
    fn unseen(&self, groups: &Groups) -> SmallVec<[u32; 4]> {
        let is_unseen = |group: &u32| groups.by_key.get(*group).map_or(self.groups.is_empty(), |mark| *mark == UNSEEN);
        self.carried.iter().copied().filter(is_unseen).collect()
    }

    fn release(&mut self, setting: &mut Setting<Groups>, out: &mut Outbox) {
        let (groups, start) = (&mut setting.shared, out.batch.values.len());
        for group in &self.groups {
            let means = groups.totals[*group].iter_mut().filter_map(Accumulator::weighted);
            means.for_each(|mean| mean.hold_until(out.now.min(self.bounds.1)));
        }
        out.eval.bounds = self.bounds;
        let rows =
            if self.is_dropped { 0 } else { groups.write(summary_of(&setting.source), &self.groups, false, out) };
        if rows > 0 {
            setting.release(Release { bounds: self.bounds, ..Release::default() }, start, rows, out);
        }
    }

    /// The period after the one that ends now, unless so many empty ones follow that they are cut off.
    fn next_bounds(&self, setting: &Setting<Groups>, out: &mut Outbox) -> (i64, i64) {
        let (source, timetable) = (&setting.source, setting.source.timetable());
        let until = source.idle.map_or(NEVER, |idle| self.newest + idle).min(out.clock_goes_to);
        if source.including_empty
            && is_cut_off(timetable.every.roughly(), until, "the empty periods", &setting.plan.id, out)
        {
            return timetable.window(timetable.last_started(until) - 1);
        }
        timetable.around(out.now)
    }
}

impl Bucket for Continued {
    type Shared = Groups;

    fn take(
        &mut self,
        setting: &mut Setting<Groups>,
        id: u32,
        event: &Event,
        number: u64,
        out: &mut Outbox,
    ) -> Option<Loss> {
        if self.events == 0 && !(self.bounds.0..self.bounds.1).contains(&out.now) {
            self.bounds = setting.source.timetable().around(out.now);
        }
        if self.events == 0 && (self.carried.is_empty() || !setting.source.including_empty) {
            self.first_number = number;
        }
        (self.events, self.newest) = (self.events + 1, out.now);
        if self.is_dropped {
            return Some(Loss { events: 1, is_news: false });
        }
        self.fold(setting, id, event, &mut out.eval);
        self.is_dropped = self.kept as usize > setting.max_events;
        self.is_dropped.then(|| {
            self.groups.iter().for_each(|group| setting.shared.totals[*group].fill_with(Accumulator::default));
            Loss { events: self.events as usize, is_news: true }
        })
    }

    fn deadline(&self, _: &Setting<Groups>) -> i64 {
        if self.is_spent() { NEVER } else { self.bounds.1 }
    }

    fn fire(&mut self, setting: &mut Setting<Groups>, _: u32, out: &mut Outbox) {
        let (mut unseen, including_empty) = (self.unseen(&setting.shared), setting.source.including_empty);
        if including_empty {
            self.groups.append(&mut unseen);
        }
        self.release(setting, out);
        let (groups, mut carried) = (&mut setting.shared, std::mem::take(&mut self.groups));
        carried.retain(|group| {
            let stays = start_over(&mut groups.totals[*group], self.bounds.1) || including_empty;
            groups.by_key.get_mut(*group).into_iter().for_each(|mark| *mark = UNSEEN);
            unseen.extend((!stays).then_some(*group));
            stays
        });
        groups.end_all(&unseen);
        let (first_number, newest, bounds) = (self.first_number, self.newest, self.next_bounds(setting, out));
        *self = Self { carried, first_number, newest, bounds, ..Self::default() };
    }

    fn unreleased_since(&self) -> Option<u64> {
        (self.events > 0).then_some(self.first_number)
    }

    fn rank(&self) -> Option<u64> {
        Some(self.first_number)
    }

    fn release_partial(&mut self, setting: &mut Setting<Groups>, _: u32, out: &mut Outbox) {
        self.release(setting, out);
        self.discard(&mut setting.shared);
    }

    fn discard(&mut self, groups: &mut Groups) {
        let unseen = self.unseen(groups);
        groups.end_all(&[&std::mem::take(self).groups[..], &unseen].concat());
    }

    fn held(&self) -> usize {
        if self.is_dropped { 0 } else { self.events as usize }
    }

    fn is_spent(&self) -> bool {
        self.events == 0 && self.carried.is_empty()
    }

    fn is_whole(&self, _: i64) -> bool {
        !self.is_dropped
    }

    fn bytes(&self, groups: &Groups, key: &[Value]) -> usize {
        let all = [&self.groups[..], &self.unseen(groups)].concat();
        let lists = if all.len() > self.groups.inline_size() { list_of::<u32>(all.len()) } else { 0 };
        lists + all.iter().map(|group| groups.bytes_of(*group, key, false)).sum::<usize>()
    }

    fn save(&self, groups: &Groups, out: &mut Encoder) {
        out.put(&(self.events, self.first_number, self.newest)).put(&(self.bounds, self.kept, self.is_dropped));
        for own in [&self.groups, &self.unseen(groups)] {
            out.list(own, |group, out| groups.save(*group, out));
        }
    }

    fn load(groups: &mut Groups, id: u32, input: &mut Decoder) -> Decoded<Self> {
        let ((events, first_number, newest), (bounds, kept, is_dropped)) = input.get()?;
        let seen = input.list(|input| groups.load(id, input))?;
        let carried: SmallVec<[u32; 4]> = input.list(|input| groups.load(id, input))?;
        carried.iter().for_each(|group| groups.by_key.get_mut(*group).into_iter().for_each(|mark| *mark = UNSEEN));
        Ok(Self { groups: seen, carried, events, first_number, newest, bounds, kept, is_dropped })
    }
}
