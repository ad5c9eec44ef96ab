//! Snapshots that version 1 of the format wrote, each after the number of events in its name.

use std::ops::Range;

use lisep::{Engine, Stage};
use serde_json::{Value as Json, json};

use crate::{recorder, shards, threadless};

fn send(engine: &Engine, numbers: Range<u64>) {
    for number in numbers {
        let pick = |salt: u64, choices: u64| ((number * 8 + salt).pow(3) * 7919 % 1_000_003) % choices;
        let (x, t) =
            ((pick(1, 6) > 0).then(|| pick(2, 1000) as f64 / 7.0), format!("a text of some length {}", pick(3, 5)));
        let event = json!({"k": pick(4, 4), "g": pick(5, 3), "n": pick(6, 100), "x": x, "t": t, "ts": number * 3});
        engine.send_event("A", &event).unwrap();
    }
}

#[test]
fn windows_go_on_as_if_they_had_never_stopped() {
    go_on("version-1", include_str!("version-1/windows.epl"), 400, send);
}

#[test]
fn joins_tables_patterns_and_contexts_go_on_split_by_key() {
    go_on("version-1/keyed", shards::RULES, 3000, |engine, numbers| shards::send(engine, 0, numbers));
}

fn go_on(folder: &str, rules: &str, events: u64, send: fn(&Engine, Range<u64>)) {
    let folder = std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/engine").join(folder);
    let snapshots = folder.read_dir().unwrap().map(|entry| entry.unwrap().path());
    let snapshots: Vec<_> = snapshots.filter(|path| path.extension().is_some_and(|own| own == "snapshot")).collect();
    assert!(!snapshots.is_empty());
    for path in snapshots {
        let sent: u64 = path.file_stem().unwrap().to_str().unwrap().parse().unwrap();
        let config = threadless().track_causes(sent % 2 == 1);
        let ((listener, unbroken), engine) = (recorder(), Engine::init(config.clone()).unwrap());
        engine.create_statements(rules, [listener]).unwrap();
        send(&engine, 0..sent);
        assert!(unbroken.try_iter().count() > 0);
        send(&engine, sent..events);
        engine.clean_up().unwrap();

        let (listener, resumed) = recorder();
        let engine =
            Engine::restore(config.clone().threads(Stage::From, 4), &std::fs::read(&path).unwrap(), [listener.clone()])
                .unwrap();
        send(&engine, sent..sent + 5);
        let engine = Engine::restore(config, &engine.snapshot().unwrap(), [listener]).unwrap();
        send(&engine, sent + 5..events);
        engine.clean_up().unwrap();
        for row in unbroken.try_iter() {
            assert_eq!(resumed.try_recv().map(rounded), Ok(rounded(row)), "after {sent}");
        }
        assert_eq!(resumed.try_iter().count(), 0);
    }
}

/// A migration adds a hopping window's values up anew, which can change the last digit of a `STDDEV`.
fn rounded((statement, values): (String, Vec<Json>)) -> (String, Vec<String>) {
    let show = |own: Json| own.as_f64().filter(|_| own.is_f64()).map_or(own.to_string(), |own| format!("{own:.11e}"));
    (statement, values.into_iter().map(show).collect())
}
