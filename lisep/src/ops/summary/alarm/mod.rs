//! Episodes and alarms: an event when a condition has lasted, reminders while it does, and an event when it ends.

mod latest;
mod shelves;
mod succession;
mod watch;
mod windows;

use std::sync::Arc;

use latest::{Known, Latest};
use watch::{State, Watch};
use windows::Windows;

use super::Reading;
use crate::codec::{Decoded, Decoder, Encoder};
use crate::data::{Event, Outbox, Phase, Position, Upcoming};
use crate::expr::{Eval, with_key};
use crate::keyed::{Keyed, NONE, Strided};
use crate::model::{Config, StatementId, StatementStats};
use crate::ops::jumps::is_cut_off;
use crate::ops::sweeps::Sweeps;
use crate::ops::timers::Timers;
use crate::ops::traces::list_of_traces;
use crate::ops::window::too_many_events;
use crate::ops::{Deadline, Interest, Operator, load_counts};
use crate::plan::{EpisodePlan, Plan};
use crate::value::{Value, clear_values};

pub struct Alarms {
    statement: u32,
    id: StatementId,
    plan: Arc<EpisodePlan>,
    max_events: usize,
    /// Those that have an episode, or an event in their window.
    keys: Keyed<Watch>,
    latest: Latest,
    /// These two are by key. The traces are those of the event that was the latest when the episode began, and of the one
    /// that is now; they have no room until there is one.
    samples: Strided<Value>,
    traces: Strided<Value>,
    windows: Option<Windows>,
    timers: Timers,
    /// Heartbeats put a deadline off again and again. Here that costs the same however many keys there are.
    sweeps: Sweeps,
    /// Between a refill and its first step.
    unraised: Vec<u32>,
    seen: u64,
    dropped: u64,
    /// These two are kept for their allocations.
    results: Vec<Value>,
    row: Vec<Value>,
}

impl Alarms {
    pub fn new(whole: &Plan, plan: &Arc<EpisodePlan>, config: &Config) -> Self {
        let (keys, latest, timers, sweeps, seen, dropped, results, row) = Default::default();
        Self {
            statement: whole.index,
            id: whole.id.clone(),
            plan: Arc::clone(plan),
            max_events: config.max_window_events,
            samples: Strided::new(plan.sample.len()),
            traces: Strided::new(2),
            unraised: Vec::new(),
            windows: plan.window.as_ref().filter(|window| !window.needs_no_events).map(Windows::new),
            keys,
            latest,
            timers,
            sweeps,
            seen,
            dropped,
            results,
            row,
        }
    }

    #[inline(always)]
    fn make_latest(&mut self, id: u32, event: &Event, out: &mut Outbox) {
        self.keys.touch(id, out.serial);
        let (key, watch) = self.keys.key_and_mut(id);
        watch.newest = event.item.time;
        if watch.state == State::Quiet {
            watch.serial = out.serial;
        }
        let (shape, values) = event.fields().expect("the planner has asked for all its fields");
        watch.latest = self.latest.put(watch.latest, shape, values, Known { key, time: watch.newest });
        let sample = self.samples.reach(id).iter_mut().zip(&self.plan.sample);
        sample.for_each(|(own, expr)| own.set(expr.value(event, &mut out.eval)));
        if !event.borrow_trace().is_null() || !self.traces.get(id).is_empty() {
            self.traces.reach(id)[1] = event.trace();
        }
    }

    /// Tells whether the window is whole.
    #[inline(always)]
    fn enter(&mut self, id: u32, event: &Event, out: &mut Outbox) -> bool {
        let watch = &mut self.keys[id];
        let Some(windows) = &mut self.windows else {
            watch.window = 0;
            if !watch.is_swept {
                self.sweep_later(id, out.now);
            }
            return true;
        };
        if watch.window == NONE {
            watch.window = windows.open();
        }
        let window = watch.window;
        windows.enter(window, event, &mut out.eval);
        if windows.len(window) > self.max_events {
            if windows.is_whole(window) {
                out.report_limit(&self.id, too_many_events(self.keys.key(id), self.max_events));
            }
            self.dropped += windows.shed(window, self.max_events) as u64;
        }
        windows.is_whole(window)
    }

    /// Unless the key is so nearly silent that it needs a timer.
    fn sweep_later(&mut self, id: u32, now: i64) {
        let (watch, plan) = (&mut self.keys[id], &*self.plan);
        let quiet = watch.empty_at(plan, None).min(watch.idle_at(plan)) - watch.newest;
        let nearly = watch.newest + quiet - Sweeps::longest_delay(quiet);
        watch.is_swept = nearly > now;
        if watch.is_swept {
            self.sweeps.add(id, nearly, quiet);
        }
    }

