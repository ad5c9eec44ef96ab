//! An episode, or the alarm that it grows into.

use super::TypeId;
use crate::expr::{Aggregate, Expr};

pub struct EpisodePlan {
    pub event_type: TypeId,
    pub per: Vec<Expr>,
    pub window: Option<AlarmWindow>,
    /// What a key keeps of its latest event, for `with`, and with a window for `condition` and `until`. These read that
    /// as the event, the results of the aggregates, and as [`Summary::PREVIOUS`](super::Summary::PREVIOUS) the row so far.
    pub sample: Vec<Expr>,
    /// `HAVING`, or else the trigger's.
    pub condition: Option<Expr>,
    pub until: Option<Expr>,
    pub with: Vec<Expr>,
    /// `FOR`, or 0.
    pub lasting: i64,
    pub repeat: Option<i64>,
    pub idle: Option<i64>,
}

pub struct AlarmWindow {
    pub filter: Option<Expr>,
    pub length: i64,
    pub aggregates: Vec<Aggregate>,
    /// The alarm only asks whether it is empty, which the time of the newest event tells.
    pub needs_no_events: bool,
}
