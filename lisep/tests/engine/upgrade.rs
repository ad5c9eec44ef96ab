//! Snapshots that version 1 of the format wrote of `version-1/windows.epl`, each after the number of events in its name.

use std::ops::Range;

use lisep::{Config, Engine};
use serde_json::json;

use crate::{recorder, threadless};

const EVENTS: u64 = 400;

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
    let folder = std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/engine/version-1");
    let snapshots = folder.read_dir().unwrap().map(|entry| entry.unwrap().path());
    let snapshots: Vec<_> = snapshots.filter(|path| path.extension().unwrap() == "snapshot").collect();
    assert!(!snapshots.is_empty());
    for path in snapshots {
        let sent: u64 = path.file_stem().unwrap().to_str().unwrap().parse().unwrap();
        let config: Config = threadless().track_causes(sent % 2 == 1);
        let ((listener, unbroken), engine) = (recorder(), Engine::init(config.clone()).unwrap());
        engine.create_statements(include_str!("version-1/windows.epl"), [listener]).unwrap();
        send(&engine, 0..sent);
        assert!(unbroken.try_iter().count() > 0);
        send(&engine, sent..EVENTS);
        engine.clean_up().unwrap();

        let (listener, resumed) = recorder();
        let engine = Engine::restore(config.clone(), &std::fs::read(&path).unwrap(), [listener.clone()]).unwrap();
        send(&engine, sent..sent + 5);
        let engine = Engine::restore(config, &engine.snapshot().unwrap(), [listener]).unwrap();
        send(&engine, sent + 5..EVENTS);
        engine.clean_up().unwrap();
        for row in unbroken.try_iter() {
            assert_eq!(resumed.try_recv(), Ok(row), "after {sent}");
        }
        assert_eq!(resumed.try_iter().count(), 0);
    }
}
