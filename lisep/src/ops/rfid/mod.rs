//! RTE-CEP's compression operators (its definitions 9 to 11). Each folds reads into one open summary per key.

mod group;
mod path;
mod stay;

use std::sync::Arc;

use super::timers::{Alarm, Due, OldTimers, Timers};
use super::traces::list_of_traces;
use super::{Deadline, Interest, Operator, Shelves, load_counts};
use crate::codec::{Decoded, Decoder, Encoder, Stored};
use crate::data::{Event, Outbox, Phase, Position};
use crate::expr::Faults;
use crate::keyed::{Keyed, Register, describe_key};
use crate::model::{Config, StatementStats};
use crate::plan::{Plan, RfidKind, RfidPlan};
use crate::time::NEVER;
use crate::value::{Value, heap_bytes, list_of};

pub fn operator(plan: &Arc<Plan>, rfid: &Arc<RfidPlan>, config: &Config) -> Box<dyn Operator> {
    match rfid.kind {
        RfidKind::Stays => Box::new(Summaries::<stay::Stay>::new(plan, rfid, config)),
        RfidKind::Paths { .. } => Box::new(Summaries::<path::Path>::new(plan, rfid, config)),
        RfidKind::Groups => Box::new(Summaries::<group::Group>::new(plan, rfid, config)),
    }
}

pub struct Read<'a> {
    tag: &'a Value,
    place: &'a Value,
    event: &'a Event<'a>,
}

trait Summary: Default + Send + Stored + 'static {
    /// Whether the time limit runs from the first read. Otherwise each read puts it off.
    const IS_TIMED_FROM_THE_START: bool = false;

    fn key<'a>(read: &Read<'a>) -> &'a Value {
        read.tag
    }

    /// Whether this read ends the summary without being part of it.
    fn is_ended_by(&self, _: &Read) -> bool {
        false
    }

    /// Returns whether the summary is now complete.
    fn add(&mut self, plan: &RfidPlan, read: &Read, out: &mut Outbox) -> bool;
    fn size(&self) -> usize;

    fn heap_bytes(&self) -> usize;
    fn into_fields(self, key: Value, began: Position) -> Vec<Value>;
}

#[derive(Default)]
struct Open<S> {
    summary: S,
    began: Position,
    /// The serial number of its first read.
    opened: u64,
    due: i64,
    alarm: Alarm,
    traces: Vec<Value>,
    /// It has outgrown the limit. It is followed to its end, so that its later reads do not pass for a summary.
    is_dropped: bool,
}

struct Summaries<S> {
    plan: Arc<Plan>,
    rfid: Arc<RfidPlan>,
    open: Keyed<Open<S>>,
    timers: Timers,
    max_size: usize,
    seen: u64,
    dropped: u64,
}

impl<S: Summary> Summaries<S> {
    fn new(plan: &Arc<Plan>, rfid: &Arc<RfidPlan>, config: &Config) -> Self {
        let (open, timers) = Default::default();
        let (plan, rfid) = (Arc::clone(plan), Arc::clone(rfid));
        Self { plan, rfid, open, timers, max_size: config.max_instances, seen: 0, dropped: 0 }
    }

    #[cold]
    fn shed(&mut self, id: u32, out: &mut Outbox) {
        let (key, open) = self.open.key_and_mut(id);
        self.dropped += std::mem::take(&mut open.summary).size() as u64;
        open.traces = Vec::new();
        if !std::mem::replace(&mut open.is_dropped, true) {
            let (key, limit) = (describe_key(key), self.max_size);
            let message = format!("the summary{key} was dropped: it grew past {limit} (`max_instances`)");
            out.report_limit(&self.plan.id, message);
        }
    }

    fn add_cause(&mut self, id: u32, event: &Event, out: &mut Outbox) {
        let ((key, open), limit) = (self.open.key_and_mut(id), self.max_size);
        if open.traces.len() == limit {
            let key = describe_key(key);
            let message = format!("the summary{key} keeps only its first {limit} reads as causes (`max_instances`)");
            out.report_limit(&self.plan.id, message);
            // It marks that this was said, and is no cause.
            open.traces.push(Value::Null);
        } else if open.traces.len() < limit {
            open.traces.push(event.trace());
        }
    }

    fn emit(&mut self, id: u32, end: Option<Position>, out: &mut Outbox) {
        let key = self.open.key(id)[0].clone();
        let Open { summary, began, traces, is_dropped: false, .. } = self.open.remove(id) else { return };
        let row = summary.into_fields(key, began).into_iter().chain([list_of_traces(traces)]);
        out.emit(self.plan.index, began, end, row);
    }

    fn emit_as_they_began(&mut self, ids: &mut [u32], out: &mut Outbox) {
        ids.sort_by_key(|id| (self.open[*id].began, self.open[*id].opened));
        for &mut id in ids {
            out.order_by(|| (0, self.open[id].began, Position::default(), self.open[id].opened));
            self.emit(id, None, out);
        }
    }
}

