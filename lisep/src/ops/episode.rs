//! `Name = Type(cond) FOR duration`: one event when a condition has lasted, and one when it ends.

use std::sync::Arc;

use super::timers::{Alarm, Due, OldTimers, Timers};
use super::traces::list_of_traces;
use super::{Deadline, Interest, Operator, Shelves, load_counts};
use crate::codec::{Decoded, Decoder, Encoder};
use crate::data::{Event, Outbox, Phase, Position};
use crate::expr::key_of;
use crate::keyed::{Keyed, Register};
use crate::model::StatementStats;
use crate::plan::EpisodePlan;
use crate::time::NEVER;
use crate::value::{Value, bytes_of_events, heap_bytes};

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
    /// The serial number of its first event.
    opened: u64,
    is_active: bool,
    alarm: Alarm,
    latest: Value,
    /// Of the first event and of the latest.
    traces: [Value; 2],
}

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

impl Shelves for Episodes {
    fn keys(&mut self, _: usize) -> Option<&mut dyn Register> {
        Some(&mut self.open)
    }

    fn weigh(&self, _: usize, id: u32, _: i64) -> usize {
        let Some(Episode { latest, traces: [first, last], .. }) = self.open.get(id) else { return 0 };
        let is_one_trace = first.as_record().zip(last.as_record()).is_some_and(|(a, b)| a.identity() == b.identity());
        let events = bytes_of_events([latest, last]) + heap_bytes((!is_one_trace).then_some(first));
        self.open.bytes_of(id) + size_of::<Due>() + events.saturating_sub(heap_bytes(self.open.key(id)))
    }

    fn save_key(&self, _: usize, id: u32, out: &mut Encoder) {
        let Episode { began, opened, is_active, latest, traces, .. } = &self.open[id];
        out.put(&(*began, *opened, *is_active)).put(latest).put(traces);
    }

    fn load_key(&mut self, _: usize, key: &[Value], input: &mut Decoder) -> Decoded<u32> {
        let ((began, opened, is_active), latest, traces) = input.get()?;
        let id = self.open.find_or_insert(key, || Episode {
            began,
            opened,
            is_active,
            latest,
            traces,
            ..Episode::default()
        });
        if !is_active {
            self.timers.set(&mut self.open[id].alarm, id, began.time + self.plan.lasting);
        }
        Ok(id)
    }

    fn forget(&mut self, _: usize, ids: &[u32]) {
        ids.iter().for_each(|id| drop(self.open.remove(*id)));
        self.timers.drop_removed(&self.open);
    }
}

impl Operator for Episodes {
    fn save_rest(&mut self, out: &mut Encoder) {
        out.put(&self.seen);
    }

    fn load_rest(&mut self, input: &mut Decoder, adds_counts: bool) -> Decoded<()> {
        load_counts([&mut self.seen], input, adds_counts)
    }

    fn load_version_1(&mut self, input: &mut Decoder) -> Decoded<()> {
        self.open = Keyed::load_with(input, |id, _, input| {
            let ((began, is_active, _), latest, traces) = input.get::<((_, _, i64), _, _)>()?;
            Ok(Episode { began, opened: id.into(), is_active, latest, traces, ..Episode::default() })
        })?;
        (_, self.seen) = input.get::<(OldTimers, _)>()?;
        Ok(())
    }

    fn interests(&self) -> Vec<Interest> {
        vec![Interest { event_type: self.plan.event_type, filter: None, statement: self.statement, uses_time: true }]
    }

    fn take(&mut self, event: &Event, _: &[u32], out: &mut Outbox) {
        self.seen += 1;
        let key = key_of(&self.plan.per, event, &mut out.eval);
        let is_met = self.plan.condition.as_ref().is_none_or(|condition| condition.holds(event, &mut out.eval));
        out.charge(self.statement);
        let begin = || Episode {
            began: event.span().1,
            opened: out.serial,
            traces: [event.trace(), Value::Null],
            ..Episode::default()
        };
        let Some(id) = (if is_met { Some(self.open.find_or_insert(&key, begin)) } else { self.open.find(&key) }) else {
            return;
        };
        self.open.touch(id, out.serial);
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
        due.sort_by_key(|id| (self.open[*id].began, self.open[*id].opened));
        for id in due {
            self.open[id].is_active = true;
            self.open.note_change(id);
            out.order_by(|| (0, self.open[id].began, Position::default(), self.open[id].opened));
            self.emit(id, true, out);
        }
    }

    fn report(&mut self, _: i64, stats: &mut [StatementStats]) {
        let own = &mut stats[self.statement as usize];
        own.events += self.seen;
        own.keys += self.open.len() as u64;
        own.held += self.open.len() as u64;
    }
}
