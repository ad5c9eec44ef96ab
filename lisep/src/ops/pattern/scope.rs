//! Context instances (RTE-CEP's semantic spaces), and the matches that rules hold back.

use std::collections::BTreeSet;

use crate::Value;
use crate::flow::Position;
use crate::ops::Alarm;

/// An open context instance. Rules without a context have one that never closes.
#[derive(Clone, Default)]
pub struct Scope {
    pub opened: u64,
    pub initiator: Vec<Value>,
    pub closes: i64,
    pub alarm: Alarm,
    /// Listed only under a context, which closes them.
    pub partitions: BTreeSet<u32>,
    pub held: Vec<HeldMatch>,
}

/// A row that waits for `AT` or for the terminator.
#[derive(Clone)]
pub struct HeldMatch {
    pub rule: usize,
    pub due: i64,
    pub begin: Position,
    pub number: u64,
    pub row: Vec<Value>,
}
