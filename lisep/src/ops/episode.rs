//! `Name = Type(cond) FOR duration`: one event when a condition has lasted, and one when it ends.

use std::sync::Arc;

use super::timers::{Alarm, Timers};
use super::traces::list_of_traces;
use super::{Deadline, Interest, Operator};
use crate::codec::{saves, stored};
use crate::data::{Event, Outbox, Phase, Position};
use crate::expr::key_of;
use crate::keyed::Keyed;
use crate::model::StatementStats;
use crate::plan::EpisodePlan;
use crate::time::NEVER;
use crate::value::Value;

pub struct Episodes {
    statement: u32,
    plan: Arc<EpisodePlan>,
    open: Keyed<Episode>,
    timers: Timers,
    seen: u64,
}

#[derive(Default)]
struct Episode {
    began: Position,
    is_active: bool,
    alarm: Alarm,
    latest: Value,
    /// Of the first event and of the latest.
    traces: [Value; 2],
}

stored!(Episode { began, is_active, alarm, latest, traces });

impl Episodes {
    pub fn new(statement: u32, plan: &Arc<EpisodePlan>) -> Self {
        Self { statement, plan: Arc::clone(plan), open: Keyed::default(), timers: Timers::default(), seen: 0 }
    }

    fn emit(&self, id: u32, is_active: bool, out: &mut Outbox) {
        let episode = &self.open[id];
        let causes = list_of_traces(episode.traces.iter().cloned());
        let fields = [is_active.into(), Value::instant(episode.began.time), episode.latest.clone(), causes];
        out.emit(self.statement, episode.began, None, self.open.key(id).iter().cloned().chain(fields));
    }
}

impl Operator for Episodes {
    saves!(fields: open, timers, seen);

    fn interests(&self) -> Vec<Interest> {
        vec![Interest { event_type: self.plan.event_type, filter: None, statement: self.statement, uses_time: true }]
    }

    fn take(&mut self, event: &Event, _: &[u32], out: &mut Outbox) {
        self.seen += 1;
        let key = key_of(&self.plan.per, event, &mut out.eval);
        let is_met = self.plan.condition.as_ref().is_none_or(|condition| condition.holds(event, &mut out.eval));
        out.charge(self.statement);
        let begin = || Episode { began: event.span().1, traces: [event.trace(), Value::Null], ..Episode::default() };
        let Some(id) = (if is_met { Some(self.open.find_or_insert(&key, begin)) } else { self.open.find(&key) }) else {
            return;
        };
        let episode = &mut self.open[id];
        (episode.latest, episode.traces[1]) = (event.whole(), event.trace());
        match (is_met, episode.is_active) {
            (true, true) => {}
            (true, false) => self.timers.set(&mut episode.alarm, id, episode.began.time + self.plan.lasting),
            (false, was_active) => {
                if was_active {
                    self.emit(id, false, out);
                }
                self.open.remove(id);
                self.timers.tidy(&self.open, |episode| episode.alarm);
            }
        }
    }

    fn next_deadline(&self) -> Deadline {
        (self.timers.next(), Phase::Deadline)
    }

    fn fire(&mut self, out: &mut Outbox) {
        let lasting = self.plan.lasting;
        let mut due = self.timers.due(out.now, &mut self.open, |episode| {
            (if episode.is_active { NEVER } else { episode.began.time + lasting }, &mut episode.alarm)
        });
        due.sort_by_key(|id| self.open[*id].began);
        for id in due {
            self.open[id].is_active = true;
            self.emit(id, true, out);
        }
    }

    fn finish(&mut self, _: Option<u32>, _: &mut Outbox) {}

    fn report(&mut self, _: i64, stats: &mut [StatementStats]) {
        let own = &mut stats[self.statement as usize];
        own.events += self.seen;
        own.keys += self.open.len() as u64;
        own.held += self.open.len() as u64;
    }
}
