//! SEDA's resource controllers: how many threads each stage of a pipeline gets, and how much goes into one item.
//!
//! They are plain values. The caller takes the readings and applies the answers, so a test can drive them with any
//! clock and any number of cores.

use std::time::Duration;

use crate::Metrics;

/// A pool is sized to be this busy, so one that is saturated can nearly double at each step.
const AIMED_UTILISATION: f64 = 0.6;
/// A layout with fewer threads is preferred if it is within this factor of the quickest.
const TOLERANCE: f64 = 1.05;
/// More threads must promise to cut the time to this share.
const WORTHWHILE: f64 = 0.93;
/// A pool that is less busy than this is not what holds the pipeline back.
const SATURATED: f64 = 0.75;
/// There is a backlog if items waited this long in all, as a share of the reading's time.
const BACKLOG: f64 = 0.5;
const READINGS_BEFORE_SHRINKING: u32 = 3;

/// What a [`ThreadController`] may do with a stage.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Scaling {
    /// It has no thread or one.
    Serial,
    /// Its threads work side by side.
    Parallel,
}

/// Moves threads to the bottleneck of a pipeline, and takes them back when they are not needed.
///
/// It goes by service and waiting time. A stage with no threads adds its service to the stage before it, and time
/// spent blocked downstream counts for nothing. The first stage always keeps a thread.
///
/// ```
/// use std::time::Duration;
/// use seda::{Metrics, Scaling, ThreadController};
///
/// let mut controller = ThreadController::new([Scaling::Serial, Scaling::Parallel], 4);
/// let (second, mut read, mut work) = (Duration::from_secs(1), Metrics::default(), Metrics::default());
/// (read.threads, read.wait, work.service) = (1, second, second);
/// assert_eq!(controller.step(second, Duration::ZERO, &[read, work]), Some(vec![1, 2]));
/// ```
#[derive(Debug, Clone)]
pub struct ThreadController {
    stages: Vec<Scaling>,
    cores: usize,
    last: Vec<Metrics>,
    readings_with_a_surplus: u32,
}

impl ThreadController {
    /// For stages that each send to the next. No pool gets more threads than `cores`, and no thread is added once
    /// the cores are all busy.
    pub fn new(stages: impl IntoIterator<Item = Scaling>, cores: usize) -> Self {
        let stages: Vec<_> = stages.into_iter().collect();
        Self { last: vec![Metrics::default(); stages.len()], stages, cores: cores.max(1), readings_with_a_surplus: 0 }
    }

    /// For a stage whose work has changed its nature.
    ///
    /// # Panics
    /// If there is no such stage.
    pub fn set_scaling(&mut self, stage: usize, scaling: Scaling) {
        self.stages[stage] = scaling;
    }

    /// Takes each stage's [`metrics`](crate::Stage::metrics), `elapsed` after the last step, and returns new pool
    /// sizes if they should change. `other_work` is the processor time that others, such as senders, took meanwhile.
    ///
    /// # Panics
    /// If there is not one reading per stage.
    pub fn step(&mut self, elapsed: Duration, other_work: Duration, readings: &[Metrics]) -> Option<Vec<usize>> {
        assert_eq!(readings.len(), self.stages.len(), "a controller takes one reading per stage");
        let since_last = |time: fn(&Metrics) -> Duration| -> Vec<f64> {
            let pairs = readings.iter().zip(&self.last);
            pairs.map(|(now, last)| time(now).saturating_sub(time(last)).as_secs_f64()).collect()
        };
        let (service, waits, elapsed) = (since_last(|of| of.service), since_last(|of| of.wait), elapsed.as_secs_f64());
        self.last = readings.to_vec();
        let current: Vec<usize> = readings.iter().map(|reading| reading.threads).collect();
        let on_all_cores = (service.iter().sum::<f64>() + other_work.as_secs_f64()) / self.cores as f64;
        let quickest = self.time(&service, &vec![self.cores; service.len()]).max(on_all_cores);
        let proposal = self.fewest_threads(&service, (quickest * TOLERANCE).max(elapsed * AIMED_UTILISATION));

        let time_of = |threads: &[usize]| self.time(&service, threads).max(on_all_cores);
        let has_backlog = waits.iter().any(|wait| *wait > elapsed * BACKLOG);
        let is_saturated = self.time(&service, &current) > elapsed * SATURATED;
        let is_quicker = has_backlog && is_saturated && time_of(&proposal) < time_of(&current) * WORTHWHILE;
        let is_smaller = proposal.iter().sum::<usize>() < current.iter().sum();
        self.readings_with_a_surplus = if is_smaller { self.readings_with_a_surplus + 1 } else { 0 };
        (is_quicker || self.readings_with_a_surplus >= READINGS_BEFORE_SHRINKING).then(|| {
            self.readings_with_a_surplus = 0;
            proposal
        })
    }

