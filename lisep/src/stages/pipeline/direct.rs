//! With no threads, a send calls the stages as functions. Their queues are for when there is anything to wait for.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use parking_lot::Mutex;

use super::Pipeline;
use crate::data::ClauseManagerMessage;
use crate::model::{Route, Stage};
use crate::stages::clause::{ClauseManager, Onward};
use crate::stages::entrance::Gate;
use crate::stages::listeners::ListenersManager;

pub const CLAUSE_STAGES: [Stage; 4] = [Stage::Join, Stage::Where, Stage::Select, Stage::Order];

/// One send in so many goes through the queues, which time it, and stands for the others.
const TIMED_EVERY: u32 = 256;

/// The stages after From, and what each stage has done that its queue does not know of.
pub struct Direct {
    clauses: Arc<[Arc<dyn ClauseManager>]>,
    listeners: Arc<Mutex<ListenersManager>>,
    /// By stage. Only the holder of From's lock counts.
    handled: [AtomicU64; Stage::ALL.len()],
    service_nanos: [AtomicU64; Stage::ALL.len()],
    panics: AtomicU64,
}

impl Direct {
    pub fn new(clauses: &Arc<[Arc<dyn ClauseManager>]>, listeners: &Arc<Mutex<ListenersManager>>) -> Self {
        let (handled, service_nanos, panics) = Default::default();
        Self { clauses: Arc::clone(clauses), listeners: Arc::clone(listeners), handled, service_nanos, panics }
    }

    #[inline(always)]
    fn count(&self, stage: Stage) -> u64 {
        let before = self.handled[stage as usize].load(Relaxed);
        self.handled[stage as usize].store(before + 1, Relaxed);
        before
    }

    /// Takes the message along its route, from the clause stage of that number on.
    pub fn pass(&self, first: usize, route: Route, message: ClauseManagerMessage) {
        let Some(at) = (first..CLAUSE_STAGES.len()).find(|at| route.has(CLAUSE_STAGES[*at])) else {
            self.count(Stage::Listeners);
            return self.listeners.lock().handle(message);
        };
        self.count(CLAUSE_STAGES[at]);
        self.clauses[at].handle(message, &mut Onward { turn: None, next: &mut |own| self.pass(at + 1, route, own) });
    }

    pub fn add_to(&self, stage: Stage, metrics: &mut seda::Metrics) {
        metrics.handled += self.handled[stage as usize].load(Relaxed);
        metrics.service += Duration::from_nanos(self.service_nanos[stage as usize].load(Relaxed));
        metrics.panics += if stage == Stage::From { self.panics.load(Relaxed) } else { 0 };
    }
}

impl Pipeline {
    /// As [`through_entrance`](Self::through_entrance), for an `enter` that sends one event.
    #[inline(always)]
    pub fn with_one_event<R>(&self, enter: impl FnOnce(&mut Gate) -> R) -> R {
        match &self.direct {
            Some(direct) => self.call_the_stages(direct, enter),
            None => self.through_entrance(enter),
        }
    }

    #[inline(never)]
    fn call_the_stages<R>(&self, direct: &Direct, enter: impl FnOnce(&mut Gate) -> R) -> R {
        let mut gate = self.entrance.lock();
        // A listener's send finds the lock taken, and so does one that must wait for another thread's.
        let Some(mut pump) = self.pump.try_lock().filter(|pump| pump.handled == self.entrance.posted()) else {
            let outcome = enter(&mut gate);
            drop(gate);
            self.drive();
            return outcome;
        };
        pump.untimed_sends = (pump.untimed_sends + 1) % TIMED_EVERY;
        if pump.untimed_sends == 0 {
            drop(pump);
            let outcome = enter(&mut gate);
            drop(gate);
            self.drive_and_time(direct);
            return outcome;
        }
        let outcome = gate.unannounced(&mut pump.chunk, enter);
        drop(gate);
        direct.count(Stage::From);
        if catch_unwind(AssertUnwindSafe(|| pump.run_directly(direct))).is_err() {
            direct.panics.fetch_add(1, Relaxed);
        }
        let has_mail = pump.handled != self.entrance.posted();
        drop(pump);
        if has_mail {
            self.drive();
        }
        outcome
    }

    #[cold]
    fn drive_and_time(&self, direct: &Direct) {
        let before: Vec<_> = self.metrics_of_queues().collect();
        self.drive();
        for ((stage, after), (_, before)) in self.metrics_of_queues().zip(before) {
            let estimate = (after.service - before.service) * (TIMED_EVERY - 1);
            direct.service_nanos[stage as usize].fetch_add(estimate.as_nanos() as u64, Relaxed);
        }
    }
}
