//! What the engine has done and what it holds.

use std::time::Duration;

use super::{Stage, StatementId};
use crate::time::Timestamp;

/// A reading of the engine. Its counts run from the start.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Stats {
    /// Events accepted from senders.
    pub events: u64,
    /// Events rejected, for `max_skew` and `max_ahead` too.
    pub rejected: u64,
    /// Late events that a statement skipped, or that were taken as now.
    pub late: u64,
    /// How often a limit dropped state or rows.
    pub limits_hit: u64,
    /// Panics in the host's code.
    pub panics: u64,
    /// Events in the reorder buffer, and rows of tables that are not yet in effect.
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
    /// Events, rows and partial matches that it holds now. An aggregate over `HOP` counts its panes.
    pub held: u64,
    /// The windows, groups, partitions and `ONCE` keys that it holds now.
    pub keys: u64,
    /// The memory that its state takes, as `max_memory` counts it. Statements that share state have equal parts of it.
    pub bytes: u64,
    /// The keys that it has forgotten for `max_memory`.
    pub forgotten: u64,
    /// Absences, `UNMATCHED` instances and unpaired rows of a left join, whose deadline has not come, and a row
    /// pattern's matches that wait to be settled.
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
