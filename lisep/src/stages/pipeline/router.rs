//! Passing messages on by their routing tables.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use crate::data::ClauseManagerMessage;
use crate::model::{Route, Stage};

pub type Routed = (Route, ClauseManagerMessage);

/// The ways into the stages after one stage, nearest first.
#[derive(Clone, Default)]
pub struct Downstream(Vec<(Stage, seda::Sender<Routed>)>);

impl Downstream {
    pub fn behind(mut self, stage: Stage, sender: seda::Sender<Routed>) -> Self {
        self.0.insert(0, (stage, sender));
        self
    }

    /// Sends the message to the next stage on its route. Every route ends at the ListenersManager.
    pub fn pass(&self, route: Route, message: ClauseManagerMessage) {
        if let Some((stage, sender)) = self.0.iter().find(|(stage, _)| route.has(*stage) || *stage == Stage::Listeners)
            && let Err(refusal) = sender.send((route, message))
        {
            log::error!("the {stage} stage refused a message: {refusal}");
        }
    }
}

/// The way on from From.
#[derive(Default)]
pub struct Router {
    pub downstream: Downstream,
    /// How many of its messages the ListenersManager has finished.
    pub finished: Arc<AtomicU64>,
    /// The routes of the others, and how many were sent before them.
    in_flight: VecDeque<Route>,
    sent_before: u64,
}

impl Router {
    /// A message that skipped a stage could overtake one that is still in it, so it also visits the stages of the
    /// messages in flight. Every queue then gets its messages in order.
    pub fn send(&mut self, own_route: Route, message: ClauseManagerMessage) {
        let finished = self.finished.load(Ordering::Acquire);
        self.in_flight.drain(..(finished - self.sent_before) as usize);
        self.sent_before = finished;
        let route = self.in_flight.back().map_or(own_route, |last| last.union(own_route));
        self.in_flight.push_back(route);
        self.downstream.pass(route, message);
    }
}
