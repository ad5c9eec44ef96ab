//! `LAST n` and `LAST duration` on a statement's only source: a row for each arriving event.
//!
//! Statements that differ only after `GROUP BY`, and start with the same event, share the window and their equal
//! aggregates. Their `HAVING`s are indexed as filters are.

use std::sync::Arc;

use ahash::AHashMap;

use super::groups::Groups;
use super::held::{Argument, Held, List};
use super::{Reading, summary_of};
use crate::codec::{Decoded, Decoder, Encoder, Malformed};
use crate::data::{Event, FrameKind, Outbox, Phase, Upcoming};
use crate::expr::{Aggregate, Column, Expr, Faults, with_key};
use crate::keyed::{FEWEST_WORTH_PREFETCHING, LOOK_AHEAD, NONE, Register, Strided};
use crate::model::{Config, StatementStats};
use crate::ops::sweeps::Sweeps;
use crate::ops::window::too_many_events;
use crate::ops::{Deadline, FilterIndex, Interest, NO_DEADLINE, Operator, Shelves, expiry_of, load_counts};
use crate::plan::{Plan, SourcePlan, Summary, WindowKind};
use crate::time::NEVER;
use crate::value::{Value, clear_values, push_clone};

/// Removing one of them rebuilds what they share.
const MOST_STATEMENTS: usize = 1024;

/// Statements that run at one depth, start with the same event and never expire, by the window that they can share.
pub fn sharing_windows(plans: &[Arc<Plan>]) -> Vec<Vec<Arc<Plan>>> {
    let (mut together, mut open) = (Vec::<Vec<_>>::new(), AHashMap::new());
    for (plan, (source, _)) in plans.iter().filter_map(|plan| Some((plan, plan.sliding_source()?))) {
        let (SourcePlan { event_type, filter, per, idle, excluding_current, .. }, summary) =
            (&**source, summary_of(source));
        let may_share = summary.grouping.is_some() && source.previous.is_empty();
        let window = (event_type, filter, source.extent(), per, idle, excluding_current, plan.uses_time);
        let signature =
            may_share.then(|| format!("{:?}", (window, &source.condition, &summary.condition, summary.keys())));
        let place = signature.map_or(together.len(), |signature| {
            let place = open.entry(signature).or_insert(together.len());
            if together.get(*place).is_some_and(|all| all.len() == MOST_STATEMENTS) {
                *place = together.len();
            }
            *place
        });
        together.resize_with(together.len().max(place + 1), Vec::new);
        together[place].push(Arc::clone(plan));
    }
    together
}

struct Statement {
    plan: Arc<Plan>,
    /// These read the shared aggregates.
    having: Option<Expr>,
    row: Vec<Expr>,
    aggregates: Vec<usize>,
}

pub struct SlidingWindow {
    /// The first statement's.
    source: Arc<SourcePlan>,
    summary: Arc<Summary>,
    statements: Vec<Statement>,
    havings: FilterIndex,
    aggregates: Vec<Aggregate>,
    pub(super) arguments: Vec<Argument>,
    max_events: usize,
    expiry: Deadline,
    /// After this long with no event, a key has nothing.
    quiet: i64,
    pub(super) held: Held,
    sweeps: Sweeps,
    pub(super) arrived: u64,
    pub(super) dropped: u64,
    pub(super) has_expired: bool,
    /// These three are kept for their allocations.
    previous: Vec<Value>,
    results: Vec<Value>,
    candidates: Vec<u32>,
}