    #[inline(always)]
    fn work_out_results(&mut self, id: u32, eval: &mut Eval) {
        clear_values(&mut self.results);
        match (&mut self.windows, &self.plan.window) {
            (Some(windows), _) => windows.append_results(self.keys[id].window, eval, &mut self.results),
            (None, Some(window)) => {
                self.results.resize(window.aggregates.len(), Value::Int(self.keys[id].held(None) as i64))
            }
            (None, None) => {}
        }
    }

    #[inline(always)]
    fn test_window(&mut self, id: u32, eval: &mut Eval) -> bool {
        self.work_out_results(id, eval);
        let row = Reading { event: &self.samples[id], previous: &[], results: &self.results };
        self.keys[id].state.is_upheld_by(&self.plan, &row, eval)
    }

    /// Takes the outcome of a test, if there was one. Tells whether the key gives an event.
    #[inline(always)]
    fn advance(&mut self, id: u32, is_upheld: Option<bool>, at: impl FnOnce() -> Position, now: i64) -> bool {
        let watch = &mut self.keys[id];
        if let ([first, latest], State::Quiet) = (self.traces.get_mut(id), watch.state) {
            *first = if is_upheld == Some(true) { latest.clone() } else { Value::Null };
        }
        is_upheld.is_some_and(|is_upheld| watch.follow(is_upheld, at, &self.plan))
            || watch.raise_if_due(now, &self.plan)
    }

    fn emit(&mut self, id: u32, out: &mut Outbox) {
        self.write_row(id, &mut out.eval);
        self.row.push(list_of_traces(self.traces.get(id).iter().cloned()));
        out.emit(self.statement, self.keys[id].began, None, self.row.drain(..));
    }

    /// Where one step has several keys give an event.
    fn emit_in_order(&mut self, id: u32, out: &mut Outbox) {
        out.order_by(|| (0, self.keys[id].began, Position::default(), self.keys[id].serial));
        self.emit(id, out);
    }

    fn write_row(&mut self, id: u32, eval: &mut Eval) {
        if !self.plan.with.is_empty() {
            self.work_out_results(id, eval);
        }
        let (key, watch, row) = (self.keys.key(id), &self.keys[id], &mut self.row);
        let latest = self.latest.get(watch.latest, Known { key, time: watch.newest });
        row.extend(key.iter().cloned().chain([
            (watch.state == State::Active).into(),
            Value::instant(watch.began.time),
            latest,
        ]));
        row.extend(self.plan.repeat.map(|_| Value::Int(watch.repeats.into())));
        for expr in &self.plan.with {
            let value = expr.value(&Reading { event: &self.samples[id], previous: row, results: &self.results }, eval);
            row.push(value);
        }
    }

    /// Sets the key's timer, or forgets it.
    #[inline(always)]
    fn settle(&mut self, id: u32, now: i64) {
        let (watch, windows) = (&mut self.keys[id], self.windows.as_ref());
        if watch.state == State::Quiet && (watch.held(windows) == 0 || watch.idle_at(&self.plan) <= now) {
            self.remove(id);
        } else {
            let deadline = watch.deadline(&self.plan, windows);
            self.timers.set(&mut watch.alarm, id, deadline);
        }
        self.timers.tidy(&self.keys, |watch| watch.alarm);
    }

    #[inline(never)]
    fn remove(&mut self, id: u32) {
        let watch = self.keys.remove(id);
        self.latest.remove(watch.latest);
        self.windows.iter_mut().for_each(|windows| windows.close(watch.window));
        for own in [&mut self.samples, &mut self.traces] {
            own.get_mut(id).iter_mut().for_each(|value| value.set(Value::Null));
            if self.keys.len() == 0 {
                own.clear();
            }
        }
    }

    /// Events leave first, then the key may go idle, and only then can it become active or repeat.
    fn meet_deadline(&mut self, id: u32, out: &mut Outbox) -> bool {
        self.keys.note_change(id);
        let (watch, now, at) = (&mut self.keys[id], out.now, out.step.position());
        let has_lost_events = match &mut self.windows {
            Some(windows) => windows.let_leave(watch.window, now),
            None => (watch.empty_at(&self.plan, None) <= now).then(|| watch.window = NONE).is_some(),
        };
        let is_upheld = match watch.idle_at(&self.plan) <= now {
            true => Some(false),
            false => has_lost_events.then(|| self.test_window(id, &mut out.eval)),
        };
        let gives_an_event = self.advance(id, is_upheld, || at, now);
        let watch = &mut self.keys[id];
        if let Some(every) = self.plan.repeat.filter(|_| gives_an_event && watch.state == State::Active) {
            let until =
                watch.idle_at(&self.plan).min(watch.empty_at(&self.plan, self.windows.as_ref())).min(out.clock_goes_to);
            if is_cut_off(every, until, "the reminders", &self.id, out) {
                let left_out = (until - now) / every - 1;
                (watch.next, self.dropped) = (watch.next + left_out * every, self.dropped + left_out as u64);
            }
        }
        gives_an_event
    }
}

