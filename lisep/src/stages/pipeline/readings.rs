//! Looking at the stages from outside. It waits for no queue and no listener.

use std::sync::atomic::Ordering;

use super::Pipeline;
use crate::model::{NoticeKind, Stage, StageStats, Stats};
use crate::plan::{Plan, Role, Source, TypeId};
use crate::time::{NEVER, Timestamp};
use crate::value::Record;

impl Pipeline {
    pub fn table_rows(&self, table: TypeId) -> Vec<Record> {
        self.from_state.lock().table_records(table)
    }

    pub fn stats(&self) -> Stats {
        let plans = self.catalog.lock().plans();
        let gate = self.entrance.lock();
        let (counts, waiting_chunks) = (gate.counts(), gate.waiting_chunks());
        drop(gate);
        let mut from = self.from_state.lock();
        let (figures, clock, waiting) = (from.report(), from.clock().now(), from.clock().waiting());
        let next_deadline = Some(from.next_deadline()).filter(|deadline| *deadline != NEVER);
        let taken_as_now = from.clock().taken_as_now;
        drop(from);

        let shown = plans.iter().filter(|plan| plan.role != Role::Internal || matches!(plan.source, Source::Table(..)));
        let statements = shown.map(|plan| {
            let mut own = figures.of(plan).cloned().unwrap_or_default();
            (own.id, own.rows) = (plan.id.clone(), plan.rows_delivered.load(Ordering::Relaxed));
            let is_private = |id: &TypeId| plan.private_types.iter().any(|private| private.0 == *id);
            let takes_input = |part: &Plan| match &part.source {
                Source::Query(query) => query.sources.iter().any(|own| own.is_stream() && !is_private(&own.event_type)),
                other => matches!(other, Source::RowPattern(pattern) if !is_private(&pattern.event_type)),
            };
            own.events *= u64::from(plan.parts.is_empty() || takes_input(plan));
            for (part, more) in plan.parts.iter().filter_map(|part| Some((part, figures.of(part)?))) {
                own.events += more.events * u64::from(takes_input(part));
                (own.held, own.keys, own.bytes) = (own.held + more.held, own.keys + more.keys, own.bytes + more.bytes);
                (own.forgotten, own.pending) = (own.forgotten + more.forgotten, own.pending + more.pending);
                own.dropped += more.dropped;
            }
            own
        });
        let stages = self.metrics().map(|(stage, metrics)| {
            let seda::Metrics { threads, depth, handled: messages, wait, service, blocked, .. } = metrics;
            let depth = if stage == Stage::From { waiting_chunks } else { depth };
            StageStats { stage, threads, depth, messages, wait, service, blocked }
        });
        let counted = |kind: NoticeKind| self.notices[kind as usize].load(Ordering::Relaxed);
        Stats {
            events: counts.accepted,
            rejected: counted(NoticeKind::Rejected) + counted(NoticeKind::Skewed),
            late: counted(NoticeKind::Late) + taken_as_now,
            limits_hit: counted(NoticeKind::Limit),
            panics: counted(NoticeKind::Panic),
            waiting: waiting as u64,
            senders_blocked: counts.blocked,
            clock: Timestamp::from_micros(clock),
            next_deadline: next_deadline.and_then(|deadline| Timestamp::from_micros(deadline.max(clock))),
            stages: stages.collect(),
            statements: statements.collect(),
        }
    }
}