impl SlidingWindow {
    /// The plans must be able to [share](sharing_windows) one.
    pub fn new(plans: &[Arc<Plan>], config: &Config) -> Self {
        let source = Arc::clone(plans[0].sliding_source().expect("the window was chosen for its source").0);
        let mut aggregates: Vec<Aggregate> = Vec::new();
        let mut to_statement = |plan: &Arc<Plan>| {
            let own = summary_of(plan.sliding_source()?.0);
            let mut number = |one: &Aggregate| {
                let known = aggregates.iter().position(|other| other == one);
                known.unwrap_or_else(|| (aggregates.len(), aggregates.push(one.clone())).0)
            };
            let numbers: Vec<usize> = own.aggregates().iter().map(&mut number).collect();
            let shared = |expr: &Expr| {
                expr.clone().relocated(|column| match column.member {
                    Summary::RESULTS => Column { slot: numbers[column.slot as usize] as u32, ..column },
                    _ => column,
                })
            };
            let (having, row) = (own.having.as_ref().map(shared), own.row.iter().map(shared).collect());
            Some(Statement { plan: Arc::clone(plan), having, row, aggregates: numbers })
        };
        let statements: Vec<_> = plans.iter().filter_map(&mut to_statement).collect();
        let reads_results_alone = |test: &&Expr| test.columns().iter().all(|column| column.member == Summary::RESULTS);
        let on_results = |own: &Statement| {
            Expr::all(own.having.iter().flat_map(Expr::conjuncts).filter(reads_results_alone).cloned().collect())
        };
        let tests: Vec<_> = statements.iter().map(on_results).collect();
        let (calls, arguments) = (source.previous.len(), Argument::of(&aggregates, source.previous.len()));
        let length = if let WindowKind::LastTime(length) = source.window { length } else { NEVER };
        let quiet = length.min(source.idle.unwrap_or(NEVER));
        Self {
            held: Held {
                values: Strided::new(calls + arguments.iter().filter_map(Argument::place).count()),
                cursors: Strided::new(calls),
                groups: Groups::new(aggregates.len(), 0, !source.per.is_empty()),
                ..Held::default()
            },
            havings: FilterIndex::new(&Vec::from_iter(tests.iter().map(Option::as_ref))).0,
            summary: Arc::clone(summary_of(&source)),
            max_events: config.max_window_events,
            sweeps: Sweeps::default(),
            source,
            statements,
            aggregates,
            arguments,
            expiry: expiry_of(&plans[0]),
            quiet,
            arrived: 0,
            dropped: 0,
            has_expired: false,
            previous: Vec::new(),
            results: Vec::new(),
            candidates: Vec::new(),
        }
    }

    /// Removes the other statements, and the aggregates that only they needed. One must stay.
    pub fn retain(&mut self, keep: impl Fn(&Plan) -> bool) {
        let plans: Vec<_> = self.statements.iter().map(|own| Arc::clone(&own.plan)).filter(|plan| keep(plan)).collect();
        let config = Config::default().max_window_events(self.max_events);
        let old = std::mem::replace(self, Self::new(&plans, &config));
        (self.held, self.sweeps, self.arrived, self.dropped) = (old.held, old.sweeps, old.arrived, old.dropped);
        if self.aggregates != old.aggregates {
            let former = |own: &Aggregate| old.aggregates.iter().position(|other| other == own);
            let totals: Vec<usize> = self.aggregates.iter().filter_map(former).collect();
            let values: Vec<usize> = totals.iter().filter_map(|number| old.arguments[*number].place()).collect();
            self.held.groups.totals.narrow(&totals);
            self.held.values.narrow(&values);
        }
    }

    /// Sets the time at which a new list is looked at again.
    fn watch(&mut self, id: u32, time: i64) {
        if self.quiet != NEVER {
            self.sweeps.add(id, time + self.quiet, self.quiet);
        }
    }

    /// Evicts what an event at `now` displaces. Returns whether the window lacks events.
    #[inline(always)]
    fn make_room(&mut self, id: u32, now: i64, out: &mut Outbox) -> bool {
        let (held, source, own) = (&mut self.held, &*self.source, u64::from(!self.source.excluding_current));
        if let Some(idle) = source.idle
            && held.links[held.lists[id].newest].time + idle <= now
        {
            held.evict(id, &self.arguments, |_, _| true);
            held.whole_from.remove(&id);
        }
        let most = if let WindowKind::LastCount(count) = source.window {
            held.evict(id, &self.arguments, |len, _| u64::from(len) > count - own);
            count - own
        } else {
            let since = now - source.extent().1;
            held.evict(id, &self.arguments, |_, time| *time <= since);
            u64::MAX
        };
        let room = self.max_events as u64 - own;
        (u64::from(held.lists[id].len) > room || !held.whole_from.is_empty()) && self.shed(id, room, most, now, out)
    }

    /// Keeps the newest `room` events of a window that wants `most`, and notes for how long the others will be missed.
    #[cold]
    fn shed(&mut self, id: u32, room: u64, most: u64, now: i64, out: &mut Outbox) -> bool {
        let (held, mut newest_lost) = (&mut self.held, None);
        held.evict(id, &self.arguments, |len, time| {
            let is_lost = u64::from(len) > room;
            (newest_lost, self.dropped) = (is_lost.then_some(*time).or(newest_lost), self.dropped + u64::from(is_lost));
            is_lost
        });
        let missed_until = held.whole_from.remove(&id).filter(|time| *time > now);
        let whole_from = match (&self.source.window, newest_lost) {
            (WindowKind::LastTime(length), Some(time)) => Some(time + length),
            (_, Some(_)) => Some(NEVER),
            // It can fill up again after a restore with a higher limit.
            (_, None) => missed_until.filter(|_| u64::from(held.lists[id].len) < most),
        };
        held.whole_from.extend(whole_from.map(|time| (id, time)));
        for own in self.statements.iter().filter(|_| newest_lost.is_some() && missed_until.is_none()) {
            out.report_limit(&own.plan.id, too_many_events(held.lists.key(id), self.max_events));
        }
        whole_from.is_some()
    }

