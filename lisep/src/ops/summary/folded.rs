//! `BATCH`, `WHEN`, `SESSION` and `TUMBLE`: events are folded into their groups, which are released together.

use smallvec::SmallVec;

use super::groups::{Groups, accumulate};
use super::summary_of;
use crate::codec::{Decoded, Decoder, Encoder};
use crate::data::{Event, Outbox, Release, Upcoming};
use crate::expr::{Eval, Row};
use crate::ops::window::{Bucket, Loss, Setting, Shared};
use crate::plan::{SourcePlan, Summary, WindowKind};
use crate::time::NEVER;
use crate::value::{Value, list_of};

#[derive(Default)]
pub struct Folded {
    /// In order of first appearance.
    groups: SmallVec<[u32; 4]>,
    pub(super) events: u64,
    pub(super) first_number: u64,
    pub(super) bounds: (i64, i64),
    /// The events that have left a value in some aggregate, which is what the limit counts.
    kept: u32,
    /// It has outgrown the limit. Its events are still counted and timed, so that it ends where it would have.
    is_dropped: bool,
}

impl Shared for Groups {
    fn new(source: &SourcePlan) -> Self {
        let summary = summary_of(source);
        Self::new(summary.aggregates().len(), summary.sample.len(), !source.per.is_empty())
    }

    fn clear(&mut self) {
        self.clear();
    }

    #[inline(always)]
    fn prefetch(&self, bucket: u32) {
        if self.by_key.len() == 0 {
            self.prefetch(bucket);
        }
    }

    #[inline(always)]
    fn prefetch_behind(&self, bucket: u32) {
        if self.by_key.len() == 0 {
            self.prefetch_text(bucket);
        }
    }

    fn anticipate(&self, source: &SourcePlan, upcoming: Upcoming) {
        self.anticipate(summary_of(source).keys(), upcoming, |_| {}, |_| {});
    }

    fn groups(&self) -> usize {
        self.by_key.len()
    }
}

impl Folded {
    #[inline(always)]
    pub(super) fn fold(&mut self, groups: &mut Groups, summary: &Summary, id: u32, row: &impl Row, eval: &mut Eval) {
        eval.bounds = self.bounds;
        if summary.condition.as_ref().is_some_and(|condition| !condition.holds(row, eval)) {
            return;
        }
        let (group, is_new) = groups.of(summary.keys(), id, self.groups.is_empty(), row, eval);
        if is_new {
            groups.begin(group, &summary.sample, row, eval);
            self.groups.push(group);
        }
        self.kept += u32::from(accumulate(&mut groups.totals[group], summary.aggregates(), row, eval));
    }

    /// The bounds of a window with events at these times.
    #[inline]
    pub(super) fn bounds_of(window: &WindowKind, first: i64, last: i64) -> (i64, i64) {
        match window {
            WindowKind::Session(gap) => (first, last + gap),
            WindowKind::Batch { closes, .. } => (first, *closes),
            WindowKind::Periodic(timetable) => timetable.around(first),
            _ => unreachable!("a window is built for its own kind"),
        }
    }

    #[cold]
    fn shed(&mut self, groups: &mut Groups) -> Loss {
        if std::mem::replace(&mut self.is_dropped, true) {
            return Loss { events: 1, is_news: false };
        }
        groups.end_all(&std::mem::take(&mut self.groups));
        Loss { events: self.events as usize, is_news: true }
    }
}

impl Bucket for Folded {
    type Shared = Groups;

    #[inline(always)]
    fn take(
        &mut self,
        setting: &mut Setting<Groups>,
        id: u32,
        event: &Event,
        number: u64,
        out: &mut Outbox,
    ) -> Option<Loss> {
        let Setting { source, shared: groups, max_events, .. } = setting;
        if self.events == 0 {
            (self.first_number, self.bounds) = (number, Self::bounds_of(&source.window, out.now, out.now));
        } else if let WindowKind::Session(gap) = source.window {
            self.bounds.1 = out.now + gap;
        }
        self.events += 1;
        if !self.is_dropped {
            self.fold(groups, summary_of(source), id, event, &mut out.eval);
        }
        let loss = (self.is_dropped || self.kept as usize > *max_events).then(|| self.shed(groups));
        if matches!(source.window, WindowKind::Batch { size, .. } if self.events >= size) {
            self.fire(setting, id, out);
        }
        loss
    }

    #[inline]
    fn deadline(&self, _: &Setting<Groups>) -> i64 {
        if self.events > 0 { self.bounds.1 } else { NEVER }
    }

    fn fire(&mut self, setting: &mut Setting<Groups>, _: u32, out: &mut Outbox) {
        let start = out.batch.values.len();
        out.eval.bounds = self.bounds;
        let rows = setting.shared.write(summary_of(&setting.source), &self.groups, false, out);
        if rows > 0 {
            setting.release(Release { bounds: self.bounds, ..Release::default() }, start, rows, out);
        }
        self.discard(&mut setting.shared);
    }

    fn unreleased_since(&self) -> Option<u64> {
        (self.events > 0).then_some(self.first_number)
    }

    fn release_partial(&mut self, setting: &mut Setting<Groups>, id: u32, out: &mut Outbox) {
        self.fire(setting, id, out);
    }

    fn discard(&mut self, groups: &mut Groups) {
        groups.end_all(&std::mem::take(self).groups);
    }

    #[inline]
    fn held(&self) -> usize {
        if self.is_dropped { 0 } else { self.events as usize }
    }

    #[inline]
    fn is_whole(&self, _: i64) -> bool {
        !self.is_dropped
    }

    fn bytes(&self, groups: &Groups, key: &[Value]) -> usize {
        let list = if self.groups.len() > self.groups.inline_size() { list_of::<u32>(self.groups.len()) } else { 0 };
        list + self.groups.iter().map(|group| groups.bytes_of(*group, key, false)).sum::<usize>()
    }

    fn save(&self, groups: &Groups, out: &mut Encoder) {
        out.put(&(self.events, self.first_number, self.bounds)).put(&(self.kept, self.is_dropped, self.groups.len()));
        self.groups.iter().for_each(|group| groups.save(*group, out));
    }

    fn load(groups: &mut Groups, id: u32, input: &mut Decoder) -> Decoded<Self> {
        let ((events, first_number, bounds), (kept, is_dropped)) = input.get()?;
        Ok(Self { groups: input.list(|input| groups.load(id, input))?, events, first_number, bounds, kept, is_dropped })
    }
}
