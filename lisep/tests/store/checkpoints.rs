//! Checkpoints write what has changed, and recovery puts it together.

use std::collections::BTreeMap;
use std::path::Path;

use lisep::{Engine, Error, Stage, Storage};
use serde_json::json;

use crate::{archived, config, copy_of, files};

const KEYS: u64 = 30_000;
const COUNTS: &str = "CREATE STATEMENT counts AS SELECT k, COUNT(*) AS n FROM A LAST 9 PER k HAVING n > 1";

fn open(folder: &Path, threads: usize) -> Result<Engine, Error> {
    Engine::open(config().threads(Stage::From, threads), Storage::directory(folder).remember_ids(20_000))
}

fn send(engine: &Engine, id: u64, k: u64) {
    engine.send_event("A", &json!({"_id": id, "k": k})).unwrap();
}

fn filled() -> (tempfile::TempDir, Engine) {
    let folder = tempfile::tempdir().unwrap();
    let engine = open(folder.path(), 3).unwrap();
    engine.create_statements(COUNTS, []).unwrap();
    (0..KEYS).for_each(|k| send(&engine, k, k));
    engine.checkpoint().unwrap();
    (folder, engine)
}

fn state_in(folder: &Path) -> BTreeMap<String, Vec<u8>> {
    files(folder).into_iter().filter(|(name, _)| !name.ends_with(".journal")).collect()
}

#[test]
fn a_thousandth_changed_writes_under_a_hundredth() {
    let (folder, engine) = filled();
    let before = state_in(folder.path());
    (0..KEYS / 1000).for_each(|k| send(&engine, KEYS + k, k * 1000));
    engine.checkpoint().unwrap();
    let written = state_in(folder.path()).into_iter().filter(|(name, bytes)| before.get(name) != Some(bytes));
    let whole: usize = before.values().map(Vec::len).sum();
    assert!(written.map(|(_, bytes)| bytes.len()).sum::<usize>() * 100 < whole);

    let killed = copy_of(folder.path());
    let engine = open(killed.path(), 2).unwrap();
    // The first two are repeats: one from the attached ids, and one from the checkpoint's own.
    [(KEYS - 5, 7), (KEYS, 7), (0, 1000)].into_iter().for_each(|(id, k)| send(&engine, id, k));
    engine.clean_up().unwrap();
    let rows = archived(killed.path());
    assert!(rows.len() == 31 && rows[30].contains("k=1000 n=3"), "{rows:?}");
}

#[test]
fn the_files_stay_in_proportion_to_the_state() {
    let (folder, engine) = filled();
    let size = || state_in(folder.path()).values().map(Vec::len).sum::<usize>();
    let whole = size();
    for id in KEYS..KEYS * 4 {
        send(&engine, id, id % 5000);
        if id % 5000 == 0 {
            engine.checkpoint().unwrap();
            assert!(size() < 8 * whole && state_in(folder.path()).len() < 25);
        }
    }
}

#[test]
fn a_lost_or_damaged_piece_of_state_is_an_error() {
    let (folder, engine) = filled();
    send(&engine, KEYS, 0);
    engine.clean_up().unwrap();
    let attached: Vec<_> = files(folder.path()).into_iter().filter(|(name, _)| name.ends_with(".state")).collect();
    assert_eq!(attached.len(), 3);
    for (name, bytes) in attached {
        let flipped = |at: usize| [&bytes[..at], &[!bytes[at]], &bytes[at + 1..]].concat();
        for spoilt in [None, Some(bytes[..bytes.len() - 1].to_vec()), Some(flipped(6)), Some(flipped(bytes.len() / 2))]
        {
            let copy = copy_of(folder.path());
            let path = copy.path().join(&name);
            spoilt.map_or_else(|| std::fs::remove_file(&path), |bytes| std::fs::write(&path, bytes)).unwrap();
            assert!(matches!(open(copy.path(), 1), Err(Error::Damaged(reason)) if reason.contains(&name)));
        }
    }
}

#[test]
fn a_recovery_forgets_the_keys_that_the_first_run_did() {
    let start = |folder: &Path, threads| {
        Engine::open(config().threads(Stage::From, threads).max_memory(100_000), Storage::directory(folder)).unwrap()
    };
    let run = |engine: &Engine, ids: std::ops::Range<u64>| ids.for_each(|id| send(engine, id, id * id % 1999));
    let folder = tempfile::tempdir().unwrap();
    let engine = start(folder.path(), 1);
    engine.create_statements(COUNTS, []).unwrap();
    run(&engine, 0..3000);
    engine.checkpoint().unwrap();
    run(&engine, 3000..6000);
    engine.flush().and_then(|()| engine.sync()).unwrap();
    let killed = copy_of(folder.path());
    let forgotten = [engine, start(killed.path(), 5)].map(|engine| {
        run(&engine, 6000..9000);
        engine.clean_up().unwrap();
        engine.stats().statements[0].forgotten
    });
    assert!(forgotten[0] > 1000 && forgotten[0] == forgotten[1]);
    assert!(archived(killed.path()) == archived(folder.path()));
}
