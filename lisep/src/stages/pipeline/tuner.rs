//! Self-tuning (LiSEP §5.6): applies what `seda`'s controllers make of the stages' load.
//!
//! The pump calls it between chunks, so it needs no thread and an idle engine spends nothing on it.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use seda::{BatchController, Scaling, ThreadController};

use super::router::Routed;
use crate::data::{Events, Item};
use crate::model::{Config, Stage, cores};

use crate::stages::entrance::{Counts, Entrance};
use crate::stages::from::CrewLoad;
use crate::value::Value;

const PERIOD: Duration = Duration::from_millis(20);
const TIME_PER_CHUNK: Duration = Duration::from_millis(2);
const SMALLEST_CHUNK: usize = 64;

pub struct Tuner {
    after_from: Arc<[seda::Stage<Routed>]>,
    crew: Arc<CrewLoad>,
    threads: ThreadController,
    chunks: BatchController,
    last_step: Instant,
    last_service: Vec<Duration>,
    last_counts: Counts,
    last_meetings: u64,
    /// Since the last step.
    events: u64,
    bytes: usize,
}

impl Tuner {
    pub fn new(after_from: Arc<[seda::Stage<Routed>]>, crew: Arc<CrewLoad>) -> Self {
        Self {
            threads: ThreadController::new(
                [Scaling::Parallel].repeat(after_from.len()).into_iter().chain([Scaling::Serial]),
                cores(),
            ),
            chunks: BatchController::new(TIME_PER_CHUNK, SMALLEST_CHUNK),
            last_step: Instant::now(),
            last_service: vec![Duration::ZERO; after_from.len() + 1],
            last_counts: Counts::default(),
            events: 0,
            bytes: 0,
            after_from,
            crew,
            last_meetings: 0,
        }
    }

    pub fn after_chunk(&mut self, config: &Config, entrance: &Entrance, chunk: &Events) {
        self.events += chunk.items.len() as u64;
        self.bytes += chunk.items.len() * size_of::<Item>() + chunk.values.len() * size_of::<Value>();
        if self.last_step.elapsed() >= PERIOD && self.events > 0 {
            self.step(config, entrance);
        }
    }

    fn step(&mut self, config: &Config, entrance: &Entrance) {
        let gate = entrance.lock();
        let (counts, Some(mut from)) = (gate.counts(), gate.load_of_from()) else { return };
        drop(gate);
        self.crew.add_to(&mut from);
        let readings: Vec<_> = [from].into_iter().chain(self.after_from.iter().map(seda::Stage::metrics)).collect();
        let elapsed = std::mem::replace(&mut self.last_step, Instant::now()).elapsed();
        // A sender that is not waiting for room is taken to be using a core.
        let sending = elapsed.saturating_sub(counts.blocked - self.last_counts.blocked);
        let meetings = self.crew.meetings.load(Relaxed);
        let has_shards_at_work = std::mem::replace(&mut self.last_meetings, meetings) < meetings;
        self.threads.set_scaling(0, if has_shards_at_work { Scaling::Parallel } else { Scaling::Serial });
        if let Some(layout) = self.threads.step(elapsed, sending, &readings) {
            log::debug!("threads, from From on: {layout:?}");
            self.crew.threads.store(layout[0].clamp(1, config.shards()), Relaxed);
            for (stage, threads) in self.after_from.iter().zip(&layout[1..]) {
                stage
                    .resize(*threads)
                    .unwrap_or_else(|error| log::warn!("{} keeps its threads: {error}", stage.name()));
            }
        }
        let service: Vec<_> = readings.iter().map(|reading| reading.service).collect();
        let slowest = service.iter().zip(&self.last_service).map(|(now, last)| *now - *last).max().unwrap_or_default();
        let (events, bytes) = (std::mem::take(&mut self.events), std::mem::take(&mut self.bytes));
        let per_chunk = config.queue_memory / (config.queue_of(Stage::From) + 2);
        let most = (per_chunk / (bytes / events as usize)).min(config.chunk);
        entrance.lock().set_chunk_size(self.chunks.step(events, slowest, most));
        (self.last_service, self.last_counts) = (service, counts);
    }
}
