//! What the engine has done and what it holds.

use std::sync::atomic::Ordering;
use std::time::Duration;

use crate::plan::{Plan, Role, Source};
use crate::time::NEVER;
use crate::{Handle, NoticeKind, Stage, StatementId, Timestamp};

/// A reading of the engine. Its counts run from the start.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Stats {
    /// Events accepted from senders.
    pub events: u64,
    /// Events rejected, for `max_skew` too.
    pub rejected: u64,
    /// Late events that a statement skipped.
    pub late: u64,
    /// How often a limit dropped state or rows.
    pub limits_hit: u64,
    /// Panics in the host's code.
    pub panics: u64,
    /// Events in the reorder buffer.
    pub waiting: u64,
    /// Time that senders spent waiting for room.
    pub senders_blocked: Duration,
    /// The clock, once there has been input.
    pub clock: Option<Timestamp>,
    /// Nothing happens before this without further input. `None` if nothing is pending.
    pub next_deadline: Option<Timestamp>,
    /// In the order of [`Stage::ALL`].
    pub stages: Vec<StageStats>,
    /// In the order of creation. A table's rows are listed as `table NAME`.
    pub statements: Vec<StatementStats>,
}

/// A stage's size and load.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct StageStats {
    /// Which stage.
    pub stage: Stage,
    /// The size of its pool.
    pub threads: usize,
    /// Messages in its queue.
    pub depth: usize,
    /// Messages handled.
    pub messages: u64,
    /// Time that messages spent in its queue.
    pub wait: Duration,
    /// Time spent on its own work.
    pub service: Duration,
    /// Time spent waiting for later stages.
    pub blocked: Duration,
}

/// A statement's work and state.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct StatementStats {
    /// Which statement.
    pub id: StatementId,
    /// Events that passed its filters.
    pub events: u64,
    /// Rows delivered.
    pub rows: u64,
    /// Events, rows and partial matches that it holds now.
    pub held: u64,
    /// The windows, groups, partitions and `ONCE` keys that it holds now.
    pub keys: u64,
    /// Absences, `UNMATCHED` instances and unpaired rows of a left join, whose deadline has not come.
    pub pending: u64,
    /// What it dropped for a limit, a `DISCARD` or a past `AT`.
    pub dropped: u64,
    /// For a rule, its operands as written.
    pub operands: Vec<OperandStats>,
}

/// What became of an operand's instances, which tells why a rule did not fire.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct OperandStats {
    /// Its alias or type.
    pub name: String,
    /// Events that met its condition.
    pub seen: u64,
    /// Instances that wait for the other parts now.
    pub held: u64,
    /// Instances that ran out of time.
    pub expired: u64,
    /// Instances that `CAPACITY` pushed out.
    pub evicted: u64,
}

impl Handle {
    /// A reading, which costs time in proportion to the state. It does not wait for queued events or for listeners:
    /// call [`flush`](Self::flush) first for exact figures.
    pub fn stats(&self) -> Stats {
        let shared = &*self.shared;
        let plans = shared.catalog.lock().plans();
        let gate = shared.entrance.lock(shared);
        let (counts, waiting_chunks) = (gate.counts(), gate.waiting_chunks());
        drop(gate);
        let mut detection = shared.detection.lock();
        let (mut figures, clock, waiting) = (detection.report(), detection.clock().now(), detection.clock().waiting());
        let next_deadline = Some(detection.next_deadline()).filter(|deadline| *deadline != NEVER);
        drop(detection);

        let unpaired = |plan: &Plan| {
            let joins = shared.joins.lock();
            let (_, join) = joins.get(plan.slot).filter(|(owner, _)| owner.serial == plan.serial)?;
            Some(join.pending(plan.join.as_ref()?) as u64)
        };
        let shown = plans.iter().filter(|plan| plan.role != Role::Internal || matches!(plan.source, Source::Table(..)));
        let statements = shown.map(|plan| {
            let own = figures
                .set(plan.slot, None)
                .filter(|(serial, _)| *serial == plan.serial)
                .map(|(_, own)| own)
                .unwrap_or_default();
            let pending = own.pending + unpaired(plan).unwrap_or(0);
            let memories = shared.selects.memories.lock();
            let memory = memories.get(plan.slot).filter(|(owner, _)| owner.serial == plan.serial);
            let keys = own.keys + memory.map_or(0, |(_, memory)| memory.keys() as u64);
            StatementStats {
                id: plan.id.clone(),
                rows: plan.rows_delivered.load(Ordering::Relaxed),
                keys,
                pending,
                ..own
            }
        });
        let stages = Stage::ALL.into_iter().zip(self.stages.metrics()).map(|(stage, metrics)| {
            let seda::Metrics { threads, depth, handled: messages, wait, service, blocked, .. } = metrics;
            StageStats {
                stage,
                threads,
                depth: if stage == Stage::From { waiting_chunks } else { depth },
                messages,
                wait,
                service,
                blocked,
            }
        });
        Stats {
            events: counts.accepted,
            rejected: shared.counted(NoticeKind::Rejected) + shared.counted(NoticeKind::Skewed),
            late: shared.counted(NoticeKind::Late),
            limits_hit: shared.counted(NoticeKind::Limit),
            panics: shared.counted(NoticeKind::Panic),
            waiting: waiting as u64,
            senders_blocked: counts.blocked,
            clock: Timestamp::from_micros(clock),
            next_deadline: next_deadline.and_then(|deadline| Timestamp::from_micros(deadline.max(clock))),
            stages: stages.collect(),
            statements: statements.collect(),
        }
    }
}
