//! The RTE-CEP paper's section 7: fifty rules with a common part, by input size, with sharing on and off.
//!
//! The two groups time the same runs, and count input events and complex events.
#![allow(missing_docs, reason = "criterion's macros make public functions")]

use std::time::Duration;

use criterion::{BenchmarkId, Criterion, SamplingMode, Throughput, criterion_group, criterion_main};
use lisep_benches::workloads::{rte_cep, send_signals, signals};
use lisep_benches::{event_clock, run};

fn detection(criterion: &mut Criterion) {
    for counts_matches in [false, true] {
        let mut group =
            criterion.benchmark_group(if counts_matches { "rte-cep, complex events" } else { "rte-cep, events" });
        group.sampling_mode(SamplingMode::Flat).sample_size(10).warm_up_time(Duration::from_millis(200));
        for (name, count) in [("unshared", 100_000), ("shared", 100_000), ("shared", 300_000), ("shared", 1_000_000)] {
            let (signals, config) = (signals(count, 20, 100, false), event_clock().optimise_patterns(name == "shared"));
            let once = || run(config.clone(), &rte_cep(), |engine| send_signals(engine, &signals));
            group.throughput(Throughput::Elements(if counts_matches { once().rows } else { count }));
            group.bench_function(BenchmarkId::new(name, count), |bencher| {
                bencher.iter_custom(|runs| (0..runs).map(|_| once().elapsed).sum())
            });
        }
    }
}

criterion_group!(benches, detection);
criterion_main!(benches);
