//! Each workload on the engine, at its default settings, beside its single-purpose loop. Row counts must agree.
//!
//! `cargo run --release --bin ratios [WORKLOAD]`

use lisep::{Config, Engine};
use lisep_benches::workloads::*;
use lisep_benches::{event_clock, loops, median, run, timed};

fn compare(name: &str, events: usize, config: &Config, rules: &str, send: impl Fn(&Engine), plain: impl Fn() -> u64) {
    let (engine_time, rows) = median(|| run(config.clone(), rules, &send).outcome());
    let (loop_time, loop_rows) = median(|| timed(&plain));
    assert_eq!(rows, loop_rows, "{name}: the engine and the loop disagree");
    let [engine, plain] = [engine_time, loop_time].map(|time| events as f64 / time.as_secs_f64() / 1e6);
    println!("| {name} | {rows} | {engine:.1} | {plain:.0} | 1/{:.1} |", plain / engine);
}

fn main() {
    let is_chosen = |name: &str| std::env::args().nth(1).is_none_or(|chosen| chosen == name);
    let (system, event) = (Config::default(), event_clock());
    println!("| Workload | Rows | Engine, M events/s | Loop, M events/s | Ratio |\n|---|---:|---:|---:|---:|");
    if is_chosen("filter") {
        let (orders, rules) = (orders(5_000_000), filter(100, 20));
        let plain = || loops::filter(&orders, 100, 20.0);
        compare("filter", orders.len(), &system, &rules, |engine| send_each(engine, "Order", &orders), plain);
        let by_slice = |engine: &Engine| {
            engine.sender("Order").and_then(|sender| sender.send_slice(&orders)).expect("the events are valid")
        };
        compare("filter, by slice", orders.len(), &system, &rules, by_slice, plain);
    }
    if is_chosen("join") {
        let pairs = paid_orders(1_000_000);
        compare(
            "join",
            2 * pairs.len(),
            &system,
            &join(100, 50, EQUALITY),
            |engine| send_paid_orders(engine, &pairs),
            || loops::join(&pairs, 100, 50.0),
        );
    }
    if is_chosen("sliding") {
        let readings = readings(5_000_000);
        compare(
            "sliding",
            readings.len(),
            &event,
            SLIDING,
            |engine| send_each(engine, "Reading", &readings),
            || loops::sliding(&readings),
        );
    }
    if is_chosen("sequence") {
        let signals = signals(3_000_000, 3, 1000, true);
        compare(
            "sequence",
            signals.len(),
            &event,
            SEQUENCE,
            |engine| send_signals(engine, &signals),
            || loops::sequence(&signals),
        );
    }
    if is_chosen("shared-rules") {
        let signals = signals(1_000_000, 20, 100, false);
        compare(
            "shared-rules",
            signals.len(),
            &event,
            &shared_rules(),
            |engine| send_signals(engine, &signals),
            || loops::shared_rules(&signals),
        );
    }
    for count in [1000, 10_000].into_iter().filter(|_| is_chosen("many-rules")) {
        let (ticks, name) = (ticks(5_000_000, count), format!("many-rules, {count}"));
        compare(
            &name,
            ticks.len(),
            &system,
            &many_rules(count),
            |engine| send_each(engine, "Tick", &ticks),
            || loops::many_rules(&ticks, count),
        );
    }
}
