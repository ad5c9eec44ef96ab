//! The LiSEP paper's section 6, on its 120,000 events, with the single-purpose loops beside the engine.
#![allow(missing_docs, reason = "criterion's macros make public functions")]

use std::time::Duration;

use criterion::measurement::WallTime;
use criterion::{BenchmarkGroup, BenchmarkId, Criterion, SamplingMode, Throughput, criterion_group, criterion_main};
use lisep::{Config, Engine, Stage};
use lisep_benches::workloads::*;
use lisep_benches::{loops, run};

const EVENTS: u64 = 120_000;

fn group<'a>(criterion: &'a mut Criterion, name: &str) -> BenchmarkGroup<'a, WallTime> {
    let mut group = criterion.benchmark_group(name);
    group.throughput(Throughput::Elements(EVENTS)).sampling_mode(SamplingMode::Flat).sample_size(10);
    group.warm_up_time(Duration::from_millis(200)).measurement_time(Duration::from_secs(1));
    group
}

fn bench_engine(
    group: &mut BenchmarkGroup<WallTime>,
    id: BenchmarkId,
    config: &Config,
    rules: &str,
    send: impl Fn(&Engine),
) {
    group.bench_function(id, |bencher| {
        bencher.iter_custom(|runs| (0..runs).map(|_| run(config.clone(), rules, &send).elapsed).sum())
    });
}

/// Every batch size with every selectivity, which is the percentage of orders that pass.
fn grid() -> impl Iterator<Item = (usize, u32, String)> {
    [10, 25, 50, 100, 200]
        .into_iter()
        .flat_map(|batch| [20, 40, 60, 80].map(|percent| (batch, percent, format!("batch {batch}, {percent}%"))))
}

fn filtering(criterion: &mut Criterion) {
    let (mut group, orders) = (group(criterion, "filtering"), orders(EVENTS));
    for (batch, percent, label) in grid() {
        let send = |engine: &Engine| send_each(engine, "Order", &orders);
        bench_engine(&mut group, BenchmarkId::new("engine", &label), &Config::default(), &filter(batch, percent), send);
        group.bench_function(BenchmarkId::new("loop", &label), |bencher| {
            bencher.iter(|| loops::filter(&orders, batch, percent.into()))
        });
    }
}

fn correlation(criterion: &mut Criterion) {
    let (mut group, pairs) = (group(criterion, "correlation"), paid_orders(EVENTS / 2));
    for (batch, percent, label) in grid() {
        let send = |engine: &Engine| send_paid_orders(engine, &pairs);
        bench_engine(
            &mut group,
            BenchmarkId::new("engine", &label),
            &Config::default(),
            &join(batch, percent, EQUALITY),
            send,
        );
        group.bench_function(BenchmarkId::new("loop", &label), |bencher| {
            bencher.iter(|| loops::join(&pairs, batch, percent.into()))
        });
    }
}

fn join_threads(criterion: &mut Criterion) {
    let (mut group, pairs) = (group(criterion, "join threads"), paid_orders(EVENTS / 2));
    for (name, on) in [("equality", EQUALITY), ("inequality", INEQUALITY)] {
        for threads in [1, 2, 4] {
            let config = Config::default().threads(Stage::Join, threads);
            bench_engine(&mut group, BenchmarkId::new(name, threads), &config, &join(100, 50, on), |engine| {
                send_paid_orders(engine, &pairs)
            });
        }
    }
}

criterion_group!(benches, filtering, correlation, join_threads);
criterion_main!(benches);
