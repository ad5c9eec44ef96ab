//! How time and memory grow with the window, the keys and the stream. Each line is a ratio within this run.
//!
//! `cargo run --release --bin scaling [windows | patterns | alarms | sharing | changes | memory]`

use std::process::Command;
use std::sync::{Arc, Barrier};
use std::time::Instant;

use lisep::{Config, Engine, Error, Stage};
use lisep_benches::workloads::*;
use lisep_benches::{Random, Run, event_clock, median, run};

const CHILD: &str = "measure-memory";

fn nanos_per_event(events: usize, once: impl Fn() -> Run) -> f64 {
    median(|| once().outcome()).0.as_nanos() as f64 / events as f64
}

fn print(what: &str, unit: &str, [small, large]: [f64; 2]) {
    println!("| {what} | {small:.1} {unit} | {large:.1} {unit} | {:.2} |", large / small);
}

fn windows() {
    let readings = readings(4_000_000);
    let statements = [
        (
            "`LAST n`, five aggregates",
            "SELECT AVG(value), MIN(value), MAX(value), STDDEV(value), COUNT(DISTINCT sensor) FROM Reading LAST {n}",
        ),
        ("`LAST d`, two aggregates", "SELECT SUM(value), MAX(value) FROM Reading LAST {n} ms"),
        ("`HOP d EVERY 100 ms`", "SELECT SUM(value), MAX(value) FROM Reading HOP {n} ms EVERY 100 ms"),
    ];
    for (name, statement) in statements {
        let cost = |size: &str| {
            nanos_per_event(readings.len(), || {
                run(event_clock(), &statement.replace("{n}", size), |engine| send_each(engine, "Reading", &readings))
            })
        };
        print(&format!("{name}: a thousand events held, then a million"), "ns", ["1000", "1000000"].map(cost));
    }
}

fn patterns() {
    let cost = |pattern: &str, seconds: u64, keys: u64| {
        let (signals, rule) = (signals(1_000_000, 3, keys, true), format!("EACH {pattern} WITHIN {seconds} s"));
        nanos_per_event(signals.len(), || {
            Some(run(event_clock(), &rule, |engine| send_signals(engine, &signals)))
                .filter(|done| done.rows == 0)
                .expect("nothing matches")
        })
    };
    for pattern in ["SEQ(E1, E4, E3) WHERE [key]", "SEQ(E1 a, E2 b, E3 c) WHERE a.key = b.key AND b.v = c.v"] {
        print(&format!("`{pattern}`: `WITHIN` 1 s, then 10 s"), "ns", [cost(pattern, 1, 100), cost(pattern, 10, 100)]);
        print("the same: 100 keys, then 1,000", "ns", [cost(pattern, 10, 100), cost(pattern, 10, 1000)]);
    }
}

/// Each device beats once in 30 s on average, at random, so that a few fall silent. The events' number is the same.
fn alarms() {
    const BEATS: u64 = 20_000_000;
    let cost = |script: &str, devices: u64| {
        let beats = || {
            let mut random = Random::default();
            (0..BEATS).map(move |n| Reading { sensor: random.pick(devices), value: 0.0, ts: n * 30_000 / devices })
        };
        nanos_per_event(BEATS as usize, || {
            run(event_clock().all_threads(0).threads(Stage::From, 1), script, |engine| {
                send_each(engine, "Reading", beats())
            })
        })
    };
    let scripts = [
        ("A heartbeat to a silence alarm", "Silent = Reading LAST 5 min HAVING COUNT(*) = 0 PER sensor IDLE 7 d"),
        (
            "The same to a count per key, which only has the cache misses",
            "SELECT COUNT(*) FROM Reading TUMBLE 1 year PER sensor",
        ),
    ];
    for (name, script) in scripts {
        print(
            &format!("{name}: a thousand devices, then a million"),
            "ns",
            [1000, 1_000_000].map(|devices| cost(script, devices)),
        );
    }
}

fn sharing() {
    let cost = |count: u64, optimise: bool| {
        let (signals, config) = (signals(count, 20, 100, false), event_clock().optimise_patterns(optimise));
        let (elapsed, rows) =
            median(|| run(config.clone(), &rte_cep(), |engine| send_signals(engine, &signals)).outcome());
        (elapsed.as_nanos() as f64 / count as f64, rows)
    };
    let (short, long, unshared) = (cost(100_000, true), cost(1_000_000, true), cost(100_000, false));
    assert_eq!(short.1, unshared.1, "sharing changed the results");
    print("rte-cep: 100,000 events, then a million", "ns", [short.0, long.0]);
    print("rte-cep: with sharing, then without", "ns", [short.0, unshared.0]);
}

