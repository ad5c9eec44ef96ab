//! One partition of several topics, as one stream: always the message that was sent first.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use rdkafka::Message;
use rdkafka::message::OwnedMessage;

/// A topic that has given nothing for this long is taken to have nothing, and the others go on without it.
const SILENCE: Duration = Duration::from_secs(2);
const MOST_WAITING: usize = 20_000;

struct Lane {
    waiting: VecDeque<OwnedMessage>,
    last_heard: Instant,
    is_paused: bool,
}

pub struct Merge(Vec<Lane>);

impl Merge {
    pub fn new(topics: usize) -> Self {
        let lane = |_| Lane { waiting: VecDeque::new(), last_heard: Instant::now(), is_paused: false };
        Self((0..topics).map(lane).collect())
    }

    pub fn push(&mut self, topic: usize, message: OwnedMessage) {
        self.0[topic].last_heard = Instant::now();
        self.0[topic].waiting.push_back(message);
    }

    /// Time in which the worker was not listening is no silence.
    pub fn start_listening(&mut self) {
        self.0.iter_mut().for_each(|lane| lane.last_heard = Instant::now());
    }

    pub fn discount(&mut self, deaf_for: Duration) {
        self.0.iter_mut().for_each(|lane| lane.last_heard += deaf_for);
    }

    pub fn is_empty(&self) -> bool {
        self.0.iter().all(|lane| lane.waiting.is_empty())
    }

    pub fn pop(&mut self) -> Option<(usize, OwnedMessage)> {
        if self.0.iter().any(|lane| lane.waiting.is_empty() && lane.last_heard.elapsed() < SILENCE) {
            return None;
        }
        let lanes = self.0.iter().enumerate();
        let heads = lanes.filter_map(|(topic, lane)| Some((lane.waiting.front()?.timestamp().to_millis(), topic)));
        let (_, topic) = heads.min()?;
        Some((topic, self.0[topic].waiting.pop_front()?))
    }

    /// A topic that is now to be paused (true) or resumed.
    pub fn next_change(&mut self) -> Option<(usize, bool)> {
        let should_change = |lane: &Lane| {
            if lane.is_paused { lane.waiting.len() < MOST_WAITING / 2 } else { lane.waiting.len() > MOST_WAITING }
        };
        let topic = self.0.iter().position(should_change)?;
        let lane = &mut self.0[topic];
        (lane.is_paused, lane.last_heard) = (!lane.is_paused, Instant::now());
        Some((topic, lane.is_paused))
    }
}
