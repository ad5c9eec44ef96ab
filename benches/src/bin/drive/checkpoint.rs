//! What a checkpoint costs when a thousandth of the keys have changed: `drive lisep checkpoint KEYS`.

use std::collections::BTreeMap;
use std::path::Path;
use std::time::{Duration, Instant};

use lisep::{Engine, Storage};
use lisep_benches::workloads::send_each;
use lisep_benches::{event_clock, memory};
use serde::Serialize;

const CHECKPOINTS: u64 = 20;

#[derive(Serialize)]
struct Event {
    k: String,
    v: f64,
    ts: u64,
}

fn state_files(folder: &Path) -> BTreeMap<String, u64> {
    let files = folder.read_dir().expect("the directory is there").flatten();
    let sizes = files.filter_map(|own| Some((own.file_name().into_string().ok()?, own.metadata().ok()?.len())));
    sizes.filter(|(name, _)| !name.ends_with(".journal")).collect()
}

/// The longest that an event took to be processed, while a checkpoint ran beside them.
fn longest_pause(engine: &Engine, ts: u64) -> Duration {
    std::thread::scope(|scope| {
        let (checkpoint, mut longest) =
            (scope.spawn(|| engine.checkpoint().expect("the disk has room")), Duration::ZERO);
        while !checkpoint.is_finished() {
            let started = Instant::now();
            engine
                .send_event("Probe", &Event { k: String::new(), v: 0.0, ts })
                .and_then(|()| engine.flush())
                .expect("it runs");
            longest = longest.max(started.elapsed());
        }
        longest
    })
}

pub fn measure(keys: u64) {
    let folder = tempfile::tempdir().expect("there is a temporary folder");
    let open = || Engine::open(event_clock(), Storage::directory(folder.path())).expect("the directory opens");
    let (engine, event) = (open(), |key, ts| Event { k: format!("device-{key:013}"), v: 1.5, ts });
    let rule = "SELECT k FROM A LAST 1 d PER k HAVING AVG(v) > 2 AND COUNT(*) > 1 AND MAX(v) > 2";
    engine.create_statement(rule, [], None).expect("the rule is valid");
    send_each(&engine, "A", (0..keys).map(|key| event(key, key)));
    engine.checkpoint().expect("the disk has room");
    let (resident, whole) = (memory("VmRSS"), {
        std::fs::write("/proc/self/clear_refs", "5").expect("the peak can be reset");
        engine.stats().statements[0].bytes
    });

    let (mut most_bytes, mut longest) = (0, Duration::ZERO);
    for round in 1..=CHECKPOINTS {
        let before = state_files(folder.path());
        send_each(&engine, "A", (0..keys / 1000).map(|own| event(own * 1000 + round, keys + round)));
        engine.flush().expect("the engine runs");
        longest = longest.max(longest_pause(&engine, keys + round));
        let written = state_files(folder.path())
            .into_iter()
            .filter(|(name, _)| name == "checkpoint" || !before.contains_key(name));
        most_bytes = most_bytes.max(written.map(|(_, bytes)| bytes).sum());
    }
    let (more, pause) = (memory("VmHWM").saturating_sub(resident), longest.as_secs_f64());
    let snapshot = engine.snapshot().expect("the engine runs").len();
    drop(engine);
    let started = Instant::now();
    let (_engine, opening) = (open(), started.elapsed().as_secs_f64());
    println!(
        r#"{{"state": {whole}, "snapshot": {snapshot}, "written": {most_bytes}, "pause": {pause}, "more": {more}, "opening": {opening}}}"#
    );
}
