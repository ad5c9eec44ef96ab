//! The controllers, on a simulated clock and simulated cores.

use std::time::Duration;

use seda::Scaling::{Parallel, Serial};
use seda::{BatchController, Metrics, Scaling, ThreadController};

const STAGES: [Scaling; 4] = [Serial, Parallel, Parallel, Serial];
const TICK: Duration = Duration::from_millis(20);

/// Microseconds of service per item at each stage.
type Costs = [f64; 4];

struct Pipeline {
    cores: usize,
    metrics: Vec<Metrics>,
    controller: ThreadController,
}

/// Items a microsecond. Threads beyond the cores cost a little each.
fn capacity(costs: Costs, threads: &[usize], cores: usize) -> f64 {
    let mut slowest = costs.iter().sum::<f64>() / cores as f64;
    for head in (0..4).filter(|stage| threads[*stage] > 0 && costs[*stage] > 0.0) {
        let inline: f64 = (head + 1..4)
            .take_while(|stage| threads[*stage] == 0 || costs[*stage] == 0.0)
            .map(|stage| costs[stage])
            .sum();
        let workers = if STAGES[head] == Serial { 1 } else { threads[head] };
        slowest = slowest.max(inline).max((costs[head] + inline) / workers as f64);
    }
    1.0 / slowest / (1.0 + 0.01 * threads.iter().sum::<usize>().saturating_sub(cores) as f64)
}

impl Pipeline {
    fn new(cores: usize) -> Self {
        let mut metrics = vec![Metrics::default(); 4];
        metrics[0].threads = 1;
        Self { cores, metrics, controller: ThreadController::new(STAGES, cores) }
    }

    fn threads(&self) -> Vec<usize> {
        self.metrics.iter().map(|stage| stage.threads).collect()
    }

    /// Returns how often the layout changed.
    fn run(&mut self, ticks: usize, costs: Costs, offered: f64) -> usize {
        let mut changes = 0;
        for _ in 0..ticks {
            let rate = capacity(costs, &self.threads(), self.cores).min(offered);
            for (stage, cost) in self.metrics.iter_mut().zip(costs) {
                let service = TICK.mul_f64(rate * cost);
                stage.service += service;
                if rate < offered {
                    stage.wait += TICK * 4;
                    stage.blocked += (TICK * stage.threads as u32).saturating_sub(service);
                }
            }
            if let Some(layout) = self.controller.step(TICK, Duration::ZERO, &self.metrics) {
                assert!(layout[0] == 1 && layout[3] <= 1 && layout.iter().all(|threads| *threads <= self.cores));
                self.metrics.iter_mut().zip(layout).for_each(|(stage, threads)| stage.threads = threads);
                changes += 1;
            }
        }
        changes
    }
}

#[test]
fn threads_follow_a_shifting_bottleneck_and_then_hold_still() {
    let phases = [
        [1.0, 0.0, 0.1, 0.1],
        [0.1, 40.0, 0.2, 0.1],
        [0.5, 0.0, 0.5, 9.0],
        [0.1, 10.0, 20.0, 0.1],
        [1.0; 4],
        [1.0, 0.0, 0.0, 1.2],
    ];
    for cores in [2, 3, 4, 8, 16, 32, 64] {
        let mut pipeline = Pipeline::new(cores);
        for costs in phases {
            pipeline.run(20, costs, f64::MAX);
            let layouts = (0..=cores).flat_map(|a| (0..=cores).flat_map(move |b| [[1, a, b, 0], [1, a, b, 1]]));
            let best = layouts.map(|layout| capacity(costs, &layout, cores)).fold(0.0, f64::max);
            let threads = pipeline.threads();
            assert!(capacity(costs, &threads, cores) >= 0.85 * best, "{cores} cores, {costs:?}: {threads:?}");
            assert!(threads.iter().sum::<usize>() <= cores + 2, "{cores} cores, {costs:?}: {threads:?}");
            assert_eq!(pipeline.run(20, costs, f64::MAX), 0, "{cores} cores, {costs:?}");
        }
    }
}

#[test]
fn a_stage_that_is_only_blocked_downstream_gets_no_threads() {
    let mut pipeline = Pipeline::new(64);
    pipeline.run(20, [0.1, 0.1, 0.1, 50.0], f64::MAX);
    assert_eq!(pipeline.threads()[1..3], [0, 0]);
}

#[test]
fn threads_are_given_back_when_the_load_falls() {
    let (mut pipeline, costs) = (Pipeline::new(16), [0.1, 40.0, 0.2, 0.1]);
    pipeline.run(20, costs, f64::MAX);
    assert!(pipeline.threads()[1] >= 14);
    pipeline.run(5, costs, 0.001);
    assert_eq!(pipeline.threads(), [1, 0, 0, 0]);
}

#[test]
fn batches_follow_the_cost_of_a_unit_within_their_bounds() {
    let (mut controller, millisecond) = (BatchController::new(Duration::from_millis(1), 16), Duration::from_millis(1));
    assert_eq!(controller.step(1_000_000, millisecond, 2048), 2048);
    assert_eq!(controller.step(1000, millisecond * 10, 2048), 100);
    assert_eq!(controller.step(1, millisecond * 1000, 2048), 16);
    assert_eq!(controller.step(0, Duration::ZERO, 2048), 16);
    assert_eq!(controller.step(1_000_000, millisecond, 2048), 64);
    assert_eq!(controller.step(1_000_000, millisecond, 8), 8);
}

fn step_with(controller: &mut ThreadController, service: [Duration; 2]) -> Option<Vec<usize>> {
    let mut readings = [Metrics::default(), Metrics::default()];
    (readings[0].threads, readings[0].wait, readings[0].service, readings[1].service) =
        (1, TICK, service[0], service[1]);
    controller.step(TICK, Duration::ZERO, &readings)
}

#[test]
fn a_pool_with_time_to_spare_gets_no_help_whatever_waits() {
    assert_eq!(step_with(&mut ThreadController::new([Serial; 2], 4), [TICK / 3; 2]), None);
    assert_eq!(step_with(&mut ThreadController::new([Serial; 2], 4), [TICK / 2; 2]), Some(vec![1, 1]));
}

#[test]
fn a_stage_that_has_turned_serial_gets_one_thread() {
    let mut controller = ThreadController::new([Serial, Parallel], 4);
    assert_eq!(step_with(&mut controller.clone(), [TICK / 4, TICK]), Some(vec![1, 2]));
    controller.set_scaling(1, Serial);
    assert_eq!(step_with(&mut controller, [TICK / 4, TICK]), Some(vec![1, 1]));
}