impl Operator for Alarms {
    fn interests(&self) -> Vec<Interest> {
        let filter = self.plan.window.as_ref().and_then(|window| window.filter.clone());
        vec![Interest { event_type: self.plan.event_type, filter, statement: self.statement, uses_time: true }]
    }

    fn take(&mut self, event: &Event, _: &[u32], out: &mut Outbox) {
        self.seen += 1;
        let (plan, keys, mut is_upheld) = (&*self.plan, &mut self.keys, None);
        let id = with_key(&plan.per, event, &mut out.eval, |key, eval| {
            let known = keys.find(key);
            if plan.window.is_none() {
                is_upheld = Some(known.map_or(State::Quiet, |id| keys[id].state).is_upheld_by(plan, event, eval));
            }
            known.or_else(|| (is_upheld != Some(false)).then(|| keys.find_or_insert(key, Watch::default)))
        });
        if let Some(id) = id {
            self.make_latest(id, event, out);
            if is_upheld.is_none() && self.enter(id, event, out) {
                is_upheld = Some(self.test_window(id, &mut out.eval));
            }
            if self.advance(id, is_upheld, || event.span().1, out.now) {
                self.emit(id, out);
            }
            self.settle(id, out.now);
        }
        out.charge(self.statement);
    }

    fn anticipate(&self, upcoming: Upcoming) {
        self.keys.anticipate(
            upcoming.hashes(&self.plan.per),
            |id| self.samples.prefetch(id),
            |_, watch| {
                self.latest.prefetch(watch.latest);
                self.windows.iter().for_each(|windows| windows.prefetch(watch.window));
            },
        );
    }

    #[inline]
    fn next_deadline(&self) -> Deadline {
        (self.timers.next().min(self.sweeps.next()), Phase::Deadline)
    }

    fn fire(&mut self, out: &mut Outbox) {
        let (now, swept) = (out.now, self.sweeps.take_due(out.now));
        for (at, &id) in swept.iter().enumerate() {
            swept.get(at + 8).into_iter().for_each(|later| self.keys.prefetch_entry(*later));
            self.sweep_later(id, now);
            let watch = &mut self.keys[id];
            let deadline = watch.deadline(&self.plan, None);
            self.timers.set(&mut watch.alarm, id, deadline);
        }
        let (plan, windows) = (&*self.plan, self.windows.as_ref());
        let due = self.timers.due(now, &mut self.keys, |watch| (watch.deadline(plan, windows), &mut watch.alarm));
        let mut giving = due.clone();
        giving.retain(|id| self.meet_deadline(*id, out));
        giving.sort_by_key(|id| (self.keys[*id].began, self.keys[*id].serial));
        giving.into_iter().for_each(|id| self.emit_in_order(id, out));
        due.into_iter().for_each(|id| self.settle(id, now));
        out.charge(self.statement);
    }

    /// The end of input closes nothing: it does not show that an episode is over.
    fn finish(&mut self, only: Option<u32>, out: &mut Outbox) {
        if only.is_some() {
            self.close_all(out);
        }
    }

    fn take_over(&mut self, out: &mut Outbox) {
        self.raise_inherited(out);
    }

    fn report(&mut self, _: i64, stats: &mut [StatementStats]) {
        let held = self.keys.iter().map(|(_, watch)| watch.held(self.windows.as_ref()).max(1) as u64);
        let own = &mut stats[self.statement as usize];
        own.events += self.seen;
        own.keys += self.keys.len() as u64;
        own.held += held.sum::<u64>();
        own.dropped += self.dropped;
    }

    fn save_rest(&mut self, out: &mut Encoder) {
        out.put(&self.seen).put(&self.dropped);
    }

    fn load_rest(&mut self, input: &mut Decoder, adds_counts: bool) -> Decoded<()> {
        load_counts([&mut self.seen, &mut self.dropped], input, adds_counts)
    }

    fn load_version_1(&mut self, input: &mut Decoder) -> Decoded<()> {
        self.load_old_episodes(input)
    }
}