/// A statement is added and the oldest removed, with an event after each, so that no work can be put off.
fn changes() {
    const ROUNDS: u64 = 20_000;
    let statements = [
        ("a filter", "SELECT value FROM Reading FILTER sensor = {n}"),
        ("a filter that feeds another", "INSERT INTO Alert SELECT value FROM Reading FILTER sensor = {n}"),
        ("a window", "SELECT AVG(value) FROM Reading TUMBLE 1 h FILTER sensor = {n}"),
        ("a rule", "EACH SEQ(Reading a, Reading b) WHERE a.sensor = {n} AND b.sensor = {n} WITHIN 1 s"),
    ];
    for (name, statement) in statements {
        let cost = |others: u64| {
            let engine = Engine::init(event_clock()).expect("the settings are valid");
            let add = |n: u64| {
                let text = statement.replace("{n}", &n.to_string());
                engine.create_statement(&text, [], Some(&format!("n{n}"))).expect("the statement is valid");
            };
            let send = |ts: u64| send_each(&engine, "Reading", [Reading { sensor: ts as _, value: 0.0, ts }]);
            let flush = || engine.flush().expect("the engine is running");
            engine.create_statement("SELECT value FROM Alert", [], None).expect("the statement is valid");
            (0..others).for_each(add);
            send(0);
            flush();
            let start = Instant::now();
            for round in 0..ROUNDS {
                add(others + round);
                send(round);
                engine.remove_statement(&format!("n{round}")).expect("it was added");
                send(round);
            }
            flush();
            start.elapsed().as_secs_f64() * 1e6 / ROUNDS as f64
        };
        print(&format!("Adding and removing {name}: among 100, then 100,000"), "µs", [100, 100_000].map(cost));
    }
}

/// Each size runs in a process of its own, whose peak resident memory is the measure.
fn memory() {
    let peak = |workload: &str, size: u64| {
        let child = Command::new(std::env::current_exe().expect("this program has a path"))
            .args([CHILD, workload, &size.to_string()])
            .output();
        String::from_utf8_lossy(&child.expect("this program can run").stdout)
            .trim()
            .parse::<f64>()
            .expect("memory is measured on Linux only")
            / 1024.0
    };
    print(
        "sliding: a million events, then ten million",
        "MB",
        [1_000_000, 10_000_000].map(|size| peak("sliding", size)),
    );
    print(
        "a stalled listener: a million events offered, then ten million",
        "MB",
        [1_000_000, 10_000_000].map(|size| peak("stalled", size)),
    );
    print(
        "`DCMPR` and `PCMPR`, 1,000 tags in flight: 100,000 tags, then a million",
        "MB",
        [100_000, 1_000_000].map(|size| peak("tags", size)),
    );
    print(
        "the same, a million tags: 1,000 in flight, then 100,000",
        "MB",
        [peak("tags", 1_000_000), peak("crowd", 1_000_000)],
    );
}

fn measure_memory(workload: &str, size: u64) {
    let mut random = Random::default();
    let readings = (0..size).map(|ts| Reading { sensor: random.pick(1000), value: random.real(), ts });
    match workload {
        "sliding" => {
            assert_eq!(run(event_clock(), SLIDING, |engine| send_each(engine, "Reading", readings)).rows, size)
        }
        "stalled" => behind_a_stalled_listener(readings),
        _ => tags(size, if workload == "tags" { 1000 } else { 100_000 }),
    }
    println!("{}", lisep_benches::memory("VmHWM") / 1024);
}

fn behind_a_stalled_listener(readings: impl Iterator<Item = Reading>) {
    let (engine, release) =
        (Engine::init(Config::default()).expect("the settings are valid"), Arc::new(Barrier::new(2)));
    let mut stall = Some(Arc::clone(&release));
    let listener = lisep::listener(move |_| _ = stall.take().map(|stall| stall.wait()));
    engine.create_statement("SELECT * FROM Reading", [listener], None).expect("the statement is valid");
    let refused =
        readings.filter(|reading| matches!(engine.try_send_event("Reading", reading), Err(Error::Full))).count();
    assert!(refused > 0, "the queue never filled");
    release.wait();
}

/// Waves of tags pass four places, and are read twice at each.
fn tags(count: u64, in_flight: u64) {
    #[derive(serde::Serialize)]
    struct Read {
        epc: u64,
        loc: u64,
        ts: u64,
    }
    let wave = |first: u64| {
        (0..8).flat_map(move |read| {
            (first..first + in_flight).map(move |epc| Read {
                epc,
                loc: read / 2,
                ts: first / in_flight * 8000 + read * 1000,
            })
        })
    };
    let rules = "Stay = DCMPR(PRIM) GAP 3 s; Path = PCMPR(Stay) UNTIL Loc = 3";
    let done = run(event_clock(), rules, |engine| {
        send_each(engine, "PRIM", (0..count).step_by(in_flight as usize).flat_map(wave))
    });
    assert_eq!(done.stats.statements[1].rows, count - in_flight, "every tag but those still in flight has its path");
}

fn main() {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    if let [child, workload, size] = &arguments[..]
        && child == CHILD
    {
        return measure_memory(workload, size.parse().expect("the size is a number"));
    }
    println!("| What grows | Before | After | Ratio |\n|---|---:|---:|---:|");
    let groups: [(&str, fn()); 6] = [
        ("windows", windows),
        ("patterns", patterns),
        ("alarms", alarms),
        ("sharing", sharing),
        ("changes", changes),
        ("memory", memory),
    ];
    groups
        .into_iter()
        .filter(|(name, _)| arguments.first().is_none_or(|chosen| chosen == name))
        .for_each(|(_, group)| group());
}
