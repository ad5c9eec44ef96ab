//! History counts whole and once, or not at all.

use std::time::Duration;

use lisep::{Engine, Error, Storage};
use serde_json::json;

use crate::{config, copy_of, open, send, totals, with_total};

#[test]
fn it_gives_no_rows_and_is_loaded_once() {
    let folder = tempfile::tempdir().unwrap();
    let settings = || config().lateness(Duration::from_secs(5));
    let engine = with_total(Engine::open(settings(), Storage::directory(folder.path())).unwrap());
    let load = |engine: &Engine| {
        engine.load_history(|| (1..=3).try_for_each(|n| engine.send_event("A", &json!({"n": n, "ts": n}))))
    };
    assert!(load(&engine).unwrap());
    let killed = copy_of(folder.path());
    let engine = Engine::open(settings(), Storage::directory(killed.path())).unwrap();
    assert!(!load(&engine).unwrap());
    send(&engine, [10]);
    assert_eq!(totals(&engine), [16]);
    engine.put_statement_warm("total", "SELECT COUNT(*) AS total FROM A LAST 1000").unwrap();
    send(&engine, [11]);
    assert_eq!(totals(&engine), [16, 5]);
}

#[test]
fn a_kill_or_a_failure_leaves_none_of_it() {
    for keep_bytes in [4000, 1 << 30] {
        let folder = tempfile::tempdir().unwrap();
        let engine =
            with_total(Engine::open(config(), Storage::directory(folder.path()).keep_bytes(keep_bytes)).unwrap());
        let mut killed = None;
        let outcome = engine.load_history(|| {
            send(&engine, 1..=200);
            engine.checkpoint()?;
            assert!(engine.storage_stats()?.bytes <= keep_bytes + 1200);
            killed = Some(copy_of(folder.path()));
            Err(Error::Invalid("the file broke off".to_owned()))
        });
        assert!(outcome.is_err() && matches!(engine.send_event("A", &json!({"n": 1})), Err(Error::Closed)));
        drop(engine);
        for folder in [folder, killed.unwrap()] {
            let engine = open(folder.path());
            assert!(engine.load_history(|| engine.send_event("A", &json!({"_id": 1, "n": 5}))).unwrap());
            drop(engine);
            let engine = open(folder.path());
            send(&engine, [2]);
            assert_eq!(totals(&engine), [7]);
        }
    }
}