    /// How long a stage's pool takes over its own service and that of the threadless stages that it calls in order.
    fn time_of_run(&self, head: usize, service: &[f64], threads: usize) -> f64 {
        let (all, followers) = (service.iter().sum::<f64>(), service[1..].iter().sum::<f64>());
        if self.stages[head] == Scaling::Serial { all } else { (all / threads.max(1) as f64).max(followers) }
    }

    /// That of the slowest pool.
    fn time(&self, service: &[f64], threads: &[usize]) -> f64 {
        let (mut slowest, mut end) = (0.0, service.len());
        for head in (0..service.len()).rev().filter(|head| *head == 0 || (threads[*head] > 0 && service[*head] > 0.0)) {
            slowest = self.time_of_run(head, &service[head..end], threads[head]).max(slowest);
            end = head;
        }
        slowest
    }

    fn fewest_threads(&self, service: &[f64], most_time: f64) -> Vec<usize> {
        // `best[n]` is the smallest layout of the first n stages.
        let mut best: Vec<Vec<usize>> = vec![Vec::new()];
        for end in 1..=service.len() {
            let with_last_pool_at = |head: usize| {
                let is_enough = |threads: &usize| self.time_of_run(head, &service[head..end], *threads) <= most_time;
                let mut layout = best[head].clone();
                layout.push((1..=self.cores).find(is_enough)?);
                layout.resize(end, 0);
                Some(layout)
            };
            // Items may skip a stage, and its threads then take nothing off the one before it.
            let heads = (0..end).rev().filter(|head| *head == 0 || service[*head] > 0.0);
            let smallest = heads.filter_map(with_last_pool_at).min_by_key(|layout| layout.iter().sum::<usize>());
            best.push(smallest.unwrap_or_else(|| [&best[end - 1][..], &[1]].concat()));
        }
        best.pop().unwrap_or_default()
    }
}

/// Sizes the items of a pipeline: large enough to make light of the cost of a hand-over, and small enough that the
/// slowest stage answers soon and that all its threads have one.
#[derive(Debug, Clone)]
pub struct BatchController {
    aim: Duration,
    least: usize,
    size: usize,
}

impl BatchController {
    /// It aims at items that the slowest stage serves in `aim`, of at least `least` units.
    pub fn new(aim: Duration, least: usize) -> Self {
        Self { aim, least: least.max(1), size: usize::MAX }
    }

    /// Takes the time in which the slowest stage has served `units` since the last step, and returns the size of the
    /// next items, which is at most `most`, such as what a memory budget allows.
    pub fn step(&mut self, units: u64, service: Duration, most: usize) -> usize {
        if units > 0 {
            let fitting = (units as f64 * self.aim.as_secs_f64() / service.as_secs_f64().max(1e-9)) as usize;
            // It grows by steps, since a few cheap units say little of the next.
            self.size = fitting.min(self.size.saturating_mul(4));
        }
        self.size = self.size.max(self.least).min(most.max(1));
        self.size
    }
}
