//! The sliding workload with a data directory, and the time to recover as the archive grows.

use std::path::Path;
use std::time::{Duration, Instant};

use lisep::{Engine, Storage};
use lisep_benches::workloads::{Reading, SLIDING, readings, send_each};
use lisep_benches::{event_clock, median, run, timed};

const TAIL: usize = 200_000;

fn open(folder: &Path) -> Engine {
    Engine::open(event_clock(), Storage::directory(folder)).expect("the directory opens")
}

/// The clock stops when the events and their rows are on disk.
fn fill(folder: &Path, readings: &[Reading]) -> (Engine, Duration) {
    let engine = open(folder);
    if engine.statements().is_empty() {
        engine.create_statements(SLIDING, []).expect("the rule is valid");
    }
    let started = Instant::now();
    send_each(&engine, "Reading", readings);
    engine.flush().and_then(|()| engine.sync()).expect("the disk has room");
    (engine, started.elapsed())
}

/// Seconds to open a directory whose checkpoint is `TAIL` events old, and its size.
fn recovery(readings: &[Reading]) -> (f64, u64) {
    let folder = tempfile::tempdir().expect("there is a temporary folder");
    let (archive, tail) = readings.split_at(readings.len() - TAIL);
    drop(fill(folder.path(), archive));
    let files = folder.path().read_dir().expect("the directory is there").flatten().map(|own| own.path());
    let state = files.filter(|path| path.extension().is_none_or(|own| own != "journal"));
    let older: Vec<_> = state.map(|path| (std::fs::read(&path).expect("stopping writes a checkpoint"), path)).collect();
    let bytes = fill(folder.path(), tail).0.storage_stats().expect("it has a directory").bytes;
    let (elapsed, _) = median(|| {
        older.iter().for_each(|(bytes, path)| std::fs::write(path, bytes).expect("the disk has room"));
        let mut engine = None;
        timed(|| engine.insert(open(folder.path())).stats().events)
    });
    (elapsed.as_secs_f64(), bytes)
}

pub fn measure(events: u64) {
    let readings = readings(events);
    let (in_memory, _) =
        median(|| run(event_clock(), SLIDING, |engine| send_each(engine, "Reading", &readings)).outcome());
    let (durable, _) =
        median(|| (fill(tempfile::tempdir().expect("there is a temporary folder").path(), &readings).1, 0));
    let [in_memory, durable] = [in_memory, durable].map(|time| events as f64 / time.as_secs_f64());
    let recoveries = [readings.len() / 10, readings.len()]
        .map(|length| recovery(&readings[..length]))
        .map(|(time, bytes)| [time, bytes as f64]);
    println!(r#"{{"in_memory": {in_memory}, "durable": {durable}, "recoveries": {recoveries:?}}}"#);
}
