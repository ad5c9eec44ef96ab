//! The engine through its public API. One program, so that it is linked once.

mod adapters;
mod alarms;
mod api;
mod budget;
mod calendars;
mod causes;
mod changes;
mod clocks;
mod determinism;
mod extremes;
mod habits;
mod limits;
mod losses;
mod matcher;
mod papers;
mod paths;
mod questions;
mod row_patterns;
mod shards;
mod sharing;
mod shortcuts;
mod sql;
mod stress;
mod succession;
mod twins;
mod upgrade;

use std::sync::mpsc;

use lisep::{Clock, Config, Engine, Listener, TimeUnit, listener};
use proptest::test_runner::RngSeed;
use serde_json::Value as Json;

fn threadless() -> Config {
    Config::default().all_threads(0).clock(Clock::Event).time_unit(TimeUnit::Milliseconds)
}

/// No threads; the defaults; and many threads with the smallest queues and chunks.
fn settings() -> [Config; 3] {
    [threadless(), Config::default().clock(Clock::Event), threadless().all_threads(3).all_queues(1).chunk(1)]
}

fn seeded(cases: u32) -> proptest::test_runner::Config {
    proptest::test_runner::Config {
        cases,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Default::default()
    }
}

/// A listener that passes on each row as its statement's name and its values.
fn recorder() -> (Listener, mpsc::Receiver<(String, Vec<Json>)>) {
    let (sender, rows) = mpsc::channel();
    let values = |row: lisep::Row| row.values().iter().map(|value| serde_json::to_value(value).unwrap()).collect();
    (
        listener(move |rows| rows.iter().for_each(|row| drop(sender.send((row.statement().to_string(), values(row)))))),
        rows,
    )
}

/// Runs a script over events that have their type in `_type`, to the end of input.
fn run(config: Config, script: &str, events: &[Json]) -> Vec<(String, Vec<Json>)> {
    let (engine, (listener, rows)) = (Engine::init(config).unwrap(), recorder());
    engine.create_statements(script, [listener]).unwrap();
    events.iter().for_each(|event| engine.send_event(event["_type"].as_str().unwrap(), event).unwrap());
    engine.clean_up().unwrap();
    rows.try_iter().collect()
}

/// The first column of the rows so far, as one JSON list.
fn firsts(rows: &mpsc::Receiver<(String, Vec<Json>)>) -> Json {
    rows.try_iter().map(|(_, mut values)| values.remove(0)).collect()
}
