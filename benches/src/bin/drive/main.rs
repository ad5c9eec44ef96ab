//! Runs one workload on the engine or on its loop, and prints its figures as a line of JSON, for `compare.py`.
//!
//! `drive (lisep | loop) WORKLOAD EVENTS [NUMBER]…`

mod checkpoint;
mod cores;
mod durable;
mod everyday;
mod frames;
mod latency;
mod memory;
mod runs;
mod shifting;

use std::time::{Duration, Instant};

use lisep::{Config, Engine, Stage};
use lisep_benches::workloads::*;
use lisep_benches::{event_clock, loops, median, memory, run, timed};

struct Driver {
    is_loop: bool,
    events: u64,
}

impl Driver {
    fn measure(&self, config: Config, rules: &str, send: impl Fn(&Engine), plain: impl Fn() -> u64) {
        self.print(median(|| if self.is_loop { timed(&plain) } else { run(config.clone(), rules, &send).outcome() }));
    }

    fn print(&self, (elapsed, rows): (Duration, u64)) {
        println!(r#"{{"events": {}, "rows": {rows}, "seconds": {}}}"#, self.events, elapsed.as_secs_f64());
    }
}

fn create(count: u64) {
    let (rules, engine) = (many_rules(count), Engine::init(Config::default()).expect("the settings are valid"));
    let (before, started) = (memory("VmRSS"), Instant::now());
    engine.create_statements(&rules, [lisep::listener(|_| {})]).expect("the rules are valid");
    // The first event builds the filter index.
    send_each(&engine, "Tick", ticks(1, count));
    engine.flush().expect("the engine runs");
    let (seconds, bytes) = (started.elapsed().as_secs_f64(), memory("VmRSS") - before);
    println!(r#"{{"create_seconds": {seconds}, "create_bytes": {bytes}}}"#);
}

fn main() {
    let args: Vec<String> = std::env::args().skip(1).collect();
    let [engine, workload, _, ..] = &args[..] else {
        panic!("usage: drive (lisep | loop) WORKLOAD EVENTS [NUMBER]…")
    };
    let number = |at: usize, default: u64| args.get(at).map_or(default, |text| text.parse().expect("a number"));
    let (events, system, event) = (number(2, 0), Config::default(), event_clock());

    let driver = Driver { is_loop: engine == "loop", events };
    match workload.as_str() {
        "filter" | "filter-by-slice" | "senders" => {
            let (orders, batch, below) = (orders(events), number(3, 100) as usize, number(4, 20) as u32);
            let send = |engine: &Engine| match workload.as_str() {
                "filter" => send_each(engine, "Order", &orders),
                "senders" => std::thread::scope(|scope| {
                    for own in orders.chunks(orders.len().div_ceil(number(5, 1) as usize)) {
                        scope.spawn(move || send_each(engine, "Order", own));
                    }
                }),
                _ => {
                    engine.sender("Order").and_then(|sender| sender.send_slice(&orders)).expect("the events are valid")
                }
            };
            driver.measure(system, &filter(batch, below), send, || loops::filter(&orders, batch, below.into()));
        }
        "join" | "nested-loop" => {
            let (pairs, batch, below) = (paid_orders(events / 2), number(3, 100) as usize, number(4, 50) as u32);
            let config = if args.len() > 5 { system.threads(Stage::Join, number(5, 0) as usize) } else { system };
            let rules = join(batch, below, if workload == "join" { EQUALITY } else { INEQUALITY });
            driver.measure(
                config,
                &rules,
                |engine| send_paid_orders(engine, &pairs),
                || loops::join(&pairs, batch, below.into()),
            );
        }
        "sliding" => {
            let readings = readings(events);
            driver.measure(
                event,
                SLIDING,
                |engine| send_each(engine, "Reading", &readings),
                || loops::sliding(&readings),
            );
        }
        "sequence" => {
            let signals = signals(events, 3, 1000, true);
            driver.measure(event, SEQUENCE, |engine| send_signals(engine, &signals), || loops::sequence(&signals));
        }
        "shared-rules" => {
            let signals = signals(events, 20, 100, false);
            driver.measure(
                event,
                &shared_rules(),
                |engine| send_signals(engine, &signals),
                || loops::shared_rules(&signals),
            );
        }
        "rte-cep" => {
            let (signals, config) = (signals(events, 20, 100, false), event.optimise_patterns(number(3, 1) == 1));
            driver.measure(config, &rte_cep(), |engine| send_signals(engine, &signals), || panic!("it has no loop"));
        }
        "many-rules" => {
            let (count, ticks) = (number(3, 1000), ticks(events, number(3, 1000)));
            driver.measure(
                system,
                &many_rules(count),
                |engine| send_each(engine, "Tick", &ticks),
                || loops::many_rules(&ticks, count),
            );
        }
        "create" => create(events),
        "checkpoint" => checkpoint::measure(events),
        "cores" | "cores-queued" => cores::measure(&args[4], events, number(3, 1) as usize, workload == "cores-queued"),
        "durable" => durable::measure(events),
        "frames" => frames::measure(&driver, &args[3]),
        "memory" => memory::measure(number(3, 0) as usize, events),
        "shifting" => shifting::measure(),
        "latency" => latency::measure(if number(3, 1) == 0 { system.all_threads(0) } else { system }, events),
        "write-orders" => orders(events).iter().for_each(|Order { id, customer_code, dept, amount }| {
            println!(
                r#"{{"_type":"Order","id":{id},"customerCode":"{customer_code}","dept":"{dept}","amount":{amount:?}}}"#
            );
        }),
        "write-everyday" => everyday::write(events).expect("the output is open"),
        "write-trades" => runs::write(events, number(3, 3)).expect("the output is open"),
        other => {
            if let Some(rules) = lisep_benches::runs::rules(other) {
                return runs::measure(&driver, &rules, number(3, 1) > 0, number(4, 3));
            }
            let rules = lisep_benches::everyday::rules(other);
            let rules = rules.unwrap_or_else(|| panic!("there is no workload {other}"));
            everyday::measure(&driver, other, &rules, number(3, 1) > 0, number(4, 3) as usize);
        }
    }
}
