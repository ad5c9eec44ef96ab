//! The workloads that the benchmarks share, and single-purpose loops to compare the engine with.
//!
//! Events are made beforehand and sent from one thread. The clock stops when the last row has been delivered.
#![allow(missing_docs, reason = "nothing here is published")]

pub mod everyday;
pub mod loops;
mod random;
pub mod runs;
pub mod workloads;

use std::hint::black_box;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use lisep::{Clock, Config, Engine, Stats, listener};
pub use random::Random;

pub fn event_clock() -> Config {
    Config::default().clock(Clock::Event).time_unit(lisep::TimeUnit::Milliseconds)
}

pub struct Run {
    pub elapsed: Duration,
    pub rows: u64,
    /// Before the end of input.
    pub stats: Stats,
}

impl Run {
    pub fn outcome(self) -> (Duration, u64) {
        (self.elapsed, self.rows)
    }
}

/// Times `send` and the delivery of its rows, to a listener that counts them and sums their first column.
pub fn run(config: Config, rules: &str, send: impl FnOnce(&Engine)) -> Run {
    run_prepared(config, rules, |_| {}, send)
}

/// As [`run`], after `prepare`, which is not timed.
pub fn run_prepared(config: Config, rules: &str, prepare: impl FnOnce(&Engine), send: impl FnOnce(&Engine)) -> Run {
    let (engine, rows) = start(config, rules);
    prepare(&engine);
    engine.flush().expect("the engine runs");
    let started = Instant::now();
    send(&engine);
    engine.flush().expect("the engine runs");
    Run { elapsed: started.elapsed(), rows: rows(), stats: engine.stats() }
}

/// An engine with the rules, and a way to count their rows so far.
pub fn start(config: Config, rules: &str) -> (Engine, impl Fn() -> u64 + use<>) {
    let engine = Engine::init(config).expect("the settings are valid");
    let rows = Arc::new(AtomicU64::new(0));
    let (counter, mut count, mut sum) = (Arc::clone(&rows), 0, 0.0);
    let tally = listener(move |rows| {
        for row in rows {
            count += 1;
            sum += row.values()[0].as_f64().unwrap_or(0.0);
        }
        black_box(sum);
        counter.store(count, Ordering::Relaxed);
    });
    engine.create_statements(rules, [tally]).expect("the rules are valid");
    (engine, move || rows.load(Ordering::Relaxed))
}

/// The median of five timings, with its rows.
pub fn median(once: impl FnMut() -> (Duration, u64)) -> (Duration, u64) {
    median_of(5, once)
}

pub fn median_of(count: usize, mut once: impl FnMut() -> (Duration, u64)) -> (Duration, u64) {
    let mut runs: Vec<_> = (0..count).map(|_| once()).collect();
    runs.sort();
    runs[count / 2]
}

pub fn timed(work: impl FnOnce() -> u64) -> (Duration, u64) {
    let started = Instant::now();
    let rows = black_box(work());
    (started.elapsed(), rows)
}

/// A figure from `/proc/self/status`, such as `VmRSS` or `VmHWM`, in bytes.
pub fn memory(field: &str) -> u64 {
    let status = std::fs::read_to_string("/proc/self/status").expect("memory is measured on Linux");
    let line = status.lines().find(|line| line.starts_with(field));
    line.and_then(|line| line.split_whitespace().nth(1)?.parse::<u64>().ok()).expect("the field is in kB") * 1024
}