impl<S: Summary> Shelves for Summaries<S> {
    fn keys(&mut self, _: usize) -> Option<&mut dyn Register> {
        Some(&mut self.open)
    }

    fn weigh(&self, _: usize, id: u32, _: i64) -> usize {
        let Some(Open { summary, traces, .. }) = self.open.get(id) else { return 0 };
        let causes = list_of::<Value>(traces.len()) + heap_bytes(traces);
        // With causes, the key's text is the first read's.
        self.open.bytes_of(id)
            + size_of::<Due>()
            + summary.heap_bytes()
            + causes.saturating_sub(heap_bytes(self.open.key(id)))
    }

    fn save_key(&self, _: usize, id: u32, out: &mut Encoder) {
        let Open { summary, began, opened, due, traces, is_dropped, .. } = &self.open[id];
        out.put(summary).put(&(*began, *opened, *due)).put(traces).put(is_dropped);
    }

    fn load_key(&mut self, _: usize, key: &[Value], input: &mut Decoder) -> Decoded<u32> {
        let (summary, (began, opened, due), (traces, is_dropped)) = input.get()?;
        let open = Open { summary, began, opened, due, traces, is_dropped, alarm: Alarm::default() };
        let id = self.open.find_or_insert(key, || open);
        self.timers.set(&mut self.open[id].alarm, id, due);
        Ok(id)
    }

    fn forget(&mut self, _: usize, ids: &[u32]) {
        ids.iter().for_each(|id| drop(self.open.remove(*id)));
        self.timers.drop_removed(&self.open);
    }
}

impl<S: Summary> Operator for Summaries<S> {
    fn save_rest(&mut self, out: &mut Encoder) {
        out.put(&self.seen).put(&self.dropped);
    }

    fn load_rest(&mut self, input: &mut Decoder, adds_counts: bool) -> Decoded<()> {
        load_counts([&mut self.seen, &mut self.dropped], input, adds_counts)
    }

    fn load_version_1(&mut self, input: &mut Decoder) -> Decoded<()> {
        self.open = Keyed::load_with(input, |_, _, input| {
            let (summary, (began, opened, due), (_, traces)) = input.get::<(_, _, (i64, _))>()?;
            Ok(Open { summary, began, opened, due, traces, ..Open::<S>::default() })
        })?;
        (_, self.seen, self.dropped) = input.get::<(OldTimers, _, _)>()?;
        Ok(())
    }

    fn interests(&self) -> Vec<Interest> {
        vec![Interest { event_type: self.rfid.event_type, filter: None, statement: self.plan.index, uses_time: true }]
    }

    fn take(&mut self, event: &Event, _: &[u32], out: &mut Outbox) {
        let read = Read { tag: &event.slots[self.rfid.tag], place: &event.slots[self.rfid.place], event };
        if read.tag.is_null() || read.place.is_null() {
            out.eval.fail(Faults::NULL_KEY);
            return out.charge(self.plan.index);
        }
        self.seen += 1;
        let (key, (began, ended)) = (std::slice::from_ref(S::key(&read)), event.span());
        let due = self.rfid.limit.map_or(NEVER, |limit| out.now + limit);
        let opened = out.serial;
        let begin = || Open { began, opened, due, ..Open::<S>::default() };
        let mut id = self.open.find_or_insert(key, begin);
        if self.open[id].summary.is_ended_by(&read) {
            self.emit(id, Some(ended.just_before()), out);
            id = self.open.find_or_insert(key, begin);
        }
        self.open.touch(id, opened);
        let open = &mut self.open[id];
        if !S::IS_TIMED_FROM_THE_START {
            open.due = due;
        }
        let is_complete = open.summary.add(&self.rfid, &read, out);
        self.timers.set(&mut open.alarm, id, if is_complete { NEVER } else { open.due });
        if open.is_dropped || open.summary.size() > self.max_size {
            self.shed(id, out);
        } else if !event.borrow_trace().is_null() {
            self.add_cause(id, event, out);
        }
        if is_complete {
            self.emit(id, None, out);
        }
        self.timers.tidy(&self.open, |open| open.alarm);
        out.charge(self.plan.index);
    }

    fn next_deadline(&self) -> Deadline {
        (self.timers.next(), Phase::Deadline)
    }

    fn fire(&mut self, out: &mut Outbox) {
        let mut due = self.timers.due(out.now, &mut self.open, |open| (open.due, &mut open.alarm));
        self.emit_as_they_began(&mut due, out);
    }

    fn finish(&mut self, _: Option<u32>, out: &mut Outbox) {
        self.emit_as_they_began(&mut self.open.ids_by(|_| ()), out);
    }

    fn report(&mut self, _: i64, stats: &mut [StatementStats]) {
        let own = &mut stats[self.plan.index as usize];
        own.events += self.seen;
        own.keys += self.open.len() as u64;
        own.held += self.open.iter().map(|(_, open)| open.summary.size() as u64).sum::<u64>();
        own.dropped += self.dropped;
    }
}
