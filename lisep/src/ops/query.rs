//! The `FROM` clause of a `SELECT`: its sources' windows, and its expiry.

use std::sync::Arc;

use super::window::Window;
use super::{Deadline, Interest, NO_DEADLINE, Operator};
use crate::codec::{Decoded, Decoder, Encoder};
use crate::data::{Event, FrameKind, Outbox, Phase, Upcoming};
use crate::model::StatementStats;
use crate::plan::{Plan, QueryPlan, WindowKind};

pub struct Query {
    plan: Arc<Plan>,
    query: Arc<QueryPlan>,
    /// One per source; none once the statement has expired.
    windows: Vec<Box<dyn Window>>,
    /// An event that is missing from its join could change a row, and not only take one away.
    needs_whole_windows: bool,
}

impl Query {
    pub fn new(plan: &Arc<Plan>, query: &Arc<QueryPlan>, windows: Vec<Box<dyn Window>>) -> Self {
        let sums_up = plan.output.grouping.is_some() || plan.output.limit.is_some();
        let needs_whole_windows = plan.join.as_ref().is_some_and(|join| sums_up || join.has_left_join());
        Self { plan: Arc::clone(plan), query: Arc::clone(query), windows, needs_whole_windows }
    }

    /// Lets all windows act, and then has a join combine what they released, as one frame. Tells whether any did.
    #[inline(always)]
    fn together(&mut self, out: &mut Outbox, act: impl FnOnce(&mut [Box<dyn Window>], &mut Outbox)) -> bool {
        let before = out.batch.frames.len();
        act(&mut self.windows, out);
        let has_acted = out.batch.frames.len() > before;
        if has_acted && self.plan.join.is_some() {
            let is_partial =
                self.needs_whole_windows && !self.windows.iter_mut().all(|window| window.is_whole(out.now));
            out.signal(self.plan.index, FrameKind::Combine { is_partial, allowance: out.allowance });
            self.windows.iter_mut().for_each(|window| window.forget_idle_keys(out));
        }
        out.charge(self.plan.index);
        has_acted
    }
}

impl Operator for Query {
    fn interests(&self) -> Vec<Interest> {
        let inputs = self.query.sources.iter().map(|source| Interest {
            event_type: source.event_type,
            // An update that fails a table's filter must still displace the old row.
            filter: source.filter.clone().filter(|_| !matches!(source.window, WindowKind::Table(_))),
            statement: self.plan.index,
            // A table stays the same for all its readers, however late an update is.
            uses_time: self.plan.uses_time && !matches!(source.window, WindowKind::Table(_)),
        });
        inputs.collect()
    }

    #[inline]
    fn take(&mut self, event: &Event, ports: &[u32], out: &mut Outbox) {
        if let [only] = &mut self.windows[..] {
            only.take(event, out);
            out.charge(self.plan.index);
        } else if !self.windows.is_empty() {
            self.together(out, |windows, out| ports.iter().for_each(|port| windows[*port as usize].take(event, out)));
        }
    }

    fn anticipate(&self, upcoming: Upcoming) {
        let of_the_type =
            self.windows.iter().zip(&self.query.sources).filter(|(_, source)| source.event_type == upcoming.event_type);
        of_the_type.for_each(|(window, _)| window.anticipate(upcoming.clone()));
    }

    fn next_deadline(&self) -> Deadline {
        let Some((first, others)) = self.windows.split_first() else { return NO_DEADLINE };
        let earliest =
            others.iter().fold(first.next_deadline(), |earliest, window| earliest.min(window.next_deadline()));
        earliest.min((self.query.expires, Phase::Deadline))
    }

    fn fire(&mut self, out: &mut Outbox) {
        let expires = out.step.phase == Phase::Deadline && self.query.expires <= out.now;
        // Without a join, what ends at the instant of expiry goes with the rest, in the order it began.
        if !expires || self.plan.join.is_some() {
            self.together(out, |windows, out| windows.iter_mut().for_each(|window| window.fire(out)));
        }
        if expires {
            self.finish(None, out);
            out.signal(self.plan.index, FrameKind::Expired);
        }
    }

    fn finish(&mut self, _: Option<u32>, out: &mut Outbox) {
        while self.together(out, |windows, out| windows.iter_mut().for_each(|window| window.release_partial(out))) {}
        self.windows.clear();
    }

    fn save(&self, out: &mut Encoder) {
        out.list(&self.windows, |window, out| window.save(out));
    }

    fn load(&mut self, input: &mut Decoder) -> Decoded<()> {
        self.windows.truncate(input.get()?);
        self.windows.iter_mut().try_for_each(|window| window.load(input))
    }

    fn report(&mut self, _: i64, stats: &mut [StatementStats]) {
        self.windows.iter().for_each(|window| window.report(&mut stats[self.plan.index as usize]));
    }
}