    /// Charges the trouble met so far to the statements that have this aggregate, or to all.
    #[inline(always)]
    fn charge(statements: &[Statement], aggregate: Option<usize>, out: &mut Outbox) {
        #[cold]
        fn spread(faults: Faults, statements: &[Statement], aggregate: Option<usize>, out: &mut Outbox) {
            for own in statements.iter().filter(|own| aggregate.is_none_or(|number| own.aggregates.contains(&number))) {
                out.eval.faults = faults;
                out.charge(own.plan.index);
            }
        }
        if !out.eval.faults.is_empty() {
            spread(std::mem::take(&mut out.eval.faults), statements, aggregate, out);
        }
    }

    /// Holds the event, and leaves its group's results. Returns whether it has passed `WHERE`.
    #[inline(always)]
    fn hold(&mut self, id: u32, event: &Event, out: &mut Outbox) -> bool {
        let Self { source, summary, held, statements, previous, results, .. } = self;
        for (call, (_, distance)) in source.previous.iter().enumerate() {
            let found = held.look_back(id, call, *distance);
            push_clone(previous, found.map_or(&Value::Null, |found| &held.values[found][call]));
        }
        let row = Reading { event, previous, results: &[] };
        let passes = summary.condition.as_ref().is_none_or(|condition| condition.holds(&row, &mut out.eval));
        let mut group = NONE;
        if passes && summary.grouping.is_some() {
            group = held.groups.of(summary.keys(), id, false, &row, &mut out.eval).0;
        }
        let place = held.push(id, event.item.time, group);
        let values = &mut held.values[place];
        for (value, (argument, _)) in values.iter_mut().zip(&source.previous) {
            value.set(argument.value(event, &mut out.eval));
        }
        Self::charge(statements, None, out);
        if group == NONE {
            return passes;
        }
        let (totals, mut computed) = (held.groups.totals.reach(group), Value::Null);
        for (number, (total, Aggregate { function, argument })) in totals.iter_mut().zip(&self.aggregates).enumerate() {
            if source.excluding_current {
                total.append_result(*function, true, &mut out.eval.faults, results);
            }
            let argument = argument.lend(&row, &mut out.eval, &mut computed);
            total.push(*function, argument, Some(place), &mut out.eval.faults);
            if let Argument::Kept(place) = self.arguments[number] {
                values[place].assign(argument);
            }
            if !source.excluding_current {
                total.append_result(*function, true, &mut out.eval.faults, results);
            }
            Self::charge(statements, Some(number), out);
        }
        computed.discard();
        true
    }

    #[inline(always)]
    fn write_rows(&mut self, event: &Event, out: &mut Outbox) {
        let row = Reading { event, previous: &self.previous, results: &self.results };
        for number in self.havings.candidates(&self.results, &mut self.candidates).numbers {
            let Statement { plan, having, row: columns, .. } = &self.statements[*number as usize];
            if having.as_ref().is_none_or(|having| having.holds(&row, &mut out.eval)) {
                let start = out.batch.values.len();
                for column in columns {
                    column.append(&row, &mut out.eval, &mut out.batch.values);
                }
                out.frame(plan.index, FrameKind::Rows, start, 1);
            }
            out.charge(plan.index);
        }
    }

    fn is_quiet(&self, list: &List, now: i64) -> bool {
        self.quiet != NEVER && self.held.links[list.newest].time + self.quiet <= now
    }
}

impl Shelves for SlidingWindow {
    fn keys(&mut self, _: usize) -> Option<&mut dyn Register> {
        if self.has_expired { None } else { Some(&mut self.held.lists) }
    }

    fn weigh(&self, _: usize, id: u32, now: i64) -> usize {
        let is_live = self.held.lists.get(id).is_some_and(|list| !self.is_quiet(list, now));
        if is_live { self.held.bytes_of(id, !self.summary.keys().is_empty()) + size_of::<u32>() } else { 0 }
    }

    fn save_key(&self, _: usize, id: u32, out: &mut Encoder) {
        self.held.save(id, !self.summary.keys().is_empty(), out);
    }

    fn load_key(&mut self, _: usize, key: &[Value], input: &mut Decoder) -> Decoded<u32> {
        let id = self.held.load(key, input)?;
        let list = Some(self.held.lists[id]).filter(|list| list.len > 0).ok_or(Malformed)?;
        self.watch(id, self.held.links[list.newest].time);
        Ok(id)
    }

    fn forget(&mut self, _: usize, ids: &[u32]) {
        ids.iter().for_each(|id| self.held.forget(*id, &self.arguments));
        self.sweeps.retain(|id| self.held.lists.get(id).is_some());
    }
}

