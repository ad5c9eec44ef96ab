//! The `FROM` clause of a `SELECT`: its sources' windows, their join, and its expiry.

mod joining;
mod shelves;

use std::sync::Arc;

use joining::{Joining, clause_of};
use smallvec::SmallVec;

use super::window::Window;
use super::{Deadline, Interest, NO_DEADLINE, Operator, expiry_of, load_counts};
use crate::codec::{Decoded, Decoder, Encoder};
use crate::data::{Event, FrameKind, Outbox, Phase, Upcoming};
use crate::expr::{Eval, Expr};
use crate::keyed::LOOK_AHEAD;
use crate::model::{Config, StatementStats};
use crate::plan::{Plan, QueryPlan, WindowKind};

pub struct Query {
    plan: Arc<Plan>,
    query: Arc<QueryPlan>,
    /// One per source; none once the statement has expired.
    windows: Vec<Box<dyn Window>>,
    joining: Option<Joining>,
    /// An event that is missing from its join could change a row, and not only take one away.
    needs_whole_windows: bool,
    /// What the windows had counted when they ended.
    ended: StatementStats,
    expiry: Deadline,
}

impl Query {
    pub fn new(plan: &Arc<Plan>, query: &Arc<QueryPlan>, windows: Vec<Box<dyn Window>>, config: &Config) -> Self {
        let sums_up = plan.output.grouping.is_some() || plan.output.limit.is_some() || !plan.output.windows.is_empty();
        let needs_whole_windows = plan.join.as_ref().is_some_and(|join| sums_up || join.has_left_join());
        Self {
            plan: Arc::clone(plan),
            query: Arc::clone(query),
            windows,
            joining: Joining::new(plan, config),
            needs_whole_windows,
            ended: StatementStats::default(),
            expiry: expiry_of(plan),
        }
    }

    /// Lets all windows act, and then has a join combine what they released, as one frame. Tells whether any did.
    #[inline(always)]
    fn together(&mut self, out: &mut Outbox, act: impl FnOnce(&mut [Box<dyn Window>], &mut Outbox)) -> bool {
        let before = out.batch.frames.len();
        act(&mut self.windows, out);
        let has_acted = out.batch.frames.len() > before;
        if has_acted && let Some(joining) = &mut self.joining {
            joining.absorb(before, out);
            if self.needs_whole_windows && !self.windows.iter_mut().all(|window| window.is_whole(out.now)) {
                joining.join.drop_frame();
            } else {
                joining.combine(out);
            }
            while let Some((source, bucket)) = joining.join.partnered.pop() {
                let keys = self.windows[source].shelf_mut().and_then(|shelf| shelf.keys(0));
                keys.into_iter().for_each(|keys| keys.note_change_of(bucket));
            }
            let combined = out.batch.frames.len();
            self.windows.iter_mut().for_each(|window| window.forget_idle_keys(out));
            joining.absorb(combined, out);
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
            if let Some(joining) = &mut self.joining {
                ports.iter().for_each(|port| joining.note_key(&self.query.sources[*port as usize].tied, event, out));
            }
            self.together(out, |windows, out| ports.iter().for_each(|port| windows[*port as usize].take(event, out)));
        }
    }

    fn anticipate(&self, upcoming: Upcoming) {
        let of_the_type = self
            .windows
            .iter()
            .zip(&self.query.sources)
            .enumerate()
            .filter(|(_, (_, source))| source.event_type == upcoming.event_type);
        for (at, (window, source)) in of_the_type {
            let Some(joining) = &self.joining else { return window.anticipate(upcoming) };
            // A source's filter is worth testing twice only if it is this cheap.
            let filter = source.filter.as_ref().filter(|own| matches!(own, Expr::Compare(a, _, b) if matches!((&**a, &**b), (Expr::Column(_), Expr::Constant(_)))));
            let (mut rows, eval) = (SmallVec::<[_; LOOK_AHEAD]>::new(), &mut Eval::default());
            rows.extend(upcoming.rows.iter().copied().filter(|slots| filter.is_none_or(|own| own.holds(*slots, eval))));
            let upcoming = Upcoming { rows: &rows, ..upcoming };
            window.anticipate(upcoming);
            joining.join.anticipate(clause_of(&self.plan), at, &source.fetch, upcoming);
        }
    }

    fn next_deadline(&self) -> Deadline {
        let Some((first, others)) = self.windows.split_first() else { return NO_DEADLINE };
        let earliest =
            others.iter().fold(first.next_deadline(), |earliest, window| earliest.min(window.next_deadline()));
        earliest.min(self.expiry)
    }

    fn fire(&mut self, out: &mut Outbox) {
        if let Some(joining) = &self.joining {
            let coming = self.windows.iter().enumerate().filter_map(|(at, window)| Some((at, window.coming(out.now)?)));
            coming.for_each(|(at, buckets)| joining.join.side(at).prefetch_evictions(buckets));
        }
        let expires = out.step.phase == Phase::Deadline && self.expiry <= out.due;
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
        let before = out.batch.frames.len();
        while self.together(out, |windows, out| windows.iter_mut().for_each(|window| window.release_partial(out))) {}
        if out.batch.frames.len() == before
            && self.plan.output.grouping.as_ref().is_some_and(|own| own.has_row_for_none)
        {
            out.signal(self.plan.index, FrameKind::Rows);
        }
        self.windows.drain(..).for_each(|window| window.report(&mut self.ended));
    }

    fn bytes_of_tables(&self) -> usize {
        let tables = self.windows.iter().enumerate().filter(|(at, _)| self.query.sources[*at].is_table());
        let rows = |at: usize| self.joining.as_ref().map_or(0, |own| own.join.side(at).bytes_as_table());
        tables.map(|(at, view)| view.bytes_of_table() + rows(at)).sum()
    }

    fn save_rest(&mut self, out: &mut Encoder) {
        out.list(&mut self.windows, |window, out| window.counts().into_iter().for_each(|count| _ = out.put(count)));
        self.joining.iter().for_each(|own| own.join.save_rest(out));
    }

    fn load_rest(&mut self, input: &mut Decoder, adds_counts: bool) -> Decoded<()> {
        self.windows.truncate(input.get()?);
        load_counts(self.windows.iter_mut().flat_map(|window| window.counts()), input, adds_counts)?;
        self.joining.iter_mut().try_for_each(|own| own.join.load_rest(input))
    }

    fn load_version_1(&mut self, input: &mut Decoder) -> Decoded<()> {
        self.windows.truncate(input.get()?);
        self.windows.iter_mut().try_for_each(|window| window.load_version_1(input))
    }

    fn report(&mut self, _: i64, stats: &mut [StatementStats]) {
        let own = &mut stats[self.plan.index as usize];
        (own.events, own.dropped) = (own.events + self.ended.events, own.dropped + self.ended.dropped);
        self.windows.iter().for_each(|window| window.report(own));
        own.pending += self.joining.as_ref().map_or(0, |own| own.join.pending(clause_of(&self.plan)) as u64);
    }
}
