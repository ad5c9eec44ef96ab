//! The data directory, through the public API.

mod ahead;
mod checkpoints;
mod damage;
mod delivery;
mod fixture;
mod history;
#[cfg(unix)]
mod kills;
mod leaving_out;
mod rewind;
mod warm;

use std::collections::BTreeMap;
use std::path::Path;
use std::time::Duration;

use lisep::{Clock, Config, Cursor, Engine, Feed, Stage, Storage, TimeUnit};
use serde_json::json;

const TOTAL: Feed = Feed::Statement("total");

fn config() -> Config {
    Config::default().clock(Clock::Event).time_unit(TimeUnit::Milliseconds)
}

fn open(folder: &Path) -> Engine {
    Engine::open(config(), Storage::directory(folder)).unwrap()
}

fn with_total(engine: Engine) -> Engine {
    engine.create_statement("SELECT SUM(n) AS total FROM A LAST 1000", [], Some("total")).unwrap();
    engine
}

/// Each in a commit of its own.
fn send(engine: &Engine, numbers: impl IntoIterator<Item = i64>) {
    for n in numbers {
        engine
            .send_event("A", &json!({"_id": n, "n": n}))
            .and_then(|()| engine.flush())
            .and_then(|()| engine.sync())
            .unwrap();
    }
}

/// The number and the first column of each row that is on disk.
fn drain(cursor: &mut Cursor) -> Vec<(u64, i64)> {
    let rows = std::iter::from_fn(|| cursor.recv_timeout(Duration::ZERO).ok()?);
    rows.map(|row| (row.sequence(), row.as_row().values()[0].as_i64().unwrap())).collect()
}

fn totals(engine: &Engine) -> Vec<i64> {
    engine.flush().and_then(|()| engine.sync()).unwrap();
    drain(&mut engine.read(TOTAL, None).unwrap()).into_iter().map(|(_, total)| total).collect()
}

fn files(folder: &Path) -> BTreeMap<String, Vec<u8>> {
    let read =
        |entry: std::fs::DirEntry| (entry.file_name().into_string().unwrap(), std::fs::read(entry.path()).unwrap());
    folder.read_dir().unwrap().map(Result::unwrap).filter(|entry| entry.file_name() != "lock").map(read).collect()
}

/// What a kill would leave of a directory that is at rest.
fn copy_of(folder: &Path) -> tempfile::TempDir {
    let copy = tempfile::tempdir().unwrap();
    files(folder).into_iter().for_each(|(name, bytes)| std::fs::write(copy.path().join(name), bytes).unwrap());
    copy
}

const RULES: &str = include_str!("load.epl");

fn load_config() -> Config {
    config().lateness(Duration::from_millis(30)).track_causes(true).threads(Stage::From, 3)
}

/// The stream that `RULES` are run on. The fixture holds its start, so it must not change.
fn send_load(engine: &Engine, index: u64) {
    let random = |salt: u64, range: u64| {
        ((index * 8 + salt).wrapping_mul(0x9e37_79b9_7f4a_7c15).rotate_left(23).wrapping_mul(0xbf58_476d_1ce4_e5b9)
            >> 33)
            % range
    };
    let (ts, k, n) = (index * 10 + random(0, 25), format!("k{}", random(1, 3)), random(2, 100));
    let (event_type, event) = match random(3, 10) {
        0 => ("Limits", json!({"_id": index, "k": k, "most": n})),
        1 | 2 => ("Read", json!({"_id": index, "ts": ts, "EPC": n % 4, "Loc": k})),
        kind => {
            (["A", "B", "C"][kind as usize % 3], json!({"_id": index, "ts": ts, "k": k, "n": n, "x": n as f64 / 1e5}))
        }
    };
    engine.send_event(event_type, &event).unwrap();
}

fn describe(row: &lisep::OwnedRow) -> String {
    let row = row.as_row();
    format!("{} {} {:?} {row} {}", row.statement(), row.sequence(), row.time(), row.input_causes().len())
}

/// All rows of an engine with no directory, on the first `events` of the load.
fn unbroken(rules: &str, events: u64) -> Vec<String> {
    let (engine, (sender, rows)) = (Engine::init(load_config().all_threads(0)).unwrap(), std::sync::mpsc::channel());
    let record =
        lisep::listener(move |rows| rows.iter().for_each(|row| sender.send(describe(&row.to_owned_row())).unwrap()));
    engine.create_statements(rules, [record]).unwrap();
    (0..events).for_each(|index| send_load(&engine, index));
    engine.suspend().unwrap();
    rows.try_iter().collect()
}

fn archived(folder: &Path) -> Vec<String> {
    let rows = lisep::Archive::open(folder).unwrap().rows().map(Result::unwrap);
    rows.filter_map(|entry| if let lisep::Entry::Row(row) = entry { Some(describe(&row)) } else { None }).collect()
}