impl Operator for SlidingWindow {
    fn interests(&self) -> Vec<Interest> {
        let (Plan { index, uses_time, .. }, filter) = (&*self.statements[0].plan, self.source.filter.clone());
        vec![Interest { event_type: self.source.event_type, filter, statement: *index, uses_time: *uses_time }]
    }

    fn take(&mut self, event: &Event, _: &[u32], out: &mut Outbox) {
        if self.has_expired {
            return;
        }
        self.arrived += 1;
        if self.source.condition.as_ref().is_some_and(|condition| !condition.holds(event, &mut out.eval)) {
            return Self::charge(&self.statements, None, out);
        }
        let (now, lists) = (event.item.time, &mut self.held.lists);
        let id = with_key(
            &self.source.per,
            event,
            &mut out.eval,
            #[inline(always)]
            |key, _| lists.find_or_insert(key, List::default),
        );
        lists.touch(id, out.serial);
        let mut is_enough = true;
        if lists[id].len == 0 {
            self.watch(id, now);
        } else if self.make_room(id, now, out) {
            let len = self.held.lists[id].len as usize;
            is_enough = self.summary.grouping.is_none() && self.source.previous.iter().all(|(_, back)| *back <= len);
        }
        if self.hold(id, event, out) && is_enough {
            self.write_rows(event, out);
        }
        if self.source.per.is_empty() && self.held.groups.by_key.len() > FEWEST_WORTH_PREFETCHING {
            self.held.prefetch_eviction(id);
        }
        clear_values(&mut self.previous);
        clear_values(&mut self.results);
    }

    fn anticipate(&self, upcoming: Upcoming) {
        let Held { lists, links, values, groups, .. } = &self.held;
        if self.source.per.is_empty() {
            return groups.anticipate(self.summary.keys(), upcoming, |_| {}, |id| groups.prefetch_behind(id));
        }
        let hashes = upcoming.hashes(&self.source.per);
        let mut oldest = smallvec::SmallVec::<[u32; LOOK_AHEAD]>::new();
        lists.anticipate(
            hashes,
            |id| groups.totals.prefetch(id),
            |id, list| {
                for event in [list.oldest, list.newest] {
                    links.prefetch(event);
                    values.prefetch(event);
                }
                groups.prefetch_behind(id);
                oldest.extend((list.len > 2).then_some(list.oldest));
            },
        );
        // If the oldest leaves, the next is looked at.
        oldest.iter().for_each(|event| self.held.prefetch_after(*event));
    }

    #[inline]
    fn next_deadline(&self) -> Deadline {
        if self.has_expired { NO_DEADLINE } else { (self.sweeps.next(), Phase::Deadline).min(self.expiry) }
    }

    fn fire(&mut self, out: &mut Outbox) {
        if self.expiry <= out.due {
            (self.held, self.sweeps, self.has_expired) = (Held::default(), Sweeps::default(), true);
            return out.signal(self.statements[0].plan.index, FrameKind::Expired);
        }
        let due = self.sweeps.take_due(out.now);
        for (at, &id) in due.iter().enumerate() {
            if let Some(&[sooner, .., later]) = due.get(at + 4..at + 9) {
                let Held { lists, links, values, groups, .. } = &self.held;
                lists.prefetch(later);
                lists.prefetch_removal(sooner);
                links.prefetch(lists[sooner].newest);
                values.prefetch(lists[sooner].newest);
                groups.totals.prefetch(sooner);
            }
            let list = &self.held.lists[id];
            if self.is_quiet(list, out.now) {
                self.held.forget(id, &self.arguments);
            } else {
                self.watch(id, self.held.links[list.newest].time);
            }
        }
    }

    fn report(&mut self, now: i64, stats: &mut [StatementStats]) {
        let Held { lists, groups, .. } = &self.held;
        let live = || lists.iter().map(|(_, list)| list).filter(|list| !self.is_quiet(list, now));
        let (held, keys) = (live().map(|list| u64::from(list.len)).sum::<u64>(), live().count());
        let groups = if keys > 0 { groups.by_key.len() } else { 0 };
        for own in &self.statements {
            let own = &mut stats[own.plan.index as usize];
            own.events += self.arrived;
            own.held += held;
            own.keys += (keys + groups) as u64;
            own.dropped += self.dropped;
        }
    }

    fn save_rest(&mut self, out: &mut Encoder) {
        out.put(&(self.has_expired, self.arrived, self.dropped));
    }

    fn load_rest(&mut self, input: &mut Decoder, adds_counts: bool) -> Decoded<()> {
        self.has_expired = input.get()?;
        load_counts([&mut self.arrived, &mut self.dropped], input, adds_counts)
    }

    /// That version has an [`OldWindow`](super::OldWindow) in its place.
    fn load_version_1(&mut self, _: &mut Decoder) -> Decoded<()> {
        Err(Malformed)
    }
}
